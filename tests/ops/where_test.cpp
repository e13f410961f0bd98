// The places where a condition holds.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/where.hpp"

namespace {

constexpr test::device device{};

template <class T>
test::longs indices_below(const std::vector<T>& values, std::int64_t threshold) {
  test::longs indices;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (test::widened(values[i]) < static_cast<long double>(threshold)) indices.push_back(static_cast<std::int64_t>(i));
  }
  return indices;
}

template <std::size_t Rank>
test::longs coordinates_of(const test::longs& indices, const std::array<std::int64_t, Rank>& shape) {
  test::longs coordinates(indices.size() * Rank);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    std::int64_t rest = indices[i];
    for (std::size_t axis = Rank; axis-- > 0; rest /= shape[axis]) coordinates[i * Rank + axis] = rest % shape[axis];
  }
  return coordinates;
}

template <class T, std::size_t Rank>
void check_where(test::random_engine& random, std::int64_t most) {
  const auto shape = test::random_shape<Rank>(random, most);
  const test::random_view<T, Rank> x(random, shape);
  const auto threshold = static_cast<std::int8_t>(test::one_of(random, {0, 1, 5, 50, 99, 100}));
  INFO(describe(x.place) << " below " << int{threshold});
  const auto indices = indices_below(x.values, threshold);
  REQUIRE(test::difference(tw::to_vector(tw::flatnonzero(x.view < threshold)), indices) == test::same);
  const auto found = tw::where(x.view < threshold);
  REQUIRE(test::shape_of(found) == test::longs{std::ssize(indices), Rank});
  REQUIRE(test::difference(tw::to_vector(found), coordinates_of(indices, shape)) == test::same);
}

/// `out` has random strides in a buffer of -1, and holds more or fewer results than there are.
template <class Index>
void check_where_into(test::random_engine& random) {
  const auto shape = test::random_shape<3>(random, 200'000);
  const test::random_view<float, 3> x(random, shape);
  const auto threshold = static_cast<std::int8_t>(test::one_of(random, {1, 50, 100}));
  const auto indices = indices_below(x.values, threshold);
  const std::int64_t capacity = 1 + test::random_below(random, 2 * std::ssize(indices) + 1);
  auto count = tw::empty<std::int64_t>({}, device);

  const auto check = [&](const auto& place, const test::longs& results, const auto& run) {
    INFO(describe(x.place) << " into " << describe(place));
    std::vector<Index> expected(static_cast<std::size_t>(place.end), -1);
    auto buffer = test::upload(expected);
    run(place.over(buffer));
    const auto places = place.places();
    for (std::size_t i = 0; i < std::min(places.size(), results.size()); ++i) {
      expected[places[i]] = static_cast<Index>(results[i]);
    }
    REQUIRE(test::difference(tw::to_vector(buffer), expected) == test::same);
    REQUIRE(tw::item(count) == std::ssize(indices));
  };
  check(test::layout<1>(random, {capacity}, false), indices,
        [&](const auto& out) { tw::flatnonzero_into(out, count, x.view < threshold); });
  check(test::layout<2>(random, {capacity, 3}, false), coordinates_of(indices, shape),
        [&](const auto& out) { tw::where_into(out, count, x.view < threshold); });
}

}  // namespace

