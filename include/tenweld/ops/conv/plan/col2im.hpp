// A transposed convolution to very few channels. Each input pixel is multiplied once, by every tap and output channel,
// and each output then adds up the *partials* that reach it. A tile holds the partials of a box of pixels.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include "tenweld/ops/conv/plan/call.hpp"

namespace tenweld::inline v1::detail {

/// Output `o` is at position `(o + pad) / stride`, and has partials from the pixel there and from `halo` before it.
struct col2im_axis {
  int in = 1;
  int out = 1;
  int kernel = 1;
  int pad = 0;
  int halo = 0;
  int first_position = 0;
  int positions = 1;
  int tile_positions = 1;
  divider stride;
  divider tiles;
  divider pixels;   ///< of a tile
  divider outputs;  ///< of a tile, before cropping

  col2im_axis() = default;
  /// `axis` is not dilated, and has an input.
  explicit col2im_axis(const conv_axis& axis)
      : in(static_cast<int>(axis.in)),
        out(static_cast<int>(axis.out)),
        kernel(static_cast<int>(axis.kernel)),
        pad(static_cast<int>(axis.pad)),
        halo(static_cast<int>((axis.kernel - 1) / axis.stride)),
        first_position(static_cast<int>(axis.pad / axis.stride)),
        positions(static_cast<int>((axis.out - 1 + axis.pad) / axis.stride) - first_position + 1),
        stride(axis.stride) {}

  [[nodiscard]] TENWELD_HOST_DEVICE bool is_single() const {
    return (in | out | kernel) == 1 && pad == 0 && stride.divisor() == 1;
  }

  /// The fewest tiles that need at most so many pixels each, or 0.
  [[nodiscard]] int tiles_within(int room) const {
    return room >= in ? 1 : room > halo ? divide_up(positions, room - halo) : 0;
  }
  [[nodiscard]] int pixels_for(int count) const { return lesser(divide_up(positions, count) + halo, in); }

  void cut_into(int count) {
    tile_positions = divide_up(positions, count);
    tiles = divider(divide_up(positions, tile_positions));
    pixels = divider(pixels_for(count));
    outputs = divider(std::int64_t{tile_positions} * stride.divisor());
  }
};

struct col2im_limits {
  int most_pixels;
  int round_pixels;  ///< that a block multiplies at once
  int line_cost;     ///< in pixels, of each line that a tile starts
  std::int64_t samples;
  int resident_tiles;
};

/// Cuts the axes into the tiles that take the least time. Returns false if their halos would be most of their work.
inline bool cut_for_col2im(col2im_axis (&axes)[spatial_axes], const col2im_limits& limits) {
  std::int64_t least = highest<std::int64_t>;
  int best[spatial_axes] = {};
  const auto judge = [&](const int(&counts)[spatial_axes]) {
    const int lines = axes[1].pixels_for(counts[1]) * axes[2].pixels_for(counts[2]);
    const int pixels = lines * axes[0].pixels_for(counts[0]);
    const std::int64_t tiles = std::int64_t{counts[0]} * counts[1] * counts[2];
    if (tiles * pixels > std::int64_t{3} * axes[0].in * axes[1].in * axes[2].in) return;
    const int each = (divide_up(pixels, limits.round_pixels) + 1) * limits.round_pixels + pixels +
                     (counts[0] == 1 ? 0 : lines * limits.line_cost);
    const std::int64_t cost = each * divide_up(tiles * limits.samples, limits.resident_tiles);
    if (cost >= least) return;
    least = cost;
    for (int i = 0; i < spatial_axes; ++i) best[i] = counts[i];
  };
  for (const int room : {limits.most_pixels, limits.most_pixels * 3 / 4, limits.most_pixels / 3}) {
    for (int wide = 8; wide < 2 * lesser(axes[0].in, room) + 8; wide += wide / 2) {
      const int across = axes[0].tiles_within(lesser(wide, room));
      for (int deep = 1; across != 0 && deep < 2 * lesser(axes[2].in, 16); deep *= 2) {
        const int back = axes[2].tiles_within(deep);
        const int down =
            back == 0 ? 0 : axes[1].tiles_within(room / axes[0].pixels_for(across) / axes[2].pixels_for(back));
        if (down != 0) judge({across, down, back});
      }
    }
  }
  if (best[0] == 0) return false;
  for (int i = 0; i < spatial_axes; ++i) axes[i].cut_into(best[i]);
  return true;
}

inline constexpr int col2im_channels = 4;  ///< the most that a group may have
inline constexpr int col2im_threads = 512;
inline constexpr int partial_block = 16;
inline constexpr int pass_blocks = 3;
inline constexpr int step_chunks = 4;  ///< of K, that a warp multiplies at once

/// Tiles are numbered by their place on each axis, their sample and their group, and blocks take them in turn. A
/// pixel's partials are [tap][channel].
struct col2im_tiling {
  col2im_axis axes[spatial_axes];
  std::uint32_t tiles = 0;
  int blocks = 0;
  divider batch;
  divider out_channels;
  divider position_quads;  ///< of the phases and channels of a position on axis 0
  divider line_quads;      ///< of a tile
  divider passes;          ///< over each pixel
  divider weights_pitch;   ///< in shared memory, where they are [chunk][partial]
  int chunks = 0;
  int partials = 0;
  int pass_partials = 0;
  int pixels = 1;
  int partials_pitch = 0;

