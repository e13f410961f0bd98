// The cost model, in cycles of one multiprocessor.
#pragma once

#include <cmath>
#include <cstdint>

#include "tenweld/gemm/config.hpp"
#include "tenweld/gemm/tuning.hpp"

namespace tenweld::inline v1::detail {

/// What a launch does. It takes as long as its bytes or its blocks do, and longer where the two are close.
struct kernel_work {
  double bytes = 0;  ///< in the GPU's memory
  double blocks = 0;
  double resident = 1;  ///< blocks on a multiprocessor
  double busy = 0;      ///< the cycles for which a block keeps others from it
  double waiting = 0;   ///< the further ones, which others can fill

  [[nodiscard]] double cycles(const gpu_caps& caps) const {
    const double turns = std::ceil(blocks / caps.multiprocessors);
    const double alone = greater(turns / resident, 1.0) * (busy + waiting);
    return gpu_tuning::launch_cycles + overlapped(greater(alone, overlapped(turns * busy, alone - busy)),
                                                  bytes / gpu_tuning::moved_bytes / caps.multiprocessors);
  }

  /// The time of two things that share a multiprocessor, and mostly run side by side.
  static double overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }
};

/// A call that has the GPU to itself takes at least as long as the host needs to queue it. One in a graph, or behind
/// longer kernels, does not. Both must get one plan, since that decides the bits, so this is their mean.
inline double with_queueing(double cycles, int launches) {
  return (cycles + greater(cycles, gpu_tuning::queued_call_cycles + launches * gpu_tuning::queued_launch_cycles)) / 2;
}

struct tma_work {
  gemm_element element{};
  tile_shape tile{};
  std::int64_t tiles = 0;
  std::int64_t stages = 0;  ///< of all tiles
  int extra_stage_cycles = 0;

  /// Of all tiles, without their epilogues. A stage is bound by its operations or by its bytes.
  [[nodiscard]] std::int64_t mainloop_cycles(const gpu_caps& caps) const {
    const int form = caps.has_wgmma ? 0 : 1;
    const auto products = static_cast<int>(tile.rows * tile.columns /
                                           (element.tf32x3                ? gpu_tuning::tma_tf32x3_k_blocks[form]
                                            : element.uses_tensor_cores() ? gpu_tuning::tma_mma_k_blocks[form]
                                                                          : gpu_tuning::tma_fma_k_blocks));
    return stages * (greater(products, tile.stage_bytes() / gpu_tuning::tma_staged_bytes) + extra_stage_cycles +
                     gpu_tuning::tma_stage_cycles);
  }

  /// Until the last tile is written, if a cluster of `splits` blocks shares each.
  [[nodiscard]] std::int64_t cycles(const gpu_caps& caps, int splits = 1) const {
    const std::int64_t each = mainloop_cycles(caps) / tiles + tile.rows * tile.columns / gpu_tuning::tma_results +
                              gpu_tuning::tma_tile_cycles;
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
