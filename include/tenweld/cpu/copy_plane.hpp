// Copies a two-dimensional block between any strides: how operands get in and out of the kernel's buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/core/elements.hpp"
#include "tenweld/core/shape.hpp"
#include "tenweld/core/tuple.hpp"
#include "tenweld/cpu/deinterleave.hpp"
#include "tenweld/cpu/simd/vector.hpp"
#include "tenweld/cpu/tuning.hpp"
#include "tenweld/plan/plane.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

template <int Size>
struct plane_copier {
  using word = unsigned_of_size<Size>;
  static constexpr int side = 16 / Size;
  using row_of_block = simd::reg<word, side>;

  static void copy(plane to, plane from, std::int64_t rows, std::int64_t columns) {
    if (to.column_stride == Size && from.column_stride == Size && columns >= 2 * side) {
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
      for (; to.column_stride == Size && column + 4 <= columns; column += 4) {
        std::byte* target = to.at(row, column);
        std::memcpy(target, from.at(row, column), Size);
        std::memcpy(target + Size, from.at(row, column + 1), Size);
        std::memcpy(target + 2 * Size, from.at(row, column + 2), Size);
        std::memcpy(target + 3 * Size, from.at(row, column + 3), Size);
      }
      for (; column < columns; ++column) std::memcpy(to.at(row, column), from.at(row, column), Size);
    }
  }

  static void transpose(plane to, plane from, std::int64_t rows, std::int64_t columns) {
    const std::int64_t whole_rows = rows / side * side;
    const std::int64_t whole_columns = columns / side * side;
    for (std::int64_t column = 0; column < whole_columns; column += side) {
      for (std::int64_t row = 0; row < whole_rows; row += side) {
        transpose_block(to.from(row, column), from.from(row, column), indices_below<side>{});
        // The next columns are on other pages, where the processor does not look by itself.
        simd::prefetch(from.at(row, column + row / side % side), cpu_tuning::prefetch_columns * from.column_stride);
      }
    }
    if (whole_rows < rows) one_by_one(to.from(whole_rows, 0), from.from(whole_rows, 0), rows - whole_rows, columns);
    one_by_one(to.from(0, whole_columns), from.from(0, whole_columns), whole_rows, columns - whole_columns);
  }

  /// Lanes of the low or high halves of `a` and `b`, in turn.
  template <int... Is>
  static row_of_block interleave(const row_of_block& a, const row_of_block& b, int half, indices<Is...> /*lanes*/) {
    using vector = typename row_of_block::vector;
    return row_of_block(vector{(Is % 2 == 0 ? *a : *b)[half * side / 2 + Is / 2]...});
  }

  /// Shuffling the rows like a deck of cards log2(side) times transposes them.
  template <int Remaining, int... Is>
  static void shuffle_rows(const plane& to, const row_of_block (&rows)[side], indices<Is...> all) {
    if constexpr (Remaining == 1) {
      (rows[Is].store(to.at(Is, 0)), ...);
    } else {
      const row_of_block shuffled[side] = {interleave(rows[Is / 2], rows[Is / 2 + side / 2], Is % 2, all)...};
      shuffle_rows<Remaining / 2>(to, shuffled, all);
    }
  }

  template <int... Is>
  [[gnu::flatten]] static void transpose_block(const plane& to, const plane& from, indices<Is...> all) {
    const row_of_block rows[side] = {row_of_block::load(from.at(0, Is))...};
    shuffle_rows<side>(to, rows, all);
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
