// What blocks of sums of products need. The first argument picks the instruction set.
#pragma once

#include "tenweld/backend/cpu/simd/neon.hpp"
#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/backend/cpu/simd/x86.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

constexpr int register_count([[maybe_unused]] int vector_bytes) {
#if defined(__aarch64__)
  return 32;
#else
  return vector_bytes == 64 ? 32 : 16;
#endif
}

/// `sum += a * b`, rounded once where the instruction set has `fma` and twice elsewhere.
template <class Isa, class T, int N>
  requires(Isa::bytes == 16)
TENWELD_INLINE void add_product(Isa /*isa*/, reg<T, N>& sum, const reg<T, N>& a, const reg<T, N>& b) {
  if constexpr (Isa::has_fma) {
    sum = Isa::fma(a, b, sum);
  } else {
    sum = reg<T, N>(*sum + *Isa::opaque(reg<T, N>(*a * *b)));
  }
}

#if defined(__x86_64__)

// Unlike `fma`, these overwrite the addend, so that a block of sums needs no spare register.
// NOLINTBEGIN(bugprone-macro-parentheses): `target` is an attribute
#define TENWELD_SIMD_ADD_PRODUCT(target, isa)                                                                  \
  template <class T, int N>                                                                                    \
  target void add_product(isa, reg<T, N>& sum, const reg<T, N>& a, const reg<T, N>& b) {                       \
    typename reg<T, N>::vector value = *sum;                                                                   \
    if constexpr (sizeof(T) == 4) asm("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+v"(value) : "v"(*a), "v"(*b)); \
    if constexpr (sizeof(T) == 8) asm("vfmadd231pd {%2, %1, %0|%0, %1, %2}" : "+v"(value) : "v"(*a), "v"(*b)); \
    sum = reg<T, N>::load(&value);                                                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)
TENWELD_SIMD_ADD_PRODUCT(TENWELD_AVX2, avx2)
TENWELD_SIMD_ADD_PRODUCT(TENWELD_AVX512, avx512)
#undef TENWELD_SIMD_ADD_PRODUCT

#endif

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
