// A 16-bit expression is computed in float, and all that searches or orders it sees those same values.
#include <cmath>
#include <concepts>
#include <cstdint>
#include <memory>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/math.hpp"
#include "tenweld/where.hpp"

namespace {

template <class T, class X>
constexpr bool extremes_are = requires(const X& x) {
  { tw::item(tw::min(x)) } -> std::same_as<T>;
  { tw::item(tw::max(x, 0)) } -> std::same_as<T>;
  { tw::item(tw::top_k(x, 1, 0).values) } -> std::same_as<T>;
};

/// A pending input, as a convolution's result is, that counts how often it is computed.
struct watched_recipe : tw::detail::recipe_node {
  template <std::uint64_t Slots, class Program>
  static constexpr bool may_fuse = false;

  int* runs;

  [[nodiscard]] tw::detail::storage_ptr<test::device> compute(const char* /*op*/, test::device /*place*/) const {
    ++*runs;
    return test::make({1.0F, 1 + 0x1p-20F, 0.0F}).owner();
  }
};

}  // namespace

TEMPLATE_TEST_CASE("the extremes of a 16-bit expression are among its values", "[reduce]", tw::float16, tw::bfloat16) {
  using T = TestType;
  const auto x = test::make({T(2), T(1), T(4), T(3)});
  const auto e = 1 + x * 0x1p-20F;  // each rounds to 1
  STATIC_REQUIRE(extremes_are<float, decltype(e)>);
  CHECK_ELEMENTS(e == tw::max(e), {false, false, true, false});
  CHECK_ELEMENTS(tw::min(e), {1 + 0x1p-20F});
  CHECK_ELEMENTS(tw::argmax(e), {2});
  CHECK_ELEMENTS(tw::argsort(e, 0), {1, 0, 3, 2});
  const auto top = tw::top_k(e, 2, 0);
  CHECK_ELEMENTS(top.indices, {2, 3});
  CHECK_ELEMENTS(top.values, {1 + 4 * 0x1p-20F, 1 + 3 * 0x1p-20F});
}

TEST_CASE("top_k computes a pending input once, and does not round it", "[reduce]") {
  int runs = 0;
  const auto recipe = std::make_shared<const watched_recipe>(watched_recipe{{}, &runs});
  const auto e = tw::impl::make_pending<tw::float16, 1>(recipe, {3}, test::device{});
  STATIC_REQUIRE(extremes_are<float, decltype(e)>);
  CHECK_ELEMENTS(tw::top_k(e, 2, 0).values, {1 + 0x1p-20F, 1});
  CHECK(runs == 1);
}

TEST_CASE("the softmax of a row that is all masked is uniform", "[reduce]") {
  const auto scores = tw::ones<tw::bfloat16>({2, 4}, test::device{});
  const auto masked = tw::where(scores < 0, scores, -1e9F);
  const auto e = tw::exp(masked - tw::expand_dims(tw::max(masked, 1), 1));
  CHECK_ELEMENTS(e / tw::expand_dims(tw::sum(e, 1), 1), std::vector(8, 0.25F));
}

TEST_CASE("what is too small for a 16-bit float is still true", "[reduce]") {
  const auto tiny = test::make({tw::float16(0), tw::float16(1)}) * 1e-20F;
  CHECK_ELEMENTS(tiny != 0, {false, true});
  CHECK_ELEMENTS(tw::count_nonzero(tiny), {1});
  CHECK_ELEMENTS(tw::any(tiny), {true});
  CHECK_ELEMENTS(tw::flatnonzero(tiny), {1});
}

TEST_CASE("the extremes of values that are already rounded keep their type", "[reduce]") {
  using T = tw::float16;
  const auto x = test::make({T(2), T(1)});
  const auto places = test::make({1, 5});
  STATIC_REQUIRE(extremes_are<T, decltype(x)>);
  STATIC_REQUIRE(extremes_are<T, decltype(tw::flip(x, 0))>);
  STATIC_REQUIRE(extremes_are<T, decltype(tw::cast<T>(x * 0.1F))>);
  STATIC_REQUIRE(extremes_are<T, decltype(tw::gather(x, places))>);
  STATIC_REQUIRE(extremes_are<float, decltype(tw::gather(x * 0.1F, places))>);
  const auto filled = tw::gather(x, places, 0, tw::fill{1.1});
  CHECK_ELEMENTS(filled == tw::max(filled), {false, true});
}
