// How reductions and scans order their loops.
#pragma once

#include <cstdint>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/shapes.hpp"

namespace tenweld::inline v1::detail {

/// A loop seen as `count` lines of `length` steps, each of which gives one result or one running sum.
struct lines {
  std::int64_t length = 1;
  std::int64_t count = 1;
  int axes = 0;         ///< the loop's innermost axes, which make up a line
  bool across = false;  ///< neighbours in memory are in neighbouring lines, so work across them and not along one
};

/// A bit for each of `named`. Throws shape_error for an axis that does not exist or is named twice.
inline unsigned axis_set(const char* op, int_list named, int rank) {
  unsigned set = 0;
  for (const std::int64_t axis : named) {
    const unsigned bit = 1U << resolve_axis(op, axis, rank);
    if ((set & bit) != 0) {
      fail<shape_error>(op, "the axes ", named, " name one axis of rank ", rank, " twice; name each once");
    }
    set |= bit;
  }
  return set;
}

/// Throws shape_error if one of `axes` is empty.
inline void check_has_extremes(const char* op, int_list shape, unsigned axes) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1U) == 0 || shape[axis] != 0) continue;
    fail<shape_error>(op, "axis ", axis, " of shape ", shape,
                      " is empty, and nothing has no extreme; check size() first");
  }
}

/// The input that covers the most memory, whose order is the one worth following.
inline const operand& largest_input(const loop& nest) {
  const operand* best = nest.operands + nest.output_count;
  std::int64_t most = 0;
  for (const operand* x = best; x != nest.end(); ++x) {
    std::int64_t elements = 1;
    for (int axis = 0; axis < nest.rank; ++axis) elements *= x->strides[axis] != 0 ? nest.extents[axis] : 1;
    if (elements <= most) continue;
    best = x;
    most = elements;
  }
  return *best;
}

/// Makes the axes in `chosen`, a set of the shape's axes, the innermost. Each group is sorted by the strides of
/// `guide`, one of the loop's operands; with `keep_order` the chosen ones are not.
inline lines arrange_lines(loop& nest, unsigned chosen, const operand& guide, bool keep_order) {
  lines result;
  const auto cost = [&](int axis) {
    return guide.strides[axis] == 0 ? highest<std::int64_t> : magnitude(guide.strides[axis]);
  };
  for (int axis = 0; axis < nest.rank; ++axis) {
    const bool is_chosen = (chosen >> (nest.rank - 1 - axis) & 1U) != 0;
    (is_chosen ? result.length : result.count) *= nest.extents[axis];
    int place = axis;
    for (; is_chosen && place > result.axes; --place) swap_axes(nest, place, place - 1);
    const int first = !is_chosen ? result.axes : keep_order ? place : 0;
    for (; place > first && cost(place) < cost(place - 1); --place) swap_axes(nest, place, place - 1);
    result.axes += is_chosen ? 1 : 0;
  }
  result.across = result.count > 1 && (result.length == 1 || cost(result.axes) < cost(0));
  return result;
}

/// A reduction's result as an operand of the loop over its input: it repeats along the axes in `reduced`.
inline operand spread_over(const operand& result, unsigned reduced, int rank) {
  operand spread = result;
  for (int axis = 0, kept = 0; axis < rank; ++axis) {
    spread.strides[axis] = (reduced >> (rank - 1 - axis) & 1U) != 0 ? 0 : result.strides[kept++];
  }
  return spread;
}

/// A loop with a step for each line of an arranged one. It sets `pair[0]` to that one's output; `pair[1]` is its input.
inline loop loop_over_lines(const loop& arranged, const lines& shape, operand* pair) {
  loop result({nullptr, 0}, pair, 2, 1);
  result.rank = arranged.rank - shape.axes;
  pair[0] = arranged.operands[0];
  for (int axis = 0; axis < max_rank; ++axis) {
    result.extents[axis] = axis < result.rank ? arranged.extents[shape.axes + axis] : 1;
    pair[0].strides[axis] = axis < result.rank ? arranged.operands[0].strides[shape.axes + axis] : 0;
  }
  return result;
}

/// A copy of an arranged loop, merged for the way that it is walked: step `line * length + i` if along the lines, and
/// `i * count + line` if across them.
class line_walk {
 public:
  line_walk(const loop& arranged, const lines& shape) : nest(arranged) {
    nest.operands = table_;
    for (int k = 0; k < nest.operand_count; ++k) table_[k] = arranged.operands[k];
    for (int moved = 0; shape.across && moved < shape.axes; ++moved) {
      for (int axis = 0; axis + 1 < nest.rank; ++axis) swap_axes(nest, axis, axis + 1);
    }
    merge_axes(nest);
  }
  line_walk(const line_walk&) = delete;
  line_walk& operator=(const line_walk&) = delete;
  ~line_walk() = default;

  loop nest;

 private:
  operand table_[max_operands];
};

}  // namespace tenweld::inline v1::detail
