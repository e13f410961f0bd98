// The element types, and facts about them.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "tenweld/base/float16.hpp"

namespace tenweld::inline v1 {
namespace detail {

template <class T>
concept short_floating = std::same_as<T, float16> || std::same_as<T, bfloat16>;

template <class T>
concept floating = std::same_as<T, float> || std::same_as<T, double> || short_floating<T>;

template <class T>
concept integer = std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8;

}  // namespace detail

/// What a tensor may hold: bool, 8- to 64-bit integers, float16, bfloat16, float and double.
template <class T>
concept element = std::same_as<T, bool> || detail::integer<T> || detail::floating<T>;

namespace detail {

template <std::size_t Bytes>
using signed_of_size = std::conditional_t<
    Bytes == 1, std::int8_t,
    std::conditional_t<Bytes == 2, std::int16_t, std::conditional_t<Bytes == 4, std::int32_t, std::int64_t>>>;

template <std::size_t Bytes>
using unsigned_of_size = std::make_unsigned_t<signed_of_size<Bytes>>;

/// The type that arithmetic on `T` happens in.
template <class T>
using compute_t = std::conditional_t<short_floating<T>, float, T>;

// Variables, because device code may not call std::numeric_limits' functions.
template <class T>
inline constexpr T lowest = std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T highest = (std::numeric_limits<T>::max)();

/// A float with greater bits, but for its sign, is NaN.
template <floating T>
inline constexpr auto infinity_bits = static_cast<unsigned_of_size<sizeof(T)>>(std::same_as<T, float16> ? 0x7c00
                                                                               : sizeof(T) == 2         ? 0x7f80
                                                                               : sizeof(T) == 4         ? 0x7f80'0000
                                                                                                : 0x7ffULL << 52);

/// Right even under -ffast-math.
template <std::floating_point T>
TENWELD_HOST_DEVICE constexpr bool has_nan_bits(T x) {
  return bit_cast<unsigned_of_size<sizeof(T)>>(x) << 1 > infinity_bits<T> << 1;
}

/// NumPy's name for the type.
template <element T>
constexpr const char* element_name() {
  if constexpr (std::same_as<T, bool>) {
    return "bool";
  } else if constexpr (std::same_as<T, bfloat16>) {
    return "bfloat16";
  } else if constexpr (floating<T>) {
    return sizeof(T) == 2 ? "float16" : sizeof(T) == 4 ? "float32" : "float64";
  } else if constexpr (std::is_signed_v<T>) {
    return sizeof(T) == 1 ? "int8" : sizeof(T) == 2 ? "int16" : sizeof(T) == 4 ? "int32" : "int64";
  } else {
    return sizeof(T) == 1 ? "uint8" : sizeof(T) == 2 ? "uint16" : sizeof(T) == 4 ? "uint32" : "uint64";
  }
}

template <class... Types>
struct type_list {
  static constexpr int size = sizeof...(Types);
};

/// For a static_assert that must fire only when its template is used.
template <class...>
inline constexpr bool never = false;

}  // namespace detail
}  // namespace tenweld::inline v1
