// How the thin kernel divides a convolution of stride 1.
//
// It counts axis 0 in *quads* of four positions. A block takes a *box* of rows of quads in one plane, and stages the
// *patch* of input under it, for some chunks of channels and one tap of axis 2 at a time.
#pragma once

#include <cstdint>
#include <optional>

#include "tenweld/gemm/config.hpp"
#include "tenweld/ops/conv/plan/call.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int quad_length = 4;
inline constexpr tile_shape thin_warp_tile{64, 32};
inline constexpr tile_shape thin_tiles[] = {{256, 32}, {128, 32}, {256, 64}, {128, 64}, {128, 128}, {64, 128}};
inline constexpr int most_thin_threads = 256;
inline constexpr int most_thin_taps = 49;  ///< on axes 0 and 1

constexpr int thin_threads(const tile_shape& tile) {
  return tile.rows / thin_warp_tile.rows * (tile.columns / thin_warp_tile.columns) * warp_size;
}

/// A transposed convolution of stride 1 is an ordinary one with its taps reversed.
struct thin_axis {
  int in;
  int out;
  int kernel;
  int dilation;
  int first;  ///< the input that output 0 meets first

  static thin_axis of(const conv_axis& axis, bool transposed) {
    const std::int64_t first = transposed ? axis.pad - (axis.dilated_kernel() - 1) : -axis.pad;
    return {static_cast<int>(axis.in), static_cast<int>(axis.out), static_cast<int>(axis.kernel),
            static_cast<int>(axis.dilation), static_cast<int>(first)};
  }
};

struct thin_tiling {
  thin_axis axes[spatial_axes]{};
  int lead = 0;           ///< the positions of the patch's first quad that no tap meets
  int width_bits = 0;     ///< of the box, in quads
  int height = 0;         ///< of the box
  divider patch_width{};  ///< in quads
  divider patch_quads{};
  int chunks = 0;          ///< of a group's input channels
  int stage_chunks = 0;    ///< an even number
  divider slices{};        ///< the stages of each tap of axis 2
  divider column_tiles{};  ///< of a group
  divider groups{};
  divider boxes[spatial_axes]{};
  std::int64_t blocks = 0;
  int shared_bytes = 0;  ///< of the stages, and of a chunk for each column of the epilogue's inputs

  [[nodiscard]] TENWELD_GENERIC int stages() const { return static_cast<int>(slices.divisor()) * axes[2].kernel; }
  [[nodiscard]] TENWELD_GENERIC int stage_bytes() const {
    return stage_chunks * static_cast<int>(patch_quads.divisor()) * quad_length * chunk_bytes;
  }
  /// Where in a stage a place of the first quad finds its input. A step is a tap of axes 0 and 1, for two chunks.
  [[nodiscard]] int offset_of(int step, int place) const {
    const int along = lead + place + step % axes[0].kernel * axes[0].dilation;
    const int down = step / axes[0].kernel % axes[1].kernel * axes[1].dilation;
    const int chunk = step / (axes[0].kernel * axes[1].kernel) * 2;
    return ((chunk * quad_length + along % quad_length) * static_cast<int>(patch_quads.divisor()) +
            down * static_cast<int>(patch_width.divisor()) + along / quad_length) *
           chunk_bytes;
  }
  [[nodiscard]] TENWELD_GENERIC int staged_bytes() const {
    return lesser(stages(), int{pipeline_stages}) * stage_bytes();
  }
};

