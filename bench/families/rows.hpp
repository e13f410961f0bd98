// The workloads of softmax and the norms.
#pragma once

#include <cstdint>
#include <type_traits>

#include "support/peer.hpp"

namespace bench {

enum class row_op : std::uint8_t { softmax, log_softmax, layer_norm, rms_norm, group_norm_first, group_norm_last };

inline constexpr float norm_eps = 1e-5F;
inline constexpr int channel_groups = 32;

/// Normalizes the middle axis of a row-major [count, length, inner]. The norms then scale and shift along it. With
/// group_norm_last, that axis comes last in memory.
template <class T>
struct normalized_rows {
  static constexpr float tolerance = std::is_same_v<T, float> ? 1e-4F : 1e-2F;
  T* out;
  std::int64_t size;
  row_op op;
  const T* x;
  const T* scale;
  const T* bias;
  std::int64_t count;
  std::int64_t length;
  std::int64_t inner;
  int threads;
};

}  // namespace bench
