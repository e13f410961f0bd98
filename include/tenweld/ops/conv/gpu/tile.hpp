// Which part of a convolution a block computes. See ops/conv/plan/tiles.hpp for the terms.
#pragma once

#include "tenweld/ops/conv/gpu/windows.hpp"
#include "tenweld/ops/conv/plan/tiles.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

/// One launch. Blocks are numbered by column tile, then box, then group.
struct tiled_conv {
  static constexpr int max_products = 4;

  conv_product products[max_products];
  int product_count;
  divider column_tiles;  ///< of all the products
  divider box[spatial_axes + 1];
  divider grid[spatial_axes + 1];
  int in[spatial_axes];
  int out[spatial_axes];
  int kernel[spatial_axes];
  int batch;
  int out_channels;
  int units;  ///< an even number
  bool channels_inner;
  cell_source x;
  window_shape window;
  const std::byte* weights;  ///< cells, as [group][tap][unit][output channel]
};

/// The spatial axes and the batch for a row; the phases and the channel for a column.
struct tile_place {
  int at[spatial_axes + 1];
  bool exists;
};

/// What every stage needs to know of its product, in registers.
struct stage_layout {
  int bytes;
  int patch_start;
  int patch_pixels;
  int unit_bits;
  int weights_pitch;  ///< from one unit to the next, in bytes

  TENWELD_DEVICE explicit stage_layout(const conv_product& product)
      : bytes(kept(product.stage_bytes)),
        patch_start(kept(product.patch_start)),
        patch_pixels(kept(product.patch_pixels)),
        unit_bits(kept(product.unit_bits)),
        weights_pitch(kept(product.padded_columns() * cell_bytes)) {}
};

struct conv_tile {
  const tiled_conv& conv;
  const conv_product& product;
  int group;
  int first_row[spatial_axes + 1];
  int first_column[spatial_axes + 1];

  TENWELD_DEVICE static conv_tile of_block(const tiled_conv& conv) {
    std::uint32_t rest = blockIdx.x;
    std::uint32_t column_tile = conv.column_tiles.split(rest);
    int index = conv.product_count - 1;
    while (static_cast<int>(column_tile) < conv.products[index].first_column_tile) --index;
    conv_tile tile{conv, conv.products[index], 0, {}, {}};
#pragma unroll
    for (int i = 0; i <= spatial_axes; ++i) {
      tile.first_row[i] = static_cast<int>(conv.grid[i].split(rest) * conv.box[i].divisor());
    }
    tile.group = static_cast<int>(rest);
    column_tile -= static_cast<std::uint32_t>(tile.product.first_column_tile);
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const tiled_band& axis = tile.product.axes[i];
      tile.first_column[i] = static_cast<int>(axis.by_phase_tiles.split(column_tile)) * axis.tile_phases;
    }
    tile.first_column[spatial_axes] = static_cast<int>(column_tile) * tile.product.tile_channels;
    return tile;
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
    place.at[spatial_axes] = static_cast<int>(product.by_tile_channels.split(rest));
    place.exists = index < product.columns && first_column[spatial_axes] + place.at[spatial_axes] < conv.out_channels;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      place.at[i] = static_cast<int>(product.axes[i].by_tile_phases.split(rest));
      place.exists &= first_column[i] + place.at[i] < product.axes[i].phases;
    }
    return place;
  }

  /// Where in the patch a row's first tap reads, in bytes and before shuffling.
  [[nodiscard]] TENWELD_DEVICE int patch_offset_of(int index) const {
    const tile_place place = row(index);
    int pixel = place.at[spatial_axes];
#pragma unroll
    for (int i = spatial_axes - 1; i >= 0; --i) {
      pixel = pixel * static_cast<int>(product.axes[i].patch.divisor()) + place.at[i];
    }
    return place.exists ? pixel * cell_bytes << product.unit_bits : 0;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
