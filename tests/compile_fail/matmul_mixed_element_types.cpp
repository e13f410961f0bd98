// error: operands have one floating-point type
#include "tenweld/matmul.hpp"

namespace tw = tenweld;

auto layer(const tw::tensor<int, 2>& x, const tw::tensor<float, 2>& w) { return tw::matmul(x, w); }
