// The 16-bit floats. They are storage formats with CUDA's bit layouts: arithmetic on them happens in float.
#pragma once

#include <concepts>
#include <cstdint>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1 {
namespace detail {

template <class To, class From>
TENWELD_HOST_DEVICE constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

/// Drops the low `count` bits, rounding to nearest and ties to even.
TENWELD_HOST_DEVICE constexpr std::uint32_t shift_rounding(std::uint32_t bits, std::uint32_t count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1U)) >> count;
}

/// Clears the low `Count` bits, and sets the next if any was set. Unlike rounding to nearest, this cannot make a tie,
/// so a later rounding to at least two bits fewer is as good as the only one. `Bits` is uint64, or lanes of it.
template <int Count, class Bits>
TENWELD_GENERIC constexpr Bits rounded_to_odd(const Bits& bits) {
  constexpr std::uint64_t low = (std::uint64_t{1} << Count) - 1;
  return (bits | ((bits & Bits(low)) + Bits(low))) & Bits(~low);
}

/// What is left of a double without these bits fits a float, even where a bfloat16 is denormal.
inline constexpr int spare_double_bits = 40;
/// What is left of a 64-bit integer without these fits a double.
inline constexpr int spare_integer_bits = 11;

// A value that passes through float unharmed, and rounds to the same 16-bit floats as `value` does.
TENWELD_HOST_DEVICE constexpr double stand_in_for(double value) {
  return bit_cast<double>(rounded_to_odd<spare_double_bits>(bit_cast<std::uint64_t>(value)));
}
template <std::integral Whole>
TENWELD_HOST_DEVICE constexpr double stand_in_for(Whole value) {
  const auto nearest = static_cast<double>(value);
  if (nearest > -0x1p53 && nearest < 0x1p53) return stand_in_for(nearest);
  const auto odd = static_cast<Whole>(rounded_to_odd<spare_integer_bits>(static_cast<std::uint64_t>(value)));
  return stand_in_for(static_cast<double>(odd));
}
template <std::same_as<long double> Long>
constexpr double stand_in_for(Long value) {
  const auto nearest = static_cast<double>(value);
  const auto bits = bit_cast<std::uint64_t>(nearest);
  if (nearest == value || bits << 1 > 0x7ffULL << 53) return stand_in_for(nearest);
  const bool grew = value > 0 ? nearest > value : nearest < value;
  return stand_in_for(bit_cast<double>((bits - (grew ? 1 : 0)) | 1));
}

/// IEEE binary16: 5 bits of exponent and 10 of fraction.
struct half_format {
  TENWELD_HOST_DEVICE static constexpr std::uint32_t encode(std::uint32_t single) {
    const std::uint32_t sign = (single >> 16) & 0x8000U;
    const std::uint32_t magnitude = single & 0x7fffffffU;
    const std::uint32_t exponent = magnitude >> 23;
    if (magnitude > 0x7f800000U) return sign | 0x7e00U;
    if (exponent >= 127 + 16) return sign | 0x7c00U;
    if (exponent >= 127 - 14) return sign | shift_rounding(magnitude - ((127U - 15U) << 23), 13);
    if (exponent < 127 - 25) return sign;
    return sign | shift_rounding((magnitude & 0x7fffffU) | 0x800000U, 126 - exponent);
  }

  TENWELD_HOST_DEVICE static constexpr std::uint32_t decode(std::uint32_t half) {
    const std::uint32_t sign = (half & 0x8000U) << 16;
    const std::uint32_t magnitude = half & 0x7fffU;
    if (magnitude >= 0x7c00U) return sign | 0x7f800000U | (magnitude << 13);
    if (magnitude >= 0x0400U) return sign | ((magnitude << 13) + ((127U - 15U) << 23));
    return sign | bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
};

/// The upper half of a float.
struct brain_format {
  TENWELD_HOST_DEVICE static constexpr std::uint32_t encode(std::uint32_t single) {
    return (single & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : shift_rounding(single, 16);
  }
  TENWELD_HOST_DEVICE static constexpr std::uint32_t decode(std::uint32_t brain) { return brain << 16; }
};

}  // namespace detail

/// Converts explicitly to float, and from any number, rounding once, to nearest and ties to even. Compares as its float
/// value does.
template <class Format>
class short_float {
 public:
  short_float() = default;
  TENWELD_HOST_DEVICE constexpr explicit short_float(float value)
      : bits_(static_cast<std::uint16_t>(Format::encode(detail::bit_cast<std::uint32_t>(value)))) {}
  template <class Number>
    requires std::integral<Number> || std::same_as<Number, double>
  TENWELD_HOST_DEVICE constexpr explicit short_float(Number value)
      : short_float(static_cast<float>(detail::stand_in_for(value))) {}
  template <std::same_as<long double> Long>
  constexpr explicit short_float(Long value) : short_float(static_cast<float>(detail::stand_in_for(value))) {}

  TENWELD_HOST_DEVICE constexpr explicit operator float() const {
    return detail::bit_cast<float>(Format::decode(bits_));
  }

  [[nodiscard]] TENWELD_HOST_DEVICE constexpr std::uint16_t bits() const { return bits_; }
  TENWELD_HOST_DEVICE static constexpr short_float from_bits(std::uint16_t bits) {
    short_float value{};
    value.bits_ = bits;
    return value;
  }

  TENWELD_HOST_DEVICE friend constexpr bool operator==(short_float a, short_float b) {
    return static_cast<float>(a) == static_cast<float>(b);
  }

 private:
  std::uint16_t bits_;
};

using float16 = short_float<detail::half_format>;
using bfloat16 = short_float<detail::brain_format>;

}  // namespace tenweld::inline v1
