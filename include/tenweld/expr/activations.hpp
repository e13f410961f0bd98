// Activation functions. X is a CPU pack or a GPU lane of float or double.
#pragma once

#include "tenweld/base/config.hpp"
#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// e^-|x|, which cannot overflow. CPU packs have a faster overload.
template <class X>
TENWELD_GENERIC X decay_of(const X& x) {
  return exp(-abs(x));
}

/// sigmoid(x) = scale * (1 - share). In this form the quotient's error counts only near zero, where the decay's is
/// halved; the plain quotient could pass 4 ULP with the GPU's `exp`.
template <class X>
struct logistic {
  X scale;
  X share;
};

template <class X>
TENWELD_GENERIC logistic<X> logistic_of(const X& x, const X& decay) {
  const X one = typename X::element{1};
  return {select(x < typename X::element{0}, decay, one), divide_moderate(decay, decay + one)};
}

/// x, or the lowest finite number in place of -infinity, whose product with zero would be NaN.
template <class X>
TENWELD_GENERIC X bounded_below(const X& x) {
  const X bound = X(lowest<typename X::element>);
  return select(x < bound, bound, x);
}

template <class X>
TENWELD_GENERIC X sigmoid_of(const X& x) {
  const logistic<X> parts = logistic_of(x, decay_of(x));
  return fma(-parts.scale, parts.share, parts.scale);
}

template <class X>
TENWELD_GENERIC X softplus_of(const X& x) {
  const X zero = typename X::element{0};
  return select(x > zero, x, zero) + log1p(decay_of(x));
}

template <class X>
TENWELD_GENERIC X silu_of(const X& x) {
  using T = typename X::element;
  // Far to the left e^x is denormal, and x would magnify its rounding. There it is lifted by a power of two whose
  // logarithm happens to be so nearly a short number that adding it to x is as good as exact.
  constexpr bool single = sizeof(T) == 4;
  constexpr T lift = static_cast<T>(single ? 0x1.62e43p+3 : 0x1.52417db067f38p+6);
  constexpr T drop = static_cast<T>(single ? 0x1p-16 : 0x1p-122);
  const auto is_far_left = x < X(static_cast<T>(single ? -80 : -700));

  const logistic<X> parts = logistic_of(x, decay_of(select(is_far_left, x + X(lift), x)));
  const X factor = bounded_below(x);
  const X product = fma(factor, parts.scale, -factor * parts.scale * parts.share);
  const X result = copysign(select(is_far_left, product * X(drop), product), x);
  return select(x > X(highest<T>), x, result);
}

template <class X>
TENWELD_GENERIC X gelu_of(const X& x) {
  using T = typename X::element;
  const X root_half = static_cast<T>(0.70710678118654752);
  return bounded_below(x) * X(T{0.5}) * (erf(x * root_half) + X(T{1}));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
