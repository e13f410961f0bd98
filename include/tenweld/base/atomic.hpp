// Adding to one element from many threads.
#pragma once

#include <concepts>
#include <type_traits>

#include "tenweld/base/elements.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <class T>
TENWELD_HOST_DEVICE T wrapping_sum(T a, compute_t<T> b) {
  if constexpr (std::same_as<T, bool>) {
    return a || b;
  } else if constexpr (integer<T>) {
    return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + static_cast<std::make_unsigned_t<T>>(b));
  } else {
    return static_cast<T>(static_cast<compute_t<T>>(a) + b);
  }
}

}  // namespace impl

/// Adds `value` to `*target` as one step, and returns what was there. It orders no other memory. For functors of
/// `for_each_index`, on either device; elements have at least 16 bits.
template <element T, element Value>
TENWELD_HOST_DEVICE T atomic_add(T* target, Value value) {
  static_assert(sizeof(T) >= 2, "tenweld: atomic_add needs elements of 16 bits or more. Count in int32.");
  const auto addend = static_cast<detail::compute_t<T>>(static_cast<detail::compute_t<Value>>(value));
  using bits = std::conditional_t<sizeof(T) == 8, unsigned long long, detail::unsigned_of_size<sizeof(T)>>;
  auto* word = reinterpret_cast<bits*>(target);
  [[maybe_unused]] const auto added = [addend](bits old) {
    return detail::bit_cast<bits>(impl::wrapping_sum(detail::bit_cast<T>(old), addend));
  };
#if defined(__CUDA_ARCH__)
  if constexpr (std::same_as<T, double>) {
    return atomicAdd(target, addend);
  } else if constexpr (detail::integer<T> && sizeof(T) >= 4) {
    return static_cast<T>(atomicAdd(word, static_cast<bits>(addend)));
  } else {
    if constexpr (std::same_as<T, float>) {
      // The instruction flushes denormals, which only so small an addend can tell. A zero changes nothing but -0.
      const auto own = detail::bit_cast<bits>(addend);
      if (!(::fabsf(addend) < 0x1p-100F)) return atomicAdd(target, addend);
      if (own << 1 == 0) return detail::bit_cast<T>(atomicCAS(word, 0x8000'0000U, own));
    }
    bits old = 0;
    for (bits seen = 0; (seen = atomicCAS(word, old, added(old))) != old;) old = seen;
    return detail::bit_cast<T>(old);
  }
#else
  if constexpr (detail::integer<T>) {
    return __atomic_fetch_add(target, addend, __ATOMIC_RELAXED);
  } else {
    bits old = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(word, &old, added(old), true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return detail::bit_cast<T>(old);
  }
#endif
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
