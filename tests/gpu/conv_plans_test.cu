// Each of the planners' candidates, forced on small shapes.
#include <array>
#include <cstddef>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/counting_allocator.hpp"
#include "support/plan_choices.hpp"

namespace {

using test::reals;
using test::role;

/// The last ones suit the rewrites and K splits: they or their adjoints have joinable pixels, long filters, or mostly
/// weights.
std::vector<test::conv_case> plan_cases() {
  std::vector<test::conv_case> cases = test::conv_cases(11, 50);
  const auto square = [](const test::case_axis& axis) { return std::array{test::case_axis{}, axis, axis}; };
  const test::conv_case chosen[] = {{2, 4, 1, 24, 3, square({8, 8, 4, 2, 2}), tw::channels_last},
                                    {2, 1, 1, 64, 32, square({3, 3, 2, 1, 1})},
                                    {2, 4, 1, 32, 64, square({12, 1, 1})},
                                    {2, 1, 1, 2100, 240, square({4, 1, 1})},
                                    {2, 1, 1, 200, 1100, square({4, 1, 1})}};
  for (const test::conv_case& c : chosen) cases.insert(cases.end(), 2, c);  // for plain weights and packed ones
  for (const test::conv_case& c : test::thin_cases()) cases.push_back(c);
  return cases;
}

/// Whether this GPU and build must be able to run a choice for T.
template <class T>
bool is_expected(const tw::detail::conv_choice& choice) {
  using namespace tw::detail;
  const kernel_choice kernel = choice.kernel.value_or(kernel_choice{});
  using namespace tw::impl::gpu_backend;
  const gpu_caps caps = caps_for("test", tw::gpu{}, sm90_tma_conv_for<T, store_epilogue<T>>(false));
  if (kernel.tf32x3 && (sizeof(T) != 4 || !caps.has_fast_tf32)) return false;
  if (kernel.kernel == conv_kernel::thin) return caps.has_ampere_mma;
  if (test::has_wgmma) CHECK(caps.has_wgmma);
#ifdef TENWELD_TEST_SM80
  CHECK(caps.has_cp_async_producers);
#endif
  if (kernel.is_warp_specialised()) {
    return (kernel.kernel == conv_kernel::sm90_tma ? caps.has_tma() : caps.has_cp_async_producers) &&
           has_tma_tile({sizeof(T), !kernel.tf32x3, kernel.tf32x3}, kernel.tile, caps);
  }
  return kernel.tile.rows * kernel.tile.columns <= 128 * 64 || caps.shared_bytes >= 160 << 10;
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
  bool packs = false;
  for (const test::conv_case& c : plan_cases()) {
    packs = !packs;
    INFO(describe(c) << (packs ? ", packed" : ""));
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
        const auto packed = tw::pack_weights(w.view(options), options);
        for_each_choice(choices, runs, [&](const auto& forced) {
          const auto y = tw::eval(packs ? tw::conv_transpose(x.view(options), packed, options)
                                        : tw::conv_transpose(x.view(options), w.view(options), options));
          if (forced.was_taken())
            CHECK(test::placed<TestType>(random, c, role::activations, c.y_shape(), y).difference_from(forward) ==
                  test::same);
        });
        for_each_choice(choices, runs, [&](const auto& forced) {
          const auto shape = x.view(options).shape();
          const auto dx = packs ? tw::conv_transpose_grad_input(dy.view(options), packed, shape, options)
                                : tw::conv_transpose_grad_input(dy.view(options), w.view(options), shape, options);
          if (forced.was_taken())
            CHECK(test::placed<TestType>(random, c, role::activations, c.x_shape(), dx).difference_from(backward) ==
                  test::same);
        });
      });
    }
  }
  for (std::size_t i = 0; i < choices.size(); ++i) {
    INFO("choice " << i);
    if (is_expected<TestType>(choices[i])) CHECK(runs[i] > 0);
  }
}

