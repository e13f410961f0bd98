// Fused reductions over lines that lie side by side, in shapes that take several tiles, blocks and a ragged strip.
#include <atomic>
#include <cmath>
#include <cstdint>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/nn.hpp"

namespace {

/// Small whole numbers, whose sums are exact in any order.
auto whole_numbers(test::random_engine& random, const tw::shape_t<4>& shape, int threads) {
  auto x = tw::empty<float>(shape, tw::cpu{threads});
  for (std::int64_t i = 0; i < x.size(); ++i) x.data()[i] = static_cast<float>(1 + test::random_below(random, 15));
  return x;
}

/// [outer, rows, lines, piece], where a line is all rows of one piece.
tw::shape_t<4> random_shape(test::random_engine& random) {
  const std::int64_t rows = test::one_of(random, {2, 7, 8, 21, 257, 600});
  const std::int64_t piece = test::one_of(random, {1, 1, 1, 2, 3, 10, 20});
  const std::int64_t columns = test::one_of(random, {16, 17, 47, 257, rows < 100 ? 1029 : 130});
  return {test::one_of(random, {1, 2}), rows, (columns + piece - 1) / piece, piece};
}

}  // namespace

TEST_CASE("lines side by side each get their own totals, in place too", "[reduce]") {
  test::random_engine random(4);
  for (int round = 0; round < test::rounds(100); ++round) {
    const auto shape = random_shape(random);
    auto x = whole_numbers(random, shape, 1 + round % 3);
    const auto by_row = whole_numbers(random, {1, shape[1], 1, 1}, 1 + round % 3);
    CAPTURE(round, test::shape_of(x));
    const auto formula = [&](const auto& sum, const auto& most) { return (x - most) * by_row + 8 / sum; };
    const auto sum = tw::sum(x * by_row, {1, 3}, tw::keepdims);
    const auto most = tw::max(x + by_row, {1, 3}, tw::keepdims);
    const auto unfused = [&](const auto& totals) { return tw::reshape(totals, {shape[0], 1, shape[2], 1}); };
    const auto sums = tw::sum(x * by_row, {1, 3});
    const auto maxima = tw::max(x + by_row, {1, 3});
    const auto expected = tw::to_vector(formula(unfused(sums), unfused(maxima)));
    CHECK(test::difference(tw::to_vector(sum), tw::to_vector(sums)) == test::same);
    CHECK(test::difference(tw::to_vector(formula(sum, most)), expected) == test::same);
    x = formula(sum, most);
    CHECK(test::difference(tw::to_vector(x), expected) == test::same);
  }
}

TEST_CASE("a softmax across lines repeats on any number of threads", "[reduce][threads]") {
  test::random_engine random(5);
  for (int round = 0; round < test::rounds(30); ++round) {
    const auto shape = random_shape(random);
    auto one = whole_numbers(random, shape, 1);
    const auto x = tw::reshape(one, {shape[0], shape[1], shape[2] * shape[3]});
    CAPTURE(test::shape_of(x));
    const auto alone = tw::eval(tw::softmax(x, 1));
    const auto shared = tw::wrap(x.data(), x.shape(), tw::cpu{4});
    CHECK(test::difference(tw::to_vector(tw::softmax(shared, 1)), tw::to_vector(alone)) == test::same);
    const auto powers = tw::eval(tw::exp(x - 15));
    const auto sums = tw::sum(powers, 1);
    CHECK(tw::item(tw::max(tw::abs(alone * tw::expand_dims(sums, 1) / powers - 1))) < 5e-6);
  }
}

TEST_CASE("a long sum across lines does not drift", "[reduce][large]") {
  for (const float constant : {0.1F, 1000.1F, 0.7F}) {
    const auto x = tw::full<float>({1, 16000, 40}, constant, tw::cpu{});
    for (const float mean : tw::to_vector(tw::mean(x, 1, tw::keepdims))) REQUIRE(std::abs(mean / constant - 1) < 2e-6);
  }
}

TEST_CASE("a functor of totals sees only totals", "[reduce]") {
  std::atomic<int> strays = 0;
  const auto halve = [&strays](float total) {
    strays += total != 40 ? 1 : 0;
    return total / 2;
  };
  for (const std::int64_t lines : {1, 3, 17, 215}) {
    for (const int axis : {0, 1}) {
      const auto x = tw::ones<float>({axis == 0 ? 40 : lines, axis == 0 ? lines : 40}, tw::cpu{});
      const auto y = tw::eval(x * tw::map(halve, tw::sum(x, axis, tw::keepdims)));
      CHECK(tw::item(tw::count_nonzero(y != 20)) == 0);
    }
  }
  CHECK(strays == 0);
}

TEST_CASE("a softmax of totals is one of their values", "[reduce]") {
  const auto x = tw::ones<float>({4, 40}, tw::cpu{});
  const auto means = tw::mean(x, 1, tw::keepdims);
  CHECK(tw::to_vector(tw::softmax(means, 0)) == std::vector<float>(4, 0.25F));
  CHECK(tw::to_vector(x * tw::softmax(means, 0)) == std::vector<float>(160, 0.25F));
}
