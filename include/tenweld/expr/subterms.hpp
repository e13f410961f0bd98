// Finds and replaces the subterms of one type. Only the arguments of calls are searched.
#pragma once

#include <concepts>
#include <type_traits>

#include "tenweld/base/tuple.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class Target, class Term>
inline constexpr int occurrences = int{std::same_as<Target, Term>};
template <class Target, class Result, class Op, class... Args>
inline constexpr int occurrences<Target, call<Result, Op, Args...>> =
    (int{std::same_as<Target, call<Result, Op, Args...>>} + ... + occurrences<Target, Args>);
template <class Target, class... Terms>
inline constexpr int occurrences<Target, program<Terms...>> = (0 + ... + occurrences<Target, Terms>);

template <class Target, class Term>
inline constexpr bool contains = occurrences<Target, Term> != 0;

/// The term with `change(subterm)` in the place of each Target.
template <class Target, class Term, class Change>
auto replaced(const Term& term, [[maybe_unused]] const Change& change) {
  if constexpr (std::same_as<Target, Term>) {
    return change(term);
  } else if constexpr (contains<Target, Term>) {
    return [&]<int... Is, class... Args>(const indexed_tuple<indices<Is...>, Args...>& args) {
      return make_call<typename Term::value_type>(term.op, replaced<Target>(item_at<Is>(args), change)...);
    }(term.args);
  } else {
    return term;
  }
}

/// Whether `test(subterm, its first slot)` holds for each Target. The term's own inputs start at `slot`.
template <class Target, class Term, class Test>
bool holds_for_each([[maybe_unused]] const Term& term, [[maybe_unused]] int slot, [[maybe_unused]] const Test& test) {
  if constexpr (std::same_as<Target, Term>) {
    return test(term, slot);
  } else if constexpr (contains<Target, Term>) {
    return [&]<int... Is, class... Args>(const indexed_tuple<indices<Is...>, Args...>& args) {
      return (holds_for_each<Target>(item_at<Is>(args), slot + first_slot<Is, Args...>(), test) && ...);
    }(term.args);
  } else {
    return true;
  }
}

/// Whether two terms are known to give the same values from the same inputs.
template <class Term>
bool same_function([[maybe_unused]] const Term& a, [[maybe_unused]] const Term& b) {
  if constexpr (std::is_base_of_v<constant<typename Term::value_type>, Term>) {
    using bits = unsigned_of_size<sizeof(a.value)>;
    return bit_cast<bits>(a.value) == bit_cast<bits>(b.value);
  } else {
    return std::is_empty_v<Term>;
  }
}

template <class Result, class Op, class... Args>
bool same_function(const call<Result, Op, Args...>& a, const call<Result, Op, Args...>& b) {
  return [&]<int... Is>(indices<Is...> /*all*/) {
    return std::is_empty_v<Op> && (same_function(item_at<Is>(a.args), item_at<Is>(b.args)) && ...);
  }(indices_below<sizeof...(Args)>{});
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
