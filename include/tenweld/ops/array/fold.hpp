// Loops that carry an accumulator over the rows of a tensor, as TensorFlow's do. Each calls `f(accumulator, row)` on
// the host, with two views, and converts what it returns to the element type of `init`. None waits.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/ops/array/rows.hpp"
#include "tenweld/ops/elementwise/assign.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <class Result, class Init>
constexpr bool can_accumulate() {
  constexpr bool like_init = [] {
    if constexpr (tensor_like<Result>) {
      return rank_of<Result> == Init::rank && std::same_as<device_t<Result>, device_t<Init>>;
    } else {
      return false;
    }
  }();
  static_assert(like_init,
                "tenweld: the functor must return a tensor or expression with the rank and device of `init`.");
  return like_init;
}

template <class F, class View, class Init>
auto fold_rows(F& f, const rows_of<View>& rows, const Init& init, bool backward) {
  using T = value_t<Init>;
  view<const T, Init::rank, device_t<Init>> accumulator = in_storage(init);
  if (rows.count() == 0) return eval(accumulator);
  for (std::int64_t i = 0;; ++i) {
    const auto next = f(std::as_const(accumulator), rows[backward ? rows.count() - 1 - i : i]);
    if constexpr (can_accumulate<decltype(next), Init>()) {
      auto values = eval_as(std::type_identity<T>{}, next);
      if (i + 1 == rows.count()) return values;
      accumulator.rebind(values);
    }
  }
}

}  // namespace impl

/// The last accumulator, from the first row to the last; a copy of `init` if there are no rows.
template <class F, tensor_like Xs, tensor_like Init>
auto foldl(F&& f, Xs&& xs, const Init& init) {
  if constexpr (impl::have_rows<Xs>()) return impl::fold_rows(f, impl::rows_of(impl::in_storage(xs)), init, false);
}

/// As `foldl`, from the last row to the first.
template <class F, tensor_like Xs, tensor_like Init>
auto foldr(F&& f, Xs&& xs, const Init& init) {
  if constexpr (impl::have_rows<Xs>()) return impl::fold_rows(f, impl::rows_of(impl::in_storage(xs)), init, true);
}

/// Every accumulator but `init`, stacked. Each is evaluated straight into its row.
/// Throws shape_error unless `f` keeps the shape of `init`.
template <class F, tensor_like Xs, tensor_like Init>
auto scan(F&& f, Xs&& xs, const Init& init) {
  if constexpr (impl::have_rows<Xs>()) {
    const impl::rows_of rows(impl::in_storage(xs));
    view<const value_t<Init>, Init::rank, device_t<Init>> accumulator = impl::in_storage(init);
    auto result = impl::uninitialized<value_t<Init>, Init::rank + 1>(
        "scan", detail::with_first(rows.count(), init.shape()), init.device());
    const impl::rows_of targets(impl::in_storage(result));
    for (std::int64_t i = 0; i < rows.count(); ++i) {
      const auto next = f(std::as_const(accumulator), rows[i]);
      if constexpr (impl::can_accumulate<decltype(next), Init>()) {
        if (next.shape() != init.shape()) {
          detail::fail<shape_error>("scan", "row ", i, " gave shape ", next.shape(), " and `init` has ", init.shape(),
                                    "; keep its shape, or use foldl");
        }
        impl::initialize("scan", targets[i], next);
        accumulator.rebind(targets[i]);
      }
    }
    return result;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
