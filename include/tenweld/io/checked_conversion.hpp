// Converting a stored value to another element type, unless that would change it by more than a float's rounding.
// What can round is done on integers, so it rounds once, and neither -ffast-math nor the thread's mode has a say.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>
#include <type_traits>

#include "tenweld/base/elements.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

/// The type holds every integer whose magnitude has this many bits.
template <element T>
inline constexpr int digits_of = std::same_as<T, float16>    ? 11
                                 : std::same_as<T, bfloat16> ? 8
                                                             : std::numeric_limits<T>::digits;

/// The smallest positive T is two to this power.
template <floating T>
inline constexpr int least_exponent = 2 - static_cast<int>(infinity_bits<T> >> digits_of<T>) - digits_of<T>;

template <element To, element From>
constexpr bool holds_every_value() {
  if (floating<From>) return floating<To> && sizeof(To) > sizeof(From);
  return digits_of<To> >= digits_of<From> && (floating<To> || std::is_signed_v<To> || !std::is_signed_v<From>);
}

/// Any element's value. A finite one is `magnitude`, times two to the `exponent`.
struct binary_number {
  enum class kind : std::uint8_t { finite, infinite, nan };

  std::uint64_t magnitude = 0;
  int exponent = 0;
  bool negative = false;
  kind what = kind::finite;

  /// It is less than two to this power, and at least half of that. It is finite, and not 0.
  [[nodiscard]] int ceiling() const { return 64 - __builtin_clzll(magnitude) + exponent; }

  /// Whether it is a multiple of two to the `power`. It is finite, and not 0.
  [[nodiscard]] bool is_multiple_of(int power) const { return __builtin_ctzll(magnitude) + exponent >= power; }

  /// How many times two to the `power` it is, to the nearest and ties to even. That fits.
  [[nodiscard]] std::uint64_t in_units_of(int power) const {
    const int shift = power - exponent;
    if (shift <= 0) return magnitude << -shift;
    if (shift >= 64) return 0;  // only a float comes here, whose magnitude is short
    const std::uint64_t whole = magnitude >> shift;
    const std::uint64_t rest = magnitude - (whole << shift);
    return whole + (rest + (whole & 1U) > std::uint64_t{1} << (shift - 1) ? 1 : 0);
  }
};

template <element T>
binary_number take_apart(T value) {
  if constexpr (floating<T>) {
    constexpr std::uint64_t sign = std::uint64_t{1} << (8 * sizeof(T) - 1);
    constexpr std::uint64_t unit = std::uint64_t{1} << (digits_of<T> - 1);
    const auto bits = std::uint64_t{bit_cast<unsigned_of_size<sizeof(T)>>(value)};
    const std::uint64_t rest = bits & (sign - 1);
    const std::uint64_t steps = rest < unit ? 0 : rest / unit - 1;  // of the exponent, above the denormals'
    using kind = binary_number::kind;
    const kind special = rest == infinity_bits<T> ? kind::infinite : kind::nan;
    return {rest - steps * unit, least_exponent<T> + static_cast<int>(steps), bits >= sign,
            rest < infinity_bits<T> ? kind::finite : special};
  } else if constexpr (std::is_signed_v<T>) {
    const auto bits = static_cast<std::uint64_t>(std::int64_t{value});
    return {value < 0 ? 0 - bits : bits, 0, value < 0};
  } else {
    return {value};
  }
}

template <floating T>
bool put_together(const binary_number& number, bool may_round, T& result) {
  constexpr std::uint64_t unit = std::uint64_t{1} << (digits_of<T> - 1);
  std::uint64_t bits = 0;
  if (number.what != binary_number::kind::finite) {
    bits = infinity_bits<T> + (number.what == binary_number::kind::nan ? unit / 2 : 0);
  } else if (number.magnitude != 0) {
    const int last_place = greater(number.ceiling() - digits_of<T>, least_exponent<T>);
    bits = static_cast<std::uint64_t>(last_place - least_exponent<T>) * unit + number.in_units_of(last_place);
    if (bits >= infinity_bits<T> || (!may_round && !number.is_multiple_of(last_place))) return false;
  }
  bits |= static_cast<std::uint64_t>(number.negative) << (8 * sizeof(T) - 1);
  result = bit_cast<T>(static_cast<unsigned_of_size<sizeof(T)>>(bits));
  return true;
}

template <std::integral T>
bool put_together(const binary_number& number, bool /*may_round*/, T& result) {
  if (number.what != binary_number::kind::finite) return false;
  std::uint64_t whole = 0;
  if (number.magnitude != 0) {
    if (number.ceiling() > 64 || !number.is_multiple_of(0)) return false;
    whole = number.in_units_of(0);
  }
  constexpr auto most = static_cast<std::uint64_t>(highest<T>);
  constexpr std::uint64_t most_negative = std::is_signed_v<T> ? most + 1 : 0;
  if (whole > (number.negative ? most_negative : most)) return false;
  result = static_cast<T>(number.negative ? 0 - whole : whole);
  return true;
}

/// From one float type to another it rounds to nearest, and fails where a finite value would become infinite. Any other
/// conversion fails unless it is exact.
template <element From, element To>
bool convert_checked(From value, To& result) {
  if constexpr (holds_every_value<To, From>()) {
    result = To(static_cast<compute_t<To>>(static_cast<compute_t<From>>(value)));
    return true;
  } else {
    return put_together(take_apart(value), floating<From>, result);
  }
}

/// For a message. A float gets enough digits to tell it from its neighbours.
template <element T>
[[gnu::cold]] std::string decimal_text(T value) {
  if constexpr (floating<T>) {
    const auto number = static_cast<compute_t<T>>(value);
    char text[32] = {};
    for (int digits = 6; digits <= 17; ++digits) {
      static_cast<void>(std::snprintf(text, sizeof(text), "%.*g", digits, static_cast<double>(number)));
      if (static_cast<compute_t<T>>(std::strtod(text, nullptr)) == number) break;
    }
    return text;
  } else {
    return std::to_string(value);
  }
}

}  // namespace tenweld::inline v1::detail
