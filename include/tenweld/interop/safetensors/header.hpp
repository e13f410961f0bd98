// The start of a safetensors file: a length of 8 bytes, and a JSON object such as
//   {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {"format": "pt"}}
// It is parsed as it is read, with no tree, so a damaged one costs little memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <istream>
#include <map>
#include <nlohmann/json.hpp>
#include <streambuf>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenweld/io/input.hpp"
#include "tenweld/io/npy_header.hpp"

namespace tenweld::inline v1::detail {

struct safetensors_entry {
  std::string dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> offsets;  ///< of its first byte and past its last, from the end of the header
};

using safetensors_entries = std::map<std::string, safetensors_entry, std::less<>>;

/// Takes the events of nlohmann/json's parser, and throws io_error at the first that does not belong.
class safetensors_handler {
 public:
  safetensors_entries entries;

  explicit safetensors_handler(const io_subject& source) : source_(&source) {}

  bool start_object(std::size_t /*size*/) {
    if (depth_ > 1) expect_ignored();
    return descend();
  }
  bool end_object() {
    if (--depth_ == 1 && entry_ != nullptr && fields_seen_ != (dtype | shape | offsets)) {
      reject("an array lacks one of 'dtype', 'shape' and 'data_offsets'");
    }
    return true;
  }
  bool start_array(std::size_t /*size*/) {
    if (depth_ != 2 || (field_ != shape && field_ != offsets)) expect_ignored();
    return descend();
  }
  bool end_array() {
    --depth_;
    return true;
  }

  bool key(const std::string& text) {
    if (depth_ == 1) start_entry(text);
    if (depth_ == 2 && entry_ != nullptr) {
      field_ = text == "dtype" ? dtype : text == "shape" ? shape : text == "data_offsets" ? offsets : other;
      if ((fields_seen_ & field_) != 0) reject("the key '", text, "' is repeated");
      fields_seen_ |= field_;
    }
    return true;
  }

  bool string(const std::string& text) {
    if (depth_ != 2 || field_ != dtype) return expect_ignored();
    entry_->dtype = printable(text);
    return true;
  }
  bool number_unsigned(std::uint64_t value) {
    if (depth_ != 3 || field_ == other) return expect_ignored();
    std::vector<std::int64_t>& list = field_ == shape ? entry_->shape : entry_->offsets;
    if (list.size() == most_axes) reject("a list has over ", most_axes, " entries");
    list.push_back(list_entry(value).value);
    return true;
  }
  [[nodiscard]] bool null() const { return (depth_ == 1 && entry_ == nullptr) || expect_ignored(); }
  [[nodiscard]] bool boolean(bool /*value*/) const { return expect_ignored(); }
  [[nodiscard]] bool number_integer(std::int64_t /*value*/) const { return expect_ignored(); }
  [[nodiscard]] bool number_float(double /*value*/, const std::string& /*text*/) const { return expect_ignored(); }
  [[nodiscard]] bool binary(const nlohmann::json::binary_t& /*value*/) const { return expect_ignored(); }

  [[nodiscard]] bool parse_error(std::size_t position, const std::string& /*token*/,
                                 const nlohmann::json::exception& /*error*/) const {
    reject("it is not JSON at byte ", position);
  }

 private:
  enum field : std::uint8_t { other = 0, dtype = 1, shape = 2, offsets = 4 };
  static constexpr int deepest = 8;
  static constexpr std::size_t most_axes = 64;  // as in NumPy

  template <class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    source_->reject("has a damaged header: ", parts...);
  }

  bool descend() {
    if (++depth_ > deepest) reject("it is nested over ", deepest, " deep");
    return true;
  }

  /// The metadata, and fields that the format may gain, can hold anything.
  bool expect_ignored() const {  // NOLINT(modernize-use-nodiscard): it is true
    if (depth_ < 2 || field_ != other) reject("a value is not of the kind that its place needs");
    return true;
  }

  void start_entry(const std::string& name) {
    field_ = other;
    fields_seen_ = 0;
    entry_ = nullptr;
    if (name == "__metadata__") return;
    const auto [place, is_new] = entries.try_emplace(name);
    if (!is_new) reject("two arrays are named '", printable(name), "'");
    entry_ = &place->second;
  }

  const io_subject* source_;
  int depth_ = 0;
  safetensors_entry* entry_ = nullptr;  // null in the metadata
  field field_ = other;
  unsigned fields_seen_ = 0;
};

/// The next `bytes` of a source, a block at a time.
class header_buffer final : public std::streambuf {
 public:
  header_buffer(input_source& source, std::int64_t bytes) : source_(&source), left_(bytes) {}

 protected:
  int_type underflow() override {
    const auto length = lesser<std::int64_t>(left_, std::ssize(block_));
    if (length == 0) return traits_type::eof();
    source_->read(block_.data(), length, "header");
    left_ -= length;
    setg(block_.data(), block_.data(), block_.data() + length);
    // The parser would take one for the end.
    if (std::string_view(gptr(), egptr()).find('\0') != std::string_view::npos) {
      source_->reject("has a damaged header: it holds a NUL");
    }
    return traits_type::to_int_type(block_[0]);
  }

 private:
  input_source* source_;
  std::int64_t left_;
  std::array<char, 4096> block_{};
};

/// Returns the length of the JSON, which is there.
inline std::int64_t read_safetensors_length(input_source& source) {
  constexpr std::uint64_t most_bytes = 100'000'000;
  std::uint8_t digits[8];
  source.read(digits, sizeof(digits), "header length");
  std::uint64_t length = 0;
  for (int i = 8; i-- > 0;) length = length << 8 | digits[i];
  if (length > most_bytes) source.reject("has a header of ", length, " bytes, and the limit is ", most_bytes);
  source.require(static_cast<std::int64_t>(length), "header");
  return static_cast<std::int64_t>(length);
}

inline safetensors_entries read_safetensors_entries(input_source& source, std::int64_t bytes) {
  header_buffer buffer(source, bytes);
  std::istream text(&buffer);
  safetensors_handler handler(source);
  nlohmann::json::sax_parse(text, &handler);
  return std::move(handler.entries);
}

}  // namespace tenweld::inline v1::detail
