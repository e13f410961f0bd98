// error: Cast one side of searchsorted
#include "tenweld/axes.hpp"

namespace tw = tenweld;

auto places(const tw::tensor<std::uint64_t, 1>& x, const tw::tensor<int, 1>& y) { return tw::searchsorted(x, y); }
