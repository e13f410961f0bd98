// Elements as text, by NumPy's rules: those of one tensor share a notation and a width.
#pragma once

#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <string>
#include <vector>

#include "tenweld/base/elements.hpp"
#include "tenweld/interop/print/decimal.hpp"

namespace tenweld::inline v1::detail::text {

using cells = std::vector<std::string>;

template <floating T>
double widened(T value) {
  return static_cast<compute_t<T>>(value);
}

/// NumPy compares in the element type.
template <floating T>
double rounded_as(double value) {
  return widened(static_cast<T>(static_cast<compute_t<T>>(value)));
}

inline std::string sign_of(double value) { return std::signbit(value) ? "-" : ""; }

inline std::string name_of_non_finite(double value) { return std::isnan(value) ? "nan" : sign_of(value) + "inf"; }

/// From here on, a float's whole part has more digits than mean anything.
template <floating T>
inline constexpr double scientific_from = sizeof(T) == 2 ? 1e3 : (sizeof(T) == 4 ? 1e6 : 1e16);

/// An element that stands alone.
template <element T>
std::string scalar_text(T element) {
  if constexpr (std::same_as<T, bool>) {
    return element ? "True" : "False";
  } else if constexpr (integer<T>) {
    return std::to_string(element);
  } else {
    const double value = widened(element);
    if (!std::isfinite(value)) return name_of_non_finite(value);
    const double size = std::fabs(value);
    const decimal number = shortest_decimal<T>(size);
    if (size == 0 || (size >= 1e-4 && size < scientific_from<T>)) {
      const std::string fraction = fraction_part(number);
      return sign_of(value) + whole_part(number) + '.' + (fraction.empty() ? "0" : fraction);
    }
    return sign_of(value) + number.digits[0] + (number.size() > 1 ? "." : "") + number.digits.substr(1) +
           exponent_part(number);
  }
}

template <floating T>
bool needs_exponents(const std::vector<double>& values) {
  double least = highest<double>;
  double most = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    least = lesser(least, std::fabs(value));
    most = greater(most, std::fabs(value));
  }
  return most >= lesser(scientific_from<T>, 1e8) || least < rounded_as<T>(1e-4) ||
         rounded_as<T>(lesser(most / least, 2000.0)) > 1000;
}

/// Pads on the right, so that the points line up. Cells of values that are not finite stay empty.
template <floating T>
cells positional_cells(const std::vector<double>& values, int precision) {
  cells result(values.size());
  std::size_t places = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    const double size = std::fabs(values[i]);
    decimal number = shortest_decimal<T>(size);
    if (number.size() - 1 - number.exponent > precision) number = to_decimal(size, std::chars_format::fixed, precision);
    result[i] = sign_of(values[i]) + whole_part(number) + '.' + fraction_part(number);
    places = greater(places, fraction_part(number).size());
  }
  for (std::string& cell : result) {
    if (!cell.empty()) cell.resize(cell.find('.') + 1 + places, ' ');
  }
  return result;
}

/// All get as many digits as the one that needs most. Cells of values that are not finite stay empty.
template <floating T>
cells scientific_cells(const std::vector<double>& values, int precision) {
  const auto with_places = [](double value, int least, int most) {
    const decimal shortest = shortest_decimal<T>(std::fabs(value));
    const int places = greater(least, lesser(shortest.size() - 1, most));
    return places == shortest.size() - 1 ? shortest
                                         : to_decimal(std::fabs(value), std::chars_format::scientific, places);
  };
  int places = 0;
  std::size_t exponent_width = 2;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    const decimal number = with_places(value, 0, precision);
    places = greater(places, number.size() - 1);
    exponent_width = greater(exponent_width, exponent_part(number).size() - 2);
  }
  cells result(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    decimal number = with_places(values[i], places, places);
    number.digits.resize(static_cast<std::size_t>(places) + 1, '0');
    result[i] = sign_of(values[i]) + number.digits.insert(1, 1, '.') + exponent_part(number, exponent_width);
  }
  return result;
}

/// The elements, all of one width, with at most `precision` digits after a point.
template <element T>
cells aligned_cells(const T* elements, std::size_t count, [[maybe_unused]] int precision) {
  cells result(count);
  if constexpr (floating<T>) {
    std::vector<double> values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = widened(elements[i]);
    result =
        needs_exponents<T>(values) ? scientific_cells<T>(values, precision) : positional_cells<T>(values, precision);
  }
  std::size_t width = std::same_as<T, bool> ? 5 : 0;
  for (std::size_t i = 0; i < count; ++i) {
    if (result[i].empty()) result[i] = scalar_text(elements[i]);
    width = greater(width, result[i].size());
  }
  for (std::string& cell : result) cell.insert(0, width - cell.size(), ' ');
  return result;
}

}  // namespace tenweld::inline v1::detail::text
