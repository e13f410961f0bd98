#include "tenweld/base/float16.hpp"

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "support/catch.hpp"

using tenweld::bfloat16;
using tenweld::float16;

TEST_CASE("the 16-bit floats have CUDA's layouts", "[float16]") {
  STATIC_REQUIRE(sizeof(float16) == 2);
  STATIC_REQUIRE(!std::is_convertible_v<float, float16>);
  STATIC_REQUIRE(!std::is_convertible_v<bfloat16, float>);
  CHECK(float16(1.0F).bits() == 0x3c00);
  CHECK(float16(-65504.0F).bits() == 0xfbff);
  CHECK(float16(65520.0F).bits() == 0x7c00);
  CHECK(float16(0x1p-24F).bits() == 0x0001);
  CHECK(bfloat16(1.0F).bits() == 0x3f80);
  CHECK(bfloat16(std::numeric_limits<float>::max()).bits() == 0x7f80);
}

TEMPLATE_TEST_CASE("a 16-bit float survives float, and ties round to even", "[float16]", float16, bfloat16) {
  int wrong = 0;
  for (unsigned bits = 0; bits < 0x10000; ++bits) {
    const auto value = static_cast<float>(TestType::from_bits(static_cast<std::uint16_t>(bits)));
    const auto next = static_cast<float>(TestType::from_bits(static_cast<std::uint16_t>(bits + 1)));
    if (std::isnan(value) ? !std::isnan(static_cast<float>(TestType(value))) : TestType(value).bits() != bits) ++wrong;
    if (std::isfinite(value) && std::isfinite(next) && TestType(value / 2 + next / 2).bits() != bits + bits % 2) {
      ++wrong;
    }
  }
  CHECK(wrong == 0);
}
