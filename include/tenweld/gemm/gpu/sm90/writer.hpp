// Writes a warp's results, a block at a time. The sums pass through shared memory of the warp's own, and come back as
// *quads*: four channels of one row and phase, in lanes that follow the output's memory.
#pragma once

#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/gemm/gpu/sm90/mainloop.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int fragment_bytes = fragment_rows * fragment_columns * sizeof(float);

/// A result's offset is the sum of those of its row and its column. It exists unless its channel is past the last, or
/// the row's mask has a bit for one of the column's phases.
template <class Epilogue>
  requires(Epilogue::length == 4)
class fragment_writer {
 public:
  TENWELD_DEVICE fragment_writer(const tma_tile& tile, const Epilogue& epilogue, std::byte* memory)
      : tile_(tile), bits_(tile.gemm().bits), epilogue_(epilogue), memory_(memory) {}

  template <class Accumulator>
  TENWELD_DEVICE void write(const Accumulator& sums) {
    const tile_shape& form = tile_.conv.form;
    int located = -1;
#pragma unroll 1
    for (int block = 0; block < form.fragments_per_warp(); ++block) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i == block) put(sums.blocks[i]);
      }
      __syncwarp();
      if (tile_.conv.splits.divisor() > 1 && !reduce_split_k()) continue;
      const fragment_place place = Accumulator::place_of(block, form);
      if (place.row != located) locate_rows(located = place.row);
      const bool vectors = tile_.gemm().vectors;
      if (tile_.conv.channels_inner) {
        vectors ? write_along_channels<4>(place.column) : write_along_channels<1>(place.column);
      } else {
        vectors ? write_along_positions<4>(place.column) : write_along_positions<1>(place.column);
      }
    }
  }

 private:
  using quad = vec<sizeof(float), 4>;
  static constexpr int row_quads = fragment_columns / 4;
  static constexpr int tensors = Epilogue::tensor_count;

  struct located_column {
    std::int64_t offsets[tensors];
    std::uint32_t mask;
    int channels_left;
  };

  /// The swizzle keeps lanes in different banks both along the rows and down them.
  TENWELD_DEVICE static int offset_of(int row, int index) {
    return (row * row_quads + (index ^ (row % 4 * 2) ^ (row / 4))) * int{sizeof(quad)};
  }

  TENWELD_DEVICE void put(const fragment& sums) const {
    const int first = offset_of(lane_index() / 4, lane_index() % 4 / 2) + lane_index() % 2 * 8;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const int step = offset_of(i % 2 * 8, i / 2 * 2);
      // No bit above the lowest seven is in both.
      *reinterpret_cast<float2*>(memory_ + (first ^ step % 128) + step / 128 * 128) = {sums[2 * i], sums[2 * i + 1]};
    }
  }

  TENWELD_DEVICE static void await_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  }

  /// Of a quad of this warp, in another block of the cluster.
  [[nodiscard]] TENWELD_DEVICE std::uint32_t address_in(std::uint32_t block, std::uint32_t index) const {
    std::uint32_t address = shared_address(memory_ + index * sizeof(quad));
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
    return address;
  }

  /// Each block of a cluster adds up some of the quads of all, and gives them to the block that is to write this warp's
  /// results. Returns whether that is this one.
  [[nodiscard]] TENWELD_DEVICE bool reduce_split_k() const {
    const divider& splits = tile_.conv.splits;
    const auto among_splits = [&](std::uint32_t number) { return splits.split(number); };
    const std::uint32_t own = among_splits(blockIdx.x);
    const std::uint32_t writing = among_splits(warp_index());
    await_cluster();
#pragma unroll 1
    for (std::uint32_t i = own * warp_size + lane_index(); i < fragment_rows * row_quads;
         i += splits.divisor() * warp_size) {
      float4 sum{};
#pragma unroll 2
      for (std::uint32_t k_split = 0; k_split < splits.divisor(); ++k_split) {
        float4 other;
        asm volatile("ld.shared::cluster.v4.f32 {%0, %1, %2, %3}, [%4];"
                     : "=f"(other.x), "=f"(other.y), "=f"(other.z), "=f"(other.w)
                     : "r"(address_in(k_split, i)));
        sum = {sum.x + other.x, sum.y + other.y, sum.z + other.z, sum.w + other.w};
      }
      asm volatile("st.shared::cluster.v4.f32 [%4], {%0, %1, %2, %3};" ::"f"(sum.x), "f"(sum.y), "f"(sum.z), "f"(sum.w),
                   "r"(address_in(writing, i)));
    }
    await_cluster();
    return own == writing;
  }

  /// A lane keeps one row, at the tile's first column.
  TENWELD_DEVICE void locate_rows(int first) {
    const tma_gemm& gemm = tile_.gemm();
    const int row = first + lane_index() % fragment_rows;
    auto rest = static_cast<std::uint32_t>(tile_.first_row + row);
    mask_ = tile_.has_row(row) ? 0 : ~0U;
    int at[conv_rank];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const phase_group& axis = gemm.axes[i];
      at[i] = axis.out_first + static_cast<int>(gemm.positions[i].split(rest)) * axis.out_step +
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
      for (int axis = 0; axis < conv_rank; ++axis) row_offsets_[k] += at[axis] * epilogue_.tensors[k].strides[axis];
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
    const auto step = [&](int axis) { return static_cast<std::uint32_t>(tile_.gemm().axes[axis].phase_step); };
    located_column located{{},
                           1U << wide | 1U << (8 + rest) | 1U << 16,
                           tile_.conv.out_channels - tile_.first_channel - static_cast<int>(channel)};
#pragma unroll
    for (int k = 0; k < tensors; ++k) {
      const std::int64_t* strides = epilogue_.tensors[k].strides;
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

  /// Lanes go along the rows, and each keeps to its columns.
  template <int Length>
  TENWELD_DEVICE void write_along_channels(int first_column) const {
    using sum_vec = vec<sizeof(float), Length>;
    constexpr int row_lanes = lesser(fragment_columns / Length, warp_size);
    constexpr int row_step = warp_size / row_lanes;
#pragma unroll 1
    for (int k_split = 0; k_split < fragment_columns; k_split += row_lanes * Length) {
      const int index = k_split + lane_index() % row_lanes * Length;
      const located_column column = locate_column(first_column + index);
#pragma unroll(Epilogue::computes ? 1 : 2)
      for (int first = 0; first < fragment_rows; first += 4 * row_step) {
        const auto row = [&](int i) { return first + lane_index() / row_lanes + i * row_step; };
        sum_vec sums[4];
        bool live[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          sums[i] =
              *reinterpret_cast<const sum_vec*>(memory_ + offset_of(row(i), index / 4) + index % 4 * sizeof(float));
          live[i] = has(row(i), column) && column.channels_left > 0;
        }
        epilogue_.finish_live(sums, live, channel_axis, [&](int k, int i) { return offset_in(k, row(i), column); });
      }
    }
  }

  /// Lanes go through the phases and the rows, and each keeps to Length of those. Their quads make a vec for each
  /// channel.
  template <int Length>
  TENWELD_DEVICE void write_along_positions(int first_column) const {
    const int fold = bits_.wide;
    const int lane_bits = lesser(fold + (Length == 1 ? 4 : 2), 5);
    const auto index_of = [&](int place) {
      return (place << (4 - fold) & (row_quads - 1)) | lane_index() >> lane_bits;
    };
#pragma unroll 1
    for (int first = 0; first < fragment_rows << fold; first += warp_size * Length) {
      const int place = first + (lane_index() & ((1 << lane_bits) - 1)) * Length;
      const located_column column = locate_column(first_column + 4 * index_of(place));
      const int channels = has(place >> fold, column) ? column.channels_left : 0;
      int offsets[Length];
#pragma unroll
      for (int e = 0; e < Length; ++e) offsets[e] = offset_of((place + e) >> fold, index_of(place + e));
      std::int64_t firsts[tensors];
#pragma unroll
      for (int k = 0; k < tensors; ++k) firsts[k] = offset_in(k, place >> fold, column);

#pragma unroll(Epilogue::computes ? 1 : 2)
      for (unsigned channel = 0; channel < unsigned{fragment_columns} >> fold; channel += 4 * warp_size >> lane_bits) {
        vec<sizeof(float), Length> sums[4];
        bool live[4];
#pragma unroll
        for (int e = 0; e < Length; ++e) {
          const auto own = *reinterpret_cast<const quad*>(memory_ + (offsets[e] ^ channel * sizeof(float)));
#pragma unroll
          for (int i = 0; i < 4; ++i) sums[i].put(e, own.get(i));
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) live[i] = static_cast<int>(channel) + i < channels;
        epilogue_.finish_live(sums, live, 0, [&](int k, int i) {
          const std::int64_t stride = epilogue_.tensors[k].strides[channel_axis];
          return firsts[k] + channel * stride + i * stride;
        });
      }
    }
  }

  const tma_tile& tile_;
  column_bits bits_;
  const Epilogue& epilogue_;
  std::byte* memory_;
  std::int64_t row_offsets_[tensors] = {};
  std::uint32_t mask_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
