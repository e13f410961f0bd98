// conv_transpose against the reference, alone and inside expressions. On a gpu each expression around a
// convolution that is not a chain compiles all of its kernels again, so the tests share a few, and take double, whose
// kernels are the smallest, where the type does not matter.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/counting_allocator.hpp"
#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/where.hpp"

namespace {

using half = tw::float16;
using test::reals;
using test::role;
using tw::range;

constexpr test::device device{};

struct sample {
  test::conv_case c;
  reals x;
  reals w;
  reals y;
};

/// Made once, for all element types.
const std::vector<sample>& samples() {
  static const std::vector<sample> all = [] {
    test::random_engine random(1);
    std::vector<sample> made;
    std::vector<test::conv_case> cases = test::conv_cases(2, 220);
    for (const test::conv_case& c : test::thin_cases()) cases.push_back(c);
    for (const test::conv_case& c : cases) {
      const reals x = test::small_integers(random, c.x_shape());
      const reals w = test::small_integers(random, c.w_shape());
      made.push_back({c, x, w, test::reference_forward(c, x, w)});
    }
    return made;
  }();
  return all;
}

template <class T>
test::placed<T> convolved(test::random_engine& random, const sample& s, bool packs,
                          tw::gemm_precision precision = tw::exact, const test::device& where = device) {
  test::placed<T> x(random, s.c, role::activations, s.c.x_shape(), s.x);
  test::placed<T> w(random, s.c, role::weights, s.c.w_shape(), s.w);
  test::placed<T> y(random, s.c, role::activations, s.c.y_shape(), reals{});
  test::with_options(s.c, precision, [&](const auto& options) {
    const auto input = tw::on(x.view(options), where);
    tw::assign(y.view(options), packs ? tw::conv_transpose(input, tw::pack_weights(w.view(options), options), options)
                                      : tw::conv_transpose(input, w.view(options), options));
  });
  return y;
}

/// One batch, one channel, one spatial axis.
template <class T = half>
tw::tensor<T, 3, test::device> line(const reals& values) {
  return tw::eval(tw::reshape(test::upload(test::rounded<T>(values)), {1, 1, -1}));
}

std::vector<half> halves(const reals& values) { return test::rounded<half>(values); }

struct count_others {
  float expected;
  tw::accessor_t<int, 1, test::device> count;

  TENWELD_HOST_DEVICE float operator()(float sum) const {
    if (sum != expected) tw::atomic_add(&count(0), 1);
    return sum;
  }
};

}  // namespace

TEMPLATE_TEST_CASE("conv_transpose equals the reference", "[conv]", tw::float16, tw::bfloat16, float, double) {
  test::random_engine random(sizeof(TestType));
  for (const sample& s : samples()) {
    for (const tw::gemm_precision precision : test::precisions_for<TestType>()) {
      const bool packs = test::random_below(random, 2) == 0;
      INFO(describe(s.c) << (packs ? ", packed" : "") << (precision == tw::tf32 ? ", tf32" : ""));
      CHECK(convolved<TestType>(random, s, packs, precision).difference_from(s.y) == test::same);
    }
  }
}

TEMPLATE_TEST_CASE("conv_transpose of real numbers errs only by rounding, and repeats its bits", "[conv]", tw::float16,
                   tw::bfloat16, float, double) {
  test::random_engine random(3);
  const auto layers = test::layer_cases();
  for (std::size_t i = 0; i < layers.size(); i += 3) {
    const test::conv_case& c = layers[i];
    INFO(describe(c));
    sample s{
        c, test::random_reals<TestType>(random, c.x_shape()), test::random_reals<TestType>(random, c.w_shape()), {}};
    s.y = test::reference_forward(c, s.x, s.w);
    const reals scale = test::reference_forward(c, test::magnitudes(s.x), test::magnitudes(s.w));
    const std::int64_t terms = test::count_of(c.w_shape()) / (c.groups * c.out_channels);
    for (const tw::gemm_precision precision : test::precisions_for<TestType>()) {
      const reals got = convolved<TestType>(random, s, true, precision).values();
      CHECK(test::count_beyond_rounding<TestType>(got, s.y, scale, terms, precision) == 0);
      for (const test::device& other : test::equivalent_devices()) {
        CHECK(convolved<TestType>(random, s, true, precision, other).difference_from(got) == test::same);
      }
    }
  }
}

