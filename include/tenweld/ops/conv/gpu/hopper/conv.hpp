// The convolution kernel for wide layers on Hopper. A block stays on each multiprocessor, and its next tile arrives
// while it writes the last.
#pragma once

#include "tenweld/ops/conv/gpu/cell_copy.hpp"
#include "tenweld/ops/conv/gpu/hopper/choice.hpp"
#include "tenweld/ops/conv/gpu/hopper/gatherer.hpp"
#include "tenweld/ops/conv/gpu/hopper/writer.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

// Shared memory has the ring, a block for each summing warp, and a list for each filling one.
inline constexpr int element_lists_start = stage_ring::bytes + summing_warps * sum_block_bytes;
inline constexpr int streamed_conv_bytes = element_lists_start + filling_warps * element_list_bytes;

template <class Kind, class Finisher>
__global__ void __launch_bounds__(ring_thread_bound, 1)
    streamed_conv_kernel([[maybe_unused]] const __grid_constant__ streamed_conv conv,
                         [[maybe_unused]] const __grid_constant__ Finisher results) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(1024) std::byte ring_memory[];
    const bool gathers = conv.window.size != 0;
    const auto fill = [&](stage_ring& ring) {
      if (!gathers && lane_index() != 0) return;
      std::byte* const list = ring_memory + element_lists_start + warp_index() % filling_warps * element_list_bytes;
      streamed_tile::for_each(conv, [&](const streamed_tile& tile) {
        if (gathers) return stage_gatherer<Kind>(tile, list).fill_stages(ring);
        tile.copy_stages<typename Kind::element>(ring);
      });
    };
    const stage_ring::signals who{gathers ? filling_warps * warp_size : 1, uses_wgmma<Kind> ? 1 : warp_size};
    stage_ring::run(ring_memory, conv.form.stage_bytes(), who, fill, [&](stage_ring& ring) {
      std::byte* const own = ring_memory + stage_ring::bytes + warp_index() * sum_block_bytes;
      streamed_tile::for_each(conv, [&](const streamed_tile& tile) {
        streamed_sums<Kind> sums;
        sums.compute(ring, tile);
        block_writer<Finisher>(tile, results, own).write(sums);
      });
    });
  }
}

/// One piece of a convolution. Each attempt queues it, or returns false if another kernel should.
template <class Kind, class Finisher>
class streamed_conv_launcher {
 public:
  using T = typename Kind::element;

  streamed_conv_launcher(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& input,
                         const Finisher& results, std::int64_t spare_bytes)
      : op_(op),
        device_(device),
        problem_(piece.problem),
        input_(input),
        results_(results),
        channels_inner_(has_channels_innermost(results.tensors[0].strides)),
        x_(cell_source::of(input, piece.in_start, problem_.in_channels)),
        spare_bytes_(spare_bytes) {}

  /// With weights in cells.
  bool try_run(const void* weights) {
    const device_scope scope(op_, device_);
    if (!plan_for(problem_, false)) return false;
    // Where each product has one tap, a window is a pixel.
    conv_problem by_pixel = problem_;
    for (conv_axis& axis : by_pixel.axes) axis.kernel = 1;
    if (!has_map(x_) && plan_.has_single_taps() && window_shape::suits(by_pixel, input_) && gathers_faster()) {
      launch_all(problem_, window_shape::of(by_pixel, x_), weights);
      return true;
    }
    if (!lines_keep_to_groups()) return false;
    const bool copies = !has_map(x_) && repays_input_copy<Kind>(problem_, plan_, room_);
    const storage_ptr<gpu> copy =
        copies ? copy_into_cells<T>(op_, device_, x_, problem_.input_shape(), spare_bytes_) : nullptr;
    if (has_map(x_)) launch_all(problem_, {}, weights);
    return has_map(x_);
  }

  /// The windows of an ordinary convolution need the weights in a form of their own.
  bool try_over_windows(conv_weights<T> w) {
    if (problem_.transposed) return false;
    const bool is_thin = !may_stream(problem_);
    const bool suits = is_thin
                           ? window_shape::repays(problem_, input_, highest<int>) && repays_thin_windows<T>(problem_)
                           : !has_map(x_) && window_shape::suits(problem_, input_);
    if (!suits || !merge_taps_into_channels(problem_, w)) return false;
    const conv_problem summed = over_windows(problem_);
    const repacking order = weight_cells(summed, w);
    const std::int64_t cells = order.size() + weight_slack(summed);
    if (cells * cell_bytes >= problem_.workspace() * std::int64_t{sizeof(T)} || cells > max_kernel_steps) return false;
    const device_scope scope(op_, device_);
    if (!plan_for(summed, true) || !(is_thin || gathers_faster())) return false;
    const auto weights = repack<cell_length<T>>(op_, device_, w.data, order, weight_slack(summed));
    launch_all(summed, window_shape::of(problem_, x_), weights->data());
    return true;
  }

 private:
  /// Whether the device runs this kernel, and that is faster than the portable one.
  bool plan_for(const conv_problem& summed, bool gathers) {
    if (!may_stream(summed) || !runs_on_hopper(op_, kernel_)) return false;
    room_ = {multiprocessor_count(op_, device_),
             largest_cluster(op_, device_, kernel_, ring_threads, streamed_conv_bytes)};
    plan_ = conv_streaming::fastest(
        summed, lines_of<T>(summed), channels_inner_, rates_of<Kind>(room_.multiprocessors), gathers,
        [&](const conv_streaming& plan) { return cycles_in_parts<Kind>(plan, room_, gathers); });
    // Tiles that all run at once may as well be nearly empty.
    if (plan_.tiles <= room_.multiprocessors) return !plan_.products.empty();
    // Results that straddle sectors are written faster in the portable kernel's longer lines.
    const bool ragged = channels_inner_ && summed.out_channels % 4 != 0;
    if (ragged && plan_.summing_cycles < plan_.tiles * gpu_tuning::stream_ragged_cycles) return false;
    return fills_tiles<Kind>(summed, plan_.summing_cycles);
  }

