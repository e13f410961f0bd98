// The gradients of conv_transpose, and the ordinary convolution, which is one of them.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "support/conv_operands.hpp"

namespace {

using test::reals;
using test::role;

constexpr test::device device{};

struct sample {
  test::conv_case c;
  reals x;
  reals w;
  reals dy;
  reals dx = test::reference_grad_input(c, dy, w);
  reals dw = test::reference_grad_weight(c, x, dy);
};

sample draw(test::random_engine& random, const test::conv_case& c,
            reals (*values)(test::random_engine&, const test::five&)) {
  return {c, values(random, c.x_shape()), values(random, c.w_shape()), values(random, c.y_shape())};
}

/// Made once, for all element types.
const std::vector<sample>& samples() {
  static const std::vector<sample> all = [] {
    test::random_engine random(11);
    std::vector<sample> made;
    for (const test::conv_case& c : test::conv_cases(12, 160)) made.push_back(draw(random, c, test::small_integers));
    return made;
  }();
  return all;
}

template <class T>
struct operands {
  test::random_engine& random;
  const test::conv_case& c;
  test::placed<T> x;
  test::placed<T> w;
  test::placed<T> dy;

  operands(test::random_engine& engine, const sample& s)
      : random(engine),
        c(s.c),
        x(random, c, role::activations, c.x_shape(), s.x),
        w(random, c, role::weights, c.w_shape(), s.w),
        dy(random, c, role::activations, c.y_shape(), s.dy) {}

  /// The elements of what `call(options)` returns, in the reference's order.
  template <class Call>
  reals result_of(tw::gemm_precision precision, role kind, const test::five& shape, const Call& call) {
    reals values;
    test::with_options(c, precision, [&](const auto& options) {
      values = test::placed<T>(random, c, kind, shape, call(options)).values();
    });
    return values;
  }

  reals grad_input(tw::gemm_precision precision, const test::device& where = device) {
    return result_of(precision, role::activations, c.x_shape(), [&](const auto& options) {
      return tw::conv_transpose_grad_input(tw::on(dy.view(options), where), w.view(options), x.view(options).shape(),
                                           options);
    });
  }

