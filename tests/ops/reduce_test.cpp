// Reductions and running sums.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/math.hpp"
#include "tenweld/ops/reduce/reduce.hpp"

namespace {

constexpr test::device device{};
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

/// The flat indices that make up each result, both in row-major order.
template <std::size_t Rank>
std::vector<std::vector<std::size_t>> lines_of(const std::array<std::int64_t, Rank>& shape, const test::longs& axes) {
  std::vector<std::vector<std::size_t>> lines;
  for (std::int64_t flat = 0; flat < tw::detail::element_count(shape); ++flat) {
    std::int64_t line = 0;
    std::int64_t weight = 1;
    std::int64_t rest = flat;
    for (std::size_t axis = Rank; axis-- > 0; rest /= shape[axis]) {
      if (std::ranges::count(axes, static_cast<std::int64_t>(axis)) != 0) continue;
      line += rest % shape[axis] * weight;
      weight *= shape[axis];
    }
    lines.resize(static_cast<std::size_t>(weight));
    lines[static_cast<std::size_t>(line)].push_back(static_cast<std::size_t>(flat));
  }
  return lines;
}

template <class Result>
Result as(long double value) {
  return static_cast<Result>(static_cast<tw::detail::compute_t<Result>>(value));
}

template <class T, std::size_t Rank, class Got>
void check_sums(const test::random_view<T, Rank>& x, const test::longs& axes, const Got& got) {
  std::vector<tw::value_t<Got>> expected;
  for (const auto& line : lines_of(x.place.shape, axes)) {
    long double total = 0;
    for (const std::size_t i : line) total += test::widened<T>(x.values[i]);
    expected.push_back(as<tw::value_t<Got>>(total));
  }
  INFO(describe(x.place) << " over " << axes.size() << " axes from " << axes[0]);
  REQUIRE(test::difference(tw::to_vector(got), expected) == test::same);
}

template <class T, std::size_t Rank>
void check_argmax(const test::random_view<T, Rank>& x, const test::longs& axes, const test::longs& got) {
  test::longs expected;
  for (const auto& line : lines_of(x.place.shape, axes)) {
    expected.push_back(std::ranges::max_element(line, {}, [&](std::size_t i) { return test::widened(x.values[i]); }) -
                       line.begin());
  }
  INFO(describe(x.place) << " over " << axes.size() << " axes from " << axes[0]);
  REQUIRE(test::difference(got, expected) == test::same);
}

}  // namespace

