// The consumers' side of the sm_90a mainloop, by fused multiply-adds.
#pragma once

#include "tenweld/gemm/gpu/sm90/tile.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// For exact floats. A warp's fragments lie one above another, which takes the fewest loads.
struct fma_accumulator {
  fragment fragments[4] = {};

  TENWELD_DEVICE static fragment_place place_of(int index, const tile_shape& shape) {
    const int first = warp_index() * fragment_columns;
    return {((first >> log2_above(shape.columns)) * shape.fragments_per_warp() + index) * fragment_rows,
            first & (shape.columns - 1)};
  }

  template <operand_layout A, operand_layout B, scheduled_tile Tile>
    requires(A == operand_layout::k_major)
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const Tile& tile) {
    const int first_row = place_of(0, tile.shape()).row;
    const auto needs = [&](int index) {
      return index < tile.shape().fragments_per_warp() && tile.has_row(first_row + index * fragment_rows);
    };
    if (needs(2)) return compute<4, B>(pipeline, tile);
    if (needs(1)) return compute<2, B>(pipeline, tile);
    compute<1, B>(pipeline, tile);
  }

 private:
  using chunk_values = staged_values<float, chunk_length<float>>;

  template <int Count, operand_layout B, class Tile>
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const Tile& tile) {
    const tile_shape& shape = tile.shape();
    const fragment_place first = place_of(0, shape);
    const int own_rows = (first.row + lane_index() / 4) * swizzle_bytes + lane_index() / 4 * chunk_bytes;
    const int own_columns = shape.rows * swizzle_bytes + first_pair_offset<B>(first.column);
    // A warp with no rows leaves shared memory to the others.
    const bool has_rows = tile.has_row(first.row);
    const int all_chunks = has_rows ? divide_up(tile.depth(), chunk_length<float>) : 0;
    int chunks_left = has_rows ? all_chunks - tile.first_k_block() * swizzle_chunks : 0;
#pragma unroll 1
    for (int left = tile.stage_count; left > 0; --left) {
      std::byte* const stage = pipeline.consumer_wait();
      tile.prepare(stage);
      const int chunks = lesser(chunks_left, swizzle_chunks);
#pragma unroll 1
      for (int chunk = 0; chunk < chunks; ++chunk) {
        add_chunk<Count>(stage + (own_rows ^ chunk * chunk_bytes), [&](int eighth, chunk_values(&pair)[2]) {
          load_pair<B>(stage, own_columns, shape.columns, chunk, eighth, pair);
        });
      }
      pipeline.consumer_release();
      chunks_left = chunks_left == chunks ? all_chunks : chunks_left - chunks;
    }
#pragma unroll
    for (int i = 0; i < 32 * Count; ++i) fragments[i / 32][i % 32] = in_own_register(fragments[i / 32][i % 32]);
  }

  /// A lane has a pair of columns in each eight of its warp's.
  template <operand_layout B>
  TENWELD_DEVICE static int first_pair_offset(int first_column) {
    const int pair = lane_index() % 4 * 2;
    return B == operand_layout::interleaved ? (first_column + pair) * chunk_bytes
           : B == operand_layout::k_major   ? (first_column + pair) * swizzle_bytes + pair * chunk_bytes
                                            : first_column * swizzle_bytes + pair * int{sizeof(float)};
  }

  template <operand_layout B>
  TENWELD_DEVICE static void load_pair(const std::byte* stage, int first, int columns, int chunk, int eighth,
                                       chunk_values (&pair)[2]) {
    if constexpr (B == operand_layout::mn_major) {
      const int own = (first ^ chunk % 2 * 4 * chunk_bytes) + chunk * 4 * swizzle_bytes;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        const staged_values<float, 2> both(stage + (own ^ (eighth % 4 * 2 ^ k) * chunk_bytes) + k * swizzle_bytes +
                                           eighth / 4 * plane_bytes<float>);
        pair[0].values[k] = both.values[0];
        pair[1].values[k] = both.values[1];
      }
    } else {
#pragma unroll
      for (int odd = 0; odd < 2; ++odd) {
        const int column = 8 * eighth + odd;
        pair[odd] = chunk_values(B == operand_layout::interleaved
                                     ? stage + first + chunk * columns * chunk_bytes + column * chunk_bytes
                                     : stage + (first ^ (chunk ^ odd) * chunk_bytes) + column * swizzle_bytes);
      }
    }
  }

  template <int Count, class LoadPair>
  TENWELD_DEVICE void add_chunk(const std::byte* first_row, const LoadPair& load) {
    chunk_values rows[2 * Count];
#pragma unroll
    for (int i = 0; i < 2 * Count; ++i) rows[i] = chunk_values(first_row + 8 * i * swizzle_bytes);
#pragma unroll
    for (int eighth = 0; eighth < 8; ++eighth) {
      chunk_values pair[2];
      load(eighth, pair);
#pragma unroll
      for (int step = 0; step < 2 * 4; ++step) {
#pragma unroll
        for (int i = 0; i < 2 * Count; ++i) {
          float& sum = fragments[i / 2][eighth * 4 + i % 2 * 2 + step / 4];
          sum = ::fma(rows[i].values[step % 4], pair[step / 4].values[step % 4], sum);
        }
      }
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
