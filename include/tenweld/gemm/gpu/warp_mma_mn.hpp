// A warp's MMA on operands that lie in shared memory along M and N, in *planes* of eight chunks for each K.
#pragma once

#include "tenweld/gemm/gpu/warp_mma.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A *pixel* is one value of K.
template <class Mma>
struct mn_major_mma : warp_mma<Mma> {
  using base = warp_mma<Mma>;
  using T = typename Mma::element;
  static constexpr int step_pixels = base::on_tensor_cores ? 2 * chunk_length<T> : 8;
  static constexpr int side_by_side = lesser(4, chunk_length<T>);

  static constexpr int lane_rows = Mma::lane_rows;
  static constexpr int lane_columns = Mma::lane_columns;

  TENWELD_DEVICE static int row_of(int i) {
    if constexpr (base::on_tensor_cores) return 8 * i + lane_index() / 4;
    return (i / side_by_side * 8 + lane_index() / 4) * side_by_side + i % side_by_side;
  }
  TENWELD_DEVICE static int column_of(int j, int lane = lane_index()) {
    constexpr int together = base::on_tensor_cores ? 2 : side_by_side;
    return (j / together * 4 + lane % 4) * together + j % together;
  }

  /// The warp's rows and columns start at these chunks of a stage of `pixels`. It takes `count` of those from `first`
  /// on.
  TENWELD_DEVICE void add_stage(std::byte* stage, int pixels, int row_chunk, int column_chunk, int first, int count) {
    const chunk_grid grid{stage, plane_chunk_bits, pixels, 0};
    // A warp's columns start a plane. So do its rows unless they are few, and then the offsets are nearly constants.
    constexpr bool rows_start_plane = Mma::warp_rows / chunk_length<T> % swizzle_chunks == 0;
    const int rows_plane = grid.offset_of(row_chunk & -swizzle_chunks, 0);
    const int columns_plane = grid.offset_of(column_chunk, 0);
    row_chunk = rows_start_plane ? 0 : row_chunk % swizzle_chunks;
    // Eight pixels on, the chunks are swizzled the same way.
    constexpr int pixel_bytes = swizzle_chunks * chunk_bytes;
    const std::byte* const begin = stage + first * pixel_bytes;
    if constexpr (Mma::tf32 && base::on_tensor_cores) {
      if (this->tf32x3) {
#pragma unroll 1
        for (const std::byte* step = begin; step < begin + count * pixel_bytes; step += step_pixels * pixel_bytes) {
          operand_fragment rows[base::row_blocks];
#pragma unroll
          for (int i = 0; i < base::row_blocks; ++i) rows[i] = load_block<true>(step + rows_plane, grid, row_chunk, i);
          this->multiply_tf32x3(rows,
                                [&](int block) { return load_block<false>(step + columns_plane, grid, 0, block); });
        }
        return;
      }
    }
    this->with_column_blocks([&]<int Blocks>(std::integral_constant<int, Blocks> /*blocks*/) {
#pragma unroll 1
      for (const std::byte* step = begin; step < begin + count * pixel_bytes; step += step_pixels * pixel_bytes) {
        if constexpr (base::on_tensor_cores) {
          operand_fragment rows[base::row_blocks];
#pragma unroll
          for (int i = 0; i < base::row_blocks; ++i)
            rows[i] = base::rounded(load_block<true>(step + rows_plane, grid, row_chunk, i));
          this->template multiply<Blocks>(
              rows, [&](int block) { return base::rounded(load_block<false>(step + columns_plane, grid, 0, block)); });
        } else {
#pragma unroll 2
          for (int pixel = 0; pixel < step_pixels; ++pixel) {
            add_pixel(step + rows_plane, step + columns_plane, pixel, grid, row_chunk);
          }
        }
      }
    });
  }

