// A convolution as GEMMs whose operands TMA streams, one tap and one 128-byte *line* of input
// channels at a time. GEMMs are those of conv_tiles.hpp, but a tile's rows are consecutive positions of the whole
// batch, and it has room for a power of two of them, and of columns.
#pragma once

#include <concepts>
#include <cstdint>
#include <vector>

#include "tenweld/ops/conv/plan/multistage_tiling.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int swizzle_bytes = 128;
inline constexpr int swizzle_chunks = swizzle_bytes / chunk_bytes;
inline constexpr int fragment_columns = 64;

struct tile_shape {
  int rows;
  int columns;

  [[nodiscard]] TENWELD_HOST_DEVICE constexpr int stage_bytes() const { return (rows + columns) * swizzle_bytes; }
  /// The eight consumer warps together hold blocks of 128 rows.
  [[nodiscard]] TENWELD_HOST_DEVICE constexpr int fragments_per_warp() const {
    return rows * columns / (128 * fragment_columns);
  }
};

inline constexpr tile_shape tma_tile_shapes[] = {{128, 256}, {256, 128}, {256, 64}, {128, 64}};

/// What the bits of a column's number within its tile choose, from the lowest up.
struct column_bits {
  int near_channel;
  int wide;  ///< the phase on axis 0
  int far_channel;
  int high;  ///< the phase on axis 1

  [[nodiscard]] TENWELD_HOST_DEVICE int of_channel() const { return near_channel + far_channel; }
  [[nodiscard]] TENWELD_HOST_DEVICE int of_phase(int axis) const { return axis == 0 ? wide : axis == 1 ? high : 0; }
};

struct tma_gemm {
  phase_group axes[spatial_axes];
  divider positions[spatial_axes];
  divider phase_tiles[spatial_axes];
  column_bits bits;
  int rows;
  int tile_rows;  ///< that a tile uses, a multiple of four
  int taps;
  int column_tiles;
  int first_column_tile;
  bool vectors;  ///< whether results may be written several at a time
};

/// Whether TMA can walk an axis of `in` inputs as the phase group does.
inline bool tma_can_walk(const phase_group& axis, std::int64_t in) {
  const auto is_near = [](std::int64_t corner) { return corner >= -16 && corner < 16; };
  return in > 0 && axis.taps > 0 && axis.in_step <= 8 && std::int64_t{axis.taps - 1} * axis.tap_step < 32 &&
         is_near(axis.in_first) && is_near(axis.in_first + std::int64_t{axis.positions - 1} * axis.in_step - (in - 1));
}

/// Takes the columns that need the fewest tiles. Where positions are inner, a block has every phase that it can on
/// axis 0, since those are neighbours in memory.
inline tma_gemm tile_for_tma(const multistage_gemm& gemm, const conv_problem& problem, const tile_shape& form,
                             bool channels_inner) {
  tma_gemm result{};
  result.rows = static_cast<int>(problem.batch);
  result.taps = 1;
  result.column_tiles = highest<int>;
  int phases = 1;
  for (int i = 0; i < spatial_axes; ++i) {
    const phase_group& axis = result.axes[i] = gemm.axes[i];
    result.positions[i] = divider(axis.positions);
    result.rows *= axis.positions;
    result.taps *= axis.taps;
    phases *= axis.phases;
  }
  // TMA takes three times as long over a row past the last as over one that exists, so tiles share them evenly.
  result.tile_rows = 4 * evened(divide_up(result.rows, 4), form.rows / 4);
  const auto twos_in = [](int count) { return __builtin_ctz(static_cast<unsigned>(count)); };
  const int most_wide = lesser(twos_in(result.axes[0].phases), 3);
  const int most_high = lesser(twos_in(result.axes[1].phases), 3);
  for (int wide = channels_inner ? 0 : most_wide; wide <= most_wide; ++wide) {
    for (int high = 0; high <= most_high; ++high) {
      const int channel = twos_in(form.columns) - wide - high;
      const int near = lesser(channel, twos_in(fragment_columns) - (channels_inner ? 0 : wide));
      if (near < 3 || (!channels_inner && near + wide < twos_in(fragment_columns))) continue;
      const int tiles = divide_up(static_cast<int>(problem.out_channels), 1 << channel) * (phases >> (wide + high));
      if (tiles >= result.column_tiles) continue;
      result.column_tiles = tiles;
      result.bits = {near, wide, channel - near, high};
    }
  }
  for (int i = 0; i < spatial_axes; ++i)
    result.phase_tiles[i] = divider(result.axes[i].phases >> result.bits.of_phase(i));
  return result;
}

