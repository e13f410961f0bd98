// The convolution kernel for wide layers on Hopper. A block stays on each multiprocessor, and its next tile arrives
// while it writes the last.
#pragma once

#include "tenweld/gpu/conv/hopper/choice.hpp"
#include "tenweld/gpu/conv/hopper/writer.hpp"
#include "tenweld/gpu/conv/repack.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int streamed_conv_bytes = stage_ring::bytes + summing_warps * sum_block_bytes;

template <class Kind, class Finisher>
__global__ void __launch_bounds__(ring_thread_bound, 1)
    streamed_conv_kernel([[maybe_unused]] const __grid_constant__ streamed_conv conv,
                         [[maybe_unused]] const __grid_constant__ Finisher results) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(1024) std::byte ring_memory[];
    const auto fill = [&](stage_ring& ring) {
      if (lane_index() != 0) return;
      streamed_tile::for_each(conv, [&](const streamed_tile& tile) { tile.fill_stages<typename Kind::element>(ring); });
    };
    stage_ring::run(ring_memory, conv.form.stage_bytes(), fill, [&](stage_ring& ring) {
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

/// Queues a piece whose weights are in cells, or returns false if the portable kernel should. `spare_bytes` may go to a
/// copy of the input.
template <class Kind, class Finisher>
bool try_streaming(const char* op, const gpu& device, const conv_problem& problem, cell_source x, const void* weights,
                   std::int64_t spare_bytes, const Finisher& results) {
  using T = typename Kind::element;
  constexpr std::int64_t line_length = line_units * cell_length<T>;

  if (!may_stream(problem) || (problem.groups > 1 && problem.in_channels % line_length != 0)) return false;
  if (!has_map(x) && !repays_copy(problem, element_count(problem.input_shape()))) return false;
  const device_scope scope(op, device);
  if (!runs_on_hopper(op, &streamed_conv_kernel<Kind, Finisher>)) return false;

  streamed_conv conv{};
  conv.in_channels = static_cast<int>(problem.in_channels);
  conv.out_channels = static_cast<int>(problem.out_channels);
  conv.lines = static_cast<int>(divide_up(problem.in_channels, line_length));
  conv.channels_inner = has_channels_innermost(results.tensors[0].strides);
  for (int i = 0; i < spatial_axes; ++i) {
    conv.out[i] = static_cast<int>(problem.axes[i].out);
    conv.kernel[i] = static_cast<int>(problem.axes[i].kernel);
  }
  const int multiprocessors = multiprocessor_count(op, device);
  const conv_streaming plan =
      conv_streaming::fastest(problem, conv.lines, conv.channels_inner, rates_of<Kind>(multiprocessors));
  // Tiles that all run at once may as well be nearly empty.
  if (plan.products.empty() || !(plan.tiles <= multiprocessors || fills_tiles<Kind>(problem, plan.summing_cycles)))
    return false;
  const storage_ptr<gpu> copy =
      has_map(x) ? nullptr : copy_into_cells<T>(op, device, x, problem.input_shape(), spare_bytes);
  if (!has_map(x)) return false;

  conv.form = plan.form;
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
      conv.inputs[i] = tensor_map::of_pixels<Kind>(op, x, problem.input_shape(), product.axes, conv.form.rows);
      conv.weights[i] = map_of_weights(op, weights, problem, units_of<T>(problem.in_channels), product.bits);
    }
    conv.column_tiles = divider(column_tiles);
    conv.row_tiles = divider(divide_up(rows, conv.form.rows));
    conv.tiles = static_cast<std::uint32_t>(problem.groups * column_tiles) * conv.row_tiles.divisor();
    conv.blocks = divider(lesser<std::int64_t>(conv.tiles, multiprocessors));
    launch(op, device, &streamed_conv_kernel<Kind, Finisher>,
           {conv.blocks.divisor(), ring_threads, streamed_conv_bytes}, conv, results);
  }
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
