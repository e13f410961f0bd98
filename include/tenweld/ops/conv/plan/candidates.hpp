// The kernels that can run a piece of a convolution on a GPU. Which is fastest is for ranking.hpp to say.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tenweld/ops/conv/plan/col2im.hpp"
#include "tenweld/ops/conv/plan/multistage_memory.hpp"
#include "tenweld/ops/conv/plan/tma_tiling.hpp"

namespace tenweld::inline v1::detail {

enum class conv_kernel : std::uint8_t { direct, upsampling, gemm_col2im, multistage, sm90_tma };

/// How the input reaches a kernel.
enum class input_path : std::uint8_t {
  in_place,
  copied,    ///< first into whole chunks
  gathered,  ///< by sm90_tma's producers, where each GEMM has one tap
  im2col,
};

struct kernel_choice {
  conv_kernel kernel = conv_kernel::direct;
  input_path input = input_path::in_place;
  tile_shape tile{};  ///< empty for the kernels that have none
  int splits = 1;     ///< of K

  [[nodiscard]] bool is_gemm() const { return kernel >= conv_kernel::gemm_col2im; }
};

struct kernel_plan : kernel_choice {
  conv_piece piece{};
  bool channels_inner = false;
  std::int64_t workspace_bytes = 0;  ///< for packed weights and a copy of the input
  // Only that of the kernel is set.
  col2im_tiling col2im{};
  multistage_tiling multistage{};
  tma_tiling tma{};

  /// The problem whose weights and channels the kernel sees.
  [[nodiscard]] conv_problem summed() const {
    return input == input_path::im2col ? over_im2col(piece.problem) : piece.problem;
  }
};

/// The narrow, the tall and the wide one. Doubles have only the first.
constexpr tile_shape multistage_tile(const gemm_element& element) { return {128, element.size == 8 ? 32 : 64}; }
inline constexpr tile_shape tall_multistage_tile{256, 64};
inline constexpr tile_shape wide_multistage_tile{128, 128};

inline constexpr int direct_channels = 4;  ///< that a thread of the direct kernels sums

/// Whether each group has one channel, and those of a thread are an aligned vec in `x`.
inline bool has_depthwise_vecs(const conv_problem& problem, const conv_tensor<void>& x, int size) {
  return problem.in_channels == 1 && problem.out_channels == 1 &&
         chunk_source::of(x, {}, problem.groups, size).piece_bytes >= direct_channels * size;
}

/// Each member gives nothing for a kernel that cannot run the piece, or not within the workspace.
class kernel_candidates {
 public:
  kernel_candidates(const conv_call& call, const gpu_caps& caps, const conv_piece& piece)
      : call_(call), caps_(caps), piece_(piece), problem_(piece.problem), x_(call.input(piece)) {}

  [[nodiscard]] std::optional<kernel_plan> plan(const kernel_choice& choice) const {
    if (choice.kernel == conv_kernel::sm90_tma) {
      return sm90_tma(choice.input, tma_tiling_for(choice.input == input_path::im2col, choice.tile), choice.splits);
    }
    if (choice.splits != 1) return std::nullopt;
    if (choice.kernel == conv_kernel::multistage) return multistage(choice.input, choice.tile, gemms_for(choice.input));
    if (choice.input != input_path::in_place || choice.tile.rows != 0) return std::nullopt;
    if (choice.kernel == conv_kernel::gemm_col2im) return col2im();
    return choice.kernel == conv_kernel::upsampling ? upsampling() : start(choice);
  }

  /// It runs anything whose weights are not packed in chunks.
  [[nodiscard]] kernel_plan direct() const {
    kernel_plan plan{{}, piece_, call_.output.channels_inner};
    if (call_.w.packed == nullptr) plan.workspace_bytes = problem_.weight_count() * call_.element.size;
    return plan;
  }

  /// For a depthwise layer with no third axis, whose kernel spans at most two strides.
  [[nodiscard]] std::optional<kernel_plan> upsampling() const {
    const auto has_two_taps = [](const conv_axis& axis) {
      return axis.in > 0 && axis.dilation == 1 && axis.kernel <= 2 * axis.stride;
    };
    const auto& [wide, high, deep] = problem_.axes;
    const bool interpolates = problem_.transposed && problem_.in_channels == 1 && has_two_taps(wide) &&
                              has_two_taps(high) && deep.in == 1 && deep.out == 1 && deep.kernel == 1 && deep.pad == 0;
    const conv_output& output = call_.output;
    const std::int64_t along =
        output.channels_inner ? problem_.groups * problem_.out_channels : wide.out | piece_.out_start[0];
    if (!interpolates || output.vec_length != 4 || !output.has_vecs || along % 4 != 0 ||
        divide_up(high.out, high.stride) < gpu_tuning::upsampling_rows || magnitude(x_.strides[1]) > highest<int>) {
      return std::nullopt;
    }
    // Lanes would read different cache lines.
    if (!output.channels_inner && has_depthwise_vecs(problem_, call_.x, call_.element.size)) return std::nullopt;
    return start({conv_kernel::upsampling});
  }

