// Slicing, permuting, broadcasting and the like, as arithmetic on strides.
#pragma once

#include <cstdint>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/layout/shapes.hpp"

namespace tenweld::inline v1::detail {

/// How a new view's axes walk an old one's. It depends on the shape alone, so one serves every operand of an
/// expression.
class reindexing {
 public:
  /// Appends an axis that walks the old axis `source` in steps of `step`.
  void walk(int source, std::int64_t extent, std::int64_t step = 1) { axes_[rank_++] = {source, extent, step}; }
  /// Appends an axis along which nothing changes.
  void repeat(std::int64_t extent) { axes_[rank_++] = {-1, extent, 0}; }
  /// Starts at `index` on the old axis `source`.
  void start_at(int source, std::int64_t index) { starts_[source] = index; }

  void write_shape(std::int64_t* shape) const {
    for (int i = 0; i < rank_; ++i) shape[i] = axes_[i].extent;
  }

  /// Writes the new strides, and returns the first element's offset from the old one.
  std::int64_t write_strides(int_list old_strides, std::int64_t* strides) const {
    bool empty = false;
    for (int i = 0; i < rank_; ++i) {
      strides[i] = axes_[i].source < 0 ? 0 : old_strides[axes_[i].source] * axes_[i].step;
      empty |= axes_[i].extent == 0;
    }
    std::int64_t offset = 0;
    for (int i = 0; !empty && i < old_strides.size(); ++i) offset += starts_[i] * old_strides[i];
    return offset;
  }

 private:
  struct axis {
    int source;
    std::int64_t extent;
    std::int64_t step;
  };

  int rank_ = 0;
  axis axes_[max_rank];
  std::int64_t starts_[max_rank] = {};
};

/// One argument of `slice`.
struct slice_argument {
  range span;
  std::int64_t index = 0;
  bool drops_axis = false;

  slice_argument(const range& kept) : span(kept) {}
  template <integer Integer>
  slice_argument(Integer chosen) : index(list_entry(chosen).value), drops_axis(true) {}
};

inline void walk_range(reindexing& result, int axis, std::int64_t extent, const range& span) {
  if (span.step == 0) fail<shape_error>("slice", "the step on axis ", axis, " is 0; it must be positive or negative");
  const bool forward = span.step > 0;
  const std::int64_t first = forward ? 0 : -1;
  const std::int64_t last = forward ? extent : extent - 1;
  const auto clamped = [&](range::bound bound, std::int64_t missing) {
    if (!bound.given) return missing;
    return lesser(greater(bound.value < 0 ? bound.value + extent : bound.value, first), last);
  };
  const std::int64_t start = clamped(span.start, forward ? first : last);
  const std::int64_t stop = clamped(span.stop, forward ? last : first);
  const bool empty = forward ? stop <= start : stop >= start;
  const std::int64_t count = empty ? 0 : (stop - start + (forward ? -1 : 1)) / span.step + 1;
  result.start_at(axis, start);
  result.walk(axis, count, count > 1 ? span.step : 1);  // a lone element's step could overflow the stride
}

inline reindexing plan_slice(int_list shape, const slice_argument* arguments, int count) {
  reindexing result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis >= count) {
      result.walk(axis, shape[axis]);
    } else if (arguments[axis].drops_axis) {
      result.start_at(axis, resolve_index("slice", arguments[axis].index, axis, shape[axis]));
    } else {
      walk_range(result, axis, shape[axis], arguments[axis].span);
    }
  }
  return result;
}

/// Keeps `count` elements of one axis, from `start` on.
inline reindexing plan_narrow(int_list shape, int axis, std::int64_t start, std::int64_t count) {
  reindexing result;
  for (int i = 0; i < shape.size(); ++i) result.walk(i, i == axis ? count : shape[i]);
  result.start_at(axis, start);
  return result;
}

inline reindexing plan_permute(int_list shape, int_list order) {
  reindexing result;
  unsigned seen = 0;
  for (const std::int64_t named : order) {
    const int axis = resolve_axis("permute", named, shape.size());
    if ((seen >> axis & 1U) != 0) {
      fail<shape_error>("permute", "the order ", order, " names axis ", axis, " of shape ", shape,
                        " twice; name each axis once");
    }
    seen |= 1U << axis;
    result.walk(axis, shape[axis]);
  }
  return result;
}

inline reindexing plan_transpose(int_list shape) {
  reindexing result;
  for (int axis = shape.size(); axis-- > 0;) result.walk(axis, shape[axis]);
  return result;
}

inline reindexing plan_broadcast(const char* op, int_list shape, int_list target) {
  check_shape(op, target);
  check_broadcasts_to(op, shape, target);
  reindexing result;
  for (int i = 0; i < target.size(); ++i) {
    const int axis = i - (target.size() - shape.size());
    if (axis >= 0 && shape[axis] == target[i]) {
      result.walk(axis, target[i]);
    } else {
      result.repeat(target[i]);
    }
  }
  return result;
}

inline reindexing plan_expand_dims(int_list shape, std::int64_t named) {
  const int inserted = resolve_axis("expand_dims", named, shape.size() + 1);
  reindexing result;
  for (int axis = 0; axis <= shape.size(); ++axis) {
    if (axis == inserted) result.repeat(1);
    if (axis < shape.size()) result.walk(axis, shape[axis]);
  }
  return result;
}

inline reindexing plan_squeeze(int_list shape, std::int64_t named) {
  const int dropped = resolve_axis("squeeze", named, shape.size());
  if (shape[dropped] != 1) {
    fail<shape_error>("squeeze", "axis ", named, " of shape ", shape, " has extent ", shape[dropped],
                      ", not 1; use slice to pick one element");
  }
  reindexing result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis != dropped) result.walk(axis, shape[axis]);
  }
  return result;
}

inline reindexing plan_flip(int_list shape, std::int64_t named) {
  const int flipped = resolve_axis("flip", named, shape.size());
  reindexing result;
  for (int axis = 0; axis < shape.size(); ++axis) result.walk(axis, shape[axis], axis == flipped ? -1 : 1);
  result.start_at(flipped, shape[flipped] - 1);
  return result;
}

/// How the operands of `take` spread over its result, in which the axes of the indices replace one axis of the values.
struct take_plan {
  reindexing values;
  reindexing indices;
};

inline take_plan plan_take(const char* op, int_list shape, int_list indices, int axis) {
  take_plan plan;
  for (int i = 0; i < shape.size(); ++i) {
    if (i != axis) {
      plan.values.walk(i, shape[i]);
      plan.indices.repeat(shape[i]);
    }
    for (int j = 0; i == axis && j < indices.size(); ++j) {
      plan.values.repeat(indices[j]);
      plan.indices.walk(j, indices[j]);
    }
  }
  std::int64_t result[max_rank] = {};
  plan.values.write_shape(result);
  check_shape(op, {result, shape.size() - 1 + indices.size()});
  return plan;
}

/// Writes the shape of `take_along_axis`, and returns how the values spread over it.
inline reindexing plan_take_along(const char* op, int_list shape, int_list indices, int axis, std::int64_t* result) {
  reindexing plan;
  for (int i = 0; i < shape.size(); ++i) {
    if (i == axis || shape[i] == 1) {
      plan.repeat(indices[i]);
    } else if (indices[i] == shape[i] || indices[i] == 1) {
      plan.walk(i, shape[i]);
    } else {
      fail<shape_error>(op, "the tensor has shape ", shape, " and the indices ", indices, "; on every axis but ", axis,
                        " their extents must be equal or 1");
    }
  }
  plan.write_shape(result);
  return plan;
}

}  // namespace tenweld::inline v1::detail
