// The arguments of a convolution. They are plain values: making them touches no device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tenweld/gemm/precision.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1 {

/// A value for each spatial axis, outermost first: one integer for all, exactly Dims in braces, or a std::array.
template <int Dims>
struct per_axis {
  shape_t<Dims> values{};

  template <detail::integer Integer>
  constexpr per_axis(Integer all) {
    values.fill(detail::list_entry(all).value);
  }
  template <detail::integer Integer>
    requires(Dims > 1)
  explicit per_axis(Integer) = delete;  // in braces, give one value for each axis; without braces, one serves all

  template <detail::integer... Integers>
    requires(sizeof...(Integers) > 1)
  constexpr per_axis(Integers... each) : values(detail::exact_list<static_cast<std::size_t>(Dims)>(each...).values) {}

  template <detail::integer Integer>
  constexpr per_axis(const std::array<Integer, static_cast<std::size_t>(Dims)>& each) {
    for (std::size_t axis = 0; axis < each.size(); ++axis) values[axis] = detail::list_entry(each[axis]).value;
  }
};

/// An integer of any type, where braces would forbid narrowing it.
struct any_integer {
  std::int64_t value;

  template <detail::integer Integer>
  constexpr any_integer(Integer number) : value(detail::list_entry(number).value) {}
  constexpr operator std::int64_t() const { return value; }
};

/// Padding that differs between the two ends of an axis.
template <int Dims>
struct pads {
  per_axis<Dims> begin = 0;
  per_axis<Dims> end = 0;
};

enum class padding_rule : std::uint8_t {
  valid,       ///< no padding
  same,        ///< TensorFlow's: an odd element is at the end
  same_lower,  ///< an odd element is at the start
};
inline constexpr padding_rule valid = padding_rule::valid;
inline constexpr padding_rule same = padding_rule::same;
inline constexpr padding_rule same_lower = padding_rule::same_lower;

/// What `per_axis` takes, for both ends; or `pads`; or a rule.
template <int Dims>
struct conv_padding {
  pads<Dims> amounts;
  padding_rule rule = valid;  ///< `valid` leaves it to the amounts

  constexpr conv_padding(padding_rule named) : rule(named) {}
  constexpr conv_padding(const pads<Dims>& ends) : amounts(ends) {}
  constexpr conv_padding(const per_axis<Dims>& both) : amounts{both, both} {}

  template <detail::integer Integer>
  constexpr conv_padding(Integer all) : amounts{all, all} {}
  template <detail::integer Integer>
    requires(Dims > 1)
  explicit conv_padding(Integer) = delete;  // in braces, give one value for each axis; without braces, one serves all

  template <detail::integer... Integers>
    requires(sizeof...(Integers) > 1)
  constexpr conv_padding(Integers... each) : amounts{{each...}, {each...}} {}

  template <detail::integer Integer>
  constexpr conv_padding(const std::array<Integer, static_cast<std::size_t>(Dims)>& each) : amounts{each, each} {}
};

/// What `per_axis` takes, or `none`.
template <int Dims>
struct optional_per_axis {
  per_axis<Dims> each = 0;
  bool given = true;

  constexpr optional_per_axis(none_t /*missing*/) : given(false) {}
  constexpr optional_per_axis(const per_axis<Dims>& values) : each(values) {}

  template <detail::integer Integer>
  constexpr optional_per_axis(Integer all) {
    each = all;
  }
  template <detail::integer Integer>
    requires(Dims > 1)
  explicit optional_per_axis(Integer) = delete;  // in braces, give one value for each axis

  template <detail::integer... Integers>
    requires(sizeof...(Integers) > 1)
  constexpr optional_per_axis(Integers... values) : each(values...) {}

  template <detail::integer Integer>
  constexpr optional_per_axis(const std::array<Integer, static_cast<std::size_t>(Dims)>& values) : each(values) {}
};

enum class conv_layout : std::uint8_t {
  channels_first,  ///< [N, C, spatial...]
  channels_last,   ///< [N, spatial..., C]
};
inline constexpr conv_layout channels_first = conv_layout::channels_first;
inline constexpr conv_layout channels_last = conv_layout::channels_last;

template <int Dims>
struct conv_options {
  static_assert(Dims >= 1 && Dims <= 3, "tenweld: a convolution has 1, 2 or 3 spatial axes, so x has rank 3, 4 or 5.");

  per_axis<Dims> stride = 1;
  conv_padding<Dims> padding = 0;
  per_axis<Dims> output_padding = 0;  ///< extra length at the end, in [0, max(stride, dilation))
  any_integer groups = 1;
  per_axis<Dims> dilation = 1;
  optional_per_axis<Dims> output_size = none;  ///< the spatial size wanted, in place of output_padding
  conv_layout layout = channels_first;
  gemm_precision precision = exact;
};

}  // namespace tenweld::inline v1
