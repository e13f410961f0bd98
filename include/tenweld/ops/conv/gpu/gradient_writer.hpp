// Writes a tile of the weights' gradient. Its sums pass through shared memory, so that lanes can follow the target's.
#pragma once

#include "tenweld/ops/conv/gpu/gradient_product.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

/// How the units of columns are numbered. With the taps outer a pixel's units are neighbours in the input, and with
/// them inner a row's sums are neighbours in the result.
struct column_order {
  divider inner;
  bool taps_inner;

  struct place {
    std::uint32_t tap;
    int unit;
  };

  [[nodiscard]] TENWELD_DEVICE place locate(int index) const {
    auto outer = static_cast<std::uint32_t>(index);
    const std::uint32_t own = inner.split(outer);
    return {taps_inner ? own : outer, static_cast<int>(taps_inner ? outer : own)};
  }
};

/// Keeps the rows that a warp writes at once in different banks.
TENWELD_GENERIC int padded_columns(int columns) { return columns + 8; }

template <class T>
struct finished_gradient_tile {
  compute_t<T>* sums;
  int pitch;
  int first_row;
  int rows;
  int first_unit;
  int units;

  /// A warp's share starts at this row and column of the tile.
  template <class Kind>
  TENWELD_DEVICE void put(const gradient_product<Kind>& share, int row, int column) const {
#pragma unroll
    for (int i = 0; i < Kind::lane_rows; ++i) {
      compute_t<T>* const own = sums + (row + share.row_of(i)) * pitch + column;
#pragma unroll
      for (int j = 0; j < Kind::lane_columns; ++j) own[share.column_of(j)] = share.sums[i][j];
    }
  }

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
    for (int index = lane_index(); index < units * per_unit; index += warp_size) {
      const auto [column, tap, channel] = in_target_order(order, index);
      if (channel >= channels) continue;
#pragma unroll 8
      for (int row = warp_index(); row < rows; row += warp_count()) {
        writer.put(first_row + row, tap, channel, sums[row * pitch + column]);
      }
    }
  }

 private:
  static constexpr int per_unit = cell_length<T>;

  struct located_column {
    int column;  ///< of the tile
    int tap;
    int channel;
  };

  /// With the taps inner, the tile's units of the same channels are gone through a channel at a time.
  [[nodiscard]] TENWELD_DEVICE located_column in_target_order(const column_order& order, int index) const {
    const int own = index / per_unit;
    const auto [own_tap, unit] = order.locate(first_unit + own);
    const int first_tap_at = own - static_cast<int>(own_tap);
    const int begin = order.taps_inner ? greater(first_tap_at, 0) : own;
    const int end = order.taps_inner ? lesser(first_tap_at + static_cast<int>(order.inner.divisor()), units) : own + 1;
    const int channel = (index - begin * per_unit) / (end - begin);
    const int source = begin + (index - begin * per_unit) % (end - begin);
    return {source * per_unit + channel, source - first_tap_at, unit * per_unit + channel};
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
