// Shapes, and the arguments that describe them.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1 {

inline constexpr int max_rank = 8;

/// Extents or strides, outermost axis first.
template <int Rank>
using shape_t = std::array<std::int64_t, static_cast<std::size_t>(Rank)>;

struct none_t {
  explicit none_t() = default;
};
/// A value left out, as Python's None.
inline constexpr none_t none{};

namespace detail {

/// An entry of a braced list. It takes any integer, so that `{v.size(), 3}` is no narrowing error.
struct list_entry {
  std::int64_t value;

  // An unsigned value past 2^63 must not turn into a valid negative one.
  template <integer Integer>
  constexpr list_entry(Integer number)
      : value(number > 0 && static_cast<std::int64_t>(number) < 0 ? highest<std::int64_t>
                                                                  : static_cast<std::int64_t>(number)) {}
};

/// In a template, nvcc thinks that `{N, 2}` also fits an overload for std::array. The rvalue reference breaks the tie.
template <std::size_t Size>
using braced_list = const list_entry (&&)[Size];

/// `{}` as a shape. A rank that defaults to 0 cannot serve, since libc++ 14 to 17 let any list initialise an empty
/// array.
struct no_axes {
  no_axes() = default;  // nvcc would let a longer list match an aggregate
};

template <std::size_t Size>
constexpr std::array<std::int64_t, Size> to_array(const list_entry (&list)[Size]) {
  std::array<std::int64_t, Size> values{};
  for (std::size_t i = 0; i < Size; ++i) values[i] = list[i].value;
  return values;
}

template <std::size_t Size>
struct integer_list {
  std::array<std::int64_t, Size> values;

  constexpr integer_list(const std::array<std::int64_t, Size>& array) : values(array) {}
  template <integer Integer>
  constexpr integer_list(const std::array<Integer, Size>& array) : values{} {
    for (std::size_t i = 0; i != Size; ++i) values[i] = list_entry(array[i]).value;
  }
  template <integer... Integers>
  constexpr integer_list(Integers... numbers) : values{} {
    constexpr bool one_for_each_axis = sizeof...(Integers) == Size;
    static_assert(one_for_each_axis, "tenweld: this list needs exactly one entry for each axis.");
    if constexpr (one_for_each_axis) values = {list_entry(numbers).value...};
  }
};

/// A parameter that takes exactly Size integers, in braces or as an array of any integer type. It deduces nothing,
/// which clang 22 would try to even where Size is `rank_of<X>`.
template <std::size_t Size>
using exact_list = std::type_identity_t<integer_list<Size>>;

template <class T>
TENWELD_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
TENWELD_HOST_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}
template <class... Ints>
TENWELD_HOST_DEVICE constexpr int largest(int first, Ints... rest) {
  ((first = rest > first ? rest : first), ...);
  return first;
}
template <class T>
TENWELD_HOST_DEVICE constexpr T magnitude(T a) {
  return a < 0 ? -a : a;
}
template <class T>
TENWELD_HOST_DEVICE constexpr T divide_up(T a, std::type_identity_t<T> b) {
  return (a + b - 1) / b;
}
/// The shortest length that covers `total` in as few parts as `most` does.
template <class T>
constexpr T evened(T total, std::type_identity_t<T> most) {
  return divide_up(total, divide_up(total, most));
}

}  // namespace detail

/// Python's slice: `range{}`, `range{start, stop}` or `range{start, stop, step}`, with `none` for a missing end.
struct range {
  struct bound {
    bool given = false;
    std::int64_t value = 0;

    constexpr bound(none_t /*missing*/) {}
    template <detail::integer Integer>
    constexpr bound(Integer index) : given(true), value(detail::list_entry(index).value) {}
  };

  bound start = none;
  bound stop = none;
  std::int64_t step = 1;

  constexpr range() = default;
  constexpr range(bound from, bound to, detail::list_entry by = 1) : start(from), stop(to), step(by.value) {}
  explicit range(bound) = delete;  // say range{0, n} or range{n, none}
};

}  // namespace tenweld::inline v1
