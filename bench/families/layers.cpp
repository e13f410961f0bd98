// The family `layers`: the convolutions of a table, by default layers.csv.
#include "families/layers.hpp"

#include <cstdint>
#include <vector>

#include "families/conv.hpp"
#include "support/device.hpp"
#include "support/row.hpp"

namespace bench {
namespace {

/// Within these, one thread takes about a second for a row's calls: 4 GFLOP, and 256 MiB of activations.
bool suits_cpu(const conv_layer& layer) {
  return layer.products() <= 2'000'000'000 && product(layer.x_shape()) + product(layer.y_shape()) <= 1 << 26;
}

/// Halves the batch, and then shortens the first extent for as long as the padding leaves a result.
conv_layer cut_for_cpu(conv_layer layer) {
  while (!suits_cpu(layer) && layer.batch > 1) layer.batch /= 2;
  while (!suits_cpu(layer)) {
    conv_layer shorter = layer;
    shorter.size[0] = layer.size[0] * 7 / 8;
    if (shorter.size[0] < 1 || shorter.y_shape()[2] < 1) break;
    layer = shorter;
  }
  return layer;
}

const family rows_of_layers([] { add_layer_rows(parse_layers(default_layer_table, "layers.csv")); });

}  // namespace

void add_layer_rows(const std::vector<table_layer>& table) {
  for (const auto& [name, pass, layer] : table) {
    add_conv_rows("layers/" + name, on_gpu ? layer : cut_for_cpu(layer), pass, conv_layouts::both);
  }
}

}  // namespace bench
