#include "tenweld/layout/loop.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "support/catch.hpp"
#include "tenweld/layout/divider.hpp"
#include "tenweld/layout/reshape.hpp"

namespace {

namespace detail = tenweld::detail;
using longs = std::vector<std::int64_t>;
using four = std::array<std::int64_t, 4>;

std::array<std::byte, 1> origin;

/// The offset of each step, in order.
longs offsets_of(const detail::loop& nest) {
  longs offsets;
  for (std::int64_t step = 0; step < nest.size(); ++step) {
    std::int64_t offset = nest.operands[0].data - origin.data();
    std::int64_t rest = step;
    for (int axis = 0; axis < nest.rank; rest /= nest.extents[axis++]) {
      offset += rest % nest.extents[axis] * nest.operands[0].strides[axis];
    }
    offsets.push_back(offset);
  }
  return offsets;
}

longs offsets_of(const four& shape, const four& strides) {
  detail::operand x = detail::make_operand(origin.data(), 1, shape, strides);
  return offsets_of({shape, &x, 1, 1});
}

/// Neighbouring axes often join.
void randomise(std::mt19937& random, four& shape, four& strides) {
  std::int64_t stride = 1;
  for (std::size_t axis = 4; axis-- > 0;) {
    shape[axis] = 1 + static_cast<std::int64_t>(random() % 4);
    strides[axis] = random() % 4 == 0 ? static_cast<std::int64_t>(random() % 9) - 4 : stride;
    stride = strides[axis] * shape[axis];
  }
}

}  // namespace

TEST_CASE("merging axes and cutting into pieces keep every step in order", "[plan]") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    four shape{};
    four strides{};
    randomise(random, shape, strides);
    detail::operand x = detail::make_operand(origin.data(), 1, shape, strides);
    detail::loop nest(shape, &x, 1, 1);
    detail::merge_axes(nest);
    const auto limit = 1 + static_cast<std::int64_t>(random() % 40);
    longs joined;
    detail::for_each_piece(nest, limit, [&](std::int64_t first_step) {
      REQUIRE((first_step == std::ssize(joined) && nest.size() <= limit));
      for (const std::int64_t offset : offsets_of(nest)) joined.push_back(offset);
    });
    REQUIRE(joined == offsets_of(shape, strides));
  }
}

TEST_CASE("reshape finds strides exactly when some exist", "[plan]") {
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    four shape{};
    four strides{};
    randomise(random, shape, strides);
    four target{1, 1, 1, 1};
    for (const std::int64_t extent : shape) target[random() % 4] *= extent;
    const longs offsets = offsets_of(shape, strides);
    four only_candidate{};
    for (std::size_t axis = 4, unit = 1; axis-- > 0; unit *= static_cast<std::size_t>(target[axis])) {
      only_candidate[axis] = target[axis] == 1 ? 0 : offsets[unit];
    }
    four found{};
    if (offsets_of(target, only_candidate) == offsets) {
      detail::reshape_strides(shape, strides, target, found.data());
      REQUIRE(offsets_of(target, found) == offsets);
    } else {
      REQUIRE_THROWS_AS(detail::reshape_strides(shape, strides, target, found.data()), tenweld::shape_error);
    }
  }
}

TEST_CASE("a divider divides", "[plan]") {
  std::mt19937 random(3);
  for (int round = 0; round < 20'000; ++round) {
    const auto divisor = static_cast<std::uint32_t>(1 + (random() >> 1 >> round % 32));
    const auto any = static_cast<std::uint32_t>(random() >> 1);
    for (const std::uint32_t n : {0U, divisor - 1, any, any - any % divisor, 0x7fffffffU}) {
      REQUIRE(detail::divider(divisor).quotient(n) == n / divisor);
    }
  }
}
