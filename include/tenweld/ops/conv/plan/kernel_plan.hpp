// How one kernel runs a piece of a convolution on a GPU.
#pragma once

#include <cstdint>

#include "tenweld/ops/conv/plan/col2im.hpp"
#include "tenweld/ops/conv/plan/depthwise.hpp"
#include "tenweld/ops/conv/plan/multistage_memory.hpp"
#include "tenweld/ops/conv/plan/thin.hpp"
#include "tenweld/ops/conv/plan/tma_tiling.hpp"

namespace tenweld::inline v1::detail {

enum class conv_kernel : std::uint8_t {
  direct,
  upsampling,
  depthwise,
  gemm_col2im,
  thin,
  multistage,
  sm90_tma,
  sm80_cp_async
};

/// How the input reaches a kernel.
enum class input_path : std::uint8_t {
  in_place,
  copied,    ///< first into whole chunks
  gathered,  ///< by the producer warps, where each GEMM has one tap
  im2col,
};

struct kernel_choice {
  conv_kernel kernel = conv_kernel::direct;
  input_path input = input_path::in_place;
  tile_shape tile{};          ///< empty for the kernels that have none
  int splits = 1;             ///< of K
  bool has_partials = false;  ///< whether the splits meet in global memory, and not in a cluster
  bool tf32x3 = false;

  bool operator==(const kernel_choice&) const = default;
  [[nodiscard]] bool is_gemm() const { return kernel >= conv_kernel::gemm_col2im; }
  [[nodiscard]] bool is_warp_specialised() const { return kernel >= conv_kernel::sm90_tma; }
};

struct kernel_plan : kernel_choice {
  conv_piece piece{};
  bool channels_inner = false;
  std::int64_t workspace_bytes = 0;  ///< for packed weights, a copy of the input and partial sums
  double cycles = 0;
  int launches = 1;  ///< with those that fill and empty the workspace
  // Only that of the kernel is set.
  depthwise_tiling depthwise{};
  col2im_tiling col2im{};
  thin_tiling thin{};
  multistage_tiling multistage{};
  tma_tiling tma{};

  /// The problem whose weights and channels the kernel sees.
  [[nodiscard]] conv_problem summed() const {
    return input == input_path::im2col ? over_im2col(piece.problem) : piece.problem;
  }
};

/// The narrow tile, which is the largest for doubles, and the wide one, whose warps take 64 rows.
constexpr tile_shape multistage_tile(const gemm_element& element) { return {128, element.size == 8 ? 32 : 64}; }
inline constexpr tile_shape wide_multistage_tile{128, 128};
constexpr bool is_wide(const tile_shape& tile) { return tile.columns == wide_multistage_tile.columns; }

/// Fewer columns give a small layer more blocks, and more rows share the weights.
inline constexpr tile_shape multistage_tiles[] = {{128, 16}, {128, 32}, {128, 64}, {256, 64}, {128, 128}, {256, 128}};

inline constexpr int direct_channels = 4;  ///< that a thread of the direct kernels sums

/// Whether each group has one channel, and those of a thread are an aligned vec in `x`.
inline bool has_depthwise_vecs(const conv_problem& problem, const conv_tensor<void>& x, int size) {
  return problem.in_channels == 1 && problem.out_channels == 1 &&
         chunk_source::of(x, {}, problem.groups, size).piece_bytes >= direct_channels * size;
}

}  // namespace tenweld::inline v1::detail
