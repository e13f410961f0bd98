// The consumers' side of the warp-specialised mainloop where there is no wgmma.
#pragma once

#include "tenweld/gemm/gpu/sm90/fragment_reader.hpp"
#include "tenweld/gemm/gpu/sm90/mainloop.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// For 16-bit and tf32 operands. A warp has its fragments one above the other.
template <class Mma>
struct mma_sync_accumulator {
  using T = typename Mma::element;
  /// The launch bound that marks plain sm_90 leaves no registers for four.
  static constexpr int most_fragments = compiling_for_sm90 ? 2 : 4;

  fragment fragments[most_fragments] = {};

  TENWELD_DEVICE static fragment_place place_of(int index, const tile_shape& shape) {
    const int first = warp_index() * fragment_columns;
    return {((first >> log2_above(shape.columns)) * shape.fragments_per_warp() + index) * fragment_rows,
            first & (shape.columns - 1)};
  }

  template <operand_layout A, operand_layout B, scheduled_tile Tile>
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const Tile& tile) {
    const int count = tile.shape().fragments_per_warp();
    if constexpr (most_fragments == 4) {
      if (count == 4) return compute<4, A, B>(pipeline, tile);
    }
    count == 2 ? compute<2, A, B>(pipeline, tile) : compute<1, A, B>(pipeline, tile);
  }

 private:
  template <int Down>
  struct policy : Mma {
    static constexpr int warp_rows = Down * fragment_rows;
    static constexpr int lane_rows = warp_rows / 8;
  };

  template <int Down, operand_layout A, operand_layout B, class Tile>
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const Tile& tile) {
    const int lane = fresh_thread_index() % warp_size;
    const tile_shape& shape = tile.shape();
    const fragment_place first = place_of(0, shape);
    const fragment_reader<T, A, true> rows(0, first.row, shape.rows, lane);
    const fragment_reader<T, B, false> columns(shape.rows * swizzle_bytes, first.column, kept(shape.columns), lane);
    warp_mma<policy<Down>> mma;

#pragma unroll 1
    for (int left = tile.stage_count; left > 0; --left) {
      std::byte* const stage = pipeline.consumer_wait();
      tile.prepare(stage);
#pragma unroll
      for (int chunk = 0; chunk < swizzle_chunks; chunk += 2) {
        operand_fragment a[Down];
#pragma unroll
        for (int i = 0; i < Down; ++i) {
          a[i] = rows.load(stage, chunk, i);
          if constexpr (!compiling_for_sm90) a[i] = mma.rounded(a[i]);  // as TMA would have
        }
        mma.template multiply<fragment_columns / 16>(a, [&](int block) { return columns.load(stage, chunk, block); });
      }
      pipeline.consumer_release_after_loads();
    }
#pragma unroll
    for (int i = 0; i < Down * 32; ++i)
      fragments[i / 32][i % 32] = mma.sums[i / 32 * 2 + i % 4 / 2][i % 32 / 4 * 2 + i % 2];
  }
};

/// That of the architecture which is being compiled.
template <class Mma>
using tma_accumulator =
    std::conditional_t<compiling_for_hopper || !uses_wgmma<Mma>, sm90_accumulator<Mma>, mma_sync_accumulator<Mma>>;

/// How many lanes of each consumer warp free a stage.
template <class Mma>
inline constexpr int freeing_lanes = uses_wgmma<Mma> && compiling_for_hopper ? 1 : warp_size;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
