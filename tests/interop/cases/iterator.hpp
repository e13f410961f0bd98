#pragma once

#include <algorithm>
#include <iterator>
#include <numeric>
#include <vector>

#include "interop/counting_recipe.hpp"
#include "support/tensors.hpp"
#include "tenweld/interop/iterator.hpp"
#include "tenweld/math.hpp"
#include "tenweld/ops/elementwise/gather.hpp"

namespace test {

template <class X>
std::vector<tw::value_t<X>> iterated(const X& x) {
  const auto all = tw::elements(x);
  static_assert(std::random_access_iterator<decltype(all.begin())>);
  return {all.begin(), all.end()};
}

}  // namespace test

TEST_CASE("iterators walk any strides in row-major order", "[iterator]") {
  auto x = tw::arange<int>(24);
  const auto box = tw::reshape(x, {2, 3, 4});
  for (const tw::view<int, 3>& v :
       {box, tw::permute(box, {2, 0, 1}), tw::flip(box, 1),
        tw::slice(box, tw::range{}, tw::range{1, 2}, tw::range{0, 4, 3}),
        tw::broadcast_to(tw::slice(box, 1, 1), {2, 3, 4}), tw::slice(box, tw::range{0, 0})}) {
    CHECK(test::iterated(v) == tw::to_vector(v));
  }
  CHECK(test::iterated(tw::slice(x, 5)) == std::vector{5});

  auto at = tw::begin(tw::transpose(box));
  CHECK(at[3] == 16);
  CHECK(*at++ == 0);
  CHECK(*at-- == 12);
  CHECK(*(2 + at) == 4);
  CHECK(tw::end(tw::transpose(box)) - at == 24);
}

TEST_CASE("standard algorithms write through a view", "[iterator]") {
  auto x = test::make({5, 0, 3, 0, 4, 0});
  const auto column = tw::slice(tw::reshape(x, {3, 2}), tw::range{}, 0);
  std::sort(tw::begin(column), tw::end(column));
  for (int& value : column) value *= 10;
  CHECK_ELEMENTS(x, {30, 0, 40, 0, 50, 0});
}

TEST_CASE("an expression's iterator gives the bits that assigning it would", "[iterator]") {
  const auto x = test::make({0.1F, -2.5F, 7.0F});
  const auto grid = tw::cast<tw::float16>(tw::exp(tw::expand_dims(x, 1) * x));
  CHECK(test::difference(test::iterated(grid), tw::to_vector(grid)) == test::same);
  CHECK(test::iterated(x > 0.0F) == std::vector{true, false, true});

  const auto shifted = tw::map([by = 1.0F](float value) { return value + by; }, x);
  CHECK(*std::max_element(tw::begin(shifted), tw::end(shifted)) == 8.0F);
}

TEST_CASE("iterators read gathers and pending inputs", "[iterator]") {
  const auto picked = tw::gather(test::pending_arange(10), test::make({9, -2, 10}));
  const auto all = tw::elements(tw::flip(picked, 0));
  CHECK(all.begin()[1] == 8);
  CHECK(all.begin()[2] == 9);
  CHECK_FAILS(tw::index_error, "index 10", *all.begin());
  CHECK(test::iterated(tw::slice(test::pending_arange(10), tw::range{7, tw::none})) == std::vector{7, 8, 9});
}

TEST_CASE("the host is refused gpu elements", "[iterator]") {
  int stand_in = 0;
  CHECK_FAILS(tw::state_error, "cannot read gpu memory", *tw::begin(tw::wrap(&stand_in, {1}, tw::gpu{})));
}
