// Copies boxes of elements between any strides, with whole registers wherever one side is contiguous.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/backend/cpu/simd/transpose.hpp"
#include "tenweld/expr/conversions.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

/// Copies the second operand of a merged loop to the first, and converts its elements.
using converter = void (*)(loop& pair);

/// A copy that is described one axis at a time. Strides count elements.
class box_copy {
 public:
  box_copy(void* to, std::size_t to_size, const void* from, std::size_t from_size) {
    const int_list no_axes{nullptr, 0};
    pair_[0].set(to, to_size, no_axes, no_axes);
    pair_[1].set(from, from_size, no_axes, no_axes);
  }
  box_copy(const box_copy&) = delete;
  box_copy& operator=(const box_copy&) = delete;
  ~box_copy() = default;

  box_copy& axis(std::int64_t extent, std::int64_t to_stride, std::int64_t from_stride) {
    if (extent == 1) return *this;
    pair_[0].strides[nest_.rank] = to_stride * pair_[0].element_size;
    pair_[1].strides[nest_.rank] = from_stride * pair_[1].element_size;
    nest_.extents[nest_.rank++] = extent;
    return *this;
  }

  void run(converter copy) {
    if (nest_.size() == 0) return;
    follow_memory_order(nest_, pair_[0]);
    merge_axes(nest_);
    copy(nest_);
  }

 private:
  operand pair_[2];
  loop nest_{{nullptr, 0}, pair_, 2, 1};
};

enum class plane_move : std::uint8_t { straight, fill, transposed, zipped };

/// The target's rows are contiguous. The last register of a row or column overlaps the one before it.
template <class S, plane_move Move>
struct plane_mover {
  using signature = void(plane, plane, std::int64_t, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static void run(plane to, plane from, std::int64_t rows, std::int64_t columns) {
    using values = simd::full_reg<S, Isa>;
    constexpr std::int64_t lanes = Isa::bytes / sizeof(S);
    constexpr std::int64_t rows_at_once = Move == plane_move::straight || Move == plane_move::fill ? 1 : lanes;
    for (std::int64_t next_row = 0; next_row < rows; next_row += rows_at_once) {
      const std::int64_t row = lesser(next_row, rows - rows_at_once);
      std::byte* const target = to.at(row, 0);
      const std::byte* const source = from.at(row, 0);
      if constexpr (Move == plane_move::zipped) {
        const values even = values::load(source);
        const values odd = values::load(source + from.column_stride);
        simd::zip<0>(Isa{}, even, odd).store(target);
        simd::zip<1>(Isa{}, even, odd).store(target + Isa::bytes);
      } else {
        for (std::int64_t next = 0; next < columns; next += lanes) {
          const std::int64_t column = lesser(next, columns - lanes);
          move<Isa>(target + column * std::int64_t{sizeof(S)}, to.row_stride, source + column * from.column_stride,
                    from.column_stride);
        }
      }
    }
  }

  template <class Isa>
  TENWELD_INLINE static void move(std::byte* to, [[maybe_unused]] std::int64_t to_stride, const std::byte* from,
                                  [[maybe_unused]] std::int64_t from_stride) {
    if constexpr (Move == plane_move::transposed) {
      simd::transpose_square<S>(Isa{}, to, to_stride, from, from_stride);
    } else if constexpr (Move == plane_move::fill) {
      Isa::template splat<Isa::bytes / sizeof(S)>(*reinterpret_cast<const S*>(from)).store(to);
    } else {
      simd::full_reg<S, Isa>::load(from).store(to);
    }
  }
};

template <class S>
copy_plane_function mover_for(const loop& pair) {
  constexpr std::int64_t size = sizeof(S);
  const std::int64_t lanes = simd::vector_bytes() / size;
  const std::int64_t* to = pair.operands[0].strides;
  const std::int64_t* from = pair.operands[1].strides;
  const bool long_rows = to[0] == size && pair.extents[0] >= lanes;
  const bool long_columns = from[1] == size && pair.extents[1] >= lanes;
  if (long_rows && from[0] == size) return simd::dispatch<plane_mover<S, plane_move::straight>>();
  if (long_rows && from[0] == 0) return simd::dispatch<plane_mover<S, plane_move::fill>>();
  if (long_rows && long_columns) return simd::dispatch<plane_mover<S, plane_move::transposed>>();
  if (long_columns && pair.extents[0] == 2 && to[0] == size && to[1] == 2 * size) {
    return simd::dispatch<plane_mover<S, plane_move::zipped>>();
  }
  return copier_of<S>;
}

/// A converter. The two sides do not overlap.
template <class To, class From = To>
void convert(loop& pair) {
  if constexpr (std::same_as<To, From>) {
    pair_transposed_axis(pair, 2);
    const copy_plane_function move = mover_for<To>(pair);
    plane to{pair.operands[0].data, pair.operands[0].strides[1], pair.operands[0].strides[0]};
    plane from{pair.operands[1].data, pair.operands[1].strides[1], pair.operands[1].strides[0]};
    std::int64_t index[max_rank] = {};
    for (int axis = 0; axis < greater(pair.rank, 2);) {
      move(to, from, pair.extents[1], pair.extents[0]);
      for (axis = 2; axis < pair.rank; ++axis) {
        const std::int64_t step = index[axis] + 1 < pair.extents[axis] ? 1 : -index[axis];
        index[axis] += step;
        to.data += step * pair.operands[0].strides[axis];
        from.data += step * pair.operands[1].strides[axis];
        if (step == 1) break;
      }
    }
  } else {
    const program<decltype(stored_as<To>(input<From>{}))> code{};
    const compiled_program kernel = compile(code);
    buffered_loop(pair, kernel).run_steps(0, pair.size());
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
