// Warp-level tensor core instructions: ldmatrix and mma.sync.
#pragma once

#include "tenweld/backend/gpu/ptx/memory.hpp"
#include "tenweld/base/elements.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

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
