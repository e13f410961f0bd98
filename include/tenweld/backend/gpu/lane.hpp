// lane<T>: the values that a functor computes on, on the GPU. It has the interface of the CPU's pack.
#pragma once

#include "tenweld/backend/gpu/ptx/convert.hpp"
#include "tenweld/backend/gpu/ptx/denormals.hpp"
#include "tenweld/backend/gpu/ptx/float_math.hpp"
#include "tenweld/base/elements.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class T>
struct lane;

template <>
struct lane<bool> {
  using element = bool;
  template <class U>
  using with = lane<U>;

  bool value;

  lane() = default;
  TENWELD_DEVICE lane(bool truth) : value(truth) {}

  TENWELD_DEVICE friend lane operator!(lane a) { return !a.value; }
  TENWELD_DEVICE friend lane operator&(lane a, lane b) { return a.value && b.value; }
  TENWELD_DEVICE friend lane operator|(lane a, lane b) { return a.value || b.value; }
  TENWELD_DEVICE friend lane operator^(lane a, lane b) { return a.value != b.value; }
};

/// Integers wrap, and every floating-point operator rounds once: nothing is fused unless `fma` says so. The value of an
/// expression is thus the same in every kernel.
template <class T>
struct lane {
  using element = T;
  template <class U>
  using with = lane<U>;

  T value;

  lane() = default;
  TENWELD_DEVICE lane(T scalar) : value(scalar) {}

  TENWELD_DEVICE friend lane operator+(lane a, lane b) {
    if constexpr (std::same_as<T, float>) {
      return float_math::add(a.value, b.value);
    } else if constexpr (std::same_as<T, double>) {
      return __dadd_rn(a.value, b.value);
    } else {
      return of(a.bits() + b.bits());
    }
  }
  TENWELD_DEVICE friend lane operator-(lane a, lane b) { return a + -b; }
  TENWELD_DEVICE friend lane operator-(lane a) {
    if constexpr (std::same_as<T, float>) {
      return float_math::negate(a.value);
    } else if constexpr (std::same_as<T, double>) {
      return -a.value;
    } else {
      return of(0 - a.bits());
    }
  }
  TENWELD_DEVICE friend lane operator*(lane a, lane b) {
    if constexpr (std::same_as<T, float>) {
      return float_math::multiply(a.value, b.value);
    } else if constexpr (std::same_as<T, double>) {
      return __dmul_rn(a.value, b.value);
    } else {
      return of(a.bits() * b.bits());
    }
  }
  /// For integers the quotient must exist and fit.
  TENWELD_DEVICE friend lane operator/(lane a, lane b) {
    if constexpr (std::same_as<T, float>) {
      return float_math::divide(a.value, b.value);
    } else {
      return static_cast<T>(a.value / b.value);
    }
  }

  // These work on the bits, of floats too.
  TENWELD_DEVICE friend lane operator&(lane a, lane b) { return of(a.bits() & b.bits()); }
  TENWELD_DEVICE friend lane operator|(lane a, lane b) { return of(a.bits() | b.bits()); }
  TENWELD_DEVICE friend lane operator^(lane a, lane b) { return of(a.bits() ^ b.bits()); }
  TENWELD_DEVICE friend lane operator~(lane a) { return of(~a.bits()); }

  // A count must be in [0, bits).
  TENWELD_DEVICE friend lane operator<<(lane a, lane n) { return a << static_cast<int>(n.value); }
  TENWELD_DEVICE friend lane operator>>(lane a, lane n) { return a >> static_cast<int>(n.value); }
  TENWELD_DEVICE friend lane operator<<(lane a, int n) { return of(a.bits() << n); }
  TENWELD_DEVICE friend lane operator>>(lane a, int n) { return static_cast<T>(a.value >> n); }

  TENWELD_DEVICE friend lane<bool> operator==(lane a, lane b) { return unflushed::equal(a.value, b.value); }
  TENWELD_DEVICE friend lane<bool> operator!=(lane a, lane b) { return unflushed::not_equal(a.value, b.value); }
  TENWELD_DEVICE friend lane<bool> operator<(lane a, lane b) { return unflushed::less(a.value, b.value); }
  TENWELD_DEVICE friend lane<bool> operator<=(lane a, lane b) { return unflushed::less_equal(a.value, b.value); }
  TENWELD_DEVICE friend lane<bool> operator>(lane a, lane b) { return unflushed::greater(a.value, b.value); }
  TENWELD_DEVICE friend lane<bool> operator>=(lane a, lane b) { return unflushed::greater_equal(a.value, b.value); }

