// The compilers' vector extension, and the instructions that every CPU has.
#pragma once

#include <cstdint>

#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

// Vectors never cross a function boundary by value, because their calling convention depends on the function's target.
template <class T, int N>
struct vector_of {
  // NOLINTNEXTLINE(modernize-use-using): nvcc rejects vector_size in an alias
  typedef T type __attribute__((vector_size(N * sizeof(T)), aligned(1), may_alias));
};

/// N values that the optimiser keeps in one register. Holding the vector itself would tie the layout to a target.
template <class T, int N>
struct reg {
  using vector = typename vector_of<T, N>::type;
  static constexpr int bytes = N * sizeof(T);

#if defined(__clang__)
  alignas(bytes)  // clang takes a reference to a vector as proof of alignment
#endif
      T lane[N];

  reg() = default;
  TENWELD_INLINE explicit reg(const vector& value) { *reinterpret_cast<vector*>(lane) = value; }
  // As one vector: g++ copies an array in 16-byte pieces through memory, and the next whole load then stalls.
  TENWELD_INLINE reg(const reg& other) : reg(*other) {}
  TENWELD_INLINE reg& operator=(const reg& other) {  // NOLINT(bugprone-unhandled-self-assignment): harmless
    other.store(lane);
    return *this;
  }
  ~reg() = default;

  TENWELD_INLINE const vector& operator*() const { return *reinterpret_cast<const vector*>(lane); }

  TENWELD_INLINE static reg load(const void* source) {
    reg result;
    *reinterpret_cast<vector*>(result.lane) = *static_cast<const vector*>(source);
    return result;
  }
  TENWELD_INLINE void store(void* target) const { *static_cast<vector*>(target) = **this; }
};

template <class T, class Isa>
using full_reg = reg<T, Isa::bytes / static_cast<int>(sizeof(T))>;

/// Hides an integer's or a pointer's value from the optimiser. It costs no instruction.
template <class T>
TENWELD_INLINE void make_opaque(T& value) {
  asm("" : "+r"(value));
}

/// Asks for the cache line `distance` bytes past `place`, which need not exist.
TENWELD_INLINE void prefetch(const void* place, std::int64_t distance) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(place) + static_cast<std::uintptr_t>(distance);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

// clang finds the one-instruction resizes by itself.
#if defined(__clang__)
inline constexpr bool resize_by_hand = false;
#else
inline constexpr bool resize_by_hand = true;
#endif

enum class relation : std::uint8_t { equal, not_equal, less, less_equal };
enum class side : std::uint8_t { lower, upper };
enum class rounding : std::uint8_t { nearest, down, up, toward_zero };  // in the order of x86's immediates

// g++ shapes a broadcast or a comparison for the target of the function that it is written in, and goes lane by lane
// if that lacks the width. So each instruction set has its own copy of these.
// NOLINTBEGIN(bugprone-macro-parentheses): `target` is an attribute
#define TENWELD_SIMD_PER_TARGET(target)                                                              \
  template <int N, class T>                                                                          \
  target static reg<T, N> splat(T scalar) {                                                          \
    using bits = reg<unsigned_of_size<sizeof(T)>, N>;                                                \
    const typename bits::vector zero = {}; /* named, or nvcc crashes */                              \
    return reg<T, N>::load(bits(zero + bit_cast<unsigned_of_size<sizeof(T)>>(scalar)).lane);         \
  }                                                                                                  \
  template <relation Relation, class T, int N>                                                       \
  target static reg<signed_of_size<sizeof(T)>, N> compare(const reg<T, N>& a, const reg<T, N>& b) {  \
    using mask = reg<signed_of_size<sizeof(T)>, N>;                                                  \
    if constexpr (Relation == relation::equal) return mask((typename mask::vector)(*a == *b));       \
    if constexpr (Relation == relation::not_equal) return mask((typename mask::vector)(*a != *b));   \
    if constexpr (Relation == relation::less) return mask((typename mask::vector)(*a < *b));         \
    if constexpr (Relation == relation::less_equal) return mask((typename mask::vector)(*a <= *b));  \
  }                                                                                                  \
  template <class Mask, class T, int N>                                                              \
  target static reg<T, N> select(const reg<Mask, N>& mask, const reg<T, N>& a, const reg<T, N>& b) { \
    return reg<T, N>(*mask != 0 ? *a : *b);                                                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

/// 16-byte vectors with no instruction of their own. The other instruction sets override what they do better.
struct portable {
  static constexpr const char* name = "portable";
  static constexpr int bytes = 16;
  static constexpr bool has_fma = false;
  static constexpr bool has_rounding = false;
  static constexpr bool has_float16 = false;
  static constexpr bool has_limit = false;
  static constexpr bool has_scale = false;
  static constexpr bool has_compress = false;
  static constexpr bool has_permute = false;
  static constexpr bool has_look_up = false;
  static constexpr bool has_mask_registers = false;
  static constexpr bool has_signs = false;
  static constexpr bool has_stream = false;

  TENWELD_SIMD_PER_TARGET(TENWELD_INLINE)

  /// Hides a value from the optimiser, which could otherwise fuse or reorder the arithmetic around it.
  template <class T, int N>
  TENWELD_INLINE static reg<T, N> opaque(const reg<T, N>& x) {
    reg<T, N> copy = x;
    asm("" : "+m"(copy));
    return copy;
  }

  /// Of floats. x86 and NEON spell it in assembly, or -ffast-math would use a reciprocal and spoil exact quotients.
  template <class T, int N>
  TENWELD_INLINE static reg<T, N> divide(const reg<T, N>& a, const reg<T, N>& b) {
    return reg<T, N>(*a / *b);
  }

  template <class T, int N>
  TENWELD_INLINE static reg<T, N> sqrt(const reg<T, N>& x) {
    reg<T, N> root;
    for (int i = 0; i < N; ++i) root.lane[i] = static_cast<T>(__builtin_sqrt(static_cast<double>(x.lane[i])));
    return root;
  }

  template <int N>
  TENWELD_INLINE static reg<std::uint64_t, N> multiply_low_halves(const reg<std::uint64_t, N>& a,
                                                                  const reg<std::uint64_t, N>& b) {
    return reg<std::uint64_t, N>((*a & 0xffff'ffffU) * (*b & 0xffff'ffffU));
  }

  template <class Mask, int N>
  TENWELD_INLINE static bool any(const reg<Mask, N>& mask) {
    const auto halves = reg<std::uint64_t, 2>::load(mask.lane);
    return (halves.lane[0] | halves.lane[1]) != 0;
  }

  /// Converts integers to another width, one doubling or halving at a time: g++ does a longer step lane by lane.
  template <class To, class From, int N>
  TENWELD_INLINE static reg<To, N> resize(const reg<From, N>& x) {
    if constexpr (sizeof(To) > 2 * sizeof(From)) {
      using wider = signed_of_size<2 * sizeof(From)>;
      return resize<To>(resize<wider>(x));
    } else if constexpr (2 * sizeof(To) < sizeof(From)) {
      return resize<To>(resize<signed_of_size<sizeof(From) / 2>>(x));
    } else {
      return reg<To, N>(__builtin_convertvector(*x, typename reg<To, N>::vector));
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
