// nvcc's --use_fast_math and --ftz=true take denormal floats for zero, in all but hand-written instructions. No macro
// tells of them, so such a file has no namespace of its own, and the linker may give its kernels to any other file.
#pragma once

#include <concepts>

#include "tenweld/base/elements.hpp"

#if defined(__CUDA_ARCH__) && !__has_builtin(__nvvm_reflect)  // clang declares it
extern "C" __device__ int __nvvm_reflect(const char*);        // NOLINT(bugprone-reserved-identifier)
#endif

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// A constant, though not a constant expression: the branch that is not taken leaves no code.
TENWELD_GENERIC bool flushes_denormals() {
#if defined(__CUDA_ARCH__)
  return __nvvm_reflect("__CUDA_FTZ") != 0;
#else
  return false;
#endif
}

/// What the language's operators do without those flags.
namespace unflushed {

// NOLINTBEGIN(bugprone-macro-parentheses)
#if defined(__CUDA_ARCH__)
#define TENWELD_COMPARISON(name, symbol, relation)                                  \
  template <class T>                                                                \
  TENWELD_GENERIC bool name(T a, T b) {                                             \
    if constexpr (std::same_as<T, float>) {                                         \
      if (flushes_denormals()) {                                                    \
        unsigned truth = 0;                                                         \
        asm("set." relation ".u32.f32 %0, %1, %2;" : "=r"(truth) : "f"(a), "f"(b)); \
        return truth != 0;                                                          \
      }                                                                             \
    }                                                                               \
    return a symbol b;                                                              \
  }
#else
#define TENWELD_COMPARISON(name, symbol, relation) \
  template <class T>                               \
  TENWELD_GENERIC bool name(T a, T b) {            \
    return a symbol b;                             \
  }
#endif
// NOLINTEND(bugprone-macro-parentheses)

TENWELD_COMPARISON(equal, ==, "eq")
TENWELD_COMPARISON(not_equal, !=, "neu")
TENWELD_COMPARISON(less, <, "lt")
TENWELD_COMPARISON(less_equal, <=, "le")
TENWELD_COMPARISON(greater, >, "gt")
TENWELD_COMPARISON(greater_equal, >=, "ge")

#undef TENWELD_COMPARISON

template <class To, class From>
TENWELD_GENERIC To convert(From x) {
#if defined(__CUDA_ARCH__)
  if (flushes_denormals()) {
    [[maybe_unused]] To result{};
    if constexpr (std::same_as<From, float> && std::same_as<To, bool>) {
      return not_equal(x, 0.0F);
    } else if constexpr (std::same_as<From, float> && std::same_as<To, double>) {
      asm("cvt.f64.f32 %0, %1;" : "=d"(result) : "f"(x));
      return result;
    } else if constexpr (std::same_as<From, double> && std::same_as<To, float>) {
      asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(x));
      return result;
    } else if constexpr (std::same_as<From, double> && short_floating<To>) {
      return To(convert<float>(stand_in_for(x)));
    }
  }
#endif
  return static_cast<To>(x);
}

}  // namespace unflushed
}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
