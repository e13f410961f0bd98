// What a GPU's GEMM kernels are configured by. It is plain data, so that plans need no CUDA.
//
// Operands reach shared memory in 16-byte *chunks* of consecutive channels. A *K block* is 128 bytes of K, which is
// one row of the widest swizzle.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/gemm/problem.hpp"
#include "tenweld/layout/divider.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int chunk_bytes = 16;
inline constexpr int swizzle_bytes = 128;
inline constexpr int swizzle_chunks = swizzle_bytes / chunk_bytes;
inline constexpr int plane_chunk_bits = 3;
inline constexpr int pipeline_stages = 3;  ///< of the multistage mainloop

// A consumer warp of a warp-specialised kernel holds its accumulator in fragments of this size.
inline constexpr int fragment_rows = 16;
inline constexpr int fragment_columns = 64;

// The shared memory of a warp-specialised kernel has a ring of stages, and beside it barriers and each warp's buffer.
inline constexpr int most_ring_bytes = 192 << 10;
inline constexpr int least_ring_bytes = 128 << 10;  ///< only without TMA may it be less than the most
inline constexpr int beside_ring_bytes = 35 << 10;

inline int ring_bytes_within(int shared_bytes) {
  return lesser((shared_bytes - beside_ring_bytes) / 1024 * 1024, most_ring_bytes);
}

/// What a plan knows of a GPU.
struct gpu_caps {
  int multiprocessors;
  int shared_bytes;                     ///< for one block
  int cluster_blocks = 0;               ///< the most in one cluster of a kernel on TMA; 0 if those cannot run
  bool has_fast_tf32 = false;           ///< whether three tf32 products are faster than one FMA
  bool has_wgmma = false;               ///< without it, a kernel on TMA multiplies with mma.sync
  bool has_ampere_mma = true;           ///< whether the kernels were built for sm_80 or later
  bool has_cp_async_producers = false;  ///< whether the kernel on TMA was built with cp.async in its place

  bool operator==(const gpu_caps&) const = default;
  [[nodiscard]] bool has_tma() const { return cluster_blocks != 0; }
};

/// What a plan knows of the element type.
struct gemm_element {
  int size;
  bool tf32 = false;
  bool tf32x3 = false;  ///< exact floats, each split in two for the tensor cores: see gemm/gpu/tf32x3.hpp

  bool operator==(const gemm_element&) const = default;
  [[nodiscard]] constexpr int sum_size() const { return greater(size, 4); }
  [[nodiscard]] constexpr int chunk_length() const { return chunk_bytes / size; }
  [[nodiscard]] constexpr int k_block_length() const { return swizzle_bytes / size; }
  [[nodiscard]] constexpr bool uses_tensor_cores() const { return tf32 || tf32x3 || size == 2; }
  [[nodiscard]] constexpr gemm_element with_tf32x3(bool wanted) const { return {size, tf32, wanted}; }
  /// An even number, since an MMA takes two.
  [[nodiscard]] constexpr std::int64_t chunks_of(std::int64_t channels) const {
    return 2 * divide_up(channels, 2 * chunk_length());
  }
};

struct tile_shape {
  int rows = 0;
  int columns = 0;

  bool operator==(const tile_shape&) const = default;

  /// Of one K block. With `tf32x3`, the remainders of B follow B.
  [[nodiscard]] TENWELD_HOST_DEVICE constexpr int stage_bytes(bool tf32x3 = false) const {
    return (rows + (tf32x3 ? 2 : 1) * columns) * swizzle_bytes;
  }
  /// The eight consumer warps together hold fragments of 128 rows.
  [[nodiscard]] TENWELD_HOST_DEVICE constexpr int fragments_per_warp() const {
    return rows * columns / (128 * fragment_columns);
  }
};

inline constexpr tile_shape tma_tile_shapes[] = {{128, 256}, {256, 128}, {256, 64}, {128, 128}, {128, 64}};

