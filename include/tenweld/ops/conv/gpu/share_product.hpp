// A warp multiplies 32 pixels, straight from global memory, into their shares. See ops/conv/plan/spread.hpp for the
// terms.
#pragma once

#include "tenweld/ops/conv/gpu/warp_sums.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int share_block = 16;
inline constexpr int pass_blocks = 3;
inline constexpr int chunk_units = 4;

/// Lane 4g + t loads unit t of each chunk of pixels g, g + 8, g + 16 and g + 24.
template <class Kind>
class share_product {
 public:
  using T = typename Kind::element;

  /// `weights` are cells as [unit][share], from this pass's first share. It has so many `blocks` of shares.
  TENWELD_DEVICE share_product(const cell_source& x, const std::byte* const (&pixels)[4], const uint4* weights,
                               int weights_pitch, int blocks)
      : blocks_(blocks) {
    constexpr int chunk_channels = chunk_units * cell_length<T>;
#pragma unroll 1
    for (int first = 0; first < x.channels; first += 2 * chunk_channels) {
      const int channel = first + lane_index() % 4 * cell_length<T>;
      chunk near;
      chunk far;
      if (x.piece_bytes == 16) {
        near = copied<16>(x, pixels, channel);
        far = copied<16>(x, pixels, channel + chunk_channels);
      } else if (x.piece_bytes == 8) {
        near = copied<8>(x, pixels, channel);
        far = copied<8>(x, pixels, channel + chunk_channels);
      } else {
        near = gathered(x, pixels, channel);
        far = gathered(x, pixels, channel + chunk_channels);
      }
#pragma unroll(on_tensor_cores ? 2 : 1)
      for (int left = x.channels - first; left > 0 && left > x.channels - first - 2 * chunk_channels;
           left -= chunk_channels) {
        add(near, weights, weights_pitch, left);
        weights += chunk_units * weights_pitch;
        near = far;
      }
    }
  }

  /// Puts a cell of weights where the constructor expects it. On tensor cores, shares that are eight apart are
  /// interleaved.
  TENWELD_DEVICE static void keep(uint4* unit, std::uint32_t share, const uint4& cell) {
    if constexpr (on_tensor_cores) {
      auto* words = reinterpret_cast<std::uint32_t*>(unit + (share & ~8U)) + share / 8 % 2;
      words[0] = cell.x;
      words[2] = cell.y;
      words[32] = cell.z;
      words[34] = cell.w;
    } else {
      unit[share] = cell;
    }
  }

  /// To `shares` as [share][pixel], for the first `count`.
  TENWELD_DEVICE void write(float* shares, int pitch, int count) const {
    const int group = on_tensor_cores ? lane_index() / 4 : lane_index() % 8;
    const int place = on_tensor_cores ? lane_index() % 4 : lane_index() / 8;
#pragma unroll
    for (int i = 0; i < pass_blocks * 4; ++i) {
      const auto& four = sums_[i / 4][i % 4];
      if constexpr (on_tensor_cores) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const int share = i / 4 * share_block + 8 * half + group;
          if (share < count) {
            *reinterpret_cast<float2*>(shares + share * pitch + i % 4 * 8 + 2 * place) = {four[2 * half],
                                                                                          four[2 * half + 1]};
          }
        }
      } else {
#pragma unroll
        for (int pixel = 0; pixel < 4; ++pixel) {
          if (4 * i + place < count) shares[(4 * i + place) * pitch + 8 * pixel + group] = four[pixel];
        }
      }
    }
  }

 private:
  static constexpr bool on_tensor_cores = has_tensor_cores<T, Kind::tf32>;

  struct chunk {
    std::uint32_t cells[4][4];
  };

  template <int Piece>
  TENWELD_DEVICE static chunk copied(const cell_source& x, const std::byte* const (&pixels)[4], int channel) {
    constexpr int words = Piece / 4;
    chunk own{};
#pragma unroll
    for (int first = 0; first < 4; first += words) {
      const int offset = channel * int{sizeof(T)} + 4 * first;
      if (offset >= x.channels * int{sizeof(T)}) continue;
#pragma unroll
      for (int pixel = 0; pixel < 4; ++pixel) {
        const auto piece = run<4, words>::read(const_cast<std::byte*>(pixels[pixel]) + offset);
#pragma unroll
        for (int i = 0; i < words; ++i) own.cells[pixel][first + i] = piece.words[i];
      }
    }
    return own;
  }

  TENWELD_DEVICE static chunk gathered(const cell_source& x, const std::byte* const (&pixels)[4], int channel) {
    gathered_cell<T> cells[4];
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      cells[pixel].load(pixels[pixel] + x.offset_of(channel), x.strides[channel_axis], x.channels - channel);
    }
    chunk own;
#pragma unroll
    for (int pixel = 0; pixel < 4; ++pixel) {
      const uint4 words = cells[pixel].packed();
      memcpy(own.cells[pixel], &words, cell_bytes);
    }
    return own;
  }

  /// Any order of the channels gives the same sum, so a lane's cell serves as its part of two products.
  TENWELD_DEVICE void add(chunk own, const uint4* weights, int pitch, int /*channels_left*/)
    requires on_tensor_cores
  {
    if constexpr (Kind::tf32) {
#pragma unroll
      for (int i = 0; i < 4 * 4; ++i) own.cells[i / 4][i % 4] = rounded_for_tf32(own.cells[i / 4][i % 4]);
    }
    weights += lane_index() % 4 * pitch + lane_index() / 4;
#pragma unroll
    for (int block = 0; block < pass_blocks; ++block) {
      if (block != 0 && block >= blocks_) break;
      const uint4 first = weights[block * share_block];
      const uint4 second = weights[block * share_block + 8];
      const fragments halves[] = {{{first.x, first.y, first.z, first.w}}, {{second.x, second.y, second.z, second.w}}};
#pragma unroll
      for (int i = 0; i < 2 * 4; ++i) {
        float* four = sums_[block][i % 4];
        multiply_fragments<T>(four, four + 2, halves[i / 4], own.cells[i % 4] + i / 4 * 2);
      }
    }
  }

  /// Lane 8t + g takes every fourth share from t on. Neighbours that read the same weights do so twice as fast.
  TENWELD_DEVICE void add(const chunk& own, const uint4* weights, int pitch, int channels_left)
    requires(!on_tensor_cores)
  {
    using cell = staged_values<T, cell_length<T>>;
#pragma unroll 1
    for (int unit = 0; unit < chunk_units && unit * cell_length<T> < channels_left; ++unit, weights += pitch) {
      run<sizeof(T), cell_length<T>> pixels[4];
#pragma unroll
      for (int i = 0; i < 4 * 4; ++i)
        pixels[i / 4].words[i % 4] = __shfl_sync(all_lanes, own.cells[i / 4][i % 4], lane_index() % 8 * 4 + unit);
#pragma unroll
      for (int i = 0; i < pass_blocks * 4; ++i) {
        if (i != 0 && i % 4 == 0 && i / 4 >= blocks_) break;
        const cell share(reinterpret_cast<const std::byte*>(weights + 4 * i + lane_index() / 8));
#pragma unroll
        for (int k = 0; k < 4 * cell_length<T>; ++k) {
          float& sum = sums_[i / 4][i % 4][k % 4];
          sum = ::fma(from_bits<T>(pixels[k % 4].get(k / 4)).value, share.values[k / 4], sum);
        }
      }
    }
  }

  int blocks_;
  float sums_[pass_blocks][4][4] = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
