// The weights' gradient for depthwise and other very thin groups. A thread sums some taps of one pair of channels, or
// of a vec of depthwise ones.
#pragma once

#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Blocks are numbered by their taps, their pairs of channels and their K split.
struct direct_gradient : direct_gradient_tiling {
  gradient_geometry shape;
  chunk_source in;
  chunk_source out;
};

template <class T, int Length>
__global__ void __launch_bounds__(gpu_tuning::block_threads, Length == 1 ? 4 : 2)
    direct_gradient_kernel(const __grid_constant__ direct_gradient job,
                           const __grid_constant__ gradient_target<T> target) {
  constexpr int threads = gpu_tuning::block_threads;
  __shared__ gradient_tap taps[direct_gradient_taps];
  __shared__ compute_t<T> shares[direct_gradient_taps][threads + 1];
  using values = vec<sizeof(T), Length>;
  const auto load = [](const std::byte* address) {
    using whole = std::conditional_t<sizeof(values) == 16, uint4, unsigned_of_size<lesser<int>(sizeof(values), 8)>>;
    return bit_cast<values>(__ldg(reinterpret_cast<const whole*>(address)));
  };

  std::uint32_t k_split = blockIdx.x;
  const std::uint32_t first_tap = job.tap_tiles.split(k_split) * direct_gradient_taps;
  const std::uint32_t first_pair = job.pair_tiles.split(k_split) << job.pair_bits;
  const std::uint32_t width = 1U << job.pair_bits;
  const auto tap_count = lesser<std::uint32_t>(target.taps.divisor() - first_tap, direct_gradient_taps);
  if (threadIdx.x < direct_gradient_taps) {
    taps[threadIdx.x] = job.shape.locate_tap(first_tap + lesser(threadIdx.x, tap_count - 1), job.in.strides);
  }
  __syncthreads();

  std::uint32_t row = lesser(first_pair + (threadIdx.x & (width - 1)), job.pairs - 1) * Length;
  const std::uint32_t channel = target.channels.split(row);
  const std::byte* out = job.out.data + row * job.out.strides[channel_axis];
  const std::byte* in =
      job.in.data + job.out_channels.quotient(row) * job.in.group_stride + channel * job.in.strides[channel_axis];
  const auto [first_pixel, end_pixel] = job.shape.pixels_of(k_split);
  const gradient_tap last_tap = job.shape.locate_tap(target.taps.divisor() - 1, job.in.strides);
  compute_t<T> sums[Length][direct_gradient_taps] = {};
#pragma unroll 1
  for (int index = first_pixel + static_cast<int>(threadIdx.x >> job.pair_bits); index < end_pixel;
       index += threads >> job.pair_bits) {
    const gradient_pixel pixel = job.shape.locate_pixel(index, end_pixel, job.in.strides, job.out.strides);
    const values own = load(out + pixel.out_offset);
    const auto add_taps = [&, first = in + pixel.in_offset](bool all_reach) {
#pragma unroll
      for (int k = 0; k < direct_gradient_taps; ++k) {
        const values met = all_reach || job.shape.reaches(pixel, taps[k]) ? load(first + taps[k].offset) : values{};
#pragma unroll
        for (int j = 0; j < Length; ++j) {
          sums[j][k] = ::fma(from_bits<T>(own.get(j)).value, from_bits<T>(met.get(j)).value, sums[j][k]);
        }
      }
    };
    // Both ways give the same sums, and a warp skips the bounds only together.
    if (__all_sync(__activemask(), job.shape.reaches(pixel, {}) && job.shape.reaches(pixel, last_tap) ? 1 : 0) != 0) {
      add_taps(true);
    } else {
      add_taps(false);
    }
  }

#pragma unroll
  for (int j = 0; j < Length; ++j) {
    __syncthreads();
#pragma unroll
    for (int k = 0; k < direct_gradient_taps; ++k) shares[k][threadIdx.x] = sums[j][k];
    __syncthreads();
#pragma unroll 1
    for (std::uint32_t item = threadIdx.x; item < tap_count * width; item += threads) {
      const std::uint32_t tap = item >> job.pair_bits;
      std::uint32_t pair = (first_pair + (item & (width - 1))) * Length + j;
      if (pair >= job.pairs * Length) continue;
      compute_t<T> sum = 0;
      for (std::uint32_t thread = item & (width - 1); thread < threads; thread += width) sum += shares[tap][thread];
      const std::uint32_t own_channel = target.channels.split(pair);
      target.with_writer(k_split, [&](const auto& writer) { writer.put(pair, first_tap + tap, own_channel, sum); });
    }
  }
}

template <class T>
void launch_direct_gradient(const char* op, const gpu& device, const gradient_plan& plan, const gradient_piece& piece,
                            const gradient_target<T>& target) {
  constexpr int length = sizeof(T) <= 4 ? direct_channels : 1;
  launch(op, device, plan.direct.in_vecs ? &direct_gradient_kernel<T, length> : &direct_gradient_kernel<T, 1>,
         {plan.tiles * piece.shape.splits, gpu_tuning::block_threads}, {plan.direct, piece.shape, piece.in, piece.out},
         target);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