/// Whether the input is in whole chunks or aligned quads, and every tensor of the epilogue in aligned vecs of four.
inline bool suits_thin(const conv_call& call, const conv_piece& piece, const gpu_caps& caps) {
  const conv_problem& problem = piece.problem;
  const chunk_source x = call.input(piece);
  const std::int64_t size = call.element.size;
  std::int64_t input_bits = reinterpret_cast<std::intptr_t>(x.data) | problem.axes[0].in * size;
  for (int axis = 1; axis < conv_rank; ++axis) input_bits |= x.strides[axis];
  const std::int64_t output_bits = call.output.channels_inner ? problem.out_channels | piece.out_start[channel_axis]
                                                              : problem.axes[0].out | piece.out_start[0];
  bool suits = caps.has_ampere_mma && size < 8 &&
               (x.piece_bytes == chunk_bytes || (x.strides[0] == size && input_bits % (quad_length * size) == 0)) &&
               call.output.has_vecs && call.output.vec_length == quad_length && output_bits % quad_length == 0 &&
               problem.axes[0].kernel * problem.axes[1].kernel <= most_thin_taps;
  for (const conv_axis& axis : problem.axes) {
    suits = suits && axis.stride == 1 &&
            greater(greater(axis.in, axis.out), greater(axis.dilated_kernel(), magnitude(axis.pad))) <= max_conv_span;
  }
  return suits;
}

/// Takes the box whose patches are smallest in all. Gives nothing if two chunks of each do not fit.
inline std::optional<thin_tiling> tile_for_thin(const conv_problem& problem, const conv_call& call,
                                                const tile_shape& tile, const gpu_caps& caps) {
  thin_tiling tiling;
  for (int i = 0; i < spatial_axes; ++i) tiling.axes[i] = thin_axis::of(problem.axes[i], problem.transposed);
  tiling.lead = tiling.axes[0].first & (quad_length - 1);
  const auto& [wide, high, deep] = problem.axes;
  const int quads = tile.rows / quad_length;
  constexpr int quad_bytes = quad_length * chunk_bytes;
  std::int64_t least = 0;
  for (int width = quads; width > 0; width /= 2) {
    const int height = quads / width;
    const std::int64_t patch_width = width + divide_up(tiling.lead + wide.dilated_kernel() - 1, quad_length);
    const std::int64_t patch = patch_width * (height + high.dilated_kernel() - 1);
    if (patch > caps.shared_bytes / (2 * pipeline_stages * quad_bytes)) continue;
    const std::int64_t across = divide_up(wide.out, width * quad_length);
    const std::int64_t down = divide_up(high.out, height);
    // A warp's rows are eight quads, and any fewer meet in shared memory's banks and write short stretches.
    const std::int64_t work = across * down * (patch + quads * (width < 8 ? 3 : 2));
    if (least != 0 && work >= least) continue;
    least = work;
    tiling.width_bits = log2_above(width);
    tiling.height = height;
    tiling.patch_width = divider(patch_width);
    tiling.patch_quads = divider(patch);
    tiling.boxes[0] = divider(across);
    tiling.boxes[1] = divider(down);
  }
  if (least == 0) return std::nullopt;

  const std::int64_t chunks = call.element.chunks_of(problem.in_channels);
  const std::int64_t room =
      lesser<std::int64_t>(thin_threads(tile) * gpu_tuning::thin_thread_bytes, caps.shared_bytes) /
      (tiling.patch_quads.divisor() * quad_bytes);
  const std::int64_t most =
      deep.kernel == 1 && chunks <= room ? chunks : greater<std::int64_t>(room / pipeline_stages & ~1, 2);
  tiling.chunks = static_cast<int>(chunks);
  tiling.slices = divider(divide_up(chunks, most));
  tiling.stage_chunks = static_cast<int>(2 * divide_up(chunks / 2, tiling.slices.divisor()));
  tiling.column_tiles = divider(divide_up(problem.out_channels, tile.columns));
  tiling.groups = divider(problem.groups);
  tiling.boxes[2] = divider(deep.out);
  tiling.blocks = problem.batch * problem.groups * tiling.column_tiles.divisor();
  for (const divider& along : tiling.boxes) tiling.blocks *= along.divisor();
  tiling.shared_bytes = tiling.staged_bytes() + (call.output.tensors - 1) * tile.columns * chunk_bytes;
  if (tiling.shared_bytes > caps.shared_bytes) return std::nullopt;
  return tiling;
}

}  // namespace tenweld::inline v1::detail
