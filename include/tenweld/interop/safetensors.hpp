// Reads safetensors files, with nlohmann/json.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/interop/archive/file.hpp"
#include "tenweld/interop/safetensors/header.hpp"
#include "tenweld/npy.hpp"

namespace tenweld::inline v1 {
namespace detail {

/// The entry as a .npy file would describe it. Its type has no name if tenweld lacks that.
inline npy_header as_npy_header(const safetensors_entry& entry) {
  npy_header header{.swapped = native_byte_order != '<', .shape = entry.shape};
  const auto is_named = [&](npy_type type) {
    const char* kind = type.kind == 'V' ? "BF" : type.kind == 'f' ? "F" : type.kind == 'i' ? "I" : "U";
    return entry.dtype == (type.kind == 'b' ? "BOOL" : kind + std::to_string(8 * type.bytes));
  };
  [&]<class... Types>(type_list<Types...>) {
    ((header.type = is_named(npy_type_of<Types>()) ? npy_type_of<Types>() : header.type), ...);
  }(npy_types{});
  return header;
}

class safetensors_archive {
 public:
  explicit safetensors_archive(const file_path& path) : file_(op, path) {
    input_range start(op, file_.name(), file_, 0, file_.bytes());
    const std::int64_t length = read_safetensors_length(start);
    entries_ = read_safetensors_entries(start, length);
    first_byte_ = 8 + length;
    check_offsets();
  }

  [[nodiscard]] const safetensors_entries& entries() const { return entries_; }

  /// `read(source, header)` of a member.
  template <class Read>
  [[nodiscard]] auto read_member(std::string_view name, const Read& read) const {
    const safetensors_entry& entry = file_.find(entries_, name);
    input_range source(op, file_.name_of(name), file_, first_byte_ + entry.offsets[0],
                       entry.offsets[1] - entry.offsets[0]);
    const npy_header header = as_npy_header(entry);
    if (header.type.name == nullptr) source.reject("holds the type '", entry.dtype, "', which tenweld lacks");
    return read(source, header);
  }

 private:
  static constexpr const char* op = "safetensors_file";

  /// The format asks that the arrays fill the rest of the file, with no gap and no overlap.
  void check_offsets() const {
    std::vector<std::pair<std::int64_t, std::int64_t>> spans;
    for (const auto& [name, entry] : entries_) {
      const npy_header header = as_npy_header(entry);
      const std::vector<std::int64_t>& ends = entry.offsets;
      if (ends.size() != 2 || ends[1] < ends[0] ||
          (header.type.name != nullptr && ends[1] - ends[0] != bytes_promised(header, file_))) {
        file_.reject("is damaged: the offsets of '", printable(name), "' do not fit its shape ", header.extents());
      }
      spans.emplace_back(ends[0], ends[1]);
    }
    std::sort(spans.begin(), spans.end());  // NOLINT(modernize-use-ranges): libc++ 14 lacks those
    std::int64_t filled = 0;
    for (const auto& [begin, end] : spans) {
      if (begin != std::exchange(filled, end)) file_.reject("is damaged: arrays overlap or leave a gap at ", begin);
    }
    if (filled != file_.bytes() - first_byte_) {
      file_.reject("is truncated or damaged: its arrays take ", filled, " bytes, and ", file_.bytes() - first_byte_,
                   " follow its header");
    }
  }

  archive_file file_;
  safetensors_entries entries_;
  std::int64_t first_byte_ = 0;
};

}  // namespace detail

/// Copies share the open file, and threads may share either.
/// All throws io_error if the file is unreadable or damaged, or lacks the name.
class safetensors_file {
 public:
  /// Reads and checks the header.
  explicit safetensors_file(const file_path& path) : archive_(detail::new_shared<detail::safetensors_archive>(path)) {}
  // There is no move, which would leave no file.
  safetensors_file(const safetensors_file&) = default;
  safetensors_file& operator=(const safetensors_file&) = default;
  ~safetensors_file() = default;

  /// Sorted.
  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(archive_->entries().size());
    for (const auto& entry : archive_->entries()) all.push_back(entry.first);
    return all;
  }

  /// As `read_npy_info`, with NumPy's name for the type.
  [[nodiscard]] npy_info info(std::string_view name) const {
    return archive_->read_member(name, [](const detail::input_source& /*source*/, const detail::npy_header& header) {
      return npy_info{.type = header.type.name, .shape = header.shape};
    });
  }

  /// As `load_npy`.
  template <element T, int Rank, class = impl::configuration>
  [[nodiscard]] tensor<T, Rank> load(std::string_view name) const {
    return archive_->read_member(name, impl::read_array<T, Rank>);
  }

 private:
  std::shared_ptr<const detail::safetensors_archive> archive_;
};

}  // namespace tenweld::inline v1