TEMPLATE_TEST_CASE("an infinity or NaN in x spoils only the results that it reaches", "[conv]", tw::float16, float) {
  test::random_engine random(4);
  for (std::size_t i = 0; i < samples().size(); i += 3) {
    sample s = samples()[i];
    INFO(describe(s.c));
    s.x[random() % s.x.size()] = std::numeric_limits<double>::infinity();
    (i % 2 == 0 ? s.x.front() : s.x.back()) = std::nan("");
    s.y = test::reference_forward(s.c, s.x, s.w);
    for (const tw::gemm_precision precision : test::precisions_for<TestType>()) {
      CHECK(convolved<TestType>(random, s, true, precision).difference_from(s.y) == test::same);
    }
  }
}

TEMPLATE_TEST_CASE("a bias, an activation and a residual follow any convolution", "[conv]", tw::float16, float) {
  test::random_engine random(5);
  const std::size_t chosen = test::layer_cases().size() + test::upsampling_cases().size();
  const std::size_t first_thin = samples().size() - test::thin_cases().size();
  for (std::size_t i = 0; i < samples().size(); i += i < chosen || i + 3 > first_thin ? 1U : 3U) {
    const sample& s = samples()[i];
    INFO(describe(s.c));
    using namespace tw::detail;
    // The thin kernel is chosen only for large layers.
    std::optional<forced_choice<conv_choice>> forced;
    const kernel_choice thin{conv_kernel::thin, {}, {128, 64}, 1, false, sizeof(TestType) == 4 && i % 4 < 2};
    if (i >= first_thin) forced.emplace(conv_choice{conv_rewrite::none, thin});
    const test::five shape = s.c.y_shape();
    const test::five bias_shape{1, 1, 1, 1, shape[4]};
    const reals biases = test::small_integers(random, bias_shape);
    // Some residuals repeat along the rows, or along the channels.
    const std::int64_t kind = test::random_below(random, 4);
    const test::five residual_shape{shape[0], shape[1], shape[2], kind == 0 ? 1 : shape[3], kind == 1 ? 1 : shape[4]};
    const reals residuals = test::small_integers(random, residual_shape);
    reals expected = s.y;
    for (std::size_t k = 0; k < s.y.size(); ++k) {
      const auto at = static_cast<std::int64_t>(k);
      const std::int64_t pixel = at / shape[4] / (kind == 0 ? shape[3] : 1);
      const auto own = static_cast<std::size_t>(kind == 1 ? pixel : pixel * shape[4] + at % shape[4]);
      expected[k] = std::max(s.y[k] + biases[k % biases.size()], 0.0) + residuals[own];
    }
    test::placed<TestType> x(random, s.c, role::activations, s.c.x_shape(), s.x);
    test::placed<TestType> w(random, s.c, role::weights, s.c.w_shape(), s.w);
    test::placed<TestType> bias(random, s.c, role::activations, bias_shape, biases);
    test::placed<TestType> residual(random, s.c, role::activations, residual_shape, residuals);
    test::placed<TestType> y(random, s.c, role::activations, shape, reals{});
    test::with_options(s.c, i % 4 < 2 ? tw::exact : tw::tf32, [&](const auto& options) {
      const auto sums = tw::conv_transpose(x.view(options), w.view(options), options);
      tw::assign(y.view(options), tw::relu(sums + bias.view(options)) + residual.view(options));
      // In place, an element that is finished twice would be added twice.
      if (kind > 1) tw::assign(residual.view(options), tw::relu(sums + bias.view(options)) + residual.view(options));
    });
    CHECK(y.difference_from(expected) == test::same);
    if (kind > 1) CHECK(residual.difference_from(expected) == test::same);
  }
}

