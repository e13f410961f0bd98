// Convolutions on the CPU at the limits of their scratch memory and of their sizes.
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/counting_allocator.hpp"

namespace {

using test::case_axis;
using test::conv_case;
using test::reals;
using test::role;

/// Checks all three passes against the reference, and returns the most scratch bytes that any of them held.
template <class T>
std::size_t scratch_of_checked(const conv_case& c, int threads) {
  test::random_engine random(31);
  const reals xs = test::small_integers(random, c.x_shape());
  const reals ws = test::small_integers(random, c.w_shape());
  const reals dys = test::small_integers(random, c.y_shape());
  const reals expected_y = test::reference_forward(c, xs, ws);
  test::placed<T> x(random, c, role::activations, c.x_shape(), xs);
  test::placed<T> w(random, c, role::weights, c.w_shape(), ws);
  test::placed<T> dy(random, c, role::activations, c.y_shape(), dys);
  test::placed<T> y(random, c, role::activations, c.y_shape(), reals{});

  test::counting_allocator memory;
  const tw::cpu device{.threads = threads, .allocator = &memory};
  const auto options = test::options_of<3>(c);
  tw::assign(y.view(options), tw::conv_transpose(tw::on(x.view(options), device), w.view(options), options));
  CHECK(y.difference_from(expected_y) == test::same);
  const auto packed = tw::pack_weights(w.view(options), options);
  tw::assign(y.view(options), 0);
  tw::assign(y.view(options), tw::conv_transpose(tw::on(x.view(options), device), packed, options));
  CHECK(y.difference_from(expected_y) == test::same);
  std::size_t most = memory.most_held;

  const auto check_gradient = [&](const auto& result, role kind, const test::five& shape, const reals& expected) {
    most = std::max(most, std::exchange(memory.most_held, 0) - memory.held);
    CHECK(test::placed<T>(random, c, kind, shape, tw::to(result, tw::cpu{})).difference_from(expected) == test::same);
  };
  memory.most_held = 0;
  const auto gradient = tw::on(dy.view(options), device);
  check_gradient(tw::conv_transpose_grad_input(gradient, w.view(options), x.view(options).shape(), options),
                 role::activations, c.x_shape(), test::reference_grad_input(c, dys, ws));
  check_gradient(tw::conv_transpose_grad_weight(x.view(options), gradient, w.view(options).shape(), options),
                 role::weights, c.w_shape(), test::reference_grad_weight(c, xs, dys));
  return most;
}

std::size_t operand_elements(const conv_case& c) {
  return static_cast<std::size_t>(test::count_of(c.x_shape()) + test::count_of(c.w_shape()) +
                                  test::count_of(c.y_shape()));
}

/// One with a short input and many weights, whose tables are large for its operands.
conv_case weighty_case(test::random_engine& random) {
  while (true) {
    conv_case c = test::random_case(random);
    c.groups = test::one_of(random, {1, 1, 1, 2, 20});
    c.in_channels = test::one_of(random, {1, 1, 2, 17, 300, 2000});
    c.out_channels = test::one_of(random, {1, 1, 3, 17, 300, 2000});
    for (std::size_t axis = 3 - c.dims; axis < 3; ++axis) {
      c.axes[axis] = {test::one_of(random, {1, 2, 5}), test::one_of(random, {1, 3, 16, 61, 3000}),
                      test::one_of(random, {1, 1, 2, 3, 16, 61})};
      c.axes[axis].dilation = test::one_of(random, {1, 1, 1, 2, 3});
      test::draw_padding(random, c, c.axes[axis]);
    }
    const std::int64_t weights = test::count_of(c.w_shape());
    if (weights > 100'000 || test::count_of(c.y_shape()) > 100'000) continue;
    if (test::count_of(c.x_shape()) / (c.groups * c.in_channels) * weights <= 1'000'000) return c;
  }
}

/// A depthwise one with channels last, and lengths at which most outputs are clear of the padding. It can read in
/// place.
conv_case roomy_depthwise_case(test::random_engine& random) {
  while (true) {
    conv_case c = test::random_case(random);
    c.layout = tw::channels_last;
    c.groups = test::one_of(random, {16, 16, 20, 32, 272});
    c.in_channels = c.out_channels = 1;
    for (std::size_t axis = 3 - c.dims; axis < 3; ++axis) {
      c.axes[axis] = {test::one_of(random, {1, 30, 47, 500}), test::one_of(random, {1, 2, 3, 4}),
                      test::one_of(random, {1, 1, 2, 3})};
      c.axes[axis].dilation = test::one_of(random, {1, 1, 2});
      test::draw_padding(random, c, c.axes[axis]);
    }
    if (const std::size_t elements = operand_elements(c); elements > 20'000 && elements < 300'000) return c;
  }
}

/// Few outputs, and so many inputs that they are read in slices, of which the last is short. All repay several threads.
std::vector<conv_case> sliced_cases() {
  const case_axis none{};
  return {{2, 1, 2, 67, 1, {none, case_axis{47, 4, 2, 1, 1}, case_axis{45, 4, 2, 1, 1}}},
          {2, 2, 1, 263, 3, {none, case_axis{19, 3, 2, 1, 1, 1}, case_axis{23, 3, 1, 2, 2, 0, 2}}, tw::channels_last},
          {1, 1, 1, 35, 3, {none, none, case_axis{5000, 9, 3, 4, 4}}},
          {3, 1, 1, 131, 1, {case_axis{9, 2, 3}, case_axis{17, 3}, case_axis{40, 1}}, tw::channels_last}};
}

/// Of real numbers, whose sums show the order of their terms.
void check_bits_repeat(const conv_case& c) {
  test::random_engine random(32);
  const reals xs = test::random_reals<float>(random, c.x_shape());
  const reals ws = test::random_reals<float>(random, c.w_shape());
  test::placed<float> x(random, c, role::activations, c.x_shape(), xs);
  test::placed<float> w(random, c, role::weights, c.w_shape(), ws);
  const auto options = test::options_of<3>(c);
  const auto on = [&](int threads) {
    return tw::conv_transpose(tw::on(x.view(options), tw::cpu{.threads = threads}), w.view(options), options);
  };
  const auto alone = tw::eval(on(1));
  CHECK_ELEMENTS(on(7), tw::to_vector(alone));
  CHECK_ELEMENTS(on(2) + alone, tw::to_vector(alone + alone));
}

}  // namespace

