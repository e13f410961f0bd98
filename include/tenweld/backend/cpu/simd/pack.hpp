// pack<T, Lanes>: the values that a functor computes on, on the CPU. gpu::lane<T> has the same interface.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/base/elements.hpp"
#include "tenweld/base/non_finite.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd {

/// Every pack of one kernel has N lanes, so that its widest type fills a register. Masks always fill one.
template <class Isa, int N>
struct lanes {
  using isa = Isa;
  using mask_lane = signed_of_size<Isa::bytes / N>;
  static constexpr int count = N;
};

template <class T, class Lanes>
struct pack;

/// A mask: each lane is all ones or all zeros.
template <class Lanes>
struct pack<bool, Lanes> {
  using element = bool;
  using lanes_type = Lanes;
  template <class U>
  using with = pack<U, Lanes>;
  using reg_type = reg<typename Lanes::mask_lane, Lanes::count>;

  reg_type value;

  pack() = default;
  TENWELD_INLINE explicit pack(const reg_type& mask) : value(mask) {}
  TENWELD_INLINE pack(bool truth) : value(pack<typename Lanes::mask_lane, Lanes>(truth ? -1 : 0).value) {}

  TENWELD_INLINE bool operator[](int i) const { return value.lane[i] != 0; }
  TENWELD_INLINE void set(int i, bool truth) { value.lane[i] = truth ? -1 : 0; }

  TENWELD_INLINE friend pack operator!(const pack& a) { return pack(reg_type(~*a.value)); }
  TENWELD_INLINE friend pack operator&(const pack& a, const pack& b) { return pack(reg_type(*a.value & *b.value)); }
  TENWELD_INLINE friend pack operator|(const pack& a, const pack& b) { return pack(reg_type(*a.value | *b.value)); }
  TENWELD_INLINE friend pack operator^(const pack& a, const pack& b) { return pack(reg_type(*a.value ^ *b.value)); }
};

/// Integers wrap, and every floating-point operator rounds once: nothing is fused unless `fma` says so.
template <class T, class Lanes>
struct pack {
  using element = T;
  using lanes_type = Lanes;
  template <class U>
  using with = pack<U, Lanes>;
  using reg_type = reg<T, Lanes::count>;

  reg_type value;

  pack() = default;
  TENWELD_INLINE explicit pack(const reg_type& lanes) : value(lanes) {}
  TENWELD_INLINE pack(T scalar) : value(Lanes::isa::template splat<Lanes::count>(scalar)) {}

  TENWELD_INLINE T operator[](int i) const { return value.lane[i]; }
  TENWELD_INLINE void set(int i, T scalar) { value.lane[i] = scalar; }

  TENWELD_INLINE friend pack operator+(const pack& a, const pack& b) { return of(ring(*a.wrapping() + *b.wrapping())); }
  TENWELD_INLINE friend pack operator-(const pack& a, const pack& b) { return of(ring(*a.wrapping() - *b.wrapping())); }
  TENWELD_INLINE friend pack operator-(const pack& a) { return of(ring(-*a.wrapping())); }
  TENWELD_INLINE friend pack operator*(const pack& a, const pack& b) {
    const ring product(*a.wrapping() * *b.wrapping());
    if constexpr (std::floating_point<T>) return of(Lanes::isa::opaque(product));
    return of(product);
  }
  /// For integers the quotient must exist and fit.
  TENWELD_INLINE friend pack operator/(const pack& a, const pack& b) {
    if constexpr (std::integral<T> && sizeof(T) <= 4) {
      // No CPU divides integer vectors, but a float with twice the bits gives the same truncated quotient.
      // The nudge keeps a whole quotient whole even if -ffast-math estimates it a little short.
      using real = std::conditional_t<sizeof(T) == 4, double, float>;
      using whole = std::conditional_t<sizeof(T) == 4, T, std::int32_t>;
      using reals = typename vector_of<real, Lanes::count>::type;
      using wholes = reg<whole, Lanes::count>;
      constexpr real nudge = 1 + static_cast<real>(sizeof(T) == 4 ? 0x1p-40 : 0x1p-20);
      const reals x = __builtin_convertvector(*portable::resize<whole>(a.value), reals);
      const reals y = __builtin_convertvector(*portable::resize<whole>(b.value), reals);
      return pack(portable::resize<T>(wholes(__builtin_convertvector(x * nudge / y, typename wholes::vector))));
    } else if constexpr (std::integral<T>) {
      return pack(reg_type(*a.value / *b.value));
    } else {
      return pack(Lanes::isa::divide(a.value, b.value));
    }
  }

