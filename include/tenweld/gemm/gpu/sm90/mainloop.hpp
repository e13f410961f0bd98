// A warp's share of a TMA tile: up to four blocks of sums, by wgmma or by fused multiply-adds.
#pragma once

#include "tenweld/backend/gpu/ptx/wgmma.hpp"
#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/tile.hpp"
#include "tenweld/ops/conv/plan/tma_costs.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int fragment_rows = 16;

static_assert(tile_shape{consumer_warps * fragment_rows, fragment_columns}.fragments_per_warp() == 1);

/// Within the tile.
struct fragment_place {
  int row;
  int column;
};

/// Each four warps have half of the rows.
template <class T>
struct wgmma_accumulator {
  fragment blocks[4] = {};

  TENWELD_DEVICE static fragment_place place_of(int block, const tile_shape& form) {
    const int first = block * fragment_columns;
    const int half = first >> log2_above(form.columns);
    return {warp_index() / 4 * (form.rows / 2) + 64 * half + warp_index() % 4 * fragment_rows,
            first & (form.columns - 1)};
  }

  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const tma_tile& tile) {
    const tile_shape& form = tile.conv.form;
    if (form.columns == 256) return compute<1, 4>(pipeline, tile.stage_count);
    if (form.columns == 128) return compute<2, 2>(pipeline, tile.stage_count);
    if (form.rows == 256) return compute<2, 1>(pipeline, tile.stage_count);
    compute<1, 1>(pipeline, tile.stage_count);
  }

 private:
  template <int Down, int Across>
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, int stages) {
    constexpr int columns = Across * fragment_columns;
    const int own_rows = kept(warp_index() / 4) * Down * 64 * swizzle_bytes;
    fragment own[Down * Across] = {};
    wgmma_stages<Down * Across>(
        pipeline, stages, own, [](std::byte* /*stage*/) {},
        [&](const std::byte* stage) {
          const std::uint64_t inputs = matrix_descriptor(stage + own_rows, 1, 8 * swizzle_chunks, true);
          const std::uint64_t weights = matrix_descriptor(stage + Down * 128 * swizzle_bytes, columns, 8, false);
#pragma unroll
          for (unsigned chunk = 0; chunk < swizzle_chunks; chunk += 2) {
#pragma unroll
            for (unsigned i = 0; i < Down; ++i) {
              start_wgmma<T, Across>(own + i * Across, inputs + i * 64 * swizzle_chunks + chunk,
                                     weights + chunk * columns);
            }
          }
        });

#pragma unroll
    for (int i = 0; i < 32 * Down * Across; ++i) blocks[i / 32][i % 32] = in_own_register(own[i / 32][i % 32]);
  }
};

/// A warp's blocks lie one above another, which takes the fewest loads.
struct fma_accumulator {
  fragment blocks[4] = {};

  TENWELD_DEVICE static fragment_place place_of(int block, const tile_shape& form) {
    const int first = warp_index() * fragment_columns;
    return {((first >> log2_above(form.columns)) * form.fragments_per_warp() + block) * fragment_rows,
            first & (form.columns - 1)};
  }

  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const tma_tile& tile) {
    const int count = tile.conv.form.fragments_per_warp();
    if (count == 4) return compute<4>(pipeline, tile);
    if (count == 2) return compute<2>(pipeline, tile);
    compute<1>(pipeline, tile);
  }

 private:
  template <int Count>
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const tma_tile& tile) {
    const tile_shape& form = tile.conv.form;
    const fragment_place first = place_of(0, form);
    const int own_rows = (first.row + lane_index() / 4) * swizzle_bytes + lane_index() / 4 * chunk_bytes;
    const int own_columns = form.rows * swizzle_bytes + (first.column + lane_index() % 4 * 2) * chunk_bytes;
    // A warp with no rows leaves shared memory to the others.
    const bool has_rows = tile.has_row(first.row);
    const int all_chunks = has_rows ? divide_up(tile.conv.in_channels, chunk_length<float>) : 0;
    int chunks_left = has_rows ? all_chunks - tile.first_k_block() * swizzle_chunks : 0;
#pragma unroll 1
    for (int left = tile.stage_count; left > 0; --left) {
      const std::byte* stage = pipeline.consumer_wait();
      const int chunks = lesser(chunks_left, swizzle_chunks);
#pragma unroll 1
      for (int chunk = 0; chunk < chunks; ++chunk) {
        add_chunk<Count>(stage + (own_rows ^ chunk * chunk_bytes),
                         stage + own_columns + chunk * form.columns * chunk_bytes);
      }
      pipeline.consumer_release();
      chunks_left = chunks_left == chunks ? all_chunks : chunks_left - chunks;
    }
#pragma unroll
    for (int i = 0; i < 32 * Count; ++i) blocks[i / 32][i % 32] = in_own_register(blocks[i / 32][i % 32]);
  }

  template <int Count>
  TENWELD_DEVICE void add_chunk(const std::byte* inputs, const std::byte* weights) {
    using chunk_values = staged_values<float, chunk_length<float>>;
    chunk_values rows[2 * Count];
#pragma unroll
    for (int i = 0; i < 2 * Count; ++i) rows[i] = chunk_values(inputs + 8 * i * swizzle_bytes);
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      const chunk_values column(weights + (j / 2 * 8 + j % 2) * chunk_bytes);
#pragma unroll
      for (int k = 0; k < chunk_length<float>; ++k) {
#pragma unroll
        for (int i = 0; i < 2 * Count; ++i) {
          float& sum = blocks[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2];
          sum = ::fma(rows[i].values[k], column.values[k], sum);
        }
      }
    }
  }
};

template <class Mma>
using sm90_accumulator = std::conditional_t<uses_wgmma<Mma>, wgmma_accumulator<typename Mma::element>, fma_accumulator>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
