// NEON on 64-bit Arm.
#pragma once

#include "tenweld/backend/cpu/simd/vector.hpp"

#if defined(__aarch64__)

// Runs a floating-point instruction on whichever of the three arrangements a reg<T, N> has.
#define TENWELD_SIMD_NEON(pattern, ...)                                      \
  if constexpr (sizeof(T) == 8) asm(pattern(".2d") : __VA_ARGS__);           \
  if constexpr (sizeof(T) == 4 && N == 4) asm(pattern(".4s") : __VA_ARGS__); \
  if constexpr (sizeof(T) == 4 && N == 2) asm(pattern(".2s") : __VA_ARGS__);
#define TENWELD_SIMD_FSQRT(as) "fsqrt %0" as ", %0" as
#define TENWELD_SIMD_FDIV(as) "fdiv %0" as ", %0" as ", %1" as
#define TENWELD_SIMD_FMAX(as) "fmax %0" as ", %0" as ", %1" as
#define TENWELD_SIMD_FMIN(as) "fmin %0" as ", %0" as ", %1" as
#define TENWELD_SIMD_FMLA(as) "fmla %0" as ", %1" as ", %2" as

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

struct neon : portable {
  static constexpr const char* name = "neon";
  static constexpr bool has_fma = true;
  static constexpr bool has_limit = true;

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> opaque(const reg<T, N>& x) {
    typename reg<T, N>::vector value = *x;
    asm("" : "+w"(value));
    return reg<T, N>::load(&value);
  }

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> divide(const reg<T, N>& a, const reg<T, N>& b) {
    typename reg<T, N>::vector value = *a;
    TENWELD_SIMD_NEON(TENWELD_SIMD_FDIV, "+w"(value) : "w"(*b))
    return reg<T, N>::load(&value);
  }

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> sqrt(const reg<T, N>& x) {
    typename reg<T, N>::vector value = *x;
    TENWELD_SIMD_NEON(TENWELD_SIMD_FSQRT, "+w"(value))
    return reg<T, N>::load(&value);
  }

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> fma(const reg<T, N>& a, const reg<T, N>& b, const reg<T, N>& c) {
    typename reg<T, N>::vector sum = *c;
    TENWELD_SIMD_NEON(TENWELD_SIMD_FMLA, "+w"(sum) : "w"(*a), "w"(*b))
    return reg<T, N>::load(&sum);
  }

  template <side Side, class T, int N>
  TENWELD_INLINE static reg<T, N> limit(const reg<T, N>& x, const reg<T, N>& bound) {
    typename reg<T, N>::vector value = *x;
    if constexpr (Side == side::lower) {
      TENWELD_SIMD_NEON(TENWELD_SIMD_FMAX, "+w"(value) : "w"(*bound))
    } else {
      TENWELD_SIMD_NEON(TENWELD_SIMD_FMIN, "+w"(value) : "w"(*bound))
    }
    return reg<T, N>::load(&value);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd

#undef TENWELD_SIMD_FDIV
#undef TENWELD_SIMD_FMAX
#undef TENWELD_SIMD_FMIN
#undef TENWELD_SIMD_FMLA
#undef TENWELD_SIMD_FSQRT
#undef TENWELD_SIMD_NEON

#endif
