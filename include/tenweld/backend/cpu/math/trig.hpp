// sin, cos and tan: x = n pi/2 + r, with n whole and |r| about pi/4 at most.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/constants.hpp"
#include "tenweld/backend/cpu/math/exponent.hpp"
#include "tenweld/backend/cpu/math/polynomial.hpp"
#include "tenweld/backend/cpu/math/slow_path.hpp"
#include "tenweld/backend/cpu/math/wide.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"
#include "tenweld/base/os/huge_angles.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// Where three parts of pi/2 no longer give r accurately.
template <std::floating_point T, class L>
TENWELD_INLINE pack<bool, L> is_huge_angle(const pack<T, L>& x) {
  return abs(x) > per_type<T>(0x1p16F, 0x1p40);
}

/// x - n pi/2, rounded once however much cancels.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> reduce_by_half_pi(const pack<T, L>& x, const pack<T, L>& n) {
  using P = pack<T, L>;
  constexpr const T* half_pi = constants<T>::half_pi;
  const P first = cancelling_fma(n, P(-half_pi[0]), x);  // exact
  const P second = opaque(first - n * half_pi[1]);
  const P lost = cancelling_fma(n, P(-half_pi[1]), opaque(first - second));
  return second + fma(n, P(-half_pi[2]), lost);
}

/// The sign bit, set where the whole number n has the binary digit 2^Digit.
template <int Digit, std::floating_point T, class L>
TENWELD_INLINE pack<T, L> digit_as_sign(const pack<T, L>& n) {
  return reinterpret<T>(bits_of(n + ieee<T>::rounder) << (int{sizeof(T)} * 8 - 1 - Digit)) & T{-0.0};
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<bool, L> is_odd(const pack<T, L>& n) {
  return (digit_as_sign<0>(n) | T{1}) < T{0};
}

/// sin(n pi/2 + r)
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> sin_in_quadrant(const pack<T, L>& n, const pack<T, L>& r) {
  using P = pack<T, L>;
  const P square = r * r;
  const P sine = fma(polynomial(square, coefficients<T>::sin) * square, r, r);
  const P cosine = fma(polynomial(square, coefficients<T>::cos), square, P(T{1}));
  return select(is_odd(n), cosine, sine) ^ digit_as_sign<1>(n);
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> sin(const pack<T, L>& x) {
  const auto n = round_product(abs(x), constants<T>::two_over_pi);
  const auto fast = sin_in_quadrant(n, reduce_by_half_pi(abs(x), n)) ^ (x & T{-0.0});
  return with_slow_path(fast, is_huge_angle(x), &os::huge_sin, x);
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> cos(const pack<T, L>& x) {
  const auto n = round_product(x, constants<T>::two_over_pi);
  const auto fast = sin_in_quadrant(opaque(n + T{1}), reduce_by_half_pi(x, n));
  return with_slow_path(fast, is_huge_angle(x), &os::huge_cos, x);
}

/// Built on r cot(r), whose series converges much faster than the tangent's.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> tan(const pack<T, L>& x) {
  using P = pack<T, L>;
  const P n = round_product(abs(x), constants<T>::two_over_pi);
  const P r = reduce_by_half_pi(abs(x), n);
  const P square = r * r;
  const P r_cot = fma(polynomial(square, coefficients<T>::cot), square, P(T{1}));
  const auto odd = is_odd(n);
  const P fast = (select(odd, -r_cot, r) / select(odd, r, r_cot)) ^ (x & T{-0.0});
  return with_slow_path(fast, is_huge_angle(x), &os::huge_tan, x);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
