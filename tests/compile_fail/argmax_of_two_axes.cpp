// error: name one axis
#include "tenweld/axes.hpp"

namespace tw = tenweld;

auto peak(const tw::tensor<float, 3>& x) { return tw::argmax(x, {0, 1}); }
