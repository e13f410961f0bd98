// Each GPU's private stream-ordered memory pool. It reserves nothing up front, and keeps freed memory until trimmed.
#pragma once

#include "tenweld/core/mutex.hpp"
#include "tenweld/gpu/streams.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenweld/core/elements.hpp"

namespace tenweld::inline v1::detail {

/// Its members need the pool's GPU to be current, and an `outside_capture`.
class device_pool {
 public:
  /// Never destroyed, since tensors may outlive any static. A failure is not remembered.
  static device_pool& of(int ordinal) {
    static mutex lock;
    static device_pool* newest = nullptr;
    const lock_guard guard(lock);
    for (device_pool* pool = newest; pool != nullptr; pool = pool->older_) {
      if (pool->ordinal_ == ordinal) return *pool;
    }
    newest = new device_pool(ordinal, newest);
    return *newest;
  }

  [[gnu::cold]] device_pool(int ordinal, device_pool* older) : ordinal_(ordinal), older_(older) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, ordinal};
    check("allocate", "cudaMemPoolCreate", cudaMemPoolCreate(&pool_, &properties));
    std::uint64_t keep_all = highest<std::uint64_t>;  // by default it would hand memory back at every wait
    const cudaError_t status = cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all);
    if (status != cudaSuccess) handled(cudaMemPoolDestroy(pool_));
    check("allocate", "cudaMemPoolSetAttribute", status);
  }

  /// Memory for work queued on `stream` from now on. Waits only to retry before it throws out_of_memory.
  void* allocate(std::size_t bytes, cudaStream_t stream) {
    free_retired();
    void* data = nullptr;
    cudaError_t status = handled(cudaMallocFromPoolAsync(&data, bytes, pool_, stream));
    if (status == cudaErrorMemoryAllocation) {
      trim(stream);
      status = handled(cudaMallocFromPoolAsync(&data, bytes, pool_, stream));
    }
    if (status == cudaErrorMemoryAllocation) {
      std::uint64_t held = 0;
      handled(cudaMemPoolGetAttribute(pool_, cudaMemPoolAttrUsedMemCurrent, &held));
      fail<out_of_memory>("allocate", "gpu ", ordinal_, " has no room for ", bytes, " bytes, and tensors hold ", held,
                          "; free some or work in pieces");
    }
    check("allocate", "cudaMallocFromPoolAsync", status);
    return data;
  }

  /// Memory that is ready for any stream. It is no node of a graph, so replays all find it at the same address.
  [[gnu::cold]] void* allocate_now(std::size_t bytes) {
    const lock_guard guard(own_stream_lock_);
    if (own_stream_ == nullptr) {
      check("allocate", "cudaStreamCreate", cudaStreamCreateWithFlags(&own_stream_, cudaStreamNonBlocking));
    }
    void* data = allocate(bytes, own_stream_);
    const cudaError_t status = cudaStreamSynchronize(own_stream_);
    if (status != cudaSuccess) handled(cudaFreeAsync(data, own_stream_));
    check("allocate", "cudaStreamSynchronize", status);
    return data;
  }

  /// Frees later, on the legacy stream. Calls no CUDA function, so a graph's destructor may call it.
  [[gnu::cold, gnu::noinline]] void retire(void* data) {
    const lock_guard guard(retired_lock_);
    retired_.push_back(data);
    has_retired_ = true;
  }

  /// Waits for `stream`, and hands unused memory back to the driver.
  [[gnu::cold]] void trim(cudaStream_t stream) {
    if (free_retired()) check("trim", "cudaStreamSynchronize", cudaStreamSynchronize(cudaStreamLegacy));
    check("trim", "cudaStreamSynchronize", cudaStreamSynchronize(stream));
    check("trim", "cudaMemPoolTrimTo", cudaMemPoolTrimTo(pool_, 0));
  }

 private:
  bool free_retired() {
    if (!has_retired_ || capture_of("allocate", cudaStreamLegacy).under_way) return false;
    while (void* data = take_retired()) {
      const cudaError_t status = cudaFreeAsync(data, cudaStreamLegacy);
      if (status != cudaSuccess) retire(data);
      check("allocate", "cudaFreeAsync", status);
    }
    return true;
  }

  void* take_retired() {
    const lock_guard guard(retired_lock_);
    void* data = retired_.empty() ? nullptr : retired_.back();
    if (data != nullptr) retired_.pop_back();
    has_retired_ = !retired_.empty();
    return data;
  }

  int ordinal_;
  device_pool* older_;
  cudaMemPool_t pool_ = nullptr;
  mutex own_stream_lock_;
  cudaStream_t own_stream_ = nullptr;
  mutex retired_lock_;
  std::vector<void*> retired_;
  std::atomic<bool> has_retired_ = false;
};

}  // namespace tenweld::inline v1::detail

#endif
