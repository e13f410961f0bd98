// For kernels that work on one type, and are no expression.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/simd/pack.hpp"
#include "tenweld/base/tuple.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

template <class T, class Isa>
using full_pack = pack<T, lanes<Isa, Isa::bytes / static_cast<int>(sizeof(T))>>;

template <class Pack>
TENWELD_INLINE Pack load_pack(const typename Pack::element* source) {
  return Pack(Pack::reg_type::load(source));
}

template <class T, int... Lanes>
inline constexpr T lane_numbers[] = {Lanes...};

template <class Pack, int... Lanes>
TENWELD_INLINE Pack counting_pack(indices<Lanes...> /*all*/) {
  return load_pack<Pack>(lane_numbers<typename Pack::element, Lanes...>);
}

/// 0, 1, 2 and so on.
template <class Pack>
TENWELD_INLINE Pack counting_pack() {
  return counting_pack<Pack>(indices_below<Pack::lanes_type::count>{});
}

/// The high half of each product.
template <class L>
TENWELD_INLINE pack<std::uint32_t, L> multiply_high(const pack<std::uint32_t, L>& x, std::uint32_t factor) {
  using isa = typename L::isa;
  if constexpr (L::count * 4 == isa::bytes) {
    using pairs = full_pack<std::uint64_t, isa>;
    const pairs both(pairs::reg_type::load(x.value.lane));
    const pairs even(isa::multiply_low_halves(both.value, pairs(factor).value));
    const pairs odd(isa::multiply_low_halves((both >> 32).value, pairs(factor).value));
    return pack<std::uint32_t, L>(reg<std::uint32_t, L::count>::load((even >> 32 | (odd & ~0ULL << 32)).value.lane));
  } else {
    using wide = pack<std::uint64_t, L>;
    return convert<std::uint32_t>(wide(isa::multiply_low_halves(convert<std::uint64_t>(x).value, wide(factor).value)) >>
                                  32);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