  [[nodiscard]] TENWELD_HOST_DEVICE int weight_chunks() const {
    return divide_up(chunks, step_chunks) * step_chunks * static_cast<int>(weights_pitch.divisor());
  }
  [[nodiscard]] int shared_bytes() const {
    return weight_chunks() * chunk_bytes + partials_pitch * partials * int{sizeof(float)};
  }
};

/// Gives nothing if the kernel cannot take the problem. It `gathers` an input whose channels are not inner.
inline std::optional<col2im_tiling> tile_for_col2im(const conv_problem& problem, const gemm_element& element,
                                                    bool gathers, const gpu_caps& caps) {
  const std::int64_t partials = problem.taps() * problem.out_channels;
  const std::int64_t chunks = element.chunks_of(problem.in_channels);
  const int room = lesser(gpu_tuning::conv_col2im_bytes, caps.shared_bytes);
  bool suits = problem.transposed && element.size < 8 && problem.out_channels <= col2im_channels &&
               partials * chunks * chunk_bytes < room / 4 * 3;
  for (const conv_axis& axis : problem.axes) suits = suits && axis.dilation == 1 && axis.in > 0 && axis.pad >= 0;
  if (!suits) return std::nullopt;

  col2im_tiling tiling;
  tiling.batch = divider(problem.batch);
  tiling.out_channels = divider(problem.out_channels);
  tiling.chunks = static_cast<int>(chunks);
  tiling.partials = static_cast<int>(partials);
  const int blocks = divide_up(tiling.partials, partial_block);
  tiling.pass_partials = evened(blocks, pass_blocks) * partial_block;
  const int passes = divide_up(tiling.partials, tiling.pass_partials);
  tiling.passes = divider(passes);
  // These two pitches keep a warp's lanes in different banks.
  tiling.weights_pitch = divider(blocks * partial_block + 2);
  const auto pitch_for = [](int pixels) { return divide_up(pixels, warp_size) * warp_size + 8; };

  for (int i = 0; i < spatial_axes; ++i) tiling.axes[i] = col2im_axis(problem.axes[i]);
  const int pixels =
      (room - tiling.weight_chunks() * chunk_bytes) / (tiling.partials * int{sizeof(float)}) - pitch_for(0);
  const col2im_limits limits{lesser(pixels, gpu_tuning::conv_col2im_pixels) / warp_size * warp_size,
                             greater(col2im_threads / passes, warp_size),
                             gathers ? gpu_tuning::conv_col2im_line_cost : 0, problem.batch * problem.groups,
                             caps.multiprocessors};
  if (limits.most_pixels <= 0 || !cut_for_col2im(tiling.axes, limits)) return std::nullopt;
  std::int64_t tiles = limits.samples;
  for (const col2im_axis& axis : tiling.axes) {
    tiles *= axis.tiles.divisor();
    tiling.pixels *= static_cast<int>(axis.pixels.divisor());
  }
  tiling.tiles = static_cast<std::uint32_t>(tiles);
  tiling.blocks = static_cast<int>(lesser<std::int64_t>(tiles, caps.multiprocessors));
  tiling.partials_pitch = pitch_for(tiling.pixels);
  tiling.position_quads = divider(divide_up(problem.axes[0].stride * problem.out_channels, 4));
  tiling.line_quads = divider(std::int64_t{tiling.axes[0].tile_positions} * tiling.position_quads.divisor());
  return tiling;
}

}  // namespace tenweld::inline v1::detail
