// A batch: rows that share a program's type, each with its own constants, operands and shape, and that run as one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenweld/expr/expression.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Axes run from the outermost inward. No row is empty.
template <class Program, int Rank>
  requires(Rank > 0)
struct batch_row {
  static constexpr bool is_indirect = gathers(typename Program::inputs{});

  // A base, since nvcc lays out a member with no_unique_address differently for the host and the device.
  struct input : std::conditional_t<is_indirect, indirection, type_list<>> {
    const std::byte* data;
    std::int64_t strides[Rank];  ///< in bytes
  };

  Program code;
  std::byte* output;            ///< row-major
  std::int64_t first_task = 0;  ///< a back end numbers the work of all rows
  std::int64_t extents[Rank] = {1};
  input inputs[largest(1, Program::inputs::size)] = {};

  /// A row of rank 0 is given rank 1.
  template <class Expression>
  batch_row(const Program& program, void* target, const Expression& x)
      : code(program), output(static_cast<std::byte*>(target)) {
    const int_list shape = x.shape();
    for (int axis = 0; axis < shape.size(); ++axis) extents[axis] = shape[axis];
    input* next = inputs;
    for (const auto& leaf : x.leaves()) {
      next->data = leaf.data;
      if constexpr (is_indirect) static_cast<indirection&>(*next) = leaf.reach;
      for (int axis = 0; axis < shape.size(); ++axis) {
        next->strides[axis] = int_list(leaf.strides)[axis] * leaf.element_size;
      }
      ++next;
    }
  }

  /// The product of the extents of axes [begin, end).
  [[nodiscard]] TENWELD_GENERIC std::int64_t size(int begin = 0, int end = Rank) const {
    std::int64_t product = 1;
    for (int axis = begin; axis < end; ++axis) product *= extents[axis];
    return product;
  }

  /// Holds at least the first byte of each element that the input reads.
  [[nodiscard]] byte_span bytes_read(int slot) const {
    const input& x = inputs[slot];
    byte_span bytes = span_of(x.data, 1, {extents, Rank}, {x.strides, Rank});
    if constexpr (is_indirect) bytes = {bytes.begin - x.below, bytes.end + x.above};
    return bytes;
  }

  /// Folds outer axes into the last for as long as every input walks them as one. The order of the steps stays.
  void lengthen_last_axis() {
    for (int axis = Rank - 2; axis >= 0; --axis) {
      for (const input& x : inputs) {
        if (extents[axis] != 1 && x.strides[axis] != x.strides[Rank - 1] * extents[Rank - 1]) return;
      }
      extents[Rank - 1] *= std::exchange(extents[axis], 1);
    }
  }

  /// Moves the axes whose bits are set behind the others. Each group keeps its order.
  void move_to_back(unsigned axes) {
    for (int axis = Rank - 1, place = Rank - 1; axis >= 0; --axis) {
      if ((axes >> axis & 1U) == 0) continue;
      for (int i = axis; i < place; ++i) {
        std::swap(extents[i], extents[i + 1]);
        for (input& x : inputs) std::swap(x.strides[i], x.strides[i + 1]);
      }
      --place;
    }
  }
};

template <class Program, int Rank>
using batch = std::vector<batch_row<Program, Rank>>;

template <class Row>
TENWELD_GENERIC const Row* row_with_task(const Row* rows, std::int64_t count, std::int64_t task) {
  while (count > 1) {
    const std::int64_t half = count / 2;
    if (rows[half].first_task <= task) rows += half;
    count -= half;
  }
  return rows;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