TEMPLATE_TEST_CASE("a convolution's scratch stays under the size of its operands", "[conv_limits]", tw::float16,
                   float) {
  std::vector<conv_case> cases = test::layer_cases();
  // Nearly all weights, which are then packed a part at a time.
  cases.push_back({2, 1, 1, 256, 64, {case_axis{}, case_axis{2, 4, 2}, case_axis{2, 4, 2}}});
  cases.push_back({2, 1, 8, 64, 64, {case_axis{}, case_axis{1, 3, 1}, case_axis{2, 3, 1}}});
  for (const conv_case& c : cases) {
    INFO(describe(c));
    CHECK(scratch_of_checked<TestType>(c, 16) < operand_elements(c) * sizeof(TestType));
  }
}

TEMPLATE_TEST_CASE("so it does where a kernel is about as large as the input", "[conv_limits][big]", tw::float16,
                   float) {
  const case_axis none{};
  const std::vector<conv_case> cases = {
      {2, 1, 1, 1024, 1, {none, case_axis{2, 16}, case_axis{2, 16}}},
      {2, 1, 1, 1, 4096, {none, case_axis{1, 4}, case_axis{1, 4}}},
      {1, 1, 1, 1, 1, {none, none, case_axis{1, 100'000}}},
      {1, 1, 1, 1, 1, {none, none, case_axis{3, 20'000}}},
      {2, 1, 1, 1, 1, {none, case_axis{1, 300, 300}, case_axis{2, 300, 300}}},
      {2, 1, 1, 1, 1, {none, case_axis{2, 101, 101, 0, 0, 0, 2}, case_axis{1, 101, 101, 0, 0, 0, 2}}},
      {2, 1, 40, 1, 1, {none, case_axis{2, 40}, case_axis{3, 40}}},
      {2, 1, 2, 300, 17, {none, case_axis{1, 3}, case_axis{2, 3}}},
  };
  for (conv_case c : cases) {
    for (const tw::conv_layout layout : {tw::channels_first, tw::channels_last}) {
      c.layout = layout;
      INFO(describe(c));
      CHECK(scratch_of_checked<TestType>(c, 3) < operand_elements(c) * sizeof(TestType));
    }
  }
}

TEMPLATE_TEST_CASE("a tiny layer's scratch stays under 64 KiB, and any other's under its operands", "[conv_limits]",
                   tw::float16, float) {
  test::random_engine random(sizeof(TestType));
  for (int i = 0; i < test::rounds(100); ++i) {
    const conv_case c = i % 4 == 0 ? test::random_case(random) : weighty_case(random);
    INFO(describe(c));
    CHECK(scratch_of_checked<TestType>(c, i % 3 == 0 ? 1 : 5) <
          std::max<std::size_t>(operand_elements(c) * sizeof(TestType), 64 << 10));
  }
}

TEMPLATE_TEST_CASE("a large depthwise layer is right inside and at its padded edges", "[conv_limits]", float, double) {
  test::random_engine random(sizeof(TestType));
  for (int i = 0; i < test::rounds(60); ++i) {
    const conv_case c = roomy_depthwise_case(random);
    INFO(describe(c));
    CHECK(scratch_of_checked<TestType>(c, i % 3 == 0 ? 1 : 5) < operand_elements(c) * sizeof(TestType));
  }
}

TEMPLATE_TEST_CASE("a thin layer adds up every slice of its many inputs", "[conv_limits]", tw::float16, double) {
  for (const conv_case& c : sliced_cases()) {
    INFO(describe(c));
    CHECK(scratch_of_checked<TestType>(c, 5) < operand_elements(c) * sizeof(TestType));
  }
}

TEST_CASE("a convolution in slices gives the same bits on any number of threads", "[conv_limits]") {
  for (const conv_case& c : sliced_cases()) {
    INFO(describe(c));
    check_bits_repeat(c);
  }
}

TEST_CASE("a tile that outgrows the cache changes no bits", "[conv_limits][big]") {
  check_bits_repeat({2, 1, 1, 2048, 512, {case_axis{}, case_axis{6, 3}, case_axis{6, 3}}});
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // they enlarge every frame
TEST_CASE("a convolution fits a stack of 256 KB", "[conv_limits]") {
  const auto convolve = [](void* /*unused*/) -> void* {
    const conv_case c{2, 1, 1, 8, 64, {case_axis{}, case_axis{3, 3, 2}, case_axis{140, 3, 2}}, tw::channels_last};
    scratch_of_checked<tw::float16>(c, 1);
    return nullptr;
  };
  pthread_attr_t small_stack;
  pthread_t thread{};
  REQUIRE(pthread_attr_init(&small_stack) == 0);
  REQUIRE(pthread_attr_setstacksize(&small_stack, 256 << 10) == 0);
  REQUIRE(pthread_create(&thread, &small_stack, convolve, nullptr) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small_stack);
}
#endif

TEST_CASE("a convolution in chunks fuses, and gives the same bits on any number of threads", "[conv_limits]") {
  check_bits_repeat({3, 1, 1, 256, 1, {case_axis{}, case_axis{2, 16}, case_axis{2, 16}}});
}

TEST_CASE("a stride or dilation far beyond the kernel takes little scratch", "[conv_limits]") {
  constexpr std::int64_t far = 1 << 26;
  const std::vector<std::array<case_axis, 3>> geometries = {
      {case_axis{1, 2, far}, case_axis{1, 3, far}, case_axis{1, 2, far, 0, 0, 5}},
      {case_axis{}, case_axis{2, 2, far, far - 3}, case_axis{3, 3, far, far - 1, far - 1}},
      {case_axis{}, case_axis{5, 3, 1, far, far, 0, far}, case_axis{9, 2, 2, far, 0, 1, far}},
      {case_axis{}, case_axis{2, 2, 150}, case_axis{3, 3, 100, 7, 0, 0, 4}},
      {case_axis{}, case_axis{}, case_axis{3, 2, 20'000}},
  };
  for (const auto& axes : geometries) {
    for (const std::int64_t channels : {2, 32}) {
      for (const tw::conv_layout layout : {tw::channels_first, tw::channels_last}) {
        const conv_case c{3, 1, 1, 3, channels, axes, layout};
        INFO(describe(c));
        CHECK(scratch_of_checked<float>(c, 1) < 1 << 20);
      }
    }
  }
}

TEST_CASE("a convolution's output may have more than 2^31 elements", "[conv_limits][huge]") {
  constexpr std::int64_t stride = 1 << 28;
  const auto x = tw::reshape(test::make<float>({1, 2, 3, 4, 5, 6, 7, 8, 9}), {1, 1, 9});
  const auto w = tw::reshape(test::make<float>({1, 10}), {1, 1, 2});
  const auto y = tw::eval(tw::cast<std::uint8_t>(tw::conv_transpose(x, w, {.stride = stride})));
  REQUIRE(y.size() == (std::int64_t{1} << 31) + 2);
  CHECK_ELEMENTS(tw::slice(y, 0, 0, tw::range{1, tw::none, stride}), {10, 20, 30, 40, 50, 60, 70, 80, 90});
  CHECK_ELEMENTS(tw::slice(y, 0, 0, tw::range{-4, tw::none}), {0, 0, 9, 90});
}
