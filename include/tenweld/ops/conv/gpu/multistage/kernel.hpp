// The convolution kernel for all but the thinnest groups: an implicit GEMM, a tile to a block.
#pragma once

#include "tenweld/backend/gpu/ptx/grid_dependency.hpp"
#include "tenweld/gemm/gpu/multistage.hpp"
#include "tenweld/ops/conv/gpu/multistage/loader.hpp"
#include "tenweld/ops/conv/gpu/multistage/mma.hpp"
#include "tenweld/ops/conv/gpu/multistage/writer.hpp"
#include "tenweld/ops/conv/plan/kernel_plan.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A block has a thread for each row.
template <class Mma, class Epilogue>
__global__ void __launch_bounds__(256, Mma::wide ? 1 : 2)
    multistage_conv_kernel(const __grid_constant__ multistage_conv conv, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) std::byte conv_memory[];
  using writer_type = tile_writer<typename Mma::sum, Epilogue>;
  const conv_tile tile = conv_tile::of_block(conv);
  const multistage_gemm& shape = tile.gemm;
  std::byte* const loader_tables =
      conv_memory + epilogue_table_bytes(static_cast<int>(blockDim.x), Mma::tile_columns, epilogue.used);
  std::byte* const stages = loader_tables + shape.loader_table_bytes;
  const auto writer = [&] { return writer_type(tile, epilogue, conv_memory, loader_tables); };
  const stage_layout layout(shape);
  patch_loader<typename Mma::element, Mma::wide> loader(tile, layout, loader_tables);
  patch_mma<Mma> mma(tile);
  await_last_kernel();
  multistage_mainloop(
      tile.first_stage(1) - tile.first_stage(), [&](int slot) { loader.fill(stages + slot * layout.bytes); },
      [&] { writer().fill_tables(); },
      [&](int slot) {
        std::byte* const stage = stages + slot * layout.bytes;
        activate_chunks<typename Mma::element>(conv.on_input, stage + layout.patch_start,
                                               (layout.bytes - layout.patch_start) / chunk_bytes);
        mma.tame(stage, layout);
        mma.add_stage(stage, layout);
      });

  mma.finish();
  __syncthreads();
  const bool has_gaps = __syncthreads_or(writer().gather(mma) ? 1 : 0) != 0;
  writer().write(has_gaps);
}

template <class T, class Epilogue>
void launch_multistage(const char* op, const gpu& device, const kernel_plan& plan, const chunk_source& x,
                       const activation& on_input, const void* weights, const Epilogue& epilogue) {
  const conv_problem problem = plan.summed();
  const multistage_tiling& tiling = plan.multistage;
  multistage_conv conv{};
  conv.x = x;
  if (plan.input == input_path::im2col) conv.im2col = im2col_layout::of(plan.piece.problem, x);
  conv.x.channels = static_cast<int>(problem.in_channels);
  conv.weights = static_cast<const std::byte*>(weights);
  conv.channels_inner = plan.channels_inner;
  conv.tf32x3 = plan.tf32x3;
  conv.on_input = on_input;
  conv.splits = divider(plan.splits);
  conv.batch = static_cast<int>(problem.batch);
  conv.out_channels = static_cast<int>(problem.out_channels);
  conv.chunks = static_cast<int>(chunks_of<T>(problem.in_channels));
  for (int i = 0; i < spatial_axes; ++i) {
    conv.in[i] = static_cast<int>(problem.axes[i].in);
    conv.out[i] = static_cast<int>(problem.axes[i].out);
    conv.kernel[i] = static_cast<int>(problem.axes[i].kernel);
  }
  std::int64_t boxes = problem.groups * plan.splits;
  for (int i = 0; i <= spatial_axes; ++i) {
    conv.box[i] = divider(tiling.box.extents[i]);
    conv.grid[i] = divider(tiling.grid.extents[i]);
    boxes *= tiling.grid.extents[i];
  }
  const auto of_policy = []<class Mma>(Mma /*policy*/) { return &multistage_conv_kernel<Mma, Epilogue>; };
  auto* const kernel = is_wide(plan.tile) ? with_mma_policy<T, true>(problem.tf32 || plan.tf32x3, of_policy)
                                          : with_mma_policy<T, false>(problem.tf32 || plan.tf32x3, of_policy);

  for (std::size_t first = 0; first < tiling.gemms.size(); first += max_launch_gemms) {
    conv.gemm_count = static_cast<int>(lesser<std::size_t>(tiling.gemms.size() - first, max_launch_gemms));
    int column_tiles = 0;
    int shared_bytes = 0;
    for (int i = 0; i < conv.gemm_count; ++i) {
      multistage_gemm& gemm = conv.gemms[i] = tiling.gemms[first + static_cast<std::size_t>(i)];
      gemm.first_column_tile = std::exchange(column_tiles, column_tiles + gemm.column_tiles());
      gemm.has_vecs = gemm.has_vecs && epilogue.allows_vecs_along(plan.channels_inner ? channel_axis : 0);
      shared_bytes = greater(shared_bytes, gemm.shared_bytes);
    }
    conv.column_tiles = divider(column_tiles);
    launch(op, device, kernel,
           {boxes * column_tiles, plan.tile.rows, static_cast<std::size_t>(shared_bytes), has_grid_dependencies}, conv,
           epilogue);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
