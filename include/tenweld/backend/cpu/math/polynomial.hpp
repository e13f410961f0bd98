// Polynomials, unrolled by recursion, because g++ leaves a loop rolled at -O2.
#pragma once

#include <bit>
#include <concepts>
#include <cstddef>

#include "tenweld/backend/cpu/math/coefficients.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// x^Exponent, for a power of two. The optimiser shares the squarings.
template <std::size_t Exponent, class P>
TENWELD_INLINE P raised(const P& x) {
  if constexpr (Exponent == 1) {
    return x;
  } else {
    return raised<Exponent / 2>(x * x);
  }
}

/// The polynomial of terms[First, First + Count). Horner's rule takes the fewest instructions, but a long chain of them
/// leaves the CPU waiting, so a long polynomial is halved first, as in Estrin's scheme.
template <std::size_t First, std::size_t Count, class P, class Term>
TENWELD_INLINE P partial_polynomial(const P& x, const Term* terms) {
  if constexpr (Count == 1) {
    return terms[First];
  } else {
    constexpr std::size_t lower = Count <= 5 ? 1 : std::bit_floor(Count - 2);
    return fma(partial_polynomial<First + lower, Count - lower>(x, terms), raised<lower>(x),
               partial_polynomial<First, lower>(x, terms));
  }
}

/// terms[0] + terms[1] x + terms[2] x^2 + ...
template <std::floating_point T, class L, std::size_t N>
TENWELD_INLINE pack<T, L> polynomial(const pack<T, L>& x, const T (&terms)[N]) {
  return partial_polynomial<0, N>(x, terms);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
