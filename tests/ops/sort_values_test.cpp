// sort, unique and searchsorted, and the ways that top_k, scatter_add and gather take on particular shapes.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/axes.hpp"

namespace {

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

std::vector<float> random_floats(test::random_engine& random, std::int64_t count, std::int64_t variety) {
  std::vector<float> values(static_cast<std::size_t>(count));
  for (float& value : values) value = static_cast<float>(test::random_below(random, variety)) / 7 - 2;
  return values;
}

}  // namespace

TEST_CASE("sort puts every NaN last, and unique keeps one NaN and one zero", "[sort]") {
  const auto x = test::make<float>({3, not_a_number, -0.0F, 3, -not_a_number, 0, -inf});
  CHECK_ELEMENTS(tw::sort(x, 0), {-inf, 0, 0, 3, 3, not_a_number, not_a_number});
  CHECK(std::signbit(tw::to_vector(tw::sort(x, 0))[1]));
  CHECK_ELEMENTS(tw::sort(x, -1, tw::descending), {not_a_number, not_a_number, 3, 3, 0, 0, -inf});
  CHECK_ELEMENTS(tw::unique(x), {-inf, 0, 3, not_a_number});
  CHECK(tw::unique(tw::empty<float>({0}, test::device{})).size() == 0);
  CHECK_FAILS(tw::shape_error, "sort", tw::sort(x, 1));
}

TEST_CASE("searchsorted follows the order of sort", "[sort]") {
  const auto sorted = test::make<float>({1, 2, 2, not_a_number, not_a_number});
  const auto values = test::make<float>({2, inf, not_a_number});
  CHECK_ELEMENTS(tw::searchsorted(sorted, values, tw::side::left), {1, 3, 3});
  CHECK_ELEMENTS(tw::searchsorted(sorted, values, tw::side::right), {3, 3, 5});
  const auto wide = test::make<std::int32_t>({16777217, 16777216});  // a float would not tell them apart
  CHECK_ELEMENTS(tw::searchsorted(test::make<float>({16777216}), wide), {1, 0});
}

TEST_CASE("sort, unique and searchsorted agree with the standard library", "[sort]") {
  test::random_engine random(1);
  for (const std::int64_t length : {0, 1, 2, 3, 6, 31, 64, 1000, 5000}) {
    CAPTURE(length);
    std::vector<float> values = random_floats(random, length, length + 1);
    const std::vector<float> wanted = random_floats(random, 100, length + 3);
    const auto x = test::upload(values);
    std::ranges::sort(values);
    const auto sorted = tw::sort(x, 0);
    CHECK_ELEMENTS(sorted, values);
    test::longs left;
    test::longs right;
    for (const float value : wanted) {
      left.push_back(std::ranges::lower_bound(values, value) - values.begin());
      right.push_back(std::ranges::upper_bound(values, value) - values.begin());
    }
    CHECK_ELEMENTS(tw::searchsorted(sorted, test::upload(wanted)), left);
    CHECK_ELEMENTS(tw::searchsorted(sorted, test::upload(wanted), tw::side::right), right);
    values.erase(std::ranges::unique(values).begin(), values.end());
    CHECK_ELEMENTS(tw::unique(x), values);
  }
}

TEST_CASE("top_k keeps the first of equals, in rows of any length", "[sort]") {
  test::random_engine random(2);
  for (const auto& [length, k] :
       {std::pair{48, 1}, {128, 8}, {4099, 1024}, {9001, 3}, {50257, 50}, {700001 / test::thinning, 7}}) {
    for (const std::int64_t variety : {1, 50, 1 << 22}) {
      CAPTURE(length, k, variety);
      std::vector<float> values = random_floats(random, 2 * length, variety);
      std::sort(values.begin() + length, values.end());  // the second row has its largest in its last, short group
      test::longs expected;
      for (const float* row : {values.data(), values.data() + length}) {
        test::longs order(static_cast<std::size_t>(length));
        std::iota(order.begin(), order.end(), 0);
        std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](std::int64_t a, std::int64_t b) {
          return row[a] > row[b] || (row[a] == row[b] && a < b);
        });
        expected.insert(expected.end(), order.begin(), order.begin() + k);
      }
      CHECK_ELEMENTS(tw::top_k(tw::reshape(test::upload(values), {2, length}), k, 1).indices, expected);
    }
  }
}

TEST_CASE("scatter_add adds runs of any length in order, and gather copies rows of any length", "[scatter]") {
  test::random_engine random(3);
  for (const auto& [bins, width] : {std::pair{1, 1}, {12, 4}, {30, 37}, {9000, 8}}) {
    CAPTURE(bins, width);
    constexpr std::int64_t count = 8000;
    const std::vector<float> values = random_floats(random, count * width, 1 << 20);
    std::vector<float> sums = random_floats(random, std::int64_t{bins} * width, 100);
    auto flat = test::upload(sums);
    test::longs places(count);
    for (std::int64_t& place : places) place = random() % 2 == 0 ? -1 : test::random_below(random, bins);
    const auto row = [&, n = bins, w = width](std::int64_t i) { return sums.data() + (places.begin()[i] + n) % n * w; };
    for (std::int64_t i = 0; i < count * width; ++i) row(i / width)[i % width] += values.begin()[i];
    const auto table = tw::reshape(flat, {bins, width});
    tw::scatter_add(table, test::upload(places), tw::reshape(test::upload(values), {count, width}));
    CHECK_ELEMENTS(flat, sums);

    std::vector<float> rows;
    for (std::int64_t i = 0; i < count; ++i) rows.insert(rows.end(), row(i), row(i) + width);
    CHECK_ELEMENTS(tw::gather(table, test::upload(places)), rows);
    places[count / 2] = bins;
    CHECK_FAILS(tw::index_error, "gather", tw::to_vector(tw::gather(table, test::upload(places))));
  }
}
