// Built with --use_fast_math, under which nvcc takes denormal floats for zero.
#include <cmath>
#include <cstdint>
#include <vector>

#include "support/dense.hpp"
#include "tenweld/ops/reduce/reduce.hpp"

namespace {

constexpr float tiny = 0x1p-140F;

using floats = std::vector<float>;

}  // namespace

TEST_CASE("arithmetic keeps denormals", "[fast_math]") {
  const auto x = test::make({tiny, -tiny});
  CHECK(test::evaluate_dense((x + x) * 3 / 2 - x) == floats{2 * tiny, -2 * tiny});
  CHECK(test::evaluate_dense(tw::sqrt(tw::abs(x))) == floats{0x1p-70F, 0x1p-70F});
  CHECK(test::evaluate_dense(tw::floor(x) + 2 * tw::ceil(x)) == floats{2, -1});
  CHECK(test::evaluate_dense(tw::sin(x)) == floats{tiny, -tiny});
}

TEST_CASE("comparisons and casts keep denormals", "[fast_math]") {
  const auto x = test::make({tiny, -tiny});
  CHECK(test::evaluate_dense((x > 0) + 2 * (x <= 0) + 4 * (x == 0) + 8 * tw::cast<bool>(x)) == test::longs{9, 10});
  CHECK(test::evaluate_dense(tw::cast<float>(tw::cast<double>(x) * 2)) == floats{2 * tiny, -2 * tiny});
}

TEST_CASE("reductions keep denormals", "[fast_math]") {
  const auto x = test::make({0.0F, tiny, 2 * tiny});
  CHECK_ELEMENTS(tw::max(x), {2 * tiny});
  CHECK_ELEMENTS(tw::sum(x), {3 * tiny});
}
