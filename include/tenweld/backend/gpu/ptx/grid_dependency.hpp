// Programmatic dependent launch, which lets a kernel start while the one ahead of it ends.
#pragma once

#include "tenweld/base/config.hpp"

#if TENWELD_HAS_CUDA

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Lets a following kernel that `starts_early` do so, once all blocks of this one have begun.
TENWELD_DEVICE void admit_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A kernel that `starts_early` calls this before it touches global memory.
TENWELD_DEVICE void await_last_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  admit_next_kernel();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
