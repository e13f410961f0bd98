// The arithmetic of pooling and resizing, for both devices.
#pragma once

#include <concepts>

#include "tenweld/base/elements.hpp"
#include "tenweld/base/non_finite.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// A NaN wins.
struct max_pooling {
  static constexpr bool divides = false;

  /// What padding counts as.
  template <class T>
  TENWELD_GENERIC static T identity() {
    if constexpr (std::floating_point<T>) {
      return -infinity<T>;
    } else {
      return lowest<T>;
    }
  }

  template <class X>
  TENWELD_GENERIC static X combine(const X& so_far, const X& next) {
    return select((next > so_far) | (next != next), next, so_far);  // NOLINT(misc-redundant-expression)
  }
};

struct average_pooling {
  static constexpr bool divides = true;

  template <class T>
  TENWELD_GENERIC static T identity() {
    return 0;
  }

  template <class X>
  TENWELD_GENERIC static X combine(const X& so_far, const X& next) {
    return so_far + next;
  }
};

/// `weight` is that of `high`.
template <class X>
TENWELD_GENERIC X blend(const X& low, const X& high, const X& weight) {
  return fma(high, weight, low * (X(typename X::element{1}) - weight));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
