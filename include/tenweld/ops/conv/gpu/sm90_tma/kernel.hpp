// The warp-specialised convolution kernel, for wide layers. A block stays on each multiprocessor, and its next tile
// arrives while it writes the last. A plan calls its form without TMA sm80_cp_async.
#pragma once

#include "tenweld/gemm/gpu/sm90/mma_sync_mainloop.hpp"
#include "tenweld/gemm/gpu/sm90/writer.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/gatherer.hpp"
#include "tenweld/ops/conv/plan/kernel_plan.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

// After the ring, shared memory has its barriers, a fragment for each consumer warp, and a list for each producer warp.
inline constexpr int element_lists_start = tma_pipeline::barrier_bytes + consumer_warps * fragment_bytes;
inline constexpr int after_ring_bytes = element_lists_start + producer_warps * element_list_bytes;
static_assert(after_ring_bytes <= beside_ring_bytes);

template <class Mma>
TENWELD_DEVICE void produce_stages(const tma_conv& conv, tma_pipeline& pipeline, std::byte* list) {
  using T = typename Mma::element;
  const bool gathers = conv.im2col.size != 0;
  if (compiling_for_sm90 && !gathers && lane_index() != 0) return;
  tma_tile::for_each(conv, [&](const tma_tile& tile) {
    if (gathers) return stage_gatherer<Mma>(tile, list).fill_stages(pipeline);
    if constexpr (compiling_for_sm90) {
      tile.copy_stages<T>(pipeline);
    } else {
      conv.tile.rows == 256 ? copy_stages_async<T, 256>(tile, pipeline) : copy_stages_async<T, 128>(tile, pipeline);
    }
  });
  if constexpr (!compiling_for_sm90) {  // A thread must outlast its copies.
    cp_async_commit();
    cp_async_wait<0>();
  }
}

template <class Mma, class Epilogue>
__global__ void __launch_bounds__(compiling_for_cp_async_producers ? sm90_threads : any_sm90_thread_bound, 1)
    sm90_tma_conv_kernel([[maybe_unused]] const __grid_constant__ tma_conv conv,
                         [[maybe_unused]] const __grid_constant__ Epilogue epilogue) {
  if constexpr (compiling_for_sm90 || compiling_for_cp_async_producers) {
    extern __shared__ __align__(1024) std::byte sm90_memory[];
    const int ring_bytes = compiling_for_sm90 ? most_ring_bytes : conv.ring_bytes;
    std::byte* const after_ring = sm90_memory + ring_bytes;
    const auto produce = [&](tma_pipeline& pipeline) {
      produce_stages<Mma>(conv, pipeline,
                          after_ring + element_lists_start + warp_index() % producer_warps * element_list_bytes);
    };
    const auto consume = [&](tma_pipeline& pipeline) TENWELD_WGMMA_LAMBDA {
      std::byte* const own = after_ring + tma_pipeline::barrier_bytes + warp_index() * fragment_bytes;
      tma_tile::for_each(conv, [&](const tma_tile& tile) TENWELD_WGMMA_LAMBDA {
        tma_accumulator<Mma> sums;
        sums.template compute<operand_layout::k_major, operand_layout::interleaved>(pipeline, tile);
        fragment_writer(tma_tile_output(tile), epilogue, own).write(sums, conv.tile, conv.cluster_blocks);
      });
    };
    const int arrivals = conv.im2col.size != 0 ? stage_gatherer<Mma>::arrivals
                         : compiling_for_sm90  ? 1
                                               : producer_threads;
    tma_pipeline::run(sm90_memory, conv.tile.stage_bytes(!uses_wgmma<Mma>), {arrivals, freeing_lanes<Mma>}, produce,
                      consume, ring_bytes);
  }
}

template <class T, class Epilogue>
sm90_kernel<tma_conv, Epilogue> sm90_tma_conv_for([[maybe_unused]] bool tf32) {
  if constexpr (Epilogue::length == 4) {
    return with_mma_policy<T, true>(tf32,
                                    []<class Mma>(Mma /*policy*/) { return &sm90_tma_conv_kernel<Mma, Epilogue>; });
  } else {
    return nullptr;
  }
}

