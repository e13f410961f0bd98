// Lazy reads at indices. Negative indices count from the end. One that is out of range touches no memory, and throws
// index_error when the expression is evaluated; on a gpu, when the result is read.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/expr/apply.hpp"
#include "tenweld/expr/gathered.hpp"
#include "tenweld/ops/elementwise/views.hpp"

namespace tenweld::inline v1 {

/// What `gather` gives for an index out of range, in place of an error. It is converted as by `cast`.
template <number T>
struct fill {
  T value;
};
template <number T>
fill(T) -> fill<T>;

inline namespace TENWELD_CONFIG {
namespace impl {

/// Reads `x` along `axis` at `indices`, which have the result's shape. `others` spreads the other axes of `x` over it.
template <tensor_like X, tensor_like Indices, class... Fill>
auto gather_along(const char* op, const X& x, int axis, const reindexing& others, const Indices& indices,
                  const Fill&... filler) {
  const auto source = make_expression(op, term_of(x), x);
  const auto device = device_for(op, x, indices);
  const std::int64_t extent = int_list(x.shape())[axis];
  const auto index = computed_as<std::int64_t>(term_of(indices));
  gathered<term_t<X>, std::remove_const_t<decltype(index)>> term{
      source.term(), index, {}, index_check{op, extent}, sizeof...(Fill) != 0, {}};
  if constexpr (is_provisional<term_t<X>>) {
    ((term.fill = make_provisional(filler.value)), ...);
  } else {
    ((term.fill.value = saturated<value_t<X>>(filler.value)), ...);
  }
  term.check.advice = "keep indices in [-extent, extent), or use gather with fill{value}";

  using result = expression<decltype(term), Indices::rank, device_t<X>>;
  typename result::leaf_table leaves;
  auto* next = leaves.data();
  for (const auto& old : source.unwatched_leaves()) {
    const std::int64_t stride = int_list(old.strides)[axis] * old.element_size;
    term.strides[next - leaves.data()] = stride;
    *next = {old.owner, old.data, old.element_size, {}, old.reach};
    next->reach.indirect = true;
    (stride < 0 ? next->reach.below : next->reach.above) += magnitude(stride) * greater<std::int64_t>(extent - 1, 0);
    others.write_strides(old.strides, next->strides.data());
    ++next;
  }
  append_leaves(op, indices, next);
  return result(term, std::move(leaves), indices.shape(), device);
}

template <class X, class Indices>
constexpr bool can_index() {
  return has_an_axis<X::rank>() && holds_indices<value_t<Indices>>() && on_one_device<X, Indices>() &&
         can_compute<device_t<X>>();
}

template <tensor_like X, tensor_like Indices, class... Fill>
auto take(const X& x, const Indices& indices, std::int64_t named_axis, const Fill&... filler) {
  if constexpr (can_index<X, Indices>()) {
    const int axis = resolve_axis("gather", named_axis, X::rank);
    const take_plan plan = plan_take("gather", x.shape(), indices.shape(), axis);
    return gather_along("gather", x, axis, plan.values, reindexed<X::rank - 1 + Indices::rank>(indices, plan.indices),
                        filler...);
  } else {
    return placeholder(x);
  }
}

}  // namespace impl

/// NumPy's `take`: the axes of `indices` replace `axis`.
template <tensor_like X, tensor_like Indices>
[[nodiscard]] auto gather(const X& x, const Indices& indices, detail::list_entry axis = 0) {
  return impl::take(x, indices, axis.value);
}
template <tensor_like X, tensor_like Indices, class T>
[[nodiscard]] auto gather(const X& x, const Indices& indices, detail::list_entry axis, fill<T> otherwise) {
  return impl::take(x, indices, axis.value, otherwise);
}

/// `result[i, j, k] = x[i, indices[i, j, k], k]` for axis 1. The two have one rank, and their other axes broadcast.
template <tensor_like X, tensor_like Indices>
[[nodiscard]] auto take_along_axis(const X& x, const Indices& indices, detail::list_entry axis) {
  constexpr const char* op = "take_along_axis";
  constexpr bool same_rank = X::rank == Indices::rank;
  static_assert(same_rank, "tenweld: the indices need the rank of the tensor. Use expand_dims, or gather.");
  if constexpr (same_rank && impl::can_index<X, Indices>()) {
    const int along = detail::resolve_axis(op, axis.value, X::rank);
    shape_t<X::rank> shape{};
    const detail::reindexing others = detail::plan_take_along(op, x.shape(), indices.shape(), along, shape.data());
    return impl::gather_along(op, x, along, others, broadcast_to(indices, shape));
  } else {
    return impl::placeholder(x);
  }
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
