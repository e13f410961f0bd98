// A warp's share of a tile of a convolution.
#pragma once

#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/conv/gpu/multistage/loader.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct staged_patch {
  const std::byte* first;
  int chunk_bits;

  TENWELD_DEVICE staged_patch(const std::byte* stage, const stage_layout& layout)
      : first(stage + layout.patch_start), chunk_bits(layout.chunk_bits) {}

  [[nodiscard]] TENWELD_DEVICE const std::byte* at(int offset) const { return first + swizzle(offset, chunk_bits); }
};

/// The place in the patch that a lane names to load two chunks of 16 rows.
TENWELD_DEVICE int fragment_offset(const conv_tile& tile, int first_row) {
  return tile.patch_offset_of(first_row + lane_index() % 16) + lane_index() / 16 * chunk_bytes;
}

/// Both operands are K-major. In a wide tile two warps lie side by side.
template <class Mma>
struct patch_mma : warp_mma<Mma> {
  using base = warp_mma<Mma>;
  using T = typename Mma::element;

  static constexpr int addressed_rows = base::on_tensor_cores ? base::row_blocks : Mma::lane_rows;

  int row_offsets[addressed_rows];

  /// As on tensor cores, a lane has neighbouring columns. Without them it has columns that are four apart, so that the
  /// thinnest tiles need only one.
  static constexpr int columns_together = base::on_tensor_cores ? 2 : 1;

  TENWELD_DEVICE static int first_row() { return (Mma::wide ? warp_index() / 2 : warp_index()) * Mma::warp_rows; }
  TENWELD_DEVICE static int first_column() { return Mma::wide ? warp_index() % 2 * Mma::warp_columns : 0; }

  TENWELD_DEVICE explicit patch_mma(const conv_tile& tile) {
    this->columns = kept(tile.gemm.columns - first_column());
    this->tf32x3 = tile.conv.tf32x3;
#pragma unroll
    for (int i = 0; i < addressed_rows; ++i) {
      row_offsets[i] =
          base::on_tensor_cores
              ? fragment_offset(tile, first_row() + 16 * i)
              : tile.patch_offset_of(first_row() + (has_row_a_lane() ? lane_index() : 8 * i + lane_index() / 4));
    }
  }

  TENWELD_DEVICE void add_stage(const std::byte* stage, const stage_layout& layout) {
    const auto& header = *reinterpret_cast<const stage_header*>(stage);
    const staged_patch patch(stage, layout);
    const int pitch = layout.weights_pitch;
    const int steps = header.steps;
    const int whole_steps = header.whole_steps;
    const std::byte* weights = stage + stage_header_bytes + first_column() * chunk_bytes;
    const auto for_each_step = [&](const auto& add) {
      const int* next = header.patch_offsets;
      int offset = *next;
#pragma unroll 1
      for (int step = 0; step < steps; ++step, weights += 2 * pitch) {
        const int later = *++next;  // the last is not used
        add(step, offset);
        offset = later;
      }
    };
    if constexpr (base::on_tensor_cores) {
      weights += (lane_index() % 8 + lane_index() / 16 * 8) * chunk_bytes + lane_index() / 8 % 2 * pitch;
      if constexpr (Mma::tf32) {
        if (this->tf32x3)
          return for_each_step([&](int /*step*/, int offset) { add_exact_step(patch, offset, weights); });
      }
      this->with_column_blocks([&]<int Blocks>(std::integral_constant<int, Blocks> /*blocks*/) {
        for_each_step([&](int /*step*/, int offset) { add_step<Blocks>(patch, offset, weights); });
      });
    } else if (has_row_a_lane()) {
      for_each_step([&](int /*step*/, int offset) { add_own_row(patch, offset, weights, pitch); });
    } else {
      for_each_step([&](int step, int offset) {
#pragma unroll 1
        for (int chunk = 0; chunk < (step < whole_steps ? 2 : 1); ++chunk) {
          add_chunk(patch, offset + chunk * chunk_bytes, weights + chunk * pitch);
        }
      });
    }
  }

  /// After the last stage.
  TENWELD_DEVICE void finish() {
    if (!has_row_a_lane()) return;
    typename Mma::sum own[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) own[j] = this->sums[j][0];
#pragma unroll
    for (int k = 0; k < 4 * 4; ++k) {
      const auto sum = __shfl_sync(all_lanes, own[k % 4], k / 4 * 8 + lane_index() / 4);
      if (k % 4 == lane_index() % 4) this->sums[k / 4][0] = sum;
    }
  }

 private:
  /// With up to four columns, as a picture has, lanes that shared rows would spend their time loading them. Each takes
  /// one row then, and keeps its columns in `sums[j][0]` until `finish`.
  [[nodiscard]] TENWELD_DEVICE bool has_row_a_lane() const { return !base::on_tensor_cores && !this->needs(4); }

  TENWELD_DEVICE void add_own_row(const staged_patch& patch, int offset, const std::byte* weights, int pitch) {
    using chunk_values = staged_values<T, chunk_length<T>>;
#pragma unroll
    for (int chunk = 0; chunk < 2; ++chunk) {
      const chunk_values row(patch.at(offset + row_offsets[0] + chunk * chunk_bytes));
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const chunk_values column(weights + chunk * pitch + j * chunk_bytes);
#pragma unroll
        for (int k = 0; k < chunk_length<T>; ++k) {
          this->sums[j][0] = ::fma(row.values[k], column.values[k], this->sums[j][0]);
        }
      }
    }
  }

  /// With tf32, the weights are already rounded.
  template <int Blocks>
  TENWELD_DEVICE void add_step(const staged_patch& patch, int offset, const std::byte* weights) {
    operand_fragment rows[base::row_blocks];
#pragma unroll
    for (int i = 0; i < base::row_blocks; ++i) rows[i] = base::rounded(ldmatrix(patch.at(offset + row_offsets[i])));
    this->template multiply<Blocks>(rows, [=](int block) { return ldmatrix(weights + block * 16 * chunk_bytes); });
  }

  TENWELD_DEVICE void add_exact_step(const staged_patch& patch, int offset, const std::byte* weights) {
    operand_fragment rows[base::row_blocks];
#pragma unroll
    for (int i = 0; i < base::row_blocks; ++i) rows[i] = ldmatrix(patch.at(offset + row_offsets[i]));
    this->multiply_tf32x3(rows, [=](int block) { return ldmatrix(weights + block * 16 * chunk_bytes); });
  }

  TENWELD_DEVICE void add_chunk(const staged_patch& patch, int offset, const std::byte* weights) {
    using chunk_values = staged_values<T, chunk_length<T>>;
    chunk_values rows[Mma::lane_rows];
#pragma unroll
    for (int i = 0; i < Mma::lane_rows; ++i) rows[i] = chunk_values(patch.at(offset + row_offsets[i]));
#pragma unroll
    for (int j = 0; j < Mma::lane_columns; ++j) {
      if (j != 0 && (j < 4 || j % 2 == 0) && !this->needs(4 * j)) break;
      const chunk_values column(weights + (4 * j + lane_index() % 4) * chunk_bytes);
#pragma unroll
      for (int k = 0; k < chunk_length<T>; ++k) {
#pragma unroll
        for (int i = 0; i < Mma::lane_rows; ++i) {
          this->sums[i][j] = ::fma(rows[i].values[k], column.values[k], this->sums[i][j]);
        }
      }
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
