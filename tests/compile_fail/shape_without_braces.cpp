// error: a shape goes in braces
#include "tenweld/tensor.hpp"

namespace tw = tenweld;

auto three_zeros() { return tw::zeros<float>(3); }