struct tma_rates {
  int multiprocessors;
  // What one of them does in a cycle.
  int k_block_products;  ///< of a row's line and a column's
  int staged_bytes;
  int results;
  // What it needs besides.
  int stage_cycles;
  int tile_cycles;
};

struct tma_tiling {
  std::vector<tma_gemm> gemms;
  tile_shape form{};
  std::int64_t tiles = 0;
  std::int64_t numbered_tiles = 0;  ///< with the empty ones that give each GEMM the rows of the longest
  std::int64_t stages = 0;          ///< of all tiles
  std::int64_t cycles = 0;
  std::int64_t mainloop_cycles = 0;  ///< of all tiles, without their writing

  /// Has no GEMMs if the convolution cannot be TMA. Each tap takes so many `k_blocks`. A kernel that
  /// `gathers` its input is free of TMA's limits. Plans are compared by `cycles_of(plan)`.
  template <std::invocable<const tma_tiling&> CyclesOf>
  static tma_tiling fastest(const conv_problem& problem, int k_blocks, bool channels_inner, const tma_rates& rates,
                            bool gathers, const CyclesOf& cycles_of) {
    tma_tiling best;
    for (const bool may_separate : {false, true}) {
      const std::vector<multistage_gemm> whole = gemms_of(problem, may_separate);
      if (whole.size() == best.gemms.size()) break;
      for (const multistage_gemm& gemm : whole) {
        std::int64_t rows = problem.batch;  // cropping may leave far fewer outputs
        for (int i = 0; i < spatial_axes; ++i) {
          rows *= gemm.axes[i].positions;
          const bool can_read = gathers ? problem.axes[i].in > 0 : tma_can_walk(gemm.axes[i], problem.axes[i].in);
          if (!can_read || rows > max_kernel_steps) return best;
        }
      }
      for (const tile_shape& form : tma_tile_shapes) {
        tma_tiling own{{}, form};
        for (const multistage_gemm& gemm : whole)
          own.gemms.push_back(tile_for_tma(gemm, problem, form, channels_inner));
        own.estimate(problem.groups, k_blocks, rates);
        if (own.tiles > max_kernel_steps) continue;
        if (best.gemms.empty() || cycles_of(own) < cycles_of(best)) best = std::move(own);
      }
    }
    return best;
  }

  [[nodiscard]] bool has_single_taps() const {
    bool single = true;
    for (const tma_gemm& gemm : gemms) single = single && gemm.taps == 1;
    return single;
  }

  /// Whether some tiles take several times as long as others.
  [[nodiscard]] bool is_uneven() const {
    int most = 0;
    int fewest = highest<int>;
    for (const tma_gemm& gemm : gemms) {
      most = greater(most, gemm.taps);
      fewest = lesser(fewest, gemm.taps);
    }
    return most > 2 * fewest;
  }

 private:
  void estimate(std::int64_t groups, int k_blocks, const tma_rates& rates) {
    const int area = form.rows * form.columns;
    const std::int64_t stage =
        greater(area / rates.k_block_products, form.stage_bytes() / rates.staged_bytes) + rates.stage_cycles;
    int most_rows = 0;
    for (const tma_gemm& gemm : gemms) most_rows = greater(most_rows, gemm.rows);
    for (const tma_gemm& gemm : gemms) {
      numbered_tiles += groups * divide_up(most_rows, form.rows) * gemm.column_tiles;
      const std::int64_t own = groups * divide_up(gemm.rows, form.rows) * gemm.column_tiles;
      tiles += own;
      stages += own * gemm.taps * k_blocks;
    }
    mainloop_cycles = stages * stage;
    cycles =
        divide_up(tiles, rates.multiprocessors) * (mainloop_cycles / tiles + area / rates.results + rates.tile_cycles);
  }
};

}  // namespace tenweld::inline v1::detail
