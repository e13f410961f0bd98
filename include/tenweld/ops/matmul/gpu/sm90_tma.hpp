// Matrix products on the TMA mainloop. A block stays on each multiprocessor, and its next tile arrives while it
// writes the last.
#pragma once

#include "tenweld/gemm/gpu/sm90/mma_sync_mainloop.hpp"
#include "tenweld/gemm/gpu/sm90/writer.hpp"
#include "tenweld/ops/matmul/gpu/scheduler.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int tma_matmul_bytes = tma_pipeline::bytes + consumer_warps * fragment_bytes;

struct tma_operand {
  CUtensorMap map;
  int box_lines;  ///< the rows or columns that one copy takes
  bool k_major;
};

struct tma_matmul {
  tma_operand a;
  tma_operand b;
  matmul_grid grid;
  divider cluster_blocks;
};

/// Both a scheduled_tile and a tile_output.
template <class Mma>
struct tma_matmul_tile : matmul_tile {
  using T = typename Mma::element;

  const tma_matmul& job;

  TENWELD_DEVICE tma_matmul_tile(const tma_matmul& all, std::uint32_t index) : matmul_tile(all.grid, index), job(all) {}

  /// Each lane of one warp makes one copy for each stage: a whole K-major operand, or a plane of another.
  TENWELD_DEVICE void load_stages(tma_pipeline& pipeline) const {
    const bool of_a = lane_index() < warp_size / 2;
    const tma_operand& x = of_a ? job.a : job.b;
    const int copy = lane_index() % (warp_size / 2);
    const int line = copy * plane_side<T>;
    const bool copies = x.k_major ? copy == 0
                        : of_a    ? line < grid.tile.rows && has_row(line)
                                  : line < grid.tile.columns && has_column(line);
    const int bytes = warp_sum(copies ? x.box_lines * swizzle_bytes : 0);
    const int first = (of_a ? at[0] : at[channel_axis]) + line;
    const int offset = ((of_a ? 0 : grid.tile.rows) + line) * swizzle_bytes;
#pragma unroll 1
    for (int stage = first_stage; stage < first_stage + stage_count; ++stage) {
      const int k = stage * plane_side<T>;
      const copy_target target = pipeline.producer_acquire();
      if (lane_index() == 0) tma_pipeline::producer_commit(target, bytes);
      if (copies)
        tma_load_tiled(target.after(offset), x.map,
                       {x.k_major ? k : first, x.k_major ? first : k, at[1], at[2], at[batch_axis]});
      __syncwarp();
    }
  }

  [[nodiscard]] TENWELD_DEVICE const tile_shape& shape() const { return grid.tile; }

  [[nodiscard]] TENWELD_DEVICE int depth() const { return grid.k; }
  [[nodiscard]] TENWELD_DEVICE bool is_tf32x3() const { return grid.tf32x3; }

  /// Transposes the floats that the mainloop cannot read as they are.
  TENWELD_DEVICE void prepare([[maybe_unused]] std::byte* stage) const {
    if constexpr (!short_floating<T>) {
      const int begin = job.a.k_major ? grid.tile.rows : 0;
      const int end = grid.tile.rows + (job.b.k_major ? 0 : grid.tile.columns);
      if (begin != end) transpose_planes(stage, begin / plane_side<T>, end / plane_side<T>);
    }
  }

  [[nodiscard]] TENWELD_DEVICE static bool has_channels_inner() { return true; }
  [[nodiscard]] TENWELD_DEVICE bool has_vecs() const { return grid.has_vecs; }
  [[nodiscard]] TENWELD_DEVICE static int fold_bits() { return 0; }

  TENWELD_DEVICE std::uint32_t locate_row(int row, int (&place)[gemm_rank]) const {
#pragma unroll
    for (int axis = 0; axis < gemm_rank; ++axis) place[axis] = at[axis] + (axis == 0 ? row : 0);
    place[batch_axis] = output_batch();
    return has_row(row) ? 0 : 1;
  }
  [[nodiscard]] TENWELD_DEVICE column_place locate_column(int column) const {
    return {static_cast<std::uint32_t>(column), {}, 1, grid.n - at[channel_axis] - column};
  }
};

