// The arguments of a tensor array.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1 {

/// What a write does to a slot that has been written before.
enum class rewrite : std::uint8_t { error, overwrite, accumulate };

/// Rank extents in braces, a std::array, or `none`.
template <int Rank>
struct optional_shape {
  std::optional<shape_t<Rank>> value;

  constexpr optional_shape() = default;
  constexpr optional_shape(none_t /*unknown*/) {}
  constexpr optional_shape(std::nullopt_t /*unknown*/) {}
  constexpr optional_shape(const shape_t<Rank>& shape) : value(shape) {}
  template <detail::integer Integer>
  constexpr optional_shape(const std::array<Integer, static_cast<std::size_t>(Rank)>& shape)
      : value(detail::exact_list<static_cast<std::size_t>(Rank)>(shape).values) {}
  template <detail::integer... Integers>
    requires(sizeof...(Integers) > 0)
  constexpr optional_shape(Integers... extents)
      : value(detail::exact_list<static_cast<std::size_t>(Rank)>(extents...).values) {}
};

template <int ElementRank>
struct array_options {
  bool dynamic_size = false;      ///< a write past the end grows the array
  bool clear_after_read = false;  ///< `read` takes the element out
  bool ragged = false;            ///< elements may differ in shape
  rewrite on_rewrite = rewrite::error;
  optional_shape<ElementRank> element_shape = none;  ///< if `ragged`, only that of unwritten slots
};

}  // namespace tenweld::inline v1
