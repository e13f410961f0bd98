// Which part of a convolution a block computes. See ops/conv/plan/multistage_tiling.hpp for the terms.
#pragma once

#include "tenweld/gemm/gpu/activation.hpp"
#include "tenweld/ops/conv/gpu/im2col.hpp"
#include "tenweld/ops/conv/plan/multistage_tiling.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// One launch. Blocks are numbered by K split, then column tile, then box, then group.
struct multistage_conv {
  multistage_gemm gemms[max_launch_gemms];
  int gemm_count;
  divider splits;        ///< of K; each has a batch of outputs of its own
  divider column_tiles;  ///< of all the GEMMs
  divider box[spatial_axes + 1];
  divider grid[spatial_axes + 1];
  int in[spatial_axes];
  int out[spatial_axes];
  int kernel[spatial_axes];
  int batch;
  int out_channels;
  int chunks;  ///< an even number
  bool channels_inner;
  bool tf32x3;
  activation on_input;
  chunk_source x;
  im2col_layout im2col;
  const std::byte* weights;  ///< chunks, as [group][tap][chunk][output channel]
};

/// The spatial axes and the batch for a row; the phases and the channel for a column.
struct tile_place {
  int at[spatial_axes + 1];
  bool exists;
};

/// What every stage needs to know of its GEMM, in registers.
struct stage_layout {
  int bytes;
  int patch_start;
  int patch_pixels;
  int chunk_bits;
  int weights_pitch;  ///< from one chunk to the next, in bytes

  TENWELD_DEVICE explicit stage_layout(const multistage_gemm& gemm)
      : bytes(kept(gemm.stage_bytes)),
        patch_start(kept(gemm.patch_start)),
        patch_pixels(kept(gemm.patch_pixels)),
        chunk_bits(kept(gemm.chunk_bits)),
        weights_pitch(kept(gemm.padded_columns() * chunk_bytes)) {}
};

struct conv_tile {
  const multistage_conv& conv;
  const multistage_gemm& gemm;
  std::uint32_t split;
  int group;
  int first_row[spatial_axes + 1];
  int first_column[spatial_axes + 1];

  TENWELD_DEVICE static conv_tile of_block(const multistage_conv& conv) {
    std::uint32_t rest = blockIdx.x;
    const std::uint32_t split = conv.splits.split(rest);
    std::uint32_t column_tile = conv.column_tiles.split(rest);
    int index = conv.gemm_count - 1;
    while (static_cast<int>(column_tile) < conv.gemms[index].first_column_tile) --index;
    conv_tile tile{conv, conv.gemms[index], split, 0, {}, {}};
#pragma unroll
    for (int i = 0; i <= spatial_axes; ++i) {
      tile.first_row[i] = static_cast<int>(conv.grid[i].split(rest) * conv.box[i].divisor());
    }
    tile.group = static_cast<int>(rest);
    column_tile -= static_cast<std::uint32_t>(tile.gemm.first_column_tile);
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const tiled_phase_group& axis = tile.gemm.axes[i];
      tile.first_column[i] = static_cast<int>(axis.by_phase_tiles.split(column_tile)) * axis.tile_phases;
    }
    tile.first_column[spatial_axes] = static_cast<int>(column_tile) * tile.gemm.tile_channels;
    return tile;
  }

  /// Of this K split, or of the next.
  [[nodiscard]] TENWELD_DEVICE int first_stage(std::uint32_t later = 0) const {
    return static_cast<int>(
        conv.splits.quotient((split + later) * static_cast<std::uint32_t>(gemm.tap_groups * gemm.group_stages)));
  }

  /// Within the tile.
  [[nodiscard]] TENWELD_DEVICE tile_place row(int index) const {
    auto rest = static_cast<std::uint32_t>(index);
    tile_place place{};
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) place.at[i] = static_cast<int>(conv.box[i].split(rest));
    place.at[spatial_axes] = static_cast<int>(rest);
    place.exists =
        rest < conv.box[spatial_axes].divisor() && first_row[spatial_axes] + place.at[spatial_axes] < conv.batch;
    return place;
  }

  /// Within the tile. Columns follow the weights' memory.
  [[nodiscard]] TENWELD_DEVICE tile_place column(int index) const {
    auto rest = static_cast<std::uint32_t>(index);
    tile_place place{};
    place.at[spatial_axes] = static_cast<int>(gemm.by_tile_channels.split(rest));
    place.exists = index < gemm.columns && first_column[spatial_axes] + place.at[spatial_axes] < conv.out_channels;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      place.at[i] = static_cast<int>(gemm.axes[i].by_tile_phases.split(rest));
      place.exists &= first_column[i] + place.at[i] < gemm.axes[i].phases;
    }
    return place;
  }

  /// Where in the patch a row's first tap reads, in bytes and before swizzling.
  [[nodiscard]] TENWELD_DEVICE int patch_offset_of(int index) const {
    const tile_place place = row(index);
    int pixel = place.at[spatial_axes];
#pragma unroll
    for (int i = spatial_axes - 1; i >= 0; --i) {
      pixel = pixel * static_cast<int>(gemm.axes[i].patch.divisor()) + place.at[i];
    }
    return place.exists ? pixel * chunk_bytes << gemm.chunk_bits : 0;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
