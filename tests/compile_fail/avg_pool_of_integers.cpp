// error: avg_pool and linear resizing take floats
#include "tenweld/nn.hpp"

namespace tw = tenweld;

auto layer(const tw::tensor<int, 4>& x) { return tw::avg_pool(x, {.size = 2}); }
