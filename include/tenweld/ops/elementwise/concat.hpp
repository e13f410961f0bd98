#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/expr/promotion.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/views.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {

/// A new tensor of the parts one after another along `axis`, in the type that they promote to.
/// Throws shape_error unless their other extents agree.
template <tensor_like First, tensor_like... Rest>
auto concat(detail::list_entry axis, const First& first, const Rest&... rest) {
  constexpr int rank = First::rank;
  constexpr bool same_rank = ((Rest::rank == rank) && ...);
  static_assert(same_rank, "tenweld: the parts of concat differ in rank. Use expand_dims on the smaller ones.");
  if constexpr (same_rank && impl::has_an_axis<rank>() && impl::on_one_device<First, Rest...>()) {
    const int along = detail::resolve_axis("concat", axis.value, rank);
    const auto joined = static_cast<std::size_t>(along);
    shape_t<rank> shape = first.shape();
    const auto extend = [&](const shape_t<rank>& part) {
      shape_t<rank> expected = shape;
      expected[joined] = part[joined];
      if (part != expected || __builtin_add_overflow(shape[joined], part[joined], &shape[joined])) {
        detail::fail<shape_error>("concat", "shapes ", first.shape(), " and ", part, " do not join along axis ",
                                  axis.value, "; all other extents must be equal, and the total must fit");
      }
    };
    (extend(rest.shape()), ...);
    static_cast<void>(extend);

    auto result = impl::uninitialized<detail::promoted_t<First, Rest...>, rank>(
        "concat", shape, impl::device_for("concat", first, rest...));
    std::int64_t start = 0;
    const auto append = [&](const auto& part) {
      impl::initialize("concat",
                       impl::reindexed<rank>(result, detail::plan_narrow(shape, along, start, part.shape()[joined])),
                       part);
      start += part.shape()[joined];
    };
    (append(first), ..., append(rest));
    return result;
  } else {
    return first;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
