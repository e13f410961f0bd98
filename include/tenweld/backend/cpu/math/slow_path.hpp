// Hands the rare lanes that a SIMD formula cannot serve to the C library.
#pragma once

#include <concepts>

#include "tenweld/backend/cpu/simd/pack.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

// Out of line, and compiled for the baseline: it may touch packs only lane by lane.
template <class F, class L, class T, class... Packs>
[[gnu::noinline, gnu::cold]] void recompute_lanes(const pack<bool, L>& rare, pack<T, L>& result, F f,
                                                  const Packs&... xs) {
  for (int i = 0; i < L::count; ++i) {
    if (rare[i]) result.set(i, static_cast<T>(f(static_cast<double>(xs[i])...)));
  }
}

/// `fast`, with `f(xs...)` in the lanes that are `rare`. `f` takes and returns doubles.
template <class F, class L, std::floating_point T, std::same_as<pack<T, L>>... Packs>
TENWELD_INLINE pack<T, L> with_slow_path(const pack<T, L>& fast, const pack<bool, L>& rare, F f, const Packs&... xs) {
  if (!any_lane(rare)) [[likely]]
    return fast;
  pack<T, L> result = fast;
  recompute_lanes(pack<bool, L>(rare), result, f, Packs(xs)...);  // copies, so that the originals stay in registers
  return result;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
