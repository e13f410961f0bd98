// Device storage. Memory is reused only after every stream and graph that was told of it is done with it.
#pragma once

#include "tenweld/backend/gpu/host_link.hpp"
#include "tenweld/backend/gpu/index_ledger.hpp"
#include "tenweld/backend/gpu/pool.hpp"
#include "tenweld/backend/gpu/streams.hpp"
#include "tenweld/base/new_shared.hpp"
#include "tenweld/tensor/storage.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace tenweld::inline v1::detail::inline TENWELD_CONFIG_STREAM {

/// Destructors stay quiet: they may run after a fatal error, or after the runtime has unloaded.
class device_storage : public storage<gpu> {
 public:
  [[nodiscard]] void* data() const noexcept final { return data_; }
  [[nodiscard]] std::size_t bytes() const noexcept final { return bytes_; }

  [[nodiscard]] storage_ptr<gpu> allocate_another(const gpu& device, std::size_t bytes) const final;

  void copy_from(const gpu& device, const void* source, std::size_t bytes) final {
    queue_copy("copy", device, data_, device.ordinal, source, bytes);
  }

 protected:
  void adopt(void* data, std::size_t bytes) {
    data_ = data;
    bytes_ = bytes;
  }

  /// Must come before the memory can be handed out again.
  void clear_suspicion() const {
    if (index_ledger::has_suspects()) index_ledger::instance().forget(span_at(data_, bytes_));
  }

 private:
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

/// The library's own memory.
class pooled_storage final : public device_storage {
 public:
  /// See device_pool::allocate.
  [[gnu::noinline]] pooled_storage(const gpu& device, std::size_t bytes, bool exclusive) {
    const device_scope scope("allocate", device);
    pool_ = &device_pool::of(device.ordinal);
    block_ = &pool_->allocate(bytes, stream_of(device), exclusive);
    adopt(block_->data(), bytes);
  }

  [[gnu::noinline]] ~pooled_storage() override {
    clear_suspicion();
    pool_->release(*block_);
  }

  void share_with(const gpu& device) override {
    const device_scope scope("on", device);
    pool_->share(*block_, stream_of(device));
  }

 private:
  device_pool* pool_;
  device_pool::block* block_;
};

/// Memory from the caller's allocator. That is handed a stream to free it on, so the streams must still exist then.
class allocator_storage final : public device_storage {
 public:
  /// Throws out_of_memory or device_error.
  [[gnu::noinline]] allocator_storage(const gpu& device, std::size_t bytes) : home_(device) {
    const device_scope scope("allocate", device);
    if (stream_of(device) == cudaStreamPerThread) home_.stream = cudaStreamPerThread;
    adopt(device.allocator->allocate(bytes, home_.stream), bytes);
    if (data() == nullptr)
      fail<out_of_memory>("allocate", "the caller's allocator returned null for ", bytes, " bytes");
  }

  [[gnu::noinline]] ~allocator_storage() override {
    clear_suspicion();
    if (home_thread_ != thread_serial()) home_.stream = from_any_thread(home_.stream);
    const device_scope scope(home_);
    const outside_capture allowed;
    for (const cudaStream_t guest : guests_) {
      // If even the wait fails, the context is gone, and nothing uses the memory.
      if (scope.status() != cudaSuccess || !follow(guest)) static_cast<void>(await_all_streams());
    }
    home_.allocator->deallocate(data(), bytes(), home_.stream);
  }

  void share_with(const gpu& device) override {
    const std::lock_guard lock(guests_lock_);
    const cudaStream_t stream = from_any_thread(stream_of(device));
    for (const cudaStream_t guest : guests_) {
      if (guest == stream) return;
    }
    guests_.push_back(stream);
  }

 private:
  /// Has the stream that frees the memory follow one that used it. False if a call failed.
  [[nodiscard]] bool follow(cudaStream_t guest) const {
    const cudaStream_t home = stream_of(home_);
    if (guest == home) return true;
    capture earlier;
    capture later;
    if (find_capture(guest, earlier) != cudaSuccess || find_capture(home, later) != cudaSuccess) return false;
    if (may_follow(later, earlier)) return link_streams({home_.ordinal, home}, {home_.ordinal, guest}) == cudaSuccess;
    return earlier.under_way || succeeded(cudaStreamSynchronize(guest));
  }

  gpu home_;
  std::uint64_t home_thread_ = thread_serial();
  std::mutex guests_lock_;
  std::vector<cudaStream_t> guests_;
};

/// Null for no bytes. Throws out_of_memory or device_error.
[[gnu::noinline]] inline storage_ptr<gpu> allocate(const gpu& device, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  if (device.allocator != nullptr) return new_shared<allocator_storage>(device, bytes);
  return new_shared<pooled_storage>(device, bytes, false);
}

inline storage_ptr<gpu> device_storage::allocate_another(const gpu& device, std::size_t bytes) const {
  return allocate(device, bytes);
}

/// Memory that keeps what is written to it between the replays of a graph that it is made in.
[[gnu::noinline]] inline storage_ptr<gpu> allocate_exclusive(const gpu& device, std::size_t bytes) {
  if (bytes == 0 || device.allocator != nullptr) return allocate(device, bytes);
  return new_shared<pooled_storage>(device, bytes, true);
}

inline void release_cached_memory(const gpu& device) {
  const device_scope scope("trim", device);
  await_stream("trim", device);
  device_pool::of(device.ordinal).trim(stream_of(device));
}

}  // namespace tenweld::inline v1::detail::inline TENWELD_CONFIG_STREAM

#endif
