// What the warp-specialised mainloop knows of a tile.
#pragma once

#include "tenweld/backend/gpu/ptx/wgmma.hpp"
#include "tenweld/gemm/gpu/sm90/layouts.hpp"
#include "tenweld/gemm/gpu/warp_mma.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

static_assert(tile_shape{consumer_warps * fragment_rows, fragment_columns}.fragments_per_warp() == 1);

/// What the mainloop asks of a scheduler's tile.
template <class Tile>
concept scheduled_tile = requires(const Tile& tile, std::byte* stage) {
  { tile.shape() } -> std::convertible_to<tile_shape>;
  { tile.stage_count } -> std::convertible_to<int>;
  { tile.has_row(0) } -> std::same_as<bool>;
  { tile.has_column(0) } -> std::same_as<bool>;  // or else its memory holds anything
  tile.prepare(stage);                           // all consumers call it on a full stage, before they multiply
};

/// Within the tile.
struct fragment_place {
  int row;
  int column;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
