// An ordinary convolution with few channels, rewritten as one with fewer taps and more channels.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>

#include "tenweld/ops/conv/plan/problem.hpp"

namespace tenweld::inline v1::detail {

/// Starts as a problem that is not transposed and has one group. Each step changes it.
struct filter_rewrite {
  conv_problem problem;
  std::int64_t joined = 1;    ///< the original pixels in one
  std::int64_t segments = 1;  ///< of the original kernel, along `segment_axis`
  int segment_axis = 0;

  /// Reads neighbouring pixels of axis 0 as the channels of one, as many as every im2col row and the input's edges
  /// allow. The input's pixels must follow one another in memory.
  void space_to_depth() {
    conv_axis& axis = problem.axes[0];
    if (axis.dilation != 1) return;
    joined = std::gcd(std::gcd(axis.stride, axis.kernel), std::gcd(axis.pad, axis.in));
    axis = {axis.in / joined, axis.out, axis.kernel / joined, axis.stride / joined, 1, axis.pad / joined};
    problem.in_channels *= joined;
  }

  /// Cuts the kernel of one axis into segments as long as its stride, and gives each segment output channels of its
  /// own, up to `most_channels` in all. Result p is then the sum of the *partials* of each segment s at position p + s.
  void split_filter(std::int64_t most_channels) {
    for (int i = 0; i < spatial_axes; ++i) {
      const conv_axis& axis = problem.axes[i];
      const std::int64_t count = axis.dilation == 1 && axis.kernel % axis.stride == 0 ? axis.kernel / axis.stride : 0;
      if (count < segments || count * problem.out_channels > most_channels) continue;
      segments = count;
      segment_axis = i;
    }
    problem.axes[segment_axis].kernel /= segments;
    problem.axes[segment_axis].out += segments - 1;
    problem.out_channels *= segments;
  }

  template <class T>
  [[nodiscard]] conv_tensor<T> input(conv_tensor<T> original) const {
    original.strides[0] *= joined;
    return original;
  }

  /// From a result's partial in one segment to that in the next.
  [[nodiscard]] std::int64_t segment_stride(const std::int64_t* partial_strides) const {
    return problem.out_channels / segments * partial_strides[channel_axis] + partial_strides[segment_axis];
  }

  struct weight_axis {
    std::int64_t extent;
    std::int64_t stride;
  };

  /// Where the rewritten weights lie in the original ones, innermost axis first.
  template <class T>
  [[nodiscard]] std::array<weight_axis, 7> weight_axes(const conv_weights<T>& w) const {
    const auto taps = [&](int i) {
      return weight_axis{problem.axes[i].kernel, w.tap_strides[i] * (i == 0 ? joined : 1)};
    };
    return {{taps(0),
             taps(1),
             taps(2),
             {problem.in_channels / joined, w.in_stride},
             {joined, w.tap_strides[0]},
             {problem.out_channels / segments, w.out_stride},
             {segments, taps(segment_axis).extent * taps(segment_axis).stride}}};
  }
};

/// Weights as [output channel][input channel][taps], for an ordinary convolution of one group.
template <class T>
conv_weights<T> row_major_weights(const conv_problem& problem, const T* data) {
  const std::int64_t width = problem.axes[0].kernel;
  return {data,
          {1, width, width * problem.axes[1].kernel},
          problem.taps(),
          problem.in_channels * problem.taps(),
          problem.weight_count()};
}

}  // namespace tenweld::inline v1::detail
