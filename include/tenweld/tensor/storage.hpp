// A block of memory that tensors, views and expressions share.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "tenweld/base/device.hpp"
#include "tenweld/tensor/deferral.hpp"

namespace tenweld::inline v1::detail {

/// Its operations are virtual so that a file without CUDA can copy, move and destroy gpu tensors.
template <device_tag Device>
class storage {
 public:
  storage() = default;
  storage(const storage&) = delete;
  storage& operator=(const storage&) = delete;
  virtual ~storage() = default;

  /// Null while the elements are deferred: see tensor/deferred_storage.hpp.
  [[nodiscard]] virtual void* data() const noexcept = 0;

  /// `data()`, once any deferred elements are computed.
  virtual void* settle() { return data(); }

  /// How much memory it frees when it dies, if that is known.
  [[nodiscard]] virtual std::size_t bytes() const noexcept { return 0; }

  /// New, unfilled storage on `device`.
  [[nodiscard]] virtual std::shared_ptr<storage> allocate_another(const Device& device, std::size_t bytes) const = 0;

  /// Overwrites the first `bytes` with those at `source`, which is on the same device.
  virtual void copy_from(const Device& device, const void* source, std::size_t bytes) = 0;

  /// Promises that the memory is not reused before `device` is done with it.
  virtual void share_with(const Device& device) = 0;

  /// Whether nothing can write it before the work that this thread puts off has run.
  [[nodiscard]] bool can_be_read_late() const { return deferral::covers(made_); }

  /// Tells a stand-in that its elements may be read: see tensor/stand_in.hpp.
  void note_read() const noexcept {
    if (is_stand_in_) was_read_.store(true, std::memory_order_relaxed);
  }
  [[nodiscard]] bool was_read() const noexcept { return was_read_.load(std::memory_order_relaxed); }

 protected:
  explicit storage(bool is_stand_in) : is_stand_in_(is_stand_in) {}

 private:
  std::uint64_t made_ = deferral::now();
  bool is_stand_in_ = false;
  mutable std::atomic<bool> was_read_ = false;
};

/// Null for the caller's own memory, and where there are no elements.
template <class Device>
using storage_ptr = std::shared_ptr<storage<Device>>;

}  // namespace tenweld::inline v1::detail
