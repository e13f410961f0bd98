// Irrational numbers, some as a sum of parts that holds more bits than one float can.
#pragma once

#include <concepts>
#include <numbers>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

template <std::floating_point T>
constexpr T per_type(float if_float, double if_double) {
  return sizeof(T) == 4 ? static_cast<T>(if_float) : static_cast<T>(if_double);
}

template <std::floating_point T>
struct constants {
  static constexpr T log2_e = std::numbers::log2e_v<T>;
  static constexpr T two_over_pi = 2 * std::numbers::inv_pi_v<T>;

  // The first part is short, so that its product with any exponent is exact.
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  static constexpr T ln2[] = {per_type<T>(0x1.62e4p-1F, 0x1.62e42fefa38p-1),
                              per_type<T>(0x1.7f7d1cp-20F, 0x1.ef35793c7673p-45)};
  static constexpr T two_thirds[] = {T{2} / 3, per_type<T>(-0x1.555556p-26F, 0x1.5555555555555p-55)};
  static constexpr T half_pi[] = {per_type<T>(0x1.921fb6p+0F, 0x1.921fb54442d18p+0),
                                  per_type<T>(-0x1.777a5cp-25F, 0x1.1a62633145c07p-54),
                                  per_type<T>(-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110)};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
