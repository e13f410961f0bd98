// The convolution kernel for all but the thinnest groups: an implicit GEMM, a tile to a block.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/multistage/loader.hpp"
#include "tenweld/ops/conv/gpu/multistage/mma.hpp"
#include "tenweld/ops/conv/gpu/multistage/writer.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A block has a thread for each row.
template <class Mma, class Epilogue>
__global__ void __launch_bounds__(Mma::wide ? 128 : 256, 2)
    multistage_conv_kernel(const __grid_constant__ multistage_conv conv, const __grid_constant__ Epilogue epilogue) {
  extern __shared__ __align__(1024) std::byte conv_memory[];
  if constexpr (Mma::wide) __builtin_assume(blockDim.x == 128);
  using writer_type = tile_writer<typename Mma::sum, Epilogue>;
  const conv_tile tile = conv_tile::of_block(conv);
  const multistage_gemm& shape = tile.gemm;
  std::byte* const reader_tables =
      conv_memory + writer_type::table_bytes(static_cast<int>(blockDim.x), Mma::tile_columns);
  std::byte* const stages = reader_tables + shape.reader_table_bytes;
  const auto writer = [&] { return writer_type(tile, epilogue, conv_memory, reader_tables); };
  const stage_layout layout(shape);
  patch_loader<typename Mma::element, Mma::wide> reader(tile, layout, reader_tables);
  patch_mma<Mma> gemm(tile);
  multistage_mainloop(
      shape.tap_groups * shape.k_blocks, [&](int slot) { reader.fill(stages + slot * layout.bytes); },
      [&] { writer().fill_tables(); }, [&](int slot) { gemm.add_stage(stages + slot * layout.bytes, layout); });

  gemm.finish();
  __syncthreads();
  const bool has_gaps = __syncthreads_or(writer().gather(gemm) ? 1 : 0) != 0;
  writer().write(has_gaps);
}

/// One piece of a convolution whose weights are in chunks.
template <class T, class Epilogue>
class tiled_conv_launcher {
 public:
  tiled_conv_launcher(const char* op, const gpu& device, const conv_piece& piece, bool by_im2col,
                      const Epilogue& epilogue)
      : op_(op),
        device_(device),
        piece_(piece),
        by_im2col_(by_im2col),
        problem_(by_im2col ? over_im2col(piece.problem) : piece.problem),
        epilogue_(epilogue) {}

  /// `spare_bytes` may go to a copy of the input.
  void run(const conv_tensor<T>& x, const void* weights, std::int64_t spare_bytes) {
    spare_bytes_ = spare_bytes;
    conv_.x = chunk_source::of(x, piece_.in_start, piece_.problem.in_channels);
    if (by_im2col_) conv_.im2col = im2col_layout::of(piece_.problem, conv_.x);
    conv_.x.channels = static_cast<int>(problem_.in_channels);
    conv_.weights = static_cast<const std::byte*>(weights);
    conv_.channels_inner = has_channels_innermost(epilogue_.tensors[0].strides);
    conv_.batch = static_cast<int>(problem_.batch);
    conv_.out_channels = static_cast<int>(problem_.out_channels);
    conv_.chunks = static_cast<int>(chunks_of<T>(problem_.in_channels));
    for (int i = 0; i < spatial_axes; ++i) {
      conv_.in[i] = static_cast<int>(problem_.axes[i].in);
      conv_.out[i] = static_cast<int>(problem_.axes[i].out);
      conv_.kernel[i] = static_cast<int>(problem_.axes[i].kernel);
    }
    if constexpr (std::same_as<T, float>) {
      if (problem_.tf32) return choose_width<true>();
    }
    choose_width<false>();
  }

 private:
  template <bool Tf32>
  void choose_width() {
    auto gemms = gemms_of(problem_, problem_.out_channels >= gpu_tuning::conv_separate_channels);
    if constexpr (sizeof(T) < 8) {
      if (!by_im2col_ && repays_wide_tiles(gemms)) return launch_all<mma_policy<T, Tf32, true>>(std::move(gemms));
    }
    launch_all<mma_policy<T, Tf32, false>>(std::move(gemms));
  }

  /// Whether they would be nearly as full as narrow ones, and enough for every multiprocessor.
  [[nodiscard]] bool repays_wide_tiles(const std::vector<multistage_gemm>& gemms) const {
    std::int64_t wide = 0;
    std::int64_t needed = 0;
    for (const multistage_gemm& gemm : gemms) {
      const std::int64_t columns = columns_of(gemm);
      wide += divide_up(columns, 128) * 128;
      needed += columns;
    }
    const std::int64_t tiles = element_count(problem_.output_shape()) / (128 * 128);
    return 4 * needed >= 3 * wide && tiles >= gpu_tuning::conv_least_wide_tiles &&
           shared_memory_limit(op_, device_) >= gpu_tuning::conv_least_wide_memory;
  }

