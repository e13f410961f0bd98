// A convolution as implicit GEMMs for the multistage kernel.
//
// One phase group from each axis makes a GEMM. M is its positions, N its phases and output channels, and K its taps and
// input channels. A tile's rows are a box of positions, so its taps share one *patch* of the input. A stage has some
// taps, and some chunks of input channels.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "tenweld/gemm/config.hpp"
#include "tenweld/layout/divider.hpp"
#include "tenweld/ops/conv/plan/phase_groups.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int max_stage_steps = 32;  ///< a step is one tap of two chunks
inline constexpr int max_stage_chunks = 8;
inline constexpr int max_patch_rows = 4;        ///< pixels for each row of the tile
inline constexpr int stage_header_bytes = 256;  ///< keeps what follows aligned to a line
inline constexpr int max_launch_gemms = 4;
/// A tile's phases on each axis have a bit each in one word.
inline constexpr int max_tile_phases[spatial_axes] = {16, 8, 4};

struct tile_limits {
  int rows;
  int columns;
  int stage_bytes;
  bool channels_inner;  ///< whether the output's channels are closer in memory than its positions
};

struct tiled_phase_group : phase_group {
  int tile_phases = 1;
  int phase_tiles = 1;
  int group_taps = 1;  ///< the most that share a patch
  divider residues;    ///< of the taps, modulo the period
  divider tap_groups;
  divider patch;
  divider by_tile_phases;
  divider by_phase_tiles;
};

struct multistage_gemm {
  tiled_phase_group axes[spatial_axes];
  int tile_channels = 1;
  int channel_tiles = 1;
  int columns = 1;  ///< of a tile
  divider by_tile_channels;
  int first_column_tile = 0;
  int tap_groups = 0;
  int chunk_bits = 1;    ///< a stage has 2, 4 or 8 chunks
  int group_stages = 1;  ///< stages in a tap group
  int patch_pixels = 0;
  int patch_start = 0;  ///< in a stage, in bytes
  int stage_bytes = 0;
  int loader_table_bytes = 0;
  int shared_bytes = 0;
  bool has_vecs = false;  ///< whether results may be written several at a time

  [[nodiscard]] int column_tiles() const {
    return channel_tiles * axes[0].phase_tiles * axes[1].phase_tiles * axes[2].phase_tiles;
  }
  [[nodiscard]] std::int64_t phases() const { return std::int64_t{axes[0].phases} * axes[1].phases * axes[2].phases; }
  [[nodiscard]] TENWELD_HOST_DEVICE int padded_columns() const { return divide_up(columns, 16) * 16; }
};

/// The spatial axes, and then the batch.
struct position_box {
  int extents[spatial_axes + 1];
};

inline std::vector<multistage_gemm> gemms_of(const conv_problem& problem, bool may_separate) {
  std::vector<phase_group> along[spatial_axes];
  for (int i = 0; i < spatial_axes; ++i) along[i] = phase_groups_of(problem.axes[i], problem.transposed, may_separate);
  std::vector<multistage_gemm> gemms;
  gemms.reserve(along[0].size() * along[1].size() * along[2].size());
  for (const phase_group& deep : along[2]) {
    for (const phase_group& high : along[1]) {
      for (const phase_group& wide : along[0]) {
        multistage_gemm& gemm = gemms.emplace_back();
        static_cast<phase_group&>(gemm.axes[0]) = wide;
        static_cast<phase_group&>(gemm.axes[1]) = high;
        static_cast<phase_group&>(gemm.axes[2]) = deep;
      }
    }
  }
  return gemms;
}

