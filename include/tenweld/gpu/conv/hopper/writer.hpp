// Writes a warp's results, a block at a time. The sums pass through shared memory of the warp's own, and come back as
// *quads*: four channels of one row and phase, in lanes that follow the output's memory.
#pragma once

#include "tenweld/gpu/conv/finisher.hpp"
#include "tenweld/gpu/conv/hopper/sums.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int sum_block_bytes = block_rows * block_columns * sizeof(float);

/// A result's offset is the sum of those of its row and its column. It exists unless its channel is past the last, or
/// the row's mask has a bit for one of the column's phases.
template <class Finisher>
  requires(Finisher::length == 4)
class block_writer {
 public:
  TENWELD_DEVICE block_writer(const streamed_tile& tile, const Finisher& results, std::byte* memory)
      : tile_(tile), bits_(tile.product().bits), results_(results), memory_(memory) {}

  template <class Sums>
  TENWELD_DEVICE void write(const Sums& sums) {
    const tile_form& form = tile_.conv.form;
    int located = -1;
#pragma unroll 1
    for (int block = 0; block < blocks_per_warp(form); ++block) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i == block) put(sums.blocks[i]);
      }
      __syncwarp();
      const block_place place = Sums::place_of(block, form);
      if (place.row != located) locate_rows(located = place.row);
      if (!tile_.product().vectors) {
        write_singly(place.column);
      } else if (tile_.conv.channels_inner) {
        write_along_channels(place.column);
      } else {
        write_along_positions(place.column);
      }
    }
  }

 private:
  using quad = run<sizeof(float), 4>;
  static constexpr int row_quads = block_columns / 4;
  static constexpr int tensors = Finisher::tensor_count;

  struct located_column {
    std::int64_t offsets[tensors];
    std::uint32_t mask;
    int channels_left;
  };

  /// The shuffle keeps lanes in different banks both along the rows and down them.
  TENWELD_DEVICE static int offset_of(int row, int index) {
    return (row * row_quads + (index ^ (row % 4 * 2) ^ (row / 4))) * int{sizeof(quad)};
  }

  TENWELD_DEVICE void put(const sum_block& sums) const {
    const int first = offset_of(lane_index() / 4, lane_index() % 4 / 2) + lane_index() % 2 * 8;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int step = offset_of(i % 2 * 8, i / 2 * 2);
      // No bit above the lowest seven is in both.
      *reinterpret_cast<float2*>(memory_ + (first ^ step % 128) + step / 128 * 128) = {sums[2 * i], sums[2 * i + 1]};
    }
  }

  [[nodiscard]] TENWELD_DEVICE quad quad_at(int row, int index) const {
    return *reinterpret_cast<const quad*>(memory_ + offset_of(row, index));
  }

  /// A lane keeps one row, at the tile's first column.
  TENWELD_DEVICE void locate_rows(int first) {
    const streamed_product& product = tile_.product();
    auto rest = static_cast<std::uint32_t>(tile_.first_row + first + lane_index() % block_rows);
    mask_ = static_cast<int>(rest) < product.rows ? 0 : ~0U;
    int at[conv_rank];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const band& axis = product.axes[i];
      at[i] = axis.out_first + static_cast<int>(product.positions[i].split(rest)) * axis.out_step +
              tile_.first_phase[i] * axis.phase_step;
      const int phases = 1 << bits_.of_phase(i);
      if (at[i] >= 0 && at[i] + (phases - 1) * axis.phase_step < tile_.conv.out[i]) continue;
#pragma unroll 1
      for (int phase = 0; phase < phases; ++phase) {
        const int own = at[i] + phase * axis.phase_step;
        if (own < 0 || own >= tile_.conv.out[i]) mask_ |= 1U << (8 * i + phase);
      }
    }
    at[channel_axis] = tile_.group * tile_.conv.out_channels + tile_.first_channel;
    at[batch_axis] = static_cast<int>(rest);
