// sin, cos and tan of angles above 2^16. Most C libraries reduce those exactly, but MinGW-w64's uses 66 bits of pi.
#pragma once

#include <cstdint>
#include <cstring>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail::os {

struct reduced_angle {
  unsigned quadrant;
  long double rest;  ///< at most pi/4 in size
};

/// Payne and Hanek's reduction of a finite `x` of at least 2^16: only 192 bits of 2/pi matter to x 2/pi modulo 4.
inline reduced_angle reduce_exactly(double x) {
  // It starts 64 bits before the point.
  static constexpr std::uint32_t two_over_pi[] = {
      0,          0,          0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041,
      0xfe5163ab, 0xdebbc561, 0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e,
      0xe88235f5, 0x2ebb4484, 0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b,
      0x1ff897ff, 0xde05980f, 0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d,
      0x7527bac7, 0xebe5f17b, 0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab};
  constexpr unsigned words = 6;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &x, sizeof(bits));
  const std::uint64_t halves[] = {bits & 0xffffffff, (bits >> 32 & 0xfffff) | 0x100000};
  const auto first_bit = static_cast<unsigned>(bits >> 52) - 1075 - 2 + 64;

  std::uint32_t product[words] = {};  // least significant first
  for (unsigned half = 0; half < 2; ++half) {
    std::uint64_t carry = 0;
    for (unsigned i = 0; i + half < words; ++i, carry >>= 32) {
      const std::uint32_t* const at = two_over_pi + first_bit / 32 + (words - 1 - i);
      const auto word = static_cast<std::uint32_t>((std::uint64_t{at[0]} << 32 | at[1]) >> (32 - first_bit % 32));
      carry += halves[half] * word + product[i + half];
      product[i + half] = static_cast<std::uint32_t>(carry);
    }
  }

  const bool rounds_up = (product[words - 1] >> 29 & 1) != 0;
  long double fraction = 0;
  for (unsigned i = 0; i < words; ++i)
    fraction = fraction * 0x1p-32L + ((rounds_up ? ~product[i] : product[i]) & (i + 1 < words ? ~0U : ~0U >> 2));
  const long double size = fraction * 0x1p-30L * 1.570796326794896619231321691639751442L;
  return {(product[words - 1] >> 30) + (rounds_up ? 1 : 0), rounds_up ? -size : size};
}

/// sin(x + `quadrants` pi/2)
inline long double shifted_sine(double x, unsigned quadrants) {
  if (__builtin_isinf(x) != 0) return x * 0;
  const auto [quadrant, rest] = reduce_exactly(__builtin_fabs(x));
  const unsigned turn = quadrants + (x < 0 ? 0 - quadrant : quadrant);
  const long double value = turn % 2 == 0 ? __builtin_sinl(x < 0 ? -rest : rest) : __builtin_cosl(rest);
  return turn % 4 < 2 ? value : -value;
}

#if defined(__MINGW32__)
inline double huge_sin(double x) { return static_cast<double>(shifted_sine(x, 0)); }
inline double huge_cos(double x) { return static_cast<double>(shifted_sine(x, 1)); }
inline double huge_tan(double x) { return static_cast<double>(shifted_sine(x, 0) / shifted_sine(x, 1)); }
#else
inline double huge_sin(double x) { return __builtin_sin(x); }
inline double huge_cos(double x) { return __builtin_cos(x); }
inline double huge_tan(double x) { return __builtin_tan(x); }
#endif

}  // namespace tenweld::inline v1::detail::os
