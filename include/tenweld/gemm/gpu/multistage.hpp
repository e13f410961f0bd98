// The mainloop for every GPU: all threads load with cp.async, some stages ahead of the one that they multiply.
#pragma once

#include "tenweld/backend/gpu/ptx/cp_async.hpp"
#include "tenweld/gemm/config.hpp"

#if TENWELD_HAS_CUDA

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Calls `load(slot)` and, once that has arrived, `multiply(slot)` for `count` stages in turn, and `meanwhile()` while
/// the first are on their way.
template <class Load, class Meanwhile, class Multiply>
TENWELD_DEVICE void multistage_mainloop(int count, const Load& load, const Meanwhile& meanwhile,
                                        const Multiply& multiply) {
  int filled = 0;
#pragma unroll 1
  for (int stage = 1 - pipeline_stages; stage < count; ++stage) {
    const int used = filled + 1 == pipeline_stages ? 0 : filled + 1;
    cp_async_wait<pipeline_stages - 2>();
    __syncthreads();
    if (stage + pipeline_stages - 1 < count) load(filled);
    cp_async_commit();
    if (stage == -1) meanwhile();
    if (stage >= 0) multiply(used);
    filled = used;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
