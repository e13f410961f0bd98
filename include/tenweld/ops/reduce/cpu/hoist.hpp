// Takes what depends on totals alone out of a stage. It then runs once for each tile, with a line in each lane.
#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/expr/functors.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// A subterm that reads only totals. Its values take the place of those in its first slot.
template <class Term, class First>
struct hoisted {
  using value_type = typename Term::value_type;
  using inputs = typename Term::inputs;
  using recipes = typename Term::recipes;
  static constexpr int widest = Term::widest;
  static constexpr int cost = Term::cost;  // so that what is kept does not change

  program<Term> code;

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_INLINE auto evaluate(const Source& source) const {
    return source.template read<Slot, First>();
  }
};

/// The hoisted subterms of a program.
struct hoist_list {
  struct entry {
    erased_program values;
    int slot;
  };
  entry entries[max_operands];
  int count = 0;
};

/// `Totals` has a bit for each of the term's slots that reads one, and Slot is the first of those in its program.
template <std::uint64_t Totals, int Slot, class Term, class Inputs = typename Term::inputs>
struct hoisting {
  static Term apply(const Term& term) { return term; }
  static void list(const Term& /*term*/, hoist_list& /*all*/) {}
};

template <std::uint64_t Totals, int Slot, class Result, class Op, class... Args, class First, class... Rest>
  requires(Totals != 0)
struct hoisting<Totals, Slot, call<Result, Op, Args...>, type_list<First, Rest...>> {
  using term_type = call<Result, Op, Args...>;
  static constexpr std::uint64_t own_slots = (std::uint64_t{2} << sizeof...(Rest)) - 1;
  static constexpr bool is_hoisted =
      (Totals & own_slots) == own_slots && term_type::cost >= dividing::cost &&
      std::same_as<Result, compute_t<First>> &&
      (std::same_as<First, compute_t<First>> && ... && std::same_as<Rest, compute_t<Rest>>);
  template <int Index, class Arg>
  using argument =
      hoisting<((Totals & own_slots) >> first_slot<Index, Args...>()), Slot + first_slot<Index, Args...>(), Arg>;

  static auto apply(const term_type& term) {
    if constexpr (is_hoisted) {
      return hoisted<term_type, First>{{{{term}}}};
    } else {
      return [&]<int... Is>(indices<Is...> /*all*/) {
        return make_call<Result>(term.op, argument<Is, Args>::apply(item_at<Is>(term.args))...);
      }(indices_below<sizeof...(Args)>{});
    }
  }

  /// Takes what `apply` gave, and borrows from it.
  template <class Applied>
  static void list(const Applied& term, hoist_list& all) {
    if constexpr (is_hoisted) {
      all.entries[all.count++] = {{&facts_of<program<term_type>>, &term.code}, Slot};
    } else {
      [&]<int... Is>(indices<Is...> /*all*/) {
        (argument<Is, Args>::list(item_at<Is>(term.args), all), ...);
      }(indices_below<sizeof...(Args)>{});
    }
  }
};

/// A program with its largest such subterms hoisted, unless they cost less than a division.
template <std::uint64_t Totals, class Program, class All = indices_below<Program::outputs::size>>
struct hoisted_program;

template <std::uint64_t Totals, class... Terms, int... Is>
struct hoisted_program<Totals, program<Terms...>, indices<Is...>> {
  template <int Index, class Term>
  using output = hoisting<(Totals >> first_slot<Index, Terms...>()), first_slot<Index, Terms...>(), Term>;

  program<decltype(output<Is, Terms>::apply(std::declval<Terms>()))...> code;
  hoist_list hoists;

  explicit hoisted_program(const program<Terms...>& whole)
      : code{{{output<Is, Terms>::apply(item_at<Is>(whole.terms))}...}} {
    (output<Is, Terms>::list(item_at<Is>(code.terms), hoists), ...);
  }
  hoisted_program(const hoisted_program&) = delete;
  hoisted_program& operator=(const hoisted_program&) = delete;
  ~hoisted_program() = default;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
