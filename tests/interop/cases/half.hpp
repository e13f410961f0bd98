#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/interop/half.hpp"
#include "tenweld/interop/span.hpp"

TEMPLATE_TEST_CASE("every value means the same to CUDA", "[half]", tw::float16, tw::bfloat16) {
  int differences = 0;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const auto ours = TestType::from_bits(static_cast<std::uint16_t>(bits));
    const auto value = static_cast<float>(tw::to_cuda(ours));
    const bool agrees = std::isnan(value) ? std::isnan(static_cast<float>(ours)) : value == static_cast<float>(ours);
    differences += agrees && tw::from_cuda(tw::to_cuda(ours)).bits() == bits ? 0 : 1;
  }
  CHECK(differences == 0);
}

TEST_CASE("each form of wrap takes CUDA's 16-bit floats", "[half]") {
  std::vector<__half> halves{__float2half(1.5F), __float2half(-2.0F)};
  const tw::view<tw::float16, 1> reversed = tw::wrap(&halves[1], {2}, {-1}, tw::cpu{});
  CHECK(static_cast<float>(reversed(1)) == 1.5F);
  CHECK(tw::to_cuda(tw::wrap(halves.data(), {2}, tw::cpu{}).data()) == halves.data());
  CHECK(tw::wrap(halves, {1, 2}).data() == tw::from_cuda(halves.data()));

  const __nv_bfloat16 brain = __float2bfloat16(3.0F);
  const tw::view<const tw::bfloat16, 1> one = tw::wrap(&brain, tw::shape_t<1>{1}, {1}, tw::cpu{});
  CHECK(static_cast<float>(one(0)) == 3.0F);
}
