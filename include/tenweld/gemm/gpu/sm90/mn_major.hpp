// A warp's share of a TMA tile of the weights' gradient. A stage has *planes*, of the tile's rows and then of its
// columns: a line of channels for each of the stage's pixels.
#pragma once

#include "tenweld/backend/gpu/ptx/wgmma.hpp"
#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/conv/plan/tma_costs.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr tile_shape mn_major_tile{128, 256};

/// Planes are square.
template <class T>
inline constexpr int plane_side = swizzle_bytes / sizeof(T);
template <class T>
inline constexpr int plane_bytes = plane_side<T> * swizzle_bytes;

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

  /// wgmma sums across chunks only for 16-bit types. Floats are transposed first, while the last stage is multiplied.
  TENWELD_DEVICE void add(tma_pipeline& pipeline, int stages) {
    constexpr bool across = short_floating<T>;
    constexpr int chunks_in_plane = plane_bytes<T> / chunk_bytes;
    constexpr int half_rows = mn_major_tile.rows / 2 * swizzle_bytes;
    const int own_rows = kept(warp_index() / 4) * half_rows;
    wgmma_stages<4>(
        pipeline, stages, blocks,
        [](std::byte* stage) {
          if constexpr (!across) transpose_planes(stage);
        },
        [&](const std::byte* stage) {
          const std::uint64_t rows = matrix_descriptor(stage + own_rows, chunks_in_plane, 8 * swizzle_chunks, true);
          const std::uint64_t columns =
              matrix_descriptor(stage + 2 * half_rows, chunks_in_plane, 8 * swizzle_chunks, true);
#pragma unroll
          for (unsigned step = 0; step < 4; ++step) {
            const unsigned all_chunks = step * (across ? 16 * swizzle_chunks : 2);
            start_wgmma<T, 4, across>(blocks, rows + all_chunks, columns + all_chunks);
          }
        });
  }

 private:
  /// A lane takes a square of four chunks. Each eight lanes have a diagonal of squares that is its own mirror image,
  /// and lies in different banks.
  TENWELD_DEVICE static void transpose_planes(std::byte* stage) {
    constexpr int halves = 2 * mn_major_tile.stage_bytes() / plane_bytes<float> / consumer_warps;
    const int down = lane_index() % 8;
    const int along = down ^ (lane_index() / 8 + warp_index() % 2 * 4);
    const auto chunk_at = [&](int half, int square_row, int square_column, int i) {
      const int plane = half * (consumer_warps / 2) + warp_index() / 2;
      return reinterpret_cast<vec<4, 4>*>(
          stage + plane * plane_bytes<float> +
          swizzle((4 * square_row + i) * swizzle_bytes + square_column * chunk_bytes, 3));
    };
    vec<4, 4> squares[halves][4];
#pragma unroll
    for (int k = 0; k < halves * 4; ++k) squares[k / 4][k % 4] = *chunk_at(k / 4, down, along, k % 4);
    __syncwarp();
#pragma unroll
    for (int k = 0; k < halves * 4; ++k) {
      const auto word = [&](int i) { return squares[k / 4][i].words[k % 4]; };
      *chunk_at(k / 4, along, down, k % 4) = {{word(0), word(1), word(2), word(3)}};
    }
    asm volatile("fence.proxy.async.shared::cta; bar.sync 1, %0;" ::"n"(consumer_warps * warp_size) : "memory");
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