  /// `add_stage` for 16-bit tensor cores, where either operand may be K-major: its grid then has a pixel for each row
  /// or column.
  template <int Depth, bool AIsKMajor, bool BIsKMajor>
  TENWELD_DEVICE void add_mixed_stage(const chunk_grid& a, int first_row, const chunk_grid& b, int first_column)
    requires(base::on_tensor_cores && sizeof(T) == 2)
  {
    const int lane = lane_index();
#pragma unroll
    for (int k = 0; k < Depth; k += step_pixels) {
      const int chunk = k / chunk_length<T>;
      operand_fragment rows[base::row_blocks];
#pragma unroll
      for (int i = 0; i < base::row_blocks; ++i) {
        rows[i] = AIsKMajor ? ldmatrix(a.first + a.offset_of(chunk + lane / 16, first_row + 16 * i + lane % 16))
                            : load_block<true>(a.first + k * swizzle_bytes, a, first_row / chunk_length<T>, i);
      }
      this->template multiply<base::column_blocks>(rows, [&](int block) {
        return BIsKMajor ? ldmatrix(b.first + b.offset_of(chunk + lane / 8 % 2,
                                                          first_column + 16 * block + lane % 8 + lane / 16 * 8))
                         : load_block<false>(b.first + k * swizzle_bytes, b, first_column / chunk_length<T>, block);
      });
    }
  }

  /// Stores the sums row-major, from `first` on.
  TENWELD_DEVICE void put(compute_t<T>* first, int pitch) const {
#pragma unroll
    for (int i = 0; i < lane_rows; ++i) {
      compute_t<T>* const own = first + row_of(i) * pitch;
#pragma unroll
      for (int j = 0; j < lane_columns; ++j) own[column_of(j)] = this->sums[i][j];
    }
  }

 private:
  /// Of row or column `index`, counted from `chunk`.
  TENWELD_DEVICE static int offset_of(const chunk_grid& grid, int chunk, int index, int pixel) {
    return grid.offset_of(chunk + index / chunk_length<T>, pixel) + index % chunk_length<T> * int{sizeof(T)};
  }

  /// Sixteen rows or columns. The four matrices differ first in those for rows, and first in the pixels for columns.
  template <bool Rows>
  TENWELD_DEVICE static operand_fragment load_block(const std::byte* step, const chunk_grid& grid, int chunk,
                                                    int block) {
    const auto first_of = [block](int matrix) { return 16 * block + 8 * (Rows ? matrix % 2 : matrix / 2); };
    const auto later = [](int matrix) { return Rows ? matrix / 2 : matrix % 2; };
    if constexpr (sizeof(T) == 2) {
      const int matrix = lane_index() / 8;
      return ldmatrix<true>(step + offset_of(grid, chunk, first_of(matrix), 8 * later(matrix) + lane_index() % 8));
    } else {
      operand_fragment f;
#pragma unroll
      for (int matrix = 0; matrix < 4; ++matrix) {
        // Any order of the pixels gives the same sum, and this one keeps the lanes in different banks.
        const int pixel = lane_index() % 4 * 2 + later(matrix);
        f.words[matrix] = *reinterpret_cast<const std::uint32_t*>(
            step + offset_of(grid, chunk, first_of(matrix) + lane_index() / 4, pixel));
      }
      return f;
    }
  }

  TENWELD_DEVICE void add_pixel(const std::byte* a, const std::byte* b, int pixel, const chunk_grid& grid,
                                int row_chunk) {
    using several = staged_values<T, side_by_side>;
    const auto load = [&](const std::byte* side, int chunk, int index) {
      return several(side + pixel * swizzle_chunks * chunk_bytes +
                     (offset_of(grid, chunk, index, 0) ^ pixel * chunk_bytes));
    };
    several rows[Mma::lane_rows / side_by_side];
#pragma unroll
    for (int i = 0; i < Mma::lane_rows; i += side_by_side) rows[i / side_by_side] = load(a, row_chunk, row_of(i));
#pragma unroll
    for (int j = 0; j < Mma::lane_columns; j += side_by_side) {
      if (j != 0 && !this->needs(4 * j)) break;
      const several columns = load(b, 0, column_of(j));
#pragma unroll
      for (int k = 0; k < side_by_side; ++k) {
#pragma unroll
        for (int i = 0; i < Mma::lane_rows; ++i) {
          auto& sum = this->sums[i][j + k];
          sum = ::fma(rows[i / side_by_side].values[i % side_by_side], columns.values[k], sum);
        }
      }
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