 private:
  using exact_bits = unsigned_of_size<sizeof(T)>;
  using wide_bits = unsigned_of_size<(sizeof(T) < 4 ? 4 : sizeof(T))>;  // never promoted to a signed int

  [[nodiscard]] TENWELD_DEVICE wide_bits bits() const { return bit_cast<exact_bits>(value); }
  TENWELD_DEVICE static lane of(wide_bits result) { return bit_cast<T>(static_cast<exact_bits>(result)); }
};

template <class T>
TENWELD_DEVICE lane<T> select(lane<bool> condition, lane<T> a, lane<T> b) {
  return condition.value ? a.value : b.value;
}

TENWELD_DEVICE bool any_lane(lane<bool> condition) { return condition.value; }

/// The high half of the product.
TENWELD_DEVICE lane<std::uint32_t> multiply_high(lane<std::uint32_t> x, std::uint32_t factor) {
  return __umulhi(x.value, factor);
}

template <class To, class From>
TENWELD_DEVICE lane<To> reinterpret(lane<From> x) {
  return bit_cast<To>(x.value);
}

template <class To, class From>
TENWELD_DEVICE lane<To> convert(lane<From> x) {
  return unflushed::convert<To>(x.value);
}

/// Only for the device, so that a functor that lacks TENWELD_HOST_DEVICE is an error and not an empty kernel.
template <class Result, class... Args, class F, class... Ts>
TENWELD_DEVICE lane<compute_t<Result>> call_on_lanes(const F& f, lane<Ts>... xs) {
  return static_cast<compute_t<Result>>(f(static_cast<Args>(xs.value)...));
}

template <short_floating Short>
TENWELD_DEVICE lane<float> decode(lane<std::uint16_t> stored) {
  if constexpr (std::same_as<Short, float16>) {
    return cvt_f32_f16(stored.value);
  } else {
    return static_cast<float>(Short::from_bits(stored.value));
  }
}

template <short_floating Short>
TENWELD_DEVICE lane<std::uint16_t> encode(lane<float> x) {
  return cvt_rn<Short>(x.value);
}

// CUDA's functions of doubles are all within 4 ULP, under any flags.
#define TENWELD_LANE_FUNCTION(name, cuda_name)                    \
  template <std::floating_point T, std::same_as<lane<T>>... Rest> \
  TENWELD_DEVICE lane<T> name(lane<T> x, Rest... rest) {          \
    if constexpr (std::same_as<T, float>)                         \
      return float_math::name(x.value, rest.value...);            \
    else                                                          \
      return cuda_name(x.value, rest.value...);                   \
  }

TENWELD_LANE_FUNCTION(abs, ::fabs)
TENWELD_LANE_FUNCTION(copysign, ::copysign)
TENWELD_LANE_FUNCTION(fma, ::fma)
TENWELD_LANE_FUNCTION(fmod, ::fmod)
TENWELD_LANE_FUNCTION(round, ::rint)
TENWELD_LANE_FUNCTION(floor, ::floor)
TENWELD_LANE_FUNCTION(ceil, ::ceil)
TENWELD_LANE_FUNCTION(trunc, ::trunc)
TENWELD_LANE_FUNCTION(sqrt, ::sqrt)
TENWELD_LANE_FUNCTION(rsqrt, ::rsqrt)
TENWELD_LANE_FUNCTION(exp, ::exp)
TENWELD_LANE_FUNCTION(expm1, ::expm1)
TENWELD_LANE_FUNCTION(log, float_math::log)  // NOLINT(bugprone-branch-clone): two overloads
TENWELD_LANE_FUNCTION(log1p, ::log1p)
TENWELD_LANE_FUNCTION(log2, float_math::log2)  // NOLINT(bugprone-branch-clone): two overloads
TENWELD_LANE_FUNCTION(pow, ::pow)
TENWELD_LANE_FUNCTION(sin, ::sin)
TENWELD_LANE_FUNCTION(cos, ::cos)
TENWELD_LANE_FUNCTION(tan, ::tan)
TENWELD_LANE_FUNCTION(atan2, ::atan2)
TENWELD_LANE_FUNCTION(tanh, ::tanh)
TENWELD_LANE_FUNCTION(erf, ::erf)

#undef TENWELD_LANE_FUNCTION

/// a / b for b in [1, 4], where a reciprocal and one correction can neither overflow nor lose bits.
template <std::floating_point T>
TENWELD_DEVICE lane<T> divide_moderate(lane<T> a, lane<T> b) {
  if constexpr (std::same_as<T, float>) {
    const lane<float> reciprocal = rcp_approx(b.value);
    const lane<float> quotient = a * reciprocal;
    return fma(fma(-quotient, b, a), reciprocal, quotient);
  } else {
    return a / b;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
