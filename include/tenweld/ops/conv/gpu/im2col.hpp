// Gathers im2col rows into shared memory. See ops/conv/plan/im2col.hpp for the terms.
#pragma once

#include "tenweld/gemm/gpu/staging.hpp"
#include "tenweld/ops/conv/plan/im2col.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct alignas(16) im2col_row {
  const std::byte* first;
  std::uint32_t outside;

  /// The element's bits, or 0.
  template <class T>
  TENWELD_NODISCARD TENWELD_DEVICE auto load(const im2col_element& element) const {
    return ld_global_unless<sizeof(T)>(first, element.offset, element.places & outside);
  }
};
static_assert(sizeof(im2col_row) == im2col_row_bytes);

/// Elements are in the order of row-major weights: [channel][taps].
struct im2col_layout {
  using axis = im2col_axis;

  axis axes[spatial_axes];
  int channel_stride;
  int size;  ///< 0 if the input is staged as it is

  /// The strides of `x` count bytes.
  static im2col_layout of(const conv_problem& problem, const chunk_source& x) {
    im2col_layout shape{
        {}, static_cast<int>(x.strides[channel_axis]), static_cast<int>(problem.in_channels * problem.taps())};
    int first_bit = 0;
    for (int i = 0; i < spatial_axes; ++i) {
      axis& own = shape.axes[i] = axis(problem.axes[i]);
      own.tap_stride = static_cast<int>(x.strides[i]) * own.dilation;
      own.first_bit = std::exchange(first_bit, first_bit + own.span - own.merged);
    }
    return shape;
  }

  /// Those past the last never exist.
  [[nodiscard]] TENWELD_DEVICE im2col_element element(int index) const {
    auto rest = static_cast<std::uint32_t>(lesser(index, size - 1));
    im2col_element result{0, index < size ? 0 : 1U << im2col_spare_bit};
#pragma unroll
    for (const axis& own : axes) {
      const auto tap = static_cast<int>(own.kernel.split(rest));
      result.offset += tap * own.tap_stride;
      result.places |= own.bit_of(tap * own.dilation);
    }
    result.offset += static_cast<int>(rest) * channel_stride;
    return result;
  }

  /// All threads of the block describe `count` elements from `first` on.
  TENWELD_DEVICE void list(im2col_element* elements, int first, int count) const {
#pragma unroll 1
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x))
      elements[i] = element(first + i);
  }

  /// For an im2col row whose first tap is `at` these coordinates.
  [[nodiscard]] TENWELD_DEVICE std::uint32_t places_outside(const int* at) const {
    std::uint32_t inside = 0;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const auto below = [&](int input) { return axes[i].bit_of(lesser(greater(input - at[i], 0), axes[i].span)); };
      inside |= below(axes[i].in) - below(0);
    }
    return ~inside;
  }
};

/// Fills a grid that has an even number of chunks, and at most a pixel for each thread. All threads of the block call
/// it.
template <class T, class PixelAt>
TENWELD_DEVICE void gather_im2col(const im2col_element* elements, const chunk_grid& grid, const PixelAt& pixel_at) {
  constexpr int batch = 2;
  const int pixel_bits = log2_above(grid.pixels);
  const int pixel = static_cast<int>(threadIdx.x) & ((1 << pixel_bits) - 1);
  if (pixel >= grid.pixels) return;
  const im2col_row own = pixel_at(pixel);
#pragma unroll 1
  for (int first = static_cast<int>(threadIdx.x >> pixel_bits) * batch; first < grid.chunks;
       first += static_cast<int>(blockDim.x >> pixel_bits) * batch) {
    gathered_chunk<T> gathered[batch];
#pragma unroll
    for (int k = 0; k < batch * chunk_length<T>; ++k) {
      gathered[k / chunk_length<T>].values[k % chunk_length<T>] = own.load<T>(elements[first * chunk_length<T> + k]);
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      *reinterpret_cast<uint4*>(grid.first + grid.offset_of(first + i, pixel)) = gathered[i].packed();
    }
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
