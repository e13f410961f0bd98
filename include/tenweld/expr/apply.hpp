// Builds the expression of an op on its operands, with the conversions that promotion asks for.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "tenweld/expr/comparisons.hpp"
#include "tenweld/expr/conversions.hpp"
#include "tenweld/expr/expression.hpp"
#include "tenweld/expr/functors.hpp"
#include "tenweld/expr/numbers.hpp"
#include "tenweld/expr/promotion.hpp"
#include "tenweld/expr/provisional.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <tensor_like X>
using term_t = decltype(term_of(std::declval<const X&>()));

/// The type of the least and greatest values of `X`, which must equal some of its own.
template <tensor_like X>
using extreme_t = unrounded_t<term_t<X>>;

/// The term that gives `x` to an op that computes on T.
template <class T, misfit Rule, operand_like X>
auto argument_term([[maybe_unused]] const char* op, const X& x) {
  if constexpr (number<X>) {
    return constant<compute_t<T>>{fit_number<compute_t<T>, Rule>(op, x)};
  } else {
    return computed_as<T>(term_of(x));
  }
}

/// Whether `X` leaves the precision of a real op open.
template <class X>
concept open_operand = number<X> || leaves_precision_open<term_t<X>>;

/// As `argument_term`, for an op on `Xs` that gives a T.
template <class T, misfit Rule, class... Xs, operand_like X>
auto value_term([[maybe_unused]] const char* op, type_list<Xs...> /*operands*/, const X& x) {
  if constexpr (!(std::same_as<T, float> && (open_operand<Xs> && ...))) {
    return argument_term<T, Rule>(op, x);
  } else if constexpr (number<X>) {
    return make_provisional(x);
  } else if constexpr (floating<value_t<X>>) {
    return term_of(x);
  } else {
    return make_call<float>(to_real_op<float>{}, term_of(x));
  }
}

template <class Op, class Promoted, class... Xs>
auto op_term(const char* op, const Xs&... xs) {
  using T = typename Op::template operand<Promoted>;
  if constexpr (std::is_base_of_v<predicate, Op>) {
    return make_call<bool>(Op{}, argument_term<T, Op::on_misfit>(op, xs)...);
  } else {
    return stored_as<typename Op::template result<Promoted>>(
        make_call<T>(Op{}, value_term<T, Op::on_misfit>(op, type_list<Xs...>{}, xs)...));
  }
}

/// Whether comparing the tensor `A` with `B` in their promoted type gives the answer that is wanted.
template <class Promoted, class A, class B>
constexpr bool compares_as_promoted() {
  if constexpr (tensor_like<B>) {
    return keeps_digits_of<Promoted, value_t<A>> && keeps_digits_of<Promoted, value_t<B>>;
  } else if constexpr (std::integral<Promoted>) {
    return holds_all<Promoted, B>;
  } else {
    return floating<value_t<A>>;
  }
}

template <class Op, class Promoted, class A, class B>
auto comparison_term(const char* op, const A& a, const B& b) {
  if constexpr (number<A>) {
    return comparison_term<mirrored_op<Op>, Promoted>(op, b, a);
  } else if constexpr (compares_as_promoted<Promoted, A, B>()) {
    return op_term<Op, Promoted>(op, a, b);
  } else if constexpr (tensor_like<B>) {
    return compare_widened<Op>(term_of(a), term_of(b));
  } else {
    return compare_with_number<Op, arithmetic::operand<value_t<A>>>(term_of(a), b);
  }
}

/// What a call that has failed a static_assert returns, so that no further errors follow.
template <class X, class... Rest>
auto placeholder(const X& x, const Rest&... rest) {
  if constexpr (tensor_like<X>) {
    return make_expression("", term_of(x), x);
  } else {
    return placeholder(rest...);
  }
}

template <class Op, class... Xs>
auto apply(const char* op, Xs&&... xs) {
  using T = promoted_t<Xs...>;
  constexpr bool bool_allowed = Op::takes_bool || !std::same_as<T, bool>;
  constexpr bool floats_allowed = Op::takes_floats || !floating<T>;
  static_assert(bool_allowed, "tenweld: this op does not take bool. Use !, ^ or cast<int>(x).");
  static_assert(floats_allowed, "tenweld: bit ops take integers, not floats. Use &&, || or cast<int>(x).");
  if constexpr (!(on_one_device<Xs...>() && bool_allowed && floats_allowed)) {
    return placeholder(xs...);
  } else if constexpr (std::is_base_of_v<comparing, Op>) {
    return make_expression(op, comparison_term<Op, T>(op, xs...), TENWELD_FORWARD(xs)...);
  } else {
    return make_expression(op, op_term<Op, T>(op, xs...), TENWELD_FORWARD(xs)...);
  }
}

/// Calls the caller's functor on each lane. `Args` are the types that it takes, and `Result` what it returns.
template <class F, element Result, element... Args>
struct mapped_op {
  using result = Result;
  static constexpr int cost = functor_cost;

  F f;

  template <class... Xs>
  TENWELD_GENERIC auto operator()(const Xs&... xs) const {
    return call_on_lanes<Result, Args...>(f, xs...);
  }
};

/// The type in which a caller's functor gets an operand. A plain number keeps its own.
template <operand_like X>
auto element_of() {
  if constexpr (tensor_like<X>) {
    return value_t<X>{};
  } else {
    return std::conditional_t<element<std::remove_cvref_t<X>>, std::remove_cvref_t<X>, double>{};
  }
}
template <class X>
using element_of_t = decltype(element_of<X>());

template <class F, class... Args>
concept gives_element = element<std::remove_cvref_t<std::invoke_result_t<const F&, Args...>>>;

template <class F, class... Ts>
auto* choose_mapped_op() {
  if constexpr (gives_element<F, compute_t<Ts>...>) {
    return static_cast<
        mapped_op<F, std::remove_cvref_t<std::invoke_result_t<const F&, compute_t<Ts>...>>, compute_t<Ts>...>*>(
        nullptr);
  } else if constexpr (gives_element<F, Ts...>) {
    return static_cast<mapped_op<F, std::remove_cvref_t<std::invoke_result_t<const F&, Ts...>>, Ts...>*>(nullptr);
  } else {
    return static_cast<void*>(nullptr);
  }
}

/// void if `F` cannot be called on elements of these types.
template <class F, class... Ts>
using mapped_op_for = std::remove_pointer_t<decltype(choose_mapped_op<F, Ts...>())>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
