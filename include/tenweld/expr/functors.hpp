// The elementwise ops. Each is written once, for a SIMD pack on the CPU and a single lane on the GPU, and finds
// `select`, `exp` and the like beside the type that it is given.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/elements.hpp"
#include "tenweld/expr/activations.hpp"
#include "tenweld/expr/numbers.hpp"
#include "tenweld/expr/promotion.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class X>
concept real_lanes = std::floating_point<typename X::element>;
template <class X>
concept signed_lanes = std::is_signed_v<typename X::element>;

template <class X>
TENWELD_GENERIC X all_of(int value) {
  return X(static_cast<typename X::element>(value));
}

template <class X>
TENWELD_GENERIC auto is_finite(const X& x) {
  if constexpr (real_lanes<X>) {
    return abs(x) <= X(highest<typename X::element>);
  } else {
    return typename X::template with<bool>(true);
  }
}

// An op's base says what it computes in (`operand`) and gives (`result`) when its operands promote to T.

/// Keeps the type. bool is computed as 0 or 1, so that `+` is "or" and `*` is "and".
struct arithmetic {
  template <class T>
  using operand = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;
  template <class T>
  using result = T;
  static constexpr bool takes_bool = true;
  static constexpr bool takes_floats = true;
  static constexpr misfit on_misfit = misfit::throws;
  static constexpr int cost = 1;
};

struct wrapping : arithmetic {
  static constexpr misfit on_misfit = misfit::wraps;
};

struct bounding : arithmetic {
  static constexpr misfit on_misfit = misfit::saturates;
};

struct dividing : arithmetic {
  static constexpr bool takes_bool = false;
  static constexpr int cost = 10;
};

struct bitwise : wrapping {
  template <class T>
  using operand = T;
  static constexpr bool takes_floats = false;
};

struct shifting : bitwise {
  static constexpr bool takes_bool = false;
  static constexpr misfit on_misfit = misfit::oversized;

  template <class X>
  TENWELD_GENERIC static auto in_range(const X& count) {
    using U = std::make_unsigned_t<typename X::element>;
    return reinterpret<U>(count) < static_cast<U>(8 * sizeof(U));
  }
};

/// Integers become float.
struct real_function : arithmetic {
  template <class T>
  using operand = real_t<T>;
  template <class T>
  using result = real_t<T>;
  static constexpr int cost = 20;
};

struct predicate : arithmetic {
  template <class T>
  using result = bool;
};

/// Is exact for operands of any types: see expr/comparisons.hpp.
struct comparing : predicate {};

