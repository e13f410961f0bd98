// Terms that change the element type.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>

#include "tenweld/base/elements.hpp"
#include "tenweld/expr/numbers.hpp"
#include "tenweld/expr/provisional.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Converts to compute_t<To>. To an integer it truncates and saturates, and NaN gives 0.
template <element To>
struct convert_op {
  static constexpr int cost = 2;

  template <class X>
  TENWELD_GENERIC auto operator()(const X& x) const {
    using From = typename X::element;
    if constexpr (integer<To> && std::floating_point<From>) {
      return truncate(x);
    } else if constexpr (integer<To> && integer<From>) {
      return convert<To>(clamp(x));
    } else if constexpr ((short_floating<To> && std::same_as<From, double>) ||
                         (std::same_as<To, bfloat16> && sizeof(From) == 8)) {
      return stand_in(x);  // an integer that a float would round overflows float16
    } else {
      return convert<compute_t<To>>(x);
    }
  }

 private:
  template <class X>
  TENWELD_GENERIC static auto truncate(const X& x) {
    using From = typename X::element;
    using Y = typename X::template with<To>;
    const auto too_low = x <= static_cast<From>(lowest<To>);
    const auto too_high = x >= static_cast<From>(highest<To>);
    const Y fitting = convert<To>(select((x > static_cast<From>(lowest<To>)) & !too_high, x, X(From{0})));
    return select(too_high, Y(highest<To>), select(too_low, Y(lowest<To>), fitting));
  }

  template <class X>
  TENWELD_GENERIC static X clamp(const X& x) {
    using From = typename X::element;
    X result = x;
    if constexpr (std::numeric_limits<To>::digits < std::numeric_limits<From>::digits) {
      result = select(result > static_cast<From>(highest<To>), X(static_cast<From>(highest<To>)), result);
    }
    if constexpr (std::is_signed_v<From> && (!std::is_signed_v<To> || sizeof(To) < sizeof(From))) {
      result = select(result < static_cast<From>(lowest<To>), X(static_cast<From>(lowest<To>)), result);
    }
    return result;
  }

  /// `stand_in_for`, on lanes.
  template <class X>
  TENWELD_GENERIC static auto stand_in(const X& x) {
    using From = typename X::element;
    if constexpr (std::same_as<From, double>) {
      return convert<float>(reinterpret<double>(rounded_to_odd<spare_double_bits>(reinterpret<std::uint64_t>(x))));
    } else {
      constexpr From exact = From{1} << 53;
      auto large = x > exact;
      if constexpr (std::is_signed_v<From>) large = large | (x < -exact);
      const X odd = reinterpret<From>(rounded_to_odd<spare_integer_bits>(reinterpret<std::uint64_t>(x)));
      return stand_in(convert<double>(select(large, odd, x)));
    }
  }
};

/// Keeps the low bits of an integer.
template <integer To>
struct wrap_to_op {
  static constexpr int cost = 1;

  template <class X>
  TENWELD_GENERIC auto operator()(const X& x) const {
    return convert<To>(x);
  }
};

/// Rounds a float to the precision of a 16-bit one.
template <short_floating Short>
struct round_to_op {
  static constexpr int cost = 2;

  template <class X>
  TENWELD_GENERIC X operator()(const X& x) const {
    return decode<Short>(encode<Short>(x));
  }
};

/// The term's value in compute_t<To>: what an op on To takes.
template <element To, class Term>
auto computed_as(const Term& term) {
  if constexpr (std::same_as<compute_t<typename Term::value_type>, compute_t<To>>) {
    return term;
  } else if constexpr (std::same_as<To, double> && is_provisional<Term>) {
    return in_double(term);
  } else {
    return make_call<compute_t<To>>(convert_op<compute_t<To>>{}, term);
  }
}

/// The term with `value_type` To: what a store of To takes. The store rounds a 16-bit float.
template <element To, class Term>
auto stored_as(const Term& term) {
  using From = typename Term::value_type;
  if constexpr (std::same_as<From, To>) {
    return term;
  } else if constexpr (std::same_as<To, bfloat16> && integer<From> && sizeof(From) == 4) {
    return stored_as<To>(computed_as<double>(term));  // through float it would round twice
  } else if constexpr (std::same_as<To, double>) {
    return computed_as<double>(term);
  } else {
    return make_call<To>(convert_op<To>{}, term);
  }
}

/// `cast`: as `stored_as`, but rounded at once.
template <element To, class Term>
auto rounded_to(const Term& term) {
  if constexpr (short_floating<To>) {
    return make_call<To>(round_to_op<To>{}, stored_as<To>(term));
  } else if constexpr (std::same_as<To, float> && is_provisional<Term>) {
    return make_call<float>(convert_op<float>{}, term);  // settles its precision
  } else {
    return stored_as<To>(term);
  }
}

/// Whether a term's values fit its `value_type` as they are. Those of a 16-bit term that computes are still floats.
template <class Term>
inline constexpr bool is_rounded =
    !short_floating<typename Term::value_type> || std::same_as<Term, input<typename Term::value_type>>;
template <class Short, class Term>
inline constexpr bool is_rounded<call<Short, round_to_op<Short>, Term>> = true;

/// The type that holds a term's values unchanged.
template <class Term>
using unrounded_t = std::conditional_t<is_rounded<Term>, typename Term::value_type, float>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
