// Each of the planner's candidates, forced on small shapes.
#include <cstddef>
#include <vector>

#include "support/matmul_cases.hpp"
#include "support/plan_choices.hpp"

TEMPLATE_TEST_CASE("every plan of a product equals the reference", "[matmul][plans]", tw::float16, tw::bfloat16, float,
                   double) {
  using namespace tw::detail;
  const std::vector<matmul_choice> choices = test::matmul_choices({sizeof(TestType)});
  std::vector<int> runs(choices.size());
  test::random_engine random(sizeof(TestType) + 10);
  for (int round = 0; round < 50; ++round) {
    constexpr test::matmul_case long_sums{1, 2, 24, 6400};  // gemv splits no others
    const test::matmul_trial<TestType> trial(random, round == 0 ? long_sums : test::random_matmul(random, 12'000'000));
    for (std::size_t i = 0; i < choices.size(); ++i) {
      const forced_choice forced(choices[i]);
      for (const tw::gemm_precision precision : trial.precisions()) {
        INFO("choice " << i << (precision == tw::tf32 ? ", tf32" : ""));
        CHECK(trial.run(precision) == test::same);
        runs[i] += forced.was_taken() ? 1 : 0;
      }
    }
  }
  using namespace tw::impl::gpu_backend;
  const gpu_caps caps = caps_for("test", tw::gpu{}, sm90_tma_matmul_for<TestType, store_epilogue<TestType>>(false));
  if (test::has_wgmma && sizeof(TestType) < 8) CHECK(caps.has_wgmma);
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const gemm_element element{sizeof(TestType), !choices[i].tf32x3, choices[i].tf32x3};
    if (choices[i].kernel == matmul_kernel::sm90_tma &&
        !(caps.has_tma() && has_tma_tile(element, choices[i].tile, caps)))
      continue;
    if (choices[i].tf32x3 && !caps.has_fast_tf32) continue;
    if (choices[i].kernel == matmul_kernel::gemv && choices[i].splits > 3) continue;  // its stages are long
    INFO("choice " << i);
    const bool is_narrow =
        choices[i].kernel == matmul_kernel::gemv ||
        (choices[i].kernel == matmul_kernel::multistage && choices[i].tile == narrow_matmul_tile({sizeof(TestType)}));
    if (is_narrow || (sizeof(TestType) < 8 && shared_memory_limit("test", tw::gpu{}) >= 96 << 10)) CHECK(runs[i] > 0);
  }
}

// A block takes several tiles, and the raster has several bands, of which the last is short.
TEMPLATE_TEST_CASE("a product with more tiles than the GPU runs at once equals the reference", "[matmul][plans]",
                   tw::float16, float) {
  test::random_engine random(3);
  for (const test::matmul_case& c : {test::matmul_case{1, 4500, 1200, 72}, {300, 40, 72, 136}, {1, 3, 40000, 520}}) {
    for (int layouts = 0; layouts < 3; ++layouts) {
      const test::matmul_trial<TestType> trial(random, c);
      for (const tw::gemm_precision precision : trial.precisions()) CHECK(trial.run(precision) == test::same);
    }
  }
}

TEMPLATE_TEST_CASE("every plan of a product applies an activation as a temporary would", "[matmul][plans]", tw::float16,
                   float) {
  test::random_engine random(4);
  for (int round = 0; round < 20; ++round) {
    const test::matmul_trial<TestType> trial(random, test::random_matmul(random, 1'000'000));
    const auto activated = tw::leaky_relu(trial.a.view, 0.5);
    const auto expected = tw::to_vector(tw::matmul(tw::eval(activated), trial.b.view));
    for (const tw::detail::matmul_choice& choice : test::matmul_choices({sizeof(TestType)})) {
      const tw::detail::forced_choice forced(choice);
      CHECK_ELEMENTS(tw::matmul(activated, trial.b.view), expected);
    }
  }
}
