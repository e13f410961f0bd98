// error: where\(m, 0, x\)
#include "tenweld/math.hpp"
#include "tenweld/where.hpp"

namespace tw = tenweld;

void double_negatives(tw::tensor<float, 1>& x) { tw::boolean_mask(x, x < 0) *= 2; }
