// A warp's share of a streamed tile: up to four blocks of sums, by wgmma or by fused multiply-adds.
#pragma once

#include "tenweld/ops/conv/gpu/hopper/choice.hpp"
#include "tenweld/ops/conv/gpu/hopper/tile.hpp"
#include "tenweld/ops/conv/gpu/hopper/wgmma.hpp"
#include "tenweld/ops/conv/gpu/warp_sums.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int block_rows = 16;

static_assert(tile_form{summing_warps * block_rows, block_columns}.blocks_per_warp() == 1);

/// Within the tile.
struct block_place {
  int row;
  int column;
};

/// Each four warps have half of the rows.
template <class T>
struct wgmma_sums {
  sum_block blocks[4] = {};

  TENWELD_DEVICE static block_place place_of(int block, const tile_form& form) {
    const int first = block * block_columns;
    const int half = first >> log2_above(form.columns);
    return {warp_index() / 4 * (form.rows / 2) + 64 * half + warp_index() % 4 * block_rows, first & (form.columns - 1)};
  }

  TENWELD_DEVICE void compute(stage_ring& ring, const streamed_tile& tile) {
    const tile_form& form = tile.conv.form;
    if (form.columns == 256) return compute<1, 4>(ring, tile.stage_count);
    if (form.columns == 128) return compute<2, 2>(ring, tile.stage_count);
    if (form.rows == 256) return compute<2, 1>(ring, tile.stage_count);
    compute<1, 1>(ring, tile.stage_count);
  }

 private:
  template <int Down, int Across>
  TENWELD_DEVICE void compute(stage_ring& ring, int stages) {
    constexpr int columns = Across * block_columns;
    const int own_rows = kept(warp_index() / 4) * Down * 64 * line_bytes;
    sum_block own[Down * Across] = {};
    multiply_stages<Down * Across>(
        ring, stages, own, [](std::byte* /*stage*/) {},
        [&](const std::byte* stage) {
          const std::uint64_t inputs = descriptor_of(stage + own_rows, 1, 8 * line_units, true);
          const std::uint64_t weights = descriptor_of(stage + Down * 128 * line_bytes, columns, 8, false);
#pragma unroll
          for (unsigned unit = 0; unit < line_units; unit += 2) {
#pragma unroll
            for (unsigned i = 0; i < Down; ++i) {
              start_product<T, Across>(own + i * Across, inputs + i * 64 * line_units + unit, weights + unit * columns);
            }
          }
        });

#pragma unroll
    for (int i = 0; i < 32 * Down * Across; ++i) blocks[i / 32][i % 32] = in_own_register(own[i / 32][i % 32]);
  }
};

/// A warp's blocks lie one above another, which takes the fewest loads.
struct fma_sums {
  sum_block blocks[4] = {};

  TENWELD_DEVICE static block_place place_of(int block, const tile_form& form) {
    const int first = warp_index() * block_columns;
    return {((first >> log2_above(form.columns)) * form.blocks_per_warp() + block) * block_rows,
            first & (form.columns - 1)};
  }

  TENWELD_DEVICE void compute(stage_ring& ring, const streamed_tile& tile) {
    const int count = tile.conv.form.blocks_per_warp();
    if (count == 4) return compute<4>(ring, tile);
    if (count == 2) return compute<2>(ring, tile);
    compute<1>(ring, tile);
  }

 private:
  template <int Count>
  TENWELD_DEVICE void compute(stage_ring& ring, const streamed_tile& tile) {
    const tile_form& form = tile.conv.form;
    const block_place first = place_of(0, form);
    const int own_rows = (first.row + lane_index() / 4) * line_bytes + lane_index() / 4 * cell_bytes;
    const int own_columns = form.rows * line_bytes + (first.column + lane_index() % 4 * 2) * cell_bytes;
    // A warp with no rows leaves shared memory to the others.
    const bool has_rows = tile.has_row(first.row);
    const int all_units = has_rows ? divide_up(tile.conv.in_channels, cell_length<float>) : 0;
    int units_left = has_rows ? all_units - tile.first_line() * line_units : 0;
#pragma unroll 1
    for (int left = tile.stage_count; left > 0; --left) {
      const std::byte* stage = ring.take();
      const int units = lesser(units_left, line_units);
#pragma unroll 1
      for (int unit = 0; unit < units; ++unit) {
        add_unit<Count>(stage + (own_rows ^ unit * cell_bytes), stage + own_columns + unit * form.columns * cell_bytes);
      }
      ring.release();
      units_left = units_left == units ? all_units : units_left - units;
    }
#pragma unroll
    for (int i = 0; i < 32 * Count; ++i) blocks[i / 32][i % 32] = in_own_register(blocks[i / 32][i % 32]);
  }

  template <int Count>
  TENWELD_DEVICE void add_unit(const std::byte* inputs, const std::byte* weights) {
    using cell = staged_values<float, cell_length<float>>;
    cell rows[2 * Count];
#pragma unroll
    for (int i = 0; i < 2 * Count; ++i) rows[i] = cell(inputs + 8 * i * line_bytes);
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      const cell column(weights + (j / 2 * 8 + j % 2) * cell_bytes);
#pragma unroll
      for (int k = 0; k < cell_length<float>; ++k) {
#pragma unroll
        for (int i = 0; i < 2 * Count; ++i) {
          float& sum = blocks[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2];
          sum = ::fma(rows[i].values[k], column.values[k], sum);
        }
      }
    }
  }
};

template <class Kind>
using streamed_sums = std::conditional_t<uses_wgmma<Kind>, wgmma_sums<typename Kind::element>, fma_sums>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
