// Paths, open files and their errors. Open files are POSIX's, since a stream cannot read a pipe exactly or sync a file.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "tenweld/base/errors.hpp"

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
  io_subject(const char* op, const file_path& path) : op_(op), name_(quoted_text(path.native())) {
    if (path.empty() || path.native().find('\0') != std::string::npos) {
      reject("is empty or holds a NUL, so it is no path");
    }
  }
  ~io_subject() = default;

  [[noreturn]] void reject_errno(const char* action) const { reject("cannot be ", action, ": ", std::strerror(errno)); }

 private:
  const char* op_;
  std::string name_;
};

/// Owns an open file, or none.
class descriptor {
 public:
  descriptor() = default;
  descriptor(const descriptor&) = delete;
  descriptor& operator=(const descriptor&) = delete;
  ~descriptor() { close(); }

  [[nodiscard]] int number() const { return number_; }

  // These return false, and set errno, if they fail.
  bool open(const file_path& name, int flags, mode_t mode = 0) {
    close();
    do {
      number_ = ::open(name.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode);
    } while (number_ < 0 && errno == EINTR);
    return number_ >= 0;
  }
  bool close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_ = -1;
};

}  // namespace detail
}  // namespace tenweld::inline v1
