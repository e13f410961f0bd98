// What the compiler is, and the macros that hide the differences.
#pragma once

// cmake/requirements.cmake checks the same. After #error a host compiler would go on, and bury it under thousands of
// errors, but a missing header stops it.
#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1204
#error "tenweld needs nvcc 12.4 or later"
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "tenweld needs a GPU architecture of sm_75 or later: compile with -arch=sm_75, or that of your GPU"
#elif !defined(__GNUC__) && !defined(__clang__)
#include "tenweld needs g++ or clang. On Windows, use MinGW-w64"
#elif defined(__clang__) ? __clang_major__ < 14 : __GNUC__ < 12
#include "tenweld needs g++ 12 or clang 14, or later"
#elif !defined(__cplusplus) || __cplusplus < 202002L
#include "tenweld needs C++20. Compile with -std=c++20"
#endif

#define TENWELD_VERSION_MAJOR 0
#define TENWELD_VERSION_MINOR 2
#define TENWELD_VERSION_PATCH 0

// TENWELD_HOST_DEVICE marks a function that both devices may call.
#if defined(__CUDACC__)
#define TENWELD_HAS_CUDA 1
#define TENWELD_HOST_DEVICE __host__ __device__
#define TENWELD_DEVICE __device__ __forceinline__
#else
#define TENWELD_HAS_CUDA 0
#define TENWELD_HOST_DEVICE
#endif

// Unoptimised SIMD code is many times slower than a plain loop, so g++ optimises what is TENWELD_OPTIMISED even at -O0.
// That costs compile time, which is spared where speed is beside the point. MinGW's g++ crashes without it.
#if defined(__OPTIMIZE__) || defined(__clang__) || defined(__CUDA_ARCH__) || defined(__SANITIZE_ADDRESS__) || \
    (defined(TENWELD_UNOPTIMISED_KERNELS) && !defined(__MINGW32__))
#define TENWELD_OPTIMISED
#else
#define TENWELD_OPTIMISED __attribute__((optimize("O1", "inline")))
#endif

// TENWELD_INLINE marks code that must melt into the kernel that calls it. clang needs telling; g++ flattens the kernel
// instead, and always_inline would defeat that.
#if defined(__clang__) || defined(__CUDA_ARCH__)
#define TENWELD_INLINE __attribute__((always_inline)) inline
#else
#define TENWELD_INLINE TENWELD_OPTIMISED inline
#endif

// Arithmetic that is written once, for a SIMD pack on the CPU and a single lane on the GPU.
#define TENWELD_GENERIC TENWELD_HOST_DEVICE TENWELD_INLINE

// For a TENWELD_DEVICE function whose result is `auto`. nvcc 12 shows it to the host compiler as returning void.
#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ < 13
#define TENWELD_NODISCARD
#else
#define TENWELD_NODISCARD [[nodiscard]]
#endif

// Each shared library has its own copy of what is TENWELD_HIDDEN. A DLL has its own of everything.
#if defined(_WIN32)
#define TENWELD_HIDDEN
#else
#define TENWELD_HIDDEN [[gnu::visibility("hidden")]]
#endif

// Without exceptions, what is tried runs and nothing is caught.
#if defined(__cpp_exceptions)
#define TENWELD_TRY try
#define TENWELD_CATCH(what) catch (what)
#else
#define TENWELD_TRY if (true)
#define TENWELD_CATCH(what) else
#endif

// std::forward for an `auto&&` parameter.
#define TENWELD_FORWARD(x) static_cast<decltype(x)&&>(x)

// One program may mix compilers and flags. Data types live in `v1` and depend on no macro. Code that computes lives in
// a namespace named for the configuration, so that the linker never merges copies that differ.
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) && TENWELD_HAS_CUDA
#define TENWELD_CONFIG_STREAM per_thread_stream
#else
#define TENWELD_CONFIG_STREAM legacy_stream
#endif

#if defined(__CUDA_ARCH_LIST__)
#define TENWELD_CONFIG_COMPILER TENWELD_JOIN(cuda, __CUDA_ARCH_LIST__, _, TENWELD_CONFIG_STREAM)
#elif TENWELD_HAS_CUDA
#define TENWELD_CONFIG_COMPILER TENWELD_JOIN(cuda_, TENWELD_CONFIG_STREAM)
#else
#define TENWELD_CONFIG_COMPILER host
#endif

#if defined(__AVX512F__)
#define TENWELD_CONFIG_ISA _avx512
#elif defined(__AVX2__)
#define TENWELD_CONFIG_ISA _avx2
#elif defined(__AVX__)
#define TENWELD_CONFIG_ISA _avx
#else
#define TENWELD_CONFIG_ISA _base
#endif

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#define TENWELD_FAST_MATH 1
#define TENWELD_CONFIG_MATH _fast
#else
#define TENWELD_FAST_MATH 0
#define TENWELD_CONFIG_MATH _exact
#endif

// Pastes up to 24 tokens.
#define TENWELD_JOIN(...) TENWELD_JOIN_PADDED(__VA_ARGS__, , , , , , , , , , , , , , , , , , , , , , , , )
#define TENWELD_JOIN_PADDED(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, ...) \
  a##b##c##d##e##f##g##h##i##j##k##l##m##n##o##p##q##r##s##t##u##v##w##x
#define TENWELD_CONFIG TENWELD_JOIN(TENWELD_CONFIG_COMPILER, TENWELD_CONFIG_ISA, TENWELD_CONFIG_MATH)

// tenweld::detail holds plain data and logic; tenweld::impl, which sees it, holds what depends on the configuration.
namespace tenweld::inline v1 {
namespace detail {}
inline namespace TENWELD_CONFIG {
namespace impl {
using namespace detail;

/// A member of a data type that calls computing code takes this as a template argument, to get a symbol of its own.
struct configuration;
}  // namespace impl
}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
