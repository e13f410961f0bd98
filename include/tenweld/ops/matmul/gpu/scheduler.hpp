// Which tile and range of K a block has, and where its sums go.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/ops/matmul/plan/planner.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Tiles are numbered by K split, then in raster order, and then by batch.
struct matmul_grid {
  int m;
  int n;
  int k;
  tile_shape tile;
  std::uint32_t tiles;  ///< with their splits
  divider splits;
  divider matrix_tiles;
  divider band_tiles;  ///< of the rows that the raster goes down before it goes across
  divider batch[matmul_batch_axes - 1];
  std::uint32_t row_tiles;
  std::uint32_t band_rows;  ///< in tiles
  int stages;
  int split_stages;
  int split_batches;  ///< from one split's outputs to the next's, if they are partial sums in global memory
  bool tf32x3;
  bool has_vecs;  ///< whether the epilogue may take several columns at a time

  template <class Epilogue>
  matmul_grid(const matmul_plan& plan, const Epilogue& epilogue)
      : m(static_cast<int>(plan.problem.m)),
        n(static_cast<int>(plan.problem.n)),
        k(static_cast<int>(plan.problem.k)),
        tile(plan.tile),
        tiles(static_cast<std::uint32_t>(plan.tiles() * plan.splits)),
        splits(plan.splits),
        matrix_tiles(plan.tiles() / plan.problem.batches()),
        row_tiles(static_cast<std::uint32_t>(divide_up(m, tile.rows))),
        band_rows(lesser(row_tiles, static_cast<std::uint32_t>(gpu_tuning::raster_rows / tile.rows))),
        stages(static_cast<int>(plan.stages())),
        split_stages(divide_up(stages, plan.splits)),
        split_batches(plan.has_partials ? static_cast<int>(plan.problem.batch[2]) : 0),
        tf32x3(plan.tf32x3),
        has_vecs(n % Epilogue::length == 0 && epilogue.allows_vecs_along(channel_axis)) {
    for (int i = 0; i < matmul_batch_axes - 1; ++i) batch[i] = divider(plan.problem.batch[i]);
    band_tiles = divider(std::int64_t{band_rows} * divide_up(n, tile.columns));
  }
};

struct matmul_tile {
  const matmul_grid& grid;
  int at[gemm_rank] = {};  ///< of its first result
  int split;
  int first_stage;
  int stage_count;

  TENWELD_DEVICE matmul_tile(const matmul_grid& all, std::uint32_t index)
      : grid(all),
        split(static_cast<int>(grid.splits.split(index))),
        first_stage(lesser(split * grid.split_stages, grid.stages)),
        stage_count(lesser(grid.stages - first_stage, grid.split_stages)) {
    std::uint32_t band = grid.matrix_tiles.split(index);
    const std::uint32_t within = grid.band_tiles.split(band);
    const std::uint32_t height = lesser(grid.band_rows, grid.row_tiles - band * grid.band_rows);
    at[0] = static_cast<int>(band * grid.band_rows + within % height) * grid.tile.rows;
    at[channel_axis] = static_cast<int>(within / height) * grid.tile.columns;
    at[1] = static_cast<int>(grid.batch[0].split(index));
    at[2] = static_cast<int>(grid.batch[1].split(index));
    at[batch_axis] = static_cast<int>(index);
  }

  [[nodiscard]] TENWELD_DEVICE bool has_row(int row) const { return row < grid.m - at[0]; }
  [[nodiscard]] TENWELD_DEVICE bool has_column(int column) const { return column < grid.n - at[channel_axis]; }

  /// Of its matrix in a tensor with these strides.
  [[nodiscard]] TENWELD_DEVICE std::int64_t batch_offset(const std::int64_t* strides) const {
    return at[1] * strides[1] + at[2] * strides[2] + at[batch_axis] * strides[batch_axis];
  }

  [[nodiscard]] TENWELD_DEVICE int output_batch() const { return at[batch_axis] + split * grid.split_batches; }

  /// Finishes the sums from `column` on of Batch rows. Those past the edges are left out.
  template <int Size, int Length, int Batch, class Epilogue>
  TENWELD_DEVICE void write(const Epilogue& epilogue, const vec<Size, Length> (&sums)[Batch], int first_row,
                            int row_step, int column) const {
    bool live[Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) live[i] = has_row(first_row + i * row_step) && has_column(column);
    epilogue.finish_live(sums, live, channel_axis, [&](int k, int i) {
      const std::int64_t* strides = epilogue.tensors[k].strides;
      return (at[0] + first_row + i * row_step) * strides[0] + at[1] * strides[1] + at[2] * strides[2] +
             (at[channel_axis] + column) * strides[channel_axis] + output_batch() * strides[batch_axis];
    });
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
