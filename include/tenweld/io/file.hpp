// Paths, and the errors of what is read or written.
#pragma once

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "tenweld/base/errors.hpp"
#include "tenweld/base/os/files.hpp"

namespace tenweld::inline v1 {

/// A path argument. A null pointer, as from `getenv`, is the empty path, which gives an error and not a crash.
struct file_path : std::filesystem::path {
  using path::path;
  file_path(path name) : path(std::move(name)) {}
  file_path(const char* text) : path(text == nullptr ? "" : text) {}
  file_path(char* text) : file_path(static_cast<const char*>(text)) {}
};

namespace detail {

/// For a message, which would end at a NUL.
inline std::string quoted_text(std::string_view text) {
  return std::string("'").append(text.substr(0, text.find('\0'))).append("'");
}

/// What is being read or written, as its errors name it.
class io_subject {
 public:
  io_subject(const io_subject&) = delete;
  io_subject& operator=(const io_subject&) = delete;

  /// Throws "tenweld::op: 'path' " and then the parts.
  template <class Error = io_error, class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    fail<Error>(op_, name_, " ", parts...);
  }

 protected:
  io_subject(const char* op, std::string description) : op_(op), name_(std::move(description)) {}
  io_subject(const char* op, const file_path& path) : op_(op), name_(quoted_text(os::text_of(path))) {
    if (path.empty() || path.native().find(file_path::value_type{}) != std::string::npos) {
      reject("is empty or holds a NUL, so it is no path");
    }
  }
  ~io_subject() = default;

  [[noreturn]] void reject_errno(const char* action) const { reject("cannot be ", action, ": ", std::strerror(errno)); }

 private:
  const char* op_;
  std::string name_;
};

/// What a path leads to. It sets errno if that is nothing, or cannot be found out.
inline std::filesystem::file_type type_at(const file_path& path) {
  std::error_code failure;
  const std::filesystem::file_type type = std::filesystem::status(path, failure).type();
  if (failure) errno = failure.default_error_condition().value();
  return type;
}

}  // namespace detail
}  // namespace tenweld::inline v1
