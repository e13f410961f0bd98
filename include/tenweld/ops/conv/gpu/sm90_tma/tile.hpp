// Which part of a convolution on the warp-specialised kernel a tile is, and how its stages are filled. See
// ops/conv/plan/tma_tiling.hpp for the terms.
#pragma once

#include "tenweld/gemm/gpu/sm90/writer.hpp"
#include "tenweld/ops/conv/gpu/im2col.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/maps.hpp"
#include "tenweld/ops/conv/plan/tma_tiling.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// One launch. Tiles are numbered by split, then columns, then rows, then group, and blocks take them in turn.
struct tma_conv {
  CUtensorMap inputs[max_launch_gemms];
  CUtensorMap weights[max_launch_gemms];  ///< as [chunk][phase on axis 1][far channel][tap][near channel]
  tma_gemm gemms[max_launch_gemms];
  chunk_source x;
  im2col_layout im2col;  ///< if it has a size, `x` is gathered and has no maps
  int gemm_count;
  tile_shape tile;
  divider column_tiles;  ///< of all the GEMMs
  divider row_tiles;     ///< of the longest
  divider blocks;
  divider splits;          ///< of K
  divider cluster_blocks;  ///< that add up their K splits; with several, a block has only one tile
  divider k_blocks;        ///< of a tap
  std::uint32_t tiles;
  int in[spatial_axes];
  int out[spatial_axes];
  int kernel[spatial_axes];
  int in_channels;
  int out_channels;
  int split_batches;  ///< from one K split's outputs to the next's, if they are partial sums in global memory
  // For cp.async, which has no maps:
  const std::byte* weight_chunks;
  int chunks;  ///< of a tap's weights for each output channel
  int ring_bytes;
  bool channels_inner;
  bool tf32x3;
};

/// From a tile's first column to another.
struct tile_column {
  std::uint32_t channel;
  std::uint32_t wide;  ///< the phase on axis 0
  std::uint32_t high;

  TENWELD_DEVICE static tile_column of(int column, const column_bits& bits) {
    auto rest = static_cast<std::uint32_t>(column);
    const auto take = [&](int count) {
      const std::uint32_t taken = rest & ((1U << count) - 1);
      rest >>= count;
      return taken;
    };
    const std::uint32_t near_channel = take(bits.near_channel);
    const std::uint32_t wide = take(bits.wide);
    const std::uint32_t channel = take(bits.far_channel) << bits.near_channel | near_channel;
    return {channel, wide, rest};
  }
};

struct tma_tile {
  const tma_conv& conv;
  std::uint32_t first_stage = 0;  ///< stages go through the K blocks of each tap in turn
  int stage_count = 0;
  int split = 0;
  int gemm_index = 0;
  int group = 0;
  int first_row = 0;
  int first_channel = 0;  ///< within the group
  int first_phase[spatial_axes] = {};

  /// Calls `visit(tile)` for those of this block.
  template <class Visit>
  TENWELD_DEVICE static void for_each(const tma_conv& conv, const Visit& visit) {
#pragma unroll 1
    for (std::uint32_t index = blockIdx.x; index < conv.tiles; index += gridDim.x) {
      const tma_tile tile(conv, index);
      if (tile.has_row(0)) visit(tile);
    }
  }

  [[nodiscard]] TENWELD_DEVICE const tma_gemm& gemm() const { return conv.gemms[gemm_index]; }
  [[nodiscard]] TENWELD_DEVICE const tile_shape& shape() const { return conv.tile; }
  [[nodiscard]] TENWELD_DEVICE static bool has_column(int /*column*/) { return true; }
  [[nodiscard]] TENWELD_DEVICE int depth() const { return conv.in_channels; }
  [[nodiscard]] TENWELD_DEVICE bool is_tf32x3() const { return conv.tf32x3; }
  TENWELD_DEVICE void prepare(std::byte* /*stage*/) const {}
  [[nodiscard]] TENWELD_DEVICE bool has_row(int row) const {
    return row < lesser(gemm().tile_rows, gemm().rows - first_row);
  }
  [[nodiscard]] TENWELD_DEVICE int first_k_block() const {
    std::uint32_t stage = first_stage;
    return static_cast<int>(conv.k_blocks.split(stage));
  }

