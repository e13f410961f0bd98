// Hopper's asynchronous MMA, in which a warpgroup multiplies straight from shared memory.
#pragma once

#include "tenweld/backend/gpu/ptx/mma.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

// For a long lambda around wgmma, each of which would be waited for if the lambda stayed a function.
#define TENWELD_WGMMA_LAMBDA __attribute__((always_inline))

/// A warp's 16 rows by 64 columns. Lane 4g + t has column 8j + 2t + e of row 8i + g at index 4j + 2i + e.
using fragment = float[32];

/// Nearly a copy, but one that the assembler cannot see through, so that each loop gets the registers that suit it.
/// With shared ones it waits for each wgmma, and fused multiply-adds find their operands in the same bank.
TENWELD_DEVICE float in_own_register(float sum) { return __fadd_rn(sum, 0); }

/// How wgmma finds an operand. Adding to it moves its start by so many chunks.
TENWELD_DEVICE std::uint64_t matrix_descriptor(const std::byte* start, int leading_chunks, int eight_rows_chunks,
                                               bool is_swizzled) {
  const auto upper = static_cast<std::uint32_t>(eight_rows_chunks | (is_swizzled ? 1 << 30 : 0));
  const std::uint32_t offset = shared_address(start) & 0x3ffffU;  // above it is the block's place in its cluster
  return std::uint64_t{upper} << 32 | offset >> 4 | static_cast<std::uint32_t>(leading_chunks << 16);
}

#define TENWELD_LIST_1                                                     \
  "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17" \
  ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define TENWELD_LIST_2                                                               \
  TENWELD_LIST_1                                                                     \
  ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49" \
  ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define TENWELD_LIST_4                                                                             \
  TENWELD_LIST_2                                                                                   \
  ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81"               \
  ", %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"               \
  ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113" \
  ", %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129"
#define TENWELD_FOUR(b, i) "+f"(sums[b][i]), "+f"(sums[b][(i) + 1]), "+f"(sums[b][(i) + 2]), "+f"(sums[b][(i) + 3])
#define TENWELD_HALF(b, i) \
  TENWELD_FOUR(b, i), TENWELD_FOUR(b, (i) + 4), TENWELD_FOUR(b, (i) + 8), TENWELD_FOUR(b, (i) + 12)
#define TENWELD_SUMS_1 TENWELD_HALF(0, 0), TENWELD_HALF(0, 16)
#define TENWELD_SUMS_2 TENWELD_SUMS_1, TENWELD_HALF(1, 0), TENWELD_HALF(1, 16)
#define TENWELD_SUMS_4 TENWELD_SUMS_2, TENWELD_HALF(2, 0), TENWELD_HALF(2, 16), TENWELD_HALF(3, 0), TENWELD_HALF(3, 16)
#define TENWELD_MAJORS_1 ", %34, %35"
#define TENWELD_MAJORS_2 ", %66, %67"
#define TENWELD_MAJORS_4 ", %130, %131"
#define TENWELD_NO_MAJORS_1
#define TENWELD_NO_MAJORS_2
#define TENWELD_NO_MAJORS_4
// The descriptors pose as outputs, so that they come first whatever the number of sums.
#define TENWELD_MULTIPLY(count, columns, types, majors)                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns types " {" TENWELD_LIST_##count \
               "}, %0, %1, 1, 1, 1" majors##_##count ";"                                    \
               : "+l"(a), "+l"(b), TENWELD_SUMS_##count                                     \
               : "n"(int{MMajor}), "n"(int{NMajor}))
#define TENWELD_MULTIPLY_ALL(types, majors)                              \
  if constexpr (Fragments == 1) TENWELD_MULTIPLY(1, 64, types, majors);  \
  if constexpr (Fragments == 2) TENWELD_MULTIPLY(2, 128, types, majors); \
  if constexpr (Fragments == 4) TENWELD_MULTIPLY(4, 256, types, majors)

/// Starts to add the product of 64 rows of A and 64 columns of B for each fragment, over 32 bytes of K. Only 16-bit
/// operands can be other than K-major.
template <class T, int Fragments, bool MMajor, bool NMajor>
  requires(short_floating<T> || !(MMajor || NMajor))
TENWELD_DEVICE void start_wgmma(fragment* sums, std::uint64_t a, std::uint64_t b) {
  if constexpr (std::same_as<T, float>) {
    TENWELD_MULTIPLY_ALL("k8.f32.tf32.tf32", TENWELD_NO_MAJORS);
  } else if constexpr (std::same_as<T, float16>) {
    TENWELD_MULTIPLY_ALL("k16.f32.f16.f16", TENWELD_MAJORS);
  } else {
    TENWELD_MULTIPLY_ALL("k16.f32.bf16.bf16", TENWELD_MAJORS);
  }
}

/// Likewise for floats, with A in registers as `mma_sync` takes it. Unless it Adds, it overwrites the sums.
template <int Fragments, bool Adds>
  requires(Fragments <= 2)
TENWELD_DEVICE void start_wgmma(fragment* sums, const operand_fragment& a, std::uint64_t b) {
  std::uint64_t unused = 0;  // keeps the sums' numbers
#define TENWELD_MULTIPLY_REGISTERS(count, columns, of_a, adds)                                        \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k8.f32.tf32.tf32 {" TENWELD_LIST_##count \
               "}, {" of_a "}, %1, " adds ", 1, 1;"                                                   \
               : "+l"(unused), "+l"(b), TENWELD_SUMS_##count                                          \
               : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "n"(int{Adds}))
  if constexpr (Fragments == 1) TENWELD_MULTIPLY_REGISTERS(1, 64, "%34, %35, %36, %37", "%38");
  if constexpr (Fragments == 2) TENWELD_MULTIPLY_REGISTERS(2, 128, "%66, %67, %68, %69", "%70");
#undef TENWELD_MULTIPLY_REGISTERS
}

#undef TENWELD_MULTIPLY_ALL
#undef TENWELD_MULTIPLY
#undef TENWELD_NO_MAJORS_4
#undef TENWELD_NO_MAJORS_2
#undef TENWELD_NO_MAJORS_1
#undef TENWELD_MAJORS_4
#undef TENWELD_MAJORS_2
#undef TENWELD_MAJORS_1
#undef TENWELD_SUMS_4
#undef TENWELD_SUMS_2
#undef TENWELD_SUMS_1
#undef TENWELD_HALF
#undef TENWELD_FOUR
#undef TENWELD_LIST_4
#undef TENWELD_LIST_2
#undef TENWELD_LIST_1

/// Keeps other uses of the sums away from the products, which would then have to wait.
template <int Fragments>
TENWELD_DEVICE void pin_fragments(fragment* sums) {
#pragma unroll
  for (int i = 0; i < 32 * Fragments; ++i) asm volatile("" : "+f"(sums[i / 32][i % 32]));
}

TENWELD_DEVICE void pin_operand(operand_fragment& a) {
#pragma unroll
  for (std::uint32_t& word : a.words) asm volatile("" : "+r"(word));
}

TENWELD_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TENWELD_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most Unfinished of the committed groups are.
template <int Unfinished>
TENWELD_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Unfinished) : "memory");
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
