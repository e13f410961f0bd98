// SSE2, AVX2 and AVX-512. One line of assembly serves every width and compiler, and spares users <immintrin.h>.
// Operands are written {in AT&T's order|in Intel's}, for -masm=intel.
#pragma once

#include <cstdint>
#include <type_traits>

#include "tenweld/backend/cpu/simd/vector.hpp"

#if defined(__x86_64__)

#define TENWELD_AVX2 TENWELD_OPTIMISED __attribute__((target("avx2,fma,f16c,bmi,bmi2,popcnt")))
#define TENWELD_AVX512 \
  TENWELD_OPTIMISED __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c,bmi,bmi2,popcnt")))

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

struct sse2 : portable {
  static constexpr const char* name = "sse2";
  static constexpr bool has_limit = true;
  static constexpr bool has_signs = true;

  /// The top bit of each lane of a whole register.
  template <class T, int N>
  TENWELD_INLINE static std::uint64_t signs(const reg<T, N>& x) {
    std::uint64_t bits = 0;
    if constexpr (sizeof(T) <= 2) {
      typename reg<T, N>::vector value = *x;
      if constexpr (sizeof(T) == 2) asm("packsswb %0, %0" : "+x"(value));
      asm("pmovmskb {%1, %k0|%k0, %1}" : "=r"(bits) : "x"(value));
      bits >>= 16 - N;
    }
    if constexpr (sizeof(T) == 4) asm("movmskps {%1, %k0|%k0, %1}" : "=r"(bits) : "x"(*x));
    if constexpr (sizeof(T) == 8) asm("movmskpd {%1, %k0|%k0, %1}" : "=r"(bits) : "x"(*x));
    return bits;
  }

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> opaque(const reg<T, N>& x) {
    if constexpr (reg<T, N>::bytes == 16) {
      typename reg<T, N>::vector value = *x;
      asm("" : "+x"(value));
      return reg<T, N>::load(&value);
    } else {
      return portable::opaque(x);
    }
  }

  /// A whole register. Half of one comes twice, so that no stray lane is slow or raises a flag.
  template <class T, int N>
  TENWELD_INLINE static full_reg<T, portable> filled(const reg<T, N>& x) {
    using whole = full_reg<T, portable>;
    if constexpr (reg<T, N>::bytes == bytes) {
      return x;
    } else {
      return whole(typename whole::vector{x.lane[0], x.lane[1], x.lane[0], x.lane[1]});
    }
  }

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> divide(const reg<T, N>& a, const reg<T, N>& b) {
    typename full_reg<T, portable>::vector value = *filled(a);
    if constexpr (sizeof(T) == 4) asm("divps {%1, %0|%0, %1}" : "+x"(value) : "x"(*filled(b)));
    if constexpr (sizeof(T) == 8) asm("divpd {%1, %0|%0, %1}" : "+x"(value) : "x"(*filled(b)));
    return reg<T, N>::load(&value);
  }

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> sqrt(const reg<T, N>& x) {
    typename full_reg<T, portable>::vector value = *filled(x);
    if constexpr (sizeof(T) == 4) asm("sqrtps %0, %0" : "+x"(value));
    if constexpr (sizeof(T) == 8) asm("sqrtpd %0, %0" : "+x"(value));
    return reg<T, N>::load(&value);
  }

  // x86's minimum and maximum give their source operand if either is NaN.
  template <side Side, class T, int N>
  TENWELD_INLINE static reg<T, N> limit(const reg<T, N>& x, const reg<T, N>& bound) {
    typename reg<T, N>::vector value = *bound;
    if constexpr (Side == side::lower && sizeof(T) == 4) asm("maxps {%1, %0|%0, %1}" : "+x"(value) : "x"(*x));
    if constexpr (Side == side::lower && sizeof(T) == 8) asm("maxpd {%1, %0|%0, %1}" : "+x"(value) : "x"(*x));
    if constexpr (Side == side::upper && sizeof(T) == 4) asm("minps {%1, %0|%0, %1}" : "+x"(value) : "x"(*x));
    if constexpr (Side == side::upper && sizeof(T) == 8) asm("minpd {%1, %0|%0, %1}" : "+x"(value) : "x"(*x));
    return reg<T, N>::load(&value);
  }
};

