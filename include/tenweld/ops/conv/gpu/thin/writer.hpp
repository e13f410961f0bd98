// Writes the results of the thin kernel straight from registers. A lane has whole quads, and gets vecs of four
// channels by trading with its neighbour.
#pragma once

#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/ops/conv/gpu/thin/tile.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class Epilogue>
class quad_writer {
 public:
  /// `table` is for the inputs that are per channel, and has a chunk for each of their columns.
  TENWELD_DEVICE quad_writer(const thin_conv& conv, const thin_tile& tile, const Epilogue& epilogue, std::byte* table)
      : conv_(conv), tile_(tile), warp_(conv), epilogue_(epilogue), table_(table) {}

  /// Fills the table, and asks L2 for the other inputs. A barrier must come between this and `write`.
  TENWELD_DEVICE void prepare() const {
    const auto column = static_cast<int>(threadIdx.x);
    epilogue_.read_channel(
        first_channel() + column, column < lesser(conv_.tile_columns, columns()), [&] { prefetch(); },
        [&](int k, auto bits) {
          using quad = vec<sizeof(bits), quad_length>;
          if (conv_.channels_inner) {
            *reinterpret_cast<decltype(bits)*>(value_of(k, column, sizeof(bits))) = bits;
          } else {
            *reinterpret_cast<quad*>(value_of(k, column, chunk_bytes)) = quad::repeating(bits);
          }
        });
  }

  TENWELD_DEVICE void write(const float (&sums)[8][8]) const {
    conv_.channels_inner ? write_vecs<true>(sums) : write_vecs<false>(sums);
  }

 private:
  using sum_vec = vec<4, quad_length>;

  struct step {
    int along;
    int down;
    int column;

    TENWELD_DEVICE step operator+(const step& other) const {
      return {along + other.along, down + other.down, column + other.column};
    }
    TENWELD_DEVICE step operator*(int times) const { return {along * times, down * times, column * times}; }
  };

  /// The start of one of the warp's first eight quads, in one column of the tile.
  struct start {
    int column;
    step room{};
    std::int64_t offsets[Epilogue::tensor_count] = {};

    TENWELD_DEVICE start(const quad_writer& writer, int index, int in_tile) : column(in_tile) {
      const thin_warp& warp = writer.warp_;
      const thin_tile& tile = writer.tile_;
      const auto& [wide, high, deep] = writer.conv_.tiling.axes;
      const int quad = warp.first_quad() + index;
      const int at[conv_rank] = {tile.at[0] + quad_length * warp.place_in_row(quad), tile.at[1] + warp.row_of(quad),
                                 tile.at[2], writer.first_channel() + column, tile.sample};
      room = {wide.out - at[0], high.out - at[1], writer.columns() - column};
#pragma unroll
      for (int k = 0; k < Epilogue::tensor_count && writer.epilogue_.uses(k); ++k) {
        if (writer.epilogue_.is_per_channel(k)) continue;
#pragma unroll
        for (int axis = 0; axis < conv_rank; ++axis) offsets[k] += at[axis] * writer.epilogue_.tensors[k].strides[axis];
      }
    }

    [[nodiscard]] TENWELD_DEVICE bool has(const step& to) const {
      return to.along < room.along && to.down < room.down && to.column < room.column;
    }
  };

