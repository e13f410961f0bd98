// pow(x, y) = e^(y log x). The exponential magnifies the error of its argument, so that is computed wide.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/constants.hpp"
#include "tenweld/backend/cpu/math/exp.hpp"
#include "tenweld/backend/cpu/math/exponent.hpp"
#include "tenweld/backend/cpu/math/log.hpp"
#include "tenweld/backend/cpu/math/polynomial.hpp"
#include "tenweld/backend/cpu/math/wide.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"
#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// `x` must be positive and finite.
template <std::floating_point T, class L>
TENWELD_INLINE wide<pack<T, L>> wide_log(const pack<T, L>& x) {
  using P = pack<T, L>;
  using known = constants<T>;
  const auto [fraction, exponent] = decompose(x);
  const wide<P> s = fraction / exact_sum(P(T{2}), fraction);
  const wide<P> square = s * s;
  const wide<P> series = exact_sum(P(known::two_thirds[0]), fma(polynomial(square.high, coefficients<T>::wide_log),
                                                                square.high, P(known::two_thirds[1])));
  const wide<P> log_fraction = wide<P>{s.high + s.high, s.low + s.low} + s * square * series;
  return wide<P>{exponent * known::ln2[0], exponent * known::ln2[1]} + log_fraction;
}

/// Errs so little before its last rounding that a power which is a float, such as 3^2, comes out exactly.
template <class P>
TENWELD_INLINE P wide_exp(const wide<P>& x) {
  using T = typename P::element;
  using known = constants<T>;
  const P high = limit_for_exp(x.high);
  const P low = select(high == x.high, x.low, P(T{0}));
  const P n = round_product(high, known::log2_e);
  const wide<P> r = exact_sum(fma(n, P(-known::ln2[0]), high), fma(n, P(-known::ln2[1]), low));
  const wide<P> linear = exact_sum(P(T{1}), r.high);
  const P rest = fma(polynomial(r.high, coefficients<T>::exp), r.high * r.high, fma(r.low, linear.high, linear.low));
  return scale(linear.high + rest, n);
}

/// With C's special cases.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> pow(const pack<T, L>& x, const pack<T, L>& y) {
  using P = pack<T, L>;
  constexpr T saturating = T{0x1p64};  // as good as infinite for every base, and even
  const P base = abs(x);
  const P power = at_most(at_least(y, -saturating), saturating);

  const wide<P> logarithm = wide_log(base);
  const wide<P> product = exact_product(power, with_log_specials(logarithm.high, base));
  const P magnitude = wide_exp(wide<P>{product.high, fma(power, logarithm.low, product.low)});

  const P whole = round(power);
  const P half = whole * T{0.5};
  const auto is_fractional = whole != power;
  const auto is_even = round(half) == half;
  const P result = select(is_fractional | is_even, magnitude, copysign(magnitude, x));
  const auto is_complex = is_fractional & (x < T{0}) & (base < infinity<T>);
  return select((x == T{1}) | (y == T{0}), P(T{1}), select(is_complex, P(not_a_number<T>), result));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