  reals grad_weight(tw::gemm_precision precision, const test::device& where = device) {
    return result_of(precision, role::weights, c.w_shape(), [&](const auto& options) {
      return tw::conv_transpose_grad_weight(tw::on(x.view(options), where), dy.view(options), w.view(options).shape(),
                                            options);
    });
  }
};

template <class T>
std::string difference_in(const reals& got, const reals& expected) {
  return test::difference(test::rounded<T>(got), test::rounded<T>(expected));
}

double dot(const reals& a, const reals& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

tw::tensor<float, 3, test::device> line(const std::vector<float>& values) {
  return tw::eval(tw::reshape(test::upload(values), {1, 1, -1}));
}

}  // namespace

TEMPLATE_TEST_CASE("the gradients equal the reference", "[conv_grad]", tw::float16, tw::bfloat16, float, double) {
  test::random_engine random(sizeof(TestType));
  for (const sample& s : samples()) {
    operands<TestType> given(random, s);
    for (const tw::gemm_precision precision : test::precisions_for<TestType>()) {
      INFO(describe(s.c) << (precision == tw::tf32 ? ", tf32" : ""));
      CHECK(difference_in<TestType>(given.grad_input(precision), s.dx) == test::same);
      CHECK(difference_in<TestType>(given.grad_weight(precision), s.dw) == test::same);
    }
  }
}

TEMPLATE_TEST_CASE("conv is the gradient of the input", "[conv_grad]", tw::float16, float) {
  test::random_engine random(13);
  for (std::size_t i = 0; i < samples().size(); i += 3) {
    sample s = samples()[i];
    if (states_negative_padding(s.c)) continue;
    INFO(describe(s.c));
    s.c.states_size = s.c.states_size && s.c.rule != tw::valid;  // a size alone does not tell the output padding
    s.dy[random() % s.dy.size()] = std::numeric_limits<double>::infinity();
    operands<TestType> given(random, s);
    test::placed<TestType> result(random, s.c, role::activations, s.c.x_shape(), reals{});
    test::with_options(s.c, tw::exact, [&](const auto& options) {
      const auto dy = given.dy.view(options);
      const auto w = given.w.view(options);
      tw::assign(result.view(options),
                 i % 2 == 0 ? tw::conv(dy, w, options) : tw::conv(dy, tw::pack_weights(w, options), options));
    });
    CHECK(result.difference_from(test::reference_grad_input(s.c, s.dy, s.w)) == test::same);
  }
}

TEST_CASE("conv's gradients are conv_transpose and the gradient of its weights", "[conv_grad]") {
  test::random_engine random(16);
  for (std::size_t i = 1; i < samples().size(); i += 3) {
    sample s = samples()[i];
    if (states_negative_padding(s.c)) continue;
    INFO(describe(s.c));
    s.c.states_size = s.c.states_size && s.c.rule != tw::valid;
    operands<float> given(random, s);
    const reals of_input = given.result_of(tw::exact, role::activations, s.c.y_shape(), [&](const auto& options) {
      const auto w = tw::pack_weights(given.w.view(options), options);
      CHECK(tw::conv_shape(given.dy.view(options).shape(), w.shape(), options) == given.x.view(options).shape());
      return tw::conv_grad_input(given.x.view(options), w, given.dy.view(options).shape(), options);
    });
    CHECK(difference_in<float>(of_input, test::reference_forward(s.c, s.x, s.w)) == test::same);
    const reals of_weights = given.result_of(tw::exact, role::weights, s.c.w_shape(), [&](const auto& options) {
      return tw::conv_grad_weight(given.dy.view(options), given.x.view(options), given.w.view(options).shape(),
                                  options);
    });
    CHECK(difference_in<float>(of_weights, s.dw) == test::same);
  }
}

TEST_CASE("threads may share packed weights from their first use", "[conv_grad][concurrent]") {
  const auto x = tw::ones<float>({1, 24, 50}, device);
  const auto w = tw::pack_weights(tw::ones<float>({20, 24, 3}, device));
  std::vector<tw::tensor<float, 3, test::device>> results(4);
  std::vector<std::thread> threads;
  for (auto& y : results) threads.emplace_back([&x, &y, own = w] { y = tw::eval(tw::conv(x, own)); });
  for (std::thread& thread : threads) thread.join();
  for (const auto& y : results) CHECK_ELEMENTS(y, std::vector<float>(20 * 48, 72));
}

TEST_CASE("the gradients are adjoint to the convolution", "[conv_grad]") {
  test::random_engine random(14);
  for (std::size_t i = 0; i < samples().size(); i += 4) {
    const sample& s = samples()[i];
    INFO(describe(s.c));
    operands<double> given(random, s);
    const reals y = given.result_of(tw::exact, role::activations, s.c.y_shape(), [&](const auto& options) {
      return tw::eval(tw::conv_transpose(given.x.view(options), given.w.view(options), options));
    });
    CHECK(dot(given.grad_input(tw::exact), s.x) == dot(y, s.dy));
    CHECK(dot(given.grad_weight(tw::exact), s.w) == dot(y, s.dy));
  }
}

TEMPLATE_TEST_CASE("gradients of real numbers err only by rounding, and repeat their bits", "[conv_grad]", tw::float16,
                   float, double) {
  test::random_engine random(15);
  const auto layers = test::layer_cases();
  for (std::size_t i = 0; i < layers.size(); i += 3) {
    const test::conv_case& c = layers[i];
    INFO(describe(c));
    const sample s = draw(random, c, test::random_reals<TestType>);
    const sample scale{c, test::magnitudes(s.x), test::magnitudes(s.w), test::magnitudes(s.dy)};
    const std::int64_t inputs = c.groups * c.in_channels;
    operands<TestType> given(random, s);
    for (const tw::gemm_precision precision : test::precisions_for<TestType>()) {
      const reals dx = given.grad_input(precision);
      const reals dw = given.grad_weight(precision);
      CHECK(test::count_beyond_rounding<TestType>(dx, s.dx, scale.dx, std::ssize(s.w) / inputs, precision) == 0);
      CHECK(test::count_beyond_rounding<TestType>(dw, s.dw, scale.dw, std::ssize(s.x) / inputs, precision) == 0);
      for (const test::device& other : test::equivalent_devices()) {
        CHECK(test::difference(given.grad_input(precision, other), dx) == test::same);
        CHECK(test::difference(given.grad_weight(precision, other), dw) == test::same);
      }
    }
  }
}

TEST_CASE("conv correlates, and leaves out what no window covers", "[conv_grad]") {
  const auto x = line({1, 2, 3, 4, 5, 6});
  const auto w = line({1, 10, 100});
  CHECK_ELEMENTS(tw::conv(x, w), {321, 432, 543, 654});
  CHECK_ELEMENTS(tw::conv(x, w, {.stride = 2}), {321, 543});
  CHECK_ELEMENTS(tw::conv(x, w, {.stride = 2, .padding = tw::same}), {321, 543, 65});
  CHECK_ELEMENTS(tw::conv(x, w, {.stride = 2, .padding = tw::same_lower}), {210, 432, 654});
  CHECK_ELEMENTS(tw::conv(x, w, {.padding = 1, .dilation = 2}), {420, 531, 642, 53});
  CHECK_ELEMENTS(tw::conv(line({7}), line({2}), {.padding = 2}), {0, 0, 14, 0, 0});
}

TEST_CASE("gradients of nothing are zeros, and a gradient of another shape throws", "[conv_grad]") {
  const auto ones = [](const tw::shape_t<3>& shape) { return tw::ones<float>(shape, device); };
  CHECK_ELEMENTS(tw::conv_transpose_grad_weight(ones({0, 2, 3}), ones({0, 1, 4}), {2, 1, 2}), {0, 0, 0, 0});
  CHECK(tw::conv_transpose_grad_weight(ones({1, 2, 3}), ones({1, 0, 4}), {2, 0, 2}).size() == 0);
  CHECK(tw::conv_transpose_grad_input(ones({0, 1, 4}), ones({2, 1, 2}), {0, 2, 3}).size() == 0);
  CHECK_ELEMENTS(tw::conv_transpose_grad_input(ones({1, 0, 4}), ones({1, 0, 2}), {1, 1, 3}), {0, 0, 0});
  CHECK(test::shape_of(tw::eval(tw::conv(ones({1, 2, 0}), ones({3, 2, 2}), {.padding = 1}))) == test::longs{1, 3, 0});
  CHECK_ELEMENTS(tw::conv_grad_weight(ones({1, 1, 0}), ones({1, 1, 0}), {1, 1, 2}), {0, 0});
  CHECK_ELEMENTS(tw::conv_transpose_grad_weight(ones({1, 1, 0}), ones({1, 1, 0}), {1, 1, 2}), {0, 0});
  CHECK(tw::conv_grad_input(ones({1, 1, 0}), ones({1, 1, 2}), {1, 1, 0}).size() == 0);
  CHECK_FAILS(tw::shape_error, "dy is [1, 1, 5], but x [1, 2, 3] and w [2, 1, 2] give [1, 1, 4]",
              tw::conv_transpose_grad_input(ones({1, 1, 5}), ones({2, 1, 2}), {1, 2, 3}));
  CHECK_FAILS(tw::shape_error, "conv_transpose_grad_weight: dy is [2, 1, 4]",
              tw::conv_transpose_grad_weight(ones({1, 2, 3}), ones({2, 1, 4}), {2, 1, 2}));
}
