// Arithmetic in about twice the precision, for the few steps where a rounding error would be magnified.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/exponent.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// high + low, where low is much the smaller.
template <class P>
struct wide {
  P high;
  P low;
};

/// `a` must be the larger in magnitude, or a multiple of b's last place, as zero is.
template <std::floating_point T, class L>
TENWELD_INLINE wide<pack<T, L>> exact_sum(const pack<T, L>& a, const pack<T, L>& b) {
  const auto sum = opaque(a + b);
  return {sum, opaque(b - opaque(sum - a))};
}

/// Two parts of half the bits each, whose products are exact.
template <std::floating_point T, class L>
TENWELD_INLINE wide<pack<T, L>> split(const pack<T, L>& x) {
  constexpr auto last_place = typename ieee<T>::bits{1} << (ieee<T>::fraction_bits / 2 + 1);
  const auto high = reinterpret<T>((bits_of(x) + last_place / 2) & ~(last_place - 1));
  return {high, x - high};
}

/// a * b + c with the product unrounded, also on CPUs without `fma`. Rounds once if the terms nearly cancel.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> cancelling_fma(const pack<T, L>& a, const pack<T, L>& b, const pack<T, L>& c) {
  if constexpr (L::isa::has_fma) {
    return fma(a, b, c);
  } else {
    const auto x = split(a);
    const auto y = split(b);
    const auto product = a * b;
    const auto error = fma(x.low, y.low, fma(x.low, y.high, fma(x.high, y.low, fma(x.high, y.high, -product))));
    return opaque(product + c) + error;
  }
}

template <std::floating_point T, class L>
TENWELD_INLINE wide<pack<T, L>> exact_product(const pack<T, L>& a, const pack<T, L>& b) {
  const auto product = a * b;
  return {product, cancelling_fma(a, b, -product)};
}

template <class P>
TENWELD_INLINE wide<P> operator*(const wide<P>& a, const wide<P>& b) {
  const wide<P> product = exact_product(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

/// `a` must be the larger in magnitude, or zero.
template <class P>
TENWELD_INLINE wide<P> operator+(const wide<P>& a, const wide<P>& b) {
  const wide<P> sum = exact_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

template <class P>
TENWELD_INLINE wide<P> operator/(const P& a, const wide<P>& b) {
  const P reciprocal = typename P::element{1} / b.high;
  const P quotient = a * reciprocal;
  return {quotient, -reciprocal * fma(quotient, b.low, cancelling_fma(quotient, b.high, -a))};
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
