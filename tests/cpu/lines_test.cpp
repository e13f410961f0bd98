// The ways in which rows reach the kernels: with no planning, with a last pack that overlaps, aligned, and prefetched.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/math.hpp"
#include "tenweld/ops/reduce.hpp"

namespace {

std::vector<float> counting(std::int64_t size) {
  std::vector<float> values(static_cast<std::size_t>(size));
  std::iota(values.begin(), values.end(), 0.0F);
  return values;
}

}  // namespace

TEST_CASE("a dense line is right at any length, alignment and distance from its input", "[lines]") {
  for (const std::int64_t size : {1, 2, 15, 16, 17, 47, 1023, 1025, 5001, 300'007}) {
    for (const std::int64_t start : {0, 1, 13}) {
      for (const std::int64_t distance : {std::int64_t{0}, std::int64_t{1}, size - 1, size}) {
        auto memory = counting(start + 2 * size + 1);
        auto expected = memory;
        const auto line = [&](std::int64_t first) { return tw::wrap(memory.data() + first, {size}, tw::cpu{}); };
        const auto one = tw::wrap(memory.data() + start + distance, {1}, tw::cpu{});
        const auto result = expected.begin() + start;
        INFO(size << " from " << start << " and " << distance << " further");

        line(start) = line(start + distance) - line(start + size + 1);
        std::fill_n(result, size, static_cast<float>(distance - size - 1));
        REQUIRE(test::difference(memory, expected) == test::same);

        line(start) = line(start) - one;
        std::fill_n(result, size, *result - result[distance]);
        REQUIRE(test::difference(memory, expected) == test::same);
      }
    }
  }
}

TEST_CASE("a dense line may widen its own memory, and checks the thread limit", "[lines]") {
  auto memory = tw::zeros<float>({64}, tw::cpu{});
  const auto bytes = tw::wrap(reinterpret_cast<std::uint8_t*>(memory.data()), {64}, tw::cpu{});
  std::iota(bytes.data(), bytes.data() + 64, std::uint8_t{0});
  memory = bytes;
  CHECK_ELEMENTS(memory, counting(64));
  CHECK_FAILS(tw::shape_error, "threads is -1", tw::assign(tw::on(memory, tw::cpu{.threads = -1}), bytes));
}

TEST_CASE("a row that repeats is right for any number of channels", "[lines]") {
  for (const std::int64_t channels : {3, 17, 67, 127}) {
    auto x = counting(700 * channels);
    const auto row = counting(channels);
    const auto pixels = tw::wrap(x.data(), {700, channels}, tw::cpu{});
    std::vector<float> expected;
    for (const float value : counting(700)) expected.insert(expected.end(), row.size(), value * row.back() + value);
    CHECK_ELEMENTS(pixels - tw::wrap(row.data(), {channels}, tw::cpu{}), expected);
    pixels = pixels - tw::wrap(row.data(), {channels}, tw::cpu{});
    CHECK_ELEMENTS(pixels, expected);
  }
}

TEMPLATE_TEST_CASE("folds take each item once, whatever is left of a pack", "[lines]", std::uint8_t, float) {
  test::random_engine random(1);
  for (std::int64_t length = 1; length < 600; length += 1 + length / 70) {
    const auto values = test::random_values<TestType>(random, 11 * length);
    const auto x = tw::wrap(values.data(), {11, length}, tw::cpu{});
    std::vector<tw::value_t<decltype(tw::sum(x))>> row_sums(11);
    std::vector<TestType> row_maxima(11);
    std::vector<TestType> column_maxima(values.size() / 11);
    decltype(row_sums) column_sums(column_maxima.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t row = i / column_sums.size();
      const std::size_t column = i % column_sums.size();
      row_sums[row] += values[i];
      column_sums[column] += values[i];
      row_maxima[row] = std::max(row_maxima[row], values[i]);
      column_maxima[column] = std::max(column_maxima[column], values[i]);
    }
    INFO(length);
    CHECK_ELEMENTS(tw::sum(x, 1), row_sums);
    CHECK_ELEMENTS(tw::sum(x, 0), column_sums);
    CHECK_ELEMENTS(tw::max(x, 1), row_maxima);
    CHECK_ELEMENTS(tw::max(x, 0), column_maxima);
  }
}
