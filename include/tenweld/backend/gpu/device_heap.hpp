// Where a GPU's memory comes from: a private stream-ordered pool, which reserves nothing up front and keeps freed
// memory until it is trimmed. A GPU without pools, as in Windows' TCC mode, gets cudaMalloc.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/base/elements.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::detail {

/// Its members need its GPU to be current, and an `outside_capture`. It is never destroyed.
class device_heap {
 public:
  /// Throws device_error.
  [[gnu::cold]] explicit device_heap(int ordinal) {
    int has_pools = 0;
    check("allocate", "cudaDeviceGetAttribute",
          cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, ordinal));
    if (has_pools == 0) return;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, ordinal};
    check("allocate", "cudaMemPoolCreate", cudaMemPoolCreate(&pool_, &properties));
    std::uint64_t keep_all = highest<std::uint64_t>;  // by default it would hand memory back at every wait
    const cudaError_t status = cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep_all);
    if (status != cudaSuccess) handled(cudaMemPoolDestroy(pool_));
    check("allocate", "cudaMemPoolSetAttribute", status);
  }

  /// Memory for work queued on `stream` from now on, or null if there is none. Throws device_error.
  [[nodiscard]] void* allocate(std::size_t bytes, cudaStream_t stream) const {
    void* data = nullptr;
    const cudaError_t status =
        handled(pool_ != nullptr ? cudaMallocFromPoolAsync(&data, bytes, pool_, stream) : cudaMalloc(&data, bytes));
    if (status == cudaErrorMemoryAllocation) return nullptr;
    check("allocate", pool_ != nullptr ? "cudaMallocFromPoolAsync" : "cudaMalloc", status);
    return data;
  }

  /// Frees after the work queued on `stream`. Without a pool, that waits.
  [[nodiscard]] cudaError_t deallocate(void* data, cudaStream_t stream) const {
    if (pool_ != nullptr) return handled(cudaFreeAsync(data, stream));
    const cudaError_t status = handled(cudaStreamSynchronize(stream));
    return status == cudaSuccess ? handled(cudaFree(data)) : status;
  }

  /// Hands back to the driver what was freed on streams that have been waited for.
  void trim() const {
    if (pool_ != nullptr) check("trim", "cudaMemPoolTrimTo", cudaMemPoolTrimTo(pool_, 0));
  }

 private:
  cudaMemPool_t pool_ = nullptr;
};

}  // namespace tenweld::inline v1::detail

#endif
