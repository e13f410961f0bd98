// A block's steps become the coordinates that division gives, also where no tensor could be large enough to show it.
#include "tenweld/ops/compact/cpu/coordinates.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/layouts.hpp"

namespace {

namespace host = tw::impl::host;

/// Unravels every `gap`th step of the block at `first` into a dense output, which has spare entries after it.
template <class Index>
void check_block(const test::longs& extents, std::int64_t first, std::int64_t length, std::int64_t gap) {
  const std::size_t rank = extents.size();
  std::vector<std::uint64_t> words(host::block_steps / 64);
  std::vector<Index> expected;
  for (std::int64_t offset = 0; offset < length; offset += gap) {
    words[static_cast<std::size_t>(offset / 64)] |= std::uint64_t{1} << offset % 64;
    expected.resize(expected.size() + rank);
    std::int64_t rest = first + offset;
    for (std::size_t axis = rank; axis-- > 0; rest /= extents[axis]) {
      expected[expected.size() - rank + axis] = static_cast<Index>(rest % extents[axis]);
    }
  }
  const std::int64_t count = (length + gap - 1) / gap;
  expected.resize(expected.size() + 16, -1);

  tw::detail::coordinate_sink sink{.out = {.stride = static_cast<std::int64_t>(rank * sizeof(Index))},
                                   .axis_stride = sizeof(Index),
                                   .rank = static_cast<int>(rank)};
  std::ranges::copy(extents, sink.extents);
  std::vector<Index> found(expected.size(), -1);
  host::unravel<Index>(sink, first, {words.data(), length, count, count, 0},
                       reinterpret_cast<std::byte*>(found.data()));
  INFO(Catch::Detail::stringify(extents) << " from " << first << ", every " << gap);
  REQUIRE(test::difference(found, expected) == test::same);
}

/// Checks a block that crosses a random boundary of each axis, and the last block.
template <class Index>
void check_extents(test::random_engine& random, const test::longs& extents) {
  std::int64_t size = 1;
  for (const std::int64_t extent : extents) size *= extent;
  const std::int64_t length = std::min(size, host::block_steps);
  std::int64_t period = size;
  for (const std::int64_t extent : extents) {
    period /= extent;
    const std::int64_t boundary = test::random_below(random, size / period) * period;
    const auto first = std::clamp<std::int64_t>(boundary - test::random_below(random, length), 0, size - length);
    check_block<Index>(extents, first, length, test::one_of(random, {1, 1, 3, 100, 1000}));
  }
  check_block<Index>(extents, size - length, length, 1);
}

}  // namespace

TEMPLATE_TEST_CASE("coordinates at every rank", "[where]", std::int32_t, std::int64_t) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(20); ++round) {
    for (std::size_t rank = 2; rank <= 8; ++rank) {
      test::longs extents(rank);
      for (std::int64_t& extent : extents) extent = test::one_of(random, {1, 2, 3, 7, 16, 65});
      extents[static_cast<std::size_t>(test::random_below(random, std::ssize(extents)))] =
          test::one_of(random, {5, 1000, 4095, 4096, 4097, 100'003});
      check_extents<TestType>(random, extents);
    }
  }
}

TEST_CASE("coordinates at widths up to a block's, from the end of a line", "[where]") {
  for (std::int64_t width = 1; width <= host::block_steps; width += width < 70 ? 1 : 61) {
    check_block<std::int64_t>({10'000, width}, width - 1, host::block_steps, 1);
  }
}

TEST_CASE("coordinates beyond 31 and 32 bits", "[where]") {
  test::random_engine random(1);
  constexpr std::int64_t wide = std::int64_t{1} << 32;
  for (const std::int64_t extent : {wide / 2 + 1, wide - 1, wide, wide + 1, 1000 * wide}) {
    check_extents<std::int64_t>(random, {3, extent});
    check_extents<std::int64_t>(random, {extent, 3});
    check_extents<std::int64_t>(random, {5, extent, 7});
  }
}
