// Bytes that are read in order, from a file, a pipe or memory. All throw io_error.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/io/file.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

class input_source : public io_subject {
 public:
  input_source(const input_source&) = delete;
  input_source& operator=(const input_source&) = delete;
  virtual ~input_source() = default;

  /// Throws if it is known that `bytes` more are not there for `what`.
  void require(std::int64_t bytes, const char* what) const {
    if (remaining_ != unknown && bytes > remaining_) reject_truncated(bytes, what, remaining_);
  }

  /// Throws unless they are there, and the source then ends with them. What has no size is read ahead to find out, with
  /// memory only for what has arrived.
  void await(std::int64_t bytes, const char* what) {
    if (remaining_ != unknown) return require(bytes, what);
    for (std::int64_t done = 0; done < bytes; done += block_bytes) {
      const std::int64_t length = lesser(bytes - done, block_bytes);
      ahead_.push_back(allocate(cpu{}, static_cast<std::size_t>(length)));
      const std::int64_t got = fetch(static_cast<std::byte*>(ahead_.back()->data()), length);
      if (got != length) reject_truncated(bytes, what, done + got);
    }
    remaining_ = bytes;
  }

  void read(void* destination, std::int64_t bytes, const char* what) {
    require(bytes, what);
    if (bytes == 0) return;
    auto* const first = static_cast<std::byte*>(destination);
    const std::int64_t got = ahead_.empty() ? fetch(first, bytes) : take_from_ahead(first, bytes);
    if (got != bytes) reject_truncated(bytes, what, got);
    if (remaining_ != unknown) remaining_ -= bytes;
  }

  /// Comes after the last read. A source with a checksum throws if that is wrong.
  virtual void finish() {}

 protected:
  using io_subject::io_subject;

  /// Calls `read_some(done)`, which is like POSIX's `read`, until it has given `bytes` or ends. Returns how many.
  template <class ReadSome>
  [[nodiscard]] std::int64_t read_fully(std::int64_t bytes, const ReadSome& read_some) const {
    std::int64_t done = 0;
    while (done < bytes) {
      const std::int64_t got = read_some(done);
      if (got == 0) break;
      if (got < 0 && errno != EINTR) reject_errno("read");
      if (got > 0) done += got;
    }
    return done;
  }

  void set_size(std::int64_t bytes) { remaining_ = bytes; }

 private:
  static constexpr std::int64_t unknown = -1;
  static constexpr std::int64_t block_bytes = 1 << 20;

  /// Returns how many it read, which is fewer only at the end.
  virtual std::int64_t fetch(std::byte* destination, std::int64_t bytes) = 0;

  [[noreturn]] void reject_truncated(std::int64_t bytes, const char* what, std::int64_t present) const {
    reject("is truncated: it needs ", bytes, " bytes for its ", what, " but has ", present);
  }

  /// Frees each block that it finishes.
  std::int64_t take_from_ahead(std::byte* destination, std::int64_t bytes) {
    for (std::int64_t done = 0; done < bytes;) {
      storage_ptr<cpu>& block = ahead_[static_cast<std::size_t>(taken_ / block_bytes)];
      const std::int64_t offset = taken_ % block_bytes;
      const std::int64_t length = lesser(bytes - done, block_bytes - offset);
      std::memcpy(destination + done, static_cast<std::byte*>(block->data()) + offset,
                  static_cast<std::size_t>(length));
      done += length;
      taken_ += length;
      if (offset + length == block_bytes) block = nullptr;
    }
    return bytes;
  }

  std::int64_t remaining_ = unknown;
  std::vector<storage_ptr<cpu>> ahead_;
  std::int64_t taken_ = 0;  // from `ahead_`
};

/// It has no buffer, so what follows in a pipe stays there for the next reader. A pipe waits for its writer.
class input_file final : public input_source {
 public:
  input_file(const char* op, const file_path& path) : input_source(op, path) {
    if (type_at(path) == std::filesystem::file_type::directory) reject("is a folder, not a regular file or a pipe");
    if (!file_.open(path, os::opening::read)) reject_errno("opened");
    if (const std::int64_t bytes = file_.size(); bytes >= 0) set_size(bytes);
  }

 private:
  std::int64_t fetch(std::byte* destination, std::int64_t bytes) override {
    return read_fully(bytes, [&](std::int64_t done) { return file_.read(destination + done, bytes - done); });
  }

  os::file file_;
};

class input_memory final : public input_source {
 public:
  input_memory(const char* op, std::span<const std::byte> contents)
      : input_source(op, std::string("the buffer")), next_(contents.data()) {
    set_size(std::ssize(contents));
  }

 private:
  std::int64_t fetch(std::byte* destination, std::int64_t bytes) override {
    std::memcpy(destination, next_, static_cast<std::size_t>(bytes));
    next_ += bytes;
    return bytes;
  }

  const std::byte* next_;
};

}  // namespace tenweld::inline v1::detail
