// Infinity and NaN. Under -ffast-math a compiler assumes that neither exists, so they are then hidden from it.
#pragma once

#include <concepts>

#include "tenweld/base/elements.hpp"

#if TENWELD_FAST_MATH && !defined(__CUDA_ARCH__)
#define TENWELD_HIDDEN_CONSTANT constinit
#else
#define TENWELD_HIDDEN_CONSTANT constexpr
#endif

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <std::floating_point T>
inline TENWELD_HIDDEN_CONSTANT T infinity = bit_cast<T>(infinity_bits<T>);
template <std::floating_point T>
inline TENWELD_HIDDEN_CONSTANT T not_a_number = bit_cast<T>(infinity_bits<T> | infinity_bits<T> >> 1);

template <class T>
TENWELD_GENERIC bool is_not_a_number(T x) {
  if constexpr (std::floating_point<T> && TENWELD_FAST_MATH) {
    return has_nan_bits(x);
  } else {
    return x != x;  // NOLINT(misc-redundant-expression)
  }
}

/// What to compare in place of a value that is not NaN. With -ffast-math, the processor takes denormals for zero.
template <class T>
TENWELD_GENERIC auto comparable(T x) {
  if constexpr (std::floating_point<T> && TENWELD_FAST_MATH) {
    using word = signed_of_size<sizeof(T)>;
    const auto bits = bit_cast<word>(x);
    return bits < 0 ? lowest<word> - bits : bits;
  } else {
    return x;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#undef TENWELD_HIDDEN_CONSTANT
