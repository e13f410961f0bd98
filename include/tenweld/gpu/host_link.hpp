// Everything that makes the host wait for the GPU, and the memory through which kernels answer it.
#pragma once

#include "tenweld/core/index_check.hpp"
#include "tenweld/core/mutex.hpp"
#include "tenweld/core/shape.hpp"
#include "tenweld/core/shared.hpp"
#include "tenweld/gpu/streams.hpp"
#include "tenweld/gpu/tuning.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <new>
#include <string>
#include <utility>

namespace tenweld::inline v1::detail {

/// A lease on a few words of pinned host memory that any GPU can write, which spares a copy back.
class mailbox {
 public:
  explicit mailbox(const char* op) {
    const lock_guard lock(free_lock);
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
    const lock_guard lock(free_lock);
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

  static inline mutex free_lock;
  static inline slot* free_slots = nullptr;
  slot* slot_;
};

/// Where the kernels of each stream report a bad index.
class index_faults {
 public:
  /// Null if the stream has no record, and `create` is false.
  static index_fault* of(const char* op, const gpu& device, bool create) {
    static mutex lock;
    static const index_faults* newest = nullptr;  // none is destroyed: a graph may still write to it
    const lock_guard guard(lock);
    for (const index_faults* record = newest; record != nullptr; record = record->older_) {
      if (record->serves(device)) return record->fault_;
    }
    if (!create) return nullptr;
    newest = new index_faults(op, device, newest);
    return newest->fault_;
  }

  index_faults(const char* op, const gpu& device, const index_faults* older)
      : older_(older), device_(device), memory_(op), fault_(new(memory_.words()) index_fault{}) {}

 private:
  [[nodiscard]] bool serves(const gpu& device) const {
    return device.ordinal == device_.ordinal && device.stream == device_.stream &&
           (device.stream != cudaStreamPerThread || thread_ == thread_serial());
  }

  const index_faults* older_;
  gpu device_;
  std::uint64_t thread_ = thread_serial();
  mailbox memory_;
  index_fault* fault_;
};

inline index_check make_index_check(const char* op, const gpu& device, std::int64_t extent) {
  const device_scope scope(op, device);
  return {op, extent, index_faults::of(op, device, true)};
}

/// Waits for the work queued on the device's stream. Throws state_error during a capture, and index_error if that work
/// met a bad index.
inline void wait_for(const char* op, const gpu& device) {
  const device_scope scope(op, device);
  refuse_capture(op, device);
  check(op, "waiting for the stream", cudaStreamSynchronize(device.stream));
  index_fault* fault = index_faults::of(op, device, false);
  if (fault != nullptr && fault->op != nullptr) throw_index_fault(std::exchange(*fault, {}));
}

/// A count that one kernel writes, once, for the host.
class awaited_count {
 public:
  explicit awaited_count(const char* op) : memory_(op) { word() = -1; }
  awaited_count(const awaited_count&) = delete;
  awaited_count& operator=(const awaited_count&) = delete;
  /// After a failed wait the kernel may yet write, and must not answer another op.
  ~awaited_count() {
    if (is_queued_ && word() < 0) memory_.abandon();
  }

  [[nodiscard]] std::int64_t* place() const { return memory_.words(); }

  /// Watches for it a little while, which is quicker than waiting for the kernel to end. Throws as `wait_for` does.
  [[nodiscard]] std::int64_t get(const char* op, const gpu& device) {
    is_queued_ = true;
    const bool may_fault = index_faults::of(op, device, false) != nullptr;
    for (int poll = 0; !may_fault && poll < gpu_tuning::polls_before_waiting; ++poll) {
      if (const std::int64_t count = word(); count >= 0) return count;
    }
    wait_for(op, device);
    return word();
  }

 private:
  [[nodiscard]] volatile std::int64_t& word() const { return *place(); }

  mailbox memory_;
  bool is_queued_ = false;
};

inline void queue_copy(const char* op, const gpu& device, void* target, const void* source, std::size_t bytes) {
  const device_scope scope(op, device);
  check(op, "cudaMemcpyAsync", cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, device.stream));
}

/// Copies bytes to or from the host, and waits.
inline void copy_and_wait(const char* op, const gpu& device, void* target, const void* source, std::size_t bytes) {
  const device_scope scope(op, device);
  refuse_capture(op, device);
  queue_copy(op, device, target, source, bytes);
  wait_for(op, device);
}

/// Copies a table from the host, which may then drop it. Does not wait, and can be captured.
inline void queue_upload(const char* op, const gpu& device, void* target, const void* source, std::size_t bytes) {
  const device_scope scope(op, device);
  const auto* from = static_cast<const std::byte*>(source);
  if (const capture current = capture_of(op, device.stream); current.graph != nullptr) {
    const auto kept = shared_pointer<const std::string>::make(static_cast<const char*>(source), bytes);
    check(op, "lending a table to the graph", keep_with_graph(current.graph, kept));
    return queue_copy(op, device, target, kept->data(), bytes);
  }
  constexpr std::size_t longest_unwaited = 64 << 10;  // CUDA may wait for the stream to copy more pageable memory
  for (std::size_t done = 0; done < bytes; done += longest_unwaited) {
    queue_copy(op, device, static_cast<std::byte*>(target) + done, from + done, lesser(bytes - done, longest_unwaited));
  }
}

inline void queue_zeroing(const char* op, const gpu& device, void* target, std::size_t bytes) {
  const device_scope scope(op, device);
  check(op, "cudaMemsetAsync", cudaMemsetAsync(target, 0, bytes, device.stream));
}

}  // namespace tenweld::inline v1::detail

#endif
