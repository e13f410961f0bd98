// Splits one axis of a convolution by stride phase, so that each output meets only the taps that reach it.
#pragma once

#include <cstdint>
#include <vector>

#include "tenweld/ops/conv/plan/problem.hpp"

namespace tenweld::inline v1::detail {

/// Outputs that take the same inputs, `phases` at a time. For position q, phase c and tap t:
///   output = out_first + q * out_step + c * phase_step, where that exists
///   input  = in_first + q * in_step + t * tap_step, where that exists
///   weight = kernel_first + t * kernel_step + c
struct phase_group {
  int positions;
  int phases;
  int taps;
  int out_first;
  int out_step;
  int phase_step;
  int in_first;
  int in_step;
  int tap_step;
  int kernel_first;
  int kernel_step;
  /// Taps that are `period` apart read the same inputs, `reach` positions later.
  int period;
  int reach;

  /// Whether so many phases of one position after another are consecutive outputs.
  [[nodiscard]] bool are_adjacent(int count) const { return count == out_step && (count == 1 || phase_step == 1); }
};

namespace phase_groups {

inline std::int64_t divide_down(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// Of a transposed axis: those at `offset + c * phase_step` past a multiple of the stride, before cropping.
inline phase_group transposed(const conv_axis& axis, std::int64_t offset, std::int64_t phases, std::int64_t phase_step,
                              std::int64_t first_tap, std::int64_t taps) {
  const std::int64_t period = axis.period();
  const std::int64_t reach = axis.reach();
  const std::int64_t first = -divide_down(offset + (phases - 1) * phase_step - axis.pad, axis.stride);
  const std::int64_t last = divide_down(axis.out - 1 + axis.pad - offset, axis.stride);
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  return {.positions = narrow(last - first + 1),
          .phases = narrow(phases),
          .taps = narrow(taps),
          .out_first = narrow(first * axis.stride + offset - axis.pad),
          .out_step = narrow(axis.stride),
          .phase_step = narrow(phase_step),
          .in_first = narrow(first - (taps - 1) * reach),
          .in_step = 1,
          .tap_step = narrow(reach),
          .kernel_first = narrow(first_tap + (taps - 1) * period),
          .kernel_step = narrow(-period),
          .period = 1,
          .reach = narrow(reach)};
}

inline phase_group ordinary(const conv_axis& axis) {
  const auto stride = static_cast<int>(axis.stride);
  const auto dilation = static_cast<int>(axis.dilation);
  return {.positions = static_cast<int>(axis.out),
          .phases = 1,
          .taps = static_cast<int>(axis.kernel),
          .out_first = 0,
          .out_step = 1,
          .phase_step = 1,
          .in_first = static_cast<int>(-axis.pad),
          .in_step = stride,
          .tap_step = dilation,
          .kernel_first = 0,
          .kernel_step = 1,
          .period = static_cast<int>(axis.period()),
          .reach = static_cast<int>(axis.reach())};
}

}  // namespace phase_groups

inline constexpr std::int64_t max_phase_stride = 64;

/// Whether `phase_groups_of` takes the axis. Phases of one phase group lie a dilation apart, and each stride between
/// its first and last costs a position.
inline bool suits_phase_groups(const conv_axis& axis, bool transposed) {
  const std::int64_t phases = transposed ? lesser(axis.kernel, axis.period()) : 1;
  return axis.stride <= max_phase_stride && (phases - 1) * axis.dilation <= 8 * axis.stride;
}

/// A transposed axis with one input is the same at any stride, and at its kernel's each output meets only its own tap.
inline conv_problem without_idle_taps(conv_problem problem) {
  for (conv_axis& axis : problem.axes) {
    if (problem.transposed && axis.in == 1 && axis.dilation == 1 && axis.kernel <= max_phase_stride)
      axis.stride = axis.kernel;
  }
  return problem;
}

/// Groups that together have each output of a piece's axis once. Phases with the same number of taps share one. That
/// costs a position that is partly cropped; if `may_separate`, two phases get one each where the cost would show.
inline std::vector<phase_group> phase_groups_of(const conv_axis& axis, bool transposed, bool may_separate) {
  if (!transposed) return {phase_groups::ordinary(axis)};
  std::vector<phase_group> result;
  const auto keep = [&](const phase_group& own) {
    if (own.positions > 0) result.push_back(own);
  };
  const std::int64_t period = axis.period();
  const auto with_taps = [&](std::int64_t first, std::int64_t phases) {
    return phase_groups::transposed(axis, first * axis.dilation, phases, axis.dilation, first,
                                    divide_up(axis.kernel - first, period));
  };
  const std::int64_t reached = lesser(axis.kernel, period);
  std::int64_t longer = (axis.kernel - 1) % period + 1;  // these phases have one tap more than the rest
  if (may_separate && longer == 2 && reached == 2 &&
      std::int64_t{with_taps(0, 2).positions} * 2 * 64 > divide_up(axis.out * period, axis.stride) * 65) {
    longer = 1;
  }
  keep(with_taps(0, longer));
  if (reached > longer) keep(with_taps(longer, reached - longer));

  std::uint64_t covered = 0;
  for (std::int64_t phase = 0; phase < reached; ++phase) covered |= 1ULL << (phase * axis.dilation % axis.stride);
  for (std::int64_t offset = 0; offset < axis.stride; ++offset) {
    const std::int64_t first = offset;
    while (offset < axis.stride && (covered >> offset & 1) == 0) ++offset;
    if (offset > first) keep(phase_groups::transposed(axis, first, offset - first, 1, 0, 0));
  }
  return result;
}

}  // namespace tenweld::inline v1::detail