  [[nodiscard]] bool lines_keep_to_groups() const {
    return problem_.groups == 1 || problem_.in_channels % (line_units * cell_length<T>) == 0;
  }

  /// Whether a copy of the input would fit the workspace, and the engine could read it.
  [[nodiscard]] bool can_use_copy() const {
    bool usable = lines_keep_to_groups() && bytes_in_cells<T>(x_, problem_.input_shape()) <= spare_bytes_;
    for (const conv_axis& axis : problem_.axes) {
      usable = usable && (problem_.transposed || can_stream(bands::ordinary_band(axis), axis.in));
    }
    return usable;
  }

  [[nodiscard]] bool gathers_faster() const {
    return repays_gathering<Kind>(problem_, x_, plan_, room_, can_use_copy());
  }

  void launch_all(const conv_problem& summed, const window_shape& window, const void* weights) const {
    streamed_conv conv{};
    conv.x = x_;
    conv.window = window;
    conv.form = plan_.form;
    conv.blocks = divider(room_.multiprocessors);
    conv.in_channels = static_cast<int>(summed.in_channels);
    conv.out_channels = static_cast<int>(summed.out_channels);
    conv.lines = divider(lines_of<T>(summed));
    conv.channels_inner = channels_inner_;
    for (int i = 0; i < spatial_axes; ++i) {
      conv.out[i] = static_cast<int>(summed.axes[i].out);
      conv.kernel[i] = static_cast<int>(summed.axes[i].kernel);
    }
    for (std::size_t first = 0; first < plan_.products.size(); first += streamed_conv::max_products) {
      conv.product_count =
          static_cast<int>(lesser<std::size_t>(plan_.products.size() - first, streamed_conv::max_products));
      int column_tiles = 0;
      int rows = 0;
      for (int i = 0; i < conv.product_count; ++i) {
        streamed_product& product = conv.products[i] = plan_.products[first + static_cast<std::size_t>(i)];
        product.first_column_tile = std::exchange(column_tiles, column_tiles + product.column_tiles);
        product.vectors = allows_runs(product);
        rows = greater(rows, product.rows);
        conv.weights[i] = map_of_weights(summed, weights, product.bits);
        if (window.size != 0) continue;
        conv.inputs[i] = tensor_map::of_pixels<Kind>(op_, x_, summed.input_shape(), product.axes, product.tile_rows);
      }
      conv.column_tiles = divider(column_tiles);
      conv.row_tiles = divider(divide_up(rows, conv.form.rows));
      launch_in_parts(conv, summed.groups * column_tiles * conv.row_tiles.divisor());
    }
  }

  void launch_in_parts(streamed_conv& conv, std::int64_t tiles) const {
    const int parts = parts_for<Kind>(plan_, tiles, room_, conv.window.size != 0);
    conv.parts = divider(parts);
    conv.tiles = static_cast<std::uint32_t>(tiles * parts);
    // Blocks that start early land in any order. Narrow tiles that share their rows need to be neighbours.
    const bool starts_early = conv.form.columns > block_columns || conv.products[0].column_tiles == 1 || parts > 1;
    const std::int64_t blocks = parts > 1 ? conv.tiles : lesser<std::int64_t>(tiles, room_.multiprocessors);
    launch(op_, device_, kernel_, {blocks, ring_threads, streamed_conv_bytes, starts_early, parts}, conv, results_);
  }

  /// Whether each four neighbouring results of a product are whole, and aligned in every tensor.
  [[nodiscard]] bool allows_runs(const streamed_product& product) const {
    if (channels_inner_) return problem_.out_channels % 4 == 0 && results_.allows_runs_along(channel_axis);
    const band& axis = product.axes[0];
    const bool adjacent = axis.out_step == 1 << product.bits.wide && (axis.out_step == 1 || axis.phase_step == 1);
    return adjacent && (axis.out_first | problem_.axes[0].out | axis.positions * axis.out_step) % 4 == 0 &&
           results_.allows_runs_along(0);
  }

  [[nodiscard]] tensor_map map_of_weights(const conv_problem& summed, const void* weights,
                                          const column_bits& bits) const {
    const int near = 1 << bits.near_channel;
    const std::int64_t units = units_of<T>(summed.in_channels);
    const std::int64_t unit = summed.out_channels * cell_bytes;
    return tensor_map::of_cells(
        op_, weights,
        {near, summed.groups * summed.taps(), divide_up(summed.out_channels, near), 1 << bits.high, units},
        {units * unit, std::int64_t{near} * cell_bytes, summed.axes[0].kernel * units * unit, unit},
        {near, 1 << bits.wide, 1 << bits.far_channel, 1 << bits.high, line_units});
  }

  const char* op_;
  const gpu& device_;
  const conv_problem& problem_;
  const conv_tensor<T>& input_;
  const Finisher& results_;
  bool channels_inner_;
  cell_source x_;
  std::int64_t spare_bytes_;  // for a copy of the input
  // Taken once: in a program with files for both sm_90 and sm_90a, each function may name another copy.
  decltype(&streamed_conv_kernel<Kind, Finisher>) kernel_ = &streamed_conv_kernel<Kind, Finisher>;
  stream_room room_;
  conv_streaming plan_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
