// Lazy reductions, softmax and the norms, against plain loops in double.
#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/nn.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

using cube = tw::view<float, 3, test::device>;
using line = std::vector<double>;
constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float no_number = std::numeric_limits<float>::quiet_NaN();

template <class X>
line widened(const X& x) {
  line values;
  for (const auto value : tw::to_vector(x)) values.push_back(static_cast<double>(test::widened(value)));
  return values;
}

std::string beyond(double tolerance, const line& got, const line& expected) {
  if (got.size() != expected.size()) return "the sizes differ";
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool equal = got[i] == expected[i] || (std::isnan(got[i]) && std::isnan(expected[i]));
    if (equal || std::abs(got[i] - expected[i]) <= tolerance * std::abs(expected[i]) + tolerance * tolerance) continue;
    return test::mismatch("at " + std::to_string(i), got[i], expected[i]);
  }
  return test::same;
}

/// Random values: row-major, permuted, reversed, with gaps, or off their alignment.
cube random_cube(test::random_engine& random, const tw::shape_t<3>& shape, std::int64_t layout) {
  const std::int64_t size = shape[0] * shape[1] * shape[2];
  std::vector<float> values(static_cast<std::size_t>(2 * size + 1));
  for (float& value : values) value = static_cast<float>(test::random_below(random, 4096)) / 512 - 4;
  auto memory = test::upload(values);
  const std::int64_t first = layout == 4 ? 1 : 0;
  const auto flat = tw::slice(memory, layout == 3 ? tw::range{0, 2 * size, 2} : tw::range{first, first + size});
  if (layout == 1) return tw::permute(tw::reshape(flat, {shape[2], shape[0], shape[1]}), {1, 2, 0});
  return layout == 2 ? tw::flip(tw::reshape(flat, shape), 2) : tw::reshape(flat, shape);
}

/// Applies `change` to each line of row-major values. Lines are `length` elements that lie `step` apart.
line by_lines(line values, std::int64_t length, std::int64_t step, void (*change)(line&)) {
  line own(static_cast<std::size_t>(length));
  for (std::int64_t i = 0; i < std::ssize(values) / length; ++i) {
    double* const first = values.data() + i / step * step * length + i % step;
    for (std::int64_t j = 0; j < length; ++j) own.begin()[j] = first[j * step];
    change(own);
    for (std::int64_t j = 0; j < length; ++j) first[j * step] = own.begin()[j];
  }
  return values;
}

line along(const cube& x, int axis, void (*change)(line&)) {
  const auto& shape = x.shape();
  const std::int64_t step = axis == 2 ? 1 : axis == 1 ? shape[2] : shape[1] * shape[2];
  return by_lines(widened(x), shape[static_cast<std::size_t>(axis)], step, change);
}

void softmax_of(line& x) {
  double total = 0;
  for (double& value : x) total += value = std::exp(value);
  for (double& value : x) value /= total;
}

/// Adds 8, so that the tolerance is not relative to a result near 0.
void standardize(line& x) {
  double mean = 0;
  double variance = 0;
  for (const double value : x) mean += value / static_cast<double>(x.size());
  for (const double value : x) variance += (value - mean) * (value - mean) / static_cast<double>(x.size());
  for (double& value : x) value = (value - mean) / std::sqrt(variance + 0.25) + 8;
}

template <class T>
auto matrix(std::int64_t rows, std::initializer_list<float> values) {
  std::vector<T> converted;
  for (const float value : values) converted.push_back(static_cast<T>(value));
  auto flat = test::upload(converted);
  return tw::reshape(flat, {1, rows, -1});
}

}  // namespace

#define CHECK_NEAR(tolerance, x, ...) CHECK(beyond(tolerance, widened(x), __VA_ARGS__) == test::same)

TEST_CASE("softmax and layer_norm take any axis and layout, in place too", "[reduce]") {
  test::random_engine random(1);
  for (int round = 0; round < test::rounds(300); ++round) {
    const auto axis = static_cast<int>(test::random_below(random, 3));
    tw::shape_t<3> shape{};
    for (auto& extent : shape) extent = test::one_of(random, {1, 2, 3, 4, 8, 20});
    shape[static_cast<std::size_t>(axis)] = test::one_of(random, {1, 2, 3, 7, 8, 16, 17, 33, 80, 129, 256, 1001, 4100});
    const cube x = random_cube(random, shape, round % 8);
    const cube y = round % 3 == 0 ? x : random_cube(random, shape, test::random_below(random, 8));
    CAPTURE(round, axis, test::shape_of(x));
    const line expected = along(x, axis, round % 5 < 3 ? softmax_of : standardize);
    if (round % 5 < 3) {
      tw::assign(y, tw::softmax(x, axis));
    } else {
      tw::assign(y, tw::layer_norm(x, axis, 0.25) + tw::full<float>({shape[2]}, 8, test::device{}));
    }
    CHECK_NEAR(5e-6, y, expected);
  }
}

