// Whether strided operands share memory. Interleaved ones, such as two columns of a matrix, do not.
#pragma once

#include <cstdint>
#include <utility>

#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

/// The byte offsets that some axes can reach together: every sum of `stride * index`.
class reachable_offsets {
 public:
  [[gnu::noinline]] void add_axis(std::int64_t stride, std::int64_t last_index) {
    stride = magnitude(stride);
    if (stride == 0 || last_index == 0) return;
    for (int i = 0; i < count_; ++i) {
      if (axes_[i].stride != stride) continue;
      axes_[i].last_index += last_index;
      return;
    }
    int i = count_++;
    for (; i > 0 && axes_[i - 1].stride > stride; --i) axes_[i] = axes_[i - 1];
    axes_[i] = {stride, last_index, 0, 0};
  }

  /// Whether an offset lies in [low, high]. The problem is NP-hard, so a search that runs too long answers yes.
  [[gnu::noinline]] bool may_reach(std::int64_t low, std::int64_t high) {
    std::int64_t reach = 0;
    std::int64_t divisor = 0;
    for (int i = 0; i < count_; ++i) {
      axes_[i].reach_below = reach;
      reach += axes_[i].stride * axes_[i].last_index;
      for (std::int64_t rest = axes_[i].stride; rest != 0;) divisor = std::exchange(rest, divisor % rest);
      axes_[i].divisor = divisor;
    }
    return search(count_ - 1, low, high);
  }

 private:
  struct axis {
    std::int64_t stride;
    std::int64_t last_index;
    std::int64_t reach_below;  // of the axes with smaller strides
    std::int64_t divisor;      // of every offset that this axis and those reach
  };

  [[gnu::noinline]] bool search(int level, std::int64_t low, std::int64_t high) {
    if (high < 0) return false;
    if (low <= 0) return true;
    if (level < 0) return false;
    const axis& own = axes_[level];
    if (high / own.divisor * own.divisor < low) return false;
    const std::int64_t first = divide_up(greater<std::int64_t>(low - own.reach_below, 0), own.stride);
    for (std::int64_t index = lesser(own.last_index, high / own.stride); index >= first; --index) {
      if (--steps_left_ < 0 || search(level - 1, low - index * own.stride, high - index * own.stride)) return true;
    }
    return false;
  }

  axis axes_[2 * max_rank] = {};  // by rising stride
  int count_ = 0;
  int steps_left_ = 1 << 16;
};

/// For operands whose spans cross, by `distance` bytes from the lowest of `a` to the highest of `b`.
[[gnu::noinline]] inline bool may_share_a_byte(const operand& a, const loop& a_nest, const operand& b,
                                               const loop& b_nest, std::int64_t distance) {
  // Walk up from the lowest byte of `a` and down from the highest of `b`. The elements' own bytes are the slack.
  reachable_offsets offsets;
  for (int axis = 0; axis < a_nest.rank; ++axis) offsets.add_axis(a.strides[axis], a_nest.extents[axis] - 1);
  for (int axis = 0; axis < b_nest.rank; ++axis) offsets.add_axis(b.strides[axis], b_nest.extents[axis] - 1);

  return offsets.may_reach(distance - (a.element_size - 1) - (b.element_size - 1), distance);
}

/// Whether a byte of `a` may also be a byte of `b`. Each has its own loop, which is not empty.
inline bool may_overlap(const operand& a, const loop& a_nest, const operand& b, const loop& b_nest) {
  const byte_span a_span = span_of(a, a_nest);
  const byte_span b_span = span_of(b, b_nest);
  if (a_span.end <= b_span.begin || b_span.end <= a_span.begin) return false;
  return a.reach.indirect || b.reach.indirect || may_share_a_byte(a, a_nest, b, b_nest, b_span.end - 1 - a_span.begin);
}

/// Whether two steps of a loop that is not empty may reach the same element of `x`.
inline bool may_overlap_itself(const operand& x, const loop& nest) {
  if (is_dense(x, nest)) return false;
  // Two such steps differ first on some axis, by 1 or more; on the later axes they differ by any amount either way.
  for (int first = 0; first < nest.rank; ++first) {
    if (nest.extents[first] == 1) continue;
    reachable_offsets offsets;
    offsets.add_axis(x.strides[first], nest.extents[first] - 2);
    std::int64_t target = -magnitude(x.strides[first]);
    for (int axis = first + 1; axis < nest.rank; ++axis) {
      offsets.add_axis(x.strides[axis], 2 * (nest.extents[axis] - 1));
      target += magnitude(x.strides[axis]) * (nest.extents[axis] - 1);
    }
    if (offsets.may_reach(target, target)) return true;
  }
  return false;
}

/// Whether writing the outputs in any order could change an input before it is read.
inline bool outputs_clobber_inputs(const loop& nest) {
  for (int out = 0; out < nest.output_count; ++out) {
    for (int in = nest.output_count; in < nest.operand_count; ++in) {
      const operand& a = nest.operands[out];
      const operand& b = nest.operands[in];
      if (!same_elements(a, b) && may_overlap(a, nest, b, nest)) return true;
    }
  }
  return false;
}

/// Throws shape_error if an element of the outputs, which have `shape`, would be written twice.
inline void check_outputs_distinct(const char* op, const loop& nest, int_list shape) {
  for (int k = 0; k < nest.output_count; ++k) {
    if (may_overlap_itself(nest.operands[k], nest)) {
      fail<shape_error>(op, "the destination of shape ", shape, " overlaps itself, as a broadcast view does; write to ",
                        "a tensor of that shape instead");
    }
    for (int other = 0; other < k; ++other) {
      if (may_overlap(nest.operands[k], nest, nest.operands[other], nest)) {
        fail<shape_error>(op, "outputs ", other, " and ", k, " overlap; give each its own elements");
      }
    }
  }
}

}  // namespace tenweld::inline v1::detail
