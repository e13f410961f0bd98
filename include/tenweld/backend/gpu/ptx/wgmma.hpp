// Hopper's asynchronous GEMM, in which four warps multiply together straight from shared memory.
#pragma once

#include "tenweld/gemm/gpu/sm90/pipeline.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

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
  return std::uint64_t{upper} << 32 | offset / chunk_bytes | static_cast<std::uint32_t>(leading_chunks << 16);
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
// The inputs pose as outputs, so that they come first whatever the number of sums.
#define TENWELD_MULTIPLY(blocks, columns, types, flags)                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns types " {" TENWELD_LIST_##blocks \
               "}, %0, %1, 1, 1, 1" flags ";"                                                \
               : "+l"(rows), "+l"(across), TENWELD_SUMS_##blocks)
#define TENWELD_MULTIPLY_BLOCKS(types, flags)                        \
  if constexpr (Blocks == 1) TENWELD_MULTIPLY(1, 64, types, flags);  \
  if constexpr (Blocks == 2) TENWELD_MULTIPLY(2, 128, types, flags); \
  if constexpr (Blocks == 4) TENWELD_MULTIPLY(4, 256, types, flags)

/// Starts to add the product of 64 rows and Blocks blocks of columns, each two chunks long. Chunks run along the
/// sum or, if Transposed, across it.
template <class T, int Blocks, bool Transposed = false>
  requires(!Transposed || short_floating<T>)
TENWELD_DEVICE void start_wgmma(fragment* sums, std::uint64_t rows, std::uint64_t across) {
  if constexpr (std::same_as<T, float>) {
    TENWELD_MULTIPLY_BLOCKS("k8.f32.tf32.tf32", "");
  } else if constexpr (Transposed && std::same_as<T, float16>) {
    TENWELD_MULTIPLY_BLOCKS("k16.f32.f16.f16", ", 1, 1");
  } else if constexpr (Transposed) {
    TENWELD_MULTIPLY_BLOCKS("k16.f32.bf16.bf16", ", 1, 1");
  } else if constexpr (std::same_as<T, float16>) {
    TENWELD_MULTIPLY_BLOCKS("k16.f32.f16.f16", ", 0, 0");
  } else {
    TENWELD_MULTIPLY_BLOCKS("k16.f32.bf16.bf16", ", 0, 0");
  }
}

#undef TENWELD_MULTIPLY_BLOCKS
#undef TENWELD_MULTIPLY
#undef TENWELD_SUMS_4
#undef TENWELD_SUMS_2
#undef TENWELD_SUMS_1
#undef TENWELD_HALF
#undef TENWELD_FOUR
#undef TENWELD_LIST_4
#undef TENWELD_LIST_2
#undef TENWELD_LIST_1

/// Calls `prepare(stage)` and then `start(stage)` for `count` stages of the pipeline, and returns when their
/// products are in the first Blocks of `sums`.
template <int Blocks, class Prepare, class Start>
TENWELD_DEVICE void wgmma_stages(tma_pipeline& pipeline, int count, fragment* sums, const Prepare& prepare,
                                 const Start& start) {
  const auto pin = [sums] {  // keeps other uses of the sums away from the products, which would then have to wait
#pragma unroll
    for (int i = 0; i < 32 * Blocks; ++i) asm volatile("" : "+f"(sums[i / 32][i % 32]));
  };
  pin();
#pragma unroll 1
  for (int index = 0; index < count; ++index) {
    std::byte* stage = pipeline.consumer_wait();
    prepare(stage);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    start(stage);
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
    if (index != 0) pipeline.consumer_release();
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin();
  if (count != 0) pipeline.consumer_release();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
