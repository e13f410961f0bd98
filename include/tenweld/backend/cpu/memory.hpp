// Host storage.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>
#include <utility>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/backend/cpu/unloading.hpp"
#include "tenweld/base/device.hpp"
#include "tenweld/base/errors.hpp"
#include "tenweld/base/new_shared.hpp"
#include "tenweld/base/os/pages.hpp"
#include "tenweld/base/os/threads.hpp"
#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1::detail {

struct host_block {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// The heap, with a few large blocks kept for reuse: the page faults of a fresh one cost more than most ops.
/// It never waits for its lock, so a child forked at any moment can use it. As with the thread pool, each library has
/// its own unless it shares its symbols, and empties it before it is unloaded.
class host_heap {
 public:
  [[gnu::noinline]] static host_heap& instance() { return own(); }

  /// Null if there is no memory.
  host_block allocate(std::size_t bytes) {
    if (const host_block kept = take(bytes); kept.data != nullptr) return kept;
    void* data = ::operator new(bytes, alignment, std::nothrow);
    if (data == nullptr) {
      trim();
      data = ::operator new(bytes, alignment, std::nothrow);
    }
    if (data != nullptr && bytes >= cpu_tuning::large_block_bytes) os::ask_for_huge_pages(data, bytes);
    return {data, bytes};
  }

  void deallocate(host_block block) {
    if (block.bytes >= cpu_tuning::large_block_bytes && block.bytes <= cpu_tuning::kept_bytes) keep(block);
    release(block);
  }

  [[gnu::cold, gnu::noinline]] void trim() {
    const std::unique_lock attempt(lock_, std::try_to_lock);
    if (!attempt.owns_lock()) return;
    for (host_block& slot : kept_) release(slot);
  }

 private:
  static constexpr std::align_val_t alignment{64};

  TENWELD_HIDDEN static host_heap& own() {
    static constinit host_heap heap;
    return heap;
  }

  [[gnu::cold]] TENWELD_HIDDEN static void close() {
    own().is_closed_ = true;
    own().trim();
  }

  static void release(host_block& block) { ::operator delete(std::exchange(block, {}).data, alignment); }

  /// Leaves in `block` what is not kept, if anything.
  [[gnu::noinline]] TENWELD_HIDDEN void keep(host_block& block) {
    const std::unique_lock attempt(lock_, std::try_to_lock);
    if (!attempt.owns_lock() || is_closed_) return;
    static const at_unload closing(&close);
    std::size_t total = 0;
    for (host_block& slot : kept_) {  // newest first; the oldest fall off the end
      slot = std::exchange(block, slot);
      total += slot.bytes;
      if (total > cpu_tuning::kept_bytes) release(slot);
      if (block.data == nullptr) return;
    }
  }

  host_block take(std::size_t bytes) {
    if (bytes < cpu_tuning::large_block_bytes) return {};
    const std::unique_lock attempt(lock_, std::try_to_lock);
    if (!attempt.owns_lock()) return {};
    for (host_block& slot : kept_) {
      if (slot.bytes >= bytes && slot.bytes - bytes <= bytes / 4) return std::exchange(slot, {});
    }
    return {};
  }

  os::monitor lock_;
  std::atomic<bool> is_closed_ = false;
  host_block kept_[cpu_tuning::kept_blocks];
};

class host_storage final : public storage<cpu> {
 public:
  /// Throws out_of_memory.
  [[gnu::noinline]] host_storage(const cpu& device, std::size_t bytes)
      : allocator_(device.allocator),
        block_(allocator_ != nullptr ? host_block{allocator_->allocate(bytes, nullptr), bytes}
                                     : host_heap::instance().allocate(bytes)) {
    if (block_.data == nullptr) {
      fail<out_of_memory>("allocate", "the cpu has no room for ", bytes, " bytes, and tensors hold ", held.load(),
                          "; free some or work in pieces");
    }
    held.fetch_add(block_.bytes, std::memory_order_relaxed);
  }

  [[gnu::noinline]] ~host_storage() override {
    held.fetch_sub(block_.bytes, std::memory_order_relaxed);
    if (allocator_ != nullptr) {
      allocator_->deallocate(block_.data, block_.bytes, nullptr);
    } else {
      host_heap::instance().deallocate(block_);
    }
  }

  [[nodiscard]] void* data() const noexcept override { return block_.data; }
  [[nodiscard]] std::size_t bytes() const noexcept override { return block_.bytes; }

  [[nodiscard]] storage_ptr<cpu> allocate_another(const cpu& device, std::size_t bytes) const override {
    return new_shared<host_storage>(device, bytes);
  }

  void copy_from(const cpu& /*device*/, const void* source, std::size_t bytes) override {
    std::memcpy(block_.data, source, bytes);
  }

  void share_with(const cpu& /*device*/) override {}

 private:
  static inline std::atomic<std::size_t> held = 0;
  allocator* allocator_;
  host_block block_;
};

/// Null for no bytes. Throws out_of_memory.
[[gnu::noinline]] inline storage_ptr<cpu> allocate(const cpu& device, std::size_t bytes) {
  return bytes == 0 ? nullptr : new_shared<host_storage>(device, bytes);
}

// cpu ops are done when they return, so there is nothing to wait for or to order.
inline void wait_for(const char* /*op*/, const cpu& /*device*/) {}
inline void order_after(const char* /*op*/, const cpu& /*later*/, const cpu& /*earlier*/) {}

inline void release_cached_memory(const cpu& /*device*/) { host_heap::instance().trim(); }

}  // namespace tenweld::inline v1::detail
