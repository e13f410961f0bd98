// Each of the planners' candidates, forced on small shapes.
#include <array>
#include <cstddef>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/plan_choices.hpp"

namespace {

using test::reals;
using test::role;

#ifdef TENWELD_TEST_WGMMA
constexpr bool has_tma = true;
#else
constexpr bool has_tma = false;
#endif

/// The last three suit the rewrites: their adjoints have joinable pixels, long filters, or mostly weights.
std::vector<test::conv_case> plan_cases() {
  std::vector<test::conv_case> cases = test::conv_cases(11, 50);
  const auto square = [](const test::case_axis& axis) { return std::array{test::case_axis{}, axis, axis}; };
  cases.push_back({2, 4, 1, 24, 3, square({8, 8, 4, 2, 2}), tw::channels_last});
  cases.push_back({2, 1, 1, 64, 32, square({3, 3, 2, 1, 1})});
  cases.push_back({2, 4, 1, 32, 64, square({12, 1, 1})});
  return cases;
}

/// Calls `run()` under each choice, and counts those that were taken.
template <class Choice, class Run>
void for_each_choice(const std::vector<Choice>& choices, std::vector<int>& runs, const Run& run) {
  runs.resize(choices.size());
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const tw::detail::forced_choice forced(choices[i]);
    INFO("choice " << i);
    run(forced);
    runs[i] += forced.was_taken() ? 1 : 0;
  }
}

}  // namespace

TEMPLATE_TEST_CASE("every plan of a convolution equals the reference", "[conv][plans]", tw::float16, float) {
  using namespace tw::detail;
  const std::vector<conv_choice> choices = test::conv_choices();
  std::vector<int> runs;
  test::random_engine random(1);
  for (const test::conv_case& c : plan_cases()) {
    INFO(describe(c));
    const reals weights = test::small_integers(random, c.w_shape());
    const reals inputs = test::small_integers(random, c.x_shape());
    const reals slopes = test::small_integers(random, c.y_shape());
    const reals forward = test::reference_forward(c, inputs, weights);
    const reals backward = test::reference_grad_input(c, slopes, weights);
    test::placed<TestType> w(random, c, role::weights, c.w_shape(), weights);
    test::placed<TestType> x(random, c, role::activations, c.x_shape(), inputs);
    test::placed<TestType> dy(random, c, role::activations, c.y_shape(), slopes);
    for (const tw::gemm_precision precision : test::precisions_for<TestType>()) {
      test::with_options(c, precision, [&](const auto& options) {
        for_each_choice(choices, runs, [&](const auto& forced) {
          const auto y = tw::eval(tw::conv_transpose(x.view(options), w.view(options), options));
          if (forced.was_taken())
            CHECK(test::placed<TestType>(random, c, role::activations, c.y_shape(), y).difference_from(forward) ==
                  test::same);
        });
        for_each_choice(choices, runs, [&](const auto& forced) {
          const auto dx =
              tw::conv_transpose_grad_input(dy.view(options), w.view(options), x.view(options).shape(), options);
          if (forced.was_taken())
            CHECK(test::placed<TestType>(random, c, role::activations, c.x_shape(), dx).difference_from(backward) ==
                  test::same);
        });
      });
    }
  }
  for (std::size_t i = 0; i < choices.size(); ++i) {
    const kernel_choice kernel = choices[i].kernel.value_or(kernel_choice{});
    const bool is_everywhere =
        kernel.tile.rows == 0 || (kernel.kernel == conv_kernel::multistage && kernel.tile == multistage_tile({4}));
    INFO("choice " << i);
    if (is_everywhere || (has_tma && kernel.tile != multistage_tile({8}))) CHECK(runs[i] > 0);
  }
}

TEMPLATE_TEST_CASE("every plan of the weights' gradient equals the reference", "[conv][plans]", tw::float16, float) {
  const auto choices = test::gradient_choices({sizeof(TestType)});
  std::vector<int> runs;
  test::random_engine random(2);
  for (const test::conv_case& c : plan_cases()) {
    INFO(describe(c));
    const reals inputs = test::small_integers(random, c.x_shape());
    const reals slopes = test::small_integers(random, c.y_shape());
    const reals expected = test::reference_grad_weight(c, inputs, slopes);
    test::placed<TestType> x(random, c, role::activations, c.x_shape(), inputs);
    test::placed<TestType> dy(random, c, role::activations, c.y_shape(), slopes);
    test::placed<TestType> w(random, c, role::weights, c.w_shape(), reals{});
    for (const tw::gemm_precision precision : test::precisions_for<TestType>()) {
      test::with_options(c, precision, [&](const auto& options) {
        for_each_choice(choices, runs, [&](const auto& forced) {
          const auto dw =
              tw::conv_transpose_grad_weight(x.view(options), dy.view(options), w.view(options).shape(), options);
          if (forced.was_taken())
            CHECK(test::placed<TestType>(random, c, role::weights, c.w_shape(), dw).difference_from(expected) ==
                  test::same);
        });
      });
    }
  }
  for (std::size_t i = 0; i < choices.size(); ++i) {
    INFO("choice " << i);
    if (has_tma || choices[i].kernel == tw::detail::gradient_kernel::direct || choices[i].tile.rows % 128 != 0)
      CHECK(runs[i] > 0);
  }
}
