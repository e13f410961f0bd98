// The planner of the weights' gradient on a GPU. See gemm/planning.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenweld/ops/conv/plan/gradient_cost.hpp"
#include "tenweld/ops/conv/plan/planner.hpp"

namespace tenweld::inline v1::detail {

inline std::vector<gradient_choice> gradient_choices(const gemm_element& element) {
  std::vector<gradient_choice> all;
  for (const bool joins : {false, true}) {
    for (const gradient_kernel kernel : {gradient_kernel::direct, gradient_kernel::shallow, gradient_kernel::sm90_tma})
      all.push_back({kernel, {}, false, joins});
    all.push_back({gradient_kernel::multistage, wide_multistage_tile, false, joins});
    for (const int across : {1, 2, 4}) {
      const tile_shape tile = multistage_gradient_tiling::narrow_tile(element, across);
      all.push_back({gradient_kernel::multistage, tile, false, joins});
      if (!joins) all.push_back({gradient_kernel::multistage, tile, true});
    }
  }
  return all;
}

inline std::optional<gradient_plan> plan_for(const gradient_call& call, const gpu_caps& caps,
                                             const gradient_choice& choice) {
  const gradient_candidates all(call, caps, choice.space_to_depth);
  if (choice.space_to_depth && all.problem().in_channels == call.problem.in_channels) return std::nullopt;
  auto plan = choice.kernel == gradient_kernel::direct       ? all.direct()
              : choice.kernel == gradient_kernel::multistage ? all.multistage(choice.tile, choice.by_im2col)
              : choice.kernel == gradient_kernel::shallow    ? all.shallow()
                                                             : all.sm90_tma();
  if (plan) plan->cycles = cycles_of(*plan, all, caps);
  return plan;
}

inline gradient_plan plan_for(const gradient_call& call, const gpu_caps& caps) {
  gradient_plan best;
  best.cycles = highest<double>;
  for (const gradient_choice& choice : gradient_choices(call.element)) {
    if (auto plan = plan_for(call, caps, choice); plan && plan->cycles < best.cycles) best = std::move(*plan);
  }
  return best;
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
