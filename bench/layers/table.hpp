// Tables of convolutions, in the format of layers.csv.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "families/conv.hpp"

namespace bench {

struct table_layer {
  std::string name;  ///< transposed_NAME or ordinary_NAME
  conv_pass pass;    ///< `forward` or `ordinary`
  conv_layer layer;
};

/// The text of layers.csv. CMake builds it in, so that a program runs without the source tree.
extern const char* const default_layer_table;

/// Throws a csv_error for the first thing that is wrong. `source` names the text in it.
std::vector<table_layer> parse_layers(std::string_view text, const std::string& source);

/// The layers that the value of --layers stands for: a file's, or those of random:SEED, which also go to stderr.
std::vector<table_layer> load_layers(const std::string& source);

}  // namespace bench
