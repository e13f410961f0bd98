// What reductions compute, for both devices.
//
// A reducer folds `item`s into a `state`. `step` takes them by rising index, `join` merges states in any order, and
// `finish` gives the `result`. An `ordered` one reports the index. `op` is the functor that joins items in their own
// type, as a fused reduction does.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "tenweld/backend/gpu/ptx/denormals.hpp"
#include "tenweld/base/elements.hpp"
#include "tenweld/base/non_finite.hpp"
#include "tenweld/expr/functors.hpp"
#include "tenweld/expr/promotion.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class T>
using item_t = std::conditional_t<std::same_as<T, bool>, std::uint8_t, compute_t<T>>;

/// Floats keep their type. Integers give int64, but for the wide unsigned ones.
template <class T>
using total_t =
    std::conditional_t<floating<T>, T,
                       std::conditional_t<(std::is_unsigned_v<T> && sizeof(T) > 1), std::uint64_t, std::int64_t>>;

/// Floats add up in double, which keeps a sum of 10^9 of them accurate in any order. Integers wrap at 64 bits.
template <element T, class State = std::conditional_t<floating<T>, double, std::uint64_t>>
struct summing {
  using item = item_t<T>;
  using state = State;
  using result = total_t<T>;
  using op = add_op;
  static constexpr bool ordered = false;

  TENWELD_GENERIC static state identity() { return 0; }
  TENWELD_GENERIC static state step(state total, item x, std::int64_t /*index*/) {
    return total + unflushed::convert<state>(x);
  }
  TENWELD_GENERIC static state join(state a, state b) { return a + b; }
  TENWELD_GENERIC static result finish(state total, std::int64_t /*length*/) {
    return unflushed::convert<result>(total);
  }
};

/// A float has too few digits for the mean of wide integers.
template <element T, element Result = std::conditional_t<integer<T> && sizeof(T) >= 4, double, real_t<T>>>
struct averaging : summing<T, double> {
  using result = Result;

  TENWELD_GENERIC static result finish(double total, std::int64_t length) {
    return unflushed::convert<result>(length == 0 ? not_a_number<double> : total / static_cast<double>(length));
  }
};

template <element T>
struct multiplying : summing<T> {
  using state = typename summing<T>::state;
  using op = multiply_op;

  TENWELD_GENERIC static state identity() { return 1; }
  TENWELD_GENERIC static state step(state total, item_t<T> x, std::int64_t /*index*/) {
    return total * unflushed::convert<state>(x);
  }
  TENWELD_GENERIC static state join(state a, state b) { return a * b; }
};

enum class extreme : std::uint8_t { least, greatest };

/// NaN beats every number.
template <element T, extreme Which>
struct finding {
  using item = item_t<T>;
  using state = item;
  using result = T;
  using op = std::conditional_t<Which == extreme::greatest, maximum_op, minimum_op>;
  static constexpr bool ordered = false;

  TENWELD_GENERIC static bool beats(item x, item best) {
    // No short circuits, so that loops over this vectorise.
    const bool wins = !(Which == extreme::greatest ? unflushed::less_equal(comparable(x), comparable(best))
                                                   : unflushed::greater_equal(comparable(x), comparable(best)));
    const bool wins_as_nan = TENWELD_FAST_MATH && is_not_a_number(x);  // which the comparison then cannot tell
    return static_cast<bool>((int{wins} | int{wins_as_nan}) & int{!is_not_a_number(best)});
  }

  TENWELD_GENERIC static state identity() {
    if constexpr (floating<T>) {
      return Which == extreme::greatest ? -infinity<item> : infinity<item>;
    } else {
      return Which == extreme::greatest ? lowest<T> : highest<T>;
    }
  }
  TENWELD_GENERIC static state step(state best, item x, std::int64_t /*index*/) { return join(best, x); }
  TENWELD_GENERIC static state join(state a, state b) { return beats(b, a) ? b : a; }
  TENWELD_GENERIC static result finish(state best, std::int64_t /*length*/) { return static_cast<result>(best); }
};

/// The index of the first extreme.
template <element T, extreme Which>
struct locating {
  using values = finding<T, Which>;
  using item = item_t<T>;
  struct state {
    std::int64_t index;
    item value;
  };
  using result = std::int64_t;
  static constexpr bool ordered = true;

  // If nothing beats the identity then all items equal it, and 0 is the right index.
  TENWELD_GENERIC static state identity() { return {0, values::identity()}; }
  TENWELD_GENERIC static state step(state best, item x, std::int64_t index) {
    return values::beats(x, best.value) ? state{index, x} : best;
  }
  TENWELD_GENERIC static state join(state a, state b) {
    return b.index < a.index ? step(b, a.value, a.index) : step(a, b.value, b.index);
  }
  TENWELD_GENERIC static result finish(state best, std::int64_t /*length*/) { return best.index; }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
