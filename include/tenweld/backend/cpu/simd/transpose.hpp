// Interleaving and transposing registers. The first argument picks the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/simd/bulk.hpp"
#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/backend/cpu/simd/x86.hpp"
#include "tenweld/base/tuple.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

template <int Half, class T, int N, int... Is>
TENWELD_INLINE reg<T, N> zip_lanes(const reg<T, N>& a, const reg<T, N>& b, indices<Is...> /*lanes*/) {
  return reg<T, N>(typename reg<T, N>::vector{(Is % 2 == 0 ? *a : *b)[Half * N / 2 + Is / 2]...});
}

/// The lanes of the low or high halves of `a` and `b`, in turn.
template <int Half, class T, int N>
TENWELD_INLINE reg<T, N> zip(portable /*isa*/, const reg<T, N>& a, const reg<T, N>& b) {
  return zip_lanes<Half>(a, b, indices_below<N>{});
}

#if defined(__x86_64__)

/// `zip` within each 16 bytes, which is all that AVX2 does in one instruction.
struct avx2_halves {};

template <int Half, class T, int N>
TENWELD_AVX2 reg<T, N> zip(avx2_halves /*isa*/, const reg<T, N>& a, const reg<T, N>& b) {
  typename reg<T, N>::vector zipped;
  if constexpr (Half == 0 && sizeof(T) == 4)
    asm("vpunpckldq {%2, %1, %0|%0, %1, %2}" : "=x"(zipped) : "x"(*a), "x"(*b));
  if constexpr (Half == 1 && sizeof(T) == 4)
    asm("vpunpckhdq {%2, %1, %0|%0, %1, %2}" : "=x"(zipped) : "x"(*a), "x"(*b));
  if constexpr (Half == 0 && sizeof(T) == 8)
    asm("vpunpcklqdq {%2, %1, %0|%0, %1, %2}" : "=x"(zipped) : "x"(*a), "x"(*b));
  if constexpr (Half == 1 && sizeof(T) == 8)
    asm("vpunpckhqdq {%2, %1, %0|%0, %1, %2}" : "=x"(zipped) : "x"(*a), "x"(*b));
  return reg<T, N>::load(&zipped);
}

template <int Half, class T, int N>
TENWELD_AVX2 reg<T, N> zip(avx2 /*isa*/, const reg<T, N>& a, const reg<T, N>& b) {
  const reg<T, N> low = zip<0>(avx2_halves{}, a, b);
  const reg<T, N> high = zip<1>(avx2_halves{}, a, b);
  typename reg<T, N>::vector zipped;
  asm("vperm2f128 {%3, %2, %1, %0|%0, %1, %2, %3}" : "=x"(zipped) : "x"(*low), "x"(*high), "n"(0x20 + 0x11 * Half));
  return reg<T, N>::load(&zipped);
}

template <int Half, class Index, int... Is>
TENWELD_INLINE const Index* zip_order(indices<Is...> /*lanes*/) {
  constexpr int count = sizeof...(Is);
  static constexpr Index order[] = {(Is % 2 * count + Half * count / 2 + Is / 2)...};
  return order;
}

template <int Half, class T, int N>
TENWELD_AVX512 reg<T, N> zip(avx512 /*isa*/, const reg<T, N>& a, const reg<T, N>& b) {
  using index = signed_of_size<sizeof(T)>;
  const auto order = reg<index, N>::load(zip_order<Half, index>(indices_below<N>{}));
  typename reg<T, N>::vector zipped = *a;
  if constexpr (sizeof(T) == 4) asm("vpermt2ps {%2, %1, %0|%0, %1, %2}" : "+v"(zipped) : "v"(*order), "v"(*b));
  if constexpr (sizeof(T) == 8) asm("vpermt2pd {%2, %1, %0|%0, %1, %2}" : "+v"(zipped) : "v"(*order), "v"(*b));
  return reg<T, N>::load(&zipped);
}

#endif

/// Shuffling the rows like a deck of cards log2(Side) times transposes them.
template <int Remaining, class Zipper, class Reg, std::size_t Side, int... Is>
TENWELD_INLINE void store_transposed(Zipper zipper, const Reg (&rows)[Side], std::byte* to, std::int64_t to_stride,
                                     indices<Is...> all) {
  if constexpr (Remaining == 1) {
    (rows[Is].store(to + Is * to_stride), ...);
  } else {
    const Reg shuffled[Side] = {zip<Is % 2>(zipper, rows[Is / 2], rows[Is / 2 + Side / 2])...};
    store_transposed<Remaining / 2>(zipper, shuffled, to, to_stride, all);
  }
}

/// Reads as many rows as a register has lanes, and writes a column of them for each index. Strides are in bytes.
template <class T, class Isa, int... Is>
TENWELD_INLINE void transpose_strip(Isa isa, std::byte* to, std::int64_t to_stride, const std::byte* from,
                                    std::int64_t from_stride, indices<Is...> all) {
  const full_reg<T, Isa> rows[] = {full_reg<T, Isa>::load(from + Is * from_stride)...};
  store_transposed<sizeof...(Is)>(isa, rows, to, to_stride, all);
}

/// Transposes as many rows as a register has lanes.
template <class T, class Isa>
TENWELD_INLINE void transpose_square(Isa isa, std::byte* to, std::int64_t to_stride, const std::byte* from,
                                     std::int64_t from_stride) {
  transpose_strip<T>(isa, to, to_stride, from, from_stride, indices_below<Isa::bytes / sizeof(T)>{});
}

#if defined(__x86_64__)

/// Transposes 16 bytes of each row. The loads cross the halves of the registers, so that no shuffle has to.
template <class T, int... Is>
TENWELD_AVX2 inline void transpose_strip(avx2 /*isa*/, std::byte* to, std::int64_t to_stride, const std::byte* from,
                                         std::int64_t from_stride, indices<Is...> all) {
  constexpr int side = sizeof...(Is);
  const full_reg<T, avx2> rows[] = {
      full_reg<T, avx2>::load(load_halves(from + Is * from_stride, from + (Is + side) * from_stride).lane)...};
  store_transposed<side>(avx2_halves{}, rows, to, to_stride, all);
}

template <class T>
TENWELD_AVX2 void transpose_square(avx2 isa, std::byte* to, std::int64_t to_stride, const std::byte* from,
                                   std::int64_t from_stride) {
  constexpr int side = 16 / sizeof(T);
  transpose_strip<T>(isa, to, to_stride, from, from_stride, indices_below<side>{});
  transpose_strip<T>(isa, to + side * to_stride, to_stride, from + 16, from_stride, indices_below<side>{});
}

#endif

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
