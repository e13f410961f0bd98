// The memory through which kernels answer the host.
#pragma once

#include "tenweld/backend/gpu/streams.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <utility>

namespace tenweld::inline v1::detail {

/// A lease on a few words of pinned host memory that any GPU can write, which spares a copy back.
class mailbox {
 public:
  explicit mailbox(const char* op) {
    const std::lock_guard lock(free_lock);
    if (free_slots == nullptr) {
      constexpr std::size_t batch = 64;
      const outside_capture allowed;
      void* memory = nullptr;
      check(op, "cudaHostAlloc",
            cudaHostAlloc(&memory, batch * sizeof(slot), cudaHostAllocPortable | cudaHostAllocMapped));
      for (std::size_t i = 0; i < batch; ++i) free_slots = new (static_cast<slot*>(memory) + i) slot{{}, free_slots};
    }
    slot_ = std::exchange(free_slots, free_slots->next);
  }
  mailbox(const mailbox&) = delete;
  mailbox& operator=(const mailbox&) = delete;
  ~mailbox() {
    if (slot_ == nullptr) return;
    const std::lock_guard lock(free_lock);
    slot_->next = std::exchange(free_slots, slot_);
  }

  [[nodiscard]] std::int64_t* words() const { return slot_->words; }

  /// Never lends the words again.
  void abandon() { slot_ = nullptr; }

 private:
  struct slot {
    std::int64_t words[7];
    slot* next;
  };

  static inline std::mutex free_lock;
  static inline slot* free_slots = nullptr;
  slot* slot_;
};

}  // namespace tenweld::inline v1::detail

#endif
