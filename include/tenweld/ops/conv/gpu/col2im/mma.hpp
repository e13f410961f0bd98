// A warp multiplies 32 pixels, straight from global memory, into their partials. See ops/conv/plan/col2im.hpp for the
// terms.
#pragma once

#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/conv/plan/col2im.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Lane 4g + t loads chunk t of each K step of pixels g, g + 8, g + 16 and g + 24.
template <class Mma>
class col2im_mma {
 public:
  using T = typename Mma::element;

  /// `weights` are chunks as [chunk][partial], from this pass's first partial. It has so many `blocks` of partials.
  TENWELD_DEVICE col2im_mma(const chunk_source& x, const std::byte* const (&pixels)[4], const uint4* weights,
                            int weights_pitch, int blocks)
      : blocks_(blocks) {
    constexpr int step_channels = step_chunks * chunk_length<T>;
#pragma unroll 1
    for (int first = 0; first < x.channels; first += 2 * step_channels) {
      const int channel = first + lane_index() % 4 * chunk_length<T>;
      k_step upcoming;
      k_step after_next;
      if (x.piece_bytes == 16) {
        upcoming = copied<16>(x, pixels, channel);
        after_next = copied<16>(x, pixels, channel + step_channels);
      } else if (x.piece_bytes == 8) {
        upcoming = copied<8>(x, pixels, channel);
        after_next = copied<8>(x, pixels, channel + step_channels);
      } else {
        upcoming = gathered(x, pixels, channel);
        after_next = gathered(x, pixels, channel + step_channels);
      }
#pragma unroll(on_tensor_cores ? 2 : 1)
      for (int left = x.channels - first; left > 0 && left > x.channels - first - 2 * step_channels;
           left -= step_channels) {
        add(upcoming, weights, weights_pitch, left);
        weights += step_chunks * weights_pitch;
        upcoming = after_next;
      }
    }
  }

  /// Puts a chunk of weights where the constructor expects it. On tensor cores, partials that are eight apart are
  /// interleaved.
  TENWELD_DEVICE static void keep(uint4* chunk, std::uint32_t partial, const uint4& values) {
    if constexpr (on_tensor_cores) {
      auto* words = reinterpret_cast<std::uint32_t*>(chunk + (partial & ~8U)) + partial / 8 % 2;
      words[0] = values.x;
      words[2] = values.y;
      words[32] = values.z;
      words[34] = values.w;
    } else {
      chunk[partial] = values;
    }
  }

  /// To `partials` as [partial][pixel], for the first `count`.
  TENWELD_DEVICE void write(float* partials, int pitch, int count) const {
    const int group = on_tensor_cores ? lane_index() / 4 : lane_index() % 8;
    const int place = on_tensor_cores ? lane_index() % 4 : lane_index() / 8;
#pragma unroll
    for (int i = 0; i < pass_blocks * 4; ++i) {
      const auto& four = sums_[i / 4][i % 4];
      if constexpr (on_tensor_cores) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int partial = i / 4 * partial_block + 8 * half + group;
          if (partial < count) {
            *reinterpret_cast<float2*>(partials + partial * pitch + i % 4 * 8 + 2 * place) = {four[2 * half],
                                                                                              four[2 * half + 1]};
          }
        }
      } else {
#pragma unroll
        for (int pixel = 0; pixel < 4; ++pixel) {
          if (4 * i + place < count) partials[(4 * i + place) * pitch + 8 * pixel + group] = four[pixel];
        }
      }
    }
  }

 private:
  static constexpr bool on_tensor_cores = has_tensor_cores<T, Mma::tf32>;

  struct k_step {
    std::uint32_t words[4][4];
  };

  template <int Piece>
  TENWELD_DEVICE static k_step copied(const chunk_source& x, const std::byte* const (&pixels)[4], int channel) {
    constexpr int words = Piece / 4;
    k_step own{};
#pragma unroll
    for (int first = 0; first < 4; first += words) {
      const int offset = channel * int{sizeof(T)} + 4 * first;
      if (offset >= x.channels * int{sizeof(T)}) continue;
#pragma unroll
      for (int pixel = 0; pixel < 4; ++pixel) {
        const auto piece = vec<4, words>::read(const_cast<std::byte*>(pixels[pixel]) + offset);
#pragma unroll
        for (int i = 0; i < words; ++i) own.words[pixel][first + i] = piece.words[i];
      }
    }
    return own;
  }

  TENWELD_DEVICE static k_step gathered(const chunk_source& x, const std::byte* const (&pixels)[4], int channel) {
    gathered_chunk<T> loaded[4];
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      loaded[pixel].load(pixels[pixel] + x.offset_of(channel), x.strides[channel_axis], x.channels - channel);
    }
    k_step own;
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      const uint4 words = loaded[pixel].packed();
      memcpy(own.words[pixel], &words, chunk_bytes);
    }
    return own;
  }

  /// Any order of the channels gives the same sum, so a lane's chunk serves as its part of two products.
  TENWELD_DEVICE void add(k_step own, const uint4* weights, int pitch, int /*channels_left*/)
    requires on_tensor_cores
  {
    if constexpr (Mma::tf32) {
#pragma unroll
      for (int i = 0; i < 4 * 4; ++i) own.words[i / 4][i % 4] = rounded_for_tf32(own.words[i / 4][i % 4]);
    }
    weights += lane_index() % 4 * pitch + lane_index() / 4;
#pragma unroll
    for (int block = 0; block < pass_blocks; ++block) {
      if (block != 0 && block >= blocks_) break;
      const uint4 first = weights[block * partial_block];
      const uint4 second = weights[block * partial_block + 8];
      const operand_fragment halves[] = {{{first.x, first.y, first.z, first.w}},
                                         {{second.x, second.y, second.z, second.w}}};
#pragma unroll
      for (int i = 0; i < 2 * 4; ++i) {
        float* four = sums_[block][i % 4];
        mma_sync<T>(four, four + 2, halves[i / 4], own.words[i % 4] + i / 4 * 2);
      }
    }
  }

  /// Lane 8t + g takes every fourth partial from t on. Neighbours that read the same weights do so twice as fast.
  TENWELD_DEVICE void add(const k_step& own, const uint4* weights, int pitch, int channels_left)
    requires(!on_tensor_cores)
  {
    using chunk_values = staged_values<T, chunk_length<T>>;
#pragma unroll 1
    for (int chunk = 0; chunk < step_chunks && chunk * chunk_length<T> < channels_left; ++chunk, weights += pitch) {
      vec<sizeof(T), chunk_length<T>> pixels[4];
#pragma unroll
      for (int i = 0; i < 4 * 4; ++i)
        pixels[i / 4].words[i % 4] = __shfl_sync(all_lanes, own.words[i / 4][i % 4], lane_index() % 8 * 4 + chunk);
#pragma unroll
      for (int i = 0; i < pass_blocks * 4; ++i) {
        if (i != 0 && i % 4 == 0 && i / 4 >= blocks_) break;
        const chunk_values partial(reinterpret_cast<const std::byte*>(weights + 4 * i + lane_index() / 8));
#pragma unroll
        for (int k = 0; k < 4 * chunk_length<T>; ++k) {
          float& sum = sums_[i / 4][i % 4][k % 4];
          sum = ::fma(from_bits<T>(pixels[k % 4].get(k / 4)).value, partial.values[k / 4], sum);
        }
      }
    }
  }

  int blocks_;
  float sums_[pass_blocks][4][4] = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
