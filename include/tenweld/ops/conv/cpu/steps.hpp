// Both kinds of convolution as one gather. Along each axis, at step q, tap k reads input `q * in_stride + shift(k)` and
// adds to output `q * out_stride + phase(k) - crop`. The batch is an axis like the others, with one tap.
#pragma once

#include <cstdint>

#include "tenweld/gemm/cpu/box.hpp"
#include "tenweld/ops/conv/plan/problem.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

using namespace gemm;

/// Neighbouring phases whose taps read the same inputs, so that they can pass for more output channels. Tap j of the
/// i-th is `first_tap + i + j * phase_period`.
struct phase_run {
  std::int64_t first_tap;
  std::int64_t phases;
  std::int64_t taps;
};

struct stepped_axis {
  std::int64_t in;
  std::int64_t out;
  std::int64_t kernel;
  std::int64_t dilation;
  std::int64_t in_stride;
  std::int64_t out_stride;
  std::int64_t pad;
  std::int64_t crop;
  std::int64_t phase_period;  ///< taps this far apart have one phase
  bool transposed;

  [[nodiscard]] std::int64_t phase(std::int64_t tap) const { return tap * dilation % out_stride; }
  [[nodiscard]] std::int64_t shift(std::int64_t tap) const {
    return transposed ? -(tap * dilation / out_stride) - pad : tap * dilation - pad;
  }

  /// From the lowest of any tap to just past the highest.
  [[nodiscard]] interval shifts() const {
    return {lesser(shift(0), shift(kernel - 1)), greater(shift(0), shift(kernel - 1)) + 1};
  }

  /// The steps at which no tap reads padding. Its size is zero or less if there are none.
  [[nodiscard]] interval unpadded_steps() const {
    return {divide_up(greater<std::int64_t>(-shifts().begin, 0), in_stride),
            divide_up(greater<std::int64_t>(in - shifts().end + 1, 0), in_stride)};
  }

  [[nodiscard]] std::int64_t output(std::int64_t step, std::int64_t tap) const {
    return step * out_stride + phase(tap) - crop;
  }

  /// How many phases have taps. They are numbered by their first tap.
  [[nodiscard]] std::int64_t live_phases() const { return lesser(kernel, phase_period); }
  /// How many of those, from the first on, lie side by side in the output in that order.
  [[nodiscard]] std::int64_t adjacent_phases() const { return dilation == 1 ? live_phases() : 1; }

  [[nodiscard]] phase_run run_from(std::int64_t first_tap, bool joins_phases) const {
    const std::int64_t with_extra_tap = kernel % phase_period;
    const std::int64_t end = first_tap < with_extra_tap ? with_extra_tap : live_phases();
    return {first_tap, joins_phases && dilation == 1 ? end - first_tap : 1,
            divide_up(kernel - first_tap, phase_period)};
  }

  /// The steps at which any of `count` phases from `first_phase` on is among `outputs`.
  [[nodiscard]] interval steps(interval outputs, std::int64_t first_phase, std::int64_t count) const {
    return {divide_up(outputs.begin + crop - first_phase - (count - 1), out_stride),
            divide_up(outputs.end + crop - first_phase, out_stride)};
  }
  [[nodiscard]] interval steps(interval outputs) const { return steps(outputs, 0, out_stride); }

  /// `outputs`, and what writing the first `count` phases together adds at either end.
  [[nodiscard]] interval with_margins(interval outputs, std::int64_t count) const {
    const interval own = steps(outputs, 0, count);
    if (own.size() == 0) return outputs;
    return {lesser(outputs.begin, own.begin * out_stride - crop),
            greater(outputs.end, (own.end - 1) * out_stride + count - crop)};
  }
};
using stepped_axes = per_position_axis<stepped_axis>;

inline stepped_axes axes_of(const conv_problem& problem) {
  stepped_axes axes{};
  for (int i = 0; i < position_axes; ++i) {
    const conv_axis a = i < spatial_axes ? problem.axes[i] : conv_axis{problem.batch, problem.batch};
    stepped_axis& axis = axes[i];
    axis = {a.in, a.out, a.kernel, a.dilation, 1, 1, 0, 0, 1, problem.transposed};
    (problem.transposed ? axis.out_stride : axis.in_stride) = a.stride;
    // A crop is never negative, so zeros before a transposed result come from padding its input.
    axis.pad = problem.transposed ? divide_up(greater<std::int64_t>(-a.pad, 0), a.stride) : a.pad;
    axis.crop = problem.transposed ? a.pad + axis.pad * a.stride : 0;
    axis.phase_period = problem.transposed ? a.period() : 1;
  }
  return axes;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
