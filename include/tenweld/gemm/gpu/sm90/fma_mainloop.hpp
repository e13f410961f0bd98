// The consumers' side of the warp-specialised mainloop for exact sums that are too short for 3xTF32. It has the same
// stages, and the same fragments.
#pragma once

#include "tenweld/gemm/gpu/sm90/tile.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// The tile has all of K, whose `depth()` starts again for each tap.
template <int Across, operand_layout B, scheduled_tile Tile>
  requires(B != operand_layout::mn_major)
TENWELD_DEVICE void fma_mainloop(tma_pipeline& pipeline, const Tile& tile, fragment* sums) {
  using chunk_values = staged_values<float, chunk_length<float>>;
  constexpr int columns = Across * fragment_columns;
  const int thread = fresh_thread_index();
  const int own_row =
      swizzle((thread / warp_size * fragment_rows + thread % warp_size / 4) * swizzle_bytes, plane_chunk_bits);
  const int pair = thread % 4 * 2;
  const int all_chunks = divide_up(tile.depth(), chunk_length<float>);
  int chunks_left = all_chunks;
#pragma unroll 1
  for (int left = tile.stage_count; left > 0; --left) {
    std::byte* const stage = pipeline.consumer_wait();
    tile.prepare(stage);
    const std::byte* const b = stage + consumer_warps * fragment_rows * swizzle_bytes;
    const int chunks = lesser(chunks_left, swizzle_chunks);
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const std::byte* const a = stage + (own_row ^ chunk * chunk_bytes);
      const chunk_values rows[] = {chunk_values(a), chunk_values(a + 8 * swizzle_bytes)};
#pragma unroll
      for (int j = 0; j < columns / 4; ++j) {
        const int near_column = pair + j % 2;
        const chunk_values column(B == operand_layout::interleaved
                                      ? b + (chunk * columns + near_column) * chunk_bytes + j / 2 * 8 * chunk_bytes
                                      : b + near_column * swizzle_bytes + (near_column ^ chunk) * chunk_bytes +
                                            j / 2 * 8 * swizzle_bytes);
#pragma unroll
        for (int k = 0; k < 2 * 4; ++k) {
          float& sum = sums[j / 16][j % 16 / 2 * 4 + k % 2 * 2 + j % 2];
          sum = ::fmaf(rows[k % 2].values[k / 2], column.values[k / 2], sum);
        }
      }
    }
    pipeline.consumer_release_after_loads();
    chunks_left = chunks_left == chunks ? all_chunks : chunks_left - chunks;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
