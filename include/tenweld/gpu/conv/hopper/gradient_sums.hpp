// A warp's share of a streamed tile of the weights' gradient. A stage has *planes*, of the tile's rows and then of its
// columns: a line of channels for each of the stage's pixels.
#pragma once

#include "tenweld/gpu/conv/hopper/wgmma.hpp"
#include "tenweld/gpu/conv/warp_sums.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr tile_form gradient_form{128, 256};

/// Planes are square.
template <class T>
inline constexpr int plane_side = line_bytes / sizeof(T);
template <class T>
inline constexpr int plane_bytes = plane_side<T> * line_bytes;

/// wgmma sums across cells only for 16-bit types. A warp has 16 whole rows.
template <class T>
struct short_gradient_sums {
  sum_block blocks[4];

  /// Calls `visit(row, column, sum, next_sum)` for each two neighbours, a plane of columns at a time.
  template <class VisitPlane>
  TENWELD_DEVICE void for_each_pair(const VisitPlane& visit_plane) {
#pragma unroll
    for (int plane = 0; plane < 4; ++plane) {
      const auto visit = visit_plane(plane);
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        visit(16 * warp_index() + i % 2 * 8 + lane_index() / 4, i / 2 * 8 + lane_index() % 4 * 2, blocks[plane][2 * i],
              blocks[plane][2 * i + 1]);
      }
    }
  }

  TENWELD_DEVICE void add(stage_ring& ring, int stages) {
    constexpr int plane_cells = plane_bytes<T> / cell_bytes;
    const int own_rows = kept(warp_index() / 4) * plane_bytes<T>;
    multiply_stages<4>(ring, stages, blocks, [&](const std::byte* stage) {
      const std::uint64_t rows = descriptor_of(stage + own_rows, plane_cells, 8 * line_units, true);
      const std::uint64_t columns = descriptor_of(stage + 2 * plane_bytes<T>, plane_cells, 8 * line_units, true);
#pragma unroll
      for (unsigned cell = 0; cell < plane_cells; cell += 16 * line_units) {
        start_product<T, 4, true>(blocks, rows + cell, columns + cell);
      }
    });
  }
};

/// A warp has two planes of rows and two of columns. Lane 4g + t has the rows of cell g and the columns of cells 2t and
/// 2t + 1.
template <bool Tf32>
struct float_gradient_sums {
  float sums[8][8][2];  ///< [plane and row][plane and column][cell]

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
                sums[i][4 * plane + j % 4][j / 4], sums[i][4 * plane + j % 4 + 1][j / 4]);
        }
      }
    }
  }

  TENWELD_DEVICE void add(stage_ring& ring, int stages) {
    constexpr int step = Tf32 ? 8 : 4;
#pragma unroll 1
    for (int left = stages; left > 0; --left) {
      const std::byte* stage = ring.take();
      const std::byte* rows = stage + warp_index() / 4 * 2 * plane_bytes<float>;
      const std::byte* columns = stage + (4 + warp_index() % 4 * 2) * plane_bytes<float>;
#pragma unroll(Tf32 ? 4 : 1)
      for (int pixel = 0; pixel < plane_side<float>; pixel += step) {
        if constexpr (Tf32) {
          add_on_tensor_cores(rows, columns, pixel);
        } else {
#pragma unroll
          for (int i = 0; i < step; ++i) add_pixel(rows, columns, pixel + i);
        }
      }
      ring.release();
    }
  }

 private:
  /// One cell from each of two planes.
  struct eight_values {
    float of[8];

    TENWELD_DEVICE eight_values(const std::byte* planes, int pixel, int cell) {
#pragma unroll
      for (int plane = 0; plane < 2; ++plane) {
        const staged_values<float, 4> own(planes + plane * plane_bytes<float> + pixel * line_bytes +
                                          (cell ^ (pixel & 7)) * cell_bytes);
#pragma unroll
        for (int i = 0; i < 4; ++i) of[4 * plane + i] = own.values[i];
      }
    }

    [[nodiscard]] TENWELD_DEVICE std::uint32_t bits(int i) const { return __float_as_uint(of[i]); }
  };

  /// Any order of eight pixels gives the same sum, and this one keeps the lanes in different banks.
  TENWELD_DEVICE void add_on_tensor_cores(const std::byte* rows, const std::byte* columns, int first_pixel) {
    const int pixel = first_pixel + lane_index() % 4 * 2;
    const eight_values a[] = {{rows, pixel, lane_index() / 4}, {rows, pixel + 1, lane_index() / 4}};
    const eight_values b[] = {{columns, pixel, lane_index() / 4}, {columns, pixel + 1, lane_index() / 4}};
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const fragments two_rows{{a[0].bits(i), a[0].bits(i + 1), a[1].bits(i), a[1].bits(i + 1)}};
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const std::uint32_t column[] = {b[0].bits(j), b[1].bits(j)};
        multiply_fragments<float>(sums[i][j], sums[i + 1][j], two_rows, column);
      }
    }
  }

  TENWELD_DEVICE void add_pixel(const std::byte* rows, const std::byte* columns, int pixel) {
    const eight_values a(rows, pixel, lane_index() / 4);
#pragma unroll
    for (int cell = 0; cell < 2; ++cell) {
      const eight_values b(columns, pixel, lane_index() % 4 * 2 + cell);
#pragma unroll
      for (int k = 0; k < 8 * 8; ++k)
        sums[k % 8][k / 8][cell] = ::fma(a.of[k % 8], b.of[k / 8], sums[k % 8][k / 8][cell]);
    }
  }
};

template <class Kind>
using streamed_gradient_sums =
    std::conditional_t<short_floating<typename Kind::element>, short_gradient_sums<typename Kind::element>,
                       float_gradient_sums<Kind::tf32>>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
