// Writes a tile of the weights' gradient. Its sums pass through shared memory, so that lanes can follow the target's.
#pragma once

#include "tenweld/gemm/gpu/warp_mma_mn.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// How the chunks of columns are numbered. With the taps outer a pixel's chunks are neighbours in the input, and with
/// them inner a row's sums are neighbours in the result.
struct column_order {
  divider inner;
  bool taps_inner;

  struct place {
    std::uint32_t tap;
    int chunk;
  };

  [[nodiscard]] TENWELD_DEVICE place locate(int index) const {
    auto outer = static_cast<std::uint32_t>(index);
    const std::uint32_t own = inner.split(outer);
    return {taps_inner ? own : outer, static_cast<int>(taps_inner ? outer : own)};
  }
};

template <class T>
struct finished_gradient_tile {
  compute_t<T>* sums;
  int pitch;
  int first_row;
  int rows;
  int first_chunk;
  int chunks;

  /// Adds to the first rows their other shares, which lie so many rows `apart`. All threads of the block call it.
  TENWELD_DEVICE void add_shares(int apart, int shares) const {
#pragma unroll 1
    for (auto i = static_cast<int>(threadIdx.x); i < rows * pitch; i += static_cast<int>(blockDim.x)) {
      for (int share = 1; share < shares; ++share) sums[i] += sums[i + share * apart * pitch];
    }
    __syncthreads();
  }

  /// All threads of the block call it. Warps take the rows in turn.
  template <class Writer>
  TENWELD_DEVICE void write(const Writer& writer, const column_order& order, int channels) const {
#pragma unroll 1
    for (int index = lane_index(); index < chunks * per_chunk; index += warp_size) {
      const auto [column, tap, channel] = in_target_order(order, index);
      if (channel >= channels) continue;
#pragma unroll 8
      for (int row = warp_index(); row < rows; row += warp_count()) {
        writer.put(first_row + row, tap, channel, sums[row * pitch + column]);
      }
    }
  }

 private:
  static constexpr int per_chunk = chunk_length<T>;

  struct located_column {
    int column;  ///< of the tile
    int tap;
    int channel;
  };

  /// With the taps inner, the tile's chunks of the same channels are gone through a channel at a time.
  [[nodiscard]] TENWELD_DEVICE located_column in_target_order(const column_order& order, int index) const {
    const int own = index / per_chunk;
    const auto [own_tap, chunk] = order.locate(first_chunk + own);
    const int first_tap_at = own - static_cast<int>(own_tap);
    const int begin = order.taps_inner ? greater(first_tap_at, 0) : own;
    const int end = order.taps_inner ? lesser(first_tap_at + static_cast<int>(order.inner.divisor()), chunks) : own + 1;
    const int channel = (index - begin * per_chunk) / (end - begin);
    const int source = begin + (index - begin * per_chunk) % (end - begin);
    return {source * per_chunk + channel, source - first_tap_at, chunk * per_chunk + channel};
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