TEST_CASE("long lines are accurate, whether or not they fit a block, a cluster or a cache", "[reduce][large]") {
  test::random_engine random(2);
  const tw::shape_t<3> shapes[] = {{3, 20000, 1},   {20, 50257, 1}, {2, 262144, 1}, {1, 3000000, 1},
                                   {12, 600000, 1}, {1, 5000, 300}, {1, 200000, 4}};
  for (const auto& shape : shapes) {
    const cube x = random_cube(random, shape, 0);
    CAPTURE(test::shape_of(x));
    CHECK_NEAR(5e-6, tw::softmax(x, 1), along(x, 1, softmax_of));
  }
}

TEST_CASE("a view of a lazy reduction, or one over other axes, takes a temporary", "[reduce]") {
  const auto x = matrix<float>(2, {1, 2, 4, 8});
  const auto y = matrix<float>(2, {8, 4, 2, 1});
  const auto rows = tw::sum(x, 2, tw::keepdims);
  CHECK(test::shape_of(rows) == test::longs{1, 2, 1});
  CHECK_ELEMENTS(rows * x + rows, {6, 9, 60, 108});
  CHECK_ELEMENTS(rows * x + tw::sum(y, 2, tw::keepdims), {15, 18, 51, 99});
  CHECK_ELEMENTS(rows * x + tw::sum(x, 1, tw::keepdims), {8, 16, 53, 106});
  CHECK_ELEMENTS(rows * x + tw::sum(x, {1, 2}, tw::keepdims), {18, 21, 63, 111});
  CHECK_ELEMENTS(rows * x + tw::permute(rows, {0, 2, 1}), {6, 18, 51, 108});
  CHECK_ELEMENTS(rows * x + tw::flip(rows, 1), {15, 18, 51, 99});
  CHECK_ELEMENTS(rows * tw::slice(x, tw::range{}, tw::range{}, tw::range{0, 1}) + rows, {6, 60});
  tw::assign(tw::flip(x, 1), rows * x + rows);  // reads x when it is evaluated, and before it writes
  CHECK_ELEMENTS(x, {60, 108, 6, 9});
  CHECK_ELEMENTS(rows * y + rows, {1512, 840, 45, 30});
}

TEST_CASE("each reduction has a lazy form of its own type", "[reduce]") {
  const auto x = matrix<std::int8_t>(2, {100, 100, -2, 0, 3, 3});
  const auto keep = tw::keepdims;
  STATIC_REQUIRE(std::same_as<tw::value_t<decltype(tw::sum(x, 2, keep))>, std::int64_t>);
  STATIC_REQUIRE(std::same_as<tw::value_t<decltype(tw::var(x, 2, keep))>, float>);
  STATIC_REQUIRE(std::same_as<tw::value_t<decltype(tw::min(x, 2, keep))>, std::int8_t>);
  auto totals = tw::empty<double>({6, 1, 2, 1}, test::device{});
  const auto at = [&](int i) { return tw::slice(totals, i); };
  tw::assign(tw::outputs(at(0), at(1), at(2), at(3), at(4), at(5)), tw::sum(x, 2, keep), tw::prod(x, 2, keep),
             tw::min(x, 2, keep), tw::any(x, 2, keep), tw::all(x, 2, keep), tw::count_nonzero(x, 2, keep));
  CHECK_NEAR(1e-6, totals, {198, 6, -20000, 0, -2, 0, 1, 1, 1, 0, 3, 2});
}

TEST_CASE("softmax and its kin survive extreme values", "[reduce]") {
  CHECK_NEAR(1e-6, tw::log_softmax(matrix<float>(1, {3e7, 3e7, 3e7, 3e7}), -1), line(4, -1.386294361));
  const auto x = matrix<float>(4, {-inf, -inf, inf, 1, 1000, 1000, no_number, 0});
  CHECK_NEAR(1e-6, tw::logsumexp(x, -1), {-inf, inf, 1000.6931, no_number});
  CHECK_NEAR(1e-6, tw::softmax(x, -1), {no_number, no_number, no_number, no_number, 0.5, 0.5, no_number, no_number});
  const auto nothing = tw::slice(x, tw::range{}, tw::range{0, 2}, tw::range{0, 0});
  CHECK_NEAR(0, tw::logsumexp(nothing, -1), {-inf, -inf});
  CHECK(tw::eval(tw::softmax(nothing, -1)).size() == 0);
  CHECK_FAILS(tw::shape_error, "is empty", tw::max(nothing, -1, tw::keepdims));
  CHECK_FAILS(tw::shape_error, "axis", tw::softmax(x, 3));
  CHECK_FAILS(tw::shape_error, "twice", tw::sum(x, {1, -2}, tw::keepdims));
}

