// How the kernels of a fused reduction's stages read, write and join packs.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/expr/functors.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Addresses to prefetch, which need not exist.
struct fetched_plane {
  std::int64_t first;
  std::int64_t row_stride;
  std::int64_t pack_stride;
};

struct stage_hints {
  fetched_plane fetched[2];  ///< of the largest input, and of the output
  bool streams;              ///< whether to store the only output past the caches
};

/// Takes a program, a plane for each of its operands, their rows and columns, and what to prefetch. One more plane
/// follows, for values that are kept or recalled; it is null if there are none. Rows are at least a pack long, and
/// contiguous unless they repeat one element.
using stage_signature = void(const void*, const plane*, std::int64_t, std::int64_t, const stage_hints&);

/// A subterm whose values an earlier stage has kept.
template <class Term>
struct recalled : Term {
  static constexpr int cost = 1;

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_INLINE auto evaluate(const Source& source) const {
    return source.template recall<compute_t<typename Term::value_type>>();
  }
};

/// A stage's Source. The slots in `Totals` are in registers.
template <class L, std::uint64_t Totals, class... Ts>
struct stage_source {
  template <class T>
  using value = simd::pack<T, L>;
  template <int Slot>
  static constexpr bool is_total = (Totals >> Slot & 1) != 0;

  tuple<value<compute_t<Ts>>...> totals;
  const std::byte* at[sizeof...(Ts)];
  std::int64_t steps[sizeof...(Ts)];
  std::byte* kept;
  std::int64_t kept_step;

  template <int Slot, class T>
  [[nodiscard]] TENWELD_INLINE auto read() const {
    if constexpr (is_total<Slot>) {
      return item_at<Slot>(totals);
    } else {
      return simd::load_elements<T, L>(at[Slot]);
    }
  }
  template <class T>
  [[nodiscard]] TENWELD_INLINE auto recall() const {
    return simd::load_elements<T, L>(kept);
  }

  template <int... Slots>
  TENWELD_INLINE void advance(indices<Slots...> /*all*/) {
    ((at[Slots] += is_total<Slots> ? 0 : steps[Slots]), ...);
    kept += kept_step;
  }

  /// A term's values. Costly ones are also kept, if there is a place for them.
  template <class Term>
  [[nodiscard]] TENWELD_INLINE auto evaluate_and_keep(const Term& term) const {
    value<typename Term::value_type> values = term.template evaluate<0>(*this);
    if constexpr (Term::cost >= cpu_tuning::kept_cost) {
      if (kept != nullptr) values.value.store(kept);
    }
    return values;
  }
};

/// `Reducer::op`, with a cheaper maximum. That still keeps a NaN, because a lane of all ones is one.
template <class Reducer, class T, class L>
TENWELD_INLINE simd::pack<T, L> join_totals(const simd::pack<T, L>& a, const simd::pack<T, L>& b) {
  if constexpr (std::floating_point<T> && std::same_as<typename Reducer::op, maximum_op> && !TENWELD_FAST_MATH) {
    using bits = signed_of_size<sizeof(T)>;
    const simd::pack<bits, L> unordered(L::isa::template resize<bits>(is_nan(b).value));
    return simd::limit<simd::side::lower>(a, b) | simd::reinterpret<T>(unordered);
  } else {
    return typename Reducer::op{}(a, b);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
