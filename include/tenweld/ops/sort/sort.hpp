// Sorting along an axis. Equal elements keep their order, every NaN is greatest, and -0.0 equals 0.0. Nothing waits.
// Each throws shape_error for an axis that does not exist or has 2^31 elements or more.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/elementwise/views.hpp"
#include "tenweld/ops/sort/cpu/sort.hpp"
#include "tenweld/ops/sort/gpu/sort.hpp"
#include "tenweld/ops/sort/plan/sort.hpp"
#include "tenweld/ops/sort/sort_keys.hpp"

namespace tenweld::inline v1 {

enum class sort_order : std::uint8_t { ascending, descending };
inline constexpr sort_order ascending = sort_order::ascending;
inline constexpr sort_order descending = sort_order::descending;

template <element T, int Rank, device_tag Device = cpu>
struct top_k_result {
  tensor<T, Rank, Device> values;
  tensor<std::int64_t, Rank, Device> indices;
};

inline namespace TENWELD_CONFIG {
namespace impl {

template <tensor_like X>
auto with_axis_last(const X& x, int axis) {
  shape_t<X::rank> order{};
  for (int i = 0; i < X::rank; ++i) order[static_cast<std::size_t>(i)] = i < axis ? i : i + 1;
  order.back() = axis;
  return permute(x, order);
}

/// The positions of the first `kept` elements of each line along `axis`, were it sorted.
template <tensor_like X>
auto first_in_order(const char* op, const X& x, int axis, sort_order order, std::int64_t kept) {
  using key_op = sort_key_op<extreme_t<X>>;
  using key = typename key_op::key;
  check_sortable(op, x.shape(), axis);
  auto shape = x.shape();
  const std::int64_t length = std::exchange(shape[static_cast<std::size_t>(axis)], kept);
  auto result = uninitialized<std::int64_t, X::rank>(op, shape, x.device());
  if (result.size() == 0) return result;

  const traced_op trace(op);
  const auto term = make_call<key>(key_op(order == descending), term_of(x));
  const auto keys = eval(make_expression(op, term, with_axis_last(x, axis)));
  sort_rows(op, x.device(), key_rows<key>{keys.data(), keys.size() / length, length, key_op::bits},
            sorted_positions{result.data(), kept, int_list(result.strides())[axis]});
  return result;
}

}  // namespace impl

/// The int64 positions that put each line along `axis` in order, for `take_along_axis`. Stable in both directions.
template <tensor_like X>
[[nodiscard]] tensor<std::int64_t, X::rank, device_t<X>> argsort(const X& x, detail::list_entry axis,
                                                                 sort_order order = ascending) {
  constexpr const char* op = "argsort";
  if constexpr (impl::has_an_axis<X::rank>() && impl::can_compute<device_t<X>>()) {
    const int along = detail::resolve_axis(op, axis.value, X::rank);
    return impl::first_in_order(op, x, along, order, detail::int_list(x.shape())[along]);
  } else {
    return {};
  }
}

/// The `k` largest elements of each line along `axis` and their positions: largest first, and equals by lower position.
/// The values have the type that `max` gives. Throws shape_error unless `k` is from 0 to the axis's extent.
template <tensor_like X>
[[nodiscard]] top_k_result<impl::extreme_t<X>, X::rank, device_t<X>> top_k(const X& x, detail::list_entry k,
                                                                           detail::list_entry axis) {
  constexpr const char* op = "top_k";
  if constexpr (impl::has_an_axis<X::rank>() && impl::can_compute<device_t<X>>()) {
    const int along = detail::resolve_axis(op, axis.value, X::rank);
    const std::int64_t extent = detail::int_list(x.shape())[along];
    if (k.value < 0 || k.value > extent) {
      detail::fail<shape_error>(op, "k is ", k.value, " for axis ", along, " of shape ", x.shape(), "; use 0 to ",
                                extent);
    }
    constexpr std::type_identity<impl::extreme_t<X>> type;
    if constexpr (impl::has_pending_inputs<X>) {
      return top_k(eval_as(type, x), k, axis);  // it is read twice
    } else {
      auto indices = impl::first_in_order(op, x, along, descending, k.value);
      return {eval_as(type, take_along_axis(x, indices, along)), std::move(indices)};
    }
  } else {
    return {};
  }
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
