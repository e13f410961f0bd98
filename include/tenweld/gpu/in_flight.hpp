// Host objects that queued work still needs.
#pragma once

#include "tenweld/core/mutex.hpp"
#include "tenweld/core/shared.hpp"
#include "tenweld/gpu/streams.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstddef>
#include <utility>
#include <vector>

namespace tenweld::inline v1::detail {

class in_flight {
 public:
  /// Never destroyed, since ops may run in static destructors.
  static in_flight& instance() {
    static auto* const only = new in_flight;
    return *only;
  }

  /// Holds a share of `held` until a stream of the current GPU, which is not being captured, has done what is queued.
  /// Waits instead if CUDA gives no event.
  [[gnu::noinline]] void keep(cudaStream_t stream, shared_pointer<const void> held) {
    cudaEvent_t done = nullptr;
    if (record_event(stream, done) != cudaSuccess) return static_cast<void>(handled(cudaStreamSynchronize(stream)));
    const lock_guard guard(lock_);
    entries_.push_back({done, std::move(held)});
    is_empty_ = false;
    if (entries_.size() >= next_sweep_) drop_finished();
  }

  /// Drops what is no longer needed. Does not wait.
  void sweep() {
    if (is_empty_) return;
    const lock_guard guard(lock_);
    drop_finished();
  }

 private:
  struct entry {
    cudaEvent_t done;
    shared_pointer<const void> held;
  };

  [[gnu::noinline]] void drop_finished() {
    const outside_capture allowed;
    std::erase_if(entries_, [](const entry& each) {
      const cudaError_t status = cudaEventQuery(each.done);
      if (status == cudaErrorNotReady || !succeeded(status)) return false;
      handled(cudaEventDestroy(each.done));
      return true;
    });
    is_empty_ = entries_.empty();
    next_sweep_ = 2 * entries_.size() + 4;  // so that an entry is asked about twice on average
  }

  mutex lock_;
  std::vector<entry> entries_;
  std::size_t next_sweep_ = 0;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace tenweld::inline v1::detail

#endif
