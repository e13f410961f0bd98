// The error function: a polynomial up to 1, and 1 - erfc beyond, whose fourth root is smooth enough for another.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/constants.hpp"
#include "tenweld/backend/cpu/math/polynomial.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> erf(const pack<T, L>& x) {
  using P = pack<T, L>;
  const P size = at_most(abs(x), per_type<T>(4, 6));  // the result rounds to 1 beyond
  const P inner = fma(polynomial(size * size, coefficients<T>::erf), size, size);
  const P root_erfc = raised<2>(polynomial(size - T{1}, coefficients<T>::erfc));
  const P outer = fma(-root_erfc, root_erfc, P(T{1}));
  return copysign(select(size < T{1}, inner, outer), x);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