/// First fills a tile's columns along the output's memory, and then finds the shape that needs the fewest tiles.
inline void shape_columns(multistage_gemm& gemm, int channels, const tile_limits& limits) {
  tiled_phase_group* axes = gemm.axes;
  const auto most_phases = [&](int i) { return lesser(axes[i].phases, max_tile_phases[i]); };
  const int whole_channels = channels <= limits.columns ? channels : divide_up(evened(channels, limits.columns), 8) * 8;
  const int least_wide = limits.channels_inner ? 1 : evened(axes[0].phases, most_phases(0));
  const int least_channels = limits.channels_inner ? whole_channels : 1;
  std::int64_t fewest = highest<std::int64_t>;
  for (int wide = limits.channels_inner ? most_phases(0) : least_wide; wide >= least_wide; --wide) {
    for (int high = 1; high <= most_phases(1); ++high) {
      for (int deep = 1; deep <= most_phases(2) && wide * high * deep * least_channels <= limits.columns; ++deep) {
        const int own =
            limits.channels_inner ? whole_channels : evened(channels, limits.columns / (wide * high * deep));
        const std::int64_t tiles = std::int64_t{divide_up(channels, own)} * divide_up(axes[0].phases, wide) *
                                   divide_up(axes[1].phases, high) * divide_up(axes[2].phases, deep);
        if (tiles >= fewest) continue;
        fewest = tiles;
        gemm.tile_channels = own;
        axes[0].tile_phases = wide;
        axes[1].tile_phases = high;
        axes[2].tile_phases = deep;
      }
    }
  }
  gemm.channel_tiles = divide_up(channels, gemm.tile_channels);
  gemm.by_tile_channels = divider(gemm.tile_channels);
  gemm.columns = gemm.tile_channels;
  for (tiled_phase_group& axis : gemm.axes) {
    axis.phase_tiles = divide_up(axis.phases, axis.tile_phases);
    axis.by_tile_phases = divider(axis.tile_phases);
    axis.by_phase_tiles = divider(axis.phase_tiles);
    gemm.columns *= axis.tile_phases;
  }
}

/// Finds the box of at most `rows` positions that covers `whole` most cheaply, when each also reads `halo` more.
class box_search {
 public:
  box_search(const position_box& whole, const position_box& halo, int rows) : whole_(whole), halo_(halo), rows_(rows) {
    position_box box{};
    extend(box, 0, rows, 1, 1);
  }

  [[nodiscard]] const position_box& best() const { return best_; }

 private:
  void extend(position_box& box, int axis, int room, std::int64_t tiles, std::int64_t patch) {
    if (axis > spatial_axes) return judge(box, tiles, patch);
    const int whole = whole_.extents[axis];
    const auto attempt = [&](int extent) {
      box.extents[axis] = extent;
      extend(box, axis + 1, room / extent, tiles * divide_up(whole, extent), patch * (extent + halo_.extents[axis]));
    };
    attempt(lesser(whole, room));
    if (axis == spatial_axes) return;
    if (whole > 2 && divide_up(whole, 2) < room) attempt(divide_up(whole, 2));
    for (int extent = 1; extent < lesser(whole, room); extent *= 2) attempt(extent);
  }

  /// A line along axis 0 wastes part of a memory sector at each end.
  void judge(const position_box& box, std::int64_t tiles, std::int64_t patch) {
    const int lines = box.extents[1] * box.extents[2] * box.extents[3];
    const bool whole_lines = box.extents[0] == whole_.extents[0];
    const int broken = whole_lines ? box.extents[3] : box.extents[0] % 4 == 0 ? lines : 2 * lines;
    const std::int64_t cost = tiles * (4 * rows_ + patch + 8 * broken);
    if (cost >= least_cost_) return;
    least_cost_ = cost;
    best_ = box;
  }

  position_box whole_;
  position_box halo_;
  int rows_;
  position_box best_{};
  std::int64_t least_cost_ = highest<std::int64_t>;
};

