// Fills a tile's stages on a GPU that has no TMA. The four producer warps make its copies with cp.async.
#pragma once

#include "tenweld/ops/conv/gpu/sm90_tma/tile.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int producer_threads = producer_warps * warp_size;

TENWELD_DEVICE int producer_index() { return static_cast<int>(threadIdx.x % producer_threads); }

/// A thread keeps to one of a tile's 64 or 128 columns.
class weight_copier {
 public:
  TENWELD_DEVICE explicit weight_copier(const tma_tile& tile) : conv_(tile.conv) {
    const auto [channel, wide, high] = tile_column::of(producer_index() & (conv_.tile.columns - 1), tile.gemm().bits);
    const int tap = static_cast<int>(high) * conv_.kernel[0] + static_cast<int>(wide);
    const int own_channel = tile.first_channel + static_cast<int>(channel);
    const int first_chunk = producer_index() >= conv_.tile.columns ? 1 : 0;
    column_ = opaque(conv_.weight_chunks + bytes_of(tap * conv_.chunks + first_chunk) +
                     std::int64_t{own_channel} * chunk_bytes);
    chunks_ = own_channel < conv_.out_channels ? conv_.chunks : 0;
  }

  TENWELD_DEVICE void copy(const copy_target& stage, int tap, int k_block) const {
    const int first = k_block * swizzle_chunks;
    const std::byte* const source = opaque(column_ + bytes_of(tap * conv_.chunks + first));
    const copy_target target = stage.after(conv_.tile.rows * swizzle_bytes + producer_index() * chunk_bytes);
    conv_.tile.columns == 128 ? copy<1>(target, source, chunks_ - first) : copy<2>(target, source, chunks_ - first);
  }

 private:
  /// Of so many chunks for each output channel.
  [[nodiscard]] TENWELD_DEVICE std::uint64_t bytes_of(int chunks) const {
    return std::uint64_t{static_cast<std::uint32_t>(chunks)} * static_cast<std::uint32_t>(conv_.out_channels) *
           chunk_bytes;
  }

  /// `Sharing` threads take turns at a column's chunks. Chunks exist in pairs.
  template <int Sharing>
  TENWELD_DEVICE void copy(const copy_target& target, const std::byte* source, int existing) const {
#pragma unroll
    for (int i = 0; i < swizzle_chunks; i += Sharing) {
      cp_async<chunk_bytes>(target.after(i / Sharing * producer_threads * chunk_bytes).address, source + bytes_of(i),
                            true, i / 2 * 2 < existing ? 1 : 0);
    }
  }

  const tma_conv& conv_;
  const std::byte* column_;
  int chunks_;
};

/// Eight lanes copy a row's K block: a thread's row i is 16 i + thread / 8. The eight have the same rows, so each
/// locates an eighth of them, and tells the others where those are and whether a tap falls inside the input.
template <class T, int Rows>
TENWELD_DEVICE void copy_stages_async(const tma_tile& tile, tma_pipeline& pipeline) {
  constexpr int row_step = producer_threads / swizzle_chunks;
  constexpr int rounds = Rows / producer_threads;
  const tma_conv& conv = tile.conv;
  const int chunk = producer_index() % swizzle_chunks;
  const int first_lane = lane_index() - chunk;
  int at[rounds][conv_rank];
  bool has_row[rounds];
  std::int64_t offsets[rounds * swizzle_chunks];
#pragma unroll
  for (int round = 0; round < rounds; ++round) {
    const int row = round * producer_threads + chunk * row_step + producer_index() / swizzle_chunks;
    has_row[round] = tile.has_row(row);
    tile.locate_input(tile.first_row + (has_row[round] ? row : 0), at[round]);
    std::int64_t own = at[round][batch_axis] * conv.x.strides[batch_axis];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) own += at[round][i] * conv.x.strides[i];
#pragma unroll
    for (int i = 0; i < swizzle_chunks; ++i)
      offsets[round * swizzle_chunks + i] = __shfl_sync(all_lanes, own, first_lane + i);
  }

  const weight_copier weights(tile);
  const int place = swizzle(producer_index() * chunk_bytes, plane_chunk_bits);
  tile.for_each_tap([&](const int(&taps)[spatial_axes], int k_block, int end) {
    const std::byte* pixel = conv.x.data + tile.group * conv.x.group_stride + chunk * chunk_bytes;
    int steps[spatial_axes];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      steps[i] = taps[i] * tile.gemm().axes[i].tap_step;
      pixel += steps[i] * conv.x.strides[i];
    }
    std::uint32_t inside = 0;  // a bit for each of this thread's rows
#pragma unroll
    for (int round = 0; round < rounds; ++round) {
      bool own = has_row[round];
#pragma unroll
      for (int i = 0; i < spatial_axes; ++i)
        own &= static_cast<unsigned>(at[round][i] + steps[i]) < static_cast<unsigned>(conv.in[i]);
      inside |= (__ballot_sync(all_lanes, own ? 1 : 0) >> first_lane & 0xff) << round * swizzle_chunks;
    }
    pixel = opaque(pixel);
    const int tap = tile.weights_tap(taps);
#pragma unroll 1
    for (; k_block < end; ++k_block) {
      const std::byte* const source = opaque(pixel + std::int64_t{k_block} * swizzle_bytes);
      const bool has_chunk = (k_block * swizzle_chunks + chunk) * chunk_length<T> < conv.in_channels;
      const std::uint32_t existing = has_chunk ? inside : 0;
      const copy_target stage = pipeline.producer_acquire();
#pragma unroll
      for (int i = 0; i < Rows / row_step; ++i) {
        cp_async<chunk_bytes>(stage.after(place + i * row_step * swizzle_bytes).address, source + offsets[i], true,
                              existing & 1U << i);
      }
      weights.copy(stage, tap, k_block);
      mbarrier_arrive_after_copies(stage.barrier);
    }
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
