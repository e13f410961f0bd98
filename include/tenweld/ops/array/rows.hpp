// The rows of a tensor, as the loops over them see them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tenweld/layout/shapes.hpp"
#include "tenweld/ops/elementwise/assign.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <tensor_like X>
auto in_storage(X&& x) {
  if constexpr (stored<X>) {
    return view_t<X>(x);
  } else {
    auto values = eval(x);
    return view(values);
  }
}

template <class... Xs>
constexpr bool have_rows() {
  constexpr bool all_have_an_axis = ((rank_of<Xs> > 0) && ...);
  static_assert(all_have_an_axis, "tenweld: a tensor of rank 0 has no rows. Capture it in the functor instead.");
  return all_have_an_axis;
}

/// Throws shape_error unless the tensors have equally many.
template <stored... Views>
std::int64_t row_count(const char* op, const Views&... xs) {
  const std::int64_t counts[] = {xs.shape()[0]...};
  for (const std::int64_t count : counts) {
    if (count == counts[0]) continue;
    fail<shape_error>(op, "the tensors have ", int_list(counts, sizeof...(xs)), " rows; they need equally many");
  }
  return counts[0];
}

// The loops work on tuples, and take anything else as a tuple of one.

template <class X>
inline constexpr bool is_tuple = false;
template <class... Ts>
inline constexpr bool is_tuple<std::tuple<Ts...>> = true;

template <class Tuple>
using tuple_indices = std::make_index_sequence<std::tuple_size_v<Tuple>>;

/// A tuple of references, as from `std::tie`, stays one.
template <class X>
auto as_tuple(X&& x) {
  if constexpr (is_tuple<std::remove_cvref_t<X>>) {
    return TENWELD_FORWARD(x);
  } else if constexpr (std::is_lvalue_reference_v<X>) {
    return std::tuple<X>(x);
  } else {
    return std::tuple<std::remove_const_t<X>>(TENWELD_FORWARD(x));
  }
}

/// The tuple if Like is one, and otherwise its only element.
template <class Like, class Tuple>
decltype(auto) shaped_like(Tuple&& all) {
  if constexpr (is_tuple<std::remove_cvref_t<Like>>) {
    return TENWELD_FORWARD(all);
  } else {
    return std::get<0>(TENWELD_FORWARD(all));
  }
}

/// The tuple of `f` of each element.
template <class X, class F>
auto each_of(X& x, const F& f) {
  if constexpr (is_tuple<std::remove_const_t<X>>) {
    return std::apply([&](auto&... each) { return std::tuple<decltype(f(each))...>(f(each)...); }, x);
  } else {
    return std::tuple<decltype(f(x))>(f(x));
  }
}

template <class View>
class rows_of {
 public:
  using row = view<std::remove_pointer_t<decltype(std::declval<View>().data())>, View::rank - 1, device_t<View>>;

  explicit rows_of(View all)
      : all_(std::move(all)),
        shape_(without_first(all_.shape())),
        strides_(without_first(all_.strides())),
        step_(all_.size() == 0 ? 0 : all_.strides()[0]) {}

  [[nodiscard]] std::int64_t count() const { return all_.shape()[0]; }

  /// From one row to the next, in elements.
  [[nodiscard]] std::int64_t step() const { return step_; }

  // NOLINTNEXTLINE(readability-const-return-type): a functor's `auto&` binds only to a const temporary
  const row operator[](std::int64_t i) const {
    return {all_.data() + i * step_, shape_, strides_, all_.device(), all_.owner()};
  }

 private:
  View all_;
  shape_t<row::rank> shape_;
  shape_t<row::rank> strides_;
  std::int64_t step_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
