// The thin kernel's arguments, and the places of its blocks and warps.
#pragma once

#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/gemm/chain.hpp"
#include "tenweld/ops/conv/plan/thin.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct thin_conv {
  thin_tiling tiling;
  chunk_source x;
  const std::byte* weights;  ///< of the tap that meets the first input
  std::int64_t tap_bytes;    ///< negative where the taps are reversed
  std::int64_t group_bytes;
  int out_channels;
  int tile_columns;
  bool channels_inner;  ///< of the output
  activation on_input;
  // Where the even and the odd places of a quad find their inputs at the first tap, and how far each tap is from the
  // next.
  int2 first_places[2];
  int2 moves[most_thin_taps][2];
};

/// Where a block's box starts.
struct thin_tile {
  int first_column;
  int group;
  int at[spatial_axes];
  int sample;

  TENWELD_DEVICE explicit thin_tile(const thin_conv& conv) {
    const thin_tiling& tiling = conv.tiling;
    std::uint32_t rest = blockIdx.x;
    const auto next = [&](const divider& extent) { return static_cast<int>(extent.split(rest)); };
    first_column = next(tiling.column_tiles) * conv.tile_columns;
    at[0] = next(tiling.boxes[0]) * quad_length << tiling.width_bits;
    at[1] = next(tiling.boxes[1]) * tiling.height;
    at[2] = next(tiling.boxes[2]);
    group = next(tiling.groups);
    sample = static_cast<int>(rest);
  }
};

/// The chunks and the tap of axis 2 that a stage has.
struct thin_stage {
  int first_chunk;
  int chunks;
  int plane;

  TENWELD_DEVICE thin_stage(const thin_tiling& tiling, std::uint32_t index)
      : first_chunk(static_cast<int>(tiling.slices.split(index)) * tiling.stage_chunks),
        chunks(lesser(tiling.stage_chunks, tiling.chunks - first_chunk)),
        plane(static_cast<int>(index)) {}
};

/// A warp has 16 quads of the box and 32 columns. Row 8i + g of its accumulator is place i % 4 of quad 8 (i / 4) + g.
class thin_warp {
 public:
  TENWELD_DEVICE explicit thin_warp(const thin_conv& conv) : conv_(conv) {}

  /// In the tile.
  [[nodiscard]] TENWELD_DEVICE int first_column() const {
    return (warp_index() & ((1 << across_bits()) - 1)) * thin_warp_tile.columns;
  }
  [[nodiscard]] TENWELD_DEVICE int first_quad() const {
    return (warp_index() >> across_bits()) * (thin_warp_tile.rows / quad_length);
  }
  [[nodiscard]] TENWELD_DEVICE int row_of(int quad) const { return quad >> conv_.tiling.width_bits; }
  [[nodiscard]] TENWELD_DEVICE int place_in_row(int quad) const { return quad & ((1 << conv_.tiling.width_bits) - 1); }

 private:
  [[nodiscard]] TENWELD_DEVICE int across_bits() const {
    return log2_above(conv_.tile_columns / thin_warp_tile.columns);
  }

  const thin_conv& conv_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
