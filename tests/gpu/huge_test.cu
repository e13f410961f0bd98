// Sizes around 2^31 and past 2^32. These need about 30 GB of GPU memory; leave them out with the filter "~[huge]".
#include <cstddef>
#include <cstdint>

#include "gpu/support.hpp"
#include "support/counting_allocator.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/where.hpp"

namespace {

constexpr tw::gpu device{};
constexpr std::int64_t two_31 = std::int64_t{1} << 31;

struct residue {
  TENWELD_HOST_DEVICE std::int64_t operator()(std::int64_t i) const { return i % 251; }
  TENWELD_HOST_DEVICE std::int64_t operator()(std::int64_t i, std::int64_t j) const { return (i + 3 * j) % 251; }
};

template <class A, class B>
std::int64_t mismatches(const A& a, const B& b) {
  return tw::item(tw::count_nonzero(a != b));
}

}  // namespace

TEST_CASE("where of bytes that are set at both ends", "[huge]") {
  const std::int64_t size = GENERATE(two_31 - 2, two_31, two_31 + 8, 2 * two_31 + 5);
  auto x = tw::zeros<std::uint8_t>({size}, device);
  test::counting_allocator scratch;
  CHECK(test::shape_of(tw::where(tw::on(x, tw::gpu{.allocator = &scratch}))) == test::longs{0, 1});
  CHECK(scratch.most_held < static_cast<std::size_t>(size / 7));  // about a bit an element
  tw::slice(x, 0) = 1;
  tw::slice(x, -1) = 9;
  CHECK_ELEMENTS(tw::where(x), {0, size - 1});
  CHECK_ELEMENTS(tw::where(tw::reshape(x, {1, -1})), {0, 0, 0, size - 1});
  CHECK_ELEMENTS(tw::boolean_mask(x, x), {1, 9});

  auto out = tw::zeros<std::int64_t>({3}, device);
  auto count = tw::empty<std::int64_t>({}, device);
  tw::flatnonzero_into(out, count, tw::flip(x, 0));
  CHECK_ELEMENTS(out, {0, size - 1, 0});
  CHECK(tw::item(count) == 2);
  CHECK(tw::item(tw::argmax(x)) == size - 1);
  CHECK(tw::item(tw::sum(x)) == 10);
}

TEST_CASE("dense indices from the largest tiles", "[huge]") {
  const auto x = tw::generate<std::uint8_t>({std::int64_t{251} << 20}, residue{}, device);
  const auto expected = tw::arange<std::int64_t>(251 << 20, device);
  auto found = tw::empty<std::int64_t>({250 << 20}, device);
  auto count = tw::empty<std::int64_t>({}, device);
  tw::flatnonzero_into(found, count, x);
  CHECK(tw::item(count) == found.size());
  CHECK(mismatches(tw::reshape(found, {-1, 250}),
                   tw::slice(tw::reshape(expected, {-1, 251}), tw::range{}, tw::range{1, 251})) == 0);
}

TEST_CASE("more than 2^32 results", "[huge]") {
  constexpr std::int64_t size = 2 * two_31 + 100'000'000;
  const auto x = tw::generate<std::uint8_t>({size}, residue{}, device);
  const auto picked = tw::boolean_mask(x, x);
  REQUIRE(picked.size() == size - (size + 250) / 251);
  CHECK(picked.size() > 2 * two_31);
  const auto whole_periods = tw::reshape(tw::slice(picked, tw::range{0, picked.size() / 250 * 250}), {-1, 250});
  CHECK(mismatches(whole_periods, tw::slice(x, tw::range{1, 251})) == 0);

  auto few = tw::zeros<std::uint8_t>({4}, device);
  auto count = tw::empty<std::int64_t>({}, device);
  tw::boolean_mask_into(tw::slice(few, tw::range{0, 3}), count, x, x);
  CHECK_ELEMENTS(few, {1, 2, 3, 0});
  CHECK(tw::item(count) == picked.size());
}

TEST_CASE("elementwise math, rows and reductions past 2^32 elements", "[huge]") {
  constexpr std::int64_t rows = 70'001;
  constexpr std::int64_t columns = 65'003;
  const auto x = tw::generate<std::uint8_t>({rows, columns}, residue{}, device);
  const auto turned = tw::eval(tw::transpose(x) + tw::slice(x, tw::range{}, 0));
  for (const std::int64_t j : {std::int64_t{0}, columns / 2, columns - 1}) {
    std::vector<std::uint8_t> expected;
    for (std::int64_t i = 0; i < rows; ++i) {
      expected.push_back(static_cast<std::uint8_t>(residue{}(i, j) + residue{}(i, 0)));
    }
    CHECK_ELEMENTS(tw::slice(turned, j), expected);
  }

  std::int64_t last_row = 0;
  std::int64_t last_column = 0;
  for (std::int64_t j = 0; j < columns; ++j) last_row += residue{}(rows - 1, j);
  for (std::int64_t i = 0; i < rows; ++i) last_column += residue{}(i, columns - 1);
  CHECK(tw::item(tw::slice(tw::sum(x, 1), -1)) == last_row);
  CHECK(tw::item(tw::slice(tw::sum(x, 0), -1)) == last_column);

  auto firsts = tw::zeros<std::int64_t>({rows, 1}, device);
  auto counts = tw::empty<std::int64_t>({rows}, device);
  tw::where_rows_into(firsts, counts, x);
  CHECK(tw::to_vector(counts) == tw::to_vector(tw::count_nonzero(x, 1)));
  CHECK(tw::item(tw::slice(firsts, 251 * 278, 0)) == 1);
}

TEST_CASE("a running sum past 2^31 elements", "[huge]") {
  const auto sums = tw::cumsum(tw::broadcast_to(tw::ones<std::uint8_t>({}, device), {two_31 + 9}), 0);
  CHECK(tw::item(tw::slice(sums, -1)) == two_31 + 9);
  CHECK(tw::item(tw::slice(sums, two_31 / 2)) == two_31 / 2 + 1);
  tw::trim(device);
}
