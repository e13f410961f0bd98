// Takes what depends on totals alone out of a stage's loop. The compiler would leave a division or a root in it.
#pragma once

#include "tenweld/backend/gpu/lane.hpp"
#include "tenweld/backend/gpu/ptx/memory.hpp"
#include "tenweld/expr/terms.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A subterm that reads only totals, computed once for each line of a thread.
template <class Term, int Lines>
struct hoisted {
  using value_type = typename Term::value_type;
  using inputs = typename Term::inputs;
  using recipes = typename Term::recipes;
  static constexpr int widest = Term::widest;
  static constexpr int cost = 0;

  lane<compute_t<value_type>> of[Lines];

  template <int Slot, class Source>
  TENWELD_NODISCARD TENWELD_DEVICE auto evaluate(const Source& source) const {
    return of[source.i % Lines];
  }
};

/// The term with its largest such subterms computed. `Totals` has a bit for each slot that reads one.
template <std::uint64_t Totals, int Lines, int Slot, class Term, class Source>
TENWELD_DEVICE Term hoist(const Term& term, Source /*source*/) {
  return term;
}

template <std::uint64_t Totals, int Lines, int Slot, class Result, class Op, class... Args, class Source>
TENWELD_DEVICE auto hoist(const call<Result, Op, Args...>& term, Source source);

template <std::uint64_t Totals, int Lines, int Slot, class Result, class Op, class... Args, class Source, int... Is>
TENWELD_DEVICE auto hoist_arguments(const call<Result, Op, Args...>& term, const Source& source,
                                    indices<Is...> /*all*/) {
  using result =
      call<Result, Op,
           decltype(hoist<Totals, Lines, Slot + first_slot<Is, Args...>()>(item_at<Is>(term.args), source))...>;
  return result{term.op, {{hoist<Totals, Lines, Slot + first_slot<Is, Args...>()>(item_at<Is>(term.args), source)}...}};
}

template <std::uint64_t Totals, int Lines, int Slot, class Result, class Op, class... Args, class Source>
TENWELD_DEVICE auto hoist(const call<Result, Op, Args...>& term, Source source) {
  constexpr std::uint64_t slot_mask = ((std::uint64_t{1} << call<Result, Op, Args...>::inputs::size) - 1) << Slot;
  if constexpr ((Totals & slot_mask) == slot_mask) {
    hoisted<call<Result, Op, Args...>, Lines> values;
#pragma unroll
    for (int i = 0; i < Lines; ++i) values.of[i] = computed_here(term.template evaluate<Slot>(source.at(i)).value);
    return values;
  } else {
    return hoist_arguments<Totals, Lines, Slot>(term, source, indices_below<sizeof...(Args)>{});
  }
}

template <std::uint64_t Totals, int Lines, class... Terms, class Source, int... Is>
TENWELD_DEVICE auto hoist(const program<Terms...>& code, const Source& source, indices<Is...> /*all*/) {
  using result =
      program<decltype(hoist<Totals, Lines, first_slot<Is, Terms...>()>(item_at<Is>(code.terms), source))...>;
  return result{{{hoist<Totals, Lines, first_slot<Is, Terms...>()>(item_at<Is>(code.terms), source)}...}};
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
