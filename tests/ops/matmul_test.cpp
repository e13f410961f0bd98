#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "support/counting_allocator.hpp"
#include "support/matmul_cases.hpp"

namespace {

using test::longs;
using tw::range;

/// 0, 1, 2, ... with this shape.
template <class... Extents>
auto ramp(Extents... extents) {
  return tw::reshape(tw::arange<float>((std::int64_t{1} * ... * extents), test::device{}), {extents...});
}

}  // namespace

TEMPLATE_TEST_CASE("matmul equals the reference with any strides", "[matmul]", tw::float16, tw::bfloat16, float,
                   double) {
  test::random_engine random(sizeof(TestType));
  for (int round = 0; round < test::rounds(120); ++round) {
    const test::matmul_trial<TestType> trial(random, test::random_matmul(random, 6'000'000));
    for (const tw::gemm_precision precision : trial.precisions()) CHECK(trial.run(precision) == test::same);
  }
}

TEST_CASE("matmul has NumPy's shapes", "[matmul]") {
  CHECK_ELEMENTS(tw::matmul(ramp(2, 3), ramp(3, 2)), {10, 13, 28, 40});
  CHECK_ELEMENTS(tw::matmul(ramp(3), ramp(3, 2)), {10, 13});
  CHECK_ELEMENTS(tw::matmul(ramp(2, 3), ramp(3)), {5, 14});
  CHECK(tw::item(tw::matmul(ramp(3), ramp(3))) == 5);
  CHECK_ELEMENTS(tw::matmul(ramp(2), ramp(2, 2, 3)), {3, 4, 5, 9, 10, 11});
  CHECK_ELEMENTS(tw::matmul(ramp(2, 1, 2), ramp(2)), {1, 3});
  CHECK(test::shape_of(tw::matmul(ramp(2), ramp(5, 2, 3))) == longs{5, 3});
  CHECK(test::shape_of(tw::matmul(ramp(5, 4, 2), ramp(2))) == longs{5, 4});
  CHECK(test::shape_of(tw::matmul(ramp(7, 1, 4, 2), ramp(5, 2, 3))) == longs{7, 5, 4, 3});
}

// No two neighbouring batch axes can be merged.
TEST_CASE("matmul broadcasts six batch axes", "[matmul]") {
  const auto a = ramp(2, 1, 2, 1, 2, 1, 3, 2);
  const auto b = ramp(1, 2, 1, 2, 1, 2, 2, 5);
  const auto term = [&](int k) {
    const range all{};
    return tw::slice(a, all, all, all, all, all, all, all, range{k, k + 1}) *
           tw::slice(b, all, all, all, all, all, all, range{k, k + 1});
  };
  CHECK_ELEMENTS(tw::matmul(a, b), tw::to_vector(term(0) + term(1)));
}

TEST_CASE("matmul of nothing is empty or zero", "[matmul]") {
  CHECK_ELEMENTS(tw::matmul(ramp(2, 0), ramp(0, 2)), {0, 0, 0, 0});
  CHECK(test::shape_of(tw::eval(tw::matmul(ramp(0, 3), ramp(3, 2)))) == longs{0, 2});
  CHECK(test::shape_of(tw::eval(tw::matmul(ramp(0, 2, 3), ramp(1, 3, 2)))) == longs{0, 2, 2});
}

TEST_CASE("matmul names shapes that do not fit", "[matmul]") {
  CHECK_FAILS(tw::shape_error, "has rows of 3, but b [2, 3] has columns of 2", tw::matmul(ramp(2, 3), ramp(2, 3)));
  CHECK_FAILS(tw::shape_error, "has rows of 1", tw::matmul(ramp(1), ramp(3)));
  CHECK_FAILS(tw::shape_error, "do not broadcast", tw::matmul(ramp(2, 1, 1), ramp(3, 1, 1)));
}

