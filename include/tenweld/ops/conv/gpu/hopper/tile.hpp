// Which part of a streamed convolution a tile is, and how its stages are filled. See ops/conv/plan/streams.hpp for the
// terms.
#pragma once

#include "tenweld/ops/conv/gpu/hopper/ring.hpp"
#include "tenweld/ops/conv/gpu/windows.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

/// One launch. Tiles are numbered by part, then columns, then rows, then group, and blocks take them in turn.
struct streamed_conv {
  static constexpr int max_products = 4;

  tensor_map inputs[max_products];
  tensor_map weights[max_products];  ///< as [unit][phase on axis 1][far channel][tap][near channel]
  streamed_product products[max_products];
  cell_source x;
  window_shape window;  ///< if it has a size, `x` is gathered and has no maps
  int product_count;
  tile_form form;
  divider column_tiles;  ///< of all the products
  divider row_tiles;     ///< of the longest
  divider blocks;
  /// If the tiles are too few for the device, a cluster of blocks sums each in parts, each of some of the stages. A
  /// block then has only one tile.
  divider parts;
  divider lines;  ///< of a tap
  std::uint32_t tiles;
  int out[spatial_axes];
  int kernel[spatial_axes];
  int in_channels;
  int out_channels;
  bool channels_inner;
};

struct streamed_tile {
  const streamed_conv& conv;
  std::uint32_t first_stage = 0;  ///< stages go through the lines of each tap in turn
  int stage_count = 0;
  int product_index = 0;
  int group = 0;
  int first_row = 0;
  int first_channel = 0;  ///< within the group
  int first_phase[spatial_axes] = {};

  /// Calls `visit(tile)` for those of this block.
  template <class Visit>
  TENWELD_DEVICE static void for_each(const streamed_conv& conv, const Visit& visit) {
#pragma unroll 1
    for (std::uint32_t index = blockIdx.x; index < conv.tiles; index += gridDim.x) {
      const streamed_tile tile(conv, index);
      if (tile.has_row(0)) visit(tile);
    }
  }

  [[nodiscard]] TENWELD_DEVICE const streamed_product& product() const { return conv.products[product_index]; }
  [[nodiscard]] TENWELD_DEVICE bool has_row(int row) const {
    return row < lesser(product().tile_rows, product().rows - first_row);
  }
  [[nodiscard]] TENWELD_DEVICE int first_line() const {
    std::uint32_t stage = first_stage;
    return static_cast<int>(conv.lines.split(stage));
  }

  /// Of a row's first tap, but for the channel.
  TENWELD_DEVICE void locate_input(int row, int (&at)[conv_rank]) const {
    auto rest = static_cast<std::uint32_t>(row);
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const band& axis = product().axes[i];
      at[i] = axis.in_first + static_cast<int>(product().positions[i].split(rest)) * axis.in_step;
    }
    at[batch_axis] = static_cast<int>(rest);
  }

  /// A stage has a line for each row, and then the weights as [unit][column].
  TENWELD_DEVICE void copy_weights(const copy_target& stage, const int (&taps)[spatial_axes], int line) const {
    int tap = group;
#pragma unroll
    for (int i = spatial_axes - 1; i >= 0; --i) {
      const band& axis = product().axes[i];
      tap = tap * conv.kernel[i] + axis.kernel_first + taps[i] * axis.kernel_step + first_phase[i];
    }
    conv.weights[product_index].copy_cells(
        stage.after(conv.form.rows * line_bytes),
        {0, tap, first_channel >> product().bits.near_channel, 0, line * line_units});
  }

  /// One thread calls it.
  template <class T>
  TENWELD_DEVICE void copy_stages(stage_ring& ring) const {
    const streamed_product& own = product();
    int at[conv_rank];
    locate_input(first_row, at);
    int taps[spatial_axes] = {};
    const auto lines = static_cast<int>(conv.lines.divisor());
    const int end = static_cast<int>(first_stage) + stage_count;
#pragma unroll 1
    for (int before = 0; before < end; before += lines) {
      const int offsets[] = {taps[0] * own.axes[0].tap_step, taps[1] * own.axes[1].tap_step,
                             taps[2] * own.axes[2].tap_step};
      const int end_line = lesser(end - before, lines);
#pragma unroll 1
      for (int line = greater(static_cast<int>(first_stage) - before, 0); line < end_line; ++line) {
        const copy_target stage = ring.claim();
        stage_ring::hand_over(stage, (own.tile_rows + conv.form.columns) * line_bytes);
        at[channel_axis] = group * conv.in_channels + line * line_units * cell_length<T>;
        conv.inputs[product_index].copy_pixels(stage, at, offsets);
        copy_weights(stage, taps, line);
      }
#pragma unroll
      for (int i = 0; i < spatial_axes; ++i) {
        if (++taps[i] < own.axes[i].taps) break;
        taps[i] = 0;
      }
    }
  }

 private:
  TENWELD_DEVICE streamed_tile(const streamed_conv& whole, std::uint32_t index) : conv(whole) {
    const std::uint32_t part = conv.parts.split(index);
    // Products differ in length, so each round shifts them among the blocks.
    std::uint32_t rest = conv.column_tiles.quotient(index);
    std::uint32_t shifted_index = index + conv.blocks.quotient(rest * conv.column_tiles.divisor());
    std::uint32_t column_tile = conv.column_tiles.split(shifted_index);
    const std::uint32_t row_tile = conv.row_tiles.split(rest);
    group = static_cast<int>(rest);
    product_index = conv.product_count - 1;
    while (static_cast<int>(column_tile) < product().first_column_tile) --product_index;
    first_row = static_cast<int>(row_tile) * product().tile_rows;
    column_tile -= static_cast<std::uint32_t>(product().first_column_tile);
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      first_phase[i] = static_cast<int>(product().phase_tiles[i].split(column_tile)) << product().bits.of_phase(i);
    }
    first_channel = static_cast<int>(column_tile) << product().bits.of_channel();
    const std::uint32_t stages = static_cast<std::uint32_t>(product().taps) * conv.lines.divisor();
    first_stage = conv.parts.quotient(part * stages);
    stage_count = static_cast<int>(conv.parts.quotient((part + 1) * stages) - first_stage);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
