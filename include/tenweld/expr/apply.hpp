// Builds the expression of an op on its operands, with the conversions that promotion asks for.
#pragma once

#include <concepts>
#include <type_traits>

#include "tenweld/expr/conversions.hpp"
#include "tenweld/expr/expression.hpp"
#include "tenweld/expr/functors.hpp"
#include "tenweld/expr/numbers.hpp"
#include "tenweld/expr/promotion.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// The term that gives `x` to an op that computes on T.
template <class T, misfit Rule, operand_like X>
auto argument_term([[maybe_unused]] const char* op, const X& x) {
  if constexpr (number<X>) {
    return constant<compute_t<T>>{fit_number<compute_t<T>, Rule>(op, x)};
  } else {
    return computed_as<T>(term_of(x));
  }
}

template <class T, class X>
constexpr bool may_misfit() {
  if constexpr (integer<T> && std::integral<X>) {
    return !holds_all<T, X>;
  } else {
    return false;
  }
}

/// -1 or 1 for a number below or above every T, else 0.
template <class T, class X>
int side_of([[maybe_unused]] const X& x) {
  if constexpr (may_misfit<T, X>()) {
    return holds<T>(x) ? 0 : is_negative(x) ? -1 : 1;
  } else {
    return 0;
  }
}

template <class Op, class Promoted, class... Xs>
auto op_term(const char* op, const Xs&... xs) {
  using T = typename Op::template operand<Promoted>;
  using Result = typename Op::template result<Promoted>;
  constexpr bool gives_truth = std::is_base_of_v<predicate, Op>;
  const auto plain =
      make_call<std::conditional_t<gives_truth, bool, T>>(Op{}, argument_term<T, Op::on_misfit>(op, xs)...);
  if constexpr (gives_truth && (may_misfit<T, Xs>() || ...)) {
    const constant<bool> fits{((side_of<T>(xs) == 0) && ...)};
    return make_call<bool>(select_op{}, fits, plain, constant<bool>{Op{}(side_of<T>(xs)...)});
  } else {
    return stored_as<Result>(plain);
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
  if constexpr (on_one_device<Xs...>() && bool_allowed && floats_allowed) {
    return make_expression(op, op_term<Op, T>(op, xs...), TENWELD_FORWARD(xs)...);
  } else {
    return placeholder(xs...);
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