template <class Mma>
TENWELD_DEVICE void multiply_tile(tma_accumulator<Mma>& sums, tma_pipeline& pipeline,
                                  const tma_matmul_tile<Mma>& tile) {
  constexpr auto k = operand_layout::k_major;
  [[maybe_unused]] constexpr auto mn = operand_layout::mn_major;
  if constexpr (short_floating<typename Mma::element>) {
    if (!tile.job.a.k_major)
      return tile.job.b.k_major ? sums.template compute<mn, k>(pipeline, tile)
                                : sums.template compute<mn, mn>(pipeline, tile);
    if (!tile.job.b.k_major) return sums.template compute<k, mn>(pipeline, tile);
  }
  sums.template compute<k, k>(pipeline, tile);
}

template <class Mma, class Epilogue>
__global__ void __launch_bounds__(any_sm90_thread_bound, 1)
    sm90_tma_matmul_kernel([[maybe_unused]] const __grid_constant__ tma_matmul job,
                           [[maybe_unused]] const __grid_constant__ Epilogue epilogue) {
  if constexpr (compiling_for_sm90) {
    extern __shared__ __align__(1024) std::byte sm90_memory[];
    using tile_type = tma_matmul_tile<Mma>;
    const auto produce = [&](tma_pipeline& pipeline) {
#pragma unroll 1
      for (std::uint32_t index = blockIdx.x; index < job.grid.tiles; index += gridDim.x)
        tile_type(job, index).load_stages(pipeline);
    };
    const auto consume = [&](tma_pipeline& pipeline) TENWELD_WGMMA_LAMBDA {
      std::byte* const own = sm90_memory + tma_pipeline::bytes + warp_index() * fragment_bytes;
#pragma unroll 1
      for (std::uint32_t index = blockIdx.x; index < job.grid.tiles; index += gridDim.x) {
        const tile_type tile(job, index);
        tma_accumulator<Mma> sums;
        multiply_tile(sums, pipeline, tile);
        fragment_writer(tile, epilogue, own).write(sums, job.grid.tile, job.cluster_blocks);
      }
    };
    tma_pipeline::run(sm90_memory, job.grid.tile.stage_bytes(!uses_wgmma<Mma>), {1, freeing_lanes<Mma>}, produce,
                      consume);
  }
}

template <class T, class Epilogue>
sm90_kernel<tma_matmul, Epilogue> sm90_tma_matmul_for([[maybe_unused]] bool tf32) {
  if constexpr (Epilogue::length == 4) {
    return with_mma_policy<T, true>(tf32,
                                    []<class Mma>(Mma /*policy*/) { return &sm90_tma_matmul_kernel<Mma, Epilogue>; });
  } else {
    return nullptr;
  }
}

/// TMA is slow over lines past the tensor's end, so a box has no more than the tensor.
inline tma_operand describe_to_tma(const char* op, const matmul_problem& problem, const gemm_tensor<void>& x,
                                   bool k_major, std::int64_t lines, int tile_lines) {
  const chunk_source source = chunks_along(x, k_major, 0, problem.element);
  const int side = problem.element.k_block_length();
  const int box_lines = k_major ? static_cast<int>(lesser<std::int64_t>(lines, tile_lines)) : side;
  const tma_tensor all(
      tma_type_of(problem.element), x.data,
      {k_major ? problem.k : lines, k_major ? lines : problem.k, problem.batch[0], problem.batch[1], problem.batch[2]},
      {source.strides[0], source.strides[1], source.strides[2], source.strides[batch_axis]});
  return {tiled_map(op, all, {side, box_lines, 1, 1, 1}, CU_TENSOR_MAP_SWIZZLE_128B), box_lines, k_major};
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