TEMPLATE_TEST_CASE("where on random layouts", "[where]", std::int8_t, tw::float16, float, double) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(25); ++round) {
    check_where<TestType, 1>(random, 100'000);
    check_where<TestType, 2>(random, 200'000);
    check_where<TestType, 4>(random, 100'000);
    check_where<TestType, 7>(random, 10'000);
  }
}

TEST_CASE("flatnonzero of enough elements for threads, streaming stores and large tiles", "[where][big]") {
  constexpr std::int64_t period = 1009;
  constexpr std::int64_t repeats = 70'001;
  test::random_engine random(1);
  const auto values = test::random_values<std::int8_t>(random, period);
  const auto x = tw::eval(tw::broadcast_to(test::upload(values), {repeats, period}));
  const auto once = indices_below(values, 5);
  test::longs expected;
  for (std::int64_t i = 0; i < repeats; ++i) {
    for (const std::int64_t index : once) expected.push_back(i * period + index);
  }
  CHECK(std::ranges::equal(tw::to_vector(tw::flatnonzero(x < std::int8_t{5})), expected));

  auto out = tw::empty<std::int64_t>({expected.size()}, device);
  auto count = tw::empty<std::int64_t>({}, device);
  tw::flatnonzero_into(out, count, x < std::int8_t{5});
  CHECK(std::ranges::equal(tw::to_vector(out), expected));
}

TEST_CASE("indices and coordinates of large tiles whose density varies from nothing to full", "[where][big]") {
  constexpr std::int64_t stretch = 50'021;
  constexpr std::array<std::int64_t, 7> gaps = {1, 5000, 2, 100, stretch, 31, 600};
  std::vector<float> values(400 * stretch);
  test::longs expected;
  for (std::int64_t i = 0; i < std::ssize(values); i += gaps[static_cast<std::size_t>(i / stretch) % gaps.size()]) {
    values[static_cast<std::size_t>(i)] = 1;
    expected.push_back(i);
  }
  const auto x = test::upload(values);
  CHECK(std::ranges::equal(tw::to_vector(tw::flatnonzero(x)), expected));
  const std::array<std::int64_t, 2> shape = {400, stretch};
  CHECK(std::ranges::equal(tw::to_vector(tw::where(tw::reshape(x, shape))), coordinates_of(expected, shape)));

  // The room ends within a dense stretch, and the element after it stays.
  const std::int64_t room = stretch + stretch / 3;
  auto out = tw::full<std::int32_t>({room + 1}, -1, device);
  auto count = tw::empty<std::int64_t>({}, device);
  tw::flatnonzero_into(tw::slice(out, tw::range{0, room}), count, x);
  CHECK(tw::item(count) == std::ssize(expected));
  expected.resize(room);
  expected.push_back(-1);
  CHECK(std::ranges::equal(tw::to_vector(out), expected));
}

TEST_CASE("flatnonzero of clusters among stray elements", "[where][big]") {
  test::random_engine random(3);
  const std::int64_t widest_gap = GENERATE(300, 4000, 2500);
  const int longest = widest_gap == 2500 ? 1500 : 150;  // overfills what a warp would stage at its mean density
  std::vector<std::uint8_t> mask;
  test::longs expected;
  while (mask.size() < 20'000'000) {
    mask.resize(mask.size() + static_cast<std::size_t>(test::random_below(random, widest_gap)));
    for (std::int64_t left = test::one_of(random, {1, 2, 13, 37, longest}); left > 0; --left) {
      expected.push_back(std::ssize(mask));
      mask.push_back(1);
    }
  }
  CHECK(std::ranges::equal(tw::to_vector(tw::flatnonzero(test::upload(mask))), expected));
}

TEMPLATE_TEST_CASE("the _into forms fill what fits and leave the rest alone", "[where]", std::int32_t, std::int64_t) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(40); ++round) check_where_into<TestType>(random);
}

TEST_CASE("where_rows_into on random layouts", "[where]") {
  test::random_engine random(2);
  for (int round = 0; round < test::rounds(80); ++round) {
    const auto shape = test::random_shape<2>(random, 300'000);
    const test::random_view<float, 2> x(random, shape);
    const std::int64_t capacity = 1 + test::random_below(random, shape[1]);
    const test::layout<2> place(random, {shape[0], capacity}, false);
    INFO(describe(x.place) << " into " << describe(place));
    std::vector<int> expected(static_cast<std::size_t>(place.end), -1);
    auto buffer = test::upload(expected);
    auto counts = tw::empty<std::int64_t>({shape[0]}, device);

    tw::where_rows_into(place.over(buffer), tw::flip(counts, 0), x.view < std::int8_t{50});

    const auto places = place.places();
    test::longs totals(static_cast<std::size_t>(shape[0]));
    for (const std::int64_t index : indices_below(x.values, 50)) {
      const std::int64_t row = index / shape[1];
      const std::int64_t nth = totals[static_cast<std::size_t>(shape[0] - 1 - row)]++;
      if (nth < capacity) {
        expected[places[static_cast<std::size_t>(row * capacity + nth)]] = static_cast<int>(index % shape[1]);
      }
    }
    REQUIRE(test::difference(tw::to_vector(buffer), expected) == test::same);
    REQUIRE(test::difference(tw::to_vector(counts), totals) == test::same);
  }
}

TEST_CASE("what counts as nonzero", "[where]") {
  using limits = std::numeric_limits<float>;
  CHECK_ELEMENTS(tw::flatnonzero(test::make({0.0F, -0.0F, limits::quiet_NaN(), limits::denorm_min(), -1.0F})),
                 {2, 3, 4});
  auto bytes = test::make<std::uint8_t>({0, 2, 0, 255, 1});
  CHECK_ELEMENTS(tw::where(bytes), {1, 3, 4});
  CHECK_ELEMENTS(tw::where(tw::wrap(reinterpret_cast<bool*>(bytes.data()), {5}, device)), {1, 3, 4});
}

TEST_CASE("where of scalars and of nothing", "[where]") {
  CHECK(test::shape_of(tw::where(tw::full<float>({}, 7, device))) == test::longs{1, 0});
  CHECK(test::shape_of(tw::where(tw::zeros<float>({}, device))) == test::longs{0, 0});
  const auto nothing = tw::empty<float>({3, 0}, device);
  CHECK(test::shape_of(tw::where(nothing)) == test::longs{0, 2});

  auto counts = test::make<std::int64_t>({9, 9, 9});
  auto no_room = tw::empty<int>({3, 0}, device);
  tw::where_rows_into(no_room, counts, nothing);
  CHECK_ELEMENTS(counts, {0, 0, 0});
  tw::where_rows_into(no_room, counts, tw::full<float>({3, 2}, 1, device));
  CHECK_ELEMENTS(counts, {2, 2, 2});
}

TEST_CASE("an _into form may overwrite its own condition", "[where]") {
  auto x = test::make<std::int64_t>({0, 5, 0, 5, 5, 0});
  tw::flatnonzero_into(tw::slice(x, tw::range{2, tw::none}), tw::slice(x, 0), x);
  CHECK_ELEMENTS(x, {3, 5, 1, 3, 4, 0});
}

TEST_CASE("an _into form refuses outputs that do not fit", "[where]") {
  const auto x = tw::zeros<float>({2, 3}, device);
  auto out = test::make<std::int64_t>({0, 0, 0, 0, 0, 0});
  auto narrow = tw::empty<int>({4}, device);
  auto count = tw::empty<std::int64_t>({}, device);
  CHECK_FAILS(tw::shape_error, "[capacity, 2]", tw::where_into(tw::reshape(out, {2, 3}), count, x));
  CHECK_FAILS(tw::shape_error, "must have 2 rows", tw::where_rows_into(tw::reshape(narrow, {2, 2}), out, x));
  CHECK_FAILS(tw::shape_error, "overlap", tw::flatnonzero_into(out, tw::slice(out, 5), x));
  CHECK_FAILS(tw::shape_error, "overlaps itself",
              tw::flatnonzero_into(tw::broadcast_to(count, {2}), tw::slice(out, 0), x));
  CHECK_FAILS(tw::shape_error, "do not fit int32",
              tw::flatnonzero_into(narrow, count, tw::broadcast_to(x, {1LL << 30, 2, 3})));
}
