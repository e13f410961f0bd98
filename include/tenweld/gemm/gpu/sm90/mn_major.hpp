// Accumulators for a 128x256 tile whose operands are both MN-major, and whose sums go straight from registers to
// memory.
#pragma once

#include "tenweld/gemm/gpu/sm90/mainloop.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A warp has 16 whole rows.
template <class T>
struct wgmma_mn_accumulator {
  fragment blocks[4];

  /// For each plane of columns, `visit_plane(plane)` returns what to call as `visit(row, column, sum, next_sum)` for
  /// each two neighbours.
  template <class VisitPlane>
  TENWELD_DEVICE void for_each_pair(const VisitPlane& visit_plane) {
    constexpr int pairs = plane_side<T> / 4;
#pragma unroll
    for (int plane = 0; plane < mn_major_tile.columns / plane_side<T>; ++plane) {
      const auto visit = visit_plane(plane);
#pragma unroll
      for (int i = 0; i < pairs; ++i) {
        float* pair = &blocks[plane * pairs / 16][2 * (plane * pairs % 16 + i)];
        visit(16 * warp_index() + i % 2 * 8 + lane_index() / 4, i / 2 * 8 + lane_index() % 4 * 2, pair[0], pair[1]);
      }
    }
  }

  TENWELD_DEVICE void add(tma_pipeline& pipeline, int stages) {
    constexpr auto layout = short_floating<T> ? operand_layout::mn_major : operand_layout::k_major;
    wgmma_mainloop<T, 1, 4, layout, layout>(pipeline, stages, blocks, [](std::byte* stage) {
      if constexpr (!short_floating<T>) transpose_planes(stage, 0, most_planes);
    });
  }
};

/// A warp has two planes of rows and two of columns. Lane 4g + t has the rows of chunk g, and the columns of chunks 2t
/// and 2t + 1.
struct fma_mn_accumulator {
  float sums[8][16];

  template <class VisitPlane>
  TENWELD_DEVICE void for_each_pair(const VisitPlane& visit_plane) {
#pragma unroll
    for (int plane = 0; plane < 2; ++plane) {
      const auto visit = visit_plane(warp_index() % 4 * 2 + plane);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
#pragma unroll
        for (int j = 0; j < 8; j += 2) {
          visit(warp_index() / 4 * 64 + i / 4 * 32 + lane_index() / 4 * 4 + i % 4, lane_index() % 4 * 8 + j,
                sums[i][8 * plane + j], sums[i][8 * plane + j + 1]);
        }
      }
    }
  }

  TENWELD_DEVICE void add(tma_pipeline& pipeline, int stages) {
    change_registers();
#pragma unroll 1
    for (int left = stages; left > 0; --left) {
      const std::byte* stage = pipeline.consumer_wait();
      const std::byte* rows = stage + warp_index() / 4 * 2 * plane_bytes<float>;
      const std::byte* columns = stage + (4 + warp_index() % 4 * 2) * plane_bytes<float>;
#pragma unroll 1
      for (int first = 0; first < plane_bytes<float>; first += 8 * swizzle_bytes) {
#pragma unroll
        for (int pixel = 0; pixel < 8; ++pixel) add_pixel(rows + first, columns + first, pixel);
      }
      pipeline.consumer_release();
    }
    change_registers();
  }

 private:
  TENWELD_DEVICE void change_registers() {
#pragma unroll
    for (int i = 0; i < 8 * 16; ++i) sums[i / 16][i % 16] = in_own_register(sums[i / 16][i % 16]);
  }

  TENWELD_DEVICE void add_pixel(const std::byte* rows, const std::byte* columns, int pixel) {
    using chunk_values = staged_values<float, 4>;
    const auto load = [&](const std::byte* planes, int plane, int index) {
      return chunk_values(planes + plane * plane_bytes<float> + pixel * swizzle_bytes + (index ^ pixel) * chunk_bytes);
    };
    const chunk_values a[] = {load(rows, 0, lane_index() / 4), load(rows, 1, lane_index() / 4)};
    chunk_values b[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) b[j] = load(columns, j / 2, lane_index() % 4 * 2 + j % 2);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
#pragma unroll
      for (int step = 0; step < 16; ++step) {
        const int j = i % 2 == 0 ? step : 15 - step;
        sums[i][j] = ::fma(a[i / 4].values[i % 4], b[j / 4].values[j % 4], sums[i][j]);
      }
    }
  }
};

template <class Mma>
using sm90_mn_accumulator =
    std::conditional_t<uses_wgmma<Mma>, wgmma_mn_accumulator<typename Mma::element>, fma_mn_accumulator>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
