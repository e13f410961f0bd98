// The weights' gradient as a GEMM: M is the output's channels, N the taps and the input's channels, and K the output's
// pixels. These are the tiles of each kernel.
#pragma once

#include <cstdint>
#include <optional>

#include "tenweld/ops/conv/plan/kernel_plan.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int gradient_threads = 4 * warp_size;
inline constexpr int gradient_split_grain = 64;  ///< K splits start at multiples of it
inline constexpr int gradient_entry_bytes = 32;  ///< of a pixel or a tap in a table in shared memory

/// Of each K split but the last, if there are at most so many.
inline int split_pixels_of(std::int64_t pixels, std::int64_t most_splits) {
  return static_cast<int>(divide_up(pixels, most_splits * gradient_split_grain)) * gradient_split_grain;
}

/// A thread of the direct kernel sums this many taps of one pair of channels, or of a vec of depthwise ones.
inline constexpr int direct_gradient_taps = 16;

struct direct_gradient_tiling {
  divider tap_tiles;
  divider pair_tiles;
  divider out_channels;
  std::uint32_t pairs = 0;  ///< or vecs of them
  int pair_bits = 0;        ///< the low ones of a thread's number; the others choose its pixels
  bool in_vecs = false;

  direct_gradient_tiling() = default;
  direct_gradient_tiling(const conv_problem& problem, const conv_tensor<void>& in, const conv_tensor<void>& out,
                         int size)
      : tap_tiles(divide_up(problem.taps(), direct_gradient_taps)),
        out_channels(problem.out_channels),
        in_vecs(has_depthwise_vecs(problem, in, size) && has_depthwise_vecs(problem, out, size)) {
    const int length = in_vecs ? direct_channels : 1;
    pairs = static_cast<std::uint32_t>(problem.weight_count() / problem.taps() / length);
    const int most = in_vecs ? gpu_tuning::gradient_depthwise_bytes / (length * size) : warp_size;
    if (in.strides[channel_axis] == 1) pair_bits = log2_above(static_cast<int>(lesser<std::int64_t>(pairs, most)));
    pair_tiles = divider(divide_up<std::int64_t>(pairs, 1 << pair_bits));
  }
};

/// Its four warps lie `warps_across`. A wide tile has the wide MMA policy.
struct multistage_gradient_tiling {
  int column_chunks = 0;  ///< of all tiles
  int warps_across = 1;
  int tile_row_chunks = 0;
  int tile_column_chunks = 0;
  divider column_tiles;
  divider row_tiles;
  divider groups;
  int stage_pixels = gradient_split_grain;
  int sharer_bits = 0;  ///< 2^this many warps may share each stage's pixels, since the others would have no rows
  int row_planes = 0;
  int column_planes = 0;
  int table_bytes = 0;
  int shared_bytes = 0;

  multistage_gradient_tiling() = default;

  /// The tile of narrow warps that lie so many `across`.
  static tile_shape narrow_tile(const gemm_element& element, int across) {
    return {128 / across, multistage_tile(element).columns * across};
  }

  static std::int64_t columns_of(const conv_problem& problem, const gemm_element& element) {
    return divide_up(problem.in_channels, element.chunk_length()) * element.chunk_length() * problem.taps();
  }

  /// The problem is already over im2col rows if it `gathers` them.
  multistage_gradient_tiling(const conv_problem& problem, const gemm_element& element, const tile_shape& tile,
                             bool gathers, const gpu_caps& caps)
      : groups(problem.groups) {
    const bool wide = tile == wide_multistage_tile;
    const int length = element.chunk_length();
    const int warp_column_chunks = multistage_tile(element).columns / length;
    const auto row_chunks = static_cast<int>(divide_up(problem.out_channels, length));
    column_chunks = static_cast<int>(columns_of(problem, element) / length);
    tile_row_chunks = tile.rows / length;
    tile_column_chunks = tile.columns / length;
    warps_across = tile_column_chunks / warp_column_chunks;
    const int warp_row_chunks = tile_row_chunks * warps_across / 4;
    const auto planes = [&](int in_tile, int all, int of_warp) {
      return divide_up(wide ? in_tile : lesser(in_tile, divide_up(all, of_warp) * of_warp), swizzle_chunks);
    };
    row_planes = planes(tile_row_chunks, row_chunks, warp_row_chunks);
    column_planes = planes(tile_column_chunks, column_chunks, warp_column_chunks);
    row_tiles = divider(divide_up(row_chunks, tile_row_chunks));
    column_tiles = divider(divide_up(column_chunks, tile_column_chunks));

    const auto stage_bytes = [&] { return (row_planes + column_planes) * stage_pixels * swizzle_bytes; };
    const int least_pixels = greater(2 * length, 8);
    const int most_bytes =
        lesser(gpu_tuning::gradient_narrow_stage_bytes, (caps.shared_bytes - 8192) / pipeline_stages);
    if (wide) stage_pixels = element.k_block_length();
    while (!wide && stage_bytes() > most_bytes && stage_pixels > least_pixels) stage_pixels /= 2;
    const int idle_factor = wide ? 1 : tile_row_chunks / greater(row_chunks, warp_row_chunks);
    while (2 << sharer_bits <= lesser(idle_factor, stage_pixels / least_pixels)) ++sharer_bits;
    const int chunk_entry_bytes = gathers ? length * int{sizeof(im2col_element)} : gradient_entry_bytes;
    table_bytes =
        divide_up(2 * stage_pixels * gradient_entry_bytes + tile_column_chunks * chunk_entry_bytes, 1024) * 1024;
    shared_bytes = table_bytes + greater(pipeline_stages * stage_bytes(),
                                         tile.rows * padded_columns(tile.columns) * element.sum_size());
  }
};

