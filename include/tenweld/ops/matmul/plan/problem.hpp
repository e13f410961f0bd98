// From NumPy's shapes to the batched GEMMs that the back ends get.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "tenweld/gemm/config.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int matmul_batch_axes = 3;

/// Among a gemm_tensor's.
TENWELD_GENERIC constexpr int batch_axis_of(int i) { return i < 2 ? i + 1 : batch_axis; }

/// Nothing is empty. Axis 0 is M in `a` and the output, and N in `b`. The channels are K in both operands, and N in the
/// output. The output's rows are the short side if there is one, and otherwise its columns are inner in memory.
struct matmul_problem {
  gemm_element element;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t batch[matmul_batch_axes];
  gemm_tensor<void> a;
  gemm_tensor<void> b;
  bool is_swapped = false;  ///< whether `b` is the caller's first operand

  [[nodiscard]] std::int64_t batches() const { return batch[0] * batch[1] * batch[2]; }

  /// Outermost first, as a `loop` takes them.
  [[nodiscard]] shape_t<gemm_rank> shape_with(std::int64_t rows, std::int64_t channels) const {
    return {batch[2], channels, batch[1], batch[0], rows};
  }
};

/// Whether the caller's first operand has an activation for the kernel to apply.
enum class input_math : std::uint8_t { none, optional, required };

inline constexpr std::int64_t short_matmul_side = 4;

/// Fills in the `rank` extents of the result. Throws shape_error if the operands do not fit.
inline void matmul_shape(const char* op, int_list a, int_list b, std::int64_t* result, int rank) {
  if (const std::int64_t depth = b[greater(b.size() - 2, 0)]; a[a.size() - 1] != depth) {
    fail<shape_error>(op, "a ", a, " has rows of ", a[a.size() - 1], ", but b ", b, " has columns of ", depth,
                      "; they must agree, so transpose one or swap them");
  }
  if (b.size() > 1) result[--rank] = b[b.size() - 1];
  if (a.size() > 1) result[--rank] = a[a.size() - 2];
  for (int axis = 1; axis <= rank; ++axis) {
    const auto extent_of = [&](int_list shape) {
      return shape.size() - 2 >= axis ? shape[shape.size() - 2 - axis] : 1;
    };
    if (extent_of(a) != extent_of(b) && extent_of(a) != 1 && extent_of(b) != 1) {
      fail<shape_error>(op, "the batch axes of a ", a, " and b ", b,
                        " do not broadcast; all but the last two must be equal or 1");
    }
    result[rank - axis] = extent_of(a) == 1 ? extent_of(b) : extent_of(a);
  }
}

/// Operands as the caller has them, of which nothing is empty.
struct matmul_operands {
  operand a;
  operand b;
  bool has_rows;     ///< or else `a` is a vector
  bool has_columns;  ///< or else `b` is
  std::int64_t k;
  int_list result_shape;
};

/// Takes a tensor's axes apart: those that it has of N, M and K, innermost first, and then the batch.
struct matmul_strides {
  operand rest;  ///< along M, and then along the batch
  std::int64_t n = 0;
  std::int64_t k = 0;

  matmul_strides(const operand& x, int n_axis, int m_axis, int k_axis) : rest{x.data, x.element_size, {}, {}} {
    const auto along = [&](int axis) { return axis < 0 ? 0 : x.strides[axis]; };
    n = along(n_axis);
    k = along(k_axis);
    rest.strides[0] = along(m_axis);
    const int first = largest(n_axis, m_axis, k_axis) + 1;
    for (int axis = 1; axis < max_rank && first + axis - 1 < max_rank; ++axis)
      rest.strides[axis] = x.strides[first + axis - 1];
  }
};

/// Calls `visit(problem)` for products that together have each result once, with the Count operands of `table` turned
/// to its axes. Batch axes are merged where they can be, and become rows where `b` repeats along them.
template <int Count, std::invocable<const matmul_problem&> Visit>
void for_each_matmul(const matmul_operands& given, const gemm_element& element, operand* table, const Visit& visit) {
  const int n_axis = given.has_columns ? 0 : -1;
  const int m_axis = given.has_rows ? n_axis + 1 : -1;
  const matmul_strides a(given.a, -1, given.has_rows ? 1 : -1, 0);
  const matmul_strides b(given.b, n_axis, -1, n_axis + 1);
  operand all[std::size_t{Count} + 2] = {a.rest, b.rest};
  std::int64_t column_strides[std::size_t{Count}];
  for (int k = 0; k < Count; ++k) {
    const matmul_strides own(table[k], n_axis, m_axis, -1);
    all[k + 2] = own.rest;
    column_strides[k] = own.n;
  }
  const loop whole(given.result_shape, nullptr, 0, 0);
  const std::int64_t n = given.has_columns ? whole.extents[0] : 1;
  loop nest({nullptr, 0}, all, Count + 2, 0);
  nest.rank = given.has_rows ? 0 : 1;
  for (int axis = n_axis + 1; axis < whole.rank; ++axis) nest.extents[nest.rank++] = whole.extents[axis];
  merge_axes(nest);
  if (all[1].strides[0] != 0) {  // a single row was dropped
    for (int axis = nest.rank++; axis > 0; --axis) swap_axes(nest, axis, axis - 1);
  }

  const std::int64_t m = nest.extents[0];
  const bool swaps =
      lesser(m, n) <= short_matmul_side ? n < m : magnitude(all[2].strides[0]) < magnitude(column_strides[0]);
  for_each_piece(nest, element_count({nest.extents, 1 + matmul_batch_axes}), [&](std::int64_t /*first*/) {
    const auto tensor_of = [&](const operand& x, std::int64_t row_stride, std::int64_t k_stride) {
      const std::int64_t size = element.size;
      return gemm_tensor<void>{
          x.data, {row_stride / size, x.strides[1] / size, x.strides[2] / size, k_stride / size, x.strides[3] / size}};
    };
    matmul_problem problem{element,
                           m,
                           n,
                           given.k,
                           {nest.extents[1], nest.extents[2], nest.extents[3]},
                           tensor_of(all[0], all[0].strides[0], a.k),
                           tensor_of(all[1], b.n, b.k)};
    for (int k = 0; k < Count; ++k) {
      const operand& x = all[k + 2];
      table[k] = {
          x.data, x.element_size, {x.strides[0], x.strides[1], x.strides[2], column_strides[k], x.strides[3]}, {}};
      if (swaps) std::swap(table[k].strides[0], table[k].strides[channel_axis]);
    }
    if (swaps) {
      std::swap(problem.m, problem.n);
      std::swap(problem.a, problem.b);
      problem.is_swapped = true;
    }
    visit(problem);
  });
}

}  // namespace tenweld::inline v1::detail
