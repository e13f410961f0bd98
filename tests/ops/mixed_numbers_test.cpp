// Integers beside real numbers, and numbers on their way into 16-bit floats: no digits are lost in between.
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "support/dense.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

constexpr test::device device{};

/// The hard values, and the neighbours of each size at which a float or a double runs out of digits.
template <class T>
std::vector<T> close_values() {
  std::vector<T> values = test::hard_values<T>();
  for (const int power : {24, 31, 32, 53, 62}) {
    for (const std::int64_t step : {-1, 0, 1, 2}) {
      const std::int64_t near = (std::int64_t{1} << power) + step;
      values.insert(values.end(), {static_cast<T>(near), static_cast<T>(-near)});
    }
  }
  return values;
}

/// A bit for each of the six comparisons.
template <class A, class B>
auto relations(const A& a, const B& b) {
  return (a < b) + 2 * (a <= b) + 4 * (a == b) + 8 * (a != b) + 16 * (a >= b) + 32 * (a > b);
}

template <class A, class B>
void check_tensors() {
  std::vector<A> left;
  std::vector<B> right;
  test::longs expected;
  for (const A a : close_values<A>()) {
    for (const B b : close_values<B>()) {
      left.push_back(a);
      right.push_back(b);
      expected.push_back(relations(test::widened(a), test::widened(b)));
    }
  }
  INFO(tw::detail::element_name<A>() << " beside " << tw::detail::element_name<B>());
  CHECK(test::difference(test::evaluate_dense(relations(test::upload(left), test::upload(right))), expected) ==
        test::same);
}

template <class T, class Number>
void check_numbers(const std::vector<Number>& numbers) {
  const std::vector<T> values = close_values<T>();
  const auto x = test::upload(values);
  for (const Number number : numbers) {
    test::longs expected;
    for (const T value : values) {
      const long double a = test::widened<T>(value);
      expected.push_back(relations(a, test::widened(number)) + (test::widened(number) < a ? 64 : 0));
    }
    INFO(tw::detail::element_name<T>() << " beside " << test::widened(number));
    CHECK(test::difference(test::evaluate_dense(relations(x, number) + 64 * (number < x)), expected) == test::same);
  }
}

template <class T, class X>
constexpr bool has_type = std::same_as<tw::value_t<X>, T>;

template <class T>
struct always {
  T value;
  TENWELD_HOST_DEVICE T operator()(std::int64_t /*index*/) const { return value; }
};

template <class X>
float only_value(const X& x) {
  return static_cast<float>(tw::item(x));
}

}  // namespace

TEST_CASE("tensors of any two types compare exactly", "[numbers]") {
  check_tensors<std::int64_t, double>();
  check_tensors<double, std::uint64_t>();
  check_tensors<float, std::int64_t>();
  check_tensors<std::int32_t, float>();
  check_tensors<tw::bfloat16, std::uint32_t>();
  check_tensors<std::uint64_t, std::int64_t>();
  check_tensors<std::int8_t, std::uint64_t>();
}

TEMPLATE_TEST_CASE("integers compare exactly with any number", "[numbers]", bool, std::int32_t, std::int64_t,
                   std::uint64_t) {
  std::vector<double> doubles = close_values<double>();
  doubles.insert(doubles.end(), {0x1p31 - 0.5, -0x1p31 - 0.5, 0x1p24 + 0.5, 1e-60, -1e-60, 254.5, 1e300});
  check_numbers<TestType>(doubles);
  check_numbers<TestType>(close_values<float>());
  check_numbers<TestType>(close_values<tw::float16>());
  check_numbers<TestType, long double>({0x1p63L - 1, 0x1p63L - 0.5L, 0x1p64L - 1, 0x1p62L + 0.5L, -0x1p63L - 1});
  check_numbers<TestType>(close_values<std::int64_t>());
  check_numbers<TestType>(close_values<std::uint64_t>());
}

