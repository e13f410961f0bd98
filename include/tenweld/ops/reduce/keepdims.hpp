// Lazy reductions, whose reduced axes stay with an extent of 1. An assignment whose reductions all run over the same
// axes is one kernel. Each throws shape_error for an axis that does not exist or is named twice.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/ops/elementwise/math.hpp"
#include "tenweld/ops/reduce/recipe.hpp"
#include "tenweld/ops/reduce/reduce.hpp"

namespace tenweld::inline v1 {

struct keepdims_t {
  explicit keepdims_t() = default;
};
/// Makes a reduction lazy, and keeps its axes with an extent of 1.
inline constexpr keepdims_t keepdims{};

inline namespace TENWELD_CONFIG {
namespace impl {

/// The values of `x` with the `value_type` T. A 16-bit float is not rounded.
template <element T, tensor_like X>
auto typed_as(const char* op, const X& x) {
  return make_expression(op, stored_as<T>(term_of(x)), x);
}

/// How many elements each line over `axes` has.
inline double line_length(int_list shape, unsigned axes) {
  double length = 1;
  for (int axis = 0; axis < shape.size(); ++axis)
    length *= (axes >> axis & 1U) != 0 ? static_cast<double>(shape[axis]) : 1;
  return length;
}

template <tensor_like X>
using mean_t = typename averaging<value_t<X>>::result;

/// What the mean and the variance of `X` are computed in.
template <tensor_like X>
using moment_t = std::conditional_t<floating<value_t<X>>, compute_t<value_t<X>>, double>;

template <tensor_like X>
auto lazy_sum(const char* op, const X& x, unsigned axes) {
  using T = total_t<value_t<X>>;
  return lazy_totals<summing<compute_t<T>>, T>(op, x, axes);
}

/// A product of floats would leave their range much sooner than a sum.
template <tensor_like X>
auto lazy_prod(const char* op, const X& x, unsigned axes) {
  using T = total_t<value_t<X>>;
  return typed_as<T>(op, lazy_totals<multiplying<std::conditional_t<floating<T>, double, T>>>(op, x, axes));
}

/// The mean in moment_t.
template <tensor_like X>
auto first_moment(const char* op, const X& x, unsigned axes) {
  return lazy_totals<summing<moment_t<X>>>(op, x, axes) / line_length(x.shape(), axes);
}

template <tensor_like X>
auto lazy_mean(const char* op, const X& x, unsigned axes) {
  return typed_as<mean_t<X>>(op, first_moment(op, x, axes));
}

/// The deviations from the mean, and the variance, both in moment_t. It is the corrected two-pass algorithm: the mean
/// of the first deviations is what rounding did to the mean.
template <tensor_like X>
auto deviations_and_variance(const char* op, const X& x, unsigned axes) {
  const auto deviations = x - first_moment(op, x, axes);
  const auto error = first_moment(op, deviations, axes);
  return std::pair{deviations - error, relu(first_moment(op, square(deviations), axes) - square(error))};
}

template <tensor_like X>
auto lazy_var(const char* op, const X& x, unsigned axes) {
  return typed_as<mean_t<X>>(op, deviations_and_variance(op, x, axes).second);
}

/// Has the type that `max` gives. An empty line gives the reducer's identity.
template <extreme Which, tensor_like X>
auto lazy_extreme(const char* op, const X& x, unsigned axes) {
  using T = extreme_t<X>;
  if constexpr (std::same_as<T, bool>) {
    const auto totals = lazy_totals<finding<std::uint8_t, Which>>(op, x, axes);
    return typed_as<bool>(op, totals);
  } else {
    return lazy_totals<finding<compute_t<T>, Which>, T>(op, x, axes);
  }
}

template <tensor_like X>
auto lazy_min(const char* op, const X& x, unsigned axes) {
  check_has_extremes(op, x.shape(), axes);
  return lazy_extreme<extreme::least>(op, x, axes);
}

template <tensor_like X>
auto lazy_max(const char* op, const X& x, unsigned axes) {
  check_has_extremes(op, x.shape(), axes);
  return lazy_extreme<extreme::greatest>(op, x, axes);
}

template <tensor_like X>
auto lazy_any(const char* op, const X& x, unsigned axes) {
  return lazy_extreme<extreme::greatest>(op, typed_as<bool>(op, x), axes);
}

template <tensor_like X>
auto lazy_all(const char* op, const X& x, unsigned axes) {
  return lazy_extreme<extreme::least>(op, typed_as<bool>(op, x), axes);
}

template <tensor_like X>
auto lazy_count_nonzero(const char* op, const X& x, unsigned axes) {
  return lazy_sum(op, typed_as<bool>(op, x), axes);
}

/// Two passes in double. The result has `Rank` axes.
template <int Rank, tensor_like X>
auto variance(const X& x, unsigned axes) {
  constexpr const char* op = "var";
  const auto wide = typed_as<double>(op, x);
  using reducer = averaging<double, mean_t<X>>;
  return reduce<reducer, reads::values, Rank>(op, square(wide - first_moment(op, wide, axes)), axes);
}

}  // namespace impl

// Defines `f(x, axis, last)` and `f(x, {axes}, last)`. `call` sees `op`, `x`, the set `axes` and `last`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENWELD_OVER_AXES(function, Last, last, call)                                                  \
  template <tensor_like X, std::size_t Count>                                                          \
  [[nodiscard]] auto function(const X& x, const std::array<std::int64_t, Count>& named, Last last) {   \
    constexpr const char* op = #function;                                                              \
    const unsigned axes = impl::has_axes<X::rank, Count>() ? detail::axis_set(op, named, X::rank) : 0; \
    return call;                                                                                       \
  }                                                                                                    \
  template <tensor_like X, std::size_t Count>                                                          \
  [[nodiscard]] auto function(const X& x, detail::braced_list<Count> axes, Last last) {                \
    return function(x, detail::to_array(axes), last);                                                  \
  }                                                                                                    \
  template <tensor_like X, detail::integer Axis>                                                       \
  [[nodiscard]] auto function(const X& x, Axis axis, Last last) {                                      \
    return function(x, shape_t<1>{detail::list_entry(axis).value}, last);                              \
  }
// NOLINTEND(bugprone-macro-parentheses)
#define TENWELD_KEEPDIMS(function) \
  TENWELD_OVER_AXES(function, [[maybe_unused]] keepdims_t, keep, impl::lazy_##function(op, x, axes))

// windows.h defines these as macros.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

TENWELD_KEEPDIMS(sum)
TENWELD_KEEPDIMS(prod)
TENWELD_KEEPDIMS(mean)
TENWELD_KEEPDIMS(var)
TENWELD_KEEPDIMS(min)
TENWELD_KEEPDIMS(max)
TENWELD_KEEPDIMS(any)
TENWELD_KEEPDIMS(all)
TENWELD_KEEPDIMS(count_nonzero)

#undef TENWELD_KEEPDIMS

#pragma pop_macro("max")
#pragma pop_macro("min")

/// The mean of the squared deviations from the mean, over all axes. It has the type that `mean` gives.
template <tensor_like X>
[[nodiscard]] auto var(const X& x) {
  return impl::variance<0>(x, ~0U);
}
template <tensor_like X, std::size_t Count>
[[nodiscard]] auto var(const X& x, const std::array<std::int64_t, Count>& axes) {
  constexpr int rank = impl::has_axes<X::rank, Count>() ? X::rank - static_cast<int>(Count) : 0;
  return impl::variance<rank>(x, detail::axis_set("var", axes, X::rank));
}
template <tensor_like X, std::size_t Count>
[[nodiscard]] auto var(const X& x, detail::braced_list<Count> axes) {
  return var(x, detail::to_array(axes));
}
template <tensor_like X, detail::integer Axis>
[[nodiscard]] auto var(const X& x, Axis axis) {
  return var(x, shape_t<1>{detail::list_entry(axis).value});
}
template <tensor_like X>
void var(const X&, impl::name_an_integer_axis_or_none) = delete;

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
