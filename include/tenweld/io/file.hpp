// Files that throw io_error. They sit on <cstdio>, since <fstream> and <filesystem> are slow to compile.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "tenweld/core/errors.hpp"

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

/// Owns an open file, and knows the op and path that its errors name.
class file {
 public:
  file(const file&) = delete;
  file& operator=(const file&) = delete;

  /// Throws "tenweld::op: 'path' " and then the parts.
  template <class Error = io_error, class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    fail<Error>(op_, "'", path_.c_str(), "' ", parts...);
  }

 protected:
  file(const char* op, const file_path& path) : op_(op), path_(path.text()) {
    if (path_.empty() || path_.find('\0') != std::string::npos) reject("is empty or holds a NUL, so it is no path");
  }
  ~file() { close(); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::FILE* stream() const { return stream_; }

  bool open(const std::string& name, const char* mode) {
    stream_ = std::fopen(name.c_str(), mode);
    return stream_ != nullptr;
  }
  bool close() { return stream_ == nullptr || std::fclose(std::exchange(stream_, nullptr)) == 0; }

  [[noreturn]] void reject_errno(const char* action) const { reject("cannot be ", action, ": ", std::strerror(errno)); }

 private:
  const char* op_;
  std::string path_;
  std::FILE* stream_ = nullptr;
};

/// A regular file, so that its size is known before anything is allocated for it.
class input_file : public file {
 public:
  input_file(const char* op, const file_path& source) : file(op, source) {
    struct stat status{};
    if (::stat(path().c_str(), &status) != 0) reject_errno("opened");
    if (!S_ISREG(status.st_mode)) reject("is not a regular file");
    if (!open(path(), "rb")) reject_errno("opened");
    // The path may have been given to a newer file in between.
    if (::fstat(::fileno(stream()), &status) != 0) reject_errno("opened");
    remaining_ = status.st_size;
  }

  /// Throws unless `bytes` more are there for `what`.
  void require(std::int64_t bytes, const char* what) const {
    if (bytes > remaining_) reject("is truncated: it needs ", bytes, " bytes for its ", what, " but has ", remaining_);
  }

  void read(void* destination, std::int64_t bytes, const char* what) {
    require(bytes, what);
    if (bytes > 0 && std::fread(destination, static_cast<std::size_t>(bytes), 1, stream()) != 1) {
      if (std::ferror(stream()) != 0) reject_errno("read");
      reject("shrank while it was being read");
    }
    remaining_ -= bytes;
  }

 private:
  std::int64_t remaining_ = 0;
};

/// Writes a temporary file beside the path and renames it in commit(), so the path never holds half a file.
class output_file : public file {
 public:
  output_file(const char* op, const file_path& destination) : file(op, destination), target_(follow_links(path())) {
    struct stat status{};
    replaces_ = ::stat(target_.c_str(), &status) == 0;
    if (replaces_ && !S_ISREG(status.st_mode)) reject("exists and is not a regular file");
    if (replaces_ && ::access(target_.c_str(), W_OK) != 0) reject_errno("written");
    open_temporary();
    if (replaces_) ::fchmod(::fileno(stream()), status.st_mode & 0777U);  // Not every file system has permissions.
  }
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  void write(const void* source, std::int64_t bytes) {
    if (bytes > 0 && std::fwrite(source, static_cast<std::size_t>(bytes), 1, stream()) != 1) reject_errno("written");
  }

  void commit() {
    // Or else a crash could leave the new name on data that never reached the disk.
    if (replaces_ && (std::fflush(stream()) != 0 || (::fsync(::fileno(stream())) != 0 && errno != EINVAL)))
      reject_errno("written");
    if (!close() || std::rename(temporary_.c_str(), target_.c_str()) != 0) reject_errno("written");
    temporary_.clear();
  }

 private:
  /// Renaming onto a symbolic link would replace the link and not its file.
  static std::string follow_links(const std::string& name) {
    char resolved[4096];  // PATH_MAX, which not every system's headers define.
    return ::realpath(name.c_str(), resolved) == nullptr ? name : resolved;
  }

  void open_temporary() {
    const std::string stem = target_.substr(0, target_.rfind('/') + 1) + ".tenweld-" + std::to_string(::getpid()) + "-";
    for (int attempt = 0;; ++attempt) {
      temporary_ = stem + std::to_string(attempt);
      if (open(temporary_, "wbx")) return;
      if (errno != EEXIST) reject_errno("written");
    }
  }

  std::string target_;
  std::string temporary_;
  bool replaces_ = false;
};

}  // namespace detail
}  // namespace tenweld::inline v1
