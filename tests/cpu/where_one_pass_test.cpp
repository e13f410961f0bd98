// The `_into` forms on contiguous operands and one thread, which make one pass.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/math.hpp"
#include "tenweld/where.hpp"

namespace {

constexpr tw::cpu alone{.threads = 1};

/// Runs `compact(out, count)` on the start of a longer buffer, whose other elements must stay.
template <class T, class Compact>
void check_picked(std::vector<T> expected, std::int64_t capacity, const Compact& compact) {
  const std::int64_t total = std::ssize(expected);
  std::vector<T> buffer(static_cast<std::size_t>(capacity + 20));
  for (std::size_t i = 0; i < buffer.size(); ++i) buffer[i] = static_cast<T>(100 + i % 23);
  expected.resize(static_cast<std::size_t>(std::min(total, capacity)));
  expected.insert(expected.end(), buffer.begin() + std::ssize(expected), buffer.end());
  std::int64_t count = -1;
  compact(tw::wrap(buffer.data(), {capacity}, alone), tw::wrap(&count, {}, alone));
  CHECK(count == total);
  CHECK(test::difference(buffer, expected) == test::same);
}

}  // namespace

TEMPLATE_TEST_CASE("one pass fills what fits and leaves the rest alone", "[where]", std::int8_t, std::int16_t, float,
                   double) {
  test::random_engine random(61);
  for (int round = 0; round < test::rounds(200); ++round) {
    const std::int64_t length = test::one_of(random, {64, 65, 127, 128, 1000, 4096, 4161, 13'000});
    std::vector<TestType> values;
    std::vector<TestType> picked;
    std::vector<std::int64_t> indices;
    for (std::int64_t i = 0, percent = 0; i < length; ++i) {
      if (i % 3000 == 0) percent = test::one_of(random, {0, 1, 10, 50, 99, 100});
      const bool is_true = test::random_below(random, 100) < percent;
      values.push_back(static_cast<TestType>(test::random_below(random, 50) + (is_true ? 0 : 50)));
      if (is_true) picked.push_back(values.back());
      if (is_true) indices.push_back(i);
    }
    const std::int64_t total = std::ssize(picked);
    const std::int64_t capacities[] = {0, total / 2, total, total + 3, length};
    const std::int64_t capacity = capacities[random() % 5];
    INFO(total << " of " << length << " into " << capacity);
    const auto x = tw::wrap(values.data(), {length}, alone);
    const auto is_low = x < TestType{50};
    const auto nonzero = [&](const auto& out, const auto& count) { tw::flatnonzero_into(out, count, is_low); };
    check_picked(indices, capacity, nonzero);
    check_picked(std::vector<std::int32_t>(indices.begin(), indices.end()), capacity, nonzero);
    check_picked(picked, capacity,
                 [&](const auto& out, const auto& count) { tw::boolean_mask_into(out, count, x, is_low); });
  }
}
