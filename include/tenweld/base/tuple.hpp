// A tuple that device code can use, and that costs little to compile.
#pragma once

#include <utility>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

template <int... Is>
using indices = std::integer_sequence<int, Is...>;
template <int Count>
using indices_below = std::make_integer_sequence<int, Count>;

template <int I, class T>
struct tuple_item {
  T value;
};

template <class Indices, class... Ts>
struct indexed_tuple;
template <int... Is, class... Ts>
struct indexed_tuple<indices<Is...>, Ts...> : tuple_item<Is, Ts>... {};

/// An aggregate: `tuple<A, B>{{a}, {b}}`.
template <class... Ts>
using tuple = indexed_tuple<indices_below<sizeof...(Ts)>, Ts...>;

template <int I, class T>
TENWELD_GENERIC constexpr const T& item_at(const tuple_item<I, T>& item) {
  return item.value;
}
template <int I, class T>
TENWELD_GENERIC constexpr T& item_at(tuple_item<I, T>& item) {
  return item.value;
}

}  // namespace tenweld::inline v1::detail
