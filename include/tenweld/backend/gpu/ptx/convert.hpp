// Conversions and approximations that C++ has no name for.
#pragma once

#include "tenweld/base/elements.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

TENWELD_DEVICE float cvt_f32_f16(std::uint16_t bits) {
  float single = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(bits));
  return single;
}

/// The bits of the nearest 16-bit float.
template <short_floating Short>
TENWELD_DEVICE std::uint16_t cvt_rn(float x) {
  std::uint16_t bits = 0;
  if constexpr (std::same_as<Short, float16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
    bits = Short(x).bits();
#endif
  }
  return bits;
}

/// Likewise for two, with `low` in the low half.
template <short_floating Short>
TENWELD_DEVICE std::uint32_t cvt_rn(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  std::uint32_t bits = 0;
  if constexpr (std::same_as<Short, float16>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
  }
  return bits;
#else
  return cvt_rn<Short>(low) | std::uint32_t{cvt_rn<Short>(high)} << 16;
#endif
}

TENWELD_DEVICE float rcp_approx(float x) {
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
