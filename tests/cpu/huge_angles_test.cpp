#include "tenweld/base/os/huge_angles.hpp"

#include <cmath>
#include <limits>
#include <random>

#include "support/catch.hpp"
#include "support/long_math.hpp"

TEST_CASE("huge angles are reduced exactly", "[accuracy]") {
  const auto agrees = [](double x) {
    const auto is_close = [](long double own, long double known) {
      return std::abs(own - known) <= 3e-16L * std::abs(known);
    };
    return is_close(tenweld::detail::os::shifted_sine(x, 0), test::long_math::sin(x)) &&
           is_close(tenweld::detail::os::shifted_sine(x, 1), test::long_math::cos(x));
  };
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): it must repeat
  std::uniform_real_distribution<double> draw(1, 2);
  for (int exponent = 16; exponent < 1024; ++exponent) {
    const double x = std::ldexp(draw(random), exponent);
    CHECK((agrees(x) && agrees(-x)));
  }
  // Of all doubles, this one is the nearest to a multiple of pi/2.
  const double hardest = std::ldexp(6381956970095103.0, 797);
  CHECK(std::abs(tenweld::detail::os::shifted_sine(hardest, 1) / -4.687165924254628e-19 - 1) < 1e-15);
  CHECK(std::isnan(tenweld::detail::os::shifted_sine(std::numeric_limits<double>::infinity(), 0)));
}
