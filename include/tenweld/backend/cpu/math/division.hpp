// Quotients and remainders.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/exponent.hpp"
#include "tenweld/backend/cpu/math/slow_path.hpp"
#include "tenweld/backend/cpu/math/wide.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"
#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// a / b, where b is in [1, 4] or NaN. The GPU has a shortcut for these; a CPU's divider works beside its multipliers.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> divide_moderate(const pack<T, L>& a, const pack<T, L>& b) {
  return a / b;
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> rsqrt(const pack<T, L>& x) {
  return T{1} / sqrt(x);
}

/// Exact, and with C's special cases.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> fmod(const pack<T, L>& a, const pack<T, L>& b) {
  using P = pack<T, L>;
  const P dividend = abs(a);
  const P divisor = abs(b);
  const P quotient = round(dividend / divisor);  // right, or one too many
  const P nearest = cancelling_fma(-quotient, divisor, dividend);
  const P remainder = select(nearest < T{0}, nearest + divisor, nearest);
  const P fast = copysign(select(dividend < divisor, dividend, remainder), a);

  const auto is_extreme = (quotient >= ieee<T>::whole_from) | (dividend > highest<T> / 4);
  return with_slow_path(fast, is_extreme, [](double x, double y) { return __builtin_fmod(x, y); }, a, b);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
