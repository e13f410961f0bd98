// The consumers' side of the warp-specialised mainloop. A warp accumulates up to four fragments.
#pragma once

#include "tenweld/gemm/gpu/sm90/fma_mainloop.hpp"
#include "tenweld/gemm/gpu/sm90/tf32x3_mainloop.hpp"
#include "tenweld/gemm/gpu/sm90/tile.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Adds `count` stages to a warp's fragments, of which it has Across side by side, and Down such rows. Each warpgroup
/// has half of the tile's rows. `prepare(stage)` overlaps the products of the stage before.
template <class T, int Down, int Across, operand_layout A, operand_layout B, std::invocable<std::byte*> Prepare>
  requires(A != operand_layout::interleaved)
TENWELD_DEVICE void wgmma_mainloop(tma_pipeline& pipeline, int count, fragment* sums, const Prepare& prepare) {
  using enum operand_layout;
  constexpr int columns = Across * fragment_columns;
  const int own_rows = kept(warp_index() / 4) * Down * 64 * swizzle_bytes;
  pin_fragments<Down * Across>(sums);
#pragma unroll 1
  for (int index = 0; index < count; ++index) {
    std::byte* const stage = pipeline.consumer_wait();
    prepare(stage);
    wgmma_fence();
    const std::uint64_t a = descriptor_of<T, A>(stage + own_rows);
    const std::uint64_t b = descriptor_of<T, B>(stage + Down * 128 * swizzle_bytes, columns);
#pragma unroll
    for (unsigned step = 0; step < swizzle_chunks / 2; ++step) {
#pragma unroll
      for (unsigned i = 0; i < Down; ++i) {
        start_wgmma<T, Across, A == mn_major, B == mn_major>(sums + i * Across,
                                                             a + i * 64 * swizzle_chunks + step * descriptor_step(A),
                                                             b + step * descriptor_step(B, columns));
      }
    }
    wgmma_commit();
    wgmma_wait<1>();
    if (index != 0) pipeline.consumer_release();
  }
  wgmma_wait<0>();
  pin_fragments<Down * Across>(sums);
  if (count != 0) pipeline.consumer_release();
}

/// Exact floats take 3xTF32 or FMA, as the tile says.
template <class Mma>
struct sm90_accumulator {
  using T = typename Mma::element;

  fragment fragments[uses_wgmma<Mma> ? 4 : 2] = {};

  TENWELD_DEVICE static fragment_place place_of(int index, const tile_shape& shape) {
    const int first = index * fragment_columns;
    const int half = first >> log2_above(shape.columns);
    return {warp_index() / 4 * (shape.rows / 2) + 64 * half + warp_index() % 4 * fragment_rows,
            first & (shape.columns - 1)};
  }

  template <operand_layout A, operand_layout B, scheduled_tile Tile>
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const Tile& tile) {
    const tile_shape& shape = tile.shape();
    if constexpr (!uses_wgmma<Mma>) {
      shape.columns == 128 ? compute_exactly<2, B>(pipeline, tile) : compute_exactly<1, B>(pipeline, tile);
    } else if (shape.columns == 256) {
      compute<1, 4, A, B>(pipeline, tile);
    } else if (shape.columns == 128) {
      shape.rows == 256 ? compute<2, 2, A, B>(pipeline, tile) : compute<1, 2, A, B>(pipeline, tile);
    } else {
      shape.rows == 256 ? compute<2, 1, A, B>(pipeline, tile) : compute<1, 1, A, B>(pipeline, tile);
    }
  }

 private:
  template <int Down, int Across, operand_layout A, operand_layout B, class Tile>
  TENWELD_DEVICE void compute(tma_pipeline& pipeline, const Tile& tile) {
    fragment own[Down * Across] = {};
    wgmma_mainloop<T, Down, Across, A, B>(pipeline, tile.stage_count, own,
                                          [&](std::byte* stage) { tile.prepare(stage); });
    keep(own);
  }

  template <int Across, operand_layout B, class Tile>
  TENWELD_DEVICE void compute_exactly(tma_pipeline& pipeline, const Tile& tile) {
    fragment own[Across] = {};
    tile.is_tf32x3() ? tf32x3_mainloop<Across, B>(pipeline, tile, own) : fma_mainloop<Across, B>(pipeline, tile, own);
    keep(own);
  }

  template <int Count>
  TENWELD_DEVICE void keep(const fragment (&own)[Count]) {
#pragma unroll
    for (int i = 0; i < 32 * Count; ++i) fragments[i / 32][i % 32] = in_own_register(own[i / 32][i % 32]);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
