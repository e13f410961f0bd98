// How a stage of the warp-specialised mainloop holds its operands: one K block of A, and then one of B.
#pragma once

#include "tenweld/backend/gpu/ptx/wgmma.hpp"
#include "tenweld/gemm/gpu/sm90/pipeline.hpp"
#include "tenweld/gemm/gpu/staging.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

enum class operand_layout : std::uint8_t {
  k_major,      ///< a swizzled K block for each row or column
  mn_major,     ///< square *planes*, each with 128 swizzled bytes of rows or columns for each K
  interleaved,  ///< B only, as [chunk of K][column] and not swizzled
};

template <class T>
inline constexpr int plane_side = swizzle_bytes / sizeof(T);
template <class T>
inline constexpr int plane_bytes = plane_side<T> * swizzle_bytes;

/// How wgmma finds an operand. Each 32 bytes of K lie `descriptor_step` further on.
template <class T, operand_layout Layout>
TENWELD_DEVICE std::uint64_t descriptor_of(const std::byte* first, int columns = 0) {
  return Layout == operand_layout::interleaved
             ? matrix_descriptor(first, columns, 8, false)
             : matrix_descriptor(first, plane_bytes<T> / chunk_bytes, 8 * swizzle_chunks, true);
}

TENWELD_GENERIC constexpr unsigned descriptor_step(operand_layout layout, unsigned columns = 0) {
  return 2 * (layout == operand_layout::mn_major      ? 8 * swizzle_chunks
              : layout == operand_layout::interleaved ? columns
                                                      : 1);
}

/// Of floats, in any stage.
inline constexpr int most_planes = tma_tile_shapes[0].stage_bytes() / plane_bytes<float>;

/// Makes a stage's float planes from `begin` to `end` K-major, which is all that wgmma reads of that type. All
/// consumers call it. A lane takes a square of four chunks. Each eight lanes have a diagonal of squares that is its own
/// mirror image, and lies in different banks.
TENWELD_DEVICE void transpose_planes(std::byte* stage, int begin, int end) {
  constexpr int at_once = consumer_warps / 2;
  constexpr int rounds = most_planes / at_once;
  const int thread = fresh_thread_index();
  const int warp = thread / warp_size;
  const int down = thread % 8;
  const int along = down ^ (thread % warp_size / 8 + warp % 2 * 4);
  const auto has_plane = [&](int round) {
    return end - begin == most_planes || begin + round * at_once + warp / 2 < end;
  };
  const auto chunk_at = [&](int round, int square_row, int square_column, int i) {
    const int plane = begin + round * at_once + warp / 2;
    return reinterpret_cast<vec<4, 4>*>(
        stage + plane * plane_bytes<float> +
        swizzle((4 * square_row + i) * swizzle_bytes + square_column * chunk_bytes, plane_chunk_bits));
  };
  vec<4, 4> squares[rounds][4] = {};
#pragma unroll
  for (int k = 0; k < rounds * 4; ++k) {
    if (has_plane(k / 4)) squares[k / 4][k % 4] = *chunk_at(k / 4, down, along, k % 4);
  }
  __syncwarp();
#pragma unroll
  for (int k = 0; k < rounds * 4; ++k) {
    const auto word = [&](int i) { return squares[k / 4][i].words[k % 4]; };
    if (has_plane(k / 4)) *chunk_at(k / 4, along, down, k % 4) = {{word(0), word(1), word(2), word(3)}};
  }
  fence_proxy_async();
  named_barrier_sync<consumer_warps * warp_size>();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
