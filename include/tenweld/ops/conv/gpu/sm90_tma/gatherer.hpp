// Fills a tile's stages from an input that TMA cannot read. The four producer warps gather its im2col rows, and only
// the weights are copied. See ops/conv/plan/im2col.hpp.
#pragma once

#include "tenweld/ops/conv/gpu/sm90_tma/cp_async_producer.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Each warp lists the elements of a K block for itself.
inline constexpr int element_list_bytes = swizzle_bytes / 2 * sizeof(im2col_element);

template <class Mma>
class stage_gatherer {
 public:
  /// At each stage's barrier. A thread's copies by cp.async arrive by themselves.
  static constexpr int arrivals = (compiling_for_sm90 ? 1 : 2) * producer_threads;

  TENWELD_DEVICE stage_gatherer(const tma_tile& tile, std::byte* list)
      : tile_(tile), elements_(reinterpret_cast<im2col_element*>(list)) {}

  TENWELD_DEVICE void fill_stages(tma_pipeline& pipeline) const {
    const tma_conv& conv = tile_.conv;
    const int thread = producer_index();
#pragma unroll 1
    for (int k_block = tile_.first_k_block(), end = k_block + tile_.stage_count; k_block < end; ++k_block) {
#pragma unroll
      for (int i = 0; i < k_block_length; i += warp_size) {
        elements_[i + lane_index()] = conv.im2col.element(k_block * k_block_length + i + lane_index());
      }
      __syncwarp();
      const copy_target stage = pipeline.producer_acquire();
      if constexpr (compiling_for_sm90) {
        if (thread == 0) tile_.copy_weights(stage, {}, k_block);
      } else {
        weight_copier(tile_).copy(stage, tile_.weights_tap({}), k_block);
        mbarrier_arrive_after_copies(stage.barrier);
      }
#pragma unroll 1
      for (int row = thread; tile_.has_row(row); row += producer_threads) {
        const im2col_row pixel = locate(row);
#pragma unroll 1
        for (int first = 0; first < k_block_length; first += batch) {
          gather(stage.after(row * swizzle_bytes).address, pixel, first,
                 k_block * k_block_length + first < conv.im2col.size);
        }
      }
      fence_proxy_async();
      __syncwarp();
      if constexpr (compiling_for_sm90) {
        tma_pipeline::producer_commit(stage, thread == 0 ? conv.tile.columns * swizzle_bytes : 0);
      } else {
        mbarrier_arrive(stage.barrier);
      }
    }
  }

 private:
  using T = typename Mma::element;
  static constexpr int k_block_length = swizzle_chunks * chunk_length<T>;
  static constexpr int batch = 32;  ///< loads that a thread has in flight

  [[nodiscard]] TENWELD_DEVICE im2col_row locate(int row) const {
    const tma_conv& conv = tile_.conv;
    int at[conv_rank];
    tile_.locate_input(tile_.first_row + row, at);
    const std::byte* first =
        conv.x.data + tile_.group * conv.x.group_stride + at[batch_axis] * conv.x.strides[batch_axis];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) first += at[i] * conv.x.strides[i];
    return {first, conv.im2col.places_outside(at)};
  }

  TENWELD_DEVICE void gather(std::uint32_t row_address, const im2col_row& pixel, int first, bool any_exist) const {
    gathered_chunk<T> gathered[batch / chunk_length<T>] = {};
    if (any_exist) {
#pragma unroll
      for (int i = 0; i < batch; i += 2) {
        const auto two = *reinterpret_cast<const int4*>(elements_ + first + i);
        gathered[i / chunk_length<T>].values[i % chunk_length<T>] =
            pixel.load<T>({two.x, static_cast<std::uint32_t>(two.y)});
        gathered[i / chunk_length<T>].values[i % chunk_length<T> + 1] =
            pixel.load<T>({two.z, static_cast<std::uint32_t>(two.w)});
      }
    }
#pragma unroll
    for (int i = 0; i < batch / chunk_length<T>; ++i) {
      const uint4 words = gathered[i].packed();
      // Where TMA would round, the consumers do not.
      const auto rounded = [](std::uint32_t word) {
        return Mma::tf32 && compiling_for_sm90 ? rounded_for_tf32(word) : word;
      };
      const int offset = swizzle(static_cast<int>(row_address) + (first / chunk_length<T> + i) * chunk_bytes, 3);
      st_shared(static_cast<std::uint32_t>(offset),
                {rounded(words.x), rounded(words.y), rounded(words.z), rounded(words.w)});
    }
  }

  const tma_tile& tile_;
  im2col_element* elements_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
