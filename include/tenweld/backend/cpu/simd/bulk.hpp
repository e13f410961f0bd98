// Rearranging memory in bulk. Where there is a first argument, it picks the instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/backend/cpu/simd/x86.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// One bit for each of 64 bytes that are 0 or 1.
TENWELD_INLINE std::uint64_t bits_of_bytes(portable /*isa*/, const std::uint8_t* bytes) {
  std::uint64_t bits = 0;
  for (int first = 0; first < 64; first += 8) {
    std::uint64_t eight = 0;
    std::memcpy(&eight, bytes + first, 8);
    constexpr bool little_endian = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    bits |= eight * (little_endian ? 0x0102040810204080U : 0x8040201008040201U) >> 56 << first;
  }
  return bits;
}

/// `out[i] = values[positions[i]]`, for eight elements of Size bytes on each side.
template <std::size_t Size>
TENWELD_INLINE void pick_eight(portable /*isa*/, const std::byte* values, const std::uint8_t* positions, void* out) {
  for (std::size_t i = 0; i < 8; ++i) {
    std::memcpy(static_cast<std::byte*>(out) + i * Size, values + positions[i] * Size, Size);
  }
}

#if defined(__x86_64__)

TENWELD_AVX2 inline std::uint64_t bits_of_bytes(avx2 /*isa*/, const std::uint8_t* bytes) {
  using half = reg<std::uint16_t, 16>;
  const half low(*half::load(bytes) << 7);
  const half high(*half::load(bytes + 32) << 7);
  using flags = reg<std::uint8_t, 32>;
  return avx2::signs(flags::load(high.lane)) << 32 | avx2::signs(flags::load(low.lane));
}

TENWELD_AVX512 inline std::uint64_t bits_of_bytes(avx512 /*isa*/, const std::uint8_t* bytes) {
  std::uint64_t bits = 0;
  asm("vptestmb {%1, %1, %0|%0, %1, %1}" : "=k"(bits) : "v"(*reg<std::uint8_t, 64>::load(bytes)));
  return bits;
}

using bytes32 = reg<std::int8_t, 32>;

/// 16 bytes from each place.
TENWELD_AVX2 inline bytes32 load_halves(const void* low, const void* high) {
  using half = char[16];
  bytes32::vector both;
  asm("vmovdqu {%1, %x0|%x0, %1}; vinserti128 {$1, %2, %0, %0|%0, %0, %2, 1}"
      : "=&x"(both)
      : "m"(*static_cast<const half*>(low)), "m"(*static_cast<const half*>(high)));
  return bytes32::load(&both);
}

/// Picks bytes by index, within each half. A negative index gives 0.
TENWELD_AVX2 inline bytes32 shuffle_halves(const bytes32& bytes, const bytes32& picks) {
  bytes32::vector picked;
  asm("vpshufb {%2, %1, %0|%0, %1, %2}" : "=x"(picked) : "x"(*bytes), "x"(*picks));
  return bytes32::load(&picked);
}

template <std::size_t Size, class Isa>
  requires(Isa::bytes >= 32 && Size <= 4)
TENWELD_AVX2 void pick_eight(Isa /*isa*/, const std::byte* values, const std::uint8_t* positions, void* out) {
  const auto order = avx2::resize<std::uint32_t>(reg<std::uint8_t, 8>::load(positions));
  const auto widened = avx2::resize<std::uint32_t>(reg<unsigned_of_size<Size>, 8>::load(values));
  avx2::resize<unsigned_of_size<Size>>(avx2::permute(widened, order)).store(out);
}

/// The elements fill two registers, and are moved as pairs of 32-bit lanes.
template <std::size_t Size>
  requires(Size == 8)
TENWELD_AVX2 void pick_eight(avx2 /*isa*/, const std::byte* values, const std::uint8_t* positions, void* out) {
  using halves = reg<std::uint32_t, 8>;
  const auto low = halves::load(values);
  const auto high = halves::load(values + 32);
  for (std::size_t i = 0; i < 8; i += 4) {
    const auto own = avx2::resize<std::uint64_t>(reg<std::uint8_t, 4>::load(positions + i));
    const auto order = halves::load(reg<std::uint64_t, 4>(*own << 1 | *own << 33 | std::uint64_t{1} << 32).lane);
    const halves is_high(*order & 8);
    avx2::select(is_high, avx2::permute(high, order), avx2::permute(low, order))
        .store(static_cast<std::byte*>(out) + i * Size);
  }
}

#endif

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
