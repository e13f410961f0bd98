// Every op on every integer type, against arithmetic that is too wide to overflow.
#include <cstdint>
#include <utility>

#include "support/dense.hpp"

namespace {

__extension__ using wide = __int128;
__extension__ using wide_bits = unsigned __int128;

wide product(wide x, wide y) { return static_cast<wide>(static_cast<wide_bits>(x) * static_cast<wide_bits>(y)); }

wide floored_quotient(wide x, wide y) { return y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0); }

wide power(wide base, wide exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power(base, -exponent) : 0;
  if (exponent == 0) return 1;
  return product(power(product(base, base), exponent / 2), exponent % 2 == 0 ? 1 : base);
}

template <class X>
concept can_add_to = requires { std::declval<X>() += 1; };

}  // namespace

TEMPLATE_TEST_CASE("integer ops", "[math]", std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                   std::uint32_t, std::int64_t, std::uint64_t) {
  constexpr int bits = 8 * sizeof(TestType);
  const test::value_pairs<TestType> pairs;
  const auto& a = pairs.a;
  const auto& b = pairs.b;
  STATIC_REQUIRE(std::same_as<tw::value_t<decltype(a + b)>, TestType>);

  CHECK_OP(a + b, x + y);
  CHECK_OP(-a - b, -x - y);
  CHECK_OP(tw::square(a) * b, product(product(x, x), y));
  CHECK_OP(a / b, y == 0 ? 0 : x / y);
  CHECK_OP(a % b, y == 0 ? 0 : x % y);
  CHECK_OP(tw::floor_div(a, b), floored_quotient(x, y));
  CHECK_OP(tw::floor_mod(a, b), y == 0 ? 0 : x - floored_quotient(x, y) * y);
  CHECK_OP(tw::pow(a, b), power(x, y));
  CHECK_OP(((a & b) | 5) ^ ~b, ((x & y) | 5) ^ ~y);
  CHECK_OP(a << b, y < 0 || y >= bits ? 0 : product(x, wide{1} << y));
  CHECK_OP(a >> b, y < 0 || y >= bits ? (x < 0 ? -1 : 0) : x >> y);
  CHECK_OP((a < b) ^ (a == 7) ^ (b >= 100), (x < y) ^ (x == 7) ^ (y >= 100));
  CHECK_OP((a <= b) ^ (a != 1) ^ (b > 2), (x <= y) ^ (x != 1) ^ (y > 2));
  CHECK_OP((a && !b) || tw::isnan(a) || tw::isinf(a) || !tw::isfinite(a), x != 0 && y == 0);
  CHECK_OP(tw::abs(a) + tw::sign(b), (x < 0 ? -x : x) + (y > 0) - (y < 0));
  CHECK_OP(tw::minimum(a, b) - tw::maximum(a, 3), (x < y ? x : y) - (x > 3 ? x : 3));
  CHECK_OP(tw::clamp(a, 2, 90) + tw::relu(b), (x < 2 ? 2 : x > 90 ? 90 : x) + (y < 0 ? 0 : y));
  CHECK_OP(tw::where(a, tw::floor(tw::ceil(tw::trunc(tw::round(b)))), 9), x != 0 ? y : 9);
}

TEST_CASE("bool ops", "[math]") {
  const test::value_pairs<bool> pairs;
  const auto& a = pairs.a;
  const auto& b = pairs.b;
  STATIC_REQUIRE(std::same_as<tw::value_t<decltype(a + b)>, bool>);

  CHECK_OP(a + b, x != 0 || y != 0);
  CHECK_OP(a * b, x != 0 && y != 0);
  CHECK_OP((a & ~b) ^ (a | b), y);
  CHECK_OP(a < b, x < y);
  CHECK_OP(tw::where(a, b, true), x != 0 ? y : 1);
  CHECK_OP(a + 1, x + 1);
}

TEST_CASE("a number that the tensor's type cannot hold", "[math]") {
  const test::value_pairs<std::uint8_t> pairs;
  const auto& a = pairs.a;

  CHECK_OP(a + 300, x + 300);
  CHECK_OP(a < 300, 1);
  CHECK_OP(a < -1, 0);
  CHECK_OP(a == 256, 0);
  CHECK_OP(-1 < a, 1);
  CHECK_OP(a << 256, 0);
  CHECK_OP(a << -1, 0);
  CHECK_OP(tw::clamp(a, -5, 300), x);
  CHECK_FAILS(tw::value_error, "300 does not fit uint8", a / 300);
  CHECK_FAILS(tw::value_error, "-1 does not fit uint8", tw::where(a > 3, a, -1));
}

TEST_CASE("a temporary tensor cannot be updated, since the write would be lost", "[math]") {
  STATIC_REQUIRE(!can_add_to<tw::tensor<int, 1, test::device>>);
  STATIC_REQUIRE(can_add_to<tw::tensor<int, 1, test::device>&>);
  STATIC_REQUIRE(can_add_to<tw::view<int, 1, test::device>>);
}
