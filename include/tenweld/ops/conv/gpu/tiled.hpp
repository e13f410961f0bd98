// The convolution kernel for all but the thinnest groups: an implicit matrix product, a tile to a block.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/conv/gpu/cell_copy.hpp"
#include "tenweld/ops/conv/gpu/tile_reader.hpp"
#include "tenweld/ops/conv/gpu/tile_writer.hpp"
#include "tenweld/ops/conv/gpu/warp_product.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

/// A block has a thread for each row.
template <class Kind, class Finisher>
__global__ void __launch_bounds__(Kind::wide ? 128 : 256, 2)
    tiled_conv_kernel(const __grid_constant__ tiled_conv conv, const __grid_constant__ Finisher results) {
  extern __shared__ __align__(1024) std::byte conv_memory[];
  if constexpr (Kind::wide) __builtin_assume(blockDim.x == 128);
  using writer_type = tile_writer<typename Kind::sum, Finisher>;
  const conv_tile tile = conv_tile::of_block(conv);
  const conv_product& shape = tile.product;
  std::byte* const reader_tables =
      conv_memory + writer_type::table_bytes(static_cast<int>(blockDim.x), Kind::tile_columns);
  std::byte* const stages = reader_tables + shape.reader_table_bytes;
  const auto writer = [&] { return writer_type(tile, results, conv_memory, reader_tables); };
  const stage_layout layout(shape);
  tile_reader<typename Kind::element, Kind::wide> reader(tile, layout, reader_tables);
  warp_product<Kind> product(tile);
  run_pipeline(
      shape.tap_groups * shape.chunks, [&](int slot) { reader.fill(stages + slot * layout.bytes); },
      [&] { writer().fill_tables(); }, [&](int slot) { product.add_stage(stages + slot * layout.bytes, layout); });

  product.finish();
  __syncthreads();
  const bool has_gaps = __syncthreads_or(writer().gather(product) ? 1 : 0) != 0;
  writer().write(has_gaps);
}

/// One piece of a convolution whose weights are in cells.
template <class T, class Finisher>
class tiled_conv_launcher {
 public:
  tiled_conv_launcher(const char* op, const gpu& device, const conv_piece& piece, bool by_windows,
                      const Finisher& results)
      : op_(op),
        device_(device),
        piece_(piece),
        by_windows_(by_windows),
        problem_(by_windows ? over_windows(piece.problem) : piece.problem),
        results_(results) {}

  /// `spare_bytes` may go to a copy of the input.
  void run(const conv_tensor<T>& x, const void* weights, std::int64_t spare_bytes) {
    spare_bytes_ = spare_bytes;
    conv_.x = cell_source::of(x, piece_.in_start, piece_.problem.in_channels);
    if (by_windows_) conv_.window = window_shape::of(piece_.problem, conv_.x);
    conv_.x.channels = static_cast<int>(problem_.in_channels);
    conv_.weights = static_cast<const std::byte*>(weights);
    conv_.channels_inner = has_channels_innermost(results_.tensors[0].strides);
    conv_.batch = static_cast<int>(problem_.batch);
    conv_.out_channels = static_cast<int>(problem_.out_channels);
    conv_.units = static_cast<int>(units_of<T>(problem_.in_channels));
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
    auto products = products_of(problem_, problem_.out_channels >= gpu_tuning::conv_separate_channels);
    if constexpr (sizeof(T) < 8) {
      if (!by_windows_ && repays_wide_tiles(products))
        return launch_all<product_kind<T, Tf32, true>>(std::move(products));
    }
    launch_all<product_kind<T, Tf32, false>>(std::move(products));
  }

  /// Whether they would be nearly as full as narrow ones, and enough for every multiprocessor.
  [[nodiscard]] bool repays_wide_tiles(const std::vector<conv_product>& products) const {
    std::int64_t wide = 0;
    std::int64_t needed = 0;
    for (const conv_product& product : products) {
      const std::int64_t columns = columns_of(product);
      wide += divide_up(columns, 128) * 128;
      needed += columns;
    }
    const std::int64_t tiles = element_count(problem_.output_shape()) / (128 * 128);
    return 4 * needed >= 3 * wide && tiles >= gpu_tuning::conv_least_wide_tiles &&
           shared_memory_limit(op_, device_) >= gpu_tuning::conv_least_wide_memory;
  }

  /// Twice the rows share the weights and more of the patch, which repays where there are few columns.
  [[nodiscard]] bool repays_tall_tiles(const std::vector<conv_product>& products) const {
    const std::int64_t columns = columns_of(products.front());
    return sizeof(T) < 8 && columns <= gpu_tuning::conv_tall_columns &&
           element_count(problem_.output_shape()) / (256 * columns) >= 2 * gpu_tuning::conv_least_wide_tiles &&
           shared_memory_limit(op_, device_) >= gpu_tuning::conv_multiprocessor_bytes / 2;
  }

