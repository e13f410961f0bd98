// The convolution kernel for wide layers on Hopper. A block stays on each multiprocessor, and its next tile arrives
// while it writes the last.
#pragma once

#include "tenweld/gpu/conv/hopper/choice.hpp"
#include "tenweld/gpu/conv/hopper/gatherer.hpp"
#include "tenweld/gpu/conv/hopper/writer.hpp"
#include "tenweld/gpu/conv/repack.hpp"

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
    stage_ring::run(ring_memory, conv.form.stage_bytes(), gathers ? filling_warps : 1, fill, [&](stage_ring& ring) {
      std::byte* const own = ring_memory + stage_ring::bytes + warp_index() * sum_block_bytes;
      streamed_tile::for_each(conv, [&](const streamed_tile& tile) {
        streamed_sums<Kind> sums;
        sums.compute(ring, tile);
        block_writer<Finisher>(tile, results, own).write(sums);
      });
    });
  }
}

/// Whether each four neighbouring results of a product are whole, and aligned in every tensor.
template <class Finisher>
bool allows_runs(const streamed_conv& conv, const streamed_product& product, const Finisher& results) {
  if (conv.channels_inner) return conv.out_channels % 4 == 0 && results.allows_runs_along(channel_axis);
  const band& axis = product.axes[0];
  const bool adjacent = axis.out_step == 1 << product.bits.wide && (axis.out_step == 1 || axis.phase_step == 1);
  return adjacent && (axis.out_first | conv.out[0] | axis.positions * axis.out_step) % 4 == 0 &&
         results.allows_runs_along(0);
}

/// Cells past the end of the weights that a tile may read, for columns that do not exist.
inline std::int64_t weight_slack(const conv_problem& problem) {
  return may_stream(problem) ? -problem.out_channels & (block_columns - 1) : 0;
}

inline tensor_map map_of_weights(const char* op, const void* weights, const conv_problem& problem, std::int64_t units,
                                 const column_bits& bits) {
  const int near = 1 << bits.near_channel;
  const std::int64_t unit = problem.out_channels * cell_bytes;
  return tensor_map::of_cells(
      op, weights,
      {near, problem.groups * problem.taps(), divide_up(problem.out_channels, near), 1 << bits.high, units},
      {units * unit, std::int64_t{near} * cell_bytes, problem.axes[0].kernel * units * unit, unit},
      {near, 1 << bits.wide, 1 << bits.far_channel, 1 << bits.high, line_units});
}

/// `plan` is for `problem`. If the `window` has a size, that is the convolution over the windows of `x`.
template <class Kind, class Finisher>
void launch_streamed(const char* op, const gpu& device, const conv_problem& problem, const conv_streaming& plan,
                     const cell_source& x, const window_shape& window, const void* weights, std::int64_t spare_bytes,
                     const Finisher& results) {
  using T = typename Kind::element;
  constexpr int part_bytes = summing_warps * sum_block_bytes;
  const int multiprocessors = multiprocessor_count(op, device);
  streamed_conv conv{};
  conv.x = x;

  conv.window = window;
  conv.form = plan.form;
  conv.in_channels = static_cast<int>(problem.in_channels);
  conv.out_channels = static_cast<int>(problem.out_channels);
  conv.lines = lines_of<T>(problem);
  conv.channels_inner = has_channels_innermost(results.tensors[0].strides);
  for (int i = 0; i < spatial_axes; ++i) {
    conv.out[i] = static_cast<int>(problem.axes[i].out);
    conv.kernel[i] = static_cast<int>(problem.axes[i].kernel);
  }
  for (std::size_t first = 0; first < plan.products.size(); first += streamed_conv::max_products) {
    conv.product_count =
        static_cast<int>(lesser<std::size_t>(plan.products.size() - first, streamed_conv::max_products));
    int column_tiles = 0;
    int rows = 0;
    for (int i = 0; i < conv.product_count; ++i) {
      streamed_product& product = conv.products[i] = plan.products[first + static_cast<std::size_t>(i)];
      product.first_column_tile = std::exchange(column_tiles, column_tiles + product.column_tiles);
      product.vectors = allows_runs(conv, product, results);
      rows = greater(rows, product.rows);
      conv.weights[i] = map_of_weights(op, weights, problem, units_of<T>(problem.in_channels), product.bits);
      if (window.size == 0)
        conv.inputs[i] = tensor_map::of_pixels<Kind>(op, x, problem.input_shape(), product.axes, conv.form.rows);
    }
    conv.column_tiles = divider(column_tiles);
    conv.row_tiles = divider(divide_up(rows, conv.form.rows));
    const std::int64_t tiles = problem.groups * column_tiles * conv.row_tiles.divisor();
    conv.part_lines = divide_up(conv.lines, parts_for(plan, tiles, multiprocessors, spare_bytes / part_bytes));
    const int parts = divide_up(conv.lines, conv.part_lines);
    const auto memory = allocate(device, static_cast<std::size_t>(parts > 1 ? tiles * parts * part_bytes : 0));
    conv.parts = divider(parts);
    conv.part_sums = memory ? static_cast<float4*>(memory->data()) : nullptr;
    conv.blocks = divider(multiprocessors);
    for (const bool joins : {false, true}) {
      if (joins && parts == 1) break;
      conv.joins = joins;
      conv.tiles = static_cast<std::uint32_t>(joins ? tiles : tiles * parts);
      launch(op, device, &streamed_conv_kernel<Kind, Finisher>,
             {lesser<std::int64_t>(conv.tiles, multiprocessors), ring_threads, streamed_conv_bytes}, conv, results);
    }
  }
}

