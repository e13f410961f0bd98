// Arithmetic on floats that keeps its accuracy under nvcc's --use_fast_math. That flag puts approximations under the
// names of C's functions, so libdevice is called by its own names. It also flushes denormals: see
// backend/gpu/ptx/denormals.hpp.
#pragma once

#include "tenweld/backend/gpu/ptx/denormals.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend::float_math {

// What one instruction does. `usual` is preferred, since the optimiser sees through it.
#define TENWELD_UNARY(name, instruction, usual)     \
  TENWELD_DEVICE float name(float x) {              \
    if (!flushes_denormals()) return usual;         \
    asm(instruction " %0, %1;" : "=f"(x) : "f"(x)); \
    return x;                                       \
  }
#define TENWELD_BINARY(name, instruction, usual)                \
  TENWELD_DEVICE float name(float a, float b) {                 \
    if (!flushes_denormals()) return usual(a, b);               \
    asm(instruction " %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b)); \
    return a;                                                   \
  }

TENWELD_UNARY(negate, "neg.f32", -x)
TENWELD_UNARY(abs, "abs.f32", ::fabsf(x))
TENWELD_UNARY(sqrt, "sqrt.rn.f32", __fsqrt_rn(x))
TENWELD_UNARY(round, "cvt.rni.f32.f32", ::rintf(x))
TENWELD_UNARY(floor, "cvt.rmi.f32.f32", ::floorf(x))
TENWELD_UNARY(ceil, "cvt.rpi.f32.f32", ::ceilf(x))
TENWELD_UNARY(trunc, "cvt.rzi.f32.f32", ::truncf(x))
TENWELD_BINARY(add, "add.rn.f32", __fadd_rn)
TENWELD_BINARY(multiply, "mul.rn.f32", __fmul_rn)
TENWELD_BINARY(divide, "div.rn.f32", __fdiv_rn)

#undef TENWELD_BINARY
#undef TENWELD_UNARY

TENWELD_DEVICE float fma(float a, float b, float c) {
  if (!flushes_denormals()) return ::fmaf(a, b, c);
  asm("fma.rn.f32 %0, %1, %2, %3;" : "=f"(a) : "f"(a), "f"(b), "f"(c));
  return a;
}

/// The greater of the two, or NaN if either is.
TENWELD_DEVICE float max_nan(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
  return a;
#else
  return unflushed::greater(a, b) || unflushed::not_equal(a, a) ? a : b;
#endif
}

TENWELD_DEVICE float copysign(float magnitude, float sign) { return ::copysignf(magnitude, sign); }

/// Whether `x` is not zero, and so large or small that a function may meet denormals along the way.
TENWELD_DEVICE bool is_extreme(float x, bool large_too = true) {
  const std::uint32_t size = bit_cast<std::uint32_t>(x) & 0x7fff'ffffU;
  return (size != 0 && size < bit_cast<std::uint32_t>(0x1p-100F)) ||
         (large_too && size > bit_cast<std::uint32_t>(0x1p100F));
}

// libdevice's functions are all within 4 ULP. Where they would flush, the rare element is computed in double.
// NOLINTBEGIN(bugprone-reserved-identifier)
#define TENWELD_UNARY(name, underflows)                                        \
  extern "C" __device__ float __nv_##name##f(float);                           \
  TENWELD_DEVICE float name(float x) {                                         \
    if (flushes_denormals() && (is_extreme(x, false) || (underflows))) {       \
      return unflushed::convert<float>(::name(unflushed::convert<double>(x))); \
    }                                                                          \
    return __nv_##name##f(x);                                                  \
  }
#define TENWELD_BINARY(name)                                                                                  \
  extern "C" __device__ float __nv_##name##f(float, float);                                                   \
  TENWELD_DEVICE float name(float a, float b) {                                                               \
    const float result = __nv_##name##f(a, b);                                                                \
    if (flushes_denormals() && (is_extreme(a) || is_extreme(b) || (a != 0 && ::fabsf(result) < 0x1p-100F))) { \
      return unflushed::convert<float>(::name(unflushed::convert<double>(a), unflushed::convert<double>(b))); \
    }                                                                                                         \
    return result;                                                                                            \
  }
// NOLINTEND(bugprone-reserved-identifier)

TENWELD_UNARY(exp, x<-87 && x> - 104)
TENWELD_UNARY(expm1, false)
TENWELD_UNARY(rsqrt, false)
TENWELD_UNARY(log, false)
TENWELD_UNARY(log1p, false)
TENWELD_UNARY(log2, false)
TENWELD_UNARY(sin, false)
TENWELD_UNARY(cos, false)
TENWELD_UNARY(tan, false)
TENWELD_UNARY(tanh, false)
TENWELD_UNARY(erf, false)
TENWELD_BINARY(pow)
TENWELD_BINARY(atan2)
TENWELD_BINARY(fmod)

#undef TENWELD_BINARY
#undef TENWELD_UNARY

/// libdevice's logarithms of a double test its upper word as a float, and so may take a negative denormal for zero.
TENWELD_DEVICE double plainly_negative(double x) { return flushes_denormals() && x < 0 ? -1 : x; }

TENWELD_DEVICE double log(double x) { return ::log(plainly_negative(x)); }
TENWELD_DEVICE double log2(double x) { return ::log2(plainly_negative(x)); }

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend::float_math

#endif
