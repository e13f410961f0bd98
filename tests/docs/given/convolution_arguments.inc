// x has 128 channels in either layout, as both samples take it.
const auto x = tw::ones<float>({1, 128, 1, 128});
const auto w = tw::ones<float>({128, 64, 3, 3});
const auto k = tw::ones<float>({3, 3, 64, 128});
const auto bias = tw::ones<float>({64});
tw::tensor<float, 4> y;
