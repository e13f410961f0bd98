// Barriers in shared memory whose arrivals do not wait. They need sm_80.
#pragma once

#include "tenweld/backend/gpu/ptx/memory.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

// An mbarrier is named by its address in shared memory.

TENWELD_DEVICE void mbarrier_init(std::uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

TENWELD_DEVICE void mbarrier_arrive(std::uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// Arrives once this thread's earlier `cp_async` copies have landed.
TENWELD_DEVICE void mbarrier_arrive_after_copies(std::uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

/// Before sm_90 it can only poll, and sleeps for so many Nanoseconds in between.
template <int Nanoseconds = 0>
TENWELD_DEVICE void mbarrier_wait(std::uint32_t barrier, int parity) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
  for (int passed = 0;; Nanoseconds != 0 ? __nanosleep(Nanoseconds) : void()) {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(passed)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    if (passed != 0) return;
  }
#else
  asm volatile(
      "{ .reg .pred passed; again: mbarrier.try_wait.parity.shared.b64 passed, [%0], %1; @!passed bra again; }" ::"r"(
          barrier),
      "r"(parity)
      : "memory");
#endif
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
