#pragma once

#include <vector>

#include "layers/table.hpp"

namespace bench {

/// Adds the family `layers` for a table.
void add_layer_rows(const std::vector<table_layer>& table);

}  // namespace bench