#pragma unroll
    for (int k = 0; k < tensors; ++k) {
      row_offsets_[k] = 0;
#pragma unroll
      for (int axis = 0; axis < conv_rank; ++axis) row_offsets_[k] += at[axis] * results_.tensors[k].strides[axis];
    }
  }

  [[nodiscard]] TENWELD_DEVICE located_column locate_column(int column) const {
    auto rest = static_cast<std::uint32_t>(column);
    const auto take = [&](int bits) {
      const std::uint32_t taken = rest & ((1U << bits) - 1);
      rest >>= bits;
      return taken;
    };
    const std::uint32_t near = take(bits_.near_channel);
    const std::uint32_t wide = take(bits_.wide);
    const std::uint32_t channel = take(bits_.far_channel) << bits_.near_channel | near;
    const auto step = [&](int axis) { return static_cast<std::uint32_t>(tile_.product().axes[axis].phase_step); };
    located_column located{{},
                           1U << wide | 1U << (8 + rest) | 1U << 16,
                           tile_.conv.out_channels - tile_.first_channel - static_cast<int>(channel)};
#pragma unroll
    for (int k = 0; k < tensors; ++k) {
      const std::int64_t* strides = results_.tensors[k].strides;
      located.offsets[k] = channel * strides[channel_axis] + wide * step(0) * strides[0] + rest * step(1) * strides[1];
    }
    return located;
  }

  [[nodiscard]] TENWELD_DEVICE bool has(int row, const located_column& column) const {
    return (__shfl_sync(all_lanes, mask_, row) & column.mask) == 0;
  }
  [[nodiscard]] TENWELD_DEVICE std::int64_t offset_in(int k, int row, const located_column& column) const {
    return __shfl_sync(all_lanes, row_offsets_[k], row) + column.offsets[k];
  }

  /// Each quad is a run.
  TENWELD_DEVICE void write_along_channels(int first_column) const {
    const int index = lane_index() % row_quads;
    const located_column column = locate_column(first_column + 4 * index);
#pragma unroll(Finisher::computes ? 1 : 2)
    for (int half = 0; half < 2; ++half) {
      const int row = 8 * half + lane_index() / row_quads;
      quad sums[4];
      bool live[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] = quad_at(row + 2 * i, index);
        live[i] = has(row + 2 * i, column) && column.channels_left > 0;
      }
      results_.finish_live(sums, live, channel_axis, [&](int k, int i) { return offset_in(k, row + 2 * i, column); });
    }
  }

  /// The quads of four neighbouring outputs make a run for each channel.
  TENWELD_DEVICE void write_along_positions(int first_column) const {
    const int fold = bits_.wide;
#pragma unroll(Finisher::computes ? 1 : 2)
    for (int half = 0; half < 2; ++half) {
      const int place = 4 * (half * warp_size + lane_index());
      quad runs[4];
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const quad own = quad_at(row_of(place + e, fold), index_of(place + e, fold));
#pragma unroll
        for (int i = 0; i < 4; ++i) runs[i].put(e, own.get(i));
      }
      write_channels(runs, row_of(place, fold), first_column + 4 * index_of(place, fold));
    }
  }

  TENWELD_DEVICE void write_singly(int first_column) const {
    const int fold = tile_.conv.channels_inner ? 4 : bits_.wide;
#pragma unroll 2
    for (int part = 0; part < block_rows * row_quads / warp_size; ++part) {
      const int place = part * warp_size + lane_index();
      const quad own = quad_at(row_of(place, fold), index_of(place, fold));
      run<sizeof(float), 1> sums[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i].put(0, own.get(i));
      write_channels(sums, row_of(place, fold), first_column + 4 * index_of(place, fold));
    }
  }

  // In the output's order, quads go through 2^fold evenly spaced ones of a row, and then through the rows.
  TENWELD_DEVICE static int row_of(int place, int fold) { return place >> fold & (block_rows - 1); }
  TENWELD_DEVICE static int index_of(int place, int fold) {
    return (place & ((1 << fold) - 1)) << (4 - fold) | place >> (4 + fold);
  }

  template <int Length>
  TENWELD_DEVICE void write_channels(const run<sizeof(float), Length> (&sums)[4], int row, int first_column) const {
    const located_column column = locate_column(first_column);
    const int channels = has(row, column) ? column.channels_left : 0;
    const bool live[] = {channels > 0, channels > 1, channels > 2, channels > 3};
    std::int64_t firsts[tensors];
#pragma unroll
    for (int k = 0; k < tensors; ++k) firsts[k] = offset_in(k, row, column);
    results_.finish_live(sums, live, 0,
                         [&](int k, int i) { return firsts[k] + i * results_.tensors[k].strides[channel_axis]; });
  }

  const streamed_tile& tile_;
  column_bits bits_;
  const Finisher& results_;
  std::byte* memory_;
  std::int64_t row_offsets_[tensors] = {};
  std::uint32_t mask_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
