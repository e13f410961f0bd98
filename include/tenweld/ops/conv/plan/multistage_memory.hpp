// The multistage kernel's shared memory: the epilogue's tables, the loader's tables, and then the stages. The sums
// later take the place of the last two.
#pragma once

#include <utility>
#include <vector>

#include "tenweld/ops/conv/plan/im2col.hpp"
#include "tenweld/ops/conv/plan/multistage_tiling.hpp"

namespace tenweld::inline v1::detail {

/// The sums lie in lines. If channels are inner, a line is a row. Otherwise it has every row of `fold` columns, which
/// are the phases of the innermost axis.
struct accumulator_lines {
  int fold;
  int count;
  int length;
  int pitch;  ///< padded, so that a warp's sums fall in different banks

  TENWELD_HOST_DEVICE accumulator_lines(const multistage_gemm& gemm, int rows, bool channels_inner)
      : fold(channels_inner ? 0 : gemm.axes[0].tile_phases),
        count(channels_inner ? rows : gemm.columns / fold),
        length(channels_inner ? gemm.columns : rows * fold),
        pitch(channels_inner ? (divide_up(length, 8) | 1) * 8 : length + (fold == 1 ? 4 : 8)) {}

  /// With lines for the columns that pad the tile to a multiple of 8.
  [[nodiscard]] TENWELD_HOST_DEVICE int size() const {
    return (fold == 0 ? count : divide_up(divide_up(count * fold, 8) * 8, fold)) * pitch;
  }
};

/// For a tile of up to so many rows and columns.
TENWELD_GENERIC int epilogue_table_bytes(int rows, int columns, int tensors) {
  return divide_up((rows + columns) * (8 * tensors + 4) + 4 * columns, 128) * 128;
}

inline constexpr int tap_group_bytes = 2 * max_stage_steps * int{sizeof(int)};

/// With room for the offsets that `stage_chunks` reads past the last.
inline int patch_table_bytes(int pixels, int rows) {
  return divide_up(tap_group_bytes + 8 * pixels + 12 * rows, 128) * 128;
}

inline int im2col_table_bytes(int elements, int rows) {
  return divide_up(tap_group_bytes + rows * im2col_row_bytes + elements * int{sizeof(im2col_element)}, 128) * 128;
}

/// The most that a multiprocessor has registers for.
constexpr int resident_blocks(const tile_shape& tile) { return 4 * 128 * 64 / (tile.rows * greater(tile.columns, 64)); }

/// Tiles a problem, which is already over im2col rows if it `gathers` them, and sizes the memory of each GEMM.
inline multistage_tiling tile_for_multistage(std::vector<multistage_gemm> gemms, const conv_problem& problem,
                                             const conv_call& call, const tile_shape& tile, bool gathers,
                                             const gpu_caps& caps) {
  const auto chunks = static_cast<int>(call.element.chunks_of(problem.in_channels));
  const int table_bytes =
      epilogue_table_bytes(tile.rows, greater(tile.columns, call.element.size == 8 ? 32 : 64), call.output.tensors);
  // Few blocks leave each other room for longer stages.
  const std::int64_t blocks =
      element_count(problem.output_shape()) /
      (tile.rows * lesser<std::int64_t>(tile.columns, problem.out_channels * gemms.front().phases()));
  const int budget =
      gpu_tuning::multiprocessor_bytes / lesser(resident_blocks(tile), blocks < 2 * caps.multiprocessors ? 2 : 4);
  const int room = lesser(budget + greater(table_bytes - 8192, 0), caps.shared_bytes) - table_bytes -
                   patch_table_bytes(max_patch_rows * tile.rows, tile.rows);
  multistage_tiling tiling(std::move(gemms), problem, chunks,
                           {tile.rows, tile.columns, room / pipeline_stages, call.output.channels_inner});
  for (multistage_gemm& gemm : tiling.gemms) {
    gemm.loader_table_bytes = gathers ? im2col_table_bytes(chunks * call.element.chunk_length(), tile.rows)
                                      : patch_table_bytes(gemm.patch_pixels, tile.rows);
    const int staged =
        gemm.loader_table_bytes + lesser(gemm.tap_groups * gemm.group_stages, pipeline_stages) * gemm.stage_bytes;
    const int sums = accumulator_lines(gemm, tile.rows, call.output.channels_inner).size() * call.element.sum_size();
    gemm.shared_bytes = table_bytes + greater(staged, sums);

    const tiled_phase_group& inner = gemm.axes[0];
    const std::int64_t counts = call.output.channels_inner ? problem.out_channels | gemm.tile_channels
                                : inner.are_adjacent(inner.tile_phases)
                                    ? inner.out_first | problem.axes[0].out | tiling.box.extents[0] * inner.tile_phases
                                    : 1;
    gemm.has_vecs = call.output.has_vecs && counts % call.output.vec_length == 0;
  }
  return tiling;
}

}  // namespace tenweld::inline v1::detail
