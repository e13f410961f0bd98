// The checks of the `_into` ops, which write a list of results and its length into the caller's memory.
#pragma once

#include "tenweld/expr/index_check.hpp"
#include "tenweld/ops/elementwise/assign.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Guards the body of an `_into` op.
template <class Out, int OutRank, class Counts, int CountsRank, class... Inputs>
constexpr bool can_compact_into() {
  constexpr bool counts_fit =
      index_element<value_t<Counts>> && sizeof(value_t<Counts>) == 8 && rank_of<Counts> == CountsRank;
  constexpr bool out_rank_fits = rank_of<Out> == OutRank;
  static_assert(counts_fit,
                "tenweld: the count must be int64 of rank 0, as empty<std::int64_t>({}, device); rank 1 for rows.");
  static_assert(out_rank_fits,
                "tenweld: `out` has the wrong rank. Give it the rank of the form that returns its result.");
  return counts_fit && out_rank_fits && is_writable<Out>() && is_writable<Counts>() &&
         on_one_device<Out, Counts, Inputs...>() && can_compute<device_t<Out>>();
}

inline void check_separate(const char* op, const region& out, const region& counts) {
  if (out.may_overlap(counts.only, counts.nest)) {
    fail<shape_error>(op, "`out` and the count overlap; give each its own elements");
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