  /// Finishes four of the lane's vecs at a time. The others then move up, so that the epilogue is inlined once.
  template <bool Inner>
  TENWELD_DEVICE void write_vecs(const float (&sums)[8][8]) const {
    sum_vec all[16];
    Inner ? along_channels(sums, all) : along_quads(sums, all);
    const int own = lane_index() % 4;
    const start first(*this, lane_index() / 4, warp_.first_column() + (Inner ? own / 2 * 4 + own % 2 * 8 : own * 2));
    // What each bit of a vec's index adds to its place.
    const step to_half{quad_length * warp_.place_in_row(8), warp_.row_of(8), 0};
    const step steps[] = {Inner ? step{1, 0, 0} : to_half,
                          Inner ? step{2, 0, 0} : step{0, 0, 1},
                          Inner ? to_half : step{0, 0, 8},
                          {0, 0, 16}};
#pragma unroll 1
    for (int turn = 0; turn < (conv_.out_channels > 16 ? 4 : 2); ++turn) {
      const step outer = steps[2] * (turn % 2) + steps[3] * (turn / 2);
      const auto step_to = [&](int i) { return outer + steps[0] * (i % 2) + steps[1] * (i / 2); };
      const sum_vec results[] = {all[0], all[1], all[2], all[3]};
      bool live[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) live[i] = first.has(step_to(i));
      epilogue_.finish_live(
          results, live, Inner ? channel_axis : 0,
          [&](int k, int i) {
            return first.offsets[k] + offset_of(k, outer) + i % 2 * offset_of(k, steps[0]) +
                   i / 2 * offset_of(k, steps[1]);
          },
          [&](int k, int i, int size) {
            return value_of(k, first.column + step_to(i).column, Inner ? size : chunk_bytes);
          });
#pragma unroll
      for (int i = 4; i < 16; ++i) all[i - 4] = all[i];
    }
  }

  TENWELD_DEVICE static void along_quads(const float (&sums)[8][8], sum_vec (&all)[16]) {
#pragma unroll
    for (int i = 0; i < 64; ++i) all[i / 4].words[i % 4] = __float_as_uint(sums[i % 8][i / 8]);
  }

  /// Of each 16 columns, even lanes take the first eight and odd ones the rest.
  TENWELD_DEVICE static void along_channels(const float (&sums)[8][8], sum_vec (&all)[16]) {
    const bool is_odd = lane_index() % 2 != 0;
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const float* const own = sums[i / 2 % 8] + i / 16 * 4 + i % 2;
      const float traded = exchange(is_odd ? own[0] : own[2], 1);
      all[i / 2].words[i % 2] = __float_as_uint(is_odd ? traded : own[0]);
      all[i / 2].words[2 + i % 2] = __float_as_uint(is_odd ? own[2] : traded);
    }
  }

  [[nodiscard]] TENWELD_DEVICE int first_channel() const {
    return tile_.group * conv_.out_channels + tile_.first_column;
  }
  /// From the tile's first to the group's last.
  [[nodiscard]] TENWELD_DEVICE int columns() const { return conv_.out_channels - tile_.first_column; }

  [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int k, const step& to) const {
    const auto& strides = epilogue_.tensors[k].strides;
    return to.along * strides[0] + to.down * strides[1] + to.column * strides[channel_axis];
  }

  [[nodiscard]] TENWELD_DEVICE std::byte* value_of(int k, int column, int pitch) const {
    return table_ + (k - 1) * conv_.tile_columns * chunk_bytes + column * pitch;
  }

  /// A lane asks for a line of the cache. Only 16-bit results gain by it.
  TENWELD_DEVICE void prefetch() const {
    if ((~epilogue_.per_channel >> 1) == 0 || epilogue_.tensors[0].element_size != 2) return;
    const bool inner = conv_.channels_inner;
    const start first(*this, inner ? lane_index() / 4 : 0, warp_.first_column() + (inner ? 0 : lane_index()));
#pragma unroll
    for (int k = 1; k < Epilogue::tensor_count && epilogue_.uses(k); ++k) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const step to{(inner ? lane_index() % 4 : 0) + half * quad_length * warp_.place_in_row(8),
                      half * warp_.row_of(8), 0};
        if (first.has(to) && !epilogue_.is_per_channel(k))
          prefetch_l2(epilogue_.tensors[k].data + first.offsets[k] + offset_of(k, to));
      }
    }
  }

  const thin_conv& conv_;
  const thin_tile& tile_;
  thin_warp warp_;
  const Epilogue& epilogue_;
  std::byte* table_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
