// The planner of the weights' gradient on a GPU. See gemm/planning.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "tenweld/ops/conv/plan/gradient_candidates.hpp"
#include "tenweld/ops/conv/plan/planner.hpp"

namespace tenweld::inline v1::detail {

inline std::optional<gradient_plan> plan_for(const gradient_call& call, const gpu_caps& caps,
                                             const gradient_choice& choice) {
  const gradient_candidates all(call, caps, choice.space_to_depth);
  auto plan = choice.kernel == gradient_kernel::direct       ? all.direct()
              : choice.kernel == gradient_kernel::multistage ? all.multistage(choice.tile, choice.by_im2col)
              : choice.kernel == gradient_kernel::shallow    ? all.shallow()
                                                             : all.sm90_tma();
  return plan && plan->space_to_depth == choice.space_to_depth ? plan : std::nullopt;
}

/// Whether gathering a tile's columns is repaid by the rows that it is taken down.
inline bool repays_shallow(const gradient_plan& plan) {
  const conv_problem& problem = plan.filter.problem;
  const shallow_gradient_tiling& tiling = plan.shallow;
  const auto rows = lesser<std::int64_t>(tiling.tiles_per_block, tiling.row_tiles.divisor());
  return lesser<std::int64_t>(tiling.columns, problem.out_channels) > shallow_gradient_tiling::side / 2 &&
         problem.positions() <= rows * gpu_tuning::gradient_shallow_pixels;
}

/// Its tiles must be full enough. Each piece costs several launches, and a pass over the partial sums.
inline bool repays_tma(const gradient_plan& plan, std::int64_t copied_bytes) {
  const conv_problem& problem = plan.filter.problem;
  const int length = plan.element.k_block_length();
  const std::int64_t stages = plan.tiles * divide_up(problem.positions(), length);
  const double waste =
      plan.element.uses_tensor_cores() ? gpu_tuning::tma_wgmma_gradient_waste : gpu_tuning::tma_fma_gradient_waste;
  return repays_copy(problem, copied_bytes / plan.element.size) &&
         static_cast<double>(stages) * mn_major_tile.rows * mn_major_tile.columns * length <=
             waste * problem.products() &&
         (plan.steps.size() == 1 || stages >= std::ssize(plan.steps) * gpu_tuning::tma_piece_stages);
}

/// The narrow tile that pads least, unless the wide one pads little more.
inline tile_shape multistage_gradient_tile(const conv_problem& summed, const gemm_element& element, bool may_be_wide) {
  const std::int64_t columns = multistage_gradient_tiling::columns_of(summed, element);
  const auto area = [&](const tile_shape& tile) {
    return divide_up(summed.out_channels, tile.rows) * tile.rows * divide_up(columns, tile.columns) * tile.columns;
  };
  tile_shape best = multistage_gradient_tiling::narrow_tile(element, 1);
  for (const int across : {2, 4}) {
    if (const tile_shape tile = multistage_gradient_tiling::narrow_tile(element, across); area(tile) < area(best))
      best = tile;
  }
  const int percent =
      element.uses_tensor_cores() ? gpu_tuning::gradient_wide_percent : gpu_tuning::gradient_wide_fma_percent;
  return may_be_wide && columns > 96 && 100 * area(wide_multistage_tile) <= percent * area(best) ? wide_multistage_tile
                                                                                                 : best;
}

inline gradient_plan plan_for(const gradient_call& call, const gpu_caps& caps) {
  const gradient_candidates all(
      call, caps, repays_filter_rewrite(call.problem) && !repays_im2col(call.problem, call.in, call.element));
  const conv_problem& problem = all.problem();
  if (auto plan = all.shallow(); plan && repays_shallow(*plan)) return std::move(*plan);
  if (problem.positions() > gpu_tuning::gradient_least_tma_pixels) {
    if (auto plan = all.sm90_tma(); plan && repays_tma(*plan, all.tma_copied_bytes({problem}))) return std::move(*plan);
  }
  if (has_wide_groups(problem) && problem.in_channels * problem.out_channels > gpu_tuning::gradient_direct_pairs) {
    const bool by_im2col = repays_im2col(problem, all.input(), call.element);
    const tile_shape tile = multistage_gradient_tile(by_im2col ? over_im2col(problem) : problem, call.element,
                                                     all.has_multistage_tile(wide_multistage_tile, by_im2col));
    if (auto plan = all.multistage(tile, by_im2col)) return std::move(*plan);
  }
  return all.direct();
}

inline std::string describe(const gradient_plan& plan) {
  constexpr const char* kernels[] = {"direct", "multistage", "shallow", "sm90_tma"};
  const gradient_step& first = plan.steps.front();
  return describe(plan.element) + " " + describe(plan.filter.problem) +
         (plan.space_to_depth ? " after space_to_depth: " : ": ") + kernels[static_cast<int>(plan.kernel)] +
         describe(plan.tile, plan.splits) + (plan.by_im2col ? " input=im2col" : "") +
         (first.copies_in ? " input=copied" : "") + (first.copies_out ? " output=copied" : "") +
         ", pieces=" + std::to_string(plan.steps.size()) + " workspace=" + std::to_string(plan.workspace_bytes);
}

}  // namespace tenweld::inline v1::detail
