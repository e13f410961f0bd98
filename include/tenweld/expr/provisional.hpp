// Terms that are real although no real tensor or cast is among their operands, such as `where(c, 0.1, 0.7)` and
// `ints * 0.1`. Nothing has chosen their precision, so they are float only until they meet a double.
#pragma once

#include <concepts>
#include <type_traits>

#include "tenweld/expr/functors.hpp"
#include "tenweld/expr/numbers.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// A plain number that keeps its digits for later.
struct provisional_number : constant<float> {
  double digits;
};

template <number Number>
provisional_number make_provisional(Number value) {
  return {{saturated<float>(value)}, saturated<double>(value)};
}

/// Makes an integer or a bool real where promotion asks for it, and no cast does.
template <std::floating_point T>
struct to_real_op : arithmetic {
  static constexpr int cost = 2;

  template <class X>
  TENWELD_GENERIC auto operator()(const X& x) const {
    return convert<T>(x);
  }
};

/// The ops that work in any precision. A cast or a caller's functor fixes its own.
template <class Op>
concept generic_op = std::is_base_of_v<arithmetic, Op> || std::same_as<Op, select_op>;

template <class Term>
inline constexpr bool is_provisional = std::same_as<Term, provisional_number>;

template <class Term>
concept leaves_precision_open = is_provisional<Term> || !floating<typename Term::value_type>;

template <generic_op Op, class... Args>
inline constexpr bool is_provisional<call<float, Op, Args...>> = (leaves_precision_open<Args> && ...);

// `in_double(term)` is a provisional term, computed in double from its numbers and integers on.

inline constant<double> in_double(const provisional_number& term) { return {term.digits}; }

/// An integer or a condition stays as it is, with any real values within it.
template <class Term>
  requires(!floating<typename Term::value_type>)
Term in_double(const Term& term) {
  return term;
}

template <class Op, class... Args>
auto in_double(const call<float, Op, Args...>& term) {
  using wide_op = std::conditional_t<std::same_as<Op, to_real_op<float>>, to_real_op<double>, Op>;
  return [&]<int... Is>(indices<Is...> /*all*/) {
    return make_call<double>(wide_op{}, in_double(item_at<Is>(term.args))...);
  }(indices_below<sizeof...(Args)>{});
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