TEST_CASE("what only plain numbers make real is float alone, and double beside a double", "[numbers]") {
  constexpr std::int64_t odd = 1'700'000'001;
  const auto ints = test::make<std::int64_t>({3, odd});
  const auto first = ints == 3;
  const auto ones = test::make({1.0, 1.0});
  const auto tenths = ints * 0.1;
  const std::vector<double> exact{3 * 0.1, odd * 0.1};
  const std::vector<double> rounded{3 * 0.1F, static_cast<float>(odd) * 0.1F};

  STATIC_REQUIRE(has_type<float, decltype(tenths)> && has_type<float, decltype(tw::where(first, 0.1, 0.7))>);
  CHECK_ELEMENTS(tw::cast<double>(tw::eval(tenths)), rounded);

  SECTION("as an operand") {
    CHECK(test::evaluate_dense(ones * tenths) == exact);
    CHECK(test::evaluate_dense(tw::where(first, 1e300, 1e-60) * ones) == std::vector{1e300, 1e-60});
    CHECK(test::evaluate_dense(tw::where(first, ones, tw::where(first, 0.5, ints))) == std::vector<double>{1, odd});
    CHECK(test::evaluate_dense(ones * tw::sqrt(tw::abs(-tenths) + ints)) ==
          std::vector{std::sqrt(exact[0] + 3), std::sqrt(exact[1] + odd)});
    CHECK(test::evaluate_dense(ones * tw::sqrt(ints)) == std::vector{std::sqrt(3.0), std::sqrt(double{odd})});
    CHECK(test::evaluate_dense(tenths == test::upload(exact)) == std::vector{true, true});
  }
  SECTION("through views and gathers") {
    CHECK_ELEMENTS(tw::cast<double>(tw::flip(tenths, 0)), {exact[1], exact[0]});
    CHECK_ELEMENTS(tw::cast<double>(tw::gather(tenths, test::make({1, 7}), 0, tw::fill{0.7}) * 2), {2 * exact[1], 1.4});
  }
  SECTION("into a destination") {
    auto out = tw::zeros<double>({2}, device);
    CHECK_ELEMENTS(out += tenths, exact);
    CHECK_ELEMENTS(out = tw::where(first, 0.1, 0.7), {0.1, 0.7});
    CHECK_ELEMENTS(tw::concat(0, ones, tenths), {1, 1, exact[0], exact[1]});
    out = 0;
    tw::scatter_add(out, test::make({0, 1}), tenths);
    CHECK_ELEMENTS(out, exact);
    auto host = tw::zeros<double>({2});
    tw::copy(host, tenths);
    CHECK_ELEMENTS(host, exact);
    tw::tensor_array<double, 1, test::device> array(1);
    array.write(0, tenths);
    CHECK_ELEMENTS(array.read(0), exact);
  }
  SECTION("but a float tensor, a cast or a condition settles it") {
    CHECK(test::evaluate_dense(ones * tw::cast<float>(tenths)) == rounded);
    CHECK(test::evaluate_dense(ones * (tw::cast<float>(ints) * 0.1)) == rounded);
    CHECK(test::evaluate_dense(ones * (tenths * test::make({1.0F, 1.0F}))) == rounded);
    CHECK(test::evaluate_dense(ones * tw::where(tenths == tw::eval(tenths), 0.1, 0.7)) == std::vector{0.1, 0.1});
  }
}

TEST_CASE("wide integers compare exactly with what only numbers make real", "[numbers]") {
  const auto seconds = test::make<std::int64_t>({1700000001});
  CHECK_ELEMENTS(seconds < tw::where(seconds > 0, 1700000002.0, 0.0), {true});
}

TEST_CASE("the mean of wide integers is double", "[numbers]") {
  CHECK_ELEMENTS(tw::mean(test::make({1'700'000'000, 1'700'000'001})), {1'700'000'000.5});
  CHECK_ELEMENTS(tw::mean(test::make<std::uint64_t>({1ULL << 40, 1})), {0x1p39 + 0.5});
  STATIC_REQUIRE(has_type<float, decltype(tw::mean(test::make<std::int16_t>({1})))>);
}

// Each value is just above a tie, by less than a float can tell.
TEST_CASE("a number is rounded once on its way into a 16-bit float", "[numbers]") {
  constexpr double above_tie = 1 + 0x1p-11 + 0x1p-40;
  constexpr float next = 1 + 0x1p-10F;
  constexpr std::int64_t large = (1LL << 60) + (1LL << 52) + 1;
  constexpr float next_large = 0x1p60F + 0x1p53F;
  using tw::bfloat16;
  using tw::float16;

  STATIC_REQUIRE(static_cast<float>(float16(above_tie)) == next);
  STATIC_REQUIRE(static_cast<float>(bfloat16(-large)) == -next_large);
  STATIC_REQUIRE(bfloat16(0x1p-134 + 0x1p-170).bits() == 1);
  CHECK(static_cast<float>(float16(1 + 0x1p-11L + 0x1p-60L)) == next);
  CHECK(static_cast<float>(float16(1 + 0x1p-10L + 0x1p-11L - 0x1p-60L)) == next);

  CHECK(only_value(tw::full<float16>({1}, above_tie, device)) == next);
  CHECK(only_value(tw::full<bfloat16>({1}, large, device)) == next_large);
  CHECK(only_value(tw::generate<float16>({1}, always<double>{above_tie}, device)) == next);
  CHECK(only_value(tw::cast<bfloat16>(test::make({-large}))) == -next_large);
  CHECK(only_value(tw::cast<bfloat16>(test::make<std::uint64_t>({large}))) == next_large);
  CHECK(only_value(tw::slice(tw::arange<bfloat16>((1 << 24) + (1 << 16) + 2, device), -1)) == 0x1p24F + 0x1p17F);

  const auto parts = test::make({float16(1), float16(0x1p-11), float16(0x1p-24)});
  CHECK(only_value(tw::cast<float>(tw::gather(parts, test::make({9}), 0, tw::fill{above_tie}))) == next);
  CHECK(only_value(tw::sum(parts)) == next);
  CHECK(only_value(tw::slice(tw::cumsum(parts, 0), -1)) == next);
}
