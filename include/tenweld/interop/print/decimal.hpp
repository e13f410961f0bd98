// The decimal digits of a float, whatever the locale.
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "tenweld/base/elements.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail::text {

/// A magnitude of d.ddd times 10^exponent, with no zeros at the end of its digits. Zero has the digit 0.
struct decimal {
  std::string digits;
  int exponent;

  [[nodiscard]] int size() const { return static_cast<int>(digits.size()); }
};

/// `text` is a magnitude as std::to_chars writes it, fixed or scientific.
inline decimal parse_decimal(const std::string& text) {
  const std::size_t e = text.find('e');
  std::string digits = text.substr(0, e);
  const std::size_t point = lesser(digits.find('.'), digits.size());
  digits.erase(point, 1);
  const std::size_t first = digits.find_first_not_of('0');
  if (first == std::string::npos) return {"0", 0};
  const int scale = e == std::string::npos ? 0 : std::stoi(text.substr(e + 1));
  return {digits.substr(first, digits.find_last_not_of('0') + 1 - first),
          scale + static_cast<int>(point) - static_cast<int>(first) - 1};
}

inline constexpr int most_places = 100;

#if defined(_LIBCPP_VERSION) && _LIBCPP_VERSION < 14000  // as in Emscripten 3.1, whose one locale has a decimal point

template <std::floating_point T>
decimal to_decimal(T magnitude, std::chars_format notation, int places) {
  std::array<char, 320 + most_places> text{};
  std::snprintf(text.data(), text.size(), notation == std::chars_format::fixed ? "%.*f" : "%.*e", places, magnitude);
  return parse_decimal(text.data());
}

template <std::floating_point T>
decimal to_decimal(T magnitude, std::chars_format notation) {
  for (int places = 0;; ++places) {
    decimal own = to_decimal(magnitude, notation, places);
    const std::string text = own.digits + 'e' + std::to_string(own.exponent + 1 - own.size());
    if (static_cast<T>(std::strtod(text.c_str(), nullptr)) == magnitude) return own;
  }
}

#else

/// `format` is what std::to_chars takes: a notation, and perhaps a number of places up to `most_places`.
template <std::floating_point T, class... Format>
decimal to_decimal(T magnitude, Format... format) {
  std::array<char, 320 + most_places> text{};
  return parse_decimal({text.data(), std::to_chars(text.data(), text.data() + text.size(), magnitude, format...).ptr});
}

#endif

/// The fewest digits that tell this finite magnitude from every other `T`.
template <floating T>
decimal shortest_decimal(double magnitude) {
  if constexpr (short_floating<T>) {
    const T wanted(static_cast<float>(magnitude));
    for (int places = 0;; ++places) {
      decimal nearest = to_decimal(magnitude, std::chars_format::scientific, places);
      nearest.digits.resize(static_cast<std::size_t>(places) + 1, '0');
      // Above a power of two the floats are further apart, so the next number up may do where the nearest does not.
      for (const int up : {0, 1}) {
        const std::string text =
            std::to_string(std::stoi(nearest.digits) + up) + 'e' + std::to_string(nearest.exponent - places);
        if (T(std::strtof(text.c_str(), nullptr)) == wanted) return parse_decimal(text);
      }
    }
  } else {
    return to_decimal(static_cast<T>(magnitude), std::chars_format::scientific);
  }
}

/// The digits before the point.
inline std::string whole_part(const decimal& number) {
  std::string whole = number.exponent < 0 ? "0" : number.digits;
  whole.resize(static_cast<std::size_t>(greater(number.exponent, 0)) + 1, '0');
  return whole;
}

/// The digits after the point.
inline std::string fraction_part(const decimal& number) {
  if (number.exponent < 0) return std::string(static_cast<std::size_t>(-number.exponent - 1), '0') + number.digits;
  return number.digits.substr(static_cast<std::size_t>(lesser(number.exponent + 1, number.size())));
}

/// Such as "e-05".
inline std::string exponent_part(const decimal& number, std::size_t width = 2) {
  std::string digits = std::to_string(magnitude(number.exponent));
  digits.insert(0, width - lesser(width, digits.size()), '0');
  return (number.exponent < 0 ? "e-" : "e+") + digits;
}

}  // namespace tenweld::inline v1::detail::text
