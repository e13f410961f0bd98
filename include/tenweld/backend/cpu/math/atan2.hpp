// atan2: the angle within the first octant, reflected into place.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/constants.hpp"
#include "tenweld/backend/cpu/math/polynomial.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// With C's special cases.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> atan2(const pack<T, L>& y, const pack<T, L>& x) {
  using P = pack<T, L>;
  constexpr T half_pi = constants<T>::half_pi[0];
  const auto is_steep = abs(y) > abs(x);
  const P rise = select(is_steep, abs(x), abs(y));
  const P run = select(is_steep, abs(y), abs(x));
  const P slope = select(rise == run, convert<T>(run > T{0}), rise / run);  // 0 / 0 is 0, and inf / inf is 1

  const P square = slope * slope;
  const P in_octant = fma(polynomial(square, coefficients<T>::atan) * square, slope, slope);
  const P in_quadrant = select(is_steep, half_pi - in_octant, in_octant);
  const auto points_left = copysign(P(T{1}), x) < T{0};
  return copysign(select(points_left, 2 * half_pi - in_quadrant, in_quadrant), y);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
