#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/expr/promotion.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/dense_source.hpp"
#include "tenweld/ops/elementwise/views.hpp"
#include "tenweld/ops/layers/gpu/interleave.hpp"
#include "tenweld/ops/layers/tuning.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {

/// A new tensor of the parts, in the type that they promote to, along a new axis, which is `axis` of the result.
/// Throws shape_error unless they have one shape.
template <tensor_like First, tensor_like... Rest>
[[nodiscard]] auto stack(detail::list_entry axis, const First& first, const Rest&... rest) {
  constexpr const char* op = "stack";
  constexpr int rank = First::rank + 1;
  constexpr bool same_rank = ((Rest::rank == First::rank) && ...);
  static_assert(same_rank, "tenweld: the parts of stack differ in rank. Use broadcast_to on the smaller ones.");
  if constexpr (same_rank && impl::on_one_device<First, Rest...>()) {
    for (const auto& own : {first.shape(), rest.shape()...}) {
      if (own == first.shape()) continue;
      detail::fail<shape_error>(op, "the parts have shapes ", first.shape(), " and ", own, "; they must be equal");
    }
    const int along = detail::resolve_axis(op, axis.value, rank);
    shape_t<rank> shape{};
    detail::plan_expand_dims(first.shape(), along).write_shape(shape.data());
    shape[static_cast<std::size_t>(along)] = 1 + sizeof...(Rest);

    auto result =
        impl::uninitialized<detail::promoted_t<First, Rest...>, rank>(op, shape, impl::device_for(op, first, rest...));
#if TENWELD_HAS_CUDA
    if constexpr (std::same_as<device_t<First>, gpu>) {
      using source = impl::dense_source<value_t<decltype(result)>, gpu>;
      const std::int64_t inner = detail::int_list(result.strides())[along];
      if (inner * std::int64_t{sizeof(*result.data())} < detail::layer_tuning::sector_bytes && result.size() != 0 &&
          result.size() <= detail::max_kernel_steps) {
        impl::interleave(op, result.device(), result.data(), result.size(), inner, source(first), source(rest)...);
        return result;
      }
    }
#endif
    std::int64_t next = 0;
    const auto append = [&](const auto& part) {
      impl::initialize(op, squeeze(impl::reindexed<rank>(result, detail::plan_narrow(shape, along, next++, 1)), along),
                       part);
    };
    (append(first), ..., append(rest));
    return result;
  } else {
    return first;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
