// The cost model of the sm_90a mainloop, in cycles of one multiprocessor.
#pragma once

#include <cstdint>

#include "tenweld/gemm/config.hpp"
#include "tenweld/gemm/tuning.hpp"

namespace tenweld::inline v1::detail {

/// How many products of a row's K block and a column's a multiprocessor does in a cycle.
inline int k_block_rate(const gemm_element& element) {
  return element.uses_tensor_cores() ? gpu_tuning::tma_wgmma_k_blocks : gpu_tuning::tma_fma_k_blocks;
}

struct tma_work {
  gemm_element element{};
  tile_shape tile{};
  std::int64_t tiles = 0;
  std::int64_t stages = 0;       ///< of all tiles
  int live_rows = highest<int>;  ///< with fewer than a tile has, FMA skips the rest
  int extra_stage_cycles = 0;

  /// Of all tiles, without their epilogues. A stage is bound by its operations or by its bytes.
  [[nodiscard]] std::int64_t mainloop_cycles() const {
    const int busy = greater(products() / k_block_rate(element), tile.stage_bytes() / gpu_tuning::tma_staged_bytes);
    return stages * (busy + extra_stage_cycles +
                     (element.uses_tensor_cores() ? gpu_tuning::tma_stage_cycles : gpu_tuning::tma_fma_stage_cycles));
  }

  /// Of K blocks in a stage. With FMA, a warp skips its fragments that have no rows, and four warps run at a time.
  [[nodiscard]] int products() const {
    if (element.uses_tensor_cores() || live_rows >= tile.rows) return tile.rows * tile.columns;
    const int fragments = lesser(1 << log2_above(divide_up(live_rows, fragment_rows)), tile.fragments_per_warp());
    const int warps = tile.columns / fragment_columns * divide_up(live_rows, fragment_rows * tile.fragments_per_warp());
    return fragments * divide_up(warps, 4) * 4 * fragment_rows * fragment_columns;
  }

  /// Until the last tile is written, if a cluster of `splits` blocks shares each.
  [[nodiscard]] std::int64_t cycles(const gpu_caps& caps, int splits = 1) const {
    const std::int64_t each =
        mainloop_cycles() / tiles + tile.rows * tile.columns / gpu_tuning::tma_results + gpu_tuning::tma_tile_cycles;
    const std::int64_t waves = divide_up(tiles * splits, caps.multiprocessors);
    return waves * each / splits + (splits > 1 ? tile.fragments_per_warp() * gpu_tuning::tma_reduction_cycles : 0);
  }

  /// The most K splits whose clusters all run at once.
  [[nodiscard]] int filling_splits(const gpu_caps& caps, std::int64_t launched_tiles) const {
    const std::int64_t filling =
        2 * launched_tiles > caps.multiprocessors
            ? 1
            : greater<std::int64_t>(caps.multiprocessors * gpu_tuning::tma_clustered_percent / 100 / launched_tiles, 2);
    return static_cast<int>(lesser<std::int64_t>(filling, most_splits(caps)));
  }

  [[nodiscard]] int most_splits(const gpu_caps& caps) const {
    return static_cast<int>(lesser<std::int64_t>(divide_up(stages, tiles), caps.cluster_blocks));
  }
};

/// Of a kernel of its own that copies so many bytes.
inline std::int64_t copy_cycles(std::int64_t bytes, const gpu_caps& caps) {
  return bytes / gpu_tuning::tma_copied_bytes / caps.multiprocessors + gpu_tuning::tma_launch_cycles;
}

}  // namespace tenweld::inline v1::detail
