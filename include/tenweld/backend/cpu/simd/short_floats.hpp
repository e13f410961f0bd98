// Packs of float16 and bfloat16 bits, to and from packs of float.
#pragma once

#include <concepts>
#include <cstdint>

#include "tenweld/backend/cpu/simd/pack.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

template <short_floating Short, class L>
TENWELD_INLINE pack<float, L> decode(const pack<std::uint16_t, L>& stored) {
  using word = pack<std::uint32_t, L>;
  if constexpr (std::same_as<Short, bfloat16>) {
    return reinterpret<float>(convert<std::uint32_t>(stored) << 16);
  } else if constexpr (L::isa::has_float16) {
    return pack<float, L>(L::isa::from_float16(stored.value));
  } else {
    const word half = convert<std::uint32_t>(stored);
    const auto magnitude = reinterpret<std::int32_t>(half & 0x7fffU);
    const auto rebias = select(magnitude >= 0x7c00, pack<std::int32_t, L>(255 - 31), pack<std::int32_t, L>(127 - 15));
    const auto normal = reinterpret<float>((magnitude << 13) + (rebias << 23));
    const auto denormal = convert<float>(magnitude) * 0x1p-24F;
    return select(magnitude < 0x0400, denormal, normal) | reinterpret<float>((half & 0x8000U) << 16);
  }
}

/// Drops the low `count` bits, rounding to nearest and ties to even.
template <class L>
TENWELD_INLINE pack<std::uint32_t, L> shift_rounding(const pack<std::uint32_t, L>& bits, int count) {
  return (bits + ((1U << (count - 1)) - 1) + ((bits >> count) & 1U)) >> count;
}

template <short_floating Short, class L>
TENWELD_INLINE pack<std::uint16_t, L> encode(const pack<float, L>& x) {
  using word = pack<std::uint32_t, L>;
  if constexpr (std::same_as<Short, bfloat16>) {
    return convert<std::uint16_t>(select(is_nan(x), word(0x7fc0U), shift_rounding(reinterpret<std::uint32_t>(x), 16)));
  } else if constexpr (L::isa::has_float16) {
    return pack<std::uint16_t, L>(L::isa::to_float16(x.value));
  } else {
    const auto magnitude = abs(x);
    const word normal = shift_rounding(reinterpret<std::uint32_t>(magnitude) - ((127U - 15U) << 23), 13);
    // The last place of 0.5 is worth 2^-24, as a denormal float16's is, so the addition does the rounding.
    const word denormal = reinterpret<std::uint32_t>(magnitude + 0.5F) & 0x7ffU;
    const word finite = select(magnitude < 0x1p-14F, denormal, normal);
    const word other = select(is_nan(x), word(0x7e00U), word(0x7c00U));
    const word sign = (reinterpret<std::uint32_t>(x) >> 16) & 0x8000U;
    return convert<std::uint16_t>(select(magnitude < 0x1p16F, finite, other) | sign);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
