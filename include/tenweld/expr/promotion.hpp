// The type that mixed operands compute in: PyTorch's rules, and NumPy's for the wide unsigned integers.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/elements.hpp"
#include "tenweld/tensor/concepts.hpp"

namespace tenweld::inline v1::detail {

/// bool, integer and floating point, in rising order.
template <class T>
inline constexpr int category = std::same_as<T, bool> ? 0
                                : std::integral<T>    ? 1
                                                      : 2;

template <class A, class B>
constexpr auto promoted_value() {
  if constexpr (category<A> != category<B>) {
    return std::conditional_t<(category<A> > category<B>), A, B>{};
  } else if constexpr (short_floating<A> && short_floating<B> && !std::same_as<A, B>) {
    return float{};
  } else if constexpr (category<A> != 1 || std::is_signed_v<A> == std::is_signed_v<B>) {
    return std::conditional_t<(sizeof(A) >= sizeof(B)), A, B>{};
  } else if constexpr (std::is_signed_v<B>) {
    return promoted_value<B, A>();
  } else if constexpr (sizeof(A) > sizeof(B)) {  // from here on A is signed and B is not
    return A{};
  } else {
    return std::conditional_t<sizeof(B) == 8, double, signed_of_size<2 * sizeof(B)>>{};
  }
}

/// What some operands have shown so far: the promotion of the tensors, and the highest category among the numbers.
template <class Tensors, int NumberCategory>
struct promotion {
  using type = std::conditional_t<(NumberCategory <= category<Tensors>), Tensors,
                                  std::conditional_t<NumberCategory == 1, std::int64_t, float>>;

  template <class Other, int OtherCategory>
  auto operator+(promotion<Other, OtherCategory>) const
      -> promotion<decltype(promoted_value<Tensors, Other>()),
                   (NumberCategory > OtherCategory ? NumberCategory : OtherCategory)>;
};

template <tensor_like X>
auto promotion_of() -> promotion<value_t<X>, 0>;
template <number X>
auto promotion_of() -> promotion<bool, category<std::remove_cvref_t<X>>>;

/// A plain number does not widen a tensor of its own category.
template <operand_like... Xs>
using promoted_t = typename decltype((... + promotion_of<Xs>()))::type;

/// Where a function of real numbers computes.
template <class T>
using real_t = std::conditional_t<floating<T>, T, float>;

}  // namespace tenweld::inline v1::detail
