// The consumers' side of the TMA mainloop for plain sm_90, which has no wgmma.
#pragma once

#include "tenweld/gemm/gpu/sm90/tile.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A warp has two fragments, one above the other. Exact floats take 3xTF32.
template <class Mma>
struct mma_sync_accumulator {
  using T = typename Mma::element;

  fragment fragments[2] = {};

  TENWELD_DEVICE static fragment_place place_of(int index, const tile_shape& shape) {
    const int first = warp_index() * fragment_columns;
    return {((first >> log2_above(shape.columns)) * 2 + index) * fragment_rows, first & (shape.columns - 1)};
  }

  template <operand_layout A, operand_layout B, scheduled_tile Tile>
    requires(A == operand_layout::k_major && B == operand_layout::interleaved)
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const Tile& tile) {
    const int lane = fresh_thread_index() % warp_size;
    const fragment_place first = place_of(0, tile.shape());
    const int pitch = kept(tile.shape().columns * chunk_bytes);
    const int own_row = swizzle((first.row + lane % 16) * swizzle_bytes + lane / 16 * chunk_bytes, plane_chunk_bits);
    const int own_column = tile.shape().rows * swizzle_bytes + (first.column + lane % 8 + lane / 16 * 8) * chunk_bytes +
                           lane / 8 % 2 * pitch;
    warp_mma<mma_policy<T, std::same_as<T, float>, false>> mma;
    mma.columns = fragment_columns;

#pragma unroll 1
    for (int left = tile.stage_count; left > 0; --left) {
      const std::byte* const stage = pipeline.consumer_wait();
#pragma unroll(uses_wgmma<Mma> ? swizzle_chunks / 2 : 1)
      for (int chunk = 0; chunk < swizzle_chunks; chunk += 2) {
        const std::byte* const rows = stage + (own_row ^ chunk * chunk_bytes);
        operand_fragment a[] = {ldmatrix(rows), ldmatrix(rows + fragment_rows * swizzle_bytes)};
        const auto load_b = [&](int block) {
          return ldmatrix(stage + own_column + chunk * pitch + block * 16 * chunk_bytes);
        };
        if constexpr (uses_wgmma<Mma>) {
          mma.template multiply<fragment_columns / 16>(a, load_b);
        } else {
          // Rows past the last may hold anything, and would pass for wild.
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            if (!tile.has_row(first.row + i / 4 * 16 + i % 2 * 8 + lane / 4)) a[i / 4].words[i % 4] = 0;
          }
          mma.multiply_tf32x3(a, load_b);
        }
      }
      pipeline.consumer_release();
    }
#pragma unroll
    for (int i = 0; i < 2 * 32; ++i)
      fragments[i / 32][i % 32] = mma.sums[i / 32 * 2 + i % 4 / 2][i % 32 / 4 * 2 + i % 2];
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