/// Has no products unless the device runs this kernel, and that is faster than the portable one.
template <class Kind, class Finisher>
conv_streaming plan_streaming(const char* op, const gpu& device, const conv_problem& problem, const Finisher& results) {
  if (!may_stream(problem) || !runs_on_hopper(op, &streamed_conv_kernel<Kind, Finisher>)) return {};
  const int multiprocessors = multiprocessor_count(op, device);
  const bool channels_inner = has_channels_innermost(results.tensors[0].strides);
  conv_streaming plan = conv_streaming::fastest(problem, lines_of<typename Kind::element>(problem), channels_inner,
                                                rates_of<Kind>(multiprocessors));
  // Tiles that all run at once may as well be nearly empty.
  if (plan.tiles > multiprocessors && !fills_tiles<Kind>(problem, plan.summing_cycles)) plan.products.clear();
  // Results that straddle sectors are written faster in the portable kernel's longer lines.
  const bool ragged = channels_inner && problem.out_channels % 4 != 0;
  if (ragged && plan.tiles > multiprocessors && plan.summing_cycles < plan.tiles * gpu_tuning::stream_ragged_cycles)
    plan.products.clear();
  return plan;
}

/// Queues a piece whose weights are in cells, or returns false if another kernel should. `spare_bytes` may go to a copy
/// of the input.
template <class Kind, class Finisher, class T>
bool try_streaming(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& input,
                   const void* weights, std::int64_t spare_bytes, const Finisher& results) {
  const conv_problem& problem = piece.problem;
  const device_scope scope(op, device);
  const conv_streaming plan = plan_streaming<Kind>(op, device, problem, results);
  if (plan.products.empty()) return false;
  cell_source x = cell_source::of(input, piece.in_start, problem.in_channels);
  // Where each product has one tap, a window is a pixel.
  conv_problem by_pixel = problem;
  for (conv_axis& axis : by_pixel.axes) axis.kernel = 1;
  if (!has_map(x) && plan.has_single_taps() && window_shape::suits(by_pixel, input) &&
      repays_gathering<T>(problem, x, plan, multiprocessor_count(op, device))) {
    launch_streamed<Kind>(op, device, problem, plan, x, window_shape::of(by_pixel, x), weights, spare_bytes, results);
    return true;
  }
  // A line must not run into the next group.
  if (problem.groups > 1 && problem.in_channels % (line_units * cell_length<T>) != 0) return false;
  const bool copies = !has_map(x) && repays_copy(problem, element_count(problem.input_shape()));
  const storage_ptr<gpu> copy =
      copies ? copy_into_cells<T>(op, device, x, problem.input_shape(), spare_bytes) : nullptr;
  if (has_map(x)) launch_streamed<Kind>(op, device, problem, plan, x, {}, weights, spare_bytes, results);
  return has_map(x);
}

/// Likewise for an ordinary convolution over its windows, which need the weights in a form of their own.
template <class Kind, class Finisher, class T>
bool try_streaming_windows(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& input,
                           conv_weights<T> w, const Finisher& results) {
  const conv_problem& problem = piece.problem;
  const cell_source x = cell_source::of(input, piece.in_start, problem.in_channels);
  const bool is_thin = !may_stream(problem);
  if (problem.transposed || (has_map(x) && !is_thin) || !window_shape::suits(problem, input) ||
      !merge_taps_into_channels(problem, w))
    return false;
  const conv_problem summed = over_windows(problem);
  const repacking order = weight_cells(summed, w);
  const std::int64_t cells = order.size() + weight_slack(summed);
  const std::int64_t spare_bytes = problem.element_total() * std::int64_t{sizeof(T)} - cells * cell_bytes;
  if (spare_bytes <= 0 || cells > max_kernel_steps) return false;
  const device_scope scope(op, device);
  const conv_streaming plan = plan_streaming<Kind>(op, device, summed, results);
  if (plan.products.empty() || !(is_thin ? repays_thin_windows<T>(problem) && window_shape::repays(problem, input)
                                         : repays_gathering<T>(problem, x, plan, multiprocessor_count(op, device))))
    return false;
  const auto weights = repack<cell_length<T>>(op, device, w.data, order, weight_slack(summed));
  launch_streamed<Kind>(op, device, summed, plan, x, window_shape::of(problem, x), weights->data(), spare_bytes,
                        results);
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
