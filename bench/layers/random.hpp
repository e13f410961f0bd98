#pragma once

#include <cstdint>
#include <string>

namespace bench {

/// A table of 40 layers, of the sorts that layers.csv has. A seed gives the same text on every platform.
std::string random_layer_table(std::uint64_t seed);

}  // namespace bench
