// The epilogue of the warp-specialised mainloop. A warp's fragments pass one at a time through shared memory of its
// own, and come back as *quads*, of four channels of one row, in lanes that follow the output's memory.
#pragma once

#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/gemm/gpu/sm90/mainloop.hpp"
#include "tenweld/gemm/gpu/split_k.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int fragment_bytes = fragment_rows * fragment_columns * sizeof(float);

/// From the tile's first column to another.
struct column_place {
  std::uint32_t channel;
  std::uint32_t steps[2];  ///< along axes 0 and 1
  std::uint32_t mask;
  int channels_left;
};

/// Where a tile's results go. A result's offset is the sum of those of its row and its column. It exists unless no
/// channels are left, or their masks share a bit.
template <class Output>
concept tile_output = requires(const Output& output, int (&at)[gemm_rank]) {
  { output.locate_row(0, at) } -> std::same_as<std::uint32_t>;  // at the first column; gives the mask
  { output.locate_column(0) } -> std::same_as<column_place>;
  { output.has_channels_inner() } -> std::same_as<bool>;
  { output.has_vecs() } -> std::same_as<bool>;  // each four neighbouring results are whole and aligned
  { output.fold_bits() } -> std::same_as<int>;  // the highest of a fragment's column, which step along axis 0
};

template <class Epilogue, tile_output Output>
  requires(Epilogue::length == 4)
class fragment_writer {
 public:
  TENWELD_DEVICE fragment_writer(const Output& output, const Epilogue& epilogue, std::byte* memory)
      : output_(output), epilogue_(epilogue), memory_(memory) {}

  /// With several `splits`, all blocks of the cluster call it.
  template <class Accumulator>
  TENWELD_DEVICE void write(const Accumulator& sums, const tile_shape& shape, const divider& splits) {
    int located = -1;
    __syncwarp();
    put(sums.fragments[0]);  // outside the loop, which then has its registers
#pragma unroll 1
    for (int index = 0;;) {
      __syncwarp();
      if (!compiling_for_sm90 || splits.divisor() == 1 || reduce_split_k_in_cluster<fragment_bytes>(memory_, splits)) {
        const fragment_place place = Accumulator::place_of(index, shape);
        if (place.row != located) locate_rows(located = place.row);
        const bool has_vecs = output_.has_vecs();
        if (output_.has_channels_inner()) {
          has_vecs ? write_along_channels<4>(place.column) : write_along_channels<1>(place.column);
        } else {
          has_vecs ? write_along_rows<4>(place.column) : write_along_rows<1>(place.column);
        }
      }
      if (++index == shape.fragments_per_warp()) return;
      __syncwarp();
#pragma unroll
      for (int i = 1; i < int{std::extent_v<decltype(sums.fragments)>}; ++i) {
        if (i == index) put(sums.fragments[i]);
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

  /// A lane keeps one row, at the tile's first column.
  TENWELD_DEVICE void locate_rows(int first) {
    int at[gemm_rank];
    mask_ = output_.locate_row(first + lane_index() % fragment_rows, at);
#pragma unroll
    for (int k = 0; k < tensors; ++k) {
      row_offsets_[k] = 0;
#pragma unroll
      for (int axis = 0; axis < gemm_rank; ++axis) row_offsets_[k] += at[axis] * epilogue_.tensors[k].strides[axis];
    }
  }

  [[nodiscard]] TENWELD_DEVICE located_column locate_column(int column) const {
    const column_place place = output_.locate_column(column);
    located_column located{{}, place.mask, place.channels_left};
#pragma unroll
    for (int k = 0; k < tensors; ++k) {
      const std::int64_t* strides = epilogue_.tensors[k].strides;
      located.offsets[k] =
          place.channel * strides[channel_axis] + place.steps[0] * strides[0] + place.steps[1] * strides[1];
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
    for (int part = 0; part < fragment_columns; part += row_lanes * Length) {
      const int index = part + lane_index() % row_lanes * Length;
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

  /// Lanes go through the folded columns and the rows, and each keeps to Length of those. Their quads make a vec for
  /// each channel.
  template <int Length>
  TENWELD_DEVICE void write_along_rows(int first_column) const {
    const int fold = output_.fold_bits();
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

  Output output_;
  const Epilogue& epilogue_;
  std::byte* memory_;
  std::int64_t row_offsets_[tensors] = {};
  std::uint32_t mask_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
