// exp, expm1, sigmoid and tanh: e^x = 2^n e^r, with |r| at most ln(2) / 2.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/math/constants.hpp"
#include "tenweld/backend/cpu/math/exponent.hpp"
#include "tenweld/backend/cpu/math/polynomial.hpp"
#include "tenweld/backend/cpu/simd/pack.hpp"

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

/// factor * 2^floor(exponent)
template <class P>
struct unscaled {
  P factor;
  P exponent;
};

/// e^x. The exponent is whole.
template <std::floating_point T, class L>
TENWELD_INLINE unscaled<pack<T, L>> unscaled_exp(const pack<T, L>& x) {
  const auto n = round_product(x, constants<T>::log2_e);
  return {exp_reduced(reduce_by_ln2(x, n)), n};
}

/// With a table, n steps by 1/32, which leaves a cubic. Such an instruction set's `scale` drops the fraction.
template <class L>
  requires(looks_up_floats<L> && L::isa::has_scale)
TENWELD_INLINE unscaled<pack<float, L>> unscaled_exp(const pack<float, L>& x) {
  using P = pack<float, L>;
  constexpr float anchor = ieee<float>::rounder / 32;
  const P anchored = fma(x, P(constants<float>::log2_e), P(anchor));
  const P n = opaque(anchored - anchor);
  const P power = look_up(exp_steps::powers, bits_of(anchored));
  const P shortfall = look_up(exp_steps::shortfalls, bits_of(anchored));
  const P r = fma(n, P(-constants<float>::ln2[0]), x) + fma(n, P(-constants<float>::ln2[1]), shortfall);
  constexpr float series[] = {1.0F, 1.0F / 2, 1.0F / 6};
  return {fma(polynomial(r, series), r * power, power), n};
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> exp(const pack<T, L>& x) {
  using P = pack<T, L>;
  if constexpr (L::isa::has_scale) {
    const auto parts = unscaled_exp(limit_for_exp(x));
    return scale(parts.factor, parts.exponent);
  } else {
    // Mostly every result is a normal number, and so needs no limits and one factor. Both ways give the same bits.
    constexpr T anchor = ieee<T>::rounder + ieee<T>::bias;
    const bool is_extreme = any_lane(abs(x) > (ieee<T>::bias - 2) / constants<T>::log2_e);
    P limited = x;
    if (is_extreme) [[unlikely]]
      limited = limit_for_exp(x);
    const P anchored = fma(limited, P(constants<T>::log2_e), P(anchor));
    const P n = opaque(anchored - anchor);
    const P factor = exp_reduced(reduce_by_ln2(limited, n));
    if (is_extreme) [[unlikely]]
      return scale(factor, n);
    return factor * as_exponent<T>(bits_of(anchored));
  }
}

/// e^-|x|, in fewer instructions than `exp` needs. The activations find it by argument-dependent lookup.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> decay_of(const pack<T, L>& x) {
  const auto parts = unscaled_exp(at_least(x | T{-0.0}, lowest_scale_down<T> / constants<T>::log2_e));
  return scale_down(parts.factor, parts.exponent);
}

/// sigmoid(n ln(2) + r) = 2^n / (2^n + e^-r). Every term is lifted, so that 2^n is never denormal.
/// It spares the general form's scaling, and takes that form's place by argument-dependent lookup.
template <std::floating_point T, class L>
  requires(!L::isa::has_scale)
TENWELD_INLINE pack<T, L> sigmoid_of(const pack<T, L>& x) {
  using P = pack<T, L>;
  using known = constants<T>;
  constexpr T lift = 0x1p64;                // the coefficients carry it too
  constexpr T offset = ieee<T>::bias + 64;  // from n to the exponent field of 2^n lifted
  constexpr T anchor = ieee<T>::rounder + offset;
  const P limited = at_most(at_least(x, -offset / known::log2_e), T{40});  // the result rounds to 0 or 1 beyond
  const P anchored = fma(limited, P(known::log2_e), P(anchor));
  const P power = as_exponent<T>(bits_of(anchored));
  const P r = reduce_by_ln2(limited, opaque(anchored - anchor));
  const P sum = opaque(power + lift);
  const P lost = opaque(power - opaque(sum - lift));  // by rounding the sum
  const P slope = fma(polynomial(r, coefficients<T>::sigmoid), r, P(-lift));
  return power / (fma(slope, r, lost) + sum);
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
template <looks_up_floats L>
TENWELD_INLINE pack<float, L> tanh(const pack<float, L>& x) {
  using P = pack<float, L>;
  const P size = at_most(abs(x), 9.25F);  // the result rounds to 1 beyond
  const auto piece = bits_of(size + tanh_pieces::shift) >> 20;
  const auto& terms = tanh_pieces::terms;
  const P own[] = {look_up(terms[0], piece), look_up(terms[1], piece), look_up(terms[2], piece),
                   look_up(terms[3], piece), look_up(terms[4], piece)};
  return partial_polynomial<0, 5>(size - look_up(tanh_pieces::centres, piece), own) | (x & -0.0F);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
