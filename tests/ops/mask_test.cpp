// boolean_mask and its adjoint.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/where.hpp"

namespace {

constexpr test::device device{};

auto three_rows() { return tw::reshape(test::make<float>({1, 2, 3, 4, 5, 6}), {3, 2}); }

}  // namespace

TEMPLATE_TEST_CASE("picking elements on random layouts", "[mask]", std::uint8_t, tw::bfloat16, float, std::int64_t) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(50); ++round) {
    const auto shape = test::random_shape<3>(random, 150'000);
    const test::random_view<TestType, 3> x(random, shape);
    const test::random_view<bool, 3> mask(random, shape, test::one_of(random, {1, 2, 50}));
    std::vector<TestType> picked;
    for (std::size_t i = 0; i < x.values.size(); ++i) {
      if (mask.values[i]) picked.push_back(x.values[i]);
    }
    INFO(describe(x.place) << " by " << describe(mask.place));
    REQUIRE(test::difference(tw::to_vector(tw::boolean_mask(x.view, mask.view)), picked) == test::same);

    const test::layout<1> place(random, {1 + test::random_below(random, 2 * std::ssize(picked) + 1)}, false);
    auto expected = test::random_values<TestType>(random, place.end);
    auto buffer = test::upload(expected);
    auto count = tw::empty<std::int64_t>({}, device);
    tw::boolean_mask_into(place.over(buffer), count, x.view, mask.view);
    const auto places = place.places();
    for (std::size_t i = 0; i < std::min(places.size(), picked.size()); ++i) expected[places[i]] = picked[i];
    REQUIRE(test::difference(tw::to_vector(buffer), expected) == test::same);
    REQUIRE(tw::item(count) == std::ssize(picked));
  }
}

TEST_CASE("picking rows, columns and blocks", "[mask]") {
  const auto rows = tw::boolean_mask(three_rows(), test::make({false, false, true}));
  CHECK(test::shape_of(rows) == test::longs{1, 2});
  CHECK_ELEMENTS(rows, {5, 6});
  CHECK_ELEMENTS(tw::boolean_mask(three_rows(), test::make({false, true}), -1), {2, 4, 6});
  CHECK(test::shape_of(tw::boolean_mask(three_rows(), test::make({false, false, false}))) == test::longs{0, 2});

  const auto cube = tw::transpose(tw::reshape(tw::arange<float>(8, device), {2, 2, 2}));  // 0 4 2 6 1 5 3 7
  const auto diagonal = tw::reshape(test::make({true, false, false, true}), {2, 2});
  CHECK_ELEMENTS(tw::boolean_mask(cube, diagonal), {0, 4, 3, 7});
  CHECK_ELEMENTS(tw::boolean_mask(cube, diagonal, 1), {0, 6, 1, 7});
}

TEST_CASE("a mask of another shape throws", "[mask]") {
  CHECK_FAILS(tw::shape_error, "mask has shape [2] and the tensor [3, 2]",
              tw::boolean_mask(three_rows(), test::make({true, true})));
  CHECK_FAILS(tw::shape_error, "mask has shape [1]", tw::boolean_mask(three_rows(), test::make({true})));
  auto out = tw::empty<float>({2, 3}, device);
  auto count = tw::empty<std::int64_t>({}, device);
  CHECK_FAILS(tw::shape_error, "[2, 3]",
              tw::boolean_mask_into(out, count, three_rows(), test::make({true, true, true})));
}

TEST_CASE("boolean_mask_into with rows, and in place", "[mask]") {
  auto out = tw::full<float>({4, 2}, -1, device);
  auto count = tw::empty<std::int64_t>({}, device);
  const auto mask = test::make({true, false, true});
  tw::boolean_mask_into(tw::slice(out, tw::range{0, 1}), count, three_rows(), mask);
  CHECK_ELEMENTS(out, {1, 2, -1, -1, -1, -1, -1, -1});
  CHECK(tw::item(count) == 2);
  tw::boolean_mask_into(out, count, three_rows(), mask);
  CHECK_ELEMENTS(out, {1, 2, 5, 6, -1, -1, -1, -1});

  tw::boolean_mask_into(tw::flip(out, 0), count, three_rows(), mask);
  CHECK_ELEMENTS(out, {1, 2, 5, 6, 5, 6, 1, 2});

  const auto x = three_rows();
  tw::boolean_mask_into(x, count, x, test::make({false, true, true}));
  CHECK_ELEMENTS(x, {3, 4, 5, 6, 5, 6});
  auto flat = test::make<float>({1, 7, 2, 8});
  tw::boolean_mask_into(flat, count, flat, flat > 5);
  CHECK_ELEMENTS(flat, {7, 8, 2, 8});
}

TEST_CASE("unmask puts values back", "[mask]") {
  const auto mask = tw::reshape(test::make({false, true, true, false}), {2, 2});
  const auto spread = tw::unmask(three_rows(), mask);
  CHECK(test::shape_of(spread) == test::longs{2, 2, 2});
  CHECK_ELEMENTS(spread, {0, 0, 1, 2, 3, 4, 0, 0});

  test::random_engine random(4);
  const test::random_view<float, 2> x(random, {300, 301});
  const test::random_view<bool, 2> chosen(random, {300, 301}, 2);
  std::vector<float> expected;
  for (std::size_t i = 0; i < x.values.size(); ++i) expected.push_back(chosen.values[i] ? x.values[i] : 0);
  CHECK_ELEMENTS(tw::unmask(tw::boolean_mask(x.view, chosen.view), chosen.view), expected);
}

TEST_CASE("too few values for unmask are a bad index", "[mask]") {
  const auto mask = test::make({true, true, true});
  CHECK_FAILS(tw::index_error, "index 2 is out of range for an extent of 1",
              tw::to_vector(tw::unmask(test::make({1.0F}), mask)));
  CHECK_FAILS(tw::index_error, "more true places than there are values",
              tw::to_vector(tw::unmask(tw::empty<float>({0}, device), mask)));
  CHECK_NOTHROW(tw::synchronize(device));
}
