// Chooses the instruction set at run time, so that users need no -march flag.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "tenweld/backend/cpu/simd/neon.hpp"
#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/backend/cpu/simd/x86.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl::simd {

#if defined(__x86_64__)
using baseline = sse2;
#elif defined(__aarch64__)
using baseline = neon;
#else
using baseline = portable;
#endif

// An entry point compiles Kernel::run<Isa> and all that it calls for one instruction set.
template <class Kernel, class Result, class... Args>
[[gnu::flatten]] TENWELD_OPTIMISED Result run_baseline(Args... args) {
  return Kernel::template run<baseline>(args...);
}

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)

template <class Kernel, class Result, class... Args>
[[gnu::flatten]] TENWELD_AVX2 Result run_avx2(Args... args) {
  return Kernel::template run<avx2>(args...);
}

template <class Kernel, class Result, class... Args>
[[gnu::flatten]] TENWELD_AVX512 Result run_avx512(Args... args) {
  return Kernel::template run<avx512>(args...);
}

inline std::string_view requested_level() {
  const char* setting = std::getenv("TENWELD_SIMD");  // NOLINT(concurrency-mt-unsafe): read once
  return setting != nullptr ? setting : "";
}

/// The widest vectors that the CPU has and the environment variable TENWELD_SIMD allows.
[[gnu::cold, gnu::noinline]] inline int detect_vector_bytes() {
  __builtin_cpu_init();
  const std::string_view cap = requested_level();
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (!has_avx2 || cap == "baseline" || cap == sse2::name) return sse2::bytes;
  return has_avx512 && cap != avx2::name ? avx512::bytes : avx2::bytes;
}

inline int vector_bytes() {
  static const int bytes = detect_vector_bytes();
  return bytes;
}

/// The vectors for kernels that mostly convert or compare. Zen 4 does that faster in AVX2 than in AVX-512, which it
/// therefore uses only when TENWELD_SIMD names it.
inline int converting_bytes() {
  static const int bytes =
      vector_bytes() == avx512::bytes && __builtin_cpu_is("amdfam19h") && requested_level() != avx512::name
          ? avx2::bytes
          : vector_bytes();
  return bytes;
}

#else

inline int vector_bytes() { return baseline::bytes; }
inline int converting_bytes() { return baseline::bytes; }

#endif

/// A kernel for each instruction set.
template <class Signature>
struct entry_points {
  Signature* by_width[3];

  /// `bytes` must not exceed `vector_bytes()`.
  [[nodiscard]] Signature* at(int bytes) const { return by_width[static_cast<unsigned>(bytes) / 32]; }
};

/// A kernel names its function type `signature`, and marks `run<Isa>` TENWELD_INLINE.
template <class Kernel, class Signature = typename Kernel::signature>
inline constexpr entry_points<Signature> entries_of{};

#if !defined(__CUDA_ARCH__)  // nvcc's device pass must not see SIMD code.
template <class Kernel, class Result, class... Args>
inline constexpr entry_points<Result(Args...)> entries_of<Kernel, Result(Args...)>{{
    &run_baseline<Kernel, Result, Args...>,
#if defined(__x86_64__)
    &run_avx2<Kernel, Result, Args...>,
    &run_avx512<Kernel, Result, Args...>,
#endif
}};
#endif

/// `Kernel::run<Isa>` for this CPU.
template <class Kernel>
typename Kernel::signature* dispatch(int bytes = vector_bytes()) {
  return entries_of<Kernel>.at(bytes);
}

}  // namespace impl::simd

/// The instruction set that cpu ops use: "sse2", "avx2", "avx512", "neon" or "portable".
inline const char* simd_level() {
#if defined(__x86_64__)
  if (impl::simd::vector_bytes() == impl::simd::avx512::bytes) return impl::simd::avx512::name;
  if (impl::simd::vector_bytes() == impl::simd::avx2::bytes) return impl::simd::avx2::name;
#endif
  return impl::simd::baseline::name;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
