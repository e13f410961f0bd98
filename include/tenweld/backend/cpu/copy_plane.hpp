// Copies a two-dimensional block between any strides: how operands get in and out of the kernel's buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tenweld/backend/cpu/deinterleave.hpp"
#include "tenweld/backend/cpu/simd/transpose.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/elements.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/plane.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

template <int Size>
struct plane_copier {
  using word = unsigned_of_size<Size>;
  static constexpr int side = 16 / Size;

  /// The two sides do not overlap.
  static void copy(plane to, plane from, std::int64_t rows, std::int64_t columns) {
    const bool contiguous_rows = to.column_stride == Size && from.column_stride == Size;
    if (contiguous_rows && to.row_stride == columns * Size && from.row_stride == to.row_stride) {
      columns *= std::exchange(rows, 1);
    }
    if (contiguous_rows && columns >= 2 * side) {
      for (std::int64_t row = 0; row < rows; ++row) {
        std::memcpy(to.at(row, 0), from.at(row, 0), static_cast<std::size_t>(columns * Size));
      }
    } else if (to.column_stride == Size && from.row_stride == Size && rows >= side && columns >= side) {
      transpose(to, from, rows, columns);
    } else {
      const std::int64_t done = to.column_stride == Size ? deinterleave<Size>(to, from, rows, columns) : 0;
      if (done < columns) one_by_one(to.from(0, done), from.from(0, done), rows, columns - done);
    }
  }

 private:
  [[gnu::noinline]] static void one_by_one(plane to, plane from, std::int64_t rows, std::int64_t columns) {
    if (columns < 8 && rows > columns) return one_by_one(to.transposed(), from.transposed(), columns, rows);
    for (std::int64_t row = 0; row < rows; ++row) {
      std::int64_t column = 0;
      for (; column + 4 <= columns; column += 4) {
        std::memcpy(to.at(row, column), from.at(row, column), Size);
        std::memcpy(to.at(row, column + 1), from.at(row, column + 1), Size);
        std::memcpy(to.at(row, column + 2), from.at(row, column + 2), Size);
        std::memcpy(to.at(row, column + 3), from.at(row, column + 3), Size);
      }
      for (; column < columns; ++column) std::memcpy(to.at(row, column), from.at(row, column), Size);
    }
  }

  /// Blocks of `side` rows, each as long as a register of Isa. One must fit, since the last of a row or column
  /// moves back to overlap the one before it.
  template <class Isa>
  TENWELD_INLINE static void transpose_blocks(plane to, plane from, std::int64_t rows, std::int64_t columns) {
    constexpr std::int64_t width = Isa::bytes / Size;
    for (std::int64_t next_column = 0; next_column < columns; next_column += width) {
      const std::int64_t column = lesser(next_column, columns - width);
      for (std::int64_t next_row = 0; next_row < rows; next_row += side) {
        const std::int64_t row = lesser(next_row, rows - side);
        simd::transpose_strip<word>(Isa{}, to.at(row, column), to.row_stride, from.at(row, column), from.column_stride,
                                    indices_below<side>{});
        // The next columns are on other pages, where the processor does not look by itself.
        for (std::int64_t i = 0; i < width; i += side) {
          simd::prefetch(from.at(row, column + i + (row / side & (side - 1))),
                         cpu_tuning::prefetch_columns * from.column_stride);
        }
      }
    }
  }

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  [[gnu::flatten]] TENWELD_AVX2 static void transpose_wide(plane to, plane from, std::int64_t rows,
                                                           std::int64_t columns) {
    transpose_blocks<simd::avx2>(to, from, rows, columns);
  }
#endif

  static void transpose(plane to, plane from, std::int64_t rows, std::int64_t columns) {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
    if constexpr (Size >= 4) {
      if (columns >= 2 * side && simd::vector_bytes() >= simd::avx2::bytes) {
        return transpose_wide(to, from, rows, columns);
      }
    }
#endif
    transpose_blocks<simd::portable>(to, from, rows, columns);
  }
};

using copy_plane_function = void (*)(plane to, plane from, std::int64_t rows, std::int64_t columns);

/// Writes the addresses of the elements, not their values.
inline void copy_addresses(plane to, plane from, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const auto address = static_cast<std::int64_t>(reinterpret_cast<std::intptr_t>(from.at(row, column)));
      std::memcpy(to.at(row, column), &address, sizeof(address));
    }
  }
}

template <class T>
inline constexpr copy_plane_function copier_of = &plane_copier<sizeof(T)>::copy;

/// The copier for each operand of a program, so that only the sizes in use are compiled.
template <class... Ts>
inline constexpr copy_plane_function plane_copiers[] = {copier_of<Ts>...};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
