// uniform and normal.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <string>
#include <vector>

#include "support/dense.hpp"
#include "tenweld/nn.hpp"

namespace {

constexpr test::device device{};

using words = std::array<std::uint32_t, 4>;

words plain_philox(words x, std::uint64_t key) {
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xd2511f53} * x[0];
    const std::uint64_t second = std::uint64_t{0xcd9e8d57} * x[2];
    x = {static_cast<std::uint32_t>(second >> 32) ^ x[1] ^ (static_cast<std::uint32_t>(key) + round * 0x9e3779b9),
         static_cast<std::uint32_t>(second),
         static_cast<std::uint32_t>(first >> 32) ^ x[3] ^ (static_cast<std::uint32_t>(key >> 32) + round * 0xbb67ae85),
         static_cast<std::uint32_t>(first)};
  }
  return x;
}

/// The value at a position, as docs/layers.md defines it, but for a last rounding.
template <class T>
long double defined_value(std::uint64_t seed, std::uint64_t position, bool is_normal) {
  constexpr bool wide = sizeof(T) == 8;
  const std::uint64_t block = position / (wide ? 2 : 4);
  const words w = plain_philox(
      {static_cast<std::uint32_t>(block), static_cast<std::uint32_t>(block >> 32), 0, is_normal ? 1U : 0U}, seed);
  const auto fraction = [&](std::size_t i, int skipped) {
    const std::uint32_t first = w[i] << skipped;
    return wide ? (first >> 5) * 0x1p-27L + (w[i + 1] >> 6) * 0x1p-53L : (first >> 8) * 0x1p-24L;
  };
  if (!is_normal) {
    const long double value = fraction(wide ? position % 2 * 2 : position % 4, 0);
    if (sizeof(T) != 2 || value == 0) return value;
    const long double unit = std::ldexp(1.0L, std::ilogb(value) - (std::same_as<T, tw::float16> ? 10 : 7));
    return std::floor(value / unit) * unit;
  }
  const std::size_t first = wide ? 0 : position & 2;
  const std::size_t second = wide ? 2 : first + 1;
  const long double u = wide ? fraction(0, 0) + 0x1p-53L : (static_cast<float>(w[first] >> 1) + 0.5F) * 0x1p-31L;
  const long double angle = ((w[second] >> 30) + fraction(second, 2) - 0.5L) * std::numbers::pi_v<long double> / 2;
  return std::sqrt(-2 * std::log(u)) * (position % 2 == 0 ? std::cos(angle) : std::sin(angle));
}

template <class T>
void check_values(const std::vector<T>& got, std::uint64_t seed, std::int64_t first, std::int64_t step,
                  bool is_normal) {
  constexpr long double ulps = std::same_as<T, tw::bfloat16> ? 0x1.01p-8
                               : sizeof(T) == 2              ? 0x1.01p-11
                               : sizeof(T) == 4              ? 0x1p-21
                                                             : 0x1p-50;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const auto position = static_cast<std::uint64_t>(first + static_cast<std::int64_t>(i) * step);
    const long double value = defined_value<T>(seed, position, is_normal);
    const long double tolerance = is_normal ? ulps * std::max(std::abs(value), 1e-3L) : 0;
    if (!(std::abs(test::widened(got[i]) - value) <= tolerance))
      FAIL(test::mismatch(std::to_string(position), test::widened(got[i]), value));
  }
}

/// Feeds a distribution the same word throughout.
template <class Distribution>
struct from_word : tw::impl::arithmetic {
  template <class Words>
  TENWELD_GENERIC auto operator()(const Words& word) const {
    const Words all[] = {word, word, word, word};
    const auto pair = Distribution::pair_of(all);
    return select(pair.each[0] > pair.each[1], pair.each[0], pair.each[1]);
  }
};

template <class T, class Distribution>
std::vector<T> extremes() {
  const auto ends = test::make({0U, ~0U});
  const auto term = tw::impl::make_call<T>(from_word<Distribution>{}, tw::impl::term_of(ends));
  return test::evaluate_dense(tw::impl::make_expression("test", term, ends));
}

}  // namespace

TEST_CASE("the reference is Philox4x32-10, by its authors' known answers", "[random]") {
  CHECK(plain_philox({0, 0, 0, 0}, 0) == words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(plain_philox({~0U, ~0U, ~0U, ~0U}, ~0ULL) == words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
}

TEMPLATE_TEST_CASE("a random value depends on its seed and position alone", "[random]", tw::float16, float, double) {
  constexpr std::uint64_t seed = 0x8123'4567'89ab'cdef;
  constexpr std::int64_t far = (std::int64_t{1} << 34) - 1000;
  const auto check = [&](const auto& e, bool is_normal) {
    for (const auto& [first, step] : {std::array<std::int64_t, 2>{0, 1}, {far, 1}, {far + 1, 1}, {5, 3}}) {
      check_values(tw::to_vector(tw::slice(e, tw::range{first, first + 2003, step})), seed, first, step, is_normal);
    }
    const auto in_order = tw::to_vector(tw::slice(e, tw::range{0, 1000}));
    auto backward = tw::to_vector(tw::slice(e, tw::range{999, tw::none, -1}));
    std::ranges::reverse(backward);
    CHECK(test::difference(backward, in_order) == test::same);
  };
  check(tw::uniform<TestType>({2 * far}, seed, device), false);
  check(tw::normal<TestType>({2 * far}, seed, device), true);
}

TEST_CASE("random values keep to their shape, and fuse", "[random]") {
  check_values(tw::to_vector(tw::uniform<float>({3, 1, 5}, 7, device)), 7, 0, 1, false);
  check_values(tw::to_vector(tw::slice(tw::transpose(tw::uniform<float>({9, 5}, 7, device)), 2)), 7, 2, 5, false);
  check_values(tw::to_vector(tw::uniform<float>({}, -1, device)), ~0ULL, 0, 1, false);
  check_values(tw::to_vector(tw::uniform<tw::bfloat16>({1 << 16}, 1, device)), 1, 0, 1, false);
  const auto e = tw::uniform<float>({1000}, 3, device);
  CHECK_ELEMENTS(e - tw::eval(e), std::vector<float>(1000));
  CHECK_FAILS(tw::shape_error, "negative", tw::normal<float>({-1}, 0, device));
}

TEST_CASE("normal has the normal distribution", "[random]") {
  std::vector<float> values = tw::to_vector(tw::normal<float>({1 << 16}, 0, device));
  const auto count = static_cast<double>(values.size());
  double correlation = 0;
  for (std::size_t i = 1; i < values.size(); ++i) correlation += values[i] * values[i - 1] / count;
  CHECK(std::abs(correlation) < 4 / std::sqrt(count));
  std::ranges::sort(values);
  double distance = 0;  // Kolmogorov's
  for (std::size_t i = 0; i < values.size(); ++i) {
    distance =
        std::max(distance, std::abs(std::erfc(-values[i] / std::numbers::sqrt2) / 2 - static_cast<double>(i) / count));
  }
  CHECK(distance < 2 / std::sqrt(count));
}

TEMPLATE_TEST_CASE("words of all zeros or all ones", "[random]", tw::float16, tw::bfloat16, float, double) {
  const auto uniform = extremes<TestType, tw::impl::uniform_distribution<TestType>>();
  CHECK(test::widened(uniform[0]) == 0);
  CHECK((test::widened(uniform[1]) > 0.99 && test::widened(uniform[1]) < 1));
  for (const TestType value : extremes<TestType, tw::impl::normal_distribution<TestType>>()) {
    CHECK(std::abs(test::widened(value)) < 9);
  }
}
