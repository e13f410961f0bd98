// What the readers of files with many named arrays share. All throw io_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "tenweld/io/file.hpp"
#include "tenweld/io/input.hpp"

namespace tenweld::inline v1::detail {

/// An open regular file. Threads may share it.
class archive_file : public io_subject {
 public:
  archive_file(const char* op, const file_path& path) : io_subject(op, path), name_(quoted_text(os::text_of(path))) {
    if (type_at(path) == std::filesystem::file_type::directory) reject("is not a regular file");
    if (!file_.open(path, os::opening::read_at_once)) reject_errno("opened");
    bytes_ = file_.size();
    if (bytes_ < 0) reject("is not a regular file");
  }

  [[nodiscard]] const os::file& opened() const { return file_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  [[nodiscard]] const std::string& name() const { return name_; }

  /// A member, as errors name it.
  [[nodiscard]] std::string name_of(std::string_view member) const { return quoted_text(member) + " in " + name_; }

  /// The entry of a member, in a map from names.
  template <class Map>
  [[nodiscard]] const auto& find(const Map& members, std::string_view member) const {
    const auto found = members.find(member);
    if (found == members.end()) reject("has no array named ", quoted_text(member), "; names() lists those that it has");
    return found->second;
  }

 private:
  std::string name_;
  os::file file_;
  std::int64_t bytes_ = 0;
};

/// `bytes` of a file, from `offset` on.
class input_range final : public input_source {
 public:
  input_range(const char* op, const std::string& name, const archive_file& file, std::int64_t offset,
              std::int64_t bytes)
      : input_source(op, name), file_(file.opened()), offset_(offset) {
    set_size(bytes);
  }

 private:
  std::int64_t fetch(std::byte* destination, std::int64_t bytes) override {
    const std::int64_t got = read_fully(
        bytes, [&](std::int64_t done) { return file_.read_at(offset_ + done, destination + done, bytes - done); });
    offset_ += got;
    return got;
  }

  const os::file& file_;
  std::int64_t offset_;
};

}  // namespace tenweld::inline v1::detail
