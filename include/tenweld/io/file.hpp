// Paths, open files and their errors. They sit on POSIX, since <fstream> and <filesystem> are slow to compile.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <concepts>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "tenweld/base/errors.hpp"

namespace tenweld::inline v1 {

/// A path argument: a C string, std::string, std::string_view or std::filesystem::path.
class file_path {
 public:
  file_path(const char* text) : text_(text == nullptr ? "" : text) {}
  file_path(std::string text) : text_(std::move(text)) {}
  file_path(std::string_view text) : text_(text) {}
  template <class Path>
    requires std::same_as<typename Path::string_type, std::string>
  file_path(const Path& path) : text_(path.native()) {}

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

namespace detail {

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
  io_subject(const char* op, const char* description) : op_(op), name_(description) {}
  io_subject(const char* op, const file_path& path) : op_(op), name_("'") {
    name_.append(path.text().c_str()).append("'");  // NOLINT(readability-redundant-string-cstr): up to any NUL
    if (path.text().empty() || path.text().find('\0') != std::string::npos) {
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
  bool open(const std::string& name, int flags, mode_t mode = 0) {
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
