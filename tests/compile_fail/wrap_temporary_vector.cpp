// error: temporary container. Give the container a name
#include <vector>

#include "tenweld/interop/span.hpp"

namespace tw = tenweld;

auto dangling() { return tw::wrap(std::vector<float>(3)); }
