// The system's files. A stream cannot read a pipe exactly, read from several threads, or sync a file.
// What fails here returns false or a negative number, and sets errno.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#if defined(_WIN32)
#include <io.h>
#include <process.h>
#else
#include <sys/resource.h>
#include <unistd.h>
#endif
#if defined(__linux__)
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <mutex>
#include <string>
#include <utility>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail::os {

using std::filesystem::path;

enum class opening : std::uint8_t {
  read,
  read_at_once,  ///< a pipe does not wait for its writer
  update,
  create,          ///< fails if the name is taken
  create_private,  ///< the same, for its owner alone
};

/// The most that one call reads or writes, on every system.
inline unsigned transfer_size(std::int64_t bytes) { return static_cast<unsigned>(bytes < 1 << 30 ? bytes : 1 << 30); }

#if defined(_WIN32)

inline int process_id() { return ::_getpid(); }
inline bool may_write(const path& name) { return ::_waccess(name.c_str(), 2) == 0; }

/// In UTF-8.
inline std::string text_of(const path& name) {
  const std::u8string text = name.u8string();
  return {text.begin(), text.end()};
}

/// Owns an open file, or none.
class file {
 public:
  file() = default;
  file(const file&) = delete;
  file& operator=(const file&) = delete;
  ~file() { close(); }

  bool open(const path& name, opening how) {
    close();
    const int flags = how < opening::update    ? _O_RDONLY
                      : how == opening::update ? _O_RDWR
                                               : _O_RDWR | _O_CREAT | _O_EXCL;
    number_ = ::_wopen(name.c_str(), flags | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
    return number_ >= 0;
  }
  bool close() { return number_ < 0 || ::_close(std::exchange(number_, -1)) == 0; }

  /// Negative for what has none, as a pipe.
  [[nodiscard]] std::int64_t size() const {
    struct _stat64 status{};
    return ::_fstat64(number_, &status) == 0 && (status.st_mode & _S_IFMT) == _S_IFREG ? status.st_size : -1;
  }

  // These may move fewer bytes than they were asked to, and return how many.
  std::int64_t read(void* target, std::int64_t bytes) const { return ::_read(number_, target, transfer_size(bytes)); }
  std::int64_t read_at(std::int64_t offset, void* target, std::int64_t bytes) const {
    const std::lock_guard lock(position_lock_);
    return ::_lseeki64(number_, offset, SEEK_SET) < 0 ? -1 : read(target, bytes);
  }
  std::int64_t write_at(std::int64_t offset, const void* source, std::int64_t bytes) const {
    return ::_lseeki64(number_, offset, SEEK_SET) < 0 ? -1 : ::_write(number_, source, transfer_size(bytes));
  }

  [[nodiscard]] bool resize(std::int64_t bytes) const { return (errno = ::_chsize_s(number_, bytes)) == 0; }
  [[nodiscard]] bool sync() const { return ::_commit(number_) == 0; }

  /// False if there is no room for `bytes` in all. The file may have grown even so.
  [[nodiscard]] bool reserve(std::int64_t bytes) const { return bytes <= size() || resize(bytes); }

  /// The C runtime cannot see an access list, let alone copy one.
  [[nodiscard]] static bool take_after(const path& /*own_name*/, const path& /*old_name*/) { return false; }

 private:
  int number_ = -1;
  mutable std::mutex position_lock_;
};

#else

inline int process_id() { return ::getpid(); }
inline bool may_write(const path& name) {
#if defined(__EMSCRIPTEN__) || defined(__ANDROID__)  // They refuse the flag for the effective user.
  return ::access(name.c_str(), W_OK) == 0;
#else
  return ::faccessat(AT_FDCWD, name.c_str(), W_OK, AT_EACCESS) == 0;
#endif
}
inline std::string text_of(const path& name) { return name.native(); }

/// The names and values of the extended attributes, access lists among them.
inline std::string attributes_of([[maybe_unused]] const path& name) {
#if defined(__linux__)
  constexpr std::size_t most_bytes = 65536;  // Linux's limit on a list of names, and on a value
  std::string names(most_bytes, '\0');
  std::string value(most_bytes, '\0');
  const auto length = [](ssize_t answer) { return static_cast<std::size_t>(answer > 0 ? answer : 0); };
  names.resize(length(::listxattr(name.c_str(), names.data(), most_bytes)));
  std::string all = names;
  for (std::size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
    const std::size_t bytes = length(::getxattr(name.c_str(), &names[at], value.data(), most_bytes));
    all.append(std::to_string(bytes)).append(1, ':').append(value, 0, bytes);
  }
  return all;
#else
  return {};
#endif
}

/// Owns an open file, or none.
class file {
 public:
  file() = default;
  file(const file&) = delete;
  file& operator=(const file&) = delete;
  ~file() { close(); }

