// The rows of a tensor, as the loops over them see them.
#pragma once

#include <cstddef>
#include <cstdint>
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
