// A convolution as implicit GEMMs for the warp-specialised kernel, whose stage is one K block of one tap. The GEMMs are
// those of multistage_tiling.hpp, but a tile's rows are consecutive positions of the whole batch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tenweld/gemm/cost.hpp"
#include "tenweld/ops/conv/plan/call.hpp"
#include "tenweld/ops/conv/plan/multistage_tiling.hpp"

namespace tenweld::inline v1::detail {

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
  bool has_vecs;  ///< whether results may be written several at a time
};

/// Whether TMA can walk an axis of `in` inputs as the phase group does.
inline bool tma_can_walk(const phase_group& axis, std::int64_t in) {
  const auto is_near = [](std::int64_t corner) { return corner >= -16 && corner < 16; };
  return in > 0 && axis.taps > 0 && axis.in_step <= 8 && std::int64_t{axis.taps - 1} * axis.tap_step < 32 &&
         is_near(axis.in_first) && is_near(axis.in_first + std::int64_t{axis.positions - 1} * axis.in_step - (in - 1));
}

/// Takes the columns that need the fewest tiles. Where positions are inner, a fragment has every phase that it can on
/// axis 0, since those are neighbours in memory.
inline tma_gemm tile_for_tma(const multistage_gemm& gemm, const conv_problem& problem, const tile_shape& tile,
                             const conv_output& output) {
  const bool channels_inner = output.channels_inner;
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
  result.tile_rows = 4 * evened(divide_up(result.rows, 4), tile.rows / 4);
  const auto twos_in = [](int count) { return __builtin_ctz(static_cast<unsigned>(count)); };
  const int most_wide = lesser(twos_in(result.axes[0].phases), 3);
  const int most_high = lesser(twos_in(result.axes[1].phases), 3);
  for (int wide = channels_inner ? 0 : most_wide; wide <= most_wide; ++wide) {
    for (int high = 0; high <= most_high; ++high) {
      const int channel = twos_in(tile.columns) - wide - high;
      const int near_channel = lesser(channel, twos_in(fragment_columns) - (channels_inner ? 0 : wide));
      if (near_channel < 3 || (!channels_inner && near_channel + wide < twos_in(fragment_columns))) continue;
      const int tiles = divide_up(static_cast<int>(problem.out_channels), 1 << channel) * (phases >> (wide + high));
      if (tiles >= result.column_tiles) continue;
      result.column_tiles = tiles;
      result.bits = {near_channel, wide, channel - near_channel, high};
    }
  }
  for (int i = 0; i < spatial_axes; ++i)
    result.phase_tiles[i] = divider(result.axes[i].phases >> result.bits.of_phase(i));
  const phase_group& inner = result.axes[0];
  result.has_vecs =
      output.has_vecs &&
      (channels_inner ? problem.out_channels % 4 == 0
                      : inner.are_adjacent(1 << result.bits.wide) &&
                            (inner.out_first | problem.axes[0].out | inner.positions * inner.out_step) % 4 == 0);
  return result;
}

struct tma_tiling : tma_work {
  std::vector<tma_gemm> gemms;

  tma_tiling() = default;
  tma_tiling(const std::vector<multistage_gemm>& whole, const conv_problem& problem, const gemm_element& kind,
             const tile_shape& shape, const conv_output& output)
      : tma_work{kind, shape}, groups_(problem.groups) {
    gemms.reserve(whole.size());
    for (const multistage_gemm& gemm : whole) {
      const tma_gemm& own = gemms.emplace_back(tile_for_tma(gemm, problem, tile, output));
      const std::int64_t count = groups_ * divide_up(own.rows, tile.rows) * own.column_tiles;
      tiles += count;
      stages += count * own.taps * divide_up(problem.in_channels, element.k_block_length());
    }
  }

  /// Of the first `count` GEMMs, with the empty ones that give each the rows of the longest.
  [[nodiscard]] std::int64_t numbered_tiles(std::size_t count) const {
    int rows = 0;
    std::int64_t column_tiles = 0;
    for (std::size_t i = 0; i < lesser(count, gemms.size()); ++i) {
      rows = greater(rows, gemms[i].rows);
      column_tiles += gemms[i].column_tiles;
    }
    return groups_ * divide_up(rows, tile.rows) * column_tiles;
  }

  /// Of the tile with the most.
  [[nodiscard]] std::int64_t most_taps() const {
    int most = 0;
    for (const tma_gemm& gemm : gemms) most = greater(most, gemm.taps);
    return most;
  }

 private:
  std::int64_t groups_ = 1;
};

/// Unless it `walks_freely`, as producers that gather or use cp.async do, TMA's limits hold.
inline bool can_tile_for_tma(const multistage_gemm& gemm, const conv_problem& problem, bool walks_freely) {
  std::int64_t rows = problem.batch;  // cropping may leave far fewer outputs
  for (int i = 0; i < spatial_axes; ++i) {
    rows *= gemm.axes[i].positions;
    const bool can_read = walks_freely ? problem.axes[i].in > 0 : tma_can_walk(gemm.axes[i], problem.axes[i].in);
    if (!can_read || rows > max_kernel_steps) return false;
  }
  return true;
}

/// Has no GEMMs if there is none.
inline tma_tiling tile_for_tma(const conv_problem& problem, const gemm_element& element, const tile_shape& tile,
                               const conv_output& output, bool walks_freely, const gpu_caps& caps) {
  tma_tiling best;
  for (const bool may_separate : {false, true}) {
    const std::vector<multistage_gemm> whole = gemms_of(problem, may_separate);
    if (whole.size() == best.gemms.size()) break;
    for (const multistage_gemm& gemm : whole) {
      if (!can_tile_for_tma(gemm, problem, walks_freely)) return best;
    }
    tma_tiling own(whole, problem, element, tile, output);
    if (own.tiles <= max_kernel_steps && (best.gemms.empty() || own.cycles(caps) < best.cycles(caps)))
      best = std::move(own);
    if (!problem.transposed) break;
  }
  return best;
}

}  // namespace tenweld::inline v1::detail
