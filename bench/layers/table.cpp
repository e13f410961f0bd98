#include "layers/table.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cwchar>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <locale>
#include <map>
#include <numeric>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "layers/csv.hpp"
#include "layers/random.hpp"

namespace bench {
namespace {

constexpr std::array columns = {"name",   "op",      "batch",          "in",       "out",   "size", "kernel",
                                "stride", "padding", "output_padding", "dilation", "groups"};

constexpr std::int64_t largest_number = 1 << 28;  // tenweld's limit on an option. Lengths then fit 64 bits.
constexpr double most_elements = 0x1p31 - 1;      // cuDNN's limit on a tensor.

template <class Integer>
std::optional<Integer> parse_integer(std::string_view text) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return text;
}

bool is_utf8(const std::string& text) {
  const std::u8string bytes(text.begin(), text.end());
  std::mbstate_t state{};
  const auto& decoder = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  return decoder.length(state, bytes.data(), bytes.data() + bytes.size(), bytes.size()) == std::ssize(bytes);
}

/// One record's fields, by column.
using cells = std::map<std::string, std::string>;

void require(bool holds, const std::string& cause) {
  if (!holds) throw std::invalid_argument(cause);
}

std::int64_t number(const std::string& what, const std::string& text, std::int64_t least) {
  const std::int64_t value = parse_integer<std::int64_t>(text).value_or(-1);
  require(value >= least && value <= largest_number,
          what + " must be one whole number from " + std::to_string(least) + " to 2^28, not \"" + text + "\"");
  return value;
}

extents parse_size(const std::string& text) {
  extents size;
  std::istringstream lengths(lower_case(text) + "x");
  for (std::string length; std::getline(lengths >> std::ws, length, 'x');) {
    length.erase(length.find_last_not_of(' ') + 1);
    size.push_back(number("each extent of a size such as 28x28", length, 1));
  }
  require(size.size() <= 3, "size must have one to three extents, not \"" + text + "\"");
  return size;
}

/// The transposed layer that leads from an ordinary one's result back to its input.
conv_layer mirrored(conv_layer layer) {
  require(layer.output_padding.front() == 0, "output_padding must be 0 for conv");
  std::swap(layer.in_channels, layer.out_channels);
  for (std::size_t axis = 0; axis < layer.size.size(); ++axis) {
    const std::int64_t room = layer.size[axis] + 2 * layer.padding - layer.span();
    require(room >= 0, "the dilated kernel is longer than the padded input");
    layer.size[axis] = room / layer.stride + 1;
    layer.output_padding[axis] = room % layer.stride;
  }
  return layer;
}

void check_shapes(const conv_layer& layer) {
  require(layer.in_channels % layer.groups == 0 && layer.out_channels % layer.groups == 0,
          "groups must divide both in and out");
  require(layer.output_padding.front() < std::max(layer.stride, layer.dilation),
          "output_padding must be less than the larger of stride and dilation");
  for (const extents& shape : {layer.x_shape(), layer.w_shape(), layer.y_shape()}) {
    require(std::ranges::min(shape) > 0, "the padding leaves no result");
    require(std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<double>{}) <= most_elements,
            "the input, weights and result must each have fewer than 2^31 elements");
  }
}

table_layer parse_layer(const cells& row) {
  const std::string& name = row.at("name");
  require(!name.empty(), "the name is empty");
  require(is_utf8(name), "the name is not UTF-8; save the table as CSV in UTF-8");
  require(std::ranges::none_of(name, [](unsigned char c) { return std::iscntrl(c) != 0; }),
          "the name has a line break or another control character");
  const std::string op = lower_case(row.at("op"));
  require(op == "conv" || op == "conv_transpose", "op must be conv or conv_transpose, not \"" + row.at("op") + "\"");

  const auto at_least = [&](std::int64_t least, const char* column) { return number(column, row.at(column), least); };
  conv_layer layer{.batch = at_least(1, "batch"),
                   .in_channels = at_least(1, "in"),
                   .out_channels = at_least(1, "out"),
                   .size = parse_size(row.at("size")),
                   .kernel = at_least(1, "kernel"),
                   .stride = at_least(1, "stride"),
                   .padding = at_least(0, "padding"),
                   .groups = at_least(1, "groups"),
                   .dilation = at_least(1, "dilation")};
  layer.output_padding.fill(at_least(0, "output_padding"));
  if (op == "conv") layer = mirrored(layer);
  check_shapes(layer);
  if (op == "conv") return {"ordinary_" + name, conv_pass::ordinary, layer};
  return {"transposed_" + name, conv_pass::forward, layer};
}

/// Columns of other names, such as notes, are allowed.
std::vector<std::string> parse_header(std::vector<std::string> fields) {
  std::ranges::transform(fields, fields.begin(), lower_case);
  for (const std::string column : columns) {
    const auto count = std::ranges::count(fields, column);
    require(count == 1, "the header has " + std::string(count == 0 ? "no" : "more than one") + " column " + column);
  }
  return fields;
}

cells by_column(const std::vector<std::string>& header, const std::vector<std::string>& fields) {
  cells row;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (i < header.size()) row[header[i]] = fields[i];
    require(i < header.size() || fields[i].empty(), "there are more fields than the header has");
  }
  for (const std::string column : columns) require(row.contains(column), "the line ends before its " + column);
  return row;
}

std::string read_file(const std::string& path) {
  if (std::filesystem::is_directory(path)) throw std::system_error(EISDIR, std::generic_category(), path);
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), path);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

std::vector<table_layer> parse_layers(std::string_view text, const std::string& source) {
  std::vector<std::string> header;
  std::vector<table_layer> layers;
  std::map<std::string, int> lines_by_name;
  int last_line = 1;
  for (const auto& [line, fields] : parse_csv(text, source)) {
    last_line = line;
    try {
      if (header.empty()) {
        header = parse_header(fields);
        continue;
      }
      layers.push_back(parse_layer(by_column(header, fields)));
      const auto [earlier, is_new] = lines_by_name.emplace(layers.back().name, line);
      require(is_new, "line " + std::to_string(earlier->second) + " has the same name and op");
    } catch (const std::invalid_argument& cause) {
      throw csv_error(source, line, cause.what());
    }
  }
  if (layers.empty()) throw csv_error(source, last_line, "the table has no layers");
  return layers;
}

std::vector<table_layer> load_layers(const std::string& source) {
  require(!source.empty(), "write --layers=FILE or --layers=random:SEED");
  constexpr std::string_view prefix = "random:";
  if (!source.starts_with(prefix)) return parse_layers(read_file(source), source);
  const auto seed = parse_integer<std::uint64_t>(std::string_view(source).substr(prefix.size()));
  if (!seed) throw std::invalid_argument(source + ": the seed must be a whole number from 0 to 2^64 - 1");
  const std::string table = random_layer_table(*seed);
  std::fputs(table.c_str(), stderr);
  return parse_layers(table, source);
}

}  // namespace bench
