// Turns elements into unsigned keys of the same order, so that two sorts serve every type and both directions.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Every NaN gets the greatest key, and both zeros get one. It works on the bits, so -ffast-math cannot change that.
template <element T>
class sort_key_op {
 public:
  using key = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  static constexpr int bits = std::same_as<T, bool> ? 1 : 8 * int{sizeof(T)};
  static constexpr int cost = 6;

  explicit sort_key_op(bool reversed) : flip_(reversed ? last : 0) {}

  template <class X>
  TENWELD_GENERIC auto operator()(const X& x) const {
    return rising(x) ^ flip_;
  }

 private:
  using word = unsigned_of_size<sizeof(T)>;
  static constexpr key sign = key{1} << (bits - 1);
  static constexpr key last = sign | (sign - 1);

  template <class X>
  TENWELD_GENERIC static auto rising(const X& x) {
    if constexpr (short_floating<T>) {
      return from_float_bits(convert<key>(encode<T>(x)));
    } else if constexpr (floating<T>) {
      return from_float_bits(reinterpret<key>(x));
    } else if constexpr (std::is_signed_v<T>) {
      return convert<key>(reinterpret<word>(x)) ^ key { sign };
    } else {
      return convert<key>(x);
    }
  }

  template <class Keys>
  TENWELD_GENERIC static Keys from_float_bits(const Keys& pattern) {
    constexpr key infinite = infinity_bits<T>;
    const Keys size = pattern & key{sign - 1};
    const Keys ordered = select(pattern == size, Keys(sign) + size, Keys(sign) - size);
    return select(size > infinite, Keys(last), ordered);
  }

  key flip_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
