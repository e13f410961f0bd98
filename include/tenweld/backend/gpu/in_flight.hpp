// Host objects that queued work still needs. An event costs as much as a launch, so each guards a batch of them.
#pragma once

#include "tenweld/backend/gpu/streams.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/layout/shape.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace tenweld::inline v1::detail {

/// Its members take a device whose GPU is current, and whose stream is neither null nor being captured.
class in_flight {
 public:
  /// Never destroyed, since ops may run in static destructors.
  static in_flight& instance() {
    static auto* const only = new in_flight;
    return *only;
  }

  /// Holds a share of `held`, of about `bytes`, until the stream has done what is queued. What fails is tried again.
  [[gnu::noinline]] void keep(const gpu& device, std::uint64_t stream_id, std::shared_ptr<const void> held,
                              std::size_t bytes) {
    std::vector<batch> abandoned;
    {
      const std::lock_guard guard(lock_);
      is_empty_ = false;
      batch* own = find_open(device.ordinal, stream_id);
      if (own == nullptr) {
        if (open_.size() >= gpu_tuning::most_known_streams) abandoned = take_open(device.ordinal);
        own = &open_.emplace_back(batch{device.ordinal, stream_id});
      }
      own->held.push_back(std::move(held));
      own->bytes += greater(bytes, gpu_tuning::least_stranded_bytes);
      if (own->bytes >= gpu_tuning::bytes_per_event && record_event(device.stream, own->done) == cudaSuccess) {
        recorded_.push_back(take(*own));
        if (recorded_.size() >= next_sweep_) drop_finished();
      }
    }
    // If this fails the context is gone, and nothing runs.
    if (!abandoned.empty()) static_cast<void>(await_all_streams());
  }

  /// Waits for the stream, and drops what is then no longer needed. Throws device_error.
  void await(const char* op, const gpu& device) {
    if (is_empty_) return check(op, "waiting for the stream", cudaStreamSynchronize(device.stream));
    const std::uint64_t stream_id = id_of(op, device.stream);
    batch queued{};
    {
      const std::lock_guard guard(lock_);
      if (batch* own = find_open(device.ordinal, stream_id)) queued = take(*own);
    }
    const cudaError_t status = cudaStreamSynchronize(device.stream);
    const std::lock_guard guard(lock_);
    if (status != cudaSuccess && !queued.held.empty()) open_.push_back(std::move(queued));
    drop_finished();
    check(op, "waiting for the stream", status);
  }

 private:
  struct batch {
    int ordinal = 0;
    std::uint64_t stream_id = 0;
    std::vector<std::shared_ptr<const void>> held{};
    std::size_t bytes = 0;
    cudaEvent_t done = nullptr;
  };

  batch* find_open(int ordinal, std::uint64_t stream_id) {
    for (batch& each : open_) {
      if (each.ordinal == ordinal && each.stream_id == stream_id) return &each;
    }
    return nullptr;
  }

  batch take(batch& open) {
    std::swap(open, open_.back());
    batch taken = std::move(open_.back());
    open_.pop_back();
    return taken;
  }

  [[gnu::cold]] std::vector<batch> take_open(int ordinal) {
    std::vector<batch> taken;
    for (std::size_t i = open_.size(); i-- > 0;) {
      if (open_[i].ordinal == ordinal) taken.push_back(take(open_[i]));
    }
    return taken;
  }

  [[gnu::noinline]] void drop_finished() {
    std::erase_if(recorded_, [](const batch& each) {
      const outside_capture allowed;
      const cudaError_t status = cudaEventQuery(each.done);
      if (status == cudaErrorNotReady || !succeeded(status)) return false;
      handled(cudaEventDestroy(each.done));
      return true;
    });
    is_empty_ = recorded_.empty() && open_.empty();
    next_sweep_ = 2 * recorded_.size() + 1;  // so that a batch is asked about twice on average
  }

  std::mutex lock_;
  std::vector<batch> open_;
  std::vector<batch> recorded_;
  std::size_t next_sweep_ = 0;
  std::atomic<bool> is_empty_ = true;
};

}  // namespace tenweld::inline v1::detail

#endif
