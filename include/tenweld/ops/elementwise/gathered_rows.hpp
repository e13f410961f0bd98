// A gather that only copies whole rows, as an embedding does. It reads and checks each index once a row.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/expr/gathered.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// The element type of a term that only reads indices; void for any other.
template <class Term>
struct plain_index {
  using type = void;
};
template <>
struct plain_index<input<std::int64_t>> {
  using type = std::int64_t;
};
template <integer I>
struct plain_index<call<std::int64_t, convert_op<std::int64_t>, input<I>>> {
  using type = I;
};

/// A merged loop of at most three axes: the row, and two that number the rows.
template <integer Index>
struct gathered_rows {
  struct rows {
    std::byte* data;
    std::int64_t strides[2];

    [[nodiscard]] TENWELD_GENERIC std::byte* at(std::int64_t inner, std::int64_t outer) const {
      return data + inner * strides[0] + outer * strides[1];
    }
  };

  rows output;
  rows values;  ///< at index 0
  rows indices;
  std::int64_t stride;  ///< of the values, from one index to the next
  std::int64_t row_bytes;
  index_check check;

  gathered_rows(const loop& nest, std::int64_t step, const index_check& checker)
      : output(rows_of(nest.operands[0])),
        values(rows_of(nest.operands[1])),
        indices(rows_of(nest.operands[2])),
        stride(step),
        row_bytes(nest.extents[0] * nest.operands[0].element_size),
        check(checker) {}

  /// Null for an index out of range, which it reports.
  [[nodiscard]] TENWELD_GENERIC std::byte* source(std::int64_t inner, std::int64_t outer) const {
    const std::int64_t position = check.resolve(*reinterpret_cast<const Index*>(indices.at(inner, outer)));
    return position < 0 ? nullptr : values.at(inner, outer) + position * stride;
  }

 private:
  static rows rows_of(const operand& x) { return {x.data, {x.strides[1], x.strides[2]}}; }
};

/// Whether each index of a gather's loop names a contiguous row of at least `least_bytes`.
inline bool gathers_whole_rows(const loop& nest, std::int64_t least_bytes) {
  const std::int64_t size = nest.operands[0].element_size;
  return nest.rank <= 3 && nest.extents[0] * size >= least_bytes && nest.operands[0].strides[0] == size &&
         nest.operands[1].strides[0] == size && nest.operands[2].strides[0] == 0;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