/// Takes as many taps into a stage as fit, and then as many chunks.
inline void shape_stages(multistage_gemm& gemm, const position_box& box, int chunks, const tile_limits& limits) {
  tiled_phase_group* axes = gemm.axes;
  if (axes[0].taps == 0 || axes[1].taps == 0 || axes[2].taps == 0) return;
  const auto patch_along = [&](int i) { return box.extents[i] + (axes[i].group_taps - 1) * axes[i].reach; };
  const auto fits = [&](int stage_chunks) {
    std::int64_t pixels = box.extents[spatial_axes];
    std::int64_t taps = 1;
    for (int i = 0; i < spatial_axes; ++i) {
      pixels = lesser<std::int64_t>(pixels * patch_along(i), highest<int>);
      taps *= axes[i].group_taps;
    }
    const std::int64_t weights = stage_chunks * taps * gemm.padded_columns() * chunk_bytes;
    // Weights are read for all of a tile's columns, which must not run past the stage.
    const auto patch_chunks = greater<std::int64_t>(pixels * stage_chunks, limits.columns);
    const std::int64_t bytes = stage_header_bytes + weights + divide_up(patch_chunks, 8) * 8 * chunk_bytes;
    if (bytes > limits.stage_bytes || pixels > max_patch_rows * limits.rows ||
        taps * stage_chunks > 2 * max_stage_steps) {
      return false;
    }
    gemm.chunk_bits = __builtin_ctz(static_cast<unsigned>(stage_chunks));
    gemm.patch_pixels = static_cast<int>(pixels);
    gemm.patch_start = stage_header_bytes + static_cast<int>(weights);
    gemm.stage_bytes = static_cast<int>(bytes);
    return true;
  };

  for (tiled_phase_group& axis : gemm.axes)
    axis.group_taps = evened(divide_up(axis.taps, axis.period), max_stage_steps);
  for (int i = spatial_axes - 1; !fits(2);) {  // one tap always fits
    if (axes[i].group_taps == 1) --i;
    axes[i].group_taps = divide_up(axes[i].group_taps, 2);
  }
  for (int more = 4; more < 2 * chunks && more <= max_stage_chunks && fits(more);) more *= 2;

  gemm.group_stages = divide_up(chunks, 1 << gemm.chunk_bits);
  gemm.tap_groups = 1;
  for (int i = 0; i < spatial_axes; ++i) {
    tiled_phase_group& axis = axes[i];
    const int full_rounds = (axis.taps - 1) / (axis.group_taps * axis.period);
    const int residues = lesser(axis.period, axis.taps);
    const int groups =
        full_rounds * residues + lesser(residues, axis.taps - full_rounds * axis.group_taps * axis.period);
    axis.residues = divider(residues);
    axis.tap_groups = divider(groups);
    axis.patch = divider(patch_along(i));
    gemm.tap_groups *= groups;
  }
}

/// All GEMMs share the tiles' box, so that those of one place can run side by side and meet in the cache.
struct multistage_tiling {
  std::vector<multistage_gemm> gemms;
  position_box box{};
  position_box grid{};  ///< boxes along each axis

  multistage_tiling() = default;
  multistage_tiling(std::vector<multistage_gemm> untiled, const conv_problem& problem, int chunks,
                    const tile_limits& limits)
      : gemms(std::move(untiled)) {
    position_box whole{{1, 1, 1, static_cast<int>(problem.batch)}};
    position_box halo{};
    for (const multistage_gemm& gemm : gemms) {
      for (int i = 0; i < spatial_axes; ++i) {
        const phase_group& axis = gemm.axes[i];
        whole.extents[i] = greater(whole.extents[i], axis.positions);
        halo.extents[i] = greater(halo.extents[i], lesser((axis.taps - 1) / axis.period * axis.reach, 16));
      }
    }
    box = box_search(whole, halo, limits.rows).best();
    for (int i = 0; i <= spatial_axes; ++i) grid.extents[i] = divide_up(whole.extents[i], box.extents[i]);
    for (multistage_gemm& gemm : gemms) {
      shape_columns(gemm, static_cast<int>(problem.out_channels), limits);
      shape_stages(gemm, box, chunks, limits);
    }
  }

  [[nodiscard]] std::int64_t boxes() const {
    return std::int64_t{grid.extents[0]} * grid.extents[1] * grid.extents[2] * grid.extents[3];
  }

  [[nodiscard]] std::int64_t tiles(std::int64_t groups) const {
    std::int64_t count = 0;
    for (const multistage_gemm& gemm : gemms) count += gemm.column_tiles();
    return count * boxes() * groups;
  }

  [[nodiscard]] int shared_bytes() const {
    int most = 0;
    for (const multistage_gemm& gemm : gemms) most = greater(most, gemm.shared_bytes);
    return most;
  }

  [[nodiscard]] std::int64_t most_stages() const {
    std::int64_t most = 0;
    for (const multistage_gemm& gemm : gemms) most = greater(most, std::int64_t{gemm.tap_groups} * gemm.group_stages);
    return most;
  }
};

}  // namespace tenweld::inline v1::detail
