// A scatter as the back ends see it. Every operand has three axes: those before the indexed one, it, and those after.
#pragma once

#include <cstdint>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/loop.hpp"
#include "tenweld/ops/sort/plan/sort.hpp"

namespace tenweld::inline v1::detail {

/// Strided axes under one row-major index. Those that merge cost no division.
class flattened_axes {
 public:
  /// No extent is 0.
  flattened_axes(int_list shape, int_list strides) {
    operand only = make_operand(nullptr, 1, shape, strides);
    loop nest(shape, &only, 1, 1);
    merge_axes(nest);
    last_ = nest.rank - 1;
    for (int axis = 0; axis <= last_; ++axis) axes_[axis] = {nest.extents[axis], only.strides[axis]};
  }

  [[nodiscard]] bool is_contiguous() const { return last_ == 0 && axes_[0].stride == 1; }

  [[nodiscard]] TENWELD_GENERIC std::int64_t offset(std::int64_t index) const {
    if (last_ == 0) return index * axes_[0].stride;
    std::int64_t sum = 0;
    for (int axis = 0; axis < last_; ++axis) {
      sum += index % axes_[axis].extent * axes_[axis].stride;
      index /= axes_[axis].extent;
    }
    return sum + index * axes_[last_].stride;
  }

 private:
  struct strided_axis {
    std::int64_t extent;
    std::int64_t stride;
  };

  int last_;
  strided_axis axes_[max_rank] = {};  // innermost first
};

template <class T>
struct folded {
  T* data;
  flattened_axes outer;
  flattened_axes along;
  flattened_axes inner;

  /// The axes from `first` to before `end` become the middle one.
  folded(T* elements, int_list shape, int_list strides, int first, int end)
      : data(elements),
        outer({shape.begin(), first}, {strides.begin(), first}),
        along({shape.begin() + first, end - first}, {strides.begin() + first, end - first}),
        inner({shape.begin() + end, shape.size() - end}, {strides.begin() + end, shape.size() - end}) {}

  TENWELD_GENERIC T& operator()(std::int64_t o, std::int64_t j, std::int64_t i) const {
    return data[outer.offset(o) + along.offset(j) + inner.offset(i)];
  }
};

/// An index that has been checked and counted from the start. A bad one has become the axis's extent.
using place_t = std::uint32_t;

/// The values are [outer, length, inner], and the destination is [outer, extent, inner].
struct scatter_shape {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
  std::int64_t extent;
  bool shares_indices;  ///< one row of places serves every line; otherwise they are [outer, inner, length]

  [[nodiscard]] std::int64_t rows() const { return shares_indices ? 1 : outer * inner; }
  [[nodiscard]] TENWELD_GENERIC std::int64_t row_of(std::int64_t o, std::int64_t i) const {
    return shares_indices ? 0 : o * inner + i;
  }
  [[nodiscard]] TENWELD_GENERIC std::int64_t row_start(std::int64_t o, std::int64_t i) const {
    return row_of(o, i) * length;
  }
};

/// Sends `values(o, j, i)` to `destination(o, places[shape.row_start(o, i) + j], i)`. Nothing overlaps.
template <class T>
struct scattering {
  scatter_shape shape;
  folded<T> destination;
  folded<const T> values;
  const place_t* places;
};

/// Throws shape_error if the axis or the list of indices is too long for 32 bits.
inline scatter_shape plan_scatter(const char* op, int_list destination, int axis, std::int64_t length,
                                  bool shares_indices) {
  if (destination[axis] > highest<place_t> || length > max_sorted_length) {
    fail<shape_error>(op, "cannot send ", length, " values along axis ", axis, " of shape ", destination,
                      "; the limits are ", max_sorted_length, " values and an extent of ", highest<place_t>,
                      ", so work in pieces");
  }
  return {element_count({destination.begin(), axis}), length,
          element_count({destination.begin() + axis + 1, destination.size() - axis - 1}), destination[axis],
          shares_indices};
}

/// Throws shape_error unless the indices of `put_along_axis` broadcast to its destination on the other axes.
inline void check_put_indices(const char* op, int_list destination, int_list indices, int axis) {
  for (int i = 0; i < destination.size(); ++i) {
    if (i == axis || indices[i] == destination[i] || indices[i] == 1) continue;
    fail<shape_error>(op, "the destination has shape ", destination, " and the indices ", indices,
                      "; on every axis but ", axis, " the indices must have its extent or 1");
  }
}

}  // namespace tenweld::inline v1::detail
