// Plain numbers, converted on the host to the type of the tensors beside them.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/elements.hpp"
#include "tenweld/base/errors.hpp"
#include "tenweld/tensor/concepts.hpp"

namespace tenweld::inline v1::detail {

/// Whether the integer type T holds every value of Number.
template <std::integral T, std::integral Number>
// NOLINTNEXTLINE(misc-redundant-expression): the two may be one type
inline constexpr bool holds_all = std::numeric_limits<T>::digits >= std::numeric_limits<Number>::digits &&
                                  (std::is_signed_v<T> || !std::is_signed_v<Number>);

template <std::integral Number>
constexpr bool is_negative([[maybe_unused]] Number value) {
  if constexpr (std::is_signed_v<Number>) return value < 0;
  return false;
}

template <std::integral T, std::integral Number>
constexpr bool holds(Number value) {
  const auto narrowed = static_cast<T>(value);
  return static_cast<Number>(narrowed) == value && is_negative(narrowed) == is_negative(value);
}

/// As `cast` converts: to an integer it saturates, and NaN gives 0.
template <class T, number Number>
constexpr compute_t<T> saturated(Number value) {
  if constexpr (short_floating<Number>) {
    return saturated<T>(static_cast<float>(value));
  } else if constexpr (short_floating<T>) {
    return static_cast<float>(T(value));
  } else if constexpr (std::same_as<T, bool>) {
    return value != 0;
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(value);
  } else if constexpr (std::integral<Number>) {
    return holds<T>(value) ? static_cast<T>(value) : is_negative(value) ? lowest<T> : highest<T>;
  } else {
    if (has_nan_bits(static_cast<double>(value))) return T{0};
    if (value >= static_cast<Number>(highest<T>)) return highest<T>;
    if (value <= static_cast<Number>(lowest<T>)) return lowest<T>;
    return static_cast<T>(value);
  }
}

/// What an op does with an integer that its tensors' type cannot hold, such as 300 beside uint8.
enum class misfit : std::uint8_t {
  wraps,      ///< the result is the same modulo 2^bits
  saturates,  ///< it is a bound
  oversized,  ///< it is a shift count, and stays out of range
  throws,     ///< no stand-in gives the right answer: value_error
};

template <class T, misfit Rule, number Number>
constexpr T fit_number(const char* op, Number value) {
  if constexpr (integer<T> && std::integral<Number>) {
    if (holds<T>(value) || Rule == misfit::wraps) return static_cast<T>(value);
    if (Rule == misfit::oversized) return highest<T>;
    if (Rule == misfit::throws) {
      fail<value_error>(op, "the number ", value, " does not fit ", element_name<T>(),
                        "; cast the tensor to a wider type first");
    }
  }
  return saturated<T>(value);
}

}  // namespace tenweld::inline v1::detail