/// For few pixels. A block keeps a tile's columns for all of them, and takes those down several tiles of rows.
struct shallow_gradient_tiling {
  static constexpr int side = gradient_threads;  ///< of a tile

  divider taps;
  divider stages;  ///< of a tile
  divider row_tiles;
  divider column_tiles;
  int columns = 0;
  int tiles = 0;
  int tiles_per_block = 0;
  int shared_bytes = 0;

  TENWELD_HOST_DEVICE static constexpr int stage_pixels(int size) { return size == 2 ? 64 : 16; }

  /// Gives nothing unless two blocks fit a multiprocessor.
  static std::optional<shallow_gradient_tiling> of(const conv_problem& problem, const gemm_element& element,
                                                   const gpu_caps& caps) {
    const std::int64_t columns = problem.in_channels * problem.taps();
    const int pixels = stage_pixels(element.size);
    const int stage_bytes = pixels * side * element.size;
    const std::int64_t stages = divide_up(problem.positions(), pixels);
    const std::int64_t bytes = (pipeline_stages + stages) * stage_bytes + stages * pixels * gradient_entry_bytes;
    if (element.size == 8 || columns % element.chunk_length() != 0 ||
        stages > gpu_tuning::gradient_shallow_bytes / stage_bytes - pipeline_stages ||
        2 * (bytes + 1024) > caps.shared_bytes) {
      return std::nullopt;
    }
    const std::int64_t row_tiles = divide_up(problem.out_channels, side);
    const std::int64_t column_tiles = divide_up(columns, side);
    const auto tiles = static_cast<int>(problem.groups * row_tiles * column_tiles);
    return shallow_gradient_tiling{divider(problem.taps()),
                                   divider(stages),
                                   divider(row_tiles),
                                   divider(column_tiles),
                                   static_cast<int>(columns),
                                   tiles,
                                   divide_up(tiles, 2 * caps.multiprocessors),
                                   static_cast<int>(bytes)};
  }
};

/// The sm_90a kernel's partial sums lie in squares of this many rows and channels.
inline constexpr int gradient_square_side = 8;

inline std::int64_t squared_weight_count(const conv_problem& problem) {
  const auto whole = [](std::int64_t count) { return divide_up(count, gradient_square_side) * gradient_square_side; };
  return problem.groups * whole(problem.out_channels) * whole(problem.in_channels) * problem.taps();
}

/// Its tiles are mn_major_tile, and each plane of columns has one tap.
struct tma_gradient_tiling {
  divider planes_per_tap;
  int column_planes = 0;  ///< of all tiles
  divider column_tiles;
  divider row_tiles;
  divider groups;
  int out_channels = 0;

  tma_gradient_tiling() = default;
  tma_gradient_tiling(const conv_problem& problem, const gemm_element& element, const tile_shape& tile)
      : planes_per_tap(divide_up(problem.in_channels, element.k_block_length())),
        column_planes(static_cast<int>(planes_per_tap.divisor() * problem.taps())),
        column_tiles(divide_up(column_planes, tile.columns / element.k_block_length())),
        row_tiles(divide_up(problem.out_channels, tile.rows)),
        groups(problem.groups),
        out_channels(static_cast<int>(problem.out_channels)) {}
};

}  // namespace tenweld::inline v1::detail
