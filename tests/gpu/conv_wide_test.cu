// Some kernels are chosen, or take several tiles to a block, only where they fill the device. These tests repeat small
// batches until they do.
#include <algorithm>
#include <cstdint>
#include <thread>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/counting_allocator.hpp"

namespace {

using test::reals;
using test::role;

constexpr std::int64_t wide_outputs = 128 * 128 * 128;
constexpr std::int64_t tall_positions = 256 * 256;

reals repeated(const reals& values, std::int64_t times) {
  reals all;
  for (std::int64_t i = 0; i < times; ++i) all.insert(all.end(), values.begin(), values.end());
  return all;
}

/// A transposed convolution or its adjoint, and how often its batch is repeated.
struct trial {
  test::conv_case c;
  bool transposed;
  std::int64_t times;
};

/// Those that need no more than a few million inputs to reach `outputs_wanted(columns)`, unless that is 0.
template <class OutputsWanted>
std::vector<trial> trials(std::size_t count, const OutputsWanted& outputs_wanted) {
  std::vector<trial> chosen;
  for (const test::conv_case& c : test::conv_cases(7, 600)) {
    const bool transposed = chosen.size() % 4 != 3;
    std::int64_t columns = transposed ? c.out_channels : c.in_channels;
    for (const test::case_axis& axis : c.axes) {
      if (transposed && axis.kernel >= axis.stride) columns *= axis.kernel % axis.stride == 0 ? axis.stride : 1;
    }
    const std::int64_t in = test::count_of(transposed ? c.x_shape() : c.y_shape());
    const std::int64_t out = test::count_of(transposed ? c.y_shape() : c.x_shape());
    const std::int64_t times = (outputs_wanted(columns) + out - 1) / out;
    if (times > 0 && in * times <= 4'000'000 && c.in_channels > 1 && chosen.size() < count) {
      chosen.push_back({c, transposed, times});
    }
  }
  REQUIRE(chosen.size() == count);
  return chosen;
}

template <class T>
void check(const std::vector<trial>& all) {
  test::random_engine random(sizeof(T));
  for (const auto& [small, transposed, times] : all) {
    test::conv_case c = small;
    c.batch *= times;
    INFO(describe(c) << (transposed ? "" : ", adjoint"));
    const reals weights = test::small_integers(random, c.w_shape());
    const reals given = test::small_integers(random, transposed ? small.x_shape() : small.y_shape());
    const reals expected = repeated(
        transposed ? test::reference_forward(small, given, weights) : test::reference_grad_input(small, given, weights),
        times);
    test::placed<T> in(random, c, role::activations, transposed ? c.x_shape() : c.y_shape(), repeated(given, times));
    test::placed<T> w(random, c, role::weights, c.w_shape(), weights);
    for (const tw::conv_precision precision : test::precisions_for<T>()) {
      test::with_options(c, precision, [&, forward = transposed](const auto& options) {
        if (forward) {
          test::placed<T> out(random, c, role::activations, c.y_shape(), reals{});
          tw::assign(out.view(options), tw::conv_transpose(in.view(options), w.view(options), options));
          CHECK(out.difference_from(expected) == test::same);
        } else {
          const auto shape = test::placed<T>(random, c, role::activations, c.x_shape(), reals{}).view(options).shape();
          const auto dx = tw::conv_transpose_grad_input(in.view(options), w.view(options), shape, options);
          CHECK(test::placed<T>(random, c, role::activations, c.x_shape(), dx).difference_from(expected) == test::same);
        }
      });
    }
  }
}

}  // namespace

TEMPLATE_TEST_CASE("wide tiles equal the reference", "[conv][wide]", tw::float16, tw::bfloat16, float) {
  check<TestType>(trials(40, [](std::int64_t columns) { return columns >= 96 ? wide_outputs : 0; }));
}

TEMPLATE_TEST_CASE("tall tiles equal the reference", "[conv][tall]", tw::float16, float) {
  check<TestType>(trials(24, [](std::int64_t columns) { return columns <= 32 ? 2 * tall_positions * columns : 0; }));
}

