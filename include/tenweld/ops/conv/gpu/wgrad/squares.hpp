// The partial sums of the weights' gradient on sm_90a. They lie in *squares* of eight rows by eight channels, which a
// warp writes whole, as [split][group][rows][channels][tap].
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/ptx/grid_dependency.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/gemm/gpu/staging.hpp"
#include "tenweld/ops/conv/plan/gradient_tiling.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct gradient_squares {
  static constexpr int side = gradient_square_side;
  static constexpr int area = side * side;

  float* first = nullptr;
  std::int64_t split_size;
  int taps;
  int rows;  ///< of one group
  int channels;
  divider down;
  divider across;

  explicit gradient_squares(const conv_problem& problem)
      : split_size(squared_weight_count(problem)),
        taps(static_cast<int>(problem.taps())),
        rows(static_cast<int>(problem.out_channels)),
        channels(static_cast<int>(problem.in_channels)),
        down(divide_up(rows, side)),
        across(divide_up(channels, side)) {}

  [[nodiscard]] TENWELD_DEVICE float* start_of(std::uint32_t k_split, std::uint32_t group, std::uint32_t tap) const {
    return first + k_split * split_size + offset_of(group * down.divisor() * side, 0) + tap * area;
  }

  /// From `start_of`. The offsets of whole squares may be added to others.
  [[nodiscard]] TENWELD_DEVICE std::uint32_t offset_of(std::uint32_t row, std::uint32_t channel) const {
    return (row / side * across.divisor() + channel / side) * static_cast<std::uint32_t>(taps * area) +
           row % side * side + channel % side;
  }
};

/// A block has this many squares in hand: those of 2^tap_bits taps, from as many splits as fit.
inline constexpr int squares_at_once = 16;

/// Adds the splits in a fixed order, into row-major [group][row][channel][tap].
template <class T>
__global__ void __launch_bounds__(squares_at_once* gradient_squares::area / 4)
    reduce_squares_kernel(const __grid_constant__ gradient_squares squares, int splits, int tap_bits, divider tap_tiles,
                          T* result) {
  constexpr int area = gradient_squares::area;
  constexpr int side = gradient_squares::side;
  __shared__ float shares[squares_at_once][area + 2];
  std::uint32_t place = blockIdx.x;
  const auto first_tap = static_cast<int>(tap_tiles.split(place) << tap_bits);
  const int tap_mask = (1 << tap_bits) - 1;
  const auto own = static_cast<int>(threadIdx.x / (area / 4));
  const auto quad = static_cast<int>(threadIdx.x % (area / 4) * 4);
  await_last_kernel();
  float sums[4] = {};
  if (const int tap = first_tap + (own & tap_mask); tap < squares.taps) {
    const float* source = squares.first + (std::int64_t{place} * squares.taps + tap) * area + quad;
#pragma unroll 4
    for (int k_split = own >> tap_bits; k_split < splits; k_split += squares_at_once >> tap_bits) {
      const auto four = *reinterpret_cast<const vec<4, 4>*>(source + k_split * squares.split_size);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] += __uint_as_float(four.get(i));
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) shares[own][quad + i] = sums[i];
  __syncthreads();

  const auto first_channel = static_cast<int>(squares.across.split(place)) * side;
  const auto first_row = static_cast<int>(squares.down.split(place)) * side;
  for (auto item = static_cast<int>(threadIdx.x); item < area << tap_bits; item += squares_at_once * area / 4) {
    const int within = item >> tap_bits;
    const int tap = first_tap + (item & tap_mask);
    const int row = first_row + within / side;
    const int channel = first_channel + within % side;
    if (tap >= squares.taps || row >= squares.rows || channel >= squares.channels) continue;
    float sum = 0;
#pragma unroll 1
    for (int share = item & tap_mask; share < squares_at_once; share += tap_mask + 1) sum += shares[share][within];
    const int index =
        ((static_cast<int>(place) * squares.rows + row) * squares.channels + channel) * squares.taps + tap;
    reinterpret_cast<unsigned_of_size<sizeof(T)>*>(result)[index] = to_bits<T>(sum);
  }
}

template <class T>
void reduce_squares(const char* op, const gpu& device, const gradient_squares& squares, int splits, T* result) {
  constexpr int splits_per_thread = 8;
  const int sharers = lesser(1 << log2_above(divide_up(splits, splits_per_thread)), squares_at_once);
  const int tap_bits = log2_above(lesser(squares.taps, squares_at_once / sharers));
  const int tap_tiles = divide_up(squares.taps, 1 << tap_bits);
  launch(op, device, &reduce_squares_kernel<T>,
         {squares.split_size / gradient_squares::area / squares.taps * tap_tiles,
          squares_at_once * gradient_squares::area / 4, 0, true},
         squares, splits, tap_bits, divider(tap_tiles), result);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
