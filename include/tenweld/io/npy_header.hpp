// The start of a .npy file: a magic string, a version, a length, and a Python dictionary such as
//   {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenweld/io/input.hpp"
#include "tenweld/io/npy_type.hpp"

namespace tenweld::inline v1::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";
inline constexpr std::int64_t max_npy_header_bytes = 65535;
inline constexpr char native_byte_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

struct npy_header {
  npy_type type{};
  bool swapped = false;  ///< The byte order is not this machine's.
  bool fortran_order = false;
  std::vector<std::int64_t> shape;

  [[nodiscard]] int_list extents() const { return {shape.data(), static_cast<int>(shape.size())}; }
};

/// Of the elements. The strides must fit even where an extent is 0, and even if the elements are widened to 8 bytes.
inline std::int64_t bytes_promised(const npy_header& header, const io_subject& source) {
  std::int64_t room = highest<std::int64_t> / 8;
  std::int64_t bytes = header.type.bytes;
  for (const std::int64_t extent : header.shape) {
    if (extent > room) source.reject("has the shape ", header.extents(), ", whose size overflows 64 bits");
    room /= extent == 0 ? 1 : extent;
    bytes *= extent;
  }
  return bytes;
}

/// A short form of a file's own text that is safe in a message.
inline std::string printable(std::string_view text) {
  std::string shown(text.substr(0, 64));
  for (char& c : shown) c = c >= ' ' && c <= '~' ? c : '?';
  return shown;
}

/// Reads the dictionary. It takes the few Python literals that the format needs, and evaluates nothing.
class npy_dictionary_parser {
 public:
  npy_dictionary_parser(std::string_view text, const io_subject& source) : text_(text), source_(&source) {}

  npy_header parse() {
    npy_header header;
    bool has_type = false;
    bool has_order = false;
    bool has_shape = false;
    expect("{");
    parse_items("}", [&] {
      const std::string_view key = parse_string();
      expect(":");
      if (key == "descr" && !std::exchange(has_type, true)) {
        parse_type(header);
      } else if (key == "fortran_order" && !std::exchange(has_order, true)) {
        header.fortran_order = parse_bool();
      } else if (key == "shape" && !std::exchange(has_shape, true)) {
        expect("(");
        parse_items(")", [&] { header.shape.push_back(parse_extent()); });
      } else {
        source_->reject("has a damaged header: the key '", printable(key), "' is unknown or repeated");
      }
    });
    skip_spaces();
    if (position_ < text_.size()) reject_expecting("only spaces");
    if (!has_type || !has_order || !has_shape) {
      source_->reject("has a damaged header: it lacks one of 'descr', 'fortran_order' and 'shape'");
    }
    return header;
  }

 private:
  [[noreturn]] void reject_expecting(std::string_view what) const {
    source_->reject("has a damaged header: expected ", what, " before \"", printable(text_.substr(position_)), "\"");
  }

  [[nodiscard]] bool next_is_one_of(std::string_view characters) const {
    return position_ < text_.size() && characters.find(text_[position_]) != std::string_view::npos;
  }

