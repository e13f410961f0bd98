// Device storage. Memory is reused only after every stream and graph that was told of it is done with it.
#pragma once

#include "tenweld/core/mutex.hpp"
#include "tenweld/core/shared.hpp"
#include "tenweld/gpu/host_link.hpp"
#include "tenweld/gpu/pool.hpp"
#include "tenweld/gpu/streams.hpp"
#include "tenweld/memory/storage.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace tenweld::inline v1::detail {

/// Memory that graphs may still use. It goes back to its pool when this dies.
class loan {
 public:
  loan(device_pool& pool, void* data) : pool_(&pool), data_(data) {}
  loan(loan&& other) noexcept : pool_(other.pool_), data_(std::exchange(other.data_, nullptr)) {}
  ~loan() {
    if (data_ != nullptr) pool_->retire(data_);
  }

 private:
  device_pool* pool_;
  void* data_;
};

class device_storage final : public storage<gpu> {
 public:
  /// Throws out_of_memory or device_error.
  [[gnu::noinline]] device_storage(const gpu& device, std::size_t bytes) : home_(device), bytes_(bytes) {
    const device_scope scope("allocate", device);
    if (device.allocator != nullptr) {
      data_ = device.allocator->allocate(bytes, device.stream);
      if (data_ == nullptr) {
        fail<out_of_memory>("allocate", "the caller's allocator returned null for ", bytes, " bytes");
      }
      return;
    }
    const outside_capture allowed;
    pool_ = &device_pool::of(device.ordinal);
    const capture current = capture_of("allocate", device.stream);
    data_ = current.under_way ? pool_->allocate_now(bytes) : pool_->allocate(bytes, device.stream);
    if (current.under_way) check("capture", "lending memory to the graph", lend_to(current.graph));
  }

  /// Stays quiet: it may run after a fatal error, or after the runtime has unloaded.
  [[gnu::noinline]] ~device_storage() override {
    // The last resort would spoil a capture, so a passing failure gets a second try first.
    for (int attempt = 0; attempt < 2; ++attempt) {
      if (free_in_order()) return;
    }
    free_when_idle();
  }

  [[nodiscard]] void* data() const noexcept override { return data_; }
  [[nodiscard]] std::size_t bytes() const noexcept override { return bytes_; }

  [[nodiscard]] storage_ptr<gpu> allocate_another(const gpu& device, std::size_t bytes) const override {
    return shared_pointer<device_storage>::make(device, bytes);
  }

  void copy_from(const gpu& device, const void* source, std::size_t bytes) override {
    queue_copy("copy", device, data_, source, bytes);
  }

  void share_with(const gpu& device) override {
    const lock_guard lock(guests_lock_);
    const cudaStream_t stream = from_any_thread(device.stream);
    for (const cudaStream_t guest : guests_) {
      if (guest == stream) return;
    }
    guests_.push_back(stream);
  }

 private:
  /// Puts off the free until `graph`, if any, and its executables are destroyed.
  [[gnu::cold, gnu::noinline]] cudaError_t lend_to(cudaGraph_t graph) {
    if (!loan_) loan_ = shared_pointer<loan>::make(loan(*pool_, data_));
    return graph != nullptr ? keep_with_graph(graph, loan_) : cudaSuccess;
  }

  [[nodiscard]] cudaStream_t home_stream() const {
    return home_thread_ == thread_serial() ? home_.stream : from_any_thread(home_.stream);
  }

  /// False if a call failed, and the memory is still held.
  [[gnu::noinline]] bool free_in_order() {
    const device_scope scope(home_);
    const outside_capture allowed;
    if (scope.status() != cudaSuccess || !order_free(home_stream())) return false;
    if (pool_ == nullptr) home_.allocator->deallocate(data_, bytes_, home_stream());
    return pool_ == nullptr || loan_ || succeeded(cudaFreeAsync(data_, home_stream()));
  }

  /// If even the wait fails, the context is gone, and nothing uses the memory.
  [[gnu::cold]] void free_when_idle() {
    const device_scope scope(home_);
    handled(cudaDeviceSynchronize());
    if (pool_ == nullptr) home_.allocator->deallocate(data_, bytes_, home_stream());
    if (pool_ != nullptr && !loan_) pool_->retire(data_);
  }

  /// Has the stream that frees the memory follow all that used it. If one is being captured, its graph holds the memory
  /// instead, and the legacy stream frees it later. False if a call failed.
  bool order_free(cudaStream_t home) {
    bool ordered = true;
    const auto capture_on = [&](cudaStream_t stream) {
      capture found;
      ordered = succeeded(find_capture(stream, found)) && ordered;
      return found;
    };
    const auto went_to_graph = [&](cudaStream_t stream) {
      const capture found = pool_ != nullptr ? capture_on(stream) : capture{};
      if (found.under_way) ordered = succeeded(lend_to(found.graph)) && ordered;
      return found.under_way && ordered;
    };
    std::size_t live_guests = 0;
    for (const cudaStream_t guest : guests_) {
      if (!went_to_graph(guest)) guests_[live_guests++] = guest;
    }
    while (guests_.size() > live_guests) guests_.pop_back();
    const bool home_is_live = !went_to_graph(home);
    if (!ordered) return false;
    if (home_is_live && loan_) guests_.push_back(from_any_thread(home));
    const cudaStream_t freeing = loan_ ? cudaStreamLegacy : home;
    for (const cudaStream_t guest : guests_) {
      if (guest == freeing) continue;
      const capture earlier = capture_on(guest);
      if (may_follow(capture_on(freeing), earlier)) {
        ordered = succeeded(link_streams({home_.ordinal, freeing}, {home_.ordinal, guest})) && ordered;
      } else if (!earlier.under_way) {
        ordered = succeeded(cudaStreamSynchronize(guest)) && ordered;
      }
    }
    return ordered;
  }

  gpu home_;
  std::size_t bytes_;
  std::uint64_t home_thread_ = thread_serial();
  void* data_ = nullptr;
  device_pool* pool_ = nullptr;  // null with the caller's allocator
  shared_pointer<loan> loan_;    // shared with graphs
  mutex guests_lock_;
  std::vector<cudaStream_t> guests_;
};

/// Null for no bytes. Throws out_of_memory or device_error.
[[gnu::noinline]] inline storage_ptr<gpu> allocate(const gpu& device, std::size_t bytes) {
  return bytes == 0 ? nullptr : shared_pointer<device_storage>::make(device, bytes);
}

inline void release_cached_memory(const gpu& device) {
  const device_scope scope("trim", device);
  refuse_capture("trim", device);
  const outside_capture allowed;
  device_pool::of(device.ordinal).trim(device.stream);
}

}  // namespace tenweld::inline v1::detail

#endif
