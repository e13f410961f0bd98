// exp, expm1 and tanh: e^x = 2^n e^r, with n whole and |r| at most ln(2) / 2.
#pragma once

#include <concepts>

#include "tenweld/cpu/math/constants.hpp"
#include "tenweld/cpu/math/exponent.hpp"
#include "tenweld/cpu/math/polynomial.hpp"
#include "tenweld/cpu/simd/pack.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// x limited to the range of `scale`, which is far beyond where e^x overflows or vanishes.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> limit_for_exp(const pack<T, L>& x) {
  constexpr T reach = 2 * ieee<T>::bias / constants<T>::log2_e;
  return at_most(at_least(x, -reach), reach);
}

/// x - n ln(2)
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> reduce_by_ln2(const pack<T, L>& x, const pack<T, L>& n) {
  using P = pack<T, L>;
  return fma(n, P(-constants<T>::ln2[1]), fma(n, P(-constants<T>::ln2[0]), x));
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> exp_reduced(const pack<T, L>& r) {
  const pack<T, L> one = T{1};
  return fma(fma(polynomial(r, coefficients<T>::exp), r, one), r, one);
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> exp(const pack<T, L>& x) {
  const auto limited = limit_for_exp(x);
  const auto n = round_product(limited, constants<T>::log2_e);
  return scale(exp_reduced(reduce_by_ln2(limited, n)), n);
}

/// e^-|x|, in fewer instructions than `exp` needs. The activations find it by argument-dependent lookup.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> decay_of(const pack<T, L>& x) {
  const auto limited = at_least(x | T{-0.0}, lowest_scale_down<T> / constants<T>::log2_e);
  const auto n = round_product(limited, constants<T>::log2_e);
  return scale_down(exp_reduced(reduce_by_ln2(limited, n)), n);
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> expm1(const pack<T, L>& x) {
  using P = pack<T, L>;
  const P limited = at_most(at_least(x, T{-40}), T{ieee<T>::bias});  // the result is -1 or infinite beyond
  const P n = round_product(limited, constants<T>::log2_e);
  const P r = reduce_by_ln2(limited, n);
  const P offset = opaque(T{1} - power_of_two(-at_most(n, T{64})));
  return copysign(scale(fma(polynomial(r, coefficients<T>::exp), r * r, r) + offset, n), x);
}

/// tanh(x) = g / (g + 1), where g = (e^2x - 1) / 2.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> tanh(const pack<T, L>& x) {
  using P = pack<T, L>;
  using known = constants<T>;
  constexpr T anchor = ieee<T>::rounder + ieee<T>::bias;  // one sum then gives both n and 2^n
  const P size = at_most(abs(x), T{20});                  // the result rounds to 1 beyond
  const P anchored = fma(size, P(2 * known::log2_e), P(anchor));
  const P power = as_exponent<T>(bits_of(anchored));
  // ln(2) in one piece is enough: its error grows with n, but tanh flattens much faster.
  const P r = fma(opaque(anchored - anchor), P((known::ln2[0] + known::ln2[1]) / -2), size);
  const P reduced = fma(polynomial(r, coefficients<T>::tanh), r * r, r);
  const P growth = fma(reduced, power, fma(power, P(T{0.5}), P(T{-0.5})));
  return (growth / (growth + T{1})) | (x & T{-0.0});
}

/// Where tables fit in registers, a polynomial for each of 32 pieces needs no division and half of the delay.
template <class L>
  requires(L::isa::has_look_up && L::count == 16)
TENWELD_INLINE pack<float, L> tanh(const pack<float, L>& x) {
  using P = pack<float, L>;
  const P size = at_most(abs(x), 9.25F);  // the result rounds to 1 beyond
  const auto piece = (bits_of(size + tanh_pieces::shift) >> 20).value;
  const P offset = size - P(L::isa::look_up(tanh_pieces::centres, piece));
  const auto& terms = tanh_pieces::terms;
  const P own[] = {P(L::isa::look_up(terms[0], piece)), P(L::isa::look_up(terms[1], piece)),
                   P(L::isa::look_up(terms[2], piece)), P(L::isa::look_up(terms[3], piece)),
                   P(L::isa::look_up(terms[4], piece))};
  return partial_polynomial<0, 5>(offset, own) | (x & -0.0F);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
