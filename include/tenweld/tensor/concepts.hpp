// What the ops accept.
#pragma once

#include <concepts>
#include <type_traits>

#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1 {
namespace detail {

/// Bases that mark a type: elements that are in memory, and elements that are computed when asked for.
struct stored_base {};
struct lazy_base {};

}  // namespace detail

/// A tensor or a view.
template <class T>
concept stored = std::is_base_of_v<detail::stored_base, std::remove_cvref_t<T>>;

/// An expression.
template <class T>
concept lazy = std::is_base_of_v<detail::lazy_base, std::remove_cvref_t<T>>;

template <class T>
concept tensor_like = stored<T> || lazy<T>;

/// A plain number.
template <class T>
concept number = element<std::remove_cvref_t<T>> || std::same_as<std::remove_cvref_t<T>, long double>;

template <class T>
concept operand_like = tensor_like<T> || number<T>;

/// The arguments of an elementwise function: at least one is more than a number.
template <class... Ts>
concept elementwise_operands = (operand_like<Ts> && ...) && (tensor_like<Ts> || ...);

template <tensor_like T>
using value_t = typename std::remove_cvref_t<T>::value_type;
template <tensor_like T>
using device_t = typename std::remove_cvref_t<T>::device_type;

/// A number has rank 0.
template <operand_like T>
inline constexpr int rank_of = 0;
template <operand_like T>
  requires tensor_like<T>
inline constexpr int rank_of<T> = std::remove_cvref_t<T>::rank;

}  // namespace tenweld::inline v1