TEMPLATE_TEST_CASE("every plan of the weights' gradient equals the reference", "[conv][plans]", tw::float16, float) {
  const auto choices = tw::detail::gradient_choices({sizeof(TestType)});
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
    if (choices[i].space_to_depth && choices[i].kernel != tw::detail::gradient_kernel::direct) continue;
    if (test::has_wgmma || choices[i].kernel == tw::detail::gradient_kernel::direct || choices[i].tile.rows % 128 != 0)
      CHECK(runs[i] > 0);
  }
}

// Multistage, thin and copying plans apply it themselves. Every other plan must leave it to a temporary.
TEMPLATE_TEST_CASE("every plan applies an activation of the input as a temporary would", "[conv][plans]", tw::float16,
                   float) {
  const std::vector<tw::detail::conv_choice> choices = test::conv_choices();
  std::vector<int> runs;
  test::random_engine random(3);
  std::vector<test::conv_case> cases = test::conv_cases(13, 10);
  for (const test::conv_case& c : test::thin_cases()) cases.push_back(c);
  for (const test::conv_case& c : cases) {
    INFO(describe(c));
    const reals weights = test::small_integers(random, c.w_shape());
    reals inputs = test::small_integers(random, c.x_shape());
    test::placed<TestType> w(random, c, role::weights, c.w_shape(), weights);
    test::placed<TestType> x(random, c, role::activations, c.x_shape(), inputs);
    for (double& value : inputs) value = value > 0 ? value : value / 2;
    const reals expected = test::reference_forward(c, inputs, weights);
    test::with_options(c, tw::exact, [&](const auto& options) {
      for_each_choice(choices, runs, [&](const auto& /*forced*/) {
        if (test::random_below(random, 4) != 0) return;
        const auto y = tw::eval(tw::conv_transpose(tw::leaky_relu(x.view(options), 0.5), w.view(options), options));
        CHECK(test::placed<TestType>(random, c, role::activations, c.y_shape(), y).difference_from(expected) ==
              test::same);
      });
    });
  }
}

TEMPLATE_TEST_CASE("any math on the input takes the place of its copy into chunks", "[conv][plans]", tw::float16,
                   float) {
  using namespace tw::detail;
  test::counting_allocator memory;
  const tw::gpu device{.allocator = &memory};
  test::random_engine random(4);
  const auto draw = [&](const tw::shape_t<4>& shape) {
    const reals values = test::small_integers(random, {1, shape[0], shape[1], shape[2], shape[3]});
    return tw::on(tw::eval(tw::reshape(test::upload(test::rounded<TestType>(values)), shape)), device);
  };
  const tw::conv_options<2> options{.padding = 1};
  const std::int64_t channels = GENERATE(16, 72);
  const auto x = draw({3, channels, 20, GENERATE(1, 13)});
  const auto scale = draw({1, channels, 1, 1});
  const auto shift = draw({1, channels, 1, 1});
  const auto w = tw::pack_weights(draw({40, channels, 3, 3}), options);
  const auto check = [&](const auto& input) {
    const auto stored = tw::eval(input);
    auto y = tw::eval(tw::conv(stored, w, options));
    const auto expected = tw::to_vector(y);
    const forced_choice copying(
        conv_choice{conv_rewrite::none, kernel_choice{conv_kernel::multistage, input_path::copied, {128, 64}}});
    tw::assign(y, tw::conv(stored, w, options));
    REQUIRE(copying.was_taken());
    const auto allocations = [&](const auto& operand) {
      tw::assign(y, tw::conv(operand, w, options));  // packs whatever else its plan needs
      tw::assign(y, 0);
      const int before = memory.calls;
      tw::assign(y, tw::conv(operand, w, options));
      return memory.calls - before;
    };
    const auto channels_last = tw::eval(tw::permute(stored, {0, 2, 3, 1}));
    const int without_copy = allocations(tw::permute(channels_last, {0, 3, 1, 2}));
    CHECK(allocations(input) == without_copy + 1);
    CHECK_ELEMENTS(y, expected);
  };
  check(tw::relu(x * scale + shift));
  check(x + 1);
}
