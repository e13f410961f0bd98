const auto x = tw::ones<float>({1, 64, 3, 3});
const auto w = tw::ones<float>({64, 32, 4, 4});
const auto bias = tw::ones<float>({32, 1, 1});
const auto skip = tw::ones<float>({1, 32, 6, 6});
auto y = tw::empty<float>({1, 32, 6, 6});
auto features = tw::empty<float>({1, 96, 6, 6});
