// The accumulator for a tile of 128 rows whose operands are both MN-major, and whose sums go straight from registers to
// memory.
#pragma once

#include "tenweld/gemm/gpu/sm90/mainloop.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A warp has 16 whole rows.
template <class Mma>
struct sm90_mn_accumulator {
  using T = typename Mma::element;
  static constexpr tile_shape shape = mn_major_tile(!uses_wgmma<Mma>);

  fragment blocks[shape.fragments_per_warp()];

  /// For each plane of columns, `visit_plane(plane)` returns what to call as `visit(row, column, sum, next_sum)` for
  /// each two neighbours.
  template <class VisitPlane>
  TENWELD_DEVICE void for_each_pair(const VisitPlane& visit_plane) {
    constexpr int pairs = plane_side<T> / 4;
#pragma unroll
    for (int plane = 0; plane < shape.columns / plane_side<T>; ++plane) {
      const auto visit = visit_plane(plane);
#pragma unroll
      for (int i = 0; i < pairs; ++i) {
        float* pair = &blocks[plane * pairs / 16][2 * (plane * pairs % 16 + i)];
        visit(16 * warp_index() + i % 2 * 8 + lane_index() / 4, i / 2 * 8 + lane_index() % 4 * 2, pair[0], pair[1]);
      }
    }
  }

  /// The tile's `prepare` must make floats K-major.
  template <scheduled_tile Tile>
  TENWELD_DEVICE void add(tma_pipeline& pipeline, const Tile& tile) {
    constexpr auto layout = short_floating<T> ? operand_layout::mn_major : operand_layout::k_major;
    if constexpr (uses_wgmma<Mma>) {
      wgmma_mainloop<T, 1, 4, layout, layout>(pipeline, tile.stage_count, blocks,
                                              [&](std::byte* stage) { tile.prepare(stage); });
    } else {
      tf32x3_mainloop<2, layout>(pipeline, tile, blocks);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
