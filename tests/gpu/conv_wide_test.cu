// Some kernels are chosen, or take several tiles to a block, only where they fill the device. These tests repeat small
// batches until they do.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <thread>
#include <vector>

#include "support/conv_operands.hpp"
#include "support/counting_allocator.hpp"
#include "support/plan_choices.hpp"
#include "tenweld/ops/reduce/reduce.hpp"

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
  bool scatters_input = false;  ///< though the other operands are dense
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

std::array<test::case_axis, 3> square(const test::case_axis& axis) { return {test::case_axis{}, axis, axis}; }

/// In a large batch, the adjoints of these have their pixels joined, their kernels cut, or long im2col rows gathered.
std::vector<test::conv_case> rewritten_cases() {
  std::vector<test::conv_case> cases = {
      {2, 1, 1, 10, 10, square({9, 8, 4, 2, 2})},
      {2, 1, 1, 40, 3, square({3, 16, 16})},
      {2, 1, 1, 32, 3, square({7, 11, 4, 2, 2})},
      {2, 1, 1, 3, 50, square({15, 3, 1, 1, 1})},
      {2, 1, 1, 40, 7, square({6, 8, 4, 2, 2})},
      {2, 1, 2, 24, 6, square({9, 4, 2, 1, 1})},
      {2, 1, 1, 21, 21, square({2, 32, 16, 8, 8})},
      {1, 2, 1, 7, 13, {test::case_axis{}, test::case_axis{}, {100, 18, 6, 3, 0}}},
      {3, 1, 1, 6, 9, {test::case_axis{4, 6, 2, 1, 2}, {5, 3, 2, 0, 0, 1, 2}, {6, 4, 4, 2, 0}}}};
  for (std::size_t i = 0, count = cases.size(); i < count; ++i) {
    cases.push_back(cases[i]);
    cases.back().layout = tw::channels_last;
  }
  return cases;
}

