// The planner of matrix products on a GPU, which ranks every candidate by its cycles. See gemm/planning.hpp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tenweld/gemm/planning.hpp"
#include "tenweld/ops/matmul/plan/candidates.hpp"

namespace tenweld::inline v1::detail {

/// Throws shape_error past the kernels' 32-bit coordinates. Below that, gemv or the narrow tile runs anything.
inline void check_fits_gpu(const char* op, const matmul_problem& problem) {
  const std::int64_t tiles = problem.batches() * divide_up(problem.m, 64) * divide_up(problem.n, 64);
  if (greater(greater(problem.m, problem.n), greater(problem.k, tiles)) > max_kernel_steps) {
    fail<shape_error>(op, "this is ", problem.batches(), " products of ", problem.m, " by ", problem.k, " by ",
                      problem.n, ", and a gpu takes at most ", max_kernel_steps,
                      " of each, and of 64 by 64 tiles; split it over several calls");
  }
}

inline std::optional<matmul_plan> plan_for(const matmul_call& call, const gpu_caps& caps, const matmul_choice& choice) {
  return matmul_candidates(call, caps, choice.tf32x3).plan(choice);
}

inline matmul_plan plan_for(const matmul_call& call, const gpu_caps& caps) {
  matmul_plan best;
  best.cycles = highest<std::int64_t>;
  for (const bool tf32x3 : {false, true}) {
    const matmul_candidates all(call, caps, tf32x3);
    const auto consider = [&](matmul_kernel kernel, const tile_shape& tile) {
      const auto whole = all.plan({kernel, tile});
      if (!whole) return;
      if (whole->cycles < best.cycles) best = *whole;
      for (int splits = all.filling_splits(*whole); splits > 1; splits /= 2) {
        if (const auto split = all.plan({kernel, tile, all.usable_splits(*whole, splits)});
            split && split->cycles < best.cycles)
          best = *split;
      }
    };
    consider(matmul_kernel::gemv, {});
    consider(matmul_kernel::multistage, narrow_matmul_tile(call.problem.element));
    consider(matmul_kernel::multistage, wide_matmul_tile);
    for (const tile_shape& tile : tma_tile_shapes) consider(matmul_kernel::sm90_tma, tile);
  }
  return best;
}

inline std::string describe(const matmul_plan& plan) {
  constexpr const char* kernels[] = {"gemv", "multistage", "sm90_tma"};
  const matmul_problem& problem = plan.problem;
  return describe(problem.element) + " batch=" + std::to_string(problem.batches()) + " m=" + std::to_string(problem.m) +
         " n=" + std::to_string(problem.n) + " k=" + std::to_string(problem.k) + ": " +
         kernels[static_cast<int>(plan.kernel)] + describe(plan.tile, plan.splits) +
         (plan.activates ? " input activated" : "") + (plan.a.copy_bytes != 0 ? " a=copied" : "") +
         (plan.b.copy_bytes != 0 ? " b=copied" : "") + ", workspace=" + std::to_string(plan.workspace_bytes);
}

}  // namespace tenweld::inline v1::detail