  // These work on the bits, of floats too.
  TENWELD_INLINE friend pack operator&(const pack& a, const pack& b) { return of(bits(*a.as_bits() & *b.as_bits())); }
  TENWELD_INLINE friend pack operator|(const pack& a, const pack& b) { return of(bits(*a.as_bits() | *b.as_bits())); }
  TENWELD_INLINE friend pack operator^(const pack& a, const pack& b) { return of(bits(*a.as_bits() ^ *b.as_bits())); }
  TENWELD_INLINE friend pack operator~(const pack& a) { return of(bits(~*a.as_bits())); }

  // A count must be in [0, bits).
  TENWELD_INLINE friend pack operator<<(const pack& a, const pack& n) { return of(bits(*a.as_bits() << *n.as_bits())); }
  TENWELD_INLINE friend pack operator>>(const pack& a, const pack& n) { return pack(reg_type(*a.value >> *n.value)); }
  TENWELD_INLINE friend pack operator<<(const pack& a, int n) { return of(bits(*a.as_bits() << n)); }
  TENWELD_INLINE friend pack operator>>(const pack& a, int n) { return pack(reg_type(*a.value >> n)); }

  TENWELD_INLINE friend with<bool> operator==(const pack& a, const pack& b) { return compare<relation::equal>(a, b); }
  TENWELD_INLINE friend with<bool> operator!=(const pack& a, const pack& b) {
    if constexpr (TENWELD_FAST_MATH) return !(a == b);
    return compare<relation::not_equal>(a, b);
  }
  TENWELD_INLINE friend with<bool> operator<(const pack& a, const pack& b) { return compare<relation::less>(a, b); }
  TENWELD_INLINE friend with<bool> operator>(const pack& a, const pack& b) { return b < a; }
  TENWELD_INLINE friend with<bool> operator>=(const pack& a, const pack& b) { return b <= a; }
  TENWELD_INLINE friend with<bool> operator<=(const pack& a, const pack& b) {
    return compare<relation::less_equal>(a, b);
  }

 private:
  template <class, class>
  friend struct pack;

  using bits = reg<unsigned_of_size<sizeof(T)>, Lanes::count>;
  using ring = std::conditional_t<std::integral<T>, bits, reg_type>;  // where overflow is defined

  [[nodiscard]] TENWELD_INLINE bits as_bits() const { return bits::load(value.lane); }
  [[nodiscard]] TENWELD_INLINE ring wrapping() const { return ring::load(value.lane); }

  template <class Reg>
  TENWELD_INLINE static pack of(const Reg& same_size) {
    return pack(reg_type::load(same_size.lane));
  }

  template <relation Relation>
  TENWELD_INLINE static with<bool> compare(const pack& a, const pack& b) {
    using isa = typename Lanes::isa;
    if constexpr (std::floating_point<T> && TENWELD_FAST_MATH) {
      return compare_bits<Relation>(a, b);
    } else {
      const auto mask = isa::template compare<Relation>(a.value, b.value);
      return with<bool>(isa::template resize<typename Lanes::mask_lane>(mask));
    }
  }

  /// Compares floats as integers, where no assumption about NaN, infinity or denormals applies.
  template <relation Relation>
  TENWELD_INLINE static with<bool> compare_bits(const pack& a, const pack& b) {
    using word = signed_of_size<sizeof(T)>;
    using words = with<word>;
    const words x(words::reg_type::load(Lanes::isa::opaque(a.value).lane));
    const words y(words::reg_type::load(Lanes::isa::opaque(b.value).lane));
    const words x_size = x & highest<word>;
    const words y_size = y & highest<word>;
    const words infinite = static_cast<word>(infinity_bits<T>);
    return (x_size <= infinite) & (y_size <= infinite) &
           words::template compare<Relation>(select(x < word{0}, -x_size, x_size),
                                             select(y < word{0}, -y_size, y_size));
  }
};

template <class T, class L>
TENWELD_INLINE pack<T, L> select(const pack<bool, L>& mask, const pack<T, L>& a, const pack<T, L>& b) {
  const auto fitted = L::isa::template resize<signed_of_size<sizeof(a.value.lane[0])>>(mask.value);
  return pack<T, L>(L::isa::select(fitted, a.value, b.value));
}

/// Whether any lane is true: the guard of a rare, slow path.
template <class L>
TENWELD_INLINE bool any_lane(const pack<bool, L>& mask) {
  if constexpr (L::isa::has_signs) {
    return L::isa::signs(mask.value) != 0;
  } else {
    return L::isa::any(mask.value);
  }
}

/// The same bits as another type of the same size.
template <class To, class From, class L>
TENWELD_INLINE pack<To, L> reinterpret(const pack<From, L>& x) {
  static_assert(sizeof(To) == sizeof(From));
  return pack<To, L>(pack<To, L>::reg_type::load(x.value.lane));
}

