#include "tenweld/expr/promotion.hpp"

#include <concepts>
#include <cstdint>

#include "support/catch.hpp"
#include "tenweld/tensor/view.hpp"

namespace {

using tenweld::bfloat16;
using tenweld::float16;
using tenweld::detail::promoted_t;

template <class T, int Rank = 1>
using of = tenweld::view<T, Rank>;

template <class A, class B, class Result>
constexpr bool gives = std::same_as<promoted_t<A, B>, Result> && std::same_as<promoted_t<B, A>, Result>;

}  // namespace

TEST_CASE("tensors promote as in PyTorch", "[promotion]") {
  STATIC_REQUIRE(gives<of<bool>, of<std::uint8_t>, std::uint8_t>);
  STATIC_REQUIRE(gives<of<std::uint8_t>, of<std::uint8_t>, std::uint8_t>);
  STATIC_REQUIRE(gives<of<std::uint8_t>, of<std::int8_t>, std::int16_t>);
  STATIC_REQUIRE(gives<of<std::uint8_t>, of<std::int32_t>, std::int32_t>);
  STATIC_REQUIRE(gives<of<std::int64_t>, of<float16>, float16>);
  STATIC_REQUIRE(gives<of<float16>, of<bfloat16>, float>);
  STATIC_REQUIRE(gives<of<float>, of<double, 0>, double>);
}

TEST_CASE("wide unsigned tensors promote as in NumPy", "[promotion]") {
  STATIC_REQUIRE(gives<of<std::uint16_t>, of<std::int8_t>, std::int32_t>);
  STATIC_REQUIRE(gives<of<std::uint32_t>, of<std::int32_t>, std::int64_t>);
  STATIC_REQUIRE(gives<of<std::uint64_t>, of<std::int8_t>, double>);
  STATIC_REQUIRE(gives<of<std::uint64_t>, of<std::uint8_t>, std::uint64_t>);
}

TEST_CASE("a plain number widens only a tensor of a lower kind", "[promotion]") {
  STATIC_REQUIRE(gives<of<float>, double, float>);
  STATIC_REQUIRE(gives<of<float16>, double, float16>);
  STATIC_REQUIRE(gives<of<std::int8_t>, std::int64_t, std::int8_t>);
  STATIC_REQUIRE(gives<of<std::int64_t>, double, float>);
  STATIC_REQUIRE(gives<of<bool>, int, std::int64_t>);
  STATIC_REQUIRE(gives<int, double, float>);
}
