// A convolution as the back ends get it: three spatial axes, innermost first, whatever the rank and layout.
#pragma once

#include <cstdint>
#include <numeric>
#include <utility>

#include "tenweld/gemm/problem.hpp"
#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

// An input or output has the axes of a gemm_tensor. Those below channel_axis are spatial.
inline constexpr int spatial_axes = channel_axis;
inline constexpr int conv_rank = gemm_rank;

/// The most that a stride, a padding or a dilated kernel may span.
inline constexpr std::int64_t max_conv_span = 1 << 28;

/// Tap k joins position i of the short side to position `i * stride + k * dilation - pad` of the long side, where that
/// exists. The short side is the input of a transposed convolution, and the output of an ordinary one.
struct conv_axis {
  std::int64_t in = 1;
  std::int64_t out = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pad = 0;

  bool operator==(const conv_axis&) const = default;
  [[nodiscard]] std::int64_t dilated_kernel() const { return (kernel - 1) * dilation + 1; }

  // Taps that are a `period` apart meet the same positions of the long side, from short ones that are `reach` apart.
  [[nodiscard]] std::int64_t period() const { return stride / std::gcd(stride, dilation); }
  [[nodiscard]] std::int64_t reach() const { return dilation / std::gcd(stride, dilation); }

  /// The axis that has only some outputs and taps, and all of the input.
  [[nodiscard]] conv_axis part(bool transposed, std::int64_t first_output, std::int64_t outputs, std::int64_t first_tap,
                               std::int64_t taps) const {
    return {in,     outputs,  taps,
            stride, dilation, pad + first_output * (transposed ? 1 : -stride) - first_tap * dilation};
  }
};

struct conv_problem {
  bool transposed = true;
  bool tf32 = false;
  bool fast = false;
  std::int64_t batch = 1;
  std::int64_t groups = 1;
  std::int64_t in_channels = 1;   ///< of one group
  std::int64_t out_channels = 1;  ///< of one group
  conv_axis axes[spatial_axes];
  std::int64_t workspace_change = 0;

  bool operator==(const conv_problem&) const = default;
  [[nodiscard]] std::int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  [[nodiscard]] std::int64_t weight_count() const { return groups * in_channels * out_channels * taps(); }

  /// Outermost first, as a `loop` takes them.
  [[nodiscard]] shape_t<conv_rank> input_shape() const {
    return {batch, groups * in_channels, axes[2].in, axes[1].in, axes[0].in};
  }
  [[nodiscard]] shape_t<conv_rank> output_shape() const {
    return {batch, groups * out_channels, axes[2].out, axes[1].out, axes[0].out};
  }

  /// Of the input, the weights and the output together, which the workspace is budgeted by.
  [[nodiscard]] std::int64_t element_total() const {
    const auto capped = [](std::int64_t count) { return lesser(count, std::int64_t{1} << 40); };  // they may repeat
    return capped(element_count(input_shape())) + capped(weight_count()) + capped(element_count(output_shape()));
  }

  /// In elements. A problem that does the work of another is given what is left of that one's.
  [[nodiscard]] std::int64_t workspace() const { return element_total() + workspace_change; }
  void set_workspace(std::int64_t elements) { workspace_change = elements - element_total(); }

  /// Of the short side, in all samples. Each meets every weight.
  [[nodiscard]] std::int64_t positions() const {
    std::int64_t count = batch;
    for (const conv_axis& axis : axes) count *= transposed ? axis.in : axis.out;
    return count;
  }

  /// Of a result's sum, in the mean.
  [[nodiscard]] std::int64_t terms() const {
    std::int64_t count = in_channels * taps();
    for (const conv_axis& axis : axes) count = transposed ? divide_up(count, lesser(axis.stride, axis.kernel)) : count;
    return count;
  }

  /// The multiplications that the sums take, with those of padding.
  [[nodiscard]] double products() const {
    return static_cast<double>(positions()) * static_cast<double>(weight_count());
  }

  /// The convolution that takes the gradient of the output to that of the input.
  [[nodiscard]] conv_problem adjoint() const {
    conv_problem result = *this;
    result.transposed = !transposed;
    std::swap(result.in_channels, result.out_channels);
    for (conv_axis& axis : result.axes) std::swap(axis.in, axis.out);
    return result;
  }
};

template <class T>
using conv_tensor = gemm_tensor<T>;

template <class T>
struct conv_weights {
  const T* data;
  std::int64_t tap_strides[spatial_axes];
  std::int64_t in_stride;
  std::int64_t out_stride;
  std::int64_t group_stride;
  const void* packed = nullptr;  ///< their form for the CPU's kernels, if they have one

  bool operator==(const conv_weights&) const = default;
  [[nodiscard]] conv_weights<void> erased() const {
    return {data, {tap_strides[0], tap_strides[1], tap_strides[2]}, in_stride, out_stride, group_stride, packed};
  }
};

}  // namespace tenweld::inline v1::detail