  [[nodiscard]] std::int64_t columns_of(const conv_product& product) const {
    return problem_.out_channels * product.axes[0].phases * product.axes[1].phases * product.axes[2].phases;
  }

  template <class Kind>
  void launch_all(std::vector<conv_product> products) {
    const bool tall = !Kind::wide && repays_tall_tiles(products);
    const int rows = tall ? 256 : 128;
    const int table_bytes = tile_writer<compute_t<T>, Finisher>::table_bytes(rows, Kind::tile_columns);
    const int budget = gpu_tuning::conv_multiprocessor_bytes / (Kind::wide || tall ? 2 : 4);
    const int room = lesser(budget + greater(table_bytes - 8192, 0), shared_memory_limit(op_, device_)) - table_bytes -
                     tap_group_tables::bytes_for(max_patch_rows * rows, rows);
    conv_tiling tiling(std::move(products), problem_, conv_.units,
                       {rows, Kind::tile_columns, room / pipeline_stages, conv_.channels_inner});
    std::int64_t boxes = problem_.groups;
    for (int i = 0; i <= spatial_axes; ++i) {
      conv_.box[i] = divider(tiling.box.extents[i]);
      conv_.grid[i] = divider(tiling.grid.extents[i]);
      boxes *= tiling.grid.extents[i];
    }
    const storage_ptr<gpu> copy = copy_input_if_repaid(tiling);

    for (std::size_t first = 0; first < tiling.products.size(); first += tiled_conv::max_products) {
      conv_.product_count =
          static_cast<int>(lesser<std::size_t>(tiling.products.size() - first, tiled_conv::max_products));
      int column_tiles = 0;
      int shared_bytes = 0;
      for (int i = 0; i < conv_.product_count; ++i) {
        conv_product& product = conv_.products[i] = tiling.products[first + static_cast<std::size_t>(i)];
        product.first_column_tile = std::exchange(column_tiles, column_tiles + product.column_tiles());
        product.vectors = allows_runs(product, tiling.box);
        product.reader_table_bytes = by_windows_
                                         ? tap_group_tables::bytes_for_windows(conv_.units * cell_length<T>, rows)
                                         : tap_group_tables::bytes_for(product.patch_pixels, rows);
        const int staged = product.reader_table_bytes +
                           lesser(product.tap_groups * product.chunks, pipeline_stages) * product.stage_bytes;
        const int sums = sum_lines(product, rows, conv_.channels_inner).size() * int{sizeof(compute_t<T>)};
        shared_bytes = largest(shared_bytes, table_bytes + staged, table_bytes + sums);
      }
      conv_.column_tiles = divider(column_tiles);
      launch(op_, device_, &tiled_conv_kernel<Kind, Finisher>,
             {boxes * column_tiles, rows, static_cast<std::size_t>(shared_bytes)}, conv_, results_);
    }
  }

  /// Whether each run of a line is whole and aligned in every tensor.
  [[nodiscard]] bool allows_runs(const conv_product& product, const position_box& box) const {
    constexpr int length = Finisher::length;
    if (conv_.channels_inner) {
      return (conv_.out_channels | product.tile_channels) % length == 0 && results_.allows_runs_along(channel_axis);
    }
    const tiled_band& axis = product.axes[0];
    const bool adjacent = axis.tile_phases == axis.out_step && (axis.tile_phases == 1 || axis.phase_step == 1);
    return adjacent && (axis.out_first | conv_.out[0] | box.extents[0] * axis.tile_phases) % length == 0 &&
           results_.allows_runs_along(0);
  }

  /// An input that several tiles would have to gather is first put into whole cells, with its channels inner.
  storage_ptr<gpu> copy_input_if_repaid(const conv_tiling& tiling) {
    std::int64_t readers = 0;
    for (const conv_product& product : tiling.products) readers += product.tap_groups != 0 ? product.column_tiles() : 0;
    if (by_windows_ || conv_.x.piece_bytes != 0 || readers < gpu_tuning::conv_readers_to_copy_input) return nullptr;
    return copy_into_cells<T>(op_, device_, conv_.x, problem_.input_shape(), spare_bytes_);
  }

  const char* op_;
  gpu device_;
  const conv_piece& piece_;
  bool by_windows_;
  conv_problem problem_;
  const Finisher& results_;
  std::int64_t spare_bytes_ = 0;
  tiled_conv conv_{};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
