// Lazy reads at indices.
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/math.hpp"
#include "tenweld/ops/elementwise/gather.hpp"

namespace {

constexpr test::device device{};

auto two_rows() { return tw::reshape(test::make<float>({1, 2, 3, 4, 5, 6}), {2, 3}); }

}  // namespace

TEMPLATE_TEST_CASE("gather on random layouts", "[gather]", bool, tw::float16, float, std::int64_t) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(60); ++round) {
    const auto shape = test::random_shape<3>(random, 3000);
    const auto axis = static_cast<std::size_t>(round % 3);
    const std::int64_t extent = shape[axis];
    const test::random_view<TestType, 3> x(random, shape, std::same_as<TestType, bool> ? 2 : 100);
    const test::random_view<int, 2> indices(random, test::random_shape<2>(random, 200), 2 * extent);
    INFO(describe(x.place) << " at " << describe(indices.place) << " on axis " << axis);

    const std::int64_t inner = axis == 0 ? shape[1] * shape[2] : axis == 1 ? shape[2] : 1;
    std::vector<TestType> expected;
    for (std::int64_t outer = 0; outer < std::ssize(x.values); outer += extent * inner) {
      for (const int index : indices.values) {
        const auto first = x.values.begin() + outer + index % extent * inner;
        expected.insert(expected.end(), first, first + inner);
      }
    }
    REQUIRE(test::difference(tw::to_vector(tw::gather(x.view, indices.view - static_cast<int>(extent), axis)),
                             expected) == test::same);
  }
}

TEST_CASE("gather is lazy, and fuses with what is around and inside it", "[gather]") {
  const auto x = two_rows();
  auto indices = test::make({0, 0});
  const auto e = tw::gather(x * tw::slice(x, 0), indices, 1) + 1;
  tw::assign(indices, test::make({2, 1}));
  CHECK_ELEMENTS(e, {10, 5, 19, 11});
  CHECK_ELEMENTS(tw::slice(tw::transpose(e), -1), {5, 11});
  CHECK_ELEMENTS(tw::gather(tw::gather(x, indices, 1), test::make({1, 7}), 0, tw::fill{-1}), {6, 5, -1, -1});
}

TEST_CASE("gather into its own operand", "[gather]") {
  auto x = test::make<float>({10, 20, 30, 40});
  x = tw::gather(x, test::make({3, 0, 1, 2}), 0);
  CHECK_ELEMENTS(x, {40, 10, 20, 30});
  tw::slice(x, tw::range{2, 4}) = tw::gather(x, test::make({3, 2}), 0);
  CHECK_ELEMENTS(x, {40, 10, 30, 20});
}

TEST_CASE("an index out of range throws, or gives the fill", "[gather]") {
  const auto x = two_rows();
  const auto lowest = std::numeric_limits<std::int64_t>::min();
  CHECK_FAILS(tw::index_error, "gather: index 3 is out of range for an extent of 3",
              tw::to_vector(tw::gather(x, test::make({0, 3}), 1)));
  CHECK_FAILS(tw::index_error, "index -4", tw::to_vector(tw::gather(x, test::make({-4}), 1)));
  CHECK_ELEMENTS(tw::gather(x, test::make<std::int64_t>({lowest, -1, std::int64_t{1} << 40}), 1, tw::fill{0.5}),
                 {0.5, 3, 0.5, 0.5, 6, 0.5});
  CHECK_ELEMENTS(tw::gather(tw::empty<float>({0}, device), test::make({0}), 0, tw::fill{9}), {9});
  CHECK_FAILS(tw::shape_error, "axis 2", tw::gather(x, test::make({0}), 2));
}

TEST_CASE("take_along_axis", "[gather]") {
  const auto x = two_rows();
  const auto indices = test::make({1, 0, -1, 0});
  CHECK_ELEMENTS(tw::take_along_axis(x, tw::reshape(indices, {2, 2}), 1), {2, 1, 6, 4});
  CHECK_ELEMENTS(tw::take_along_axis(x, tw::reshape(indices, {4, 1}), 0), {4, 5, 6, 1, 2, 3, 4, 5, 6, 1, 2, 3});
  CHECK_FAILS(tw::shape_error, "[2, 3] and the indices [2, 2]",
              tw::take_along_axis(x, tw::reshape(indices, {2, 2}), 0));
}

TEST_CASE("the spare lanes at the edge of a tile hold no stray index", "[gather]") {
  const auto indices = tw::full<int>({17, 17}, 101, device);
  CHECK_ELEMENTS(tw::gather(test::make({1.0F, 2.0F}), tw::transpose(indices) - 100, 0), std::vector<float>(289, 2));
}

#if !defined(TENWELD_TEST_ON_GPU)
TEST_CASE("gather copies rows of any width in batches, on any number of threads", "[gather]") {
  constexpr std::int64_t batches = 3;
  constexpr std::int64_t rows = 11;
  for (const std::int64_t width : {4, 5, 8, 31, 32, 33, 600}) {
    for (const std::int64_t count : {std::int64_t{2}, std::int64_t{33}, 400'000 / width}) {
      const tw::cpu threads{.threads = count > 33 ? 5 : 1};
      const auto x =
          tw::eval(tw::reshape(tw::eval(tw::arange<int>(batches * rows * width, threads)), {batches, rows, width}));
      const auto indices = tw::eval(tw::arange<int>(count, threads) * 7 % rows);
      const std::vector<int> found = tw::to_vector(tw::gather(x, indices, 1));
      std::vector<int> expected;
      for (std::int64_t i = 0; i < batches * count; ++i) {
        const std::int64_t row = i / count * rows + i % count * 7 % rows;
        for (std::int64_t k = 0; k < width; ++k) expected.push_back(static_cast<int>(row * width + k));
      }
      CAPTURE(width, count);
      CHECK((found == expected));
    }
  }
}
#endif