  /// Of a row's first tap, but for the channel.
  TENWELD_DEVICE void locate_input(int row, int (&at)[conv_rank]) const {
    auto rest = static_cast<std::uint32_t>(row);
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const phase_group& axis = gemm().axes[i];
      at[i] = axis.in_first + static_cast<int>(gemm().positions[i].split(rest)) * axis.in_step;
    }
    at[batch_axis] = static_cast<int>(rest);
  }

  /// Among the weights, at the first column.
  [[nodiscard]] TENWELD_DEVICE int weights_tap(const int (&taps)[spatial_axes]) const {
    int tap = group;
#pragma unroll
    for (int i = spatial_axes - 1; i >= 0; --i) {
      const phase_group& axis = gemm().axes[i];
      tap = tap * conv.kernel[i] + axis.kernel_first + taps[i] * axis.kernel_step + first_phase[i];
    }
    return tap;
  }

  /// Calls `visit(taps, first, end)` with the K blocks that each tap has among this tile's stages, which may be none.
  template <std::invocable<const int (&)[spatial_axes], int, int> Visit>
  TENWELD_DEVICE void for_each_tap(const Visit& visit) const {
    int taps[spatial_axes] = {};
    const auto k_blocks = static_cast<int>(conv.k_blocks.divisor());
    const int end = static_cast<int>(first_stage) + stage_count;
#pragma unroll 1
    for (int before = 0; before < end; before += k_blocks) {
      visit(taps, greater(static_cast<int>(first_stage) - before, 0), lesser(end - before, k_blocks));
#pragma unroll
      for (int i = 0; i < spatial_axes; ++i) {
        if (++taps[i] < gemm().axes[i].taps) break;
        taps[i] = 0;
      }
    }
  }

  /// A stage has a K block for each row, and then the weights as [chunk][column].
  TENWELD_DEVICE void copy_weights(const copy_target& stage, const int (&taps)[spatial_axes], int k_block) const {
    tma_load_tiled(stage.after(conv.tile.rows * swizzle_bytes), conv.weights[gemm_index],
                   {0, weights_tap(taps), first_channel >> gemm().bits.near_channel, 0, k_block * swizzle_chunks});
  }

  /// One thread calls it.
  template <class T>
  TENWELD_DEVICE void copy_stages(tma_pipeline& pipeline) const {
    const tma_gemm& own = gemm();
    int at[conv_rank];
    locate_input(first_row, at);
    for_each_tap([&](const int(&taps)[spatial_axes], int k_block, int end) {
      const int offsets[] = {taps[0] * own.axes[0].tap_step, taps[1] * own.axes[1].tap_step,
                             taps[2] * own.axes[2].tap_step};
#pragma unroll 1
      for (; k_block < end; ++k_block) {
        const copy_target stage = pipeline.producer_acquire();
        tma_pipeline::producer_commit(stage, (own.tile_rows + conv.tile.columns) * swizzle_bytes);
        at[channel_axis] = group * conv.in_channels + k_block * swizzle_chunks * chunk_length<T>;
        load_pixels(stage, conv.inputs[gemm_index], at, offsets);
        copy_weights(stage, taps, k_block);
      }
    });
  }

 private:
  TENWELD_DEVICE tma_tile(const tma_conv& whole, std::uint32_t index) : conv(whole) {
    const std::uint32_t k_split = conv.splits.split(index);
    split = static_cast<int>(k_split);
    // GEMMs differ in length, so each round shifts them among the blocks.
    std::uint32_t rest = conv.column_tiles.quotient(index);
    std::uint32_t shifted_index = index + conv.blocks.quotient(rest * conv.column_tiles.divisor());
    std::uint32_t column_tile = conv.column_tiles.split(shifted_index);
    const std::uint32_t row_tile = conv.row_tiles.split(rest);
    group = static_cast<int>(rest);
    gemm_index = conv.gemm_count - 1;
    while (static_cast<int>(column_tile) < gemm().first_column_tile) --gemm_index;
    first_row = static_cast<int>(row_tile) * gemm().tile_rows;
    column_tile -= static_cast<std::uint32_t>(gemm().first_column_tile);
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      first_phase[i] = static_cast<int>(gemm().phase_tiles[i].split(column_tile)) << gemm().bits.of_phase(i);
    }
    first_channel = static_cast<int>(column_tile) << gemm().bits.of_channel();
    const std::uint32_t stages = static_cast<std::uint32_t>(gemm().taps) * conv.k_blocks.divisor();
    first_stage = conv.splits.quotient(k_split * stages);
    stage_count = static_cast<int>(conv.splits.quotient((k_split + 1) * stages) - first_stage);
  }
};

/// A tile_output whose masks have a byte for each axis, with a bit for each phase: the column's own, and those that are
/// cropped in the row.
class tma_tile_output {
 public:
  TENWELD_DEVICE explicit tma_tile_output(const tma_tile& tile) : tile_(tile), bits_(tile.gemm().bits) {}

  [[nodiscard]] TENWELD_DEVICE bool has_channels_inner() const { return tile_.conv.channels_inner; }
  [[nodiscard]] TENWELD_DEVICE bool has_vecs() const { return tile_.gemm().has_vecs; }
  [[nodiscard]] TENWELD_DEVICE int fold_bits() const { return bits_.wide; }

  TENWELD_DEVICE std::uint32_t locate_row(int row, int (&at)[conv_rank]) const {
    const tma_gemm& gemm = tile_.gemm();
    auto rest = static_cast<std::uint32_t>(tile_.first_row + row);
    std::uint32_t mask = tile_.has_row(row) ? 0 : ~0U;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const phase_group& axis = gemm.axes[i];
      at[i] = axis.out_first + static_cast<int>(gemm.positions[i].split(rest)) * axis.out_step +
              tile_.first_phase[i] * axis.phase_step;
      const int phases = 1 << bits_.of_phase(i);
      if (at[i] >= 0 && at[i] + (phases - 1) * axis.phase_step < tile_.conv.out[i]) continue;
#pragma unroll 1
      for (int phase = 0; phase < phases; ++phase) {
        const int own = at[i] + phase * axis.phase_step;
        if (own < 0 || own >= tile_.conv.out[i]) mask |= 1U << (8 * i + phase);
      }
    }
    at[channel_axis] = tile_.group * tile_.conv.out_channels + tile_.first_channel;
    at[batch_axis] = static_cast<int>(rest) + tile_.split * tile_.conv.split_batches;
    return mask;
  }

  [[nodiscard]] TENWELD_DEVICE column_place locate_column(int column) const {
    const auto [channel, wide, high] = tile_column::of(column, bits_);
    const auto step = [&](int axis) { return static_cast<std::uint32_t>(tile_.gemm().axes[axis].phase_step); };
    return {channel,
            {wide * step(0), high * step(1)},
            1U << wide | 1U << (8 + high) | 1U << 16,
            tile_.conv.out_channels - tile_.first_channel - static_cast<int>(channel)};
  }

 private:
  const tma_tile& tile_;
  column_bits bits_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
