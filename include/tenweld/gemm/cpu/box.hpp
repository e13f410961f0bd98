// Boxes of a gemm_tensor's *positions*, which are its axes other than the channels.
#pragma once

#include <cstdint>

#include "tenweld/gemm/problem.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

inline constexpr int position_axes = gemm_rank - 1;
inline constexpr std::int64_t line_bytes = 64;

/// One of something for each axis of the positions, innermost first.
template <class T>
struct per_position_axis {
  T values[position_axes];

  T& operator[](int axis) { return values[axis]; }
  const T& operator[](int axis) const { return values[axis]; }
  bool operator==(const per_position_axis&) const = default;
};
using counts = per_position_axis<std::int64_t>;

inline std::int64_t product(const counts& each) { return element_count({each.values, position_axes}); }

/// The number that a gemm_tensor has for this axis.
inline int tensor_axis(int axis) { return axis < channel_axis ? axis : batch_axis; }

struct interval {
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  bool operator==(const interval&) const = default;
};
using box = per_position_axis<interval>;

inline counts extents_of(const box& b) { return {{b[0].size(), b[1].size(), b[2].size(), b[3].size()}}; }

/// Moves an operand with gemm_rank axes to the start of a box, and returns the box's shape as a `loop` takes it.
inline shape_t<gemm_rank> cut_to(operand& x, const box& positions, interval channels) {
  const interval ranges[gemm_rank] = {positions[0], positions[1], positions[2], channels, positions[3]};
  shape_t<gemm_rank> shape{};
  for (int axis = 0; axis < gemm_rank; ++axis) {
    x.data += ranges[axis].begin * x.strides[axis];
    shape.rbegin()[axis] = ranges[axis].size();
    if (ranges[axis].size() == 1) x.strides[axis] = 0;
  }
  return shape;
}

/// Piece `index` of [0, count), cut into pieces of `length`.
inline interval piece_of(std::int64_t count, std::int64_t length, std::int64_t index) {
  return {index * length, lesser((index + 1) * length, count)};
}

/// Calls `visit(index)` for each index below `extents`, with axis 0 fastest.
template <class Visit>
void for_each_index(const counts& extents, const Visit& visit) {
  counts at{};
  for (at[3] = 0; at[3] < extents[3]; ++at[3]) {
    for (at[2] = 0; at[2] < extents[2]; ++at[2]) {
      for (at[1] = 0; at[1] < extents[1]; ++at[1]) {
        for (at[0] = 0; at[0] < extents[0]; ++at[0]) visit(at);
      }
    }
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
