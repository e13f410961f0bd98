// The elementwise operators and functions. Each returns an expression, and throws shape_error unless its operands
// broadcast.
#pragma once

#include <concepts>
#include <type_traits>

#include "tenweld/expr/apply.hpp"
#include "tenweld/ops/elementwise/assign.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {

#define TENWELD_UNARY(function, op)                              \
  template <tensor_like X>                                       \
  [[nodiscard]] auto function(X&& x) {                           \
    return impl::apply<impl::op>(#function, TENWELD_FORWARD(x)); \
  }
#define TENWELD_BINARY(function, op)                                                 \
  template <class A, class B>                                                        \
    requires elementwise_operands<A, B>                                              \
  [[nodiscard]] auto function(A&& a, B&& b) {                                        \
    return impl::apply<impl::op>(#function, TENWELD_FORWARD(a), TENWELD_FORWARD(b)); \
  }

TENWELD_UNARY(operator-, negate_op)
TENWELD_UNARY(operator~, bit_not_op)
TENWELD_UNARY(operator!, not_op)
TENWELD_BINARY(operator+, add_op)
TENWELD_BINARY(operator-, subtract_op)
TENWELD_BINARY(operator*, multiply_op)
TENWELD_BINARY(operator/, divide_op)
TENWELD_BINARY(operator%, remainder_op)
TENWELD_BINARY(operator&, bit_and_op)
TENWELD_BINARY(operator|, bit_or_op)
TENWELD_BINARY(operator^, bit_xor_op)
TENWELD_BINARY(operator<<, shift_left_op)
TENWELD_BINARY(operator>>, shift_right_op)
TENWELD_BINARY(operator==, equal_op)
TENWELD_BINARY(operator!=, not_equal_op)
TENWELD_BINARY(operator<, less_op)
TENWELD_BINARY(operator<=, less_equal_op)
TENWELD_BINARY(operator>, greater_op)
TENWELD_BINARY(operator>=, greater_equal_op)
TENWELD_BINARY(operator&&, and_op)
TENWELD_BINARY(operator||, or_op)

TENWELD_UNARY(abs, abs_op)
TENWELD_UNARY(sign, sign_op)
TENWELD_UNARY(floor, floor_op)
TENWELD_UNARY(ceil, ceil_op)
TENWELD_UNARY(trunc, trunc_op)
TENWELD_UNARY(round, round_op)
TENWELD_UNARY(sqrt, sqrt_op)
TENWELD_UNARY(rsqrt, rsqrt_op)
TENWELD_UNARY(square, square_op)
TENWELD_UNARY(exp, exp_op)
TENWELD_UNARY(expm1, expm1_op)
TENWELD_UNARY(log, log_op)
TENWELD_UNARY(log1p, log1p_op)
TENWELD_UNARY(log2, log2_op)
TENWELD_BINARY(pow, pow_op)
TENWELD_UNARY(sin, sin_op)
TENWELD_UNARY(cos, cos_op)
TENWELD_UNARY(tan, tan_op)
TENWELD_BINARY(atan2, atan2_op)
TENWELD_UNARY(tanh, tanh_op)
TENWELD_UNARY(erf, erf_op)
TENWELD_UNARY(sigmoid, sigmoid_op)
TENWELD_UNARY(softplus, softplus_op)
TENWELD_UNARY(relu, relu_op)
TENWELD_BINARY(leaky_relu, leaky_relu_op)
TENWELD_UNARY(gelu, gelu_op)
TENWELD_UNARY(silu, silu_op)
TENWELD_BINARY(minimum, minimum_op)
TENWELD_BINARY(maximum, maximum_op)
TENWELD_BINARY(floor_div, floor_div_op)
TENWELD_BINARY(floor_mod, floor_mod_op)
TENWELD_UNARY(isnan, isnan_op)
TENWELD_UNARY(isinf, isinf_op)
TENWELD_UNARY(isfinite, isfinite_op)

#undef TENWELD_BINARY
#undef TENWELD_UNARY

template <tensor_like X>
[[nodiscard]] auto operator+(X&& x) {
  return impl::make_expression("operator+", impl::term_of(x), TENWELD_FORWARD(x));
}

/// `minimum(maximum(x, low), high)`.
template <class X, class Low, class High>
  requires elementwise_operands<X, Low, High>
[[nodiscard]] auto clamp(X&& x, Low&& low, High&& high) {
  return impl::apply<impl::clamp_op>("clamp", TENWELD_FORWARD(x), TENWELD_FORWARD(low), TENWELD_FORWARD(high));
}

/// Rounds at once. To an integer it truncates and saturates, and NaN gives 0.
template <element T, tensor_like X>
[[nodiscard]] auto cast(X&& x) {
  return impl::make_expression("cast", impl::rounded_to<T>(impl::term_of(x)), TENWELD_FORWARD(x));
}

/// `a` where `condition` is nonzero, and `b` elsewhere. Both are computed everywhere.
template <class Condition, class A, class B>
  requires elementwise_operands<Condition, A, B>
[[nodiscard]] auto where(Condition&& condition, A&& a, B&& b) {
  if constexpr (impl::on_one_device<Condition, A, B>()) {
    using T = detail::promoted_t<A, B>;
    constexpr auto rule = detail::misfit::throws;
    constexpr detail::type_list<A, B> values;
    const auto term = impl::make_call<T>(impl::select_op{}, impl::argument_term<bool, rule>("where", condition),
                                         impl::value_term<T, rule>("where", values, a),
                                         impl::value_term<T, rule>("where", values, b));
    return impl::make_expression("where", term, TENWELD_FORWARD(condition), TENWELD_FORWARD(a), TENWELD_FORWARD(b));
  } else {
    return impl::placeholder(condition, a, b);
  }
}

/// `f(a, b, ...)` for each element. `f` is copied, has no side effects, and has a const call operator that is marked
/// TENWELD_HOST_DEVICE. It gets 16-bit floats as float, unless it takes only their own types.
template <class F, class... Xs>
  requires elementwise_operands<Xs...>
[[nodiscard]] auto map(F f, Xs&&... xs) {
  using op = impl::mapped_op_for<F, impl::element_of_t<Xs>...>;
  constexpr bool callable = !std::is_void_v<op>;
  static_assert(callable,
                "tenweld: map's functor needs a const call operator from one element of each operand to a number.");
  if constexpr (callable && impl::on_one_device<Xs...>()) {
    const auto term = impl::make_call<typename op::result>(
        op{f}, impl::argument_term<impl::element_of_t<Xs>, detail::misfit::wraps>("map", xs)...);
    return impl::make_expression("map", term, TENWELD_FORWARD(xs)...);
  } else {
    return impl::placeholder(xs...);
  }
}

namespace impl {

template <class Op, class Destination, class Source>
void update(const char* op, Destination& destination, const Source& source) {
  constexpr bool keeps_category = category<promoted_t<Destination, Source>> <= category<value_t<Destination>>;
  static_assert(keeps_category,
                "tenweld: the result does not fit the left side's kind of type. cast<T>() the right side.");
  auto result = apply<Op>(op, destination, source);
  using T = value_t<Destination>;
  if constexpr (integer<T> && keeps_category && !std::same_as<value_t<decltype(result)>, T>) {
    assign_each(op, tuple<Destination&>{{destination}},
                make_expression(op, make_call<T>(wrap_to_op<T>{}, result.term()), result));
  } else {
    assign_each(op, tuple<Destination&>{{destination}}, result);
  }
}

}  // namespace impl

// These write in place, so the right side must broadcast to the left. Integers wrap to its type. A temporary
// tensor would lose the write; a compiler that refuses one quotes the operator's line, with its advice.
#define TENWELD_UPDATE(function, op)                                      \
  template <write_target Destination, operand_like Source>                \
  Destination function(Destination&& destination, const Source& source) { \
    impl::update<impl::op>(#function, destination, source);               \
    return TENWELD_FORWARD(destination);                                  \
  }                                                                       \
  template <detail::temporary_tensor Destination, operand_like Source>    \
  void function(Destination&&, const Source&) = delete;

TENWELD_UPDATE(operator+=, add_op)           // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator-=, subtract_op)      // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator*=, multiply_op)      // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator/=, divide_op)        // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator%=, remainder_op)     // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator&=, bit_and_op)       // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator|=, bit_or_op)        // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator^=, bit_xor_op)       // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator<<=, shift_left_op)   // not on a temporary tensor: say x = where(m, 0, x)
TENWELD_UPDATE(operator>>=, shift_right_op)  // not on a temporary tensor: say x = where(m, 0, x)

#undef TENWELD_UPDATE

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
