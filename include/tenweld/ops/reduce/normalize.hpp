// Softmax and the norms, written out with lazy reductions. Floats keep their type, and anything else gives float.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "tenweld/ops/elementwise/views.hpp"
#include "tenweld/ops/reduce/groups.hpp"
#include "tenweld/ops/reduce/keepdims.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <tensor_like X>
using normalized_t = real_t<value_t<X>>;

/// Real values that are not rounded on their way to a reduction.
template <tensor_like X>
auto unrounded(const char* op, const X& x) {
  return typed_as<compute_t<normalized_t<X>>>(op, x);
}

template <tensor_like X>
unsigned one_axis(const char* op, const X& /*x*/, list_entry axis) {
  return has_an_axis<X::rank>() ? 1U << resolve_axis(op, axis.value, X::rank) : 0;
}

template <tensor_like X>
auto below_max(const char* op, const X& x, unsigned axes) {
  const auto values = unrounded(op, x);
  return values - lazy_extreme<extreme::greatest>(op, values, axes);
}

/// Throws value_error for a negative `eps` or NaN.
inline double checked_eps(const char* op, double eps) {
  if (has_nan_bits(eps) || eps < 0) fail<value_error>(op, "eps is negative or NaN; use a small number such as 1e-5");
  return eps;
}

template <tensor_like X>
auto over_rms(const char* op, const X& x, unsigned axes, double eps) {
  return x * rsqrt(first_moment(op, square(x), axes) + checked_eps(op, eps));
}

/// In moment_t.
template <tensor_like X>
auto standardized(const char* op, const X& x, unsigned axes, double eps) {
  const auto [deviations, variance] = deviations_and_variance(op, x, axes);
  return deviations * rsqrt(variance + checked_eps(op, eps));
}

/// `group_norm`, with the channels on `axis`.
template <tensor_like X>
auto standardized_groups(const X& x, int axis, std::int64_t groups, double eps) {
  constexpr const char* op = "group_norm";
  constexpr bool rank_fits = X::rank >= 2 && X::rank < max_rank;
  static_assert(rank_fits, "tenweld: group_norm takes [N, C] and up to 5 more axes. Use expand_dims for one sample.");
  if constexpr (rank_fits) {
    using T = normalized_t<X>;
    const std::int64_t channels = int_list(x.shape())[axis];
    if (groups <= 0 || channels % groups != 0) {
      fail<shape_error>(op, "shape ", x.shape(), " has ", channels, " channels, which do not make ", groups,
                        " equal groups; check the layout");
    }
    const auto split = reindexed<X::rank + 1>(x, plan_groups(x.shape(), axis, groups));
    const unsigned axes = (2U << X::rank) - 2 - (1U << axis);
    return join_groups<T>(typed_as<compute_t<T>>(op, standardized(op, split, axes, eps)), x.shape(), axis);
  } else {
    return placeholder(x);
  }
}

}  // namespace impl

/// `exp(x)` over its sum along `axis`. Lazy. A line of only -inf gives NaN.
template <tensor_like X>
[[nodiscard]] auto softmax(const X& x, detail::list_entry axis) {
  constexpr const char* op = "softmax";
  const unsigned axes = impl::one_axis(op, x, axis);
  const auto powers = exp(impl::below_max(op, x, axes));
  return impl::typed_as<impl::normalized_t<X>>(op, powers * (1 / impl::lazy_sum(op, powers, axes)));
}

/// The logarithm of `softmax`, without its underflow. Lazy.
template <tensor_like X>
[[nodiscard]] auto log_softmax(const X& x, detail::list_entry axis) {
  constexpr const char* op = "log_softmax";
  const unsigned axes = impl::one_axis(op, x, axis);
  const auto shifted = impl::below_max(op, x, axes);
  return impl::typed_as<impl::normalized_t<X>>(op, shifted - log(impl::lazy_sum(op, exp(shifted), axes)));
}

/// `log(sum(exp(x)))` along `axis`, without overflow. A line that is empty or has only -inf gives -inf. Lazy.
template <tensor_like X>
[[nodiscard]] auto logsumexp(const X& x, detail::list_entry axis, keepdims_t /*keep*/) {
  constexpr const char* op = "logsumexp";
  using T = detail::compute_t<impl::normalized_t<X>>;
  const unsigned axes = impl::one_axis(op, x, axis);
  const auto values = impl::unrounded(op, x);
  // An infinite shift would give inf - inf.
  const auto shift =
      clamp(impl::lazy_extreme<impl::extreme::greatest>(op, values, axes), detail::lowest<T>, detail::highest<T>);
  return impl::typed_as<impl::normalized_t<X>>(op, shift + log(impl::lazy_sum(op, exp(values - shift), axes)));
}

/// The same as a new tensor, without the axis.
template <tensor_like X>
[[nodiscard]] auto logsumexp(const X& x, detail::list_entry axis) {
  using T = impl::normalized_t<X>;
  constexpr int rank = detail::greater(X::rank - 1, 0);
  auto kept = logsumexp(x, axis, keepdims);
  const auto shape = squeeze(kept, axis).shape();
  if (kept.size() == 0) return impl::uninitialized<T, rank>("logsumexp", shape, x.device());
  using work = impl::reduction<impl::squeezing<T>, rank, decltype(kept)>;
  return tensor<T, rank, device_t<X>>(impl::start_reduction(work{"logsumexp", std::move(kept), 0, shape}), shape,
                                      x.device());
}

/// `(x - mean) / sqrt(var + eps)` over an axis or a list of them. Lazy. Throws value_error for a negative `eps`.
TENWELD_OVER_AXES(layer_norm, double, eps,
                  impl::typed_as<impl::normalized_t<X>>(op, impl::standardized(op, x, axes, eps)))

/// `x / sqrt(mean(square(x)) + eps)`, likewise.
TENWELD_OVER_AXES(rms_norm, double, eps,
                  impl::typed_as<impl::normalized_t<X>>(op, impl::over_rms(op, impl::unrounded(op, x), axes, eps)))

#undef TENWELD_OVER_AXES

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
