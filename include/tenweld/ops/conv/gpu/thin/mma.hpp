// A warp's sums in the thin kernel. A comes from the patch, and B straight from the packed weights, through L1.
#pragma once

#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/conv/gpu/thin/tile.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class T>
struct thin_policy : mma_policy<T, sizeof(T) == 4, false> {
  static constexpr int warp_rows = thin_warp_tile.rows;
  static constexpr int warp_columns = thin_warp_tile.columns;
  static constexpr int lane_rows = warp_rows / 8;
  static constexpr int lane_columns = warp_columns / 4;
};

/// Two chunks of a warp's columns. Each load of the warp is a chunk of eight.
struct weight_fragments {
  operand_fragment blocks[2];

  TENWELD_DEVICE weight_fragments(const std::byte* own_word, std::int64_t pitch) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      blocks[i / 4].words[i % 4] =
          global<std::uint32_t>(const_cast<std::byte*>(own_word + i % 2 * pitch + i / 2 * 8 * chunk_bytes));
    }
  }
};

template <class T, bool Tf32x3>
class thin_mma : public warp_mma<thin_policy<T>> {
  using base = warp_mma<thin_policy<T>>;

 public:
  TENWELD_DEVICE thin_mma(const thin_conv& conv, const thin_tile& tile) : conv_(conv), tile_(tile), warp_(conv) {
    this->columns = conv.out_channels;
  }

  TENWELD_DEVICE void add_stage(const thin_stage& stage, const std::byte* memory) {
    if (!Tf32x3 && !this->needs(16)) return add_steps<1>(stage, memory);
    add_steps<base::column_blocks>(stage, memory);
  }

 private:
  /// A step is two chunks of one tap. Its weights are asked for a step ahead.
  template <int Blocks>
  TENWELD_DEVICE void add_steps(const thin_stage& stage, const std::byte* memory) {
    const thin_tiling& tiling = conv_.tiling;
    const int taps = tiling.axes[0].kernel * tiling.axes[1].kernel;
    const int staged_chunk = static_cast<int>(tiling.patch_quads.divisor()) * quad_length * chunk_bytes;
    const auto offset_of = [&](int quad) {
      return (warp_.row_of(quad) * static_cast<int>(tiling.patch_width.divisor()) + warp_.place_in_row(quad)) *
             chunk_bytes;
    };
    const int parity = held(lane_index() / 8 % 2);
    const int row = offset_of(warp_.first_quad() + lane_index() % 8) + lane_index() / 16 * staged_chunk;
    int2 places = {row + conv_.first_places[parity].x, row + conv_.first_places[parity].y};
    const std::byte* const halves[] = {memory, memory + offset_of(8)};

    const std::int64_t pitch = std::int64_t{conv_.out_channels} * chunk_bytes;
    // Columns past the last are not written, and may read on into the weights' slack.
    const std::int64_t column =
        lesser(tile_.first_column + warp_.first_column(), (conv_.out_channels - 1) & -thin_warp_tile.columns);
    const std::byte* weights = conv_.weights + tile_.group * conv_.group_bytes + stage.plane * taps * conv_.tap_bytes +
                               stage.first_chunk * pitch + column * chunk_bytes + lane_index() * 4;
    weight_fragments next(weights, pitch);
    const std::int64_t to_next_pair = 2 * pitch - (taps - 1) * conv_.tap_bytes;
    int tap = 0;
#pragma unroll 1
    for (int left = stage.chunks / 2 * taps; left > 0; --left) {
      operand_fragment a[base::row_blocks];
#pragma unroll
      for (int i = 0; i < base::row_blocks; ++i) a[i] = ldmatrix(halves[i / 2] + (i % 2 == 0 ? places.x : places.y));
      const int2 moves = conv_.moves[tap][parity];
      places = {places.x + moves.x, places.y + moves.y};
      const weight_fragments b = next;
      tap = tap + 1 == taps ? 0 : tap + 1;
      weights += tap == 0 ? to_next_pair : conv_.tap_bytes;
      if (left > 1) next = weight_fragments(weights, pitch);
      const auto load_b = [&](int block) { return b.blocks[block]; };
      if constexpr (Tf32x3) this->multiply_tf32x3(a, load_b);
      if constexpr (!Tf32x3) this->template multiply<Blocks>(a, load_b);
    }
  }

  const thin_conv& conv_;
  const thin_tile& tile_;
  thin_warp warp_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
