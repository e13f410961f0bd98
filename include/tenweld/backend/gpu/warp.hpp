// Cooperation within a warp. Every lane of it must make each call.
#pragma once

#include "tenweld/backend/gpu/lane.hpp"
#include "tenweld/layout/divider.hpp"

#if TENWELD_HAS_CUDA

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr unsigned all_lanes = 0xffffffffU;

TENWELD_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }
TENWELD_DEVICE int warp_index() { return static_cast<int>(threadIdx.x / warp_size); }
TENWELD_DEVICE int warp_count() { return static_cast<int>(blockDim.x / warp_size); }

/// The same value in all lanes, which the compiler must then keep. It would rather load a parameter again at each use,
/// and a warp that has few others to take turns with would wait for that.
TENWELD_DEVICE int kept(int value) { return __shfl_sync(all_lanes, value, 0); }

/// Likewise for a value of the lane's own, which the compiler would rather work out again.
TENWELD_DEVICE int held(int value) { return __shfl_sync(all_lanes, value, lane_index()); }

/// The value of the lane whose index differs from this one's in the bits of `distance`.
template <class T>
TENWELD_DEVICE T exchange(T value, unsigned distance) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = __shfl_xor_sync(all_lanes, word, static_cast<int>(distance));
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T>
TENWELD_DEVICE T warp_sum(T value) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(all_lanes, value, distance);
  return value;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
TENWELD_DEVICE int warp_sum(int value) { return __reduce_add_sync(all_lanes, value); }
#endif

/// The sum over this lane and the `reach` lanes below it. A reach is 0, or 1 more than that of the lane below.
template <class T>
TENWELD_DEVICE T warp_running_sum(T value, int reach = lane_index()) {
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const T below = __shfl_up_sync(all_lanes, value, distance);
    if (distance <= reach) value += below;
  }
  return value;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