/// Where sums go straight from registers to memory.
TENWELD_HOST_DEVICE constexpr tile_shape mn_major_tile(bool tf32x3) { return {128, tf32x3 ? 128 : 256}; }

/// Whether exact sums of `depth` products may be split into tf32 ones. Splitting errs about as much as a chain of FMAs
/// of some length does, so shorter sums keep their FMAs. That length depends on how many products the tensor cores add
/// up, which is a whole K block in a warp-specialised kernel, and on how they round, which before Hopper is coarser.
inline bool allows_tf32x3(const gemm_element& element, const gpu_caps& caps, std::int64_t depth,
                          bool is_warp_specialised) {
  const int least = !is_warp_specialised ? 64 : caps.has_tma() ? 128 : 256;
  return element.size == 4 && !element.tf32 && caps.has_fast_tf32 && depth >= least;
}

/// Whether a warp-specialised kernel has the tile. Exact floats have those that leave registers for two accumulators.
/// Warps on mma.sync take fragments that lie one above the other, and on plain sm_90 at most two. A ring holds three
/// stages.
inline bool has_tma_tile(const gemm_element& element, const tile_shape& tile, const gpu_caps& caps) {
  bool is_known = false;
  for (const tile_shape& own : tma_tile_shapes) is_known = is_known || own == tile;
  if (!is_known || element.size == 8) return false;
  const bool is_exact = element.size == 4 && !element.tf32;
  if (is_exact && (tile.rows != 128 || tile.columns > 128)) return false;
  if (caps.has_tma()) return caps.has_wgmma || tile.fragments_per_warp() <= 2;
  return tile.columns <= 128 && 3 * tile.stage_bytes(is_exact) <= ring_bytes_within(caps.shared_bytes);
}

/// Pads a tile of sums in shared memory, so that the rows that a warp writes at once lie in different banks.
TENWELD_GENERIC int padded_columns(int columns) { return columns + 8; }

TENWELD_GENERIC int log2_above(int count) {
#if defined(__CUDA_ARCH__)
  return 32 - __clz(count - 1);
#else
  return count == 1 ? 0 : 32 - __builtin_clz(static_cast<unsigned>(count - 1));
#endif
}

/// A tensor as a loader reads it. Strides count bytes.
struct chunk_source {
  const std::byte* data;
  std::int64_t strides[gemm_rank];
  std::int64_t group_stride;
  int channels;     ///< of one group
  int piece_bytes;  ///< the most that one copy can take, or 0 if the channels must be gathered

  template <class T>
  static chunk_source of(const gemm_tensor<T>& x, const std::int64_t (&start)[gemm_rank], std::int64_t channels,
                         std::int64_t size = sizeof(T)) {
    chunk_source source{};
    const auto first = reinterpret_cast<std::intptr_t>(x.data) + detail::offset_of(start, x.strides) * size;
    source.data = static_cast<const std::byte*>(address_of(first));
    std::int64_t misaligned = chunk_bytes | channels * size | first;
    for (int axis = 0; axis < gemm_rank; ++axis) {
      source.strides[axis] = x.strides[axis] * size;
      if (axis != channel_axis) misaligned |= source.strides[axis];
    }
    source.group_stride = channels * source.strides[channel_axis];
    source.channels = static_cast<int>(channels);
    if (x.strides[channel_axis] == 1 && misaligned % 4 == 0)
      source.piece_bytes = static_cast<int>(misaligned & -misaligned);
    return source;
  }

  /// From a group's first channel to this one.
  [[nodiscard]] TENWELD_GENERIC std::int64_t offset_of(int channel) const {
    return static_cast<unsigned>(channel) * strides[channel_axis];
  }

  /// Its channels are inner and in whole chunks, and no axis runs backwards.
  [[nodiscard]] bool suits_tma() const {
    bool fits = piece_bytes == chunk_bytes;
    for (const std::int64_t stride : strides) fits = fits && stride >= 0 && stride < std::int64_t{1} << 40;
    return fits;
  }
};

}  // namespace tenweld::inline v1::detail