/// static_cast for each lane. A float that becomes an integer must fit it.
template <class To, class From, class L>
TENWELD_INLINE pack<To, L> convert(const pack<From, L>& x) {
  using result = pack<To, L>;
  if constexpr (std::same_as<To, From>) {
    return x;
  } else if constexpr (std::same_as<To, bool>) {
    return x != From{0};
  } else if constexpr (std::same_as<From, bool>) {
    using same_size = signed_of_size<sizeof(To)>;
    return reinterpret<To>(pack<same_size, L>(L::isa::template resize<same_size>(x.value))) & result(To{1});
  } else if constexpr (std::integral<To> && std::integral<From>) {
    return result(L::isa::template resize<To>(x.value));
  } else if constexpr (sizeof(To) < 4 || sizeof(From) < 4) {
    return convert<To>(convert<std::int32_t>(x));
  } else if constexpr (std::same_as<From, float> && std::same_as<To, double> && resize_by_hand && L::isa::bytes > 16) {
    return result(L::isa::to_double(x.value));
  } else {
    return result(typename result::reg_type(__builtin_convertvector(*x.value, typename result::reg_type::vector)));
  }
}

/// Calls a scalar function on each lane.
template <class F, class L, class... Ts>
TENWELD_INLINE auto each_lane(const F& f, const pack<Ts, L>&... xs) {
  pack<decltype(f(xs[0]...)), L> result;
  for (int i = 0; i < L::count; ++i) result.set(i, f(xs[i]...));
  return result;
}

/// The same values, hidden from the optimiser, so that not even -ffast-math can undo the rounding that made them.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> opaque(const pack<T, L>& x) {
  return pack<T, L>(L::isa::opaque(x.value));
}

/// a * b + c, rounded once where `L::isa::has_fma` and twice elsewhere.
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> fma(const pack<T, L>& a, const pack<T, L>& b, const pack<T, L>& c) {
  if constexpr (L::isa::has_fma) {
    return pack<T, L>(L::isa::fma(a.value, b.value, c.value));
  } else {
    return opaque(a * b + c);
  }
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<bool, L> is_nan(const pack<T, L>& x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> abs(const pack<T, L>& x) {
  return x & ~pack<T, L>(T{-0.0});
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> copysign(const pack<T, L>& magnitude, const pack<T, L>& sign) {
  return abs(magnitude) | (sign & T{-0.0});
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> sqrt(const pack<T, L>& x) {
  return pack<T, L>(L::isa::sqrt(x.value));
}

/// Moves the lanes beyond `bound` onto it. A NaN in `x` stays; `bound` must hold none.
template <side Side, std::floating_point T, class L>
TENWELD_INLINE pack<T, L> limit(const pack<T, L>& x, const pack<T, L>& bound) {
  if constexpr (L::isa::has_limit && pack<T, L>::reg_type::bytes >= 16) {
    return pack<T, L>(L::isa::template limit<Side>(x.value, bound.value));
  } else {
    return select(Side == side::lower ? x < bound : x > bound, bound, x);
  }
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> at_least(const pack<T, L>& x, T bound) {
  return limit<side::lower>(x, pack<T, L>(bound));
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> at_most(const pack<T, L>& x, T bound) {
  return limit<side::upper>(x, pack<T, L>(bound));
}

template <class L>
concept looks_up_floats = L::isa::has_look_up;

/// `table[place % 32]`
template <looks_up_floats L>
TENWELD_INLINE pack<float, L> look_up(const float (&table)[32], const pack<std::uint32_t, L>& places) {
  return pack<float, L>(L::isa::look_up(table, places.value));
}

template <rounding Mode, std::floating_point T, class L>
TENWELD_INLINE pack<T, L> round_to_whole(const pack<T, L>& x) {
  using P = pack<T, L>;
  if constexpr (L::isa::has_rounding) {
    return P(L::isa::template round<Mode>(x.value));
  } else if constexpr (Mode == rounding::nearest) {
    // From this size on a float has no fraction, so adding it rounds.
    const P whole_from = sizeof(T) == 4 ? T{0x1p23} : T{0x1p52};
    const P rounded = opaque(abs(x) + whole_from) - whole_from;
    return select(abs(x) < whole_from, copysign(rounded, x), x);
  } else if constexpr (Mode == rounding::down) {
    const P nearest = round_to_whole<rounding::nearest>(x);
    return select(nearest > x, nearest - T{1}, nearest);
  } else if constexpr (Mode == rounding::up) {
    return -round_to_whole<rounding::down>(-x);
  } else {
    return copysign(round_to_whole<rounding::down>(abs(x)), x);
  }
}

template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> round(const pack<T, L>& x) {
  return round_to_whole<rounding::nearest>(x);
}
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> floor(const pack<T, L>& x) {
  return round_to_whole<rounding::down>(x);
}
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> ceil(const pack<T, L>& x) {
  return round_to_whole<rounding::up>(x);
}
template <std::floating_point T, class L>
TENWELD_INLINE pack<T, L> trunc(const pack<T, L>& x) {
  return round_to_whole<rounding::toward_zero>(x);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simd