TEMPLATE_TEST_CASE("sum on random layouts", "[reduce]", std::int8_t, tw::bfloat16, float, double) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(40); ++round) {
    const test::random_view<TestType, 2> matrix(random, test::random_shape<2>(random, 300'000));
    check_sums(matrix, {round % 2}, tw::sum(matrix.view, round % 2));
    const test::random_view<TestType, 4> x(random, test::random_shape<4>(random, 60'000));
    const std::int64_t first = test::random_below(random, 4);
    const std::int64_t second = (first + 1 + test::random_below(random, 3)) % 4;
    check_sums(x, {first}, tw::sum(x.view, first - 4));
    check_sums(x, {first, second}, tw::sum(x.view, {first, second}));
    check_sums(x, {0, 1, 2, 3}, tw::sum(x.view));
  }
}

TEMPLATE_TEST_CASE("argmax on random layouts gives the first of equals", "[reduce]", std::uint8_t, float) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(90); ++round) {
    const std::int64_t bound =
        sizeof(TestType) == 1 ? test::one_of(random, {1, 3, 256}) : test::one_of(random, {2, 100, 1'000'000});
    const test::random_view<TestType, 3> x(random, test::random_shape<3>(random, 200'000), bound);
    check_argmax(x, {round % 3}, tw::to_vector(tw::argmax(x.view, round % 3)));
    if (round % 5 == 0) check_argmax(x, {0, 1, 2}, tw::to_vector(tw::argmax(x.view)));
  }
}

TEMPLATE_TEST_CASE("cumsum on random layouts", "[reduce]", bool, tw::bfloat16, float) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(90); ++round) {
    const test::random_view<TestType, 3> x(random, test::random_shape<3>(random, 200'000), 2);
    const auto got = tw::to_vector(tw::cumsum(x.view, round % 3));
    auto expected = got;
    for (const auto& line : lines_of(x.place.shape, {round % 3})) {
      long double total = 0;
      for (const std::size_t i : line) {
        expected[i] = as<typename decltype(got)::value_type>(total += test::widened<TestType>(x.values[i]));
      }
    }
    INFO(describe(x.place) << " along " << round % 3);
    REQUIRE(test::difference(got, expected) == test::same);
  }
}

TEST_CASE("the running sum of one long line", "[reduce]") {
  std::vector<float> values(static_cast<std::size_t>(GENERATE(65'536, 5'000'003 / test::thinning)));
  std::vector<float> expected = values;
  for (std::size_t i = 1; i < values.size(); ++i) {
    values[i] = static_cast<float>(i % 1009 % 3);
    expected[i] = expected[i - 1] + values[i];
  }
  CHECK_ELEMENTS(tw::cumsum(test::upload(values), 0), expected);
}

// On a gpu, a warp takes several of these lines.
TEMPLATE_TEST_CASE("the running sums of many short lines stay apart", "[reduce]", tw::bfloat16, float) {
  const std::int64_t length = GENERATE(2, 3, 8, 19, 131);
  const std::int64_t rows = length < 10 ? 70'001 : 33'001;
  std::vector<float> values(static_cast<std::size_t>(rows * length));
  std::vector<float> expected = values;
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = i % 1009 == 0 ? infinity : static_cast<float>(i % 7 % 3);
    expected[i] = values[i] + (i % static_cast<std::size_t>(length) == 0 ? 0 : expected[i - 1]);
  }
  const auto x = tw::eval(tw::cast<TestType>(tw::reshape(test::upload(values), {rows, length})));
  CHECK(test::difference(tw::to_vector(tw::cast<float>(tw::cumsum(x, 1))), expected) == test::same);
}

TEST_CASE("each reduction of a small matrix", "[reduce]") {
  const auto x = tw::reshape(test::make<int>({3, 0, -2, 4, 5, -2}), {2, 3});
  CHECK_ELEMENTS(tw::prod(x, 0), {12, 0, 4});
  CHECK_ELEMENTS(tw::mean(x, 0), {3.5, 2.5, -2});
  CHECK_ELEMENTS(tw::min(x, 1), {-2, -2});
  CHECK_ELEMENTS(tw::argmin(x), {2});
  CHECK_ELEMENTS(tw::any(x > 4, 1), {false, true});
  CHECK_ELEMENTS(tw::all(x, {1}), {false, true});
  CHECK_ELEMENTS(tw::count_nonzero(x), {5});
  CHECK_ELEMENTS(tw::sum(x * tw::slice(x, 0), -1), {13, 16});
  STATIC_REQUIRE(std::same_as<decltype(tw::sum(x)), tw::tensor<std::int64_t, 0, test::device>>);
}

TEST_CASE("NaN is every extreme, and infinities are found", "[reduce]") {
  std::vector<float> values(5000, -infinity);
  CHECK(tw::item(tw::argmax(test::upload(values))) == 0);
  CHECK(tw::item(tw::max(test::upload(values))) == -infinity);
  values[100] = infinity;
  values[3001] = values[4000] = not_a_number;
  const auto x = test::upload(values);
  CHECK(tw::item(tw::argmax(x)) == 3001);
  CHECK_ELEMENTS(tw::argmax(tw::reshape(x, {-1, 2}), 0), {2000, 1500});
  CHECK(std::isnan(tw::item(tw::max(x))));
}

TEST_CASE("reductions of nothing and of a scalar", "[reduce]") {
  const auto x = tw::empty<float>({2, 0}, device);
  CHECK_ELEMENTS(tw::sum(x, 1), {0, 0});
  CHECK_ELEMENTS(tw::prod(tw::empty<int>({0}, device)), {1});
  CHECK_ELEMENTS(tw::mean(tw::empty<int>({0}, device)), {not_a_number});
  CHECK_ELEMENTS(tw::all(tw::empty<int>({0}, device)), {true});
  CHECK(tw::max(x, 0).size() == 0);
  CHECK(tw::cumsum(x, 1).size() == 0);
  CHECK_FAILS(tw::shape_error, "axis 1 of shape [2, 0] is empty", tw::max(x));
  CHECK_FAILS(tw::shape_error, "is empty", tw::argmax(x, 1));
  CHECK_FAILS(tw::shape_error, "[0, -2] name one axis", tw::sum(x, {0, -2}));
  CHECK_FAILS(tw::shape_error, "axis 2 does not exist", tw::sum(x, 2));
  CHECK(tw::item(tw::sum(tw::full<float>({}, 4, device))) == 4);
}

TEST_CASE("a float sum of 10^9 elements stays accurate", "[reduce][big]") {
  const auto tenths = tw::broadcast_to(tw::full<float>({4000}, 0.1F, device), {250'000, 4000});
  CHECK(tw::item(tw::sum(tenths)) == static_cast<float>(1e9 * double{0.1F}));
}
