// The planner of convolutions on a GPU. See gemm/planning.hpp.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenweld/gemm/planning.hpp"
#include "tenweld/ops/conv/plan/ranking.hpp"
#include "tenweld/ops/conv/plan/rewrites.hpp"

namespace tenweld::inline v1::detail {

struct conv_choice {
  conv_rewrite rewrite = conv_rewrite::none;
  std::optional<kernel_choice> kernel{};  ///< if there is none, the best
};

struct gpu_conv_plan : rewritten_call {
  std::vector<kernel_plan> kernels{};  ///< one for each piece, in the order of their channels

  /// Packed weights do not count.
  [[nodiscard]] std::int64_t scratch_bytes() const {
    std::int64_t most = 0;
    for (const kernel_plan& kernel : kernels) most = greater(most, kernel.workspace_bytes);
    return workspace_bytes + most;
  }
};

/// Fills in `plan_piece(call, piece)` for each piece. False if that gives nothing for one.
template <std::invocable<const conv_call&, const conv_piece&> PlanPiece>
bool plan_pieces(gpu_conv_plan& plan, bool as_gemm, const PlanPiece& plan_piece) {
  plan.kernels.clear();
  const std::int64_t channels = plan.call.problem.out_channels;
  const std::int64_t step = plan.rewrite == conv_rewrite::split_n ? first_half_of(channels) : channels;
  bool is_whole = true;
  for (std::int64_t first = 0; first < channels; first += step) {
    conv_call call = plan.call;
    call.problem.out_channels = lesser(step, channels - first);
    if (step != channels) call.problem.set_workspace(0);
    conv_piece whole{as_gemm ? without_idle_taps(call.problem) : call.problem};
    whole.out_start[channel_axis] = first;
    for_each_conv_piece(whole, max_conv_piece, [&](const conv_piece& piece) {
      std::optional<kernel_plan> kernel = plan_piece(call, piece);
      if (kernel) plan.kernels.push_back(std::move(*kernel));
      is_whole = is_whole && kernel;
    });
  }
  return is_whole;
}

inline gpu_conv_plan with_best_kernels(const rewritten_call& rewritten, const gpu_caps& caps) {
  gpu_conv_plan plan{rewritten};
  const auto gemm = [&](const conv_call& call, const conv_piece& piece) {
    return kernel_ranking(call, caps, piece).best_gemm();
  };
  const auto direct = [&](const conv_call& call, const conv_piece& piece) {
    return kernel_ranking(call, caps, piece).best_direct();
  };
  if (!prefers_gemm(plan.call.problem, plan.call.element) || !plan_pieces(plan, true, gemm))
    plan_pieces(plan, false, direct);
  return plan;
}

inline gpu_conv_plan plan_for(const conv_call& call, const gpu_caps& caps) {
  return with_best_kernels(best_rewrite(call, caps), caps);
}

inline std::optional<gpu_conv_plan> plan_for(const conv_call& call, const gpu_caps& caps, const conv_choice& choice) {
  const std::optional<rewritten_call> rewritten =
      choice.rewrite == conv_rewrite::none      ? rewritten_call{conv_rewrite::none, call}
      : choice.rewrite == conv_rewrite::swap_ab ? swap_ab(call)
      : choice.rewrite == conv_rewrite::split_n ? split_n(call)
                                                : rewrite_filter(call, choice.rewrite == conv_rewrite::split_filter);
  if (!rewritten) return std::nullopt;
  gpu_conv_plan plan = with_best_kernels(*rewritten, caps);
  if (const std::optional<kernel_choice>& kernel = choice.kernel) {
    const auto forced = [&](const conv_call& own, const conv_piece& piece) {
      return kernel_candidates(own, caps, piece).plan(*kernel);
    };
    if (!plan_pieces(plan, kernel->is_gemm(), forced)) return std::nullopt;
  }
  if (plan.scratch_bytes() > call.budget_bytes()) return std::nullopt;
  return plan;
}

inline std::string describe(const conv_problem& problem) {
  const auto along = [&](std::int64_t conv_axis::* member) {
    std::string text;
    for (int i = spatial_axes; i-- > 0;) text += std::to_string(problem.axes[i].*member) + (i == 0 ? "" : "x");
    return text;
  };
  return "batch=" + std::to_string(problem.batch) + " groups=" + std::to_string(problem.groups) +
         " channels=" + std::to_string(problem.in_channels) + ">" + std::to_string(problem.out_channels) +
         " in=" + along(&conv_axis::in) + " kernel=" + along(&conv_axis::kernel) +
         " stride=" + along(&conv_axis::stride);
}

/// It has the problem as it is after any rewrite.
inline std::string describe(const gpu_conv_plan& plan) {
  constexpr const char* rewrites[] = {"", " after space_to_depth", " after split_filter", " after swap_ab",
                                      " with split_n"};
  constexpr const char* kernels[] = {"direct", "upsampling", "gemm_col2im", "multistage", "sm90_tma"};
  constexpr const char* inputs[] = {"", " input=copied", " input=gathered", " input=im2col"};
  std::string text =
      describe(plan.call.element) + " " + describe(plan.call.problem) + rewrites[static_cast<int>(plan.rewrite)] + ":";
  for (const kernel_plan& own : plan.kernels) {
    text.append(" ")
        .append(kernels[static_cast<int>(own.kernel)])
        .append(describe(own.tile, own.splits))
        .append(inputs[static_cast<int>(own.input)])
        .append(",");
  }
  return text + " workspace=" + std::to_string(plan.scratch_bytes());
}

}  // namespace tenweld::inline v1::detail
