// Programmatic dependent launch, which lets a kernel start while the one ahead of it ends.
#pragma once

#include "tenweld/base/config.hpp"

#if TENWELD_HAS_CUDA

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Whether every architecture of this file has it, so that the host may launch any kernel early.
#if defined(__CUDA_ARCH_LIST__)
inline constexpr bool has_grid_dependencies = [](int oldest, auto...) { return oldest >= 900; }(__CUDA_ARCH_LIST__);
#else
inline constexpr bool has_grid_dependencies = false;
#endif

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
