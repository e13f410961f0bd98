// A convolution in one or two dimensions whose groups are small, and have as many outputs as inputs. A block stages a
// patch of 32 channels. A thread sums four channels of a *strip*: four outputs on axis 0 that meet the same taps, and
// whose windows slide over one another.
#pragma once

#include <cstdint>
#include <optional>

#include "tenweld/ops/conv/plan/call.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int depthwise_channels = 32;  ///< of a tile
inline constexpr int depthwise_threads = 256;
inline constexpr int depthwise_strips = depthwise_threads / (depthwise_channels / 4);  ///< that a block sums at once

/// Taps that are a `period` apart form a *run*, and read inputs that are `input_step` apart.
struct depthwise_axis {
  int in = 0;
  int out = 0;
  int kernel = 0;
  int stride = 0;
  int dilation = 0;
  int runs = 1;  ///< that reach each output
  int input_step = 1;
  int first_input = 0;  ///< of the first tile's patch
  int phase = 0;        ///< of a tile's first output, if the axis is transposed
  int halo = 0;         ///< likewise
  int tile_outputs = 0;
  int tile_inputs = 0;  ///< from one patch to the next
  divider period;
  divider output_step;  ///< within a strip
  divider patch;
  divider tiles;

  depthwise_axis() = default;
  depthwise_axis(const conv_axis& axis, bool transposed, bool has_strips)
      : in(static_cast<int>(axis.in)),
        out(static_cast<int>(axis.out)),
        kernel(static_cast<int>(axis.kernel)),
        stride(static_cast<int>(axis.stride)),
        dilation(static_cast<int>(axis.dilation)),
        first_input(static_cast<int>(-axis.pad)) {
    if (transposed) {
      const auto whole = static_cast<int>(phase_groups::divide_down(axis.pad, stride));
      halo = (kernel - 1) / stride;
      phase = static_cast<int>(axis.pad) - whole * stride;
      first_input = whole - halo;
      period = output_step = divider(stride);
    } else {
      period = divider(has_strips ? axis.period() : 1);
      output_step = divider(has_strips ? axis.reach() : 1);
      runs = lesser(static_cast<int>(period.divisor()), kernel);
      input_step = static_cast<int>(period.divisor()) * dilation;
    }
  }

  /// A tile has a multiple of the output step.
  [[nodiscard]] int patch_for(int outputs, bool transposed) const {
    return transposed ? (outputs - 1 + phase) / stride + 1 + halo
                      : (outputs - 1) * stride + (kernel - 1) * dilation + 1;
  }

  void cut(int outputs, bool transposed) {
    tile_outputs = outputs;
    tile_inputs = transposed ? outputs / stride : outputs * stride;
    patch = divider(patch_for(outputs, transposed));
    tiles = divider(divide_up(out, outputs));
  }
};

/// Blocks are numbered by their channels, their place on each axis, and their sample. Shared memory has the weights as
/// floats, [tap][input channel][channel], and then the patch.
struct depthwise_tiling {
  depthwise_axis axes[2];
  divider channel_tiles;
  divider row_strips;  ///< of a tile
  int group_size = 0;
  int weight_rows = 0;
  int shared_bytes = 0;
  std::int64_t blocks = 0;
  bool transposed = false;

  [[nodiscard]] TENWELD_HOST_DEVICE int pixels() const {
    return static_cast<int>(axes[0].patch.divisor() * axes[1].patch.divisor());
  }
  [[nodiscard]] TENWELD_HOST_DEVICE int strips() const {
    return static_cast<int>(row_strips.divisor()) * axes[1].tile_outputs;
  }
};

inline bool suits_depthwise(const conv_problem& problem, const gemm_element& element) {
  const std::int64_t size = problem.in_channels;
  const conv_axis& deep = problem.axes[2];
  bool suits = element.size < 8 && size == problem.out_channels &&
               (size == 1 || size == 4 || size == 8 || size == 16) && problem.groups * size >= 4 &&
               (deep.in | deep.out | deep.kernel) == 1 && deep.pad == 0;
  for (const conv_axis& axis : problem.axes) {
    suits = suits && axis.in > 0 && axis.stride <= 64 && axis.dilated_kernel() <= 1024 &&
            axis.dilation <= (problem.transposed ? 1 : 64);
  }
  return suits;
}

/// Takes the tile with the least staging and the fewest rounds of strips. Gives nothing if none fits.
inline std::optional<depthwise_tiling> tile_for_depthwise(const conv_problem& problem, const gemm_element& element,
                                                          const gpu_caps& caps) {
  if (!suits_depthwise(problem, element)) return std::nullopt;
  const bool transposed = problem.transposed;
  depthwise_tiling tiling;
  auto& [wide, high] = tiling.axes;
  wide = {problem.axes[0], transposed, true};
  high = {problem.axes[1], transposed, false};
  tiling.transposed = transposed;
  tiling.group_size = static_cast<int>(problem.in_channels);
  tiling.channel_tiles = divider(divide_up(problem.groups * problem.in_channels, depthwise_channels));
  if (problem.taps() * problem.in_channels > caps.shared_bytes / (4 * depthwise_channels)) return std::nullopt;
  tiling.weight_rows = static_cast<int>(problem.taps() * problem.in_channels);

  const int weight_bytes = divide_up(tiling.weight_rows, 8) * 8 * 4 * depthwise_channels;
  const int across = 4 * static_cast<int>(wide.output_step.divisor());
  const auto down = static_cast<int>(high.output_step.divisor());
  const std::int64_t planes = problem.batch * tiling.channel_tiles.divisor();
  double least = 0;
  for (int most_wide = 1; most_wide <= 128; most_wide += divide_up(most_wide, 2)) {
    const int width = evened(divide_up(wide.out, across), most_wide) * across;
    for (int most_high = 1; most_high <= 32 && (most_high == 1 || most_high < 2 * high.out);
         most_high += divide_up(most_high, 2)) {
      const int height = evened(divide_up(high.out, down), most_high) * down;
      const std::int64_t pixels = std::int64_t{wide.patch_for(width, transposed)} * high.patch_for(height, transposed);
      const std::int64_t bytes = weight_bytes + divide_up(pixels, 8) * 8 * depthwise_channels * element.size;
      if (bytes > caps.shared_bytes) break;
      const std::int64_t blocks = planes * divide_up(wide.out, width) * divide_up(high.out, height);
      const double each = static_cast<double>(pixels + tiling.weight_rows + gpu_tuning::depthwise_tile_pixels) +
                          static_cast<double>(divide_up(width / 4 * height, depthwise_strips)) * depthwise_strips *
                              (4 + tiling.weight_rows / (transposed ? across * down / 4.0 : 1) / 2);
      const auto resident = static_cast<double>(lesser<std::int64_t>(caps.shared_bytes / bytes, 4));
      const double cost =
          each * (static_cast<double>(divide_up(blocks, caps.multiprocessors)) + 2) * (1 + 2 / resident);
      if (tiling.blocks != 0 && cost >= least) continue;
      least = cost;
      wide.cut(width, transposed);
      high.cut(height, transposed);
      tiling.row_strips = divider(width / 4);
      tiling.shared_bytes = static_cast<int>(bytes);
      tiling.blocks = blocks;
    }
  }
  return tiling.blocks == 0 ? std::nullopt : std::optional(tiling);
}

}  // namespace tenweld::inline v1::detail
