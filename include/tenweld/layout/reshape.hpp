// Reshaping without a copy.
#pragma once

#include <cstdint>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/shapes.hpp"

namespace tenweld::inline v1::detail {

/// Writes `wanted` with its -1 worked out. Throws shape_error unless it then has as many elements as `shape`.
inline void resolve_reshape(int_list shape, int_list wanted, std::int64_t* resolved) {
  int open_axis = -1;
  for (int axis = 0; axis < wanted.size(); ++axis) {
    if (wanted[axis] < -1 || (wanted[axis] == -1 && open_axis >= 0)) {
      fail<shape_error>("reshape", "cannot make ", shape, " into ", wanted, "; only one extent may be negative, as -1");
    }
    if (wanted[axis] == -1) open_axis = axis;
    resolved[axis] = wanted[axis] == -1 ? 1 : wanted[axis];
  }
  check_shape("reshape", {resolved, wanted.size()});
  const std::int64_t count = element_count(shape);
  const std::int64_t known = element_count({resolved, wanted.size()});
  if (open_axis < 0 ? known != count : known == 0 || count % known != 0) {
    fail<shape_error>("reshape", "cannot make ", shape, " into ", wanted, "; the new shape must hold exactly ", count,
                      " elements, and a -1 must have one solution");
  }
  if (open_axis >= 0) resolved[open_axis] = count / known;
}

/// Writes the strides under which the same elements, in the same order, have the shape `target`.
/// Throws shape_error if there are none.
inline void reshape_strides(int_list shape, int_list strides, int_list target, std::int64_t* result) {
  const bool empty = element_count(shape) == 0;
  int next_old = shape.size() - 1;
  // The evenly spaced stretch of old elements that new axes are being cut from.
  std::int64_t remaining = 1;
  std::int64_t stride = 1;
  for (int axis = target.size(); axis-- > 0;) {
    while (!empty && remaining % target[axis] != 0) {
      const int old = next_old--;
      if (shape[old] == 1) continue;
      if (remaining == 1) stride = strides[old];
      if (strides[old] != stride * remaining) {
        fail<shape_error>("reshape", "shape ", shape, " with strides ", strides, " cannot become ", target,
                          " without a copy; reshape eval(x) instead");
      }
      remaining *= shape[old];
    }
    result[axis] = stride;
    stride *= greater<std::int64_t>(target[axis], 1);
    if (!empty) remaining /= target[axis];
  }
}

}  // namespace tenweld::inline v1::detail