/// A copy takes a K block of a tile's columns. The map has 8-byte elements, which are the widest.
inline CUtensorMap map_of_weights(const char* op, const conv_problem& problem, const gemm_element& element,
                                  const void* weights, const column_bits& bits) {
  const std::int64_t near_channels = std::int64_t{1} << bits.near_channel;
  const std::int64_t chunks = element.chunks_of(problem.in_channels);
  const std::int64_t pitch = problem.out_channels * chunk_bytes;
  const tma_tensor all(CU_TENSOR_MAP_DATA_TYPE_UINT64, weights,
                       {2 * near_channels, problem.groups * problem.taps(),
                        divide_up(problem.out_channels, near_channels), 1 << bits.high, chunks},
                       {chunks * pitch, near_channels * chunk_bytes, problem.axes[0].kernel * chunks * pitch, pitch});
  return tiled_map(op, all,
                   {2 << bits.near_channel, 1 << bits.wide, 1 << bits.far_channel, 1 << bits.high, swizzle_chunks},
                   CU_TENSOR_MAP_SWIZZLE_NONE);
}

template <class Epilogue>
void launch_sm90_tma(const char* op, const gpu& device, sm90_kernel<tma_conv, Epilogue> kernel, const kernel_plan& plan,
                     const chunk_source& x, const void* weights, const Epilogue& epilogue) {
  const conv_problem problem = plan.summed();
  const tma_tiling& tiling = plan.tma;
  const int multiprocessors = multiprocessor_count(op, device);
  tma_conv conv{};
  conv.x = x;
  if (plan.input == input_path::gathered) conv.im2col = im2col_layout::of(by_pixel(problem), x);
  if (plan.input == input_path::im2col) conv.im2col = im2col_layout::of(plan.piece.problem, x);
  conv.tile = plan.tile;
  conv.blocks = divider(multiprocessors);
  const int cluster = plan.has_partials ? 1 : plan.splits;
  conv.splits = divider(plan.splits);
  conv.cluster_blocks = divider(cluster);
  conv.split_batches = plan.has_partials ? static_cast<int>(problem.batch) : 0;
  conv.in_channels = static_cast<int>(problem.in_channels);
  conv.out_channels = static_cast<int>(problem.out_channels);
  conv.k_blocks = divider(divide_up(problem.in_channels, tiling.element.k_block_length()));
  conv.tf32x3 = plan.tf32x3;
  conv.channels_inner = plan.channels_inner;
  conv.weight_chunks = static_cast<const std::byte*>(weights);
  conv.chunks = static_cast<int>(tiling.element.chunks_of(problem.in_channels));
  const bool has_tma = plan.kernel == conv_kernel::sm90_tma;
  conv.ring_bytes = has_tma ? most_ring_bytes : ring_bytes_within(shared_memory_limit(op, device));
  for (int i = 0; i < spatial_axes; ++i) {
    conv.in[i] = static_cast<int>(problem.axes[i].in);
    conv.out[i] = static_cast<int>(problem.axes[i].out);
    conv.kernel[i] = static_cast<int>(problem.axes[i].kernel);
  }
  for (std::size_t first = 0; first < tiling.gemms.size(); first += max_launch_gemms) {
    conv.gemm_count = static_cast<int>(lesser<std::size_t>(tiling.gemms.size() - first, max_launch_gemms));
    int column_tiles = 0;
    int rows = 0;
    for (int i = 0; i < conv.gemm_count; ++i) {
      tma_gemm& gemm = conv.gemms[i] = tiling.gemms[first + static_cast<std::size_t>(i)];
      gemm.first_column_tile = std::exchange(column_tiles, column_tiles + gemm.column_tiles);
      gemm.has_vecs = gemm.has_vecs && epilogue.allows_vecs_along(plan.channels_inner ? channel_axis : 0);
      rows = greater(rows, gemm.rows);
      if (!has_tma) continue;
      conv.weights[i] = map_of_weights(op, problem, tiling.element, weights, gemm.bits);
      if (conv.im2col.size == 0)
        conv.inputs[i] = map_of_pixels(op, tiling.element, x, problem.input_shape(), gemm.axes, gemm.tile_rows);
    }
    conv.column_tiles = divider(column_tiles);
    conv.row_tiles = divider(divide_up(rows, conv.tile.rows));
    conv.tiles = static_cast<std::uint32_t>(problem.groups * column_tiles * conv.row_tiles.divisor() * plan.splits);
    // Blocks that start early land in any order. Narrow tiles that share their rows need to be neighbours.
    const bool starts_early =
        (has_tma || has_grid_dependencies) &&
        (conv.tile.columns > fragment_columns || conv.gemms[0].column_tiles == 1 || plan.splits > 1);
    const std::int64_t blocks = cluster > 1 ? conv.tiles : lesser<std::int64_t>(conv.tiles, multiprocessors);
    launch(op, device, kernel,
           {blocks, sm90_threads, static_cast<std::size_t>(conv.ring_bytes + after_ring_bytes), starts_early, cluster},
           conv, epilogue);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