  bool open(const path& name, opening how) {
    if (how < opening::update) return open(name, how == opening::read ? O_RDONLY : O_RDONLY | O_NONBLOCK, 0);
    // Where a file system cannot reserve room, posix_fallocate reads and writes.
    if (how == opening::update) return open(name, O_RDWR, 0) || open(name, O_WRONLY, 0);
    return open(name, O_WRONLY | O_CREAT | O_EXCL, how == opening::create ? 0666 : 0600);
  }
  bool close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

  /// Negative for what has none, as a pipe.
  [[nodiscard]] std::int64_t size() const {
    struct stat status{};
    return ::fstat(number_, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
  }

  // These may move fewer bytes than they were asked to, and return how many.
  std::int64_t read(void* target, std::int64_t bytes) const { return ::read(number_, target, transfer_size(bytes)); }
  std::int64_t read_at(std::int64_t offset, void* target, std::int64_t bytes) const {
    return ::pread(number_, target, transfer_size(bytes), offset);
  }
  std::int64_t write_at(std::int64_t offset, const void* source, std::int64_t bytes) const {
    return ::pwrite(number_, source, transfer_size(bytes), offset);
  }

  [[nodiscard]] bool resize(std::int64_t bytes) const { return ::ftruncate(number_, bytes) == 0; }
  [[nodiscard]] bool sync() const { return ::fsync(number_) == 0 || errno == EINVAL; }

  /// False if there is no room for `bytes` in all. The file may have grown even so.
  [[nodiscard]] bool reserve(std::int64_t bytes) const {
    rlimit limit{};
    const bool is_allowed = ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(bytes) <= limit.rlim_cur;
    int failure = is_allowed ? EINTR : EFBIG;
#if !defined(__APPLE__)
    while (failure == EINTR) failure = ::posix_fallocate(number_, 0, bytes);
#endif
    errno = failure;
    return failure != ENOSPC && failure != EDQUOT && failure != EFBIG;
  }

  /// Whether this file could be given the old one's owner, group and mode, and lacks nothing else of it.
  [[nodiscard]] bool take_after(const path& own_name, const path& old_name) const {
    struct stat old{};
    if (::stat(old_name.c_str(), &old) != 0 || old.st_nlink != 1) return false;
    // Not every file system has these, so it is the outcome that counts.
    [[maybe_unused]] const int ignored = ::fchown(number_, old.st_uid, old.st_gid);
    ::fchmod(number_, old.st_mode & 07777U);
    struct stat own{};
    return attributes_of(old_name) == attributes_of(own_name) && ::fstat(number_, &own) == 0 &&
           own.st_uid == old.st_uid && own.st_gid == old.st_gid && own.st_mode == old.st_mode;
  }

 private:
  bool open(const path& name, int flags, mode_t mode) {
    close();
    do {
      number_ = ::open(name.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode);
    } while (number_ < 0 && errno == EINTR);
    return number_ >= 0;
  }

  int number_ = -1;
};

#endif

}  // namespace tenweld::inline v1::detail::os
