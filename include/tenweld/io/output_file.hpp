// Saving a file so that only its contents change, and a failure leaves the old ones.
#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#if defined(__linux__)
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "tenweld/io/file.hpp"

namespace tenweld::inline v1::detail {

/// Writes a temporary file beside the path and renames it, so that the path never holds half a file. Where a new file
/// could not be all that the old one is, as with hard links or another's ownership, the old one is written in place.
/// Throws io_error.
class output_file : public io_subject {
 public:
  output_file(const char* op, const file_path& destination) : io_subject(op, destination), path_(destination) {
    replaces_ = ::stat(path_.c_str(), &old_) == 0;
    if (!replaces_ && errno != ENOENT) reject_errno("written");
    if (replaces_ && !S_ISREG(old_.st_mode)) reject("exists and is not a regular file");
    if (replaces_ && ::faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) reject_errno("written");
  }
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file() { drop_temporary(); }

  /// `write_all()` passes `bytes` in all to `write`. It may be called twice.
  template <class WriteAll>
  void save(std::int64_t bytes, const WriteAll& write_all) {
    if (const file_path target = follow_links(path_); open_beside(target)) {
      write_all();
      if (rename_to(target)) return;
    }
    if (!replaces_) reject_errno("written");
    drop_temporary();
    open_in_place(bytes);
    write_all();
    finish_in_place();
  }

  void write(const void* source, std::int64_t bytes) {
    const auto* first = static_cast<const char*>(source);
    if (in_place_ && written_ == 0 && bytes > 0) {  // Until it is whole, no reader must take it for a good file.
      first_byte_ = *first++;
      --bytes;
      write_at(written_++, "", 1);
    }
    write_at(written_, first, bytes);
    written_ += bytes;
  }

 private:
  /// Renaming onto a symbolic link would replace the link. Unlike `canonical`, this finds a file that is not there yet.
  static file_path follow_links(file_path name) {
    std::error_code is_no_link;
    for (int depth = 0; depth < 64; ++depth) {
      const file_path target = std::filesystem::read_symlink(name, is_no_link);
      if (is_no_link) break;
      name = name.parent_path() / target;
    }
    return name;
  }

  bool open_beside(const file_path& target) {
    if (replaces_ && old_.st_nlink != 1) return false;
    const std::string stem = ".tenweld-" + std::to_string(::getpid()) + "-";
    for (int attempt = 0; temporary_.empty(); ++attempt) {
      file_path name = target.parent_path() / (stem + std::to_string(attempt));
      if (file_.open(name, O_WRONLY | O_CREAT | O_EXCL, replaces_ ? 0600 : 0666)) {
        temporary_ = std::move(name);
      } else if (errno != EEXIST) {
        return false;
      }
    }
    return !replaces_ || take_after_old();
  }

#if defined(__linux__)
  /// The names and values of the extended attributes, access lists among them.
  static std::string attributes_of(const file_path& path) {
    constexpr std::size_t most_bytes = 65536;  // Linux's limit on a list of names, and on a value
    std::string names(most_bytes, '\0');
    std::string value(most_bytes, '\0');
    const auto length = [](ssize_t answer) { return static_cast<std::size_t>(answer > 0 ? answer : 0); };
    names.resize(length(::listxattr(path.c_str(), names.data(), most_bytes)));
    std::string all = names;
    for (std::size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
      const std::size_t bytes = length(::getxattr(path.c_str(), &names[at], value.data(), most_bytes));
      all.append(std::to_string(bytes)).append(1, ':').append(value, 0, bytes);
    }
    return all;
  }
#endif

  /// Whether the temporary could be given the old file's owner, group and mode, and lacks nothing else of it.
  [[nodiscard]] bool take_after_old() const {
    const int file = file_.number();
    // Not every file system has these, so it is the outcome that counts.
    [[maybe_unused]] const int ignored = ::fchown(file, old_.st_uid, old_.st_gid);
    ::fchmod(file, old_.st_mode & 07777U);
#if defined(__linux__)
    if (attributes_of(path_) != attributes_of(temporary_)) return false;
#endif
    struct stat own{};
    return ::fstat(file, &own) == 0 && own.st_uid == old_.st_uid && own.st_gid == old_.st_gid &&
           own.st_mode == old_.st_mode;
  }

  /// False where the name cannot be taken, as that of a file that is mounted into a container.
  bool rename_to(const file_path& target) {
    if (replaces_) sync();  // Or else a crash could leave the new name on data that never reached the disk.
    if (!file_.close()) reject_errno("written");
    if (std::rename(temporary_.c_str(), target.c_str()) != 0) return false;
    temporary_.clear();
    return true;
  }

  void drop_temporary() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
    temporary_.clear();
  }

  /// Makes sure of the room first, so that a full disk, a quota or a size limit changes nothing.
  void open_in_place(std::int64_t bytes) {
    // Where a file system cannot reserve room, posix_fallocate reads and writes.
    if (!file_.open(path_, O_RDWR) && !file_.open(path_, O_WRONLY)) reject_errno("written");
    rlimit limit{};
    const bool is_allowed = ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || static_cast<rlim_t>(bytes) <= limit.rlim_cur;
    const off_t old_bytes = ::lseek(file_.number(), 0, SEEK_END);
    int failure = is_allowed ? EINTR : EFBIG;
    while (failure == EINTR) failure = ::posix_fallocate(file_.number(), 0, bytes);
    if (failure == ENOSPC || failure == EDQUOT || failure == EFBIG) {
      if (is_allowed && ::ftruncate(file_.number(), old_bytes) != 0) failure = errno;
      errno = failure;
      reject_errno("written");
    }
    in_place_ = true;
    written_ = 0;
  }

  void finish_in_place() {
    if (::ftruncate(file_.number(), written_) != 0) reject_errno("written");
    sync();
    write_at(0, &first_byte_, 1);
    sync();
    if (!file_.close()) reject_errno("written");
  }

  void write_at(std::int64_t offset, const char* source, std::int64_t bytes) const {
    for (std::int64_t done = 0; done < bytes;) {
      const ssize_t put =
          ::pwrite(file_.number(), source + done, static_cast<std::size_t>(bytes - done), offset + done);
      if (put < 0 && errno != EINTR) reject_errno("written");
      if (put > 0) done += put;
    }
  }

  void sync() const {
    if (::fsync(file_.number()) != 0 && errno != EINVAL) reject_errno("written");
  }

  file_path path_;
  struct stat old_{};
  bool replaces_ = false;
  descriptor file_;
  file_path temporary_;
  std::int64_t written_ = 0;
  bool in_place_ = false;
  char first_byte_ = 0;
};

}  // namespace tenweld::inline v1::detail