/// Takes any nonzero value as true.
struct logical : predicate {
  template <class T>
  using operand = bool;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENWELD_UNARY_OP(op, base, value)               \
  struct op : base {                                    \
    template <class X>                                  \
    TENWELD_GENERIC auto operator()(const X& x) const { \
      return value;                                     \
    }                                                   \
  }
#define TENWELD_BINARY_OP(op, base, value)                          \
  struct op : base {                                                \
    template <class X>                                              \
    TENWELD_GENERIC auto operator()(const X& a, const X& b) const { \
      return value;                                                 \
    }                                                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

struct subtracting : wrapping {
  static constexpr bool takes_bool = false;
};

TENWELD_BINARY_OP(add_op, wrapping, a + b);
TENWELD_BINARY_OP(subtract_op, subtracting, a - b);
TENWELD_BINARY_OP(multiply_op, wrapping, (a * b));
TENWELD_UNARY_OP(negate_op, subtracting, -x);
TENWELD_UNARY_OP(square_op, wrapping, (x * x));

TENWELD_BINARY_OP(bit_and_op, bitwise, (a & b));
TENWELD_BINARY_OP(bit_or_op, bitwise, a | b);
TENWELD_BINARY_OP(bit_xor_op, bitwise, a ^ b);
TENWELD_UNARY_OP(bit_not_op, bitwise, x ^ all_of<X>(-1));
TENWELD_BINARY_OP(and_op, logical, (a & b));
TENWELD_BINARY_OP(or_op, logical, a | b);
TENWELD_UNARY_OP(not_op, logical, !x);

TENWELD_BINARY_OP(equal_op, comparing, a == b);
TENWELD_BINARY_OP(not_equal_op, comparing, a != b);
TENWELD_BINARY_OP(less_op, comparing, a < b);
TENWELD_BINARY_OP(less_equal_op, comparing, a <= b);
TENWELD_BINARY_OP(greater_op, comparing, a > b);
TENWELD_BINARY_OP(greater_equal_op, comparing, a >= b);
TENWELD_UNARY_OP(isnan_op, predicate, x != x);
TENWELD_UNARY_OP(isfinite_op, predicate, is_finite(x));
TENWELD_UNARY_OP(isinf_op, predicate, (x == x) & !is_finite(x));

// These pass NaN on.
TENWELD_BINARY_OP(minimum_op, bounding, select((a < b) | (a != a), a, b));
TENWELD_BINARY_OP(maximum_op, bounding, select((a > b) | (a != a), a, b));
TENWELD_UNARY_OP(relu_op, arithmetic, select(x < all_of<X>(0), all_of<X>(0), x));
TENWELD_UNARY_OP(sign_op, arithmetic,
                 select(x > all_of<X>(0), all_of<X>(1), select(x < all_of<X>(0), all_of<X>(-1), x)));

TENWELD_UNARY_OP(sqrt_op, real_function, sqrt(x));
TENWELD_UNARY_OP(rsqrt_op, real_function, rsqrt(x));
TENWELD_UNARY_OP(exp_op, real_function, exp(x));
TENWELD_UNARY_OP(expm1_op, real_function, expm1(x));
TENWELD_UNARY_OP(log_op, real_function, log(x));
TENWELD_UNARY_OP(log1p_op, real_function, log1p(x));
TENWELD_UNARY_OP(log2_op, real_function, log2(x));
TENWELD_UNARY_OP(sin_op, real_function, sin(x));
TENWELD_UNARY_OP(cos_op, real_function, cos(x));
TENWELD_UNARY_OP(tan_op, real_function, tan(x));
TENWELD_BINARY_OP(atan2_op, real_function, atan2(a, b));
TENWELD_UNARY_OP(tanh_op, real_function, tanh(x));
TENWELD_UNARY_OP(erf_op, real_function, erf(x));
TENWELD_UNARY_OP(sigmoid_op, real_function, sigmoid_of(x));
TENWELD_UNARY_OP(softplus_op, real_function, softplus_of(x));
TENWELD_UNARY_OP(gelu_op, real_function, gelu_of(x));
TENWELD_UNARY_OP(silu_op, real_function, silu_of(x));
TENWELD_BINARY_OP(leaky_relu_op, real_function, select(a > all_of<X>(0), a, (a * b)));

// An integer is whole already.
#define TENWELD_ROUNDING_OP(op, function)            \
  struct op : arithmetic {                           \
    template <class X>                               \
    TENWELD_GENERIC X operator()(const X& x) const { \
      if constexpr (real_lanes<X>) {                 \
        return function(x);                          \
      } else {                                       \
        return x;                                    \
      }                                              \
    }                                                \
  }

TENWELD_ROUNDING_OP(floor_op, floor);
TENWELD_ROUNDING_OP(ceil_op, ceil);
TENWELD_ROUNDING_OP(trunc_op, trunc);
TENWELD_ROUNDING_OP(round_op, round);

#undef TENWELD_ROUNDING_OP
#undef TENWELD_BINARY_OP
#undef TENWELD_UNARY_OP

struct abs_op : arithmetic {
  template <class X>
  TENWELD_GENERIC X operator()(const X& x) const {
    if constexpr (real_lanes<X>) {
      return abs(x);
    } else {
      return select(x < all_of<X>(0), -x, x);
    }
  }
};

struct clamp_op : bounding {
  template <class X>
  TENWELD_GENERIC X operator()(const X& x, const X& low, const X& high) const {
    return minimum_op{}(maximum_op{}(x, low), high);
  }
};

struct select_op {
  static constexpr int cost = 1;