  void skip_spaces() {
    while (next_is_one_of(" \t\r\n")) ++position_;
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!text_.substr(position_).starts_with(token)) return false;
    position_ += token.size();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject_expecting(token);
  }

  /// Items with commas between them and perhaps one after, up to `closer`.
  template <class F>
  void parse_items(std::string_view closer, const F& parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (accept(",")) continue;
      expect(closer);
      return;
    }
  }

  std::string_view parse_string() {
    skip_spaces();
    const std::size_t end =
        next_is_one_of("'\"") ? text_.find(text_[position_], position_ + 1) : std::string_view::npos;
    if (end == std::string_view::npos) reject_expecting("a string");
    const std::size_t begin = std::exchange(position_, end + 1) + 1;
    return text_.substr(begin, end - begin);
  }

  bool parse_bool() {
    if (accept("True")) return true;
    if (accept("False")) return false;
    reject_expecting("True or False");
  }

  std::int64_t parse_extent() {
    constexpr std::string_view digits = "0123456789";
    if (!next_is_one_of(digits)) reject_expecting("an extent");
    std::int64_t extent = 0;
    for (; next_is_one_of(digits); ++position_) {
      const int digit = text_[position_] - '0';
      if (extent > (highest<std::int64_t> - digit) / 10) source_->reject("has an extent that overflows 64 bits");
      extent = (extent * 10) + digit;
    }
    accept("L");  // Python 2 wrote long integers so.
    return extent;
  }

  /// A byte order, a kind and a size, such as '<f4'.
  void parse_type(npy_header& header) {
    if (accept("[")) source_->reject("holds a structured array; save each field in a file of its own");
    const std::string_view description = parse_string();
    std::string_view code = description;
    if (code.find_first_of("<>|=") == 0) {
      header.swapped = (code[0] == '<' || code[0] == '>') && code[0] != native_byte_order;
      code.remove_prefix(1);
    }
    const auto keep = [&]<class T>(T) { header.type = npy_type_of<T>(); };
    if (code.size() != 2 || !visit_npy_type(npy_types{}, code[0], code[1] - '0', keep)) {
      source_->reject("holds the type '", printable(description),
                      "'; only bool, 8- to 64-bit integers and 16- to 64-bit floats can be read");
    }
  }

  std::string_view text_;
  const io_subject* source_;
  std::size_t position_ = 0;
};

/// Reads up to the dictionary, and returns its length.
inline std::int64_t read_npy_preamble(input_source& source) {
  char magic[npy_magic.size()];
  source.read(magic, sizeof(magic), "magic string");
  const std::string_view start(magic, sizeof(magic));
  if (start.starts_with("PK")) source.reject("is a zip archive, such as .npz; open it with npz_file, or unzip it");
  if (start != npy_magic) source.reject("is not a .npy file: it does not begin with the magic string");

  std::uint8_t version[2];
  source.read(version, sizeof(version), "version");
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    source.reject("has format version ", version[0], ".", version[1], "; only 1.0, 2.0 and 3.0 can be read");
  }

  std::uint8_t length[4] = {};
  source.read(length, version[0] == 1 ? 2 : 4, "header length");
  return length[0] | (length[1] << 8) | (length[2] << 16) | (std::int64_t{length[3]} << 24);
}

/// Reads the header, and checks that the elements that it promises follow, where the size is known.
inline npy_header read_npy_header(input_source& source) {
  const std::int64_t length = read_npy_preamble(source);
  if (length > max_npy_header_bytes) {
    source.reject("has a header of ", length, " bytes, and the limit is ", max_npy_header_bytes);
  }
  std::string text(static_cast<std::size_t>(length), ' ');
  source.read(text.data(), length, "header");
  npy_header header = npy_dictionary_parser(text, source).parse();

  source.require(bytes_promised(header, source), "elements");
  return header;
}

/// A version 1.0 header for row-major elements in this machine's byte order.
inline std::string npy_header_for(npy_type type, int_list shape) {
  std::string text = "{'descr': '";
  text += {type.bytes == 1 ? '|' : native_byte_order, type.kind, static_cast<char>('0' + type.bytes)};
  text += "', 'fortran_order': False, 'shape': (";
  for (int axis = 0; axis < shape.size(); ++axis) {
    text += axis == 0 ? "" : ", ";
    text += std::to_string(shape[axis]);
  }
  text += shape.size() == 1 ? ",), }" : "), }";

  // Spaces and a newline make the elements start at a multiple of 64 bytes.
  constexpr std::size_t preamble_bytes = npy_magic.size() + 4;
  text.append(63 - ((preamble_bytes + text.size()) % 64), ' ');
  text += '\n';

  std::string start(npy_magic);
  start += {1, 0, static_cast<char>(text.size() % 256), static_cast<char>(text.size() / 256)};
  return start + text;
}

}  // namespace tenweld::inline v1::detail
