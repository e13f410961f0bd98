// Clusters, for kernels that are built for every GPU. Before sm_90 nothing here has an effect.
#pragma once

#include "tenweld/base/config.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
inline constexpr bool has_clusters = true;
#else
inline constexpr bool has_clusters = false;
#endif

/// The two halves of a barrier. It orders only the initialization of mbarriers.
TENWELD_DEVICE void arrive_in_cluster() {
  if constexpr (has_clusters)
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
}
TENWELD_DEVICE void await_cluster() {
  if constexpr (has_clusters) asm volatile("barrier.cluster.wait;" ::: "memory");
}

/// Stores a word in another block of the cluster, where an mbarrier counts its bytes. It needs no fence.
TENWELD_DEVICE void st_async([[maybe_unused]] std::uint32_t address, [[maybe_unused]] std::uint32_t word,
                             [[maybe_unused]] std::uint32_t barrier) {
  if constexpr (has_clusters) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(address),
                 "r"(word), "r"(barrier)
                 : "memory");
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
