// The geometry of pooling and linear resizing. Either layout is row-major [outer, depth, height, width, inner]: with
// channels first `outer` has the channels, and with channels last `inner` does. A missing axis has extent 1.
#pragma once

#include <cstdint>

#include "tenweld/base/config.hpp"
#include "tenweld/base/errors.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/layout/shapes.hpp"

namespace tenweld::inline v1::detail {

template <class Axis>
struct spatial_plan {
  std::int64_t outer;
  std::int64_t inner;
  Axis axes[3];

  /// The caller sets the last `shape.size() - 2` axes.
  spatial_plan(int_list shape, bool channels_last)
      : outer(channels_last ? shape[0] : shape[0] * shape[1]), inner(channels_last ? shape[shape.size() - 1] : 1) {}

  /// The elements for each step of `outer`.
  [[nodiscard]] TENWELD_GENERIC std::int64_t source_volume() const {
    return axes[0].source_extent * axes[1].source_extent * axes[2].source_extent * inner;
  }
  [[nodiscard]] TENWELD_GENERIC std::int64_t volume() const {
    return axes[0].extent * axes[1].extent * axes[2].extent * inner;
  }
};

/// The positions of the source that one result of pooling takes.
template <class Index>
struct window {
  Index first;
  Index count;
  Index padded_count;  ///< with the padding, but not what `ceil_mode` adds: an average divides by this
};

struct pool_axis {
  std::int64_t source_extent = 1;
  std::int64_t extent = 1;
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;

  template <class Index>
  [[nodiscard]] TENWELD_GENERIC window<Index> window_at(Index index) const {
    const auto length = static_cast<Index>(source_extent);
    const Index start = index * static_cast<Index>(stride) - static_cast<Index>(padding);
    const auto end = lesser<Index>(start + static_cast<Index>(size), length + static_cast<Index>(padding));
    const auto first = greater<Index>(start, 0);
    return {first, lesser(end, length) - first, end - start};
  }

  [[nodiscard]] bool is_one_whole_window() const { return size == source_extent && padding == 0; }
};

/// PyTorch's rules, under which every window holds an element. Throws shape_error.
inline pool_axis plan_pool_axis(const char* op, std::int64_t length, std::int64_t size, std::int64_t stride,
                                std::int64_t padding, bool ceil_mode) {
  constexpr std::int64_t most = std::int64_t{1} << 60;
  if (size < 1 || stride < 1 || size > most || stride > most) {
    fail<shape_error>(op, "the size is ", size, " and the stride ", stride, "; each must be from 1 to 2^60");
  }
  if (padding < 0 || padding > size / 2) {
    fail<shape_error>(op, "the padding is ", padding, "; it must be from 0 to half of the size, which is ", size);
  }
  if (length == 0) return {0, 0, size, stride, padding};
  const std::int64_t slack = length - size + 2 * padding + (ceil_mode ? stride - 1 : 0);
  if (slack < 0) {
    fail<shape_error>(op, "a window of ", size, " does not fit an extent of ", length, " with padding ", padding);
  }
  const std::int64_t extent = lesser(slack / stride, (length + padding - 1) / stride) + 1;
  return {length, extent, size, extent == 1 ? size : stride, padding};
}

/// While the width is one whole window, joins it to the height: global pooling then sums one contiguous line.
inline void merge_whole_windows(spatial_plan<pool_axis>& plan) {
  auto& [depth, height, width] = plan.axes;
  for (int merges = 0; merges < 2 && width.is_one_whole_window() && height.is_one_whole_window(); ++merges) {
    const std::int64_t length = height.size * width.size;
    width = {length, 1, length, length, 0};
    height = depth;
    depth = {};
  }
}

/// Two positions of the source, and the weight of the second.
template <class Real, class Index>
struct neighbours {
  Index low;
  Index high;
  Real weight;
};

template <class Real>
struct linear_axis {
  std::int64_t source_extent = 1;
  std::int64_t extent = 1;
  Real scale = 1;

  linear_axis() = default;
  linear_axis(std::int64_t from, std::int64_t to)
      : source_extent(from),
        extent(to),
        scale(static_cast<Real>(from) / static_cast<Real>(greater<std::int64_t>(to, 1))) {}

  /// One that does not is copied, so that an infinity stays one.
  [[nodiscard]] TENWELD_GENERIC bool changes() const { return extent != source_extent; }

  /// PyTorch's rule without `align_corners`. The product is rounded before the subtraction, as on its CPU.
  template <class Index>
  [[nodiscard]] TENWELD_GENERIC neighbours<Real, Index> neighbours_of(Index index) const {
    if (!changes()) return {index, index, 0};
    const Real centre = static_cast<Real>(index) + Real{0.5};
#if defined(__CUDA_ARCH__)
    const Real scaled = ::fma(scale, centre, Real{0});
#else
    const volatile Real scaled = scale * centre;
#endif
    const auto place = greater<Real>(scaled - Real{0.5}, 0);
    const Index last = static_cast<Index>(source_extent) - 1;
    const Index low = lesser(static_cast<Index>(place), last);
    return {low, lesser<Index>(low + 1, last), lesser<Real>(place - static_cast<Real>(low), 1)};
  }
};

}  // namespace tenweld::inline v1::detail
