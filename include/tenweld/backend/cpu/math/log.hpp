// log, log2 and log1p: log(1 + f) = 2 atanh(s), where s = f / (2 + f) is small.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/constants.hpp"
#include "tenweld/backend/cpu/math/exponent.hpp"
#include "tenweld/backend/cpu/math/polynomial.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"
#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// log(1 + f), for the fraction of a `decomposed`.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> log1p_reduced(const pack<T, L>& f) {
  const auto s = f / (f + T{2});
  const auto square = s * s;
  // 2s = f - sf, which leaves the rounding errors in the smaller term.
  return fma(s, fma(polynomial(square, coefficients<T>::log), square, -f), f);
}

template <class P>
TENWELD_INLINE P log_of_parts(const decomposed<P>& x) {
  using known = constants<typename P::element>;
  return fma(x.exponent, P(known::ln2[0]), fma(x.exponent, P(known::ln2[1]), log1p_reduced(x.fraction)));
}

/// `ordinary` where x is positive and finite, and the logarithm of x elsewhere.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> with_log_specials(const pack<T, L>& ordinary, const pack<T, L>& x) {
  using P = pack<T, L>;
  const P outside = select(x == T{0}, P(-infinity<T>), P(not_a_number<T>));
  return select(x > T{0}, select(x < infinity<T>, ordinary, x), outside);
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> log(const pack<T, L>& x) {
  return with_log_specials(log_of_parts(decompose(x)), x);
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> log2(const pack<T, L>& x) {
  const auto parts = decompose(x);
  return with_log_specials(fma(log1p_reduced(parts.fraction), pack<T, L>(constants<T>::log2_e), parts.exponent), x);
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> log1p(const pack<T, L>& x) {
  const auto sum = opaque(x + T{1});
  const auto lost = x - opaque(sum - T{1});
  auto parts = decompose_normal(sum);
  parts.fraction = fma(lost, power_of_two(-at_most(parts.exponent, T{ieee<T>::bias})), parts.fraction);
  return with_log_specials(copysign(log_of_parts(parts), x), sum);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
