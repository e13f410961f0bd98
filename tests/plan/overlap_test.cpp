// The overlap tests are exact on small cases, where every byte can be listed.
#include "tenweld/layout/overlap.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <set>

#include "support/catch.hpp"

namespace {

namespace detail = tenweld::detail;
using triple = std::array<std::int64_t, 3>;

std::array<std::byte, 4096> memory;

struct strided {
  triple shape{};
  triple strides{};
  detail::operand x{};
  std::multiset<const std::byte*> bytes;

  explicit strided(std::mt19937& random) {
    const auto below = [&](unsigned bound) { return static_cast<std::int64_t>(random() % bound); };
    const std::int64_t size = std::int64_t{1} << below(3);
    shape = {1 + below(4), 1 + below(4), 1 + below(4)};
    strides = {below(41) - 20, below(41) - 20, below(9) - 4};
    x = detail::make_operand(memory.data() + 2048 + size * below(12), static_cast<std::size_t>(size), shape, strides);
    for (std::int64_t i = 0; i < shape[0] * shape[1] * shape[2] * size; ++i) {
      const std::int64_t step = i / size;
      bytes.insert(x.data + i % size +
                   size * (step / shape[2] / shape[1] * strides[0] + step / shape[2] % shape[1] * strides[1] +
                           step % shape[2] * strides[2]));
    }
  }

  detail::loop nest() { return {shape, &x, 1, 1}; }
};

}  // namespace

TEST_CASE("overlap agrees with a list of the bytes", "[plan]") {
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    strided a(random);
    strided b(random);
    const bool shared = std::ranges::any_of(a.bytes, [&](const std::byte* at) { return b.bytes.contains(at); });
    REQUIRE(detail::may_overlap(a.x, a.nest(), b.x, b.nest()) == shared);
    REQUIRE(detail::may_overlap_itself(a.x, a.nest()) == (std::ranges::adjacent_find(a.bytes) != a.bytes.end()));
  }
}

TEST_CASE("large interleaved operands are known not to overlap", "[plan]") {
  const auto overlap = [](const triple& shape, const triple& a_strides, const triple& b_strides,
                          std::int64_t distance) {
    detail::operand a = detail::make_operand(memory.data(), 1, shape, a_strides);
    detail::operand b = detail::make_operand(memory.data() + distance, 1, shape, b_strides);
    return detail::may_overlap(a, {shape, &a, 1, 1}, b, {shape, &b, 1, 1});
  };
  CHECK(!overlap({1, 1'000'000, 1000}, {0, 2000, 1}, {0, 2000, 1}, 1000));  // the two halves of a matrix
  CHECK(overlap({1, 1'000'000, 1000}, {0, 2000, 1}, {0, 2000, 1}, 999));
  CHECK(!overlap({500, 4000, 4000}, {48'000'000, 12'000, 3}, {48'000'000, 12'000, 3}, 1));  // two channels
  CHECK(!overlap({1, 1, 1'000'000'000}, {0, 0, 4}, {0, 0, 6}, 1));                          // even and odd
}
