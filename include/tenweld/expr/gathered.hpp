// The term that reads its operand at computed indices.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/expr/conversions.hpp"
#include "tenweld/expr/index_check.hpp"
#include "tenweld/expr/provisional.hpp"
#include "tenweld/expr/terms.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class... Ts>
auto addresses_of(type_list<Ts...>) -> type_list<std::conditional_t<never<Ts>, Ts, address_input>...>;

template <class T>
struct load_if_valid {
  TENWELD_HOST_DEVICE T operator()(std::int64_t address, bool valid) const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): lanes hold integers
    return valid ? *reinterpret_cast<const T*>(address) : T{};
  }
};

struct report_unless_valid {
  index_check check;

  TENWELD_HOST_DEVICE bool operator()(std::int64_t index, bool valid) const {
    if (!valid) check.report(index);
    return valid;
  }
};

/// `Values` at the position that the int64 term `Index` gives along one axis. The inputs of `Values` arrive as the
/// addresses of position 0.
template <class Values, class Index>
struct gathered {
  using value_type = typename Values::value_type;
  using inputs = decltype(addresses_of(typename Values::inputs{}) + typename Index::inputs{});
  using recipes = decltype(typename Values::recipes{} + typename Index::recipes{});
  static constexpr int widest = 8;
  static constexpr int cost = Values::cost + Index::cost + 50 * Values::inputs::size;

  Values values;
  Index index;
  std::int64_t strides[Values::inputs::size];  ///< of each input of `Values` along the axis, in bytes
  index_check check;
  bool fills;  ///< an index out of range gives `fill`, and is no error
  std::conditional_t<is_provisional<Values>, provisional_number, constant<value_type>> fill;

  /// The Source that `Values` sees.
  template <int First, class Source>
  struct shifted {
    template <class T>
    using value = typename Source::template value<T>;

    const Source& source;
    const std::int64_t* strides;
    value<std::int64_t> position;
    value<bool> valid;

    template <int Slot, class T>
    [[nodiscard]] TENWELD_GENERIC auto read() const {
      auto address = source.template read<Slot, address_input>() + position * strides[Slot - First];
      if constexpr (std::same_as<T, address_input>) {
        return address;
      } else {
        return call_on_lanes<T, std::int64_t, bool>(load_if_valid<T>{}, address, valid);
      }
    }

    [[nodiscard]] TENWELD_GENERIC value<bool> live() const { return valid; }
  };

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_GENERIC auto evaluate(const Source& source) const {
    const auto named = index.template evaluate<Slot + Values::inputs::size>(source);
    const auto in_range = (named >= -check.extent) & (named < check.extent);
    // Within another gather, lanes whose outer index was bad have no address and no real index.
    typename Source::template value<bool> live = true;
    if constexpr (requires { source.live(); }) live = source.live();
    if (!fills && any_lane(live & !in_range)) {
      call_on_lanes<bool, std::int64_t, bool>(report_unless_valid{check}, named, in_range | !live);
    }
    const auto position = select(named < std::int64_t{0}, named + check.extent, named);
    const auto found =
        values.template evaluate<Slot>(shifted<Slot, Source>{source, strides, position, live & in_range});
    return select(in_range, found, fill.template evaluate<Slot>(source));
  }
};

template <class Values, class Index>
inline constexpr bool is_rounded<gathered<Values, Index>> = is_rounded<Values>;
template <class Values, class Index>
inline constexpr bool is_provisional<gathered<Values, Index>> = is_provisional<Values>;

template <class Values, class Index>
  requires is_provisional<Values>
auto in_double(const gathered<Values, Index>& term) {
  gathered<decltype(in_double(term.values)), Index> wide{in_double(term.values), term.index, {}, term.check, term.fills,
                                                         in_double(term.fill)};
  for (int k = 0; k < Values::inputs::size; ++k) wide.strides[k] = term.strides[k];
  return wide;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