TEST_CASE("math after matmul is fused, and a transposed view is read in place", "[matmul]") {
  test::counting_allocator memory;
  const test::device counted{.allocator = &memory};
  const auto x = tw::ones<float>({2, 1000, 16}, counted);
  const auto w = tw::full<float>({1200, 16}, 2, counted);
  const auto bias = tw::arange<float>(1200, counted);
  auto y = tw::ones<float>({2, 1000, 1200}, counted);
  const std::size_t before = memory.most_held = memory.held;
  y += tw::matmul(x, tw::transpose(w)) * bias;
  CHECK(memory.most_held - before < static_cast<std::size_t>(y.size()) * sizeof(float) / 2);
  CHECK_ELEMENTS(tw::slice(y, 1, 999, range{1197, 1200}), {1 + 32 * 1197, 1 + 32 * 1198, 1 + 32 * 1199});
  CHECK_ELEMENTS(tw::slice(y, 0, range{0, 2}, 3), {97, 97});
}

TEST_CASE("matmul reads its operands before it overwrites them, and takes expressions", "[matmul]") {
  auto x = tw::eval(ramp(2, 2));
  x = tw::matmul(x, x);
  CHECK_ELEMENTS(x, {2, 3, 6, 11});
  CHECK_ELEMENTS(tw::matmul(tw::matmul(x, ramp(2, 2)), ramp(2)), {11, 39});
  CHECK_ELEMENTS(tw::transpose(tw::matmul(x, ramp(2, 2))), {6, 22, 11, 39});
}

TEST_CASE("a NaN or an infinity reaches only its own row and column of a product", "[matmul]") {
  for (const std::int64_t m : {2, 70}) {
    auto a = tw::ones<float>({m, 44}, test::device{});
    auto b = tw::ones<float>({44, 36}, test::device{});
    tw::slice(a, m - 1, 43) = std::numeric_limits<float>::quiet_NaN();
    tw::slice(b, 43, 35) = std::numeric_limits<float>::infinity();
    std::vector<float> expected(static_cast<std::size_t>(m) * 36, 44);
    for (std::size_t i = 35; i < expected.size(); i += 36) expected[i] = std::numeric_limits<float>::infinity();
    for (std::size_t i = expected.size() - 36; i < expected.size(); ++i)
      expected[i] = std::numeric_limits<float>::quiet_NaN();
    CHECK_ELEMENTS(tw::matmul(a, b), expected);
  }
}

TEST_CASE("a long product loses little", "[matmul]") {
  const auto tenths = tw::full<float>({200'000, 8}, 0.1F, test::device{});
  for (const std::int64_t m : {1, 8}) {
    const auto sums = tw::to_vector(tw::matmul(tw::ones<float>({m, 200'000}, test::device{}), tenths));
    CHECK(std::abs(sums.back() - 20'000) < 2);  // one chain of additions is 40 off
  }
}

TEST_CASE("an exact product keeps float's digits, and its bits repeat", "[matmul]") {
  test::random_engine random(5);
  for (const std::int64_t m : {1, 150}) {
    constexpr std::int64_t side = 600;
    std::vector<float> values(side * side);
    for (float& value : values) value = static_cast<float>(random() >> 40) * 0x1p-24F;
    const auto b = tw::reshape(test::upload(values), {side, side});
    const auto a = tw::slice(b, range{0, m});
    const std::vector<float> got = tw::to_vector(tw::matmul(a, b));
    double worst = 0;
    for (std::size_t j = 0; j < side; ++j) {
      double sum = 0;
      for (std::size_t k = 0; k < side; ++k) sum += double{values[k]} * double{values[k * side + j]};
      worst = std::fmax(worst, std::abs(got[j] - sum) / sum);
    }
    CHECK(worst < 3e-6);
#if defined(TENWELD_TEST_ON_GPU)
    const test::device other{};
#else
    const test::device other{.threads = 7};
#endif
    CHECK_ELEMENTS(tw::matmul(tw::on(a, other), tw::on(b, other)), got);
  }
}