TEMPLATE_TEST_CASE("large batches of real layers equal the reference", "[conv][layers]", tw::float16, float) {
  std::vector<trial> all;
  for (const test::conv_case& c : test::layer_cases()) {
    // Depthwise threads take several strips only in the largest.
    const std::int64_t elements = c.groups > 1 ? 20'000'000 : 3'000'000;
    const std::int64_t times = elements / std::max(test::count_of(c.x_shape()), test::count_of(c.y_shape()));
    all.insert(all.end(), {{c, true, times}, {c, false, times}});
  }
  check<TestType>(all);
}

// Channels first, these are copied in pieces to keep within the workspace.
TEMPLATE_TEST_CASE("the weights' gradient of a large batch equals the reference", "[conv][layers]", tw::float16,
                   float) {
  test::random_engine random(4);
  for (const test::conv_case& small : test::layer_cases()) {
    const std::int64_t times = 6'000'000 / (test::count_of(small.x_shape()) + test::count_of(small.y_shape()));
    test::conv_case c = small;
    c.batch *= times;
    INFO(describe(c));
    const reals inputs = test::small_integers(random, small.x_shape());
    const reals slopes = test::small_integers(random, small.y_shape());
    reals expected = test::reference_grad_weight(small, inputs, slopes);
    for (double& sum : expected) sum *= static_cast<double>(times);
    test::placed<TestType> x(random, c, role::activations, c.x_shape(), repeated(inputs, times));
    test::placed<TestType> dy(random, c, role::activations, c.y_shape(), repeated(slopes, times));
    for (const tw::conv_precision precision : test::precisions_for<TestType>()) {
      test::with_options(c, precision, [&](const auto& options) {
        test::counting_allocator memory;
        const tw::gpu counted{.allocator = &memory};
        const auto shape = test::placed<TestType>(random, c, role::weights, c.w_shape(), reals{}).view(options).shape();
        const auto dw = tw::conv_transpose_grad_weight(tw::on(x.view(options), counted),
                                                       tw::on(dy.view(options), counted), shape, options);
        CHECK(test::placed<TestType>(random, c, role::weights, c.w_shape(), dw).difference_from(expected) ==
              test::same);
        const std::int64_t operands = x.view(options).size() + dy.view(options).size() + dw.size();
        CHECK(memory.most_held <= static_cast<std::size_t>(operands + dw.size()) * sizeof(TestType));
      });
    }
  }
}

// Describing an operand to the copy engine needs a current context, which a new thread does not have.
TEST_CASE("a convolution may be a thread's first call", "[conv][wide]") {
  const tw::conv_options<1> options{.layout = tw::channels_last};
  const auto x = tw::ones<float>({1, 300, 64}, tw::gpu{});
  const auto w = tw::pack_weights(tw::ones<float>({64, 64, 1}, tw::gpu{}), options);
  auto y = tw::zeros<float>(x.shape(), tw::gpu{});
  std::thread([&] { tw::assign(y, tw::conv_transpose(x, w, options)); }).join();
  CHECK_ELEMENTS(y, std::vector<float>(300 * 64, 64));
}

// Here the channels alone choose the tile.
TEMPLATE_TEST_CASE("wide tiles of the weights' gradient equal the reference", "[conv][wide]", tw::float16,
                   tw::bfloat16) {
  test::random_engine random(3);
  for (const test::conv_case& c : test::conv_cases(8, 200)) {
    if (c.in_channels < 100) continue;
    INFO(describe(c));
    const reals inputs = test::small_integers(random, c.x_shape());
    const reals slopes = test::small_integers(random, c.y_shape());
    test::placed<TestType> x(random, c, role::activations, c.x_shape(), inputs);
    test::placed<TestType> dy(random, c, role::activations, c.y_shape(), slopes);
    test::with_options(c, tw::exact, [&](const auto& options) {
      const auto shape = test::placed<TestType>(random, c, role::weights, c.w_shape(), reals{}).view(options).shape();
      const test::placed<TestType> dw(
          random, c, role::weights, c.w_shape(),
          tw::conv_transpose_grad_weight(x.view(options), dy.view(options), shape, options));
      CHECK(dw.difference_from(test::reference_grad_weight(c, inputs, slopes)) == test::same);
    });
  }
}
