// Ops that are compiled with -ffast-math, against the same without it, in one program.
#include "fast_math.hpp"

#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <random>

#include "support/catch.hpp"

namespace {

bool is_close(float got, float expected) {
  constexpr float four_ulp = 4 * std::numeric_limits<float>::epsilon();
  return got == expected || (std::isnan(got) && std::isnan(expected)) ||
         (std::isfinite(expected) && std::abs(got - expected) <= four_ulp * std::abs(expected));
}

void check_agreement(const std::vector<float>& x) {
  const op_results fast = with_fast_math(x);
  for (const auto& [name, expected] : with_exact_math(x)) {
    const std::vector<float>& got = fast.at(name);
    std::size_t i = 0;
    while (i < got.size() && i < expected.size() && is_close(got[i], expected[i])) ++i;
    INFO(name << " of " << x[i % x.size()] << " and " << x[x.size() - 1 - i % x.size()] << " gave "
              << got[i % got.size()]);
    CHECK((i == got.size() && i == expected.size()));
  }
}

}  // namespace

TEST_CASE("-ffast-math does not change results", "[fast_math]") {
  std::mt19937 random(1);
  std::vector<float> x(20'000);
  for (float& value : x) {
    value = std::ldexp(std::uniform_real_distribution<float>(-1, 1)(random), static_cast<int>(random() % 24) - 17);
  }
  check_agreement(x);
}

TEST_CASE("-ffast-math estimates no quotient or root, even in packs that a double has made shorter", "[fast_math]") {
  std::vector<float> x(1000);
  std::iota(x.begin(), x.end(), 6.0F);
  const op_results fast = with_fast_math(x);
  const op_results exact = with_exact_math(x);
  for (const char* name : {"divide", "divide by a number", "divide in short packs", "sqrt", "sqrt in short packs"}) {
    INFO(name);
    CHECK((fast.at(name) == exact.at(name)));
  }
}

TEST_CASE("-ffast-math does not lose NaN or the infinities", "[fast_math]") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float> specials{1.5F, -3, 0, infinity, -infinity, std::nanf(""), 1e30F, 200, -200};
  std::vector<float> x;
  for (const float value : specials) x.insert(x.end(), specials.size(), value);
  for (std::size_t i = 0; i < specials.size(); ++i) x.insert(x.end(), specials.begin(), specials.end());
  check_agreement(x);
}

#if defined(__x86_64__)
TEST_CASE("-ffast-math tells denormals apart, in few lines as in many", "[fast_math]") {
  constexpr float least = std::numeric_limits<float>::denorm_min();
  std::vector<float> x;
  std::vector<float> expected;
  for (int pairs = 0; pairs < 24; pairs += 3) {
    x.insert(x.end(), {least, 2 * least, -2 * least, -least, -0.0F, 0.0F});
    expected.insert(expected.end(), {1, 1, 0});
    // A program that is linked with -ffast-math runs in this mode throughout.
    constexpr unsigned denormals_are_zero = 0x8040;
    const unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | denormals_are_zero);
    const op_results results = with_fast_math(x);
    __builtin_ia32_ldmxcsr(mode);
    CHECK(results.at("argmax of pairs") == expected);
  }
}
#endif
