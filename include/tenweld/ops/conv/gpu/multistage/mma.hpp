// A warp's share of a tile of a convolution.
#pragma once

#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/conv/gpu/multistage/loader.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Goes through the steps of a stage.
struct step_cursor {
  const stage_header& header;
  const std::byte* patch;
  const std::byte* weights;  ///< of this step's first chunk
  int pitch;                 ///< from there to its second
  int chunk_bits;
  int offset = header.patch_offsets[0];

  /// What this step reads for the row whose first tap is at `row_offset`.
  [[nodiscard]] TENWELD_DEVICE const std::byte* in_patch(int row_offset) const {
    return patch + swizzle(offset + row_offset, chunk_bits);
  }

  template <std::invocable<int> Visit>
  TENWELD_DEVICE void for_each(const Visit& visit) {
    const int steps = header.steps;
    const int* next = header.patch_offsets;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, weights += 2 * pitch) {
      const int later = *++next;  // the last is not used
      visit(step);
      offset = later;
    }
  }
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

  /// For 3xTF32, adds the products of a stage's wild operands, and leaves zeros in their place. That looks at each
  /// operand once, where the warps would do so for each tap. All threads of the block call it.
  TENWELD_DEVICE void tame([[maybe_unused]] std::byte* stage, [[maybe_unused]] const stage_layout& layout) {
    if constexpr (Mma::tf32 && base::on_tensor_cores) {
      if (!this->tf32x3) return;
      wild_finder finder;
      for_each_chunk<4>(stage, layout, [&](operand_chunk chunk) {
#pragma unroll
        for (const std::uint32_t word : chunk.words) finder.see(word);
      });
      if (__syncthreads_or(finder.has_found() ? 1 : 0) == 0) return;
      step_cursor at = first_step(stage, layout);
      at.for_each([&](int /*step*/) {
        const typename base::step_fragments own = fragments(at);
        this->add_wild_products(own.a, own.b);
      });
      __syncthreads();
      for_each_chunk<1>(stage, layout, [&](operand_chunk& chunk) {
#pragma unroll
        for (std::uint32_t& word : chunk.words) word = tamed(word);
      });
      __syncthreads();
    }
  }

  TENWELD_DEVICE void add_stage(const std::byte* stage, const stage_layout& layout) {
    step_cursor at = first_step(stage, layout);
    if constexpr (base::on_tensor_cores) {
      if constexpr (Mma::tf32) {
        if (this->tf32x3) return at.for_each([&](int /*step*/) { add_exact_step(at); });
      }
      this->with_column_blocks([&]<int Blocks>(std::integral_constant<int, Blocks> /*blocks*/) {
        at.for_each([&](int /*step*/) { add_step<Blocks>(at); });
      });
    } else if (has_row_a_lane()) {
      at.for_each([&](int /*step*/) { add_own_row(at); });
    } else {
      const int whole_steps = at.header.whole_steps;
      at.for_each([&](int step) {
#pragma unroll 1
        for (int chunk = 0; chunk < (step < whole_steps ? 2 : 1); ++chunk) add_chunk(at, chunk);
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
  using operand_chunk = vec<4, 4>;

  TENWELD_DEVICE static step_cursor first_step(const std::byte* stage, const stage_layout& layout) {
    const int pitch = layout.weights_pitch;
    const int lane = lane_index();
    const int own = base::on_tensor_cores ? (lane % 8 + lane / 16 * 8) * chunk_bytes + lane / 8 % 2 * pitch : 0;
    return {*reinterpret_cast<const stage_header*>(stage), stage + layout.patch_start,
            stage + stage_header_bytes + first_column() * chunk_bytes + own, pitch, layout.chunk_bits};
  }

  /// Calls `visit(chunk)` for this thread's share of those that the loader has filled.
  template <int Unrolled, std::invocable<operand_chunk&> Visit>
  TENWELD_DEVICE static void for_each_chunk(std::byte* stage, const stage_layout& layout, const Visit& visit) {
    const auto& header = *reinterpret_cast<const stage_header*>(stage);
    const auto thread = static_cast<int>(threadIdx.x);
    const auto visit_range = [&](int first, int end) {
#pragma unroll Unrolled
      for (; first < end; first += static_cast<int>(blockDim.x) * chunk_bytes)
        visit(*reinterpret_cast<operand_chunk*>(stage + first));
    };
    visit_range(stage_header_bytes + thread * chunk_bytes,
                stage_header_bytes + 2 * header.steps * layout.weights_pitch);
    // A thread keeps to one chunk of each pixel, and the swizzle keeps each within its pixel's.
    if ((thread & ((1 << layout.chunk_bits) - 1)) >= header.chunks) return;
    visit_range(layout.patch_start + swizzle(thread * chunk_bytes, layout.chunk_bits),
                layout.patch_start + (layout.patch_pixels * chunk_bytes << layout.chunk_bits));
  }

  /// With up to four columns, as a picture has, lanes that shared rows would spend their time loading them. Each takes
  /// one row then, and keeps its columns in `sums[j][0]` until `finish`.
  [[nodiscard]] TENWELD_DEVICE bool has_row_a_lane() const { return !base::on_tensor_cores && !this->needs(4); }

  TENWELD_DEVICE void add_own_row(const step_cursor& at) {
    using chunk_values = staged_values<T, chunk_length<T>>;
#pragma unroll
    for (int chunk = 0; chunk < 2; ++chunk) {
      const chunk_values row(at.in_patch(row_offsets[0] + chunk * chunk_bytes));
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const chunk_values column(at.weights + chunk * at.pitch + j * chunk_bytes);
#pragma unroll
        for (int k = 0; k < chunk_length<T>; ++k) {
          this->sums[j][0] = ::fma(row.values[k], column.values[k], this->sums[j][0]);
        }
      }
    }
  }

  TENWELD_DEVICE static operand_fragment columns_of(const step_cursor& at, int block) {
    return ldmatrix(at.weights + block * 16 * chunk_bytes);
  }

  [[nodiscard]] TENWELD_DEVICE typename base::step_fragments fragments(const step_cursor& at) const {
    typename base::step_fragments own{};
#pragma unroll
    for (int i = 0; i < base::row_blocks; ++i) own.a[i] = ldmatrix(at.in_patch(row_offsets[i]));
#pragma unroll
    for (int j = 0; j < base::column_blocks; ++j) {
      if (16 * j < this->columns) own.b[j] = columns_of(at, j);  // later ones may lie past the stage
    }
    return own;
  }

  /// With tf32, the weights are already rounded.
  template <int Blocks>
  TENWELD_DEVICE void add_step(const step_cursor& at) {
    operand_fragment rows[base::row_blocks];
#pragma unroll
    for (int i = 0; i < base::row_blocks; ++i) rows[i] = base::rounded(ldmatrix(at.in_patch(row_offsets[i])));
    this->template multiply<Blocks>(rows, [&](int block) { return columns_of(at, block); });
  }

  TENWELD_DEVICE void add_exact_step(const step_cursor& at) {
    const typename base::step_fragments own = fragments(at);
    this->multiply_tame(own.a, [&](int block) { return own.b[block]; });
  }

  TENWELD_DEVICE void add_chunk(const step_cursor& at, int chunk) {
    using chunk_values = staged_values<T, chunk_length<T>>;
    chunk_values rows[Mma::lane_rows];
#pragma unroll
    for (int i = 0; i < Mma::lane_rows; ++i) rows[i] = chunk_values(at.in_patch(row_offsets[i] + chunk * chunk_bytes));
#pragma unroll
    for (int j = 0; j < Mma::lane_columns; ++j) {
      if (j != 0 && (j < 4 || j % 2 == 0) && !this->needs(4 * j)) break;
      const chunk_values column(at.weights + chunk * at.pitch + (4 * j + lane_index() % 4) * chunk_bytes);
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