  [[nodiscard]] std::optional<kernel_plan> col2im() const {
    const auto tiling = tile_for_col2im(problem_, call_.element, x_.piece_bytes == 0, caps_);
    if (!tiling) return std::nullopt;
    auto plan = start({conv_kernel::gemm_col2im});
    if (plan) plan->col2im = *tiling;
    return plan;
  }

  /// None where the problem does not fit a GEMM.
  [[nodiscard]] std::vector<multistage_gemm> gemms_for(input_path input) const {
    if (!fits_gemm(problem_, call_.element)) return {};
    return gemms_of(input == input_path::im2col ? over_im2col(problem_) : problem_,
                    problem_.out_channels >= gpu_tuning::conv_separate_channels);
  }

  [[nodiscard]] bool has_multistage_tile(const tile_shape& tile, input_path input) const {
    if (tile == multistage_tile(call_.element)) return true;
    if (call_.element.size == 8) return false;
    if (tile == tall_multistage_tile) return caps_.shared_bytes >= gpu_tuning::multiprocessor_bytes / 2;
    return tile == wide_multistage_tile && input != input_path::im2col &&
           caps_.shared_bytes >= gpu_tuning::conv_least_wide_memory;
  }

  [[nodiscard]] std::optional<kernel_plan> multistage(input_path input, const tile_shape& tile,
                                                      std::vector<multistage_gemm> gemms) const {
    const bool gathers = input == input_path::im2col;
    if (!has_multistage_tile(tile, input) || input == input_path::gathered) return std::nullopt;
    if (gathers && problem_.in_channels * problem_.taps() > max_im2col_size) return std::nullopt;
    auto plan = start({conv_kernel::multistage, input, tile});
    if (plan) plan->multistage = tile_for_multistage(std::move(gemms), plan->summed(), call_, tile, gathers, caps_);
    return plan;
  }

  /// Has no GEMMs where the sm_90a kernel cannot run.
  [[nodiscard]] tma_tiling tma_tiling_for(bool by_im2col, const tile_shape& wanted = {}) const {
    const conv_problem summed = by_im2col ? over_im2col(problem_) : problem_;
    if (!caps_.has_tma() || call_.output.vec_length != 4 || !has_tma_channels(summed) ||
        !fits_gemm(problem_, call_.element))
      return {};
    return fastest_tma_tiling(summed, call_.element, call_.output.channels_inner, by_im2col, caps_, wanted);
  }

  [[nodiscard]] std::optional<kernel_plan> sm90_tma(input_path input, tma_tiling tiling, int splits) const {
    if (tiling.gemms.empty() || splits > tiling.most_splits(caps_) || !tma_can_read(input, tiling)) return std::nullopt;
    auto plan = start({conv_kernel::sm90_tma, input, tiling.tile, splits});
    if (plan) plan->tma = std::move(tiling);
    return plan;
  }

  [[nodiscard]] bool k_blocks_keep_to_groups() const {
    return problem_.groups == 1 || problem_.in_channels % call_.element.k_block_length() == 0;
  }

  /// The plan without its tiling, if the operands can be brought into the kernel's form.
  [[nodiscard]] std::optional<kernel_plan> start(const kernel_choice& choice) const {
    const bool is_packed = call_.w.packed != nullptr;
    if (is_packed && choice.is_gemm() != prefers_gemm(call_.problem, call_.element)) return std::nullopt;
    kernel_plan plan = direct();
    static_cast<kernel_choice&>(plan) = choice;
    if (!choice.is_gemm()) return plan;
    if (!fits_gemm(problem_, call_.element) || (choice.input == input_path::im2col && !can_gather_im2col()))
      return std::nullopt;
    if (!is_packed) {
      plan.workspace_bytes = weight_chunk_bytes(plan.summed(), call_.element);
      if (plan.workspace_bytes >= call_.budget_bytes()) return std::nullopt;
    }
    if (choice.input == input_path::copied) {
      const chunk_copy copy(x_, problem_.input_shape(), call_.element);
      if (!copy.fits(call_.budget_bytes() - plan.workspace_bytes)) return std::nullopt;
      plan.workspace_bytes += copy.bytes;
    }
    return plan;
  }

 private:
  [[nodiscard]] bool can_gather_im2col() const {
    conv_weights<void> w = call_.w;
    return !problem_.transposed && w.packed == nullptr && fits_im2col(problem_, call_.x, call_.element) &&
           merge_taps_into_channels(problem_, w);
  }

  [[nodiscard]] bool tma_can_read(input_path input, const tma_tiling& tiling) const {
    if (input == input_path::im2col) return true;
    if (input != input_path::gathered)
      return k_blocks_keep_to_groups() && (input == input_path::copied || x_.suits_tma());
    return tiling.has_single_taps() && fits_im2col(by_pixel(problem_), call_.x, call_.element);
  }

  const conv_call& call_;
  const gpu_caps& caps_;
  const conv_piece& piece_;
  const conv_problem& problem_;
  chunk_source x_;
};

}  // namespace tenweld::inline v1::detail
