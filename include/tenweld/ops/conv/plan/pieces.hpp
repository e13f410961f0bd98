// Cuts a convolution into pieces whose coordinates suit 32-bit kernels.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "tenweld/ops/conv/plan/problem.hpp"

namespace tenweld::inline v1::detail {

/// With this many outputs in a piece, and spans up to max_conv_span, every coordinate fits an int.
inline constexpr std::int64_t max_conv_piece = std::int64_t{1} << 30;

/// A convolution of its own, and where it starts in the whole one's input and output.
struct conv_piece {
  conv_problem problem;
  std::int64_t in_start[conv_rank] = {};
  std::int64_t out_start[conv_rank] = {};

  /// The part with `count` outputs from `first` on, along a spatial axis or the batch.
  [[nodiscard]] conv_piece part(int axis, std::int64_t first, std::int64_t count) const {
    conv_piece result = *this;
    result.out_start[axis] += first;
    if (axis == batch_axis) {
      result.in_start[axis] += first;
      result.problem.batch = count;
      return result;
    }
    conv_axis& own = result.problem.axes[axis];
    own = own.part(problem.transposed, first, count, 0, own.kernel);

    // It keeps only the inputs that it reads.
    const auto within = [&](std::int64_t i) { return lesser(greater<std::int64_t>(i, 0), own.in); };
    const std::int64_t begin =
        within(problem.transposed ? (own.pad - own.dilated_kernel() + 1) / own.stride : -own.pad);
    const std::int64_t end = within(problem.transposed ? (count - 1 + own.pad) / own.stride + 1
                                                       : (count - 1) * own.stride - own.pad + own.dilated_kernel());
    own.pad += problem.transposed ? -begin * own.stride : begin;
    own.in = end - begin;
    result.in_start[axis] += begin;
    return result;
  }
};

/// Calls `visit(piece)` for pieces that together have every output once. Each has at most `limit` outputs, unless they
/// are all of one position, and strides over at most `limit` inputs on an axis.
template <class Visit>
void for_each_conv_piece(const conv_piece& piece, std::int64_t limit, const Visit& visit) {
  const conv_problem& problem = piece.problem;
  const bool too_many = element_count(problem.output_shape()) > limit;
  for (const int axis : {batch_axis, 2, 1, 0}) {
    const std::int64_t extent = axis == batch_axis ? problem.batch : problem.axes[axis].out;
    const bool too_long = axis != batch_axis && !problem.transposed && extent * problem.axes[axis].stride > limit;
    if (extent == 1 || !(too_many || too_long)) continue;
    const std::int64_t half = extent < 32 ? extent / 2 : extent / 32 * 16;  // the second half stays aligned
    for_each_conv_piece(piece.part(axis, 0, half), limit, visit);
    return for_each_conv_piece(piece.part(axis, half, extent - half), limit, visit);
  }
  visit(piece);
}

}  // namespace tenweld::inline v1::detail
