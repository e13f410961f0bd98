// Hopper's clusters, register reallocation and TMA copies.
#pragma once

#include "tenweld/backend/gpu/ptx/mbarrier.hpp"

#if TENWELD_HAS_CUDA

#include <cuda.h>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool compiling_for_hopper = true;
#else
inline constexpr bool compiling_for_hopper = false;
#endif

// Plain sm_90 has all of this file but register reallocation, and no wgmma.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
inline constexpr bool compiling_for_sm90 = true;
#else
inline constexpr bool compiling_for_sm90 = false;
#endif

// Of the others, those with the shared memory for a warp-specialised kernel: sm_80, and the sm_100 family.
// clang would copy that kernel's large parameters, since it ignores __grid_constant__.
#if defined(__NVCC__) && defined(__CUDA_ARCH__) && (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ / 100 == 10)
inline constexpr bool compiling_for_cp_async_producers = true;
#else
inline constexpr bool compiling_for_cp_async_producers = false;
#endif

/// Arrives, and has the phase also wait for TMA to copy so many bytes.
TENWELD_DEVICE void mbarrier_arrive_expect_tx(std::uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// Orders this thread's reads and writes of shared memory before what TMA and wgmma do there later.
TENWELD_DEVICE void fence_proxy_async() {
  if constexpr (compiling_for_sm90) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// A barrier for the first Threads of the block.
template <int Threads>
TENWELD_DEVICE void named_barrier_sync() {
  asm volatile("bar.sync 1, %0;" ::"n"(Threads) : "memory");
}

/// Likewise, and says whether any of them has a `flag`.
template <int Threads>
TENWELD_DEVICE bool named_barrier_or(bool flag) {
  int any = 0;
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.or.pred p, 1, %2, p; selp.b32 %0, 1, 0, p; }"
               : "=r"(any)
               : "r"(int{flag}), "n"(Threads)
               : "memory");
  return any != 0;
}

/// The warpgroup gives up registers, or waits for them.
template <int Registers>
TENWELD_DEVICE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
TENWELD_DEVICE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

TENWELD_DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

/// The same place in the shared memory of another block of the cluster.
TENWELD_DEVICE std::uint32_t cluster_address(const void* own, std::uint32_t block) {
  std::uint32_t address = shared_address(own);
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

TENWELD_DEVICE float4 ld_cluster(std::uint32_t address) {
  float4 x;
  asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(x.x), "=f"(x.y), "=f"(x.z), "=f"(x.w)
               : "r"(address));
  return x;
}

TENWELD_DEVICE void st_cluster(std::uint32_t address, const float4& x) {
  asm volatile("st.shared::cluster.v4.f32 [%4], {%0, %1, %2, %3};" ::"f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w),
               "r"(address));
}

/// Where a TMA copy goes in shared memory, and the barrier that counts its bytes.
struct copy_target {
  std::uint32_t address;
  std::uint32_t barrier;

  [[nodiscard]] TENWELD_DEVICE copy_target after(int bytes) const {
    return {address + static_cast<std::uint32_t>(bytes), barrier};
  }
};

/// Copies the box that starts `at` these coordinates, innermost first. The map is in a __grid_constant__ parameter.
TENWELD_DEVICE void tma_load_tiled(const copy_target& target, const CUtensorMap& map, const int (&at)[5]) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(target.address),
      "l"(&map), "r"(target.barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

/// Likewise in im2col mode, where `tap` is added to the coordinates of each pixel.
TENWELD_DEVICE void tma_load_im2col(const copy_target& target, const CUtensorMap& map, const int (&at)[5],
                                    const int (&tap)[3]) {
  const auto narrow = [](int offset) { return static_cast<std::uint16_t>(offset); };
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(target.address),
      "l"(&map), "r"(target.barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "h"(narrow(tap[0])),
      "h"(narrow(tap[1])), "h"(narrow(tap[2]))
      : "memory");
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
