// An input with very few channels would leave its cells nearly empty. An ordinary convolution can instead gather each
// output's *window*, all taps of all channels, into shared memory as the channels of a convolution with one tap.
#pragma once

#include "tenweld/gpu/conv/staging.hpp"
#include "tenweld/gpu/tuning.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int max_window_size = 256;

// Each place that a window spans on each axis has a bit. An element exists unless it shares one with its pixel.

struct alignas(8) window_element {
  int offset;  ///< in bytes, from the first tap of the first channel
  std::uint32_t places;
};

struct alignas(16) window_pixel {
  const std::byte* first;
  std::uint32_t outside;
};

/// Elements are in the order of row-major weights: [channel][taps].
struct window_shape {
  static constexpr int spare_bit = 31;  ///< is outside for every pixel

  struct axis {
    divider kernel;
    int dilation;
    int span;
    int first_bit;
    int in;
    int tap_stride;
  };

  axis axes[spatial_axes];
  int channel_stride;
  int size;  ///< 0 if the input is staged as it is

  template <class T>
  static bool repays(const conv_problem& problem, const conv_tensor<T>& x) {
    if (problem.transposed || problem.in_channels > lesser(gpu_tuning::conv_window_channels, cell_length<T> - 1)) {
      return false;
    }
    std::int64_t bits = 0;
    std::int64_t longest_stride = magnitude(x.strides[channel_axis]);
    for (int i = 0; i < spatial_axes; ++i) {
      bits += problem.axes[i].dilated_kernel();
      longest_stride = greater(longest_stride, magnitude(x.strides[i]));
    }
    return bits <= spare_bit && problem.taps() > 1 && problem.in_channels * problem.taps() <= max_window_size &&
           longest_stride <= highest<int> / (bits + problem.in_channels) / std::int64_t{sizeof(T)};
  }

  /// The strides of `x` count bytes.
  static window_shape of(const conv_problem& problem, const cell_source& x) {
    window_shape shape{{}, static_cast<int>(x.strides[channel_axis]), static_cast<int>(problem.in_channels)};
    int first_bit = 0;
    for (int i = 0; i < spatial_axes; ++i) {
      const conv_axis& own = problem.axes[i];
      const auto dilation = own.kernel == 1 ? 1 : static_cast<int>(own.dilation);
      shape.axes[i] = {divider(own.kernel),
                       dilation,
                       static_cast<int>(own.dilated_kernel()),
                       first_bit,
                       static_cast<int>(own.in),
                       static_cast<int>(x.strides[i]) * dilation};
      first_bit += shape.axes[i].span;
      shape.size *= static_cast<int>(own.kernel);
    }
    return shape;
  }

  /// All threads of the block describe `count` elements from `first` on. Those past the last never exist.
  TENWELD_DEVICE void list(window_element* elements, int first, int count) const {
#pragma unroll 1
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x)) {
      auto rest = static_cast<std::uint32_t>(lesser(first + i, size - 1));
      window_element element{0, first + i < size ? 0 : 1U << spare_bit};
#pragma unroll
      for (const axis& own : axes) {
        const auto tap = static_cast<int>(own.kernel.split(rest));
        element.offset += tap * own.tap_stride;
        element.places |= 1U << (own.first_bit + tap * own.dilation);
      }
      element.offset += static_cast<int>(rest) * channel_stride;
      elements[i] = element;
    }
  }

  /// For a window whose first tap is `at` these coordinates.
  [[nodiscard]] TENWELD_DEVICE std::uint32_t places_outside(const int* at) const {
    std::uint32_t inside = 0;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const auto below = [&](int input) { return 1U << lesser(greater(input - at[i], 0), axes[i].span); };
      inside |= (below(axes[i].in) - below(0)) << axes[i].first_bit;
    }
    return ~inside;
  }
};

/// The convolution whose input channels are the windows of this one.
inline conv_problem over_windows(conv_problem problem) {
  problem.in_channels *= problem.taps();
  for (conv_axis& axis : problem.axes) axis.kernel = 1;
  return problem;
}

/// Fills a grid that has an even number of units, and at most a pixel for each thread. All threads of the block call
/// it.
template <class T, class PixelAt>
TENWELD_DEVICE void gather_windows(const window_element* elements, const cell_grid& grid, const PixelAt& pixel_at) {
  constexpr int batch = 2;
  using bits = typename gathered_cell<T>::bits;
  const int pixel_bits = log2_above(grid.pixels);
  const int pixel = static_cast<int>(threadIdx.x) & ((1 << pixel_bits) - 1);
  if (pixel >= grid.pixels) return;
  const window_pixel own = pixel_at(pixel);
#pragma unroll 1
  for (int first = static_cast<int>(threadIdx.x >> pixel_bits) * batch; first < grid.units;
       first += static_cast<int>(blockDim.x >> pixel_bits) * batch) {
    gathered_cell<T> cells[batch];
#pragma unroll
    for (int k = 0; k < batch * cell_length<T>; ++k) {
      const window_element element = elements[first * cell_length<T> + k];
      cells[k / cell_length<T>].values[k % cell_length<T>] =
          (element.places & own.outside) == 0 ? __ldg(reinterpret_cast<const bits*>(own.first + element.offset)) : 0;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      *reinterpret_cast<uint4*>(grid.first + grid.offset_of(first + i, pixel)) = cells[i].packed();
    }
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
