// Sorting along an axis. Equal elements keep their order, every NaN is greatest, and -0.0 equals 0.0. Nothing waits.
// Each throws shape_error for an axis that does not exist or has 2^31 elements or more.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/elementwise/math.hpp"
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

/// Row-major, with `axis` last.
template <tensor_like X>
auto keys_along(const char* op, const X& x, int axis, sort_order order) {
  using key_op = sort_key_op<extreme_t<X>>;
  const auto term = make_call<typename key_op::key>(key_op(order == descending), term_of(x));
  return eval(make_expression(op, term, with_axis_last(x, axis)));
}

/// The positions of the first `kept` elements of each line along `axis`, were it sorted. `Few` says that they may
/// be few enough to select.
template <bool Few = false, tensor_like X>
auto first_in_order(const char* op, const X& x, int axis, sort_order order, std::int64_t kept) {
  using key_op = sort_key_op<extreme_t<X>>;
  using key = typename key_op::key;
  check_sortable(op, x.shape(), axis);
  auto shape = x.shape();
  const std::int64_t length = std::exchange(shape[static_cast<std::size_t>(axis)], kept);
  auto result = uninitialized<std::int64_t, X::rank>(op, shape, x.device());
  if (result.size() == 0) return result;

  const traced_op trace(op);
  const sorted_positions out{result.data(), kept, int_list(result.strides())[axis]};
  if constexpr (Few && stored<X> && std::same_as<device_t<X>, gpu>) {
    const auto lines = with_axis_last(x, axis);
    if (is_row_major(lines.shape(), lines.strides()) &&
        select_in_place(op, x.device(), lines.data(), x.size() / length, length, key_op(order == descending), out)) {
      return result;
    }
  }
  const auto keys = keys_along(op, x, axis, order);
  sort_rows(op, x.device(), key_rows<key>{keys.data(), keys.size() / length, length, key_op::bits}, out);
  return result;
}

/// Likewise, with the elements.
template <bool Few = false, tensor_like X>
top_k_result<extreme_t<X>, X::rank, device_t<X>> first_elements(const char* op, const X& x, int axis, sort_order order,
                                                                std::int64_t kept) {
  constexpr std::type_identity<extreme_t<X>> type;
  if constexpr (has_pending_inputs<X>) {
    return first_elements<Few>(op, eval_as(type, x), axis, order, kept);  // it is read twice
  } else {
    auto indices = first_in_order<Few>(op, x, axis, order, kept);
    // No position is out of range, and a gather that fills need not be watched for one.
    shape_t<X::rank> shape{};
    const reindexing others = plan_take_along(op, x.shape(), indices.shape(), axis, shape.data());
    return {eval_as(type, gather_along(op, x, axis, others, indices, fill{0})), std::move(indices)};
  }
}

template <tensor_like X>
auto sorted_along(const char* op, const X& x, int axis, sort_order order) {
  using T = extreme_t<X>;
  const std::int64_t length = int_list(x.shape())[axis];
  if constexpr (std::same_as<device_t<X>, gpu> && sizeof(T) == sizeof(std::uint32_t) && stored<X>) {
    // The elements of one long line can travel with their keys, in the place of positions.
    if (length == x.size() && length > gpu_tuning::longest_ungrouped_row && is_row_major(x.shape(), x.strides())) {
      check_sortable(op, x.shape(), axis);
      const traced_op trace(op);
      const auto keys = keys_along(op, x, axis, order);
      auto sorted = uninitialized<T, X::rank>(op, x.shape(), x.device());
      sort_words(op, x.device(), key_rows<std::uint32_t>{keys.data(), 1, length, sort_key_op<T>::bits},
                 reinterpret_cast<const std::uint32_t*>(x.data()), reinterpret_cast<std::uint32_t*>(sorted.data()));
      return sorted;
    }
  }
  return first_elements(op, x, axis, order, length).values;
}

/// All elements as one ascending line, in which a NaN may have lost its sign and payload.
template <tensor_like X>
auto sorted_numbers(const char* op, const X& x) {
  using T = extreme_t<X>;
  check_sortable(op, shape_t<1>{x.size()}, 0);
  auto line = uninitialized<T, 1>(op, {x.size()}, x.device());
  if (x.size() == 0) return line;
  constexpr bool by_cub = std::same_as<device_t<X>, gpu> && sizeof(T) >= 4;
  if constexpr (by_cub && floating<T>) {
    initialize(op, reshape(line, x.shape()), where(isnan(x), not_a_number<T>, x));
  } else {
    initialize(op, reshape(line, x.shape()), x);
  }
  if constexpr (by_cub) {
    auto sorted = uninitialized<T, 1>(op, line.shape(), x.device());
    sort_numbers(op, x.device(), line.data(), sorted.data(), line.size());
    return sorted;
  } else {
    return sorted_along(op, line, 0, ascending);
  }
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

/// The elements of each line along `axis` in `argsort`'s order. They have the type that `max` gives.
template <tensor_like X>
[[nodiscard]] tensor<impl::extreme_t<X>, X::rank, device_t<X>> sort(const X& x, detail::list_entry axis,
                                                                    sort_order order = ascending) {
  constexpr const char* op = "sort";
  if constexpr (impl::has_an_axis<X::rank>() && impl::can_compute<device_t<X>>()) {
    const int along = detail::resolve_axis(op, axis.value, X::rank);
    return impl::sorted_along(op, x, along, order);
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
    return impl::first_elements<true>(op, x, along, descending, k.value);
  } else {
    return {};
  }
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
