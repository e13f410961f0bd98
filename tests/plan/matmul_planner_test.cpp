// The GPU's planner of matrix products, for each architecture and without a GPU.
#include <cstdint>
#include <string>

#include "support/plan_choices.hpp"
#include "support/tensors.hpp"

namespace {

using namespace tw::detail;

/// Of row-major operands.
matmul_call call_of(int size, std::int64_t batch, std::int64_t m, std::int64_t n, std::int64_t k) {
  return {{{size}, m, n, k, {batch, 1, 1}, {nullptr, {k, m * k, 0, 1, 0}}, {nullptr, {1, n * k, 0, n, 0}}},
          size == 8 ? 2 : 4};
}

}  // namespace

TEST_CASE("a product's plan is the cheapest, and keeps within the GPU's limits", "[plan]") {
  test::random_engine random(1);
  for (int round = 0; round < test::rounds(500); ++round) {
    const auto side = [&] { return test::one_of(random, {1, 3, 16, 100, 129, 1024, 50257, 1 << 20}); };
    const matmul_call call = call_of(static_cast<int>(test::one_of(random, {2, 4, 8})), test::one_of(random, {1, 1, 5}),
                                     side(), side(), side());
    const matmul_problem& problem = call.problem;
    const std::int64_t budget =
        problem.batches() * ((problem.m + problem.n) * problem.k + problem.m * problem.n) * problem.element.size;
    for (const gpu_caps& caps : test::known_gpus) {
      const matmul_plan plan = plan_for(call, caps);
      bool fits = plan.depth > 0 && plan.workspace_bytes <= budget && plan.tiles() * plan.splits <= max_kernel_steps;
      if (plan.kernel == matmul_kernel::multistage) fits = fits && multistage_matmul_bytes(plan) <= caps.shared_bytes;
      if (plan.kernel == matmul_kernel::sm90_tma)
        fits = fits && caps.has_tma() && (plan.has_partials || plan.splits <= caps.cluster_blocks);
      for (const matmul_choice& choice : test::matmul_choices(problem.element)) {
        const auto other = plan_for(call, caps, choice);
        fits = fits && (!other || choice.splits > 1 || other->cycles >= plan.cycles);
      }
      if (!fits) FAIL(describe(plan));
    }
  }
  CHECK_FAILS(tw::shape_error, "split it over several calls",
              check_fits_gpu("matmul", call_of(2, 1, 1, 1, std::int64_t{1} << 31).problem));
}

TEST_CASE("products get the kernels that were made for them", "[plan]") {
  using test::contains;
  const auto text = [](const matmul_call& call, int gpu) { return describe(plan_for(call, test::known_gpus[gpu])); };
  CHECK(text(call_of(2, 1, 4096, 4096, 4096), 5) ==
        "16-bit batch=1 m=4096 n=4096 k=4096: sm90_tma 128x256, workspace=0");
  CHECK_THAT(text(call_of(2, 1, 4096, 4096, 4096), 4), contains("sm90_tma"));
  CHECK_THAT(text(call_of(2, 1, 4096, 4096, 4096), 1), contains("multistage 128x128"));
  CHECK_THAT(text(call_of(2, 1, 4096, 4096, 4096), 0), contains("multistage 64x128"));
  CHECK_THAT(text(call_of(4, 1, 1, 4096, 4096), 5), contains("gemv"));
  CHECK_THAT(text(call_of(2, 1, 4096, 50257, 1024), 5), contains("b=copied"));
  CHECK_THAT(text(call_of(4, 1, 128, 128, 100000), 1), contains("split_k="));
}