  template <class Mask, class X>
  TENWELD_GENERIC X operator()(const Mask& condition, const X& a, const X& b) const {
    return select(condition, a, b);
  }
};

struct shift_left_op : shifting {
  template <class X>
  TENWELD_GENERIC X operator()(const X& x, const X& count) const {
    const auto valid = in_range(count);
    return select(valid, x << select(valid, count, all_of<X>(0)), all_of<X>(0));
  }
};

struct shift_right_op : shifting {
  template <class X>
  TENWELD_GENERIC X operator()(const X& x, const X& count) const {
    const auto valid = in_range(count);
    const X all_shifted_out = select(x < all_of<X>(0), all_of<X>(-1), all_of<X>(0));
    return select(valid, x >> select(valid, count, all_of<X>(0)), all_shifted_out);
  }
};

/// Integers truncate, give 0 when divided by 0, and wrap where the lowest is divided by -1.
struct divide_op : dividing {
  template <class X>
  TENWELD_GENERIC X operator()(const X& a, const X& b) const {
    if constexpr (real_lanes<X>) {
      return a / b;
    } else {
      // For these divisors the product is the answer, and the hardware's quotient would trap.
      auto trivial = b == all_of<X>(0);
      if constexpr (signed_lanes<X>) trivial = trivial | (b == all_of<X>(-1));
      return select(trivial, a * b, a / select(trivial, all_of<X>(1), b));
    }
  }
};

/// Has the sign of `a`.
struct remainder_op : dividing {
  template <class X>
  TENWELD_GENERIC X operator()(const X& a, const X& b) const {
    if constexpr (real_lanes<X>) {
      return fmod(a, b);
    } else {
      return select(b == all_of<X>(0), b, a - divide_op{}(a, b) * b);
    }
  }
};

/// Whether flooring gives a quotient one below what truncating gave, which left `remainder`.
template <class X>
TENWELD_GENERIC auto floor_differs(const X& remainder, const X& divisor) {
  const X zero = all_of<X>(0);
  return (remainder != zero) & ((remainder < zero) ^ (divisor < zero));
}

/// Has the sign of `b`.
struct floor_mod_op : dividing {
  template <class X>
  TENWELD_GENERIC X operator()(const X& a, const X& b) const {
    const X remainder = remainder_op{}(a, b);
    X floored = select(floor_differs(remainder, b), remainder + b, remainder);
    if constexpr (real_lanes<X>) {
      return copysign(floored, b);
    } else {
      return floored;
    }
  }
};

struct floor_div_op : dividing {
  template <class X>
  TENWELD_GENERIC X operator()(const X& a, const X& b) const {
    const X remainder = remainder_op{}(a, b);
    const X step = select(floor_differs(remainder, b), all_of<X>(1), all_of<X>(0));
    if constexpr (real_lanes<X>) {
      // floor(a / b) would be one too high where the division rounds up to a whole number.
      const X quotient = a / b;
      return select(b == all_of<X>(0), quotient, copysign(round((a - remainder) / b) - step, quotient));
    } else {
      return divide_op{}(a, b) - step;
    }
  }
};

/// An integer power wraps, and a negative one truncates as a division would.
struct pow_op : dividing {
  static constexpr int cost = 60;

  template <class X>
  TENWELD_GENERIC X operator()(const X& base, const X& exponent) const {
    if constexpr (real_lanes<X>) {
      return pow(base, exponent);
    } else {
      const X zero = all_of<X>(0);
      const X one = all_of<X>(1);
      const auto negative = exponent < zero;
      X power = one;
      X square = base;
      for (X rest = select(negative, exponent & one, exponent); any_lane(rest != zero); rest = rest >> 1) {
        power = select((rest & one) == one, power * square, power);
        square = square * square;
      }
      return select(negative & (abs_op{}(base) != one), zero, power);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
