auto step = tw::zeros<float>({1, 4});
step(0, 3) = 1;
assert((tw::to_vector(find_jumps(step)) == std::vector<std::int64_t>{0, 2}));
