// Comparisons that stay exact where promotion would round an operand.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tenweld/base/non_finite.hpp"
#include "tenweld/expr/conversions.hpp"
#include "tenweld/expr/functors.hpp"
#include "tenweld/expr/numbers.hpp"
#include "tenweld/expr/provisional.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Whether arithmetic on T has every value of Other. An integer promotes only to a type that has its sign.
template <class T, class Other>
inline constexpr bool keeps_digits_of =
    // NOLINTNEXTLINE(misc-redundant-expression): the two may be one type
    floating<Other> || std::numeric_limits<Other>::digits <= std::numeric_limits<compute_t<T>>::digits;

/// The power of two above every value of the integer type T.
template <std::floating_point Real, integer T>
inline constexpr Real beyond = 2 * static_cast<Real>(T{1} << (std::numeric_limits<T>::digits - 1));

/// `Op` with its operands exchanged.
template <class Op>
struct mirrored_op : comparing {
  template <class X>
  TENWELD_GENERIC auto operator()(const X& a, const X& b) const {
    return Op{}(b, a);
  }
};

/// Compares two of double, int64 and uint64, none of which holds another.
template <class Op>
struct mixed_comparison_op {
  static constexpr int cost = 8;

  template <class A, class B>
  TENWELD_GENERIC auto operator()(const A& a, const B& b) const {
    if constexpr (real_lanes<A> || (signed_lanes<A> && !real_lanes<B>)) {
      return mixed_comparison_op<mirrored_op<Op>>{}(b, a);
    } else if constexpr (real_lanes<B>) {
      return with_real(a, b);
    } else {
      using truth = typename A::template with<bool>;
      return select(b < all_of<B>(0), truth(Op{}(1, 0)), Op{}(a, reinterpret<typename A::element>(b)));
    }
  }

 private:
  /// Rounding keeps the order, but may make a tie. The real is then whole, and compares as an integer.
  template <class Whole, class Real>
  TENWELD_GENERIC static auto with_real(const Whole& whole, const Real& real) {
    using T = typename Whole::element;
    using truth = typename Whole::template with<bool>;
    const Real rounded = convert<double>(whole);
    const truth unsure = (rounded == real) & (abs(rounded) >= Real(0x1p53));
    if (!any_lane(unsure)) return Op{}(rounded, real);
    const truth fits = rounded < Real(beyond<double, T>);
    const truth as_integers = Op{}(whole, convert<T>(select(fits, rounded, all_of<Real>(0))));
    return select(unsure, select(fits, as_integers, truth(Op{}(0, 1))), Op{}(rounded, real));
  }
};

/// The term in double, or in a 64-bit integer if double would round it. Nothing in it is rounded on the way.
template <class Term>
auto widened_exactly(const Term& term) {
  using T = typename Term::value_type;
  using wide_integer = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
  using wide = std::conditional_t<keeps_digits_of<double, T>, double, wide_integer>;
  if constexpr (std::same_as<T, wide>) {
    return term;
  } else if constexpr (is_provisional<Term>) {
    return in_double(term);
  } else {
    return make_call<wide>(convert_op<wide>{}, term);
  }
}

/// Compares two terms whose promoted type would round one of them.
template <class Op, class A, class B>
auto compare_widened(const A& a, const B& b) {
  using TA = typename A::value_type;
  using TB = typename B::value_type;
  if constexpr (keeps_digits_of<double, TA> && keeps_digits_of<double, TB>) {
    return make_call<bool>(Op{}, widened_exactly(a), widened_exactly(b));
  } else if constexpr (floating<TA> || floating<TB>) {
    return make_call<bool>(mixed_comparison_op<Op>{}, widened_exactly(a), widened_exactly(b));
  } else {
    using left = std::conditional_t<std::is_signed_v<TA>, std::int64_t, std::uint64_t>;
    using right = std::conditional_t<std::is_signed_v<TB>, std::int64_t, std::uint64_t>;
    return make_call<bool>(mixed_comparison_op<Op>{}, computed_as<left>(a), computed_as<right>(b));
  }
}

/// -1, 0 or 1 as `value` is below, at or above `nearest`, to which it saturates. It is not NaN.
template <integer T, class Number>
int side_of(Number value, T nearest) {
  if constexpr (std::integral<Number>) {
    return holds<T>(value) ? 0 : is_negative(value) ? -1 : 1;
  } else {
    if (value >= beyond<Number, T>) return 1;
    const auto whole = static_cast<Number>(nearest);
    if constexpr (floating<Number>) {
      return int{comparable(value) > comparable(whole)} - int{comparable(value) < comparable(whole)};
    } else {
      return int{value > whole} - int{value < whole};
    }
  }
}

/// What stands in for a number that integers of type T are compared with.
template <integer T>
struct threshold {
  T value;
  bool decides;  ///< or else every integer gives `outcome`
  bool outcome;
};

/// The threshold for `Op{}(x, value)`.
template <class Op, integer T, class Number>
threshold<T> threshold_for(Number value) {
  const T nearest = saturated<T>(value);
  if constexpr (std::floating_point<Number>) {
    if (has_nan_bits(static_cast<double>(value))) return {nearest, false, Op{}(0, 1) && Op{}(1, 0)};
  }
  // Only `nearest` itself can compare differently with the number and with `nearest`.
  const int side = side_of(value, nearest);
  const bool outcome = Op{}(0, side);
  if (outcome == Op{}(0, 0)) return {nearest, true, outcome};
  const bool orders = Op{}(0, 1) != Op{}(1, 0);
  if (!orders || nearest == (side > 0 ? highest<T> : lowest<T>)) return {nearest, false, outcome};
  return {static_cast<T>(side > 0 ? nearest + 1 : nearest - 1), true, outcome};
}

/// `Op{}(term, value)` as a comparison of integers of type T, for a number that T may not hold.
template <class Op, integer T, class Term, number Number>
auto compare_with_number(const Term& term, Number value) {
  const threshold<T> bound = threshold_for<Op, T>(static_cast<compute_t<Number>>(value));
  return make_call<bool>(select_op{}, constant<bool>{bound.decides},
                         make_call<bool>(Op{}, computed_as<T>(term), constant<T>{bound.value}),
                         constant<bool>{bound.outcome});
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
