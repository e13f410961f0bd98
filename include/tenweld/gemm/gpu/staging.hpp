// Brings chunks of a tensor with any strides into shared memory.
#pragma once

#include "tenweld/backend/gpu/ptx/cp_async.hpp"
#include "tenweld/backend/gpu/vec.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/gemm/config.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class T>
inline constexpr int chunk_length = chunk_bytes / sizeof(T);

template <class T>
constexpr std::int64_t chunks_of(std::int64_t channels) {
  return gemm_element{sizeof(T)}.chunks_of(channels);
}

/// Stands for the offset of a pixel that is outside the tensor.
inline constexpr std::int64_t no_pixel = -(std::int64_t{1} << 62);

/// The upper word is enough to tell.
TENWELD_DEVICE bool is_pixel(std::int64_t offset) { return static_cast<int>(offset >> 32) != no_pixel >> 32; }

/// Chunks lie in shared memory as they would in a tensor with 2, 4 or 8 chunks innermost. A copy then moves whole
/// lines, which is several times as fast as scattering chunks. Swizzling each line by its number spreads a chunk over
/// the banks.
TENWELD_DEVICE int swizzle(int offset, int chunk_bits) { return offset ^ (offset >> 3 & ((1 << chunk_bits) - 1) << 4); }

/// Where a block puts `chunks` chunks for each of `pixels`, in planes of 2^chunk_bits chunks.
struct chunk_grid {
  std::byte* first;
  int chunk_bits;
  int pixels;
  int chunks;

  [[nodiscard]] TENWELD_DEVICE int offset_of(int chunk, int pixel) const {
    const int line = (chunk >> chunk_bits) * pixels + pixel;
    return swizzle((line << chunk_bits | (chunk & ((1 << chunk_bits) - 1))) * chunk_bytes, chunk_bits);
  }
};

/// A thread keeps to one piece of one chunk of a plane.
template <int Piece, int Batch, class ChunkAt>
TENWELD_DEVICE void copy_chunks(const chunk_grid& grid, int element_size, const ChunkAt& chunk_at) {
  constexpr int pieces = chunk_bytes / Piece;
  const auto piece = static_cast<int>(threadIdx.x % pieces * Piece);
  const auto own_chunk = static_cast<int>(threadIdx.x / pieces);
  const auto chunks_at_once = static_cast<int>(blockDim.x / pieces);
  const int pixel_step = chunks_at_once >> grid.chunk_bits;
  int plane = 0;
#pragma unroll 1
  for (int index = own_chunk & ((1 << grid.chunk_bits) - 1); index < grid.chunks; index += 1 << grid.chunk_bits) {
    const auto chunk = chunk_at(index);
    const std::byte* source = chunk.first + piece;
    const bool has_piece = piece < chunk.channels * element_size;
    // The swizzle repeats every 64 chunks, so a step that long can be taken after it.
    constexpr bool swizzles_once = pieces <= 2;
    int place = (plane + own_chunk) * chunk_bytes + piece;
    if (swizzles_once) place = swizzle(place, grid.chunk_bits);
#pragma unroll 1
    for (int pixel = own_chunk >> grid.chunk_bits; pixel < grid.pixels;) {
      std::int64_t offsets[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) offsets[i] = chunk.offset_of(pixel + i * pixel_step);
#pragma unroll
      for (int i = 0; i < Batch; ++i, pixel += pixel_step, place += chunks_at_once * chunk_bytes) {
        cp_async<Piece>(grid.first + (swizzles_once ? place : swizzle(place, grid.chunk_bits)), source + offsets[i],
                        pixel < grid.pixels, has_piece && is_pixel(offsets[i]));
      }
    }
    plane += grid.pixels << grid.chunk_bits;
  }
}

template <class T>
struct gathered_chunk {
  using bits = unsigned_of_size<sizeof(T)>;

  unsigned_of_size<largest(sizeof(T), 4)> values[chunk_length<T>];

  /// Of which the first `present` exist. A branch here would make each chunk wait for the one before.
  TENWELD_DEVICE void load(const std::byte* address, std::int64_t stride, int present) {
#pragma unroll
    for (int k = 0; k < chunk_length<T>; ++k, address += stride) {
      values[k] = k < present ? __ldg(reinterpret_cast<const bits*>(address)) : 0;
    }
  }

  [[nodiscard]] TENWELD_DEVICE uint4 packed() const {
    if constexpr (sizeof(T) == 2) {
      const auto word = [this](int k) { return __byte_perm(values[k], values[k + 1], 0x5410); };
      return {word(0), word(2), word(4), word(6)};
    } else {
      uint4 words;
      memcpy(&words, values, chunk_bytes);
      return words;
    }
  }
};

/// Through registers, with neighbouring lanes on neighbouring pixels, and several chunks in flight for each.
template <class T, int Batch, class ChunkAt>
TENWELD_DEVICE void gather_chunks(const chunk_source& source, const chunk_grid& grid, const ChunkAt& chunk_at) {
  const int pixel_bits = log2_above(lesser(grid.pixels, static_cast<int>(blockDim.x)));
#pragma unroll 1
  for (int first = static_cast<int>(threadIdx.x >> pixel_bits) * Batch; first < grid.chunks;
       first += static_cast<int>(blockDim.x >> pixel_bits) * Batch) {
    // Past the last chunk they repeat it.
    const auto index_of = [&](int i) { return lesser(first + i, grid.chunks - 1); };
    decltype(chunk_at(0)) chunks[Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) chunks[i] = chunk_at(index_of(i));
#pragma unroll 1
    for (int pixel = static_cast<int>(threadIdx.x) & ((1 << pixel_bits) - 1); pixel < grid.pixels;
         pixel += 1 << pixel_bits) {
      gathered_chunk<T> gathered[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const std::int64_t offset = chunks[i].offset_of(pixel);
        gathered[i].load(chunks[i].first + offset, source.strides[channel_axis],
                         is_pixel(offset) ? chunks[i].channels : 0);
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        *reinterpret_cast<uint4*>(grid.first + grid.offset_of(index_of(i), pixel)) = gathered[i].packed();
      }
    }
  }
}

/// Starts to fill the grid; all threads of the block call it. `chunk_at(index)` gives the address `first` of a chunk,
/// how many `channels` exist from there on, and `offset_of(pixel)`. What does not exist is zero. A thread copies Batch
/// pixels at a time, and so asks for the offsets of some past the last. A Roomy kernel has registers to spare.
template <class T, int Batch, bool Roomy, class ChunkAt>
TENWELD_DEVICE void stage_chunks(const chunk_source& source, const chunk_grid& grid, const ChunkAt& chunk_at) {
  if (source.piece_bytes == 16) return copy_chunks<16, Batch>(grid, sizeof(T), chunk_at);
  if (source.piece_bytes == 0) {
    if constexpr (Roomy || sizeof(T) > 2) {
      if (grid.chunks > 2) return gather_chunks<T, 4>(source, grid, chunk_at);
    }
    return gather_chunks<T, 2>(source, grid, chunk_at);
  }
  if (sizeof(T) == 8 || source.piece_bytes == 8) return copy_chunks<8, Batch>(grid, sizeof(T), chunk_at);
  copy_chunks<4, Batch>(grid, sizeof(T), chunk_at);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
