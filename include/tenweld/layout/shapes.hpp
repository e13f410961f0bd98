// Checks and arithmetic on shapes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

inline bool same_values(int_list a, int_list b) {
  bool same = a.size() == b.size();
  for (int i = 0; same && i < a.size(); ++i) same = a[i] == b[i];
  return same;
}

/// Of a shape that `check_shape` accepts.
inline std::int64_t element_count(int_list shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

/// Throws shape_error for a negative extent, or if the bytes would overflow were every 0 in the shape a 1.
inline void check_shape(const char* op, int_list shape, std::size_t element_size = 1) {
  auto bytes = static_cast<std::int64_t>(element_size);
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail<shape_error>(op, "shape ", shape, " has a negative extent; extents start at 0");
    if (__builtin_mul_overflow(bytes, greater<std::int64_t>(extent, 1), &bytes)) {
      fail<shape_error>(op, "shape ", shape, " is too large; its size in bytes must stay under 2^63");
    }
  }
  if constexpr (sizeof(void*) < 8) {
    if (bytes > highest<std::ptrdiff_t>) fail<shape_error>(op, "shape ", shape, " is too large for 32-bit addresses");
  }
}

/// Throws shape_error if the elements would span more bytes than any address space has.
inline void check_strides(const char* op, int_list shape, int_list strides, std::size_t element_size) {
  const std::int64_t limit = (std::int64_t{1} << 57) / static_cast<std::int64_t>(element_size);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t most = limit / greater<std::int64_t>(shape[axis] - 1, 1);
    if (strides[axis] > most || strides[axis] < -most) {
      fail<shape_error>(op, "shape ", shape, " with strides ", strides,
                        " spans more than 2^57 bytes; strides count elements");
    }
  }
}

template <std::size_t Rank>
std::array<std::int64_t, Rank> row_major_strides(const std::array<std::int64_t, Rank>& shape) {
  std::array<std::int64_t, Rank> strides{};
  std::int64_t stride = 1;
  for (std::size_t axis = Rank; axis-- > 0;) {
    strides[axis] = stride;
    stride *= greater<std::int64_t>(shape[axis], 1);
  }
  return strides;
}

template <std::size_t Rank>
std::array<std::int64_t, Rank + 1> with_first(std::int64_t first, const std::array<std::int64_t, Rank>& rest) {
  std::array<std::int64_t, Rank + 1> all{first};
  for (std::size_t axis = 0; axis != Rank; ++axis) all[axis + 1] = rest[axis];
  return all;
}

template <std::size_t Rank>
  requires(Rank > 0)
std::array<std::int64_t, Rank - 1> without_first(const std::array<std::int64_t, Rank>& all) {
  std::array<std::int64_t, Rank - 1> rest{};
  for (std::size_t axis = 1; axis != Rank; ++axis) rest[axis - 1] = all[axis];
  return rest;
}

/// Whether the elements lie in row-major order with no gaps.
inline bool is_row_major(int_list shape, int_list strides) {
  std::int64_t expected = 1;
  for (int axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

/// Counts a negative axis from the end. Throws shape_error if there is no such axis.
inline int resolve_axis(const char* op, std::int64_t axis, int rank) {
  if (rank == 0) fail<shape_error>(op, "axis ", axis, " does not exist: rank 0 has no axes");
  if (axis < -rank || axis >= rank) {
    fail<shape_error>(op, "axis ", axis, " does not exist in rank ", rank, "; use ", -rank, " to ", rank - 1);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// Counts a negative index from the end. Throws index_error if it is out of range.
inline std::int64_t resolve_index(const char* op, std::int64_t index, int axis, std::int64_t extent) {
  if (index < -extent || index >= extent) {
    fail<index_error>(op, "index ", index, " is out of range for axis ", axis, " of extent ", extent);
  }
  return index < 0 ? index + extent : index;
}

/// NumPy's broadcasting: writes the shape that all of `shapes` stretch to, of the largest of their ranks.
/// Throws shape_error that names two shapes that disagree.
[[gnu::noinline]] inline void broadcast_shapes(const char* op, const int_list* shapes, int count, std::int64_t* result,
                                               int rank) {
  for (int back = 1; back <= rank; ++back) {
    std::int64_t extent = 1;
    int decider = 0;
    for (int k = 0; k < count; ++k) {
      const std::int64_t own = back <= shapes[k].size() ? shapes[k][shapes[k].size() - back] : 1;
      if (own == 1 || own == extent) continue;
      if (extent != 1) {
        fail<shape_error>(op, "shapes ", shapes[decider], " and ", shapes[k], " do not broadcast: axis ", -back, " is ",
                          extent, " and ", own, "; extents must be equal or 1, counting from the last axis");
      }
      extent = own;
      decider = k;
    }
    result[rank - back] = extent;
  }
  check_shape(op, {result, rank});
}

/// Throws shape_error unless `from`, whose rank is no higher, stretches to `to`.
inline void check_broadcasts_to(const char* op, int_list from, int_list to) {
  for (int back = 1; back <= from.size(); ++back) {
    const std::int64_t extent = from[from.size() - back];
    if (extent != 1 && extent != to[to.size() - back]) {
      fail<shape_error>(op, "shape ", from, " does not broadcast to ", to, ": axis ", -back, " is ", extent,
                        " and must be ", to[to.size() - back], " or 1");
    }
  }
}

}  // namespace tenweld::inline v1::detail