template <class T>
void check(const std::vector<trial>& all) {
  test::random_engine random(sizeof(T));
  for (const auto& [small, transposed, times, scatters_input] : all) {
    test::conv_case c = small;
    c.batch *= times;
    INFO(describe(c) << (transposed ? "" : ", adjoint"));
    const reals weights = test::small_integers(random, c.w_shape());
    const reals given = test::small_integers(random, transposed ? small.x_shape() : small.y_shape());
    const reals expected = repeated(
        transposed ? test::reference_forward(small, given, weights) : test::reference_grad_input(small, given, weights),
        times);
    test::conv_case input_case = c;
    input_case.dense = c.dense && !scatters_input;
    test::placed<T> in(random, input_case, role::activations, transposed ? c.x_shape() : c.y_shape(),
                       repeated(given, times));
    test::placed<T> w(random, c, role::weights, c.w_shape(), weights);
    for (const tw::gemm_precision precision : test::precisions_for<T>()) {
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

template <class T>
void check_weight_gradient(const test::conv_case& small, std::int64_t times) {
  test::random_engine random(4);
  test::conv_case c = small;
  c.batch *= times;
  INFO(describe(c));
  const reals inputs = test::small_integers(random, small.x_shape());
  const reals slopes = test::small_integers(random, small.y_shape());
  reals expected = test::reference_grad_weight(small, inputs, slopes);
  for (double& sum : expected) sum *= static_cast<double>(times);
  test::placed<T> x(random, c, role::activations, c.x_shape(), repeated(inputs, times));
  test::placed<T> dy(random, c, role::activations, c.y_shape(), repeated(slopes, times));
  for (const tw::gemm_precision precision : test::precisions_for<T>()) {
    test::with_options(c, precision, [&](const auto& options) {
      test::counting_allocator memory;
      const tw::gpu counted{.allocator = &memory};
      const auto shape = test::placed<T>(random, c, role::weights, c.w_shape(), reals{}).view(options).shape();
      const auto dw = tw::conv_transpose_grad_weight(tw::on(x.view(options), counted),
                                                     tw::on(dy.view(options), counted), shape, options);
      CHECK(test::placed<T>(random, c, role::weights, c.w_shape(), dw).difference_from(expected) == test::same);
      const std::int64_t operands = x.view(options).size() + dy.view(options).size() + dw.size();
      CHECK(memory.most_held <= static_cast<std::size_t>(operands + dw.size()) * sizeof(T));
    });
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
  std::vector<test::conv_case> cases = test::layer_cases();
  cases.push_back({2, 2, 64, 1, 1, square({16, 5, 2, 2, 2, 1})});
  for (const test::conv_case& c : cases) {
    // Depthwise threads take several strips only in the largest.
    const std::int64_t elements = c.groups > 1 ? 20'000'000 : 3'000'000;
    const std::int64_t times = elements / std::max(test::count_of(c.x_shape()), test::count_of(c.y_shape()));
    all.insert(all.end(), {{c, true, times}, {c, false, times}});
  }
  check<TestType>(all);
}

// A thread takes more rows the larger the batch is.
TEMPLATE_TEST_CASE("large batches of upsampling layers equal the reference", "[conv][layers]", tw::float16, float) {
  std::vector<trial> all;
  for (const test::conv_case& c : test::upsampling_cases()) {
    if (!c.dense) continue;
    for (const std::int64_t outputs : {700'000, 4'000'000})
      all.push_back({c, true, outputs / test::count_of(c.y_shape())});
  }
  check<TestType>(all);
}

TEMPLATE_TEST_CASE("layers with long strides and few channels equal the reference", "[conv][layers]", tw::float16,
                   float, double) {
  std::vector<trial> all;
  for (const test::conv_case& c : rewritten_cases()) all.push_back({c, false, 2'500'000 / test::count_of(c.y_shape())});
  check<TestType>(all);
}

TEST_CASE("a rewritten convolution is fused, and keeps within its workspace", "[conv][layers]") {
  const tw::detail::forced_choice segments(tw::detail::conv_choice{tw::detail::conv_rewrite::split_filter});
  test::counting_allocator memory;
  const tw::gpu counted{.allocator = &memory};
  const tw::conv_options<2> options{.stride = 4, .padding = 2, .layout = tw::channels_last};
  const auto x = tw::ones<tw::float16>({8, 256, 256, 5}, counted);
  const auto w = tw::ones<tw::float16>({3, 5, 8, 8}, counted);
  const auto bias = tw::on(test::make<float>({1, 2, 3}), counted);
  auto y = tw::ones<float>({8, 64, 64, 3}, counted);
  const std::size_t before = memory.most_held = memory.held;
  y += tw::conv(x, w, options) * bias;
  CHECK(memory.most_held - before < static_cast<std::size_t>(x.size()) * sizeof(tw::float16) / 2);
  CHECK_ELEMENTS(tw::slice(y, 7, 0, 63), {1 + 36 * 5, 1 + 36 * 5 * 2, 1 + 36 * 5 * 3});
  CHECK_ELEMENTS(tw::slice(y, 3, 20, 0), {1 + 48 * 5, 1 + 48 * 5 * 2, 1 + 48 * 5 * 3});
  CHECK_ELEMENTS(tw::slice(y, 0, 62, 1), {1 + 64 * 5, 1 + 64 * 5 * 2, 1 + 64 * 5 * 3});
}

// Their K is split, their weights are packed in halves, or their gradient is written in one pass.
TEMPLATE_TEST_CASE("layers with few positions equal the reference", "[conv][layers]", tw::float16, float, double) {
  const test::conv_case layers[] = {
      {2, 1, 1, 512, 64, square({4, 4, 2, 1, 1})},
      {2, 1, 1, 330, 200, square({3, 3, 2, 1, 1})},
      {2, 1, 1, 100, 300, square({1, 4, 1})},
      {2, 40, 1, 50, 512, square({1, 4, 1})},
      {1, 3, 2, 448, 70, {test::case_axis{}, test::case_axis{}, {50, 5, 1, 2, 2}}},
      {2, 32, 1, 100, 128, square({1, 4, 1})},
      {3, 1, 1, 48, 24, {test::case_axis{5, 3, 2, 1, 1, 1}, {6, 3, 2, 1, 1, 1}, {7, 3, 2, 1, 1, 1}}},
      {3, 1, 1, 448, 32, {test::case_axis{3, 3, 2, 1, 1, 1}, {3, 3, 2, 1, 1, 1}, {3, 3, 2, 1, 1, 1}}},
      {2, 1, 1, 64, 16, square({2, 12, 12})},
      {2, 1, 2, 37, 75, square({2, 7, 1})}};
  std::vector<trial> all;
  for (test::conv_case c : layers) {
    for (const tw::conv_layout layout : {tw::channels_first, tw::channels_last}) {
      c.layout = layout;
      all.insert(all.end(), {{c, true, 1}, {c, false, 1}});
      check_weight_gradient<TestType>(c, 1);
    }
  }
  check<TestType>(all);
}

// With exact floats, these batches take each shape of tile with split-K. No count of rows is a multiple of a tile's.
TEST_CASE("large tiles with split-K equal the reference", "[conv][layers]") {
  const test::conv_case layers[] = {{2, 1, 1, 256, 256, square({7, 3, 1, 1, 1})},
                                    {2, 1, 1, 300, 120, square({6, 3, 1, 1, 1})},
                                    {2, 1, 1, 200, 60, square({5, 3, 2, 1, 1})}};
  std::vector<trial> all;
  for (test::conv_case c : layers) {
    for (const tw::conv_layout layout : {tw::channels_first, tw::channels_last}) {
      c.layout = layout;
      for (const std::int64_t times : {11, 37, 63, 150}) all.insert(all.end(), {{c, true, times}, {c, false, times}});
    }
  }
  check<float>(all);
}

TEMPLATE_TEST_CASE("layers whose weights swap roles with the input equal the reference", "[conv][layers]", tw::float16,
                   tw::bfloat16, float) {
  const test::conv_case layers[] = {
      {1, 1, 1, 34000, 256, {}},  // so many tiles that the multistage kernel takes them
      {2, 1, 1, 1000, 936, square({3, 3, 2, 1, 1})},
      {2, 1, 1, 1030, 920, square({2, 3, 1, 2, 1, 0, 2})},
      {1, 1, 1, 2050, 4104, {test::case_axis{}, test::case_axis{}, {1, 1, 1}}},
      {3, 1, 1, 700, 1000, {test::case_axis{2, 2, 2}, {1, 3, 1, 1, 0}, {3, 2, 3, 0, 1, 1}}}};
  std::vector<trial> all;
  for (test::conv_case c : layers) {
    all.insert(all.end(), {{c, false, 1}, {c, false, 2, true}});
    c.layout = tw::channels_last;
    all.push_back({c, false, 9});
  }
  check<TestType>(all);
}

TEST_CASE("swapped weights are read in place, fused, and keep a NaN to its own results", "[conv][layers]") {
  test::counting_allocator memory;
  const tw::gpu counted{.allocator = &memory};
  const tw::float16 nan(std::numeric_limits<float>::quiet_NaN());
  auto x = tw::full<tw::float16>({1, 2048, 6}, tw::float16(0.25F), counted);
  tw::assign(tw::slice(x, 0, 2047, 5), nan);
  auto padded = tw::full<tw::float16>({2048, 2052, 2}, nan, counted);
  const auto w = tw::slice(padded, tw::range{}, tw::range{0, 2048});
  tw::assign(w, tw::float16(1.0F));
  auto y = tw::ones<tw::float16>({1, 2048, 3}, counted);
  const std::size_t before = memory.most_held = memory.held;
  y += tw::conv(x, w, tw::conv_options<1>{.stride = 2});
  // Partial sums are all that it needs. Packing the weights would take at least half of their size.
  CHECK(memory.most_held - before < static_cast<std::size_t>(w.size() / 4) * sizeof(tw::float16));
  CHECK_ELEMENTS(tw::slice(y, 0, tw::range{}, tw::range{0, 2}),
                 std::vector<tw::float16>(2 * 2048, tw::float16(1025.0F)));
  const auto is_nan = [](tw::float16 sum) { return std::isnan(static_cast<float>(sum)); };
  CHECK(std::ranges::all_of(tw::to_vector(tw::slice(y, 0, tw::range{}, 2)), is_nan));
}

// A block takes one tile, or several of a column and then some of the next.
TEMPLATE_TEST_CASE("the weights' gradient of wide layers with few pixels equals the reference", "[conv][layers]",
                   tw::float16, tw::bfloat16, float) {
  const test::conv_case layers[] = {{2, 1, 2, 200, 88, square({5, 3, 2, 1, 1})},
                                    {2, 1, 1, 65, 18, square({1, 2, 1})},
                                    {2, 3, 1, 600, 808, square({5, 3, 2, 1, 1})},
                                    {1, 2, 3, 131, 24, {test::case_axis{}, test::case_axis{}, {29, 5, 3, 4, 1, 0, 2}}},
                                    {3, 1, 1, 70, 8, {test::case_axis{2, 3, 2, 1, 1}, {3, 2, 1}, {4, 3, 3, 2, 0}}}};
  for (test::conv_case c : layers) {
    for (const tw::conv_layout layout : {tw::channels_first, tw::channels_last}) {
      c.layout = layout;
      check_weight_gradient<TestType>(c, 1);
    }
    c.dense = false;
    check_weight_gradient<TestType>(c, 1);
  }
  check_weight_gradient<TestType>({2, 1, 1, 400, 4400, square({6, 2, 2})}, 4);  // fills shared memory
}

TEST_CASE("weights in halves are packed into one allocation, within the workspace", "[conv][layers]") {
  const tw::detail::forced_choice halves(tw::detail::conv_choice{tw::detail::conv_rewrite::split_n});
  test::counting_allocator memory;
  const tw::gpu counted{.allocator = &memory};
  const auto x = tw::ones<tw::float16>({1, 100, 1, 1}, counted);
  const auto w = tw::ones<tw::float16>({100, 300, 4, 4}, counted);
  auto y = tw::ones<tw::float16>({1, 300, 4, 4}, counted);
  const std::size_t before = memory.most_held = memory.held;
  memory.calls = 0;
  y += tw::conv_transpose(x, w);
  CHECK(memory.calls == 2);  // the weights, and a copy of x
  CHECK(memory.most_held - before < static_cast<std::size_t>(w.size()) * sizeof(tw::float16));
  CHECK_ELEMENTS(y, std::vector<tw::float16>(300 * 4 * 4, tw::float16(101.0F)));
}

// Channels first, these are copied in pieces to keep within the workspace.
TEMPLATE_TEST_CASE("the weights' gradient of a large batch equals the reference", "[conv][layers]", tw::float16,
                   float) {
  std::vector<test::conv_case> cases = test::layer_cases();
  std::ranges::copy(rewritten_cases(), std::back_inserter(cases));
  for (const test::conv_case& small : cases) {
    const std::int64_t times = 6'000'000 / (test::count_of(small.x_shape()) + test::count_of(small.y_shape()));
    check_weight_gradient<TestType>(small, times);
  }
}

// Scattered stores hold up a warp's last loads from a stage, which must not be filled again before those have ended.
TEST_CASE("warp-specialised kernels repeat their bits under a slow epilogue", "[conv][wide]") {
  using namespace tw::detail;
  const auto pattern = [](const tw::shape_t<3>& shape) {
    return tw::eval(tw::cast<float>(tw::reshape(tw::arange<int>(element_count(shape), tw::gpu{}), shape) % 7 - 3));
  };
  const auto x = pattern({8, 384, 3000});
  const tw::conv_options<1> options{.stride = 6, .padding = 3, .precision = GENERATE(tw::exact, tw::tf32)};
  const auto w = tw::pack_weights(pattern({384, 320, 12}), options);
  const auto expected = [&] {
    const forced_choice plain(conv_choice{conv_rewrite::none, kernel_choice{conv_kernel::multistage, {}, {128, 64}}});
    return tw::eval(tw::conv_transpose(x, w, options));
  }();
  for (const conv_kernel kernel : {conv_kernel::sm90_tma, conv_kernel::sm80_cp_async}) {
    for (const tile_shape& tile : tma_tile_shapes) {
      const forced_choice forced(conv_choice{conv_rewrite::none, kernel_choice{kernel, input_path::copied, tile, 1,
                                                                               false, options.precision == tw::exact}});
      for (int round = 0; round < 10 && (round == 0 || forced.was_taken()); ++round) {
        const auto y = tw::eval(tw::conv_transpose(x, w, options));
        CHECK(tw::item(tw::count_nonzero(y != expected)) == 0);
      }
    }
  }
}

// Describing an operand to TMA needs a current context, which a new thread does not have.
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
  for (const test::conv_case& c : test::conv_cases(8, 200)) {
    if (c.in_channels >= 100) check_weight_gradient<TestType>(c, 1);
  }
}
