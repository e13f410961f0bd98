// The inner loops of pooling on the CPU.
#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "tenweld/ops/layers/cpu/segments.hpp"
#include "tenweld/ops/layers/functors.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// The offsets of a window's elements: a count and a stride for each of three axes, the innermost last.
struct taps {
  std::int64_t counts[3];
  std::int64_t strides[3];
};

template <class Pooling, class T, class Isa>
struct window_folder {
  using pack = simd::full_pack<T, Isa>;
  static constexpr std::int64_t lanes = pack::lanes_type::count;

  /// Folds the windows that start at `length` consecutive elements. The last pack overlaps the one before it.
  TENWELD_INLINE static void fold_line(T* out, const T* first, const taps& all, std::int64_t length, double divisor) {
    if (length >= lanes) {
      std::int64_t i = 0;
      for (; i + 3 * lanes < length; i += 4 * lanes)
        fold_packs(out, first, all, i, length, divisor, indices_below<4>{});
      if (i + lanes < length)
        fold_packs(out, first, all, std::exchange(i, i + 2 * lanes), length, divisor, indices_below<2>{});
      if (i < length) fold_packs(out, first, all, i, length, divisor, indices_below<1>{});
      return;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      pack folded = first[i];
      for_later_taps(all, [&](std::int64_t at) { folded = combine(folded, pack(first[i + at])); });
      out[i] = divided(folded, divisor)[0];
    }
  }

  /// Folds one window, whose rows are contiguous and at least a pack long.
  TENWELD_INLINE static T fold_one(const T* first, const taps& all, double divisor) {
    const std::int64_t width = all.counts[2];
    const pack identity = Pooling::template identity<T>();
    const auto is_new = simd::counting_pack<pack>() >= static_cast<T>(-width & (lanes - 1));
    const auto fold_row = [&](const T* row) {
      pack folded = select(is_new, simd::load_pack<pack>(row + width - lanes), identity);
      for (std::int64_t i = 0; i + lanes < width; i += lanes) folded = combine(folded, simd::load_pack<pack>(row + i));
      return folded;
    };
    pack folded = fold_row(first);
    for_later_taps({{1, all.counts[0], all.counts[1]}, {0, all.strides[0], all.strides[1]}},
                   [&](std::int64_t at) { folded = combine(folded, fold_row(first + at)); });
    return divided(fold_lanes(folded), divisor)[0];
  }

 private:
  TENWELD_INLINE static pack combine(const pack& so_far, const pack& next) {
    if constexpr (std::floating_point<T> && std::same_as<Pooling, max_pooling> && Isa::has_limit) {
      return simd::limit<simd::side::lower>(so_far, next) | simd::reinterpret<T>(nan_bits_of(next));
    } else {
      return Pooling::combine(so_far, next);
    }
  }

  /// All ones, which is a NaN, where `x` is one.
  TENWELD_INLINE static auto nan_bits_of(const pack& x) {
    return simd::full_pack<signed_of_size<sizeof(T)>, Isa>(is_nan(x).value);
  }

  template <int... Ks>
  TENWELD_INLINE static void fold_packs(T* out, const T* first, const taps& all, std::int64_t start,
                                        std::int64_t length, double divisor, indices<Ks...> /*each*/) {
    const std::int64_t starts[] = {
        (Ks + 1 < int{sizeof...(Ks)} ? start + Ks * lanes : lesser(start + Ks * lanes, length - lanes))...};
    pack folded[] = {simd::load_pack<pack>(first + starts[Ks])...};
    for_later_taps(all, [&](std::int64_t at) {
      ((folded[Ks] = combine(folded[Ks], simd::load_pack<pack>(first + at + starts[Ks]))), ...);
    });
    (divided(folded[Ks], divisor).value.store(out + starts[Ks]), ...);
  }

  /// All but the first.
  template <class Visit>
  TENWELD_INLINE static void for_later_taps(const taps& all, const Visit& visit) {
    for (std::int64_t w = 1; w < all.counts[2]; ++w) visit(w * all.strides[2]);
    if (all.counts[0] * all.counts[1] == 1) return;
    for (std::int64_t d = 0; d < all.counts[0]; ++d) {
      for (std::int64_t h = d == 0 ? 1 : 0; h < all.counts[1]; ++h) {
        std::int64_t at = d * all.strides[0] + h * all.strides[1];
        for (std::int64_t w = 0; w < all.counts[2]; ++w, at += all.strides[2]) visit(at);
      }
    }
  }

  /// Leaves the fold of all lanes in the first.
  TENWELD_INLINE static pack fold_lanes(const pack& x) {
    pack folded = x;
    if constexpr (Isa::has_permute && sizeof(T) == 4) {
      const auto own = simd::counting_pack<simd::full_pack<std::uint32_t, Isa>>();
      const auto step = [&](std::uint32_t distance) {
        folded = combine(folded, pack(Isa::permute(folded.value, (own ^ distance).value)));
      };
      if constexpr (lanes == 16) step(8);
      step(4);
      step(2);
      step(1);
    } else {
      for (int lane = 1; lane < lanes; ++lane) folded = combine(folded, pack(x[lane]));
    }
    return folded;
  }

  TENWELD_INLINE static pack divided(const pack& x, [[maybe_unused]] double divisor) {
    if constexpr (Pooling::divides) {
      if (divisor != 1) return x / pack(static_cast<T>(divisor));
    }
    return x;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