TEST_CASE("math on the input comes before the padding, and is not stored where the kernel can apply it", "[conv]") {
  test::random_engine random(7);
  for (std::size_t i = 0; i < samples().size(); i += 4) {
    sample s = samples()[i];
    INFO(describe(s.c));
    test::placed<float> x(random, s.c, role::activations, s.c.x_shape(), s.x);
    test::placed<float> w(random, s.c, role::weights, s.c.w_shape(), s.w);
    test::placed<float> y(random, s.c, role::activations, s.c.y_shape(), reals{});
    test::with_options(s.c, tw::exact, [&](const auto& options) {
      tw::assign(y.view(options), tw::conv_transpose(tw::leaky_relu(x.view(options), -2), w.view(options), options));
    });
    for (double& value : s.x) value = value > 0 ? value : -2 * value;
    CHECK(y.difference_from(test::reference_forward(s.c, s.x, s.w)) == test::same);
  }
  const auto ones = line<float>({1, 1, 1});
  CHECK_ELEMENTS(tw::conv(tw::sigmoid(line<float>({0, 0})), ones, {.padding = 1}), {1, 1});
  CHECK_ELEMENTS(tw::conv(tw::leaky_relu(ones, std::numeric_limits<float>::infinity()), ones, {.padding = 1}),
                 {2, 3, 2});
  CHECK_ELEMENTS(tw::conv(tw::clamp(ones, 2, 3), ones, {.padding = 1}), {4, 6, 4});
  CHECK_ELEMENTS(tw::conv(tw::clamp(line<float>({-1, 9}), 0, 6), ones, {.padding = 1}), {6, 6});

  test::counting_allocator memory;
  test::device counted{.allocator = &memory};
#if !defined(TENWELD_TEST_ON_GPU)
  counted.threads = 2;
#endif
  const auto x = tw::full<float>({4, 32, 40'000}, -1, counted);
  const auto w = tw::ones<float>({32, 32, 1}, counted);
  auto y = tw::empty<float>(x.shape(), counted);
  const std::size_t before = memory.most_held = memory.held;
  tw::assign(y, tw::conv(tw::leaky_relu(x, 0.5), w));
  CHECK(memory.most_held - before < static_cast<std::size_t>(x.size()));
  CHECK_ELEMENTS(tw::slice(y, 3, 31, range{0, 2}), {-16, -16});
}

// Their steps are data, and must round as the elementwise kernels do.
TEST_CASE("chains of fused math equal the same math on stored sums", "[conv]") {
  test::random_engine random(6);
  const auto draw = [&](const tw::shape_t<3>& shape) {
    const reals values = test::random_reals<float>(random, {1, 1, shape[0], shape[1], shape[2]});
    return tw::eval(tw::reshape(test::upload(test::rounded<float>(values)), shape));
  };
  const auto x = draw({2, 24, 40});
  const auto w = draw({24, 20, 1});
  const auto scale = draw({1, 20, 1});
  const auto skip = draw({2, 20, 40});
  const auto check = [&](const auto& math) {
    const auto sums = tw::conv_transpose(x, w);
    CHECK_ELEMENTS(math(sums), tw::to_vector(math(tw::eval(sums))));
  };
  check([&](const auto& y) { return skip + 0.5 * tw::silu(tw::leaky_relu(scale * y + scale, 0.1)); });
  check([&](const auto& y) { return tw::clamp(tw::tanh(tw::gelu(tw::sigmoid(y) + -0.5)) / 3, -0.02, 0.05); });
}

TEST_CASE("a fused call writes into a channel slice, and takes no temporary of the result's size", "[conv]") {
  test::counting_allocator memory;
  test::device counted{.allocator = &memory};
#if !defined(TENWELD_TEST_ON_GPU)
  counted.threads = 2;
#endif
  const tw::conv_options<2> options{.stride = 2};
  const auto x = tw::ones<half>({4, 16, 64, 64}, counted);
  const auto w = tw::pack_weights(tw::ones<half>({16, 32, 2, 2}, counted), options);
  const auto bias = tw::full<half>({32, 1, 1}, -6, counted);
  auto joined = tw::ones<half>({4, 40, 128, 128}, counted);
  const auto part = tw::slice(joined, range{}, range{3, 35});
  const auto wide_x = tw::ones<double>(x.shape(), counted);
  const auto wide_w = tw::ones<double>(w.shape(), counted);
  auto total = tw::ones<double>(part.shape(), counted);

  const std::size_t before = memory.most_held = memory.held;
  tw::assign(part, tw::relu(tw::conv_transpose(x, w, options) + bias) + part);
  CHECK(memory.most_held - before < static_cast<std::size_t>(part.size()) * sizeof(half) / 2);
  total += tw::conv_transpose(wide_x, wide_w, options);
  CHECK(memory.most_held - before < static_cast<std::size_t>(total.size()) * sizeof(double) / 2);

  reals expected(static_cast<std::size_t>(joined.size()), 1);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (const std::size_t channel = i / 128 / 128 % 40; channel >= 3 && channel < 35) expected[i] = 16 - 6 + 1;
  }
  CHECK_ELEMENTS(joined, halves(expected));
  CHECK_ELEMENTS(total, reals(static_cast<std::size_t>(total.size()), 1 + 16));
}

TEST_CASE("an expression may name the result several times, cast it, and fill two outputs", "[conv]") {
  const auto y = tw::conv_transpose(line({1, -2, 3}), line({0.5, 1, 0.25}), {.stride = 2});
  auto wide = tw::empty<float>({1, 1, 7}, device);
  auto gated = tw::empty<half>({1, 1, 7}, device);
  tw::assign(tw::outputs(wide, gated), tw::cast<float>(y), y * tw::sigmoid(y));
  CHECK_ELEMENTS(wide, {0.5, 1, -0.75, -2, 1, 3, 0.75});
  const auto stored = tw::eval(y);
  CHECK_ELEMENTS(gated, tw::to_vector(stored * tw::sigmoid(stored)));
}

// A kernel's tiles have rows and columns past the result, and a functor may index with what it is given.
TEST_CASE("a fused functor sees only sums that exist", "[conv]") {
  const tw::conv_layout layout = GENERATE(tw::channels_first, tw::channels_last);
  const auto check = [&](std::int64_t groups, std::int64_t out_channels) {
    const tw::conv_options<2> options{.stride = 2, .groups = groups, .layout = layout};
    const auto x = tw::ones<half>(
        layout == tw::channels_last ? tw::shape_t<4>{3, 13, 14, 64} : tw::shape_t<4>{3, 64, 13, 14}, device);
    const auto w = tw::ones<half>({64, out_channels, 2, 2}, device);
    auto others = tw::zeros<int>({1}, device);
    const float sum = 64.0F / static_cast<float>(groups);
    const auto y = tw::eval(tw::map(count_others{sum, tw::accessor(others)}, tw::conv_transpose(x, w, options)));
    CHECK_ELEMENTS(y, std::vector<float>(static_cast<std::size_t>(y.size()), sum));
    CHECK_ELEMENTS(others, {0});
  };
  check(1, 70);
  check(1, 3);
  check(64, 1);
}

TEST_CASE("the result serves where it cannot be fused", "[conv]") {
  const auto x = line({1, 2});
  const auto w = line({1, 10, 100});
  const auto y = tw::conv_transpose(x, w, {.stride = 2});
  CHECK_ELEMENTS(tw::slice(y, 0, 0, range{1, 4}), halves({10, 102, 20}));
  CHECK_ELEMENTS(tw::flip(y, 2), halves({200, 20, 102, 10, 1}));
  CHECK_ELEMENTS(tw::broadcast_to(y, {2, 1, 5}), halves({1, 10, 102, 20, 200, 1, 10, 102, 20, 200}));
  CHECK_ELEMENTS(tw::sum(y), halves({333}));
  CHECK_ELEMENTS(tw::where(y > 100), {0, 0, 2, 0, 0, 4});
  CHECK_ELEMENTS(tw::gather(y, test::make({4, 0}), 2), halves({200, 1}));
  CHECK_ELEMENTS(tw::conv_transpose(y, line({1, -1})), halves({1, 9, 92, -82, 180, -200}));
  CHECK_ELEMENTS(tw::conv_transpose(x + 1, w * 2), halves({4, 46, 460, 600}));

  const auto taps = line<double>({1, 10, 100});
  const auto z = tw::conv_transpose(line<double>({1, 2}), taps, {.stride = 2});
  CHECK_ELEMENTS(z + z, {2, 20, 204, 40, 400});
  CHECK_ELEMENTS(z + tw::flip(z, 2), {201, 30, 204, 30, 201});
  CHECK_ELEMENTS(z + tw::conv_transpose(line<double>({1, 0, 3}), taps), {2, 20, 205, 50, 500});
}

TEST_CASE("each convolution of a chain of residual blocks runs once", "[conv]") {
  static int convolutions = 0;
  static constexpr tw::detail::tracer counter{[](const char* op) { convolutions += std::string(op) == "conv" ? 1 : 0; },
                                              [] {}};
  const auto w = tw::full<double>({1, 1, 1}, 2, device);
  const auto block = [&](const auto& h) { return tw::conv(h, w) + h; };
  auto x = tw::ones<double>({1, 1, 2}, device);
  const auto three = block(block(block(x)));
  for (const double start : {1.0, 2.0}) {  // nothing is kept from one evaluation to the next
    x = start;
    convolutions = 0;
    tw::detail::active_tracer = &counter;
    const auto result = tw::eval(three);
    tw::detail::active_tracer = nullptr;
    CHECK(convolutions == 3);
    CHECK_ELEMENTS(result, {27 * start, 27 * start});
  }
}

TEST_CASE("a convolution reads its operands when it is evaluated, and before it writes", "[conv]") {
  auto x = line({0, 0, 0});
  auto w = line({1, 10, 100});
  const auto y = tw::conv_transpose(x, w, {.padding = tw::same});
  tw::assign(x, line({1, 2, 3}));
  CHECK_ELEMENTS(y, halves({12, 123, 230}));
  tw::assign(x, y);
  CHECK_ELEMENTS(x, halves({12, 123, 230}));
  tw::assign(w, tw::conv_transpose(line({1, 2, 3}), w, {.padding = tw::same}));
  CHECK_ELEMENTS(w, halves({12, 123, 230}));

  auto total = line<double>({1, 2, 3});
  const auto sums = tw::conv_transpose(line<double>({1, 1}), line<double>({10, 20}));
  tw::assign(total, tw::flip(total, 2) + sums);
  CHECK_ELEMENTS(total, {13, 32, 21});
}

TEST_CASE("the convolutions that other libraries got wrong", "[conv]") {
  const auto w = line({1, 10, 100});
  CHECK_ELEMENTS(tw::conv_transpose(line({1, 2}), w, {.padding = tw::same}), halves({12, 120}));
  CHECK_ELEMENTS(tw::conv_transpose(line({1, 2, 3}), w, {.stride = 2, .padding = tw::same}),
                 halves({1, 10, 102, 20, 203, 30}));
  CHECK_ELEMENTS(tw::conv_transpose(line({1, 2, 3}), w, {.stride = 2, .padding = tw::same_lower}),
                 halves({10, 102, 20, 203, 30, 300}));
  CHECK_ELEMENTS(tw::conv_transpose(line({1, 2}), w, {.stride = 2}), halves({1, 10, 102, 20, 200}));
  CHECK_ELEMENTS(tw::conv_transpose(line({1, 2}), line({7}), {.stride = 3, .padding = tw::same}),
                 halves({7, 0, 0, 14, 0, 0}));
}

TEST_CASE("a long dilation that the padding crops away costs nothing", "[conv]") {
  constexpr std::int64_t dilation = 20'001;
  const auto y = tw::conv_transpose(tw::ones<half>({1, 16, 2, 2, 2}, device), tw::ones<half>({16, 16, 3, 3, 3}, device),
                                    {.stride = 2, .padding = dilation, .dilation = dilation});
  reals expected;
  // Only the middle tap lands, on the even positions.
  for (int i = 0; i < 16 * 27; ++i) expected.push_back(i % 3 == 1 || i / 3 % 3 == 1 || i / 9 % 3 == 1 ? 0 : 16);
  CHECK_ELEMENTS(y, halves(expected));
}

TEST_CASE("operands may repeat their elements, or have none", "[conv]") {
  const auto ones = [](const tw::shape_t<3>& shape) { return tw::ones<half>(shape, device); };
  CHECK_ELEMENTS(
      tw::conv_transpose(tw::broadcast_to(line({2}), {2, 40, 2}), tw::broadcast_to(line({1, 3}), {40, 1, 2})),
      halves({80, 320, 240, 80, 320, 240}));
  CHECK(test::shape_of(tw::eval(tw::conv_transpose(ones({0, 2, 3}), ones({2, 5, 2})))) == test::longs{0, 5, 4});
  CHECK(test::shape_of(tw::eval(tw::conv_transpose(ones({1, 2, 3}), ones({2, 0, 2})))) == test::longs{1, 0, 4});
  CHECK_ELEMENTS(tw::conv_transpose(ones({1, 0, 2}), ones({0, 2, 2})), halves({0, 0, 0, 0, 0, 0}));
  auto total = line<double>({1, 2, 3});
  total +=
      tw::conv_transpose(tw::ones<double>({1, 0, 2}, device), tw::pack_weights(tw::ones<double>({0, 1, 2}, device)));
  CHECK_ELEMENTS(total, {1, 2, 3});
}

TEST_CASE("packed weights are a copy, and fit only their own options", "[conv]") {
  const auto x = tw::eval(tw::broadcast_to(line({1, 2}), {1, 2, 2}));
  auto w = tw::eval(tw::broadcast_to(line({1, 10, 100}), {2, 1, 3}));
  const auto packed = tw::pack_weights(w, {.stride = 2});
  tw::assign(w, 0);
  CHECK_ELEMENTS(tw::conv_transpose(x, packed, {.stride = 2}), halves({2, 20, 204, 40, 400}));
  CHECK_ELEMENTS(tw::conv_transpose(x, tw::on(packed, device), {.stride = 2, .padding = 1, .output_padding = 1}),
                 halves({20, 204, 40, 400}));
  CHECK_FAILS(tw::shape_error, "packed for another stride (stride [2]", tw::conv_transpose(x, packed));
  CHECK_FAILS(tw::shape_error, "another dilation", tw::conv_transpose(x, packed, {.stride = 2, .dilation = 2}));
  CHECK_FAILS(tw::shape_error, "another number of groups", tw::conv_transpose(x, packed, {.stride = 2, .groups = 2}));
  CHECK_FAILS(tw::shape_error, "another layout",
              tw::conv_transpose(x, packed, {.stride = 2, .layout = tw::channels_last}));
  CHECK_FAILS(tw::shape_error, "another precision",
              tw::conv_transpose(x, packed, {.stride = 2, .precision = tw::tf32}));
  CHECK_THROWS_AS(tw::conv_transpose(x, tw::packed_weights<half, 1, test::device>{}), tw::shape_error);
}
