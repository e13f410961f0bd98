// The storage of a tensor array's slab, which must know when it may be written again.
#pragma once

#include <atomic>
#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>

#include "tenweld/backend/gpu/pool.hpp"
#include "tenweld/base/new_shared.hpp"
#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1::detail {

/// Knows whether a view went to another stream or into a graph, whose work may go on after the view has died.
class watched_storage final : public storage<gpu> {
 public:
  watched_storage(storage_ptr<gpu> memory, const gpu& home) : memory_(std::move(memory)), home_(home) {}

  [[nodiscard]] void* data() const noexcept override { return memory_->data(); }
  [[nodiscard]] std::size_t bytes() const noexcept override { return memory_->bytes(); }

  [[nodiscard]] storage_ptr<gpu> allocate_another(const gpu& device, std::size_t bytes) const override {
    return memory_->allocate_another(device, bytes);
  }

  void copy_from(const gpu& device, const void* source, std::size_t bytes) override {
    memory_->copy_from(device, source, bytes);
  }

  void share_with(const gpu& device) override {
    memory_->share_with(device);
    if (device.stream != home_.stream) has_guests_ = true;
  }

  [[nodiscard]] bool has_guests() const {
#if TENWELD_HAS_CUDA
    if (device_pool::is_lent(data())) return true;
#endif
    return has_guests_;
  }

 private:
  storage_ptr<gpu> memory_;
  gpu home_;
  std::atomic<bool> has_guests_ = false;
};

template <device_tag Device>
storage_ptr<Device> as_slab(const storage_ptr<Device>& memory, [[maybe_unused]] const Device& home) {
  if constexpr (std::same_as<Device, gpu>) {
    return new_shared<watched_storage>(memory, home);
  } else {
    return memory;
  }
}

/// Whether a write on its own stream would follow every read of `slab`, which is null or came from `as_slab`.
template <device_tag Device>
bool is_unshared(const storage_ptr<Device>& slab) {
  if (slab.use_count() != 1) return false;
  // Unlike use_count, taking a share follows the thread that dropped the last view.
  const storage_ptr<Device> share = slab;  // NOLINT(performance-unnecessary-copy-initialization)
  if constexpr (std::same_as<Device, gpu>) {
    return !static_cast<const watched_storage&>(*share).has_guests();
  } else {
    return static_cast<bool>(share);
  }
}

}  // namespace tenweld::inline v1::detail