#define TENWELD_SIMD_WIDEN(from, to, suffix)                                                                   \
  if constexpr (sizeof(From) == (from) && sizeof(To) == (to)) {                                                \
    if constexpr (std::is_signed_v<From>) asm("vpmovsx" suffix " {%1, %0|%0, %1}" : "=v"(result) : "vm"(*x));  \
    if constexpr (!std::is_signed_v<From>) asm("vpmovzx" suffix " {%1, %0|%0, %1}" : "=v"(result) : "vm"(*x)); \
  }
#define TENWELD_SIMD_NARROW(from, to, suffix)                 \
  if constexpr (sizeof(From) == (from) && sizeof(To) == (to)) \
    asm("vpmov" suffix " {%1, %0|%0, %1}" : "=v"(result) : "v"(*x));

#define TENWELD_SIMD_BINARY(instruction, result, a, b)                                                         \
  if constexpr (sizeof(T) == 4) asm(instruction "ps {%2, %1, %0|%0, %1, %2}" : "=v"(result) : "v"(a), "v"(b)); \
  if constexpr (sizeof(T) == 8) asm(instruction "pd {%2, %1, %0|%0, %1, %2}" : "=v"(result) : "v"(a), "v"(b));

// AVX2 and AVX-512 spell these alike, but a function has one target, so each gets its own copy.
// NOLINTBEGIN(bugprone-macro-parentheses): `target` is an attribute
#define TENWELD_SIMD_AVX(target)                                                                             \
  static constexpr bool has_fma = true;                                                                      \
  static constexpr bool has_limit = true;                                                                    \
  static constexpr bool has_rounding = true;                                                                 \
  static constexpr bool has_float16 = true;                                                                  \
  static constexpr bool has_permute = true;                                                                  \
  static constexpr bool has_stream = true;                                                                   \
                                                                                                             \
  /* Stores past the caches. The place is aligned, and a fence must follow. */                               \
  template <class T, int N>                                                                                  \
  target static void stream(const reg<T, N>& x, void* place) {                                               \
    asm("vmovntps {%1, %0|%0, %1}" : "=m"(*static_cast<typename reg<T, N>::vector*>(place)) : "v"(*x));      \
  }                                                                                                          \
                                                                                                             \
  template <class T, int N>                                                                                  \
  target static reg<T, N> opaque(const reg<T, N>& x) {                                                       \
    typename reg<T, N>::vector value = *x;                                                                   \
    asm("" : "+v"(value));                                                                                   \
    return reg<T, N>::load(&value);                                                                          \
  }                                                                                                          \
  template <class T, int N>                                                                                  \
  target static reg<T, N> divide(const reg<T, N>& a, const reg<T, N>& b) {                                   \
    typename reg<T, N>::vector quotient;                                                                     \
    TENWELD_SIMD_BINARY("vdiv", quotient, *a, *b)                                                            \
    return reg<T, N>::load(&quotient);                                                                       \
  }                                                                                                          \
  template <class T, int N>                                                                                  \
  target static reg<T, N> sqrt(const reg<T, N>& x) {                                                         \
    typename reg<T, N>::vector root;                                                                         \
    if constexpr (sizeof(T) == 4) asm("vsqrtps {%1, %0|%0, %1}" : "=v"(root) : "v"(*x));                     \
    if constexpr (sizeof(T) == 8) asm("vsqrtpd {%1, %0|%0, %1}" : "=v"(root) : "v"(*x));                     \
    return reg<T, N>::load(&root);                                                                           \
  }                                                                                                          \
  template <class T, int N>                                                                                  \
  target static reg<T, N> fma(const reg<T, N>& a, const reg<T, N>& b, const reg<T, N>& c) {                  \
    typename reg<T, N>::vector sum = *a;                                                                     \
    if constexpr (sizeof(T) == 4) asm("vfmadd213ps {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(*b), "v"(*c)); \
    if constexpr (sizeof(T) == 8) asm("vfmadd213pd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(*b), "v"(*c)); \
    return reg<T, N>::load(&sum);                                                                            \
  }                                                                                                          \
  template <class T, int N>                                                                                  \
  target static reg<T, N> multiply_low_halves(const reg<T, N>& a, const reg<T, N>& b) {                      \
    typename reg<T, N>::vector product;                                                                      \
    asm("vpmuludq {%2, %1, %0|%0, %1, %2}" : "=v"(product) : "v"(*a), "v"(*b));                              \
    return reg<T, N>::load(&product);                                                                        \
  }                                                                                                          \
  /* `x[places % N]` for each lane of a whole register. */                                                   \
  template <class T, int N>                                                                                  \
  target static reg<T, N> permute(const reg<T, N>& x, const reg<std::uint32_t, N>& places) {                 \
    static_assert(sizeof(T) == 4);                                                                           \
    typename reg<T, N>::vector picked;                                                                       \
    asm("vpermd {%2, %1, %0|%0, %1, %2}" : "=v"(picked) : "v"(*places), "v"(*x));                            \
    return reg<T, N>::load(&picked);                                                                         \
  }                                                                                                          \
  template <side Side, class T, int N>                                                                       \
  target static reg<T, N> limit(const reg<T, N>& x, const reg<T, N>& bound) {                                \
    typename reg<T, N>::vector value;                                                                        \
    if constexpr (Side == side::lower) {                                                                     \
      TENWELD_SIMD_BINARY("vmax", value, *bound, *x)                                                         \
    } else {                                                                                                 \
      TENWELD_SIMD_BINARY("vmin", value, *bound, *x)                                                         \
    }                                                                                                        \
    return reg<T, N>::load(&value);                                                                          \
  }                                                                                                          \
  template <int N>                                                                                           \
  target static reg<float, N> from_float16(const reg<std::uint16_t, N>& halves) {                            \
    reg<std::uint16_t, (N < 8 ? 8 : N)> padded{};                                                            \
    halves.store(padded.lane);                                                                               \
    typename reg<float, N>::vector singles;                                                                  \
    asm("vcvtph2ps {%1, %0|%0, %1}" : "=v"(singles) : "v"(*padded));                                         \
    return reg<float, N>::load(&singles);                                                                    \
  }                                                                                                          \
  template <int N>                                                                                           \
  target static reg<std::uint16_t, N> to_float16(const reg<float, N>& singles) {                             \
    typename reg<std::uint16_t, (N < 8 ? 8 : N)>::vector halves;                                             \
    asm("vcvtps2ph {$0, %1, %0|%0, %1, 0}" : "=v"(halves) : "v"(*singles));                                  \
    return reg<std::uint16_t, N>::load(&halves);                                                             \
  }                                                                                                          \
  /* g++ would convert each half by itself. */                                                               \
  template <int N>                                                                                           \
  target static reg<double, N> to_double(const reg<float, N>& singles) {                                     \
    typename reg<double, N>::vector doubles;                                                                 \
    asm("vcvtps2pd {%1, %0|%0, %1}" : "=v"(doubles) : "vm"(*singles));                                       \
    return reg<double, N>::load(&doubles);                                                                   \
  }                                                                                                          \
  template <class To, class From, int N>                                                                     \
  target static reg<To, N> widen(const reg<From, N>& x) {                                                    \
    typename reg<To, N>::vector result;                                                                      \
    TENWELD_SIMD_WIDEN(1, 2, "bw")                                                                           \
    TENWELD_SIMD_WIDEN(1, 4, "bd")                                                                           \
    TENWELD_SIMD_WIDEN(1, 8, "bq")                                                                           \
    TENWELD_SIMD_WIDEN(2, 4, "wd")                                                                           \
    TENWELD_SIMD_WIDEN(2, 8, "wq")                                                                           \
    TENWELD_SIMD_WIDEN(4, 8, "dq")                                                                           \
    return reg<To, N>::load(&result);                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

struct avx2 : portable {
  static constexpr const char* name = "avx2";
  static constexpr int bytes = 32;
  static constexpr bool has_signs = true;

  TENWELD_SIMD_AVX(TENWELD_AVX2)
  TENWELD_SIMD_PER_TARGET(TENWELD_AVX2)

  template <rounding Mode, class T, int N>
  TENWELD_AVX2 static reg<T, N> round(const reg<T, N>& x) {
    typename reg<T, N>::vector whole;
    if constexpr (sizeof(T) == 4)
      asm("vroundps {%2, %1, %0|%0, %1, %2}" : "=x"(whole) : "x"(*x), "n"(8 + static_cast<int>(Mode)));
    if constexpr (sizeof(T) == 8)
      asm("vroundpd {%2, %1, %0|%0, %1, %2}" : "=x"(whole) : "x"(*x), "n"(8 + static_cast<int>(Mode)));
    return reg<T, N>::load(&whole);
  }

  template <class T, int N>
  TENWELD_AVX2 static std::uint64_t signs(const reg<T, N>& x) {
    std::uint64_t bits = 0;
    if constexpr (sizeof(T) <= 2) {
      typename reg<T, N>::vector value = *x;
      if constexpr (sizeof(T) == 2) asm("vpacksswb %0, %0, %0" : "+x"(value));
      asm("vpmovmskb {%1, %k0|%k0, %1}" : "=r"(bits) : "x"(value));
      if constexpr (sizeof(T) == 2) bits = bits >> 8 & 0xffff;  // each half was packed twice
    }
    if constexpr (sizeof(T) == 4) asm("vmovmskps {%1, %k0|%k0, %1}" : "=r"(bits) : "x"(*x));
    if constexpr (sizeof(T) == 8) asm("vmovmskpd {%1, %k0|%k0, %1}" : "=r"(bits) : "x"(*x));
    return bits;
  }

  template <class To, class From, int N>
  TENWELD_INLINE static reg<To, N> resize(const reg<From, N>& x) {
    if constexpr (resize_by_hand && sizeof(To) > sizeof(From) && reg<To, N>::bytes >= 16) {
      return widen<To>(x);
    } else {
      return portable::resize<To>(x);
    }
  }
};

struct avx512 : portable {
  static constexpr const char* name = "avx512";
  static constexpr int bytes = 64;
  static constexpr bool has_scale = true;
  static constexpr bool has_compress = true;
  static constexpr bool has_look_up = true;
  static constexpr bool has_mask_registers = true;
  static constexpr bool has_signs = true;

  TENWELD_SIMD_AVX(TENWELD_AVX512)
  TENWELD_SIMD_PER_TARGET(TENWELD_AVX512)

  template <rounding Mode, class T, int N>
  TENWELD_AVX512 static reg<T, N> round(const reg<T, N>& x) {
    constexpr int mode = 8 + static_cast<int>(Mode);
    typename reg<T, N>::vector whole;
    if constexpr (sizeof(T) == 4) asm("vrndscaleps {%2, %1, %0|%0, %1, %2}" : "=v"(whole) : "v"(*x), "n"(mode));
    if constexpr (sizeof(T) == 8) asm("vrndscalepd {%2, %1, %0|%0, %1, %2}" : "=v"(whole) : "v"(*x), "n"(mode));
    return reg<T, N>::load(&whole);
  }

  template <class T, int N>
  TENWELD_AVX512 static reg<T, N> scale(const reg<T, N>& x, const reg<T, N>& exponent) {
    typename reg<T, N>::vector scaled;
    TENWELD_SIMD_BINARY("vscalef", scaled, *x, *exponent)
    return reg<T, N>::load(&scaled);
  }

  template <class T, int N>
  TENWELD_AVX512 static std::uint64_t signs(const reg<T, N>& x) {
    std::uint64_t bits = 0;
    if constexpr (sizeof(T) == 1) asm("vpmovb2m {%1, %0|%0, %1}" : "=k"(bits) : "v"(*x));
    if constexpr (sizeof(T) == 2) asm("vpmovw2m {%1, %0|%0, %1}" : "=k"(bits) : "v"(*x));
    if constexpr (sizeof(T) == 4) asm("vpmovd2m {%1, %0|%0, %1}" : "=k"(bits) : "v"(*x));
    if constexpr (sizeof(T) == 8) asm("vpmovq2m {%1, %0|%0, %1}" : "=k"(bits) : "v"(*x));
    return bits;
  }

  /// Moves the lanes whose bits are set to the front. They have 4 or 8 bytes.
  template <class T, int N>
  TENWELD_AVX512 static reg<T, N> compress(const reg<T, N>& x, unsigned bits) {
    typename reg<T, N>::vector value = *x;
    if constexpr (sizeof(T) == 4) asm("vpcompressd {%0, %0%{%1%}|%0%{%1%}, %0}" : "+v"(value) : "Yk"(bits));
    if constexpr (sizeof(T) == 8) asm("vpcompressq {%0, %0%{%1%}|%0%{%1%}, %0}" : "+v"(value) : "Yk"(bits));
    return reg<T, N>::load(&value);
  }

  /// 1 for each lane that is set, and otherwise 0.
  TENWELD_AVX512 static reg<std::uint8_t, 16> bytes_of_mask(const reg<std::int32_t, 16>& mask) {
    const std::uint64_t set = signs(mask);
    typename reg<std::uint8_t, 16>::vector truths;
    asm("vmovdqu8 {%1, %0%{%2%}%{z%}|%0%{%2%}%{z%}, %1}" : "=v"(truths) : "v"(*splat<16>(std::uint8_t{1})), "Yk"(set));
    return reg<std::uint8_t, 16>::load(&truths);
  }

  /// `table[place % 32]` for each lane. Fewer lanes use whole registers too, to reach all of the table.
  template <int N>
  TENWELD_AVX512 static reg<float, N> look_up(const float (&table)[32], const reg<std::uint32_t, N>& places) {
    using half = reg<float, 16>;
    half::vector value = *half::load(table);
    asm("vpermt2ps {%2, %g1, %0|%0, %g1, %2}" : "+v"(value) : "v"(*places), "v"(*half::load(table + 16)));
    return reg<float, N>::load(&value);
  }

  template <class To, class From, int N>
  TENWELD_AVX512 static reg<To, N> narrow(const reg<From, N>& x) {
    typename reg<To, N>::vector result;
    TENWELD_SIMD_NARROW(2, 1, "wb")
    TENWELD_SIMD_NARROW(4, 1, "db")
    TENWELD_SIMD_NARROW(8, 1, "qb")
    TENWELD_SIMD_NARROW(4, 2, "dw")
    TENWELD_SIMD_NARROW(8, 2, "qw")
    TENWELD_SIMD_NARROW(8, 4, "qd")
    return reg<To, N>::load(&result);
  }

  template <class To, class From, int N>
  TENWELD_INLINE static reg<To, N> resize(const reg<From, N>& x) {
    if constexpr (resize_by_hand && sizeof(To) > sizeof(From)) {
      return widen<To>(x);
    } else if constexpr (resize_by_hand && sizeof(To) < sizeof(From)) {
      return narrow<To>(x);
    } else {
      return portable::resize<To>(x);
    }
  }
};

#undef TENWELD_SIMD_AVX
#undef TENWELD_SIMD_BINARY
#undef TENWELD_SIMD_NARROW
#undef TENWELD_SIMD_WIDEN

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd

#endif