TEST_CASE("a pure map_fn takes the variance or the logsumexp of all rows at once", "[reduce][map_fn]") {
  const auto x = tw::reshape(test::make({1.0F, 3.0F, -2.0F, 4.0F, 5.0F, 5.0F}), {3, 2});
  int calls = 0;
  const auto [variances, sums] = tw::map_fn(
      tw::pure,
      [&](auto row) {
        ++calls;
        return std::tuple{tw::var(row), tw::logsumexp(row, 0)};
      },
      x);
  CHECK(calls == 1);
  CHECK_ELEMENTS(variances, {1, 9, 0});
  CHECK(tw::to_vector(sums) == tw::to_vector(tw::logsumexp(x, 1)));

  const auto rows = tw::arange<int>(3);
  CHECK_ELEMENTS(tw::map_fn(tw::pure, [&](auto i) { return tw::var(tw::slice(x, i())); }, rows), {1, 9, 0});
}

TEST_CASE("variances are accurate when the mean is large", "[reduce]") {
  auto level = tw::full<float>({1, 100000, 2}, 1001, test::device{});
  CHECK_ELEMENTS(tw::var(level, 1), {0, 0});
  const auto x = matrix<float>(1, {16777215, 16777214});
  CHECK_ELEMENTS(tw::var(x, -1), {0.25F});
  CHECK_ELEMENTS(tw::var(x, -1, tw::keepdims), {0.25F});
  const auto zero = tw::zeros<float>({1}, test::device{});
  CHECK_NEAR(1e-4, tw::layer_norm(matrix<float>(1, {8191, 8191, 8193, 8193}), -1, 1e-5) + zero, {-1, -1, 1, 1});
  CHECK_NEAR(1e-4, tw::layer_norm(matrix<float>(1, {16777216, 16777218}), -1, 1e-5) + zero, {-1, 1});
  for (const float constant : {1000.1F, 12345.678F, 1000000.1F}) {
    const auto row = tw::full<float>({1, 1, 768}, constant, test::device{});
    CHECK_NEAR(1e-4, tw::layer_norm(row, -1, 1e-5) + zero, line(768));
  }
  CHECK_FAILS(tw::value_error, "eps", tw::layer_norm(x, -1, -1));
}

TEST_CASE("a fused reduction tells lazy inputs apart, wherever they are sliced", "[reduce]") {
  const auto padded = [](float value) { return tw::pad(tw::full<float>({600}, value, test::device{}), 0, 1, 1); };
  const auto ones = padded(1);
  const auto fives = padded(5);
  const auto mean_at = [](const auto& e, std::int64_t first) {
    return tw::mean(tw::slice(e, tw::range{first, first + 32}), 0, tw::keepdims);
  };
  for (std::int64_t first = 1; first < 560; ++first) {
    CAPTURE(first);
    CHECK_ELEMENTS(mean_at(ones, first) - mean_at(fives, 1), {-4});
    CHECK_ELEMENTS(mean_at(ones, 1) - mean_at(fives, first), {-4});
  }
}

TEST_CASE("16-bit floats stay in float until they are stored", "[reduce]") {
  const auto x = matrix<tw::float16>(1, {300, -300, 400, -400});
  STATIC_REQUIRE(std::same_as<tw::value_t<decltype(tw::rms_norm(x, -1, 0))>, tw::float16>);
  const line expected{0.8486, -0.8486, 1.132, -1.132};
  CHECK_NEAR(1e-3, tw::rms_norm(x, -1, 1e-5), expected);
  CHECK_NEAR(1e-3, x / tw::sqrt(tw::mean(tw::square(x), -1, tw::keepdims)), expected);
  CHECK_NEAR(1e-3, tw::layer_norm(matrix<tw::bfloat16>(1, {256, 258}), -1, 1e-5), {-1, 1});
}

TEST_CASE("group_norm normalizes consecutive channels, in both layouts", "[reduce]") {
  test::random_engine random(3);
  for (int round = 0; round < test::rounds(80); ++round) {
    const std::int64_t groups = test::one_of(random, {1, 2, 5});
    const std::int64_t members = test::one_of(random, {1, 3, 8, 10, 130});
    const std::int64_t positions = test::one_of(random, {1, 9, 64, members > 10 ? 4 : 2500});
    const cube x = random_cube(random, {2, groups * members, positions}, round % 5);
    CAPTURE(round, groups, test::shape_of(x));
    const line expected = by_lines(widened(x), members * positions, 1, standardize);
    const auto bias = tw::full<float>({groups * members, 1}, 8, test::device{});
    CHECK_NEAR(5e-6, tw::group_norm(x, groups, 0.25) + bias, expected);
    const auto last = tw::group_norm(tw::permute(x, {0, 2, 1}), groups, 0.25, tw::channels_last);
    CHECK_NEAR(5e-6, tw::permute(last, {0, 2, 1}) + bias, expected);
    auto y = tw::eval(tw::group_norm(tw::eval(tw::permute(x, {0, 2, 1})), groups, 0.25, tw::channels_last) +
                      tw::transpose(bias));
    CHECK_NEAR(5e-6, tw::permute(y, {0, 2, 1}), expected);
  }
  CHECK_FAILS(tw::shape_error, "equal groups", tw::group_norm(matrix<float>(2, {1, 2}), 3, 0));
}
