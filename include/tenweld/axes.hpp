// Ops along axes: reductions, running sums, sorting, and reading and writing at indices.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/compact/mask.hpp"
#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/reduce/keepdims.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/ops/sort/nms.hpp"
#include "tenweld/ops/sort/scatter.hpp"
#include "tenweld/ops/sort/search.hpp"
#include "tenweld/ops/sort/sort.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {

/// The distinct elements in `sort`'s order, with one NaN and one zero. Waits.
/// Throws shape_error for 2^31 elements or more.
template <tensor_like X>
[[nodiscard]] tensor<impl::extreme_t<X>, 1, device_t<X>> unique(const X& x) {
  constexpr const char* op = "unique";
  using T = impl::extreme_t<X>;
  auto sorted = impl::sorted_numbers(op, x);
  if (sorted.size() == 0) return sorted;
  const auto keys = impl::search_keys<detail::compute_t<T>>(op, sorted);
  auto is_new = impl::uninitialized<bool, 1>(op, sorted.shape(), x.device());
  impl::initialize(op, slice(is_new, range{0, 1}), true);
  impl::initialize(op, slice(is_new, range{1, none}), slice(keys, range{1, none}) != slice(keys, range{0, -1}));
  return boolean_mask(sorted, is_new);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
