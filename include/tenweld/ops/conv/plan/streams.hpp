// A convolution as matrix products whose operands a copy engine streams, one tap and one 128-byte *line* of input
// channels at a time. Products are those of conv_tiles.hpp, but a tile's rows are consecutive positions of the whole
// batch, and it has room for a power of two of them, and of columns.
#pragma once

#include <concepts>
#include <cstdint>
#include <vector>

#include "tenweld/ops/conv/plan/tiles.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int line_bytes = 128;
inline constexpr int line_units = line_bytes / cell_bytes;
inline constexpr int block_columns = 64;

struct tile_form {
  int rows;
  int columns;

  [[nodiscard]] TENWELD_HOST_DEVICE constexpr int stage_bytes() const { return (rows + columns) * line_bytes; }
  /// The eight summing warps together hold blocks of 128 rows.
  [[nodiscard]] TENWELD_HOST_DEVICE constexpr int blocks_per_warp() const {
    return rows * columns / (128 * block_columns);
  }
};

inline constexpr tile_form tile_forms[] = {{128, 256}, {256, 128}, {256, 64}, {128, 64}};

/// What the bits of a column's number within its tile choose, from the lowest up.
struct column_bits {
  int near_channel;
  int wide;  ///< the phase on axis 0
  int far_channel;
  int high;  ///< the phase on axis 1

  [[nodiscard]] TENWELD_HOST_DEVICE int of_channel() const { return near_channel + far_channel; }
  [[nodiscard]] TENWELD_HOST_DEVICE int of_phase(int axis) const { return axis == 0 ? wide : axis == 1 ? high : 0; }
};

struct streamed_product {
  band axes[spatial_axes];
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

/// Whether the engine can walk an axis of `in` inputs as the band does.
inline bool can_stream(const band& axis, std::int64_t in) {
  const auto is_near = [](std::int64_t corner) { return corner >= -16 && corner < 16; };
  return in > 0 && axis.taps > 0 && axis.in_step <= 8 && std::int64_t{axis.taps - 1} * axis.tap_step < 32 &&
         is_near(axis.in_first) && is_near(axis.in_first + std::int64_t{axis.positions - 1} * axis.in_step - (in - 1));
}

/// Takes the columns that need the fewest tiles. Where positions are inner, a block has every phase that it can on
/// axis 0, since those are neighbours in memory.
inline streamed_product stream(const conv_product& product, const conv_problem& problem, const tile_form& form,
                               bool channels_inner) {
  streamed_product result{};
  result.rows = static_cast<int>(problem.batch);
  result.taps = 1;
  result.column_tiles = highest<int>;
  int phases = 1;
  for (int i = 0; i < spatial_axes; ++i) {
    const band& axis = result.axes[i] = product.axes[i];
    result.positions[i] = divider(axis.positions);
    result.rows *= axis.positions;
    result.taps *= axis.taps;
    phases *= axis.phases;
  }
  // The engine takes three times as long over a row past the last as over one that exists, so tiles share them evenly.
  result.tile_rows = 4 * evened(divide_up(result.rows, 4), form.rows / 4);
  const auto twos_in = [](int count) { return __builtin_ctz(static_cast<unsigned>(count)); };
  const int most_wide = lesser(twos_in(result.axes[0].phases), 3);
  const int most_high = lesser(twos_in(result.axes[1].phases), 3);
  for (int wide = channels_inner ? 0 : most_wide; wide <= most_wide; ++wide) {
    for (int high = 0; high <= most_high; ++high) {
      const int channel = twos_in(form.columns) - wide - high;
      const int near = lesser(channel, twos_in(block_columns) - (channels_inner ? 0 : wide));
      if (near < 3 || (!channels_inner && near + wide < twos_in(block_columns))) continue;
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

struct stream_rates {
  int multiprocessors;
  // What one of them does in a cycle.
  int line_products;  ///< of a row's line and a column's
  int staged_bytes;
  int results;
  // What it needs besides.
  int stage_cycles;
  int tile_cycles;
};

struct conv_streaming {
  std::vector<streamed_product> products;
  tile_form form{};
  std::int64_t tiles = 0;
  std::int64_t numbered_tiles = 0;  ///< with the empty ones that give each product the rows of the longest
  std::int64_t stages = 0;          ///< of all tiles
  std::int64_t cycles = 0;
  std::int64_t summing_cycles = 0;  ///< of all tiles, without their writing

  /// Has no products if the convolution cannot be streamed. Each tap takes so many `lines`. A kernel that
  /// `gathers` its input is free of the engine's limits. Plans are compared by `cycles_of(plan)`.
  template <std::invocable<const conv_streaming&> CyclesOf>
  static conv_streaming fastest(const conv_problem& problem, int lines, bool channels_inner, const stream_rates& rates,
                                bool gathers, const CyclesOf& cycles_of) {
    conv_streaming best;
    for (const bool may_separate : {false, true}) {
      const std::vector<conv_product> whole = products_of(problem, may_separate);
      if (whole.size() == best.products.size()) break;
      for (const conv_product& product : whole) {
        std::int64_t rows = problem.batch;  // cropping may leave far fewer outputs
        for (int i = 0; i < spatial_axes; ++i) {
          rows *= product.axes[i].positions;
          const bool can_read = gathers ? problem.axes[i].in > 0 : can_stream(product.axes[i], problem.axes[i].in);
          if (!can_read || rows > max_kernel_steps) return best;
        }
      }
      for (const tile_form& form : tile_forms) {
        conv_streaming own{{}, form};
        for (const conv_product& product : whole)
          own.products.push_back(stream(product, problem, form, channels_inner));
        own.estimate(problem.groups, lines, rates);
        if (own.tiles > max_kernel_steps) continue;
        if (best.products.empty() || cycles_of(own) < cycles_of(best)) best = std::move(own);
      }
    }
    return best;
  }

  [[nodiscard]] bool has_single_taps() const {
    bool single = true;
    for (const streamed_product& product : products) single = single && product.taps == 1;
    return single;
  }

  /// Whether some tiles take several times as long as others.
  [[nodiscard]] bool is_uneven() const {
    int most = 0;
    int fewest = highest<int>;
    for (const streamed_product& product : products) {
      most = greater(most, product.taps);
      fewest = lesser(fewest, product.taps);
    }
    return most > 2 * fewest;
  }

 private:
  void estimate(std::int64_t groups, int lines, const stream_rates& rates) {
    const int area = form.rows * form.columns;
    const std::int64_t stage =
        greater(area / rates.line_products, form.stage_bytes() / rates.staged_bytes) + rates.stage_cycles;
    int most_rows = 0;
    for (const streamed_product& product : products) most_rows = greater(most_rows, product.rows);
    for (const streamed_product& product : products) {
      numbered_tiles += groups * divide_up(most_rows, form.rows) * product.column_tiles;
      const std::int64_t own = groups * divide_up(product.rows, form.rows) * product.column_tiles;
      tiles += own;
      stages += own * product.taps * lines;
    }
    summing_cycles = stages * stage;
    cycles =
        divide_up(tiles, rates.multiprocessors) * (summing_cycles / tiles + area / rates.results + rates.tile_cycles);
  }
};

}  // namespace tenweld::inline v1::detail
