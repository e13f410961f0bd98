// The instructions that tiled products need, with what stands in for them on GPUs that lack one.
#pragma once

#include "tenweld/backend/gpu/warp.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
inline constexpr bool is_turing = true;
#else
inline constexpr bool is_turing = false;
#endif

TENWELD_DEVICE std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// The same value in all lanes, which the compiler must then keep. It would rather load a parameter again at each use,
/// and a warp that has few others to take turns with would wait for that.
TENWELD_DEVICE int kept(int value) { return __shfl_sync(all_lanes, value, 0); }

/// If `wanted`, starts a copy of 4, 8 or 16 aligned bytes to shared memory, or of zeros unless the source `exists`.
template <int Bytes>
TENWELD_DEVICE void cp_async(std::byte* target, const std::byte* source, bool wanted, bool exists = true) {
  // A branch around each copy would cost more than the copy.
#define TENWELD_COPY(cache)                                                                                \
  asm volatile(                                                                                            \
      "{ .reg .pred wanted, absent; setp.ne.b32 wanted, %2, 0; setp.eq.b32 absent, %3, 0;"                 \
      " @wanted cp.async." cache ".shared.global [%0], [%1], %4, absent; }" ::"r"(shared_address(target)), \
      "l"(source), "r"(int{wanted}), "r"(int{exists}), "n"(Bytes))
  if constexpr (is_turing) {
    struct alignas(Bytes) piece {
      std::uint32_t words[Bytes / 4];
    };
    if (wanted) *reinterpret_cast<piece*>(target) = exists ? *reinterpret_cast<const piece*>(source) : piece{};
  } else if constexpr (Bytes == 16) {
    TENWELD_COPY("cg");
  } else {
    TENWELD_COPY("ca");
  }
#undef TENWELD_COPY
}

/// Makes a batch of the copies that this thread has started since the last.
TENWELD_DEVICE void cp_async_commit() {
  if constexpr (!is_turing) asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits until at most Unfinished of this thread's batches are.
template <int Unfinished>
TENWELD_DEVICE void cp_async_wait() {
  if constexpr (!is_turing) asm volatile("cp.async.wait_group %0;" ::"n"(Unfinished) : "memory");
}

/// Lets a following kernel that `starts_early` do so, once all blocks of this one have begun.
TENWELD_DEVICE void admit_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// A kernel that `starts_early` calls this before it touches global memory.
TENWELD_DEVICE void await_last_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  admit_next_kernel();
}

/// A lane's share of four matrices of 8 rows of 16 bytes.
struct operand_fragment {
  std::uint32_t words[4];
};

/// Each lane names one row. Transposing is for 16-bit elements.
template <bool Transposed = false>
TENWELD_DEVICE operand_fragment ldmatrix(const std::byte* row) {
  operand_fragment f;
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f.words[0]), "=r"(f.words[1]), "=r"(f.words[2]), "=r"(f.words[3])
                 : "r"(shared_address(row)));
  }
  return f;
}

/// Tensor cores ignore the low 13 bits of a float. This makes that round to the nearest.
TENWELD_DEVICE std::uint32_t rounded_for_tf32(std::uint32_t bits) {
  return fabsf(__uint_as_float(bits)) < 0x1.ffep127F ? bits + 0x1000 : bits;
}

template <class T, bool Tf32>
inline constexpr bool has_tensor_cores =
    std::same_as<T, float16> || (!is_turing && (std::same_as<T, bfloat16> || Tf32));

/// Adds the product of 16 rows and 8 columns, each two chunks long. For lane 4g + t, `upper` holds columns 2t and 2t +
/// 1 of row g, and `lower` those of row g + 8.
template <class T>
// NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes them
TENWELD_DEVICE void mma_sync(float* upper, float* lower, const operand_fragment& a, const std::uint32_t* b) {
#define TENWELD_MULTIPLY(shape_and_types)                                                                    \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])                                       \
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (is_turing) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
          : "r"(a.words[2 * i]), "r"(a.words[2 * i + 1]), "r"(b[i]));
    }
  } else if constexpr (std::same_as<T, float16>) {
    TENWELD_MULTIPLY("m16n8k16.row.col.f32.f16.f16.f32");
  } else if constexpr (std::same_as<T, bfloat16>) {
    TENWELD_MULTIPLY("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else {
    TENWELD_MULTIPLY("m16n8k8.row.col.f32.tf32.tf32.f32");
  }
#undef TENWELD_MULTIPLY
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
