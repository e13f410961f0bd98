// Ops that change only shapes and strides. A tensor or view gives a view, and an expression gives an expression.
// All throw shape_error for an axis or shape that does not fit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/expr/expression.hpp"
#include "tenweld/layout/reindex.hpp"
#include "tenweld/layout/reshape.hpp"
#include "tenweld/tensor/tensor.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <int Rank, tensor_like X>
auto reindexed(X&& x, const reindexing& plan) {
  shape_t<Rank> shape{};
  plan.write_shape(shape.data());
  if constexpr (stored<X>) {
    x.check_has_elements("view");
    shape_t<Rank> strides{};
    auto* const data = x.unwatched_data() + plan.write_strides(x.strides(), strides.data());
    return view<std::remove_pointer_t<decltype(x.data())>, Rank, device_t<X>>(data, shape, strides, x.device(),
                                                                              x.owner());
  } else {
    using result = expression<typename std::remove_cvref_t<X>::term_type, Rank, device_t<X>>;
    typename result::leaf_table leaves;
    auto* next = leaves.data();
    for (const auto& old : x.unwatched_leaves()) {
      *next = {old.owner, old.data, old.element_size, {}, old.reach};
      next->data += plan.write_strides(old.strides, next->strides.data()) * old.element_size;
      ++next;
    }
    return result(x.term(), std::move(leaves), shape, x.device());
  }
}

template <int Rank>
constexpr bool has_an_axis() {
  constexpr bool has_axes = Rank > 0;
  static_assert(has_axes, "tenweld: rank 0 has no axis to name. Add one with expand_dims(x, 0).");
  return has_axes;
}

}  // namespace impl

/// One argument for each leading axis: an integer drops the axis, and a `range` keeps part of it.
/// Throws index_error for an integer out of range.
template <tensor_like X, std::convertible_to<detail::slice_argument>... Arguments>
auto slice(X&& x, const Arguments&... arguments) {
  constexpr bool enough_axes = sizeof...(Arguments) <= rank_of<X>;
  static_assert(enough_axes,
                "tenweld: slice has more arguments than the tensor has axes. Give one for each leading axis.");
  constexpr int rank = enough_axes ? (rank_of<X> - ... - int{detail::integer<Arguments>}) : 0;
  const std::array<detail::slice_argument, sizeof...(Arguments)> list{arguments...};
  return impl::reindexed<rank>(x, detail::plan_slice(x.shape(), list.data(), sizeof...(Arguments)));
}

/// Axis i of the result is axis `order[i]` of `x`.
template <tensor_like X>
auto permute(X&& x, const detail::exact_list<rank_of<X>>& order) {
  return impl::reindexed<rank_of<X>>(x, detail::plan_permute(x.shape(), order.values));
}

/// Reverses the order of all axes.
template <tensor_like X>
auto transpose(X&& x) {
  return impl::reindexed<rank_of<X>>(x, detail::plan_transpose(x.shape()));
}

template <tensor_like X, std::size_t Rank>
auto broadcast_to(X&& x, const std::array<std::int64_t, Rank>& shape) {
  constexpr bool keeps_axes = static_cast<int>(Rank) >= rank_of<X>;
  static_assert(keeps_axes, "tenweld: broadcast_to cannot drop axes. Use squeeze or slice first.");
  return impl::reindexed<Rank>(x, detail::plan_broadcast("broadcast_to", x.shape(), shape));
}
template <tensor_like X, std::size_t Rank>
auto broadcast_to(X&& x, detail::braced_list<Rank> shape) {
  return broadcast_to(x, detail::to_array(shape));
}
template <tensor_like X>
auto broadcast_to(X&& x, detail::no_axes /*shape*/) {
  return broadcast_to(x, shape_t<0>{});
}

/// Inserts an axis of extent 1, which is axis `axis` of the result.
template <tensor_like X>
auto expand_dims(X&& x, detail::list_entry axis) {
  return impl::reindexed<rank_of<X> + 1>(x, detail::plan_expand_dims(x.shape(), axis.value));
}

/// Drops an axis of extent 1.
template <tensor_like X>
auto squeeze(X&& x, detail::list_entry axis) {
  constexpr int rank = impl::has_an_axis<rank_of<X>>() ? rank_of<X> - 1 : 0;
  return impl::reindexed<rank>(x, detail::plan_squeeze(x.shape(), axis.value));
}

template <tensor_like X>
auto flip(X&& x, detail::list_entry axis) {
  return impl::reindexed<rank_of<X>>(x, detail::plan_flip(x.shape(), axis.value));
}

/// The same elements, in the same row-major order. One extent may be -1. Throws where it would need a copy.
template <tensor_like X, std::size_t Rank>
auto reshape(X&& x, const std::array<std::int64_t, Rank>& shape) {
  constexpr bool in_memory = stored<X>;
  static_assert(in_memory, "tenweld: an expression has no strides to reshape. Use reshape(eval(e), shape).");
  if constexpr (in_memory) {
    x.check_has_elements("reshape");
    shape_t<Rank> resolved{};
    shape_t<Rank> strides{};
    detail::resolve_reshape(x.shape(), shape, resolved.data());
    detail::reshape_strides(x.shape(), x.strides(), resolved, strides.data());
    return view<std::remove_pointer_t<decltype(x.data())>, Rank, device_t<X>>(x.unwatched_data(), resolved, strides,
                                                                              x.device(), x.owner());
  } else {
    return x;
  }
}
template <tensor_like X, std::size_t Rank>
auto reshape(X&& x, detail::braced_list<Rank> shape) {
  return reshape(x, detail::to_array(shape));
}
template <tensor_like X>
auto reshape(X&& x, detail::no_axes /*shape*/) {
  return reshape(x, shape_t<0>{});
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
