// The exponent field of a float: whole numbers in and out of it, with no conversion instruction.
#pragma once

#include <concepts>
#include <limits>
#include <numbers>

#include "tenweld/backend/cpu/simd/pack.hpp"
#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

template <std::floating_point T>
struct ieee {
  using bits = unsigned_of_size<sizeof(T)>;
  static constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  static constexpr T smallest_normal = (std::numeric_limits<T>::min)();
  static constexpr T whole_from = bits{1} << fraction_bits;  // from this size on there is no fraction
  static constexpr T rounder = whole_from * T{1.5};  // adding it leaves the nearest whole number in the low bits
};

template <std::floating_point T, class L>
TENWELD_INLINE auto bits_of(const pack<T, L>& x) {
  return reinterpret<typename ieee<T>::bits>(x);
}

/// The float that has the low bits of `field` as its sign and biased exponent, and no fraction.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> as_exponent(const pack<typename ieee<T>::bits, L>& field) {
  return reinterpret<T>(field << ieee<T>::fraction_bits);
}

/// The whole number nearest to x * factor, which must be under a quarter of `whole_from`.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> round_product(const pack<T, L>& x, T factor) {
  using P = pack<T, L>;
  return opaque(fma(x, P(factor), P(ieee<T>::rounder)) - ieee<T>::rounder);
}

/// 2^n for a whole n in (-bias, bias], and zero for n = -bias.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> power_of_two(const pack<T, L>& n) {
  return as_exponent<T>(bits_of(n + (ieee<T>::rounder + ieee<T>::bias)));
}

/// x * 2^n for a whole n in [-2 bias, 2 bias], overflowing and underflowing as a product does.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> scale(const pack<T, L>& x, const pack<T, L>& n) {
  if constexpr (L::isa::has_scale) {
    return pack<T, L>(L::isa::scale(x.value, n.value));
  } else {
    // 2^n may not be a normal number, but its two halves are.
    const auto both = bits_of(n + (ieee<T>::rounder + 2 * ieee<T>::bias));
    const auto half = both >> 1;
    return x * as_exponent<T>(half) * as_exponent<T>(both - half);
  }
}

template <std::floating_point T>
inline constexpr T lowest_scale_down = -(ieee<T>::bias + 64);

/// A cheaper `scale`, for x near 1 and n in [lowest_scale_down, 0].
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> scale_down(const pack<T, L>& x, const pack<T, L>& n) {
  if constexpr (L::isa::has_scale) {
    return scale(x, n);
  } else {
    return x * as_exponent<T>(bits_of(n + (ieee<T>::rounder - lowest_scale_down<T>))) * T{0x1p-64};
  }
}

/// (1 + fraction) * 2^exponent, with 1 + fraction in [sqrt(1/2), sqrt(2)).
template <class P>
struct decomposed {
  P fraction;
  P exponent;
};

/// `x` must be positive, finite and normal.
template <std::floating_point T, class L>
TENWELD_INLINE decomposed<pack<T, L>> decompose_normal(const pack<T, L>& x) {
  using bits = typename ieee<T>::bits;
  constexpr auto least = bit_cast<bits>(std::numbers::sqrt2_v<T> / 2);
  constexpr bits fraction_mask = (bits{1} << ieee<T>::fraction_bits) - 1;
  const auto carried = bits_of(x) + (bit_cast<bits>(T{1}) - least);  // the exponent now steps at sqrt(2)
  const auto biased = reinterpret<T>(carried >> ieee<T>::fraction_bits) | ieee<T>::whole_from;
  return {opaque(reinterpret<T>((carried & fraction_mask) + least) - T{1}),
          opaque(biased - (ieee<T>::whole_from + ieee<T>::bias))};
}

/// `x` must be positive and finite.
template <std::floating_point T, class L>
TENWELD_INLINE decomposed<pack<T, L>> decompose(const pack<T, L>& x) {
  using P = pack<T, L>;
  const auto denormal = x < ieee<T>::smallest_normal;
  const decomposed<P> parts = decompose_normal(select(denormal, x * ieee<T>::whole_from, x));
  return {parts.fraction, select(denormal, parts.exponent - T{ieee<T>::fraction_bits}, parts.exponent)};
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
