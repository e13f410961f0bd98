// A transposed convolution to very few channels. Each input pixel is multiplied once, by every tap and output channel,
// and each output then adds up the *partials* that reach it. A tile holds the partials of a box of pixels.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "tenweld/layout/divider.hpp"
#include "tenweld/ops/conv/plan/problem.hpp"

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

}  // namespace tenweld::inline v1::detail
