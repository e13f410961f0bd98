// The ways in which rows reach the kernels: with no planning, with a last pack that overlaps, aligned, and prefetched.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/math.hpp"
#include "tenweld/ops/reduce/reduce.hpp"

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

TEMPLATE_TEST_CASE("a comparison stores every pattern of eight truths as bytes of 0 and 1", "[lines]", float, double) {
  constexpr std::int64_t size = std::int64_t{256} * 8;
  std::vector<std::uint8_t> bits(size);
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = static_cast<std::uint8_t>(i / 8 >> i % 8 & 1);
  const auto truths = tw::eval(tw::cast<TestType>(tw::wrap(bits.data(), {size}, tw::cpu{})) > 0.5);
  CHECK(std::memcmp(truths.data(), bits.data(), bits.size()) == 0);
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

TEMPLATE_TEST_CASE("rows that run backward are right at any length", "[lines]", std::uint8_t, float, double) {
  constexpr std::int64_t rows = 3;
  for (std::int64_t length = 1; length <= 80; ++length) {
    std::vector<TestType> x(static_cast<std::size_t>(rows * length));
    std::iota(x.begin(), x.end(), TestType{0});
    auto expected = x;
    for (auto row = expected.begin(); row != expected.end(); row += length) std::reverse(row, row + length);
    auto found = tw::zeros<TestType>({rows, length}, tw::cpu{});
    found = tw::wrap(x.data() + length - 1, {rows, length}, {length, -1}, tw::cpu{});
    CHECK_ELEMENTS(found, expected);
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

TEST_CASE("a sum has the same bits in the widest vectors as in the narrowest", "[lines]") {
  using fold = tw::impl::host::fold_along<tw::impl::summing<float>>;
  std::vector<float> values = counting(600);
  // Magnitudes so far apart that the order shows in a double.
  for (float& x : values) x = std::ldexp(std::sin(x), static_cast<int>(x) * 7 % 60);
  for (std::int64_t length = 1; length <= std::ssize(values); ++length) {
    double widest = 0;
    double narrowest = 0;
    tw::impl::simd::dispatch<fold>()(&widest, values.data(), 1, length, 0);
    tw::impl::simd::dispatch<fold>(tw::impl::simd::baseline::bytes)(&narrowest, values.data(), 1, length, 0);
    INFO(length);
    CHECK(widest == narrowest);
  }
}

TEMPLATE_TEST_CASE("argmax finds the first of equals, or the first NaN, along and across lines of any length",
                   "[lines]", std::uint8_t, float) {
  test::random_engine random(2);
  for (const std::int64_t length : {1, 2, 3, 7, 16, 17, 63, 64, 65, 200}) {
    for (const std::int64_t count : {5, 67, 2100}) {
      auto values = test::random_values<TestType>(random, length * count, 9);
      for (std::size_t i = 0; i < values.size(); i += 97) values[i] = std::numeric_limits<TestType>::quiet_NaN();
      const auto first_greatest = [&](std::int64_t line_stride, std::int64_t stride) {
        test::longs places;
        for (std::int64_t line = 0; line < count; ++line) {
          const TestType* items = values.data() + line * line_stride;
          std::int64_t best = 0;
          for (std::int64_t i = 1; i < length && !std::isnan(items[best * stride]); ++i) {
            if (!(items[i * stride] <= items[best * stride])) best = i;
          }
          places.push_back(best);
        }
        return places;
      };
      INFO(count << " lines of " << length);
      CHECK_ELEMENTS(tw::argmax(tw::wrap(values.data(), {count, length}, tw::cpu{}), 1), first_greatest(length, 1));
      CHECK_ELEMENTS(tw::argmax(tw::wrap(values.data(), {length, count}, tw::cpu{}), 0), first_greatest(1, count));
    }
  }
}

TEST_CASE("channels that lie between each other are summed apart", "[lines]") {
  test::random_engine random(3);
  constexpr std::int64_t channels = 19;
  for (const std::int64_t pixels : {127, 128, 700, 2049}) {
    const std::int64_t images = 9000 / pixels;
    const auto values = test::random_values<float>(random, images * channels * pixels);
    std::vector<float> sums(channels);
    for (std::size_t i = 0; i < values.size(); ++i) sums[i / static_cast<std::size_t>(pixels) % channels] += values[i];
    CHECK_ELEMENTS(tw::sum(tw::wrap(values.data(), {images, channels, pixels}, tw::cpu{}), {0, 2}), sums);
  }
}

TEST_CASE("an output large enough to be streamed is right at any alignment, and its neighbours are left alone",
          "[lines][large]") {
  constexpr std::int64_t size = tw::detail::cpu_tuning::streamed_bytes / 4 + 100'000;
  const auto x = counting(size);
  auto memory = tw::full<float>({size + 32}, -1.0F, tw::cpu{});
  const auto is_right = [&](std::int64_t start, std::int64_t count, const auto& expected) {
    bool right = memory.data()[start - 1] == -1 && memory.data()[start + count] == -1;
    for (std::int64_t i = 0; i < count; ++i)
      right = right && memory.data()[start + i] == static_cast<float>(expected(i));
    memory = -1.0F;
    return right;
  };
  for (const std::int64_t start : {16, 19}) {
    for (const std::int64_t columns :
         {std::int64_t{3}, std::int64_t{256}, std::int64_t{1031}, std::int64_t{4099}, size}) {
      const std::int64_t rows = size / columns;
      const auto out = tw::wrap(memory.data() + start, {rows, columns}, tw::cpu{});
      INFO(columns << " columns from " << start);
      tw::assign(out, tw::wrap(x.data(), {rows, columns}, tw::cpu{}) - tw::wrap(x.data(), {columns}, tw::cpu{}));
      CHECK(is_right(start, out.size(), [&](std::int64_t i) { return i - i % columns; }));
      tw::assign(out, tw::transpose(tw::wrap(x.data(), {columns, rows}, tw::cpu{})));
      CHECK(is_right(start, out.size(), [&](std::int64_t i) { return i % columns * rows + i / columns; }));
    }
  }
}
