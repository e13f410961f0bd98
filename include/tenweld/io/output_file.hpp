// Saving a file so that only its contents change, and a failure leaves the old ones.
#pragma once

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>
#include <utility>

#include "tenweld/io/file.hpp"

namespace tenweld::inline v1::detail {

/// Writes a temporary file beside the path and renames it, so that the path never holds half a file. Where a new file
/// could not be all that the old one is, as with hard links or another's ownership, and always on Windows, the old one
/// is written in place. Throws io_error.
class output_file : public io_subject {
 public:
  output_file(const char* op, const file_path& destination) : io_subject(op, destination), path_(destination) {
    using std::filesystem::file_type;
    const file_type old = type_at(path_);
    replaces_ = old != file_type::not_found;
    if (old == file_type::none) reject_errno("written");
    if (replaces_ && old != file_type::regular) reject("exists and is not a regular file");
    if (replaces_ && !os::may_write(path_)) reject_errno("written");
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
    const std::string stem = ".tenweld-" + std::to_string(os::process_id()) + "-";
    for (int attempt = 0; temporary_.empty(); ++attempt) {
      file_path name = target.parent_path() / (stem + std::to_string(attempt));
      if (file_.open(name, replaces_ ? os::opening::create_private : os::opening::create)) {
        temporary_ = std::move(name);
      } else if (errno != EEXIST) {
        return false;
      }
    }
    return !replaces_ || file_.take_after(temporary_, path_);
  }

  /// False where the name cannot be taken, as that of a file that is mounted into a container.
  bool rename_to(const file_path& target) {
    if (replaces_) sync();  // Or else a crash could leave the new name on data that never reached the disk.
    if (!file_.close()) reject_errno("written");
    std::error_code failure;
    std::filesystem::rename(temporary_, target, failure);
    errno = failure.default_error_condition().value();
    if (!failure) temporary_.clear();
    return !failure;
  }

  void drop_temporary() {
    if (temporary_.empty()) return;
    file_.close();  // Windows removes no open file.
    std::error_code ignored;
    std::filesystem::remove(temporary_, ignored);
    temporary_.clear();
  }

  /// Makes sure of the room first, so that a full disk, a quota or a size limit changes nothing.
  void open_in_place(std::int64_t bytes) {
    if (!file_.open(path_, os::opening::update)) reject_errno("written");
    if (const std::int64_t old_bytes = file_.size(); !file_.reserve(bytes)) {
      const int failure = errno;
      if (file_.size() == old_bytes || file_.resize(old_bytes)) errno = failure;
      reject_errno("written");
    }
    in_place_ = true;
    written_ = 0;
  }

  void finish_in_place() {
    if (!file_.resize(written_)) reject_errno("written");
    sync();
    write_at(0, &first_byte_, 1);
    sync();
    if (!file_.close()) reject_errno("written");
  }

  void write_at(std::int64_t offset, const char* source, std::int64_t bytes) const {
    for (std::int64_t done = 0; done < bytes;) {
      const std::int64_t put = file_.write_at(offset + done, source + done, bytes - done);
      if (put < 0 && errno != EINTR) reject_errno("written");
      if (put > 0) done += put;
    }
  }

  void sync() const {
    if (!file_.sync()) reject_errno("written");
  }

  file_path path_;
  bool replaces_ = false;
  os::file file_;
  file_path temporary_;
  std::int64_t written_ = 0;
  bool in_place_ = false;
  char first_byte_ = 0;
};

}  // namespace tenweld::inline v1::detail