  /// Twice the rows share the weights and more of the patch, which repays where there are few columns.
  [[nodiscard]] bool repays_tall_tiles(const std::vector<multistage_gemm>& gemms) const {
    const std::int64_t columns = columns_of(gemms.front());
    return sizeof(T) < 8 && columns <= gpu_tuning::conv_tall_columns &&
           element_count(problem_.output_shape()) / (256 * columns) >= 2 * gpu_tuning::conv_least_wide_tiles &&
           shared_memory_limit(op_, device_) >= gpu_tuning::conv_multiprocessor_bytes / 2;
  }

  [[nodiscard]] std::int64_t columns_of(const multistage_gemm& gemm) const {
    return problem_.out_channels * gemm.axes[0].phases * gemm.axes[1].phases * gemm.axes[2].phases;
  }

  template <class Mma>
  void launch_all(std::vector<multistage_gemm> gemms) {
    const bool tall = !Mma::wide && repays_tall_tiles(gemms);
    const int rows = tall ? 256 : 128;
    const int table_bytes = tile_writer<compute_t<T>, Epilogue>::table_bytes(rows, Mma::tile_columns);
    const int budget = gpu_tuning::conv_multiprocessor_bytes / (Mma::wide || tall ? 2 : 4);
    const int room = lesser(budget + greater(table_bytes - 8192, 0), shared_memory_limit(op_, device_)) - table_bytes -
                     tap_group_tables::bytes_for(max_patch_rows * rows, rows);
    multistage_tiling tiling(std::move(gemms), problem_, conv_.chunks,
                             {rows, Mma::tile_columns, room / pipeline_stages, conv_.channels_inner});
    std::int64_t boxes = problem_.groups;
    for (int i = 0; i <= spatial_axes; ++i) {
      conv_.box[i] = divider(tiling.box.extents[i]);
      conv_.grid[i] = divider(tiling.grid.extents[i]);
      boxes *= tiling.grid.extents[i];
    }
    const storage_ptr<gpu> copy = copy_input_if_repaid(tiling);

    for (std::size_t first = 0; first < tiling.gemms.size(); first += multistage_conv::max_gemms) {
      conv_.gemm_count = static_cast<int>(lesser<std::size_t>(tiling.gemms.size() - first, multistage_conv::max_gemms));
      int column_tiles = 0;
      int shared_bytes = 0;
      for (int i = 0; i < conv_.gemm_count; ++i) {
        multistage_gemm& gemm = conv_.gemms[i] = tiling.gemms[first + static_cast<std::size_t>(i)];
        gemm.first_column_tile = std::exchange(column_tiles, column_tiles + gemm.column_tiles());
        gemm.vectors = allows_vecs(gemm, tiling.box);
        gemm.reader_table_bytes = by_im2col_ ? tap_group_tables::bytes_for_im2col(conv_.chunks * chunk_length<T>, rows)
                                             : tap_group_tables::bytes_for(gemm.patch_pixels, rows);
        const int staged =
            gemm.reader_table_bytes + lesser(gemm.tap_groups * gemm.k_blocks, pipeline_stages) * gemm.stage_bytes;
        const int sums = accumulator_lines(gemm, rows, conv_.channels_inner).size() * int{sizeof(compute_t<T>)};
        shared_bytes = largest(shared_bytes, table_bytes + staged, table_bytes + sums);
      }
      conv_.column_tiles = divider(column_tiles);
      launch(op_, device_, &multistage_conv_kernel<Mma, Epilogue>,
             {boxes * column_tiles, rows, static_cast<std::size_t>(shared_bytes)}, conv_, epilogue_);
    }
  }

  /// Whether each vec of a line is whole and aligned in every tensor.
  [[nodiscard]] bool allows_vecs(const multistage_gemm& gemm, const position_box& box) const {
    constexpr int length = Epilogue::length;
    if (conv_.channels_inner) {
      return (conv_.out_channels | gemm.tile_channels) % length == 0 && epilogue_.allows_vecs_along(channel_axis);
    }
    const tiled_phase_group& axis = gemm.axes[0];
    const bool adjacent = axis.tile_phases == axis.out_step && (axis.tile_phases == 1 || axis.phase_step == 1);
    return adjacent && (axis.out_first | conv_.out[0] | box.extents[0] * axis.tile_phases) % length == 0 &&
           epilogue_.allows_vecs_along(0);
  }

  /// An input that several tiles would have to gather is first put into whole chunks, with its channels inner.
  storage_ptr<gpu> copy_input_if_repaid(const multistage_tiling& tiling) {
    std::int64_t readers = 0;
    for (const multistage_gemm& gemm : tiling.gemms) readers += gemm.tap_groups != 0 ? gemm.column_tiles() : 0;
    if (by_im2col_ || conv_.x.piece_bytes != 0 || readers < gpu_tuning::conv_readers_to_copy_input) return nullptr;
    return copy_into_chunks<T>(op_, device_, conv_.x, problem_.input_shape(), spare_bytes_);
  }

  const char* op_;
  gpu device_;
  const conv_piece& piece_;
  bool by_im2col_;
  conv_problem problem_;
  const Epilogue& epilogue_;
  std::int64_t spare_bytes_ = 0;
  multistage_conv conv_{};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
