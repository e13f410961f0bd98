// The slow and obvious transposed convolution, in float64. It shares no code with the library.
//
// Its arrays are dense: x and y are [batch, depth, height, width, channel], and w is [depth, height, width, in, out].
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tenweld/ops/conv/options.hpp"

namespace test {

using reals = std::vector<double>;
using five = std::array<std::int64_t, 5>;

struct case_axis {
  std::int64_t in = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t pad_begin = 0;
  std::int64_t pad_end = 0;  ///< negative where `same` adds zeros
  std::int64_t output_padding = 0;
  std::int64_t dilation = 1;

  [[nodiscard]] std::int64_t uncropped() const { return (in - 1) * stride + (kernel - 1) * dilation + 1; }
  [[nodiscard]] std::int64_t out() const { return uncropped() - pad_begin - pad_end + output_padding; }
};

struct conv_case {
  std::size_t dims = 2;
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  std::int64_t in_channels = 1;   ///< of one group
  std::int64_t out_channels = 1;  ///< of one group
  std::array<case_axis, 3> axes;  ///< the last `dims` are in use
  tenweld::conv_layout layout = tenweld::channels_first;
  tenweld::padding_rule rule = tenweld::valid;  ///< how the call states the padding
  bool states_size = false;                     ///< the call gives output_size, and no output_padding
  bool dense = true;                            ///< else the operands get random strides

  [[nodiscard]] five x_shape() const { return {batch, axes[0].in, axes[1].in, axes[2].in, groups * in_channels}; }
  [[nodiscard]] five y_shape() const {
    return {batch, axes[0].out(), axes[1].out(), axes[2].out(), groups * out_channels};
  }
  [[nodiscard]] five w_shape() const {
    return {axes[0].kernel, axes[1].kernel, axes[2].kernel, groups * in_channels, out_channels};
  }
};

inline std::int64_t count_of(const five& shape) { return shape[0] * shape[1] * shape[2] * shape[3] * shape[4]; }

/// The position of y that a tap takes a position of x to, or -1 if that is cropped. All three are flat.
inline std::int64_t position_reached(const conv_case& c, std::int64_t position, std::int64_t tap) {
  std::int64_t reached = 0;
  std::int64_t scale = 1;
  for (const case_axis& axis : {c.axes[2], c.axes[1], c.axes[0]}) {
    const std::int64_t at = position % axis.in * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_begin;
    if (at < 0 || at >= axis.out()) return -1;
    reached += at * scale;
    scale *= axis.out();
    position /= axis.in;
    tap /= axis.kernel;
  }
  return reached + position * scale;
}

/// Calls `visit(x, w, y)` with the places of each two factors, and of the sum that takes their product.
template <class Visit>
void for_each_product(const conv_case& c, const Visit& visit) {
  const std::int64_t positions = c.batch * c.axes[0].in * c.axes[1].in * c.axes[2].in;
  const std::int64_t taps = c.axes[0].kernel * c.axes[1].kernel * c.axes[2].kernel;
  const std::int64_t inputs = c.groups * c.in_channels;
  for (std::int64_t position = 0; position < positions; ++position) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const std::int64_t reached = position_reached(c, position, tap);
      for (std::int64_t group = 0; reached >= 0 && group < c.groups; ++group) {
        const auto y = static_cast<std::size_t>((reached * c.groups + group) * c.out_channels);
        for (std::int64_t in = group * c.in_channels; in < (group + 1) * c.in_channels; ++in) {
          const auto x = static_cast<std::size_t>(position * inputs + in);
          const auto w = static_cast<std::size_t>((tap * inputs + in) * c.out_channels);
          for (std::size_t out = 0; out < static_cast<std::size_t>(c.out_channels); ++out) visit(x, w + out, y + out);
        }
      }
    }
  }
}

inline reals reference_forward(const conv_case& c, const reals& x, const reals& w) {
  reals y(static_cast<std::size_t>(count_of(c.y_shape())));
  for_each_product(c, [&](std::size_t i, std::size_t k, std::size_t o) { y[o] += x[i] * w[k]; });
  return y;
}

inline reals reference_grad_input(const conv_case& c, const reals& dy, const reals& w) {
  reals dx(static_cast<std::size_t>(count_of(c.x_shape())));
  for_each_product(c, [&](std::size_t i, std::size_t k, std::size_t o) { dx[i] += dy[o] * w[k]; });
  return dx;
}

inline reals reference_grad_weight(const conv_case& c, const reals& x, const reals& dy) {
  reals dw(static_cast<std::size_t>(count_of(c.w_shape())));
  for_each_product(c, [&](std::size_t i, std::size_t k, std::size_t o) { dw[k] += x[i] * dy[o]; });
  return dw;
}

}  // namespace test
