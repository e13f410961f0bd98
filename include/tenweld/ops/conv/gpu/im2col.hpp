// An input with less than a chunk of channels would waste most of each step. An ordinary convolution can instead gather
// each output's *im2col row*, all taps of all channels, into shared memory as the channels of a convolution with one
// tap.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/gemm/gpu/staging.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int max_im2col_size = 256;  ///< for the portable kernels, which list all of its elements at once

// Each place that an im2col row spans on each axis has a bit; those that are inside for every output share theirs. An
// element exists unless it shares one with its pixel.

struct alignas(8) im2col_element {
  int offset;  ///< in bytes, from the first tap of the first channel
  std::uint32_t places;
};

struct alignas(16) im2col_row {
  const std::byte* first;
  std::uint32_t outside;

  /// The element's bits, or 0. Given a branch, the compiler would work out `first` again inside each.
  template <class T>
  [[nodiscard]] TENWELD_DEVICE auto load(const im2col_element& element) const {
    unsigned_of_size<largest(sizeof(T), 4)> bits = 0;
#define TENWELD_LOAD(type, constraint)                                                                      \
  asm("{ .reg .pred exists; .reg .u64 address; setp.eq.u32 exists, %3, 0; mad.wide.s32 address, %2, 1, %1;" \
      " @exists ld.global.nc." type " %0, [address]; }"                                                     \
      : constraint(bits)                                                                                    \
      : "l"(first), "r"(element.offset), "r"(element.places & outside))
    if constexpr (sizeof(T) == 2) TENWELD_LOAD("u16", "+r");
    if constexpr (sizeof(T) == 4) TENWELD_LOAD("u32", "+r");
    if constexpr (sizeof(T) == 8) TENWELD_LOAD("u64", "+l");
#undef TENWELD_LOAD
    return bits;
  }
};

/// Elements are in the order of row-major weights: [channel][taps].
struct im2col_layout {
  static constexpr int spare_bit = 31;  ///< is outside for every pixel

  struct axis {
    divider kernel;
    int dilation = 1;
    int span = 1;
    int first_inside = 0;
    int merged = 0;  ///< places after that one that share its bit
    int first_bit = 0;
    int in = 0;
    int tap_stride = 0;

    axis() = default;
    explicit axis(const conv_axis& own)
        : kernel(own.kernel),
          dilation(own.kernel == 1 ? 1 : static_cast<int>(own.dilation)),
          span(static_cast<int>(own.dilated_kernel())),
          first_inside(static_cast<int>(lesser<std::int64_t>(greater<std::int64_t>(own.pad, 0), span))),
          in(static_cast<int>(own.in)) {
      const auto end_inside = lesser<std::int64_t>(own.in + own.pad - (own.out - 1) * own.stride, span);
      merged = static_cast<int>(greater<std::int64_t>(end_inside - first_inside - 1, 0));
    }

    /// `place` is from 0 to the span.
    [[nodiscard]] TENWELD_DEVICE std::uint32_t bit_of(int place) const {
      return 1U << (first_bit + place - lesser(greater(place - first_inside, 0), merged));
    }
  };

  axis axes[spatial_axes];
  int channel_stride;
  int size;  ///< 0 if the input is staged as it is

  /// Whether the im2col rows of an ordinary convolution, and of its pieces, have bits enough and 32-bit offsets.
  template <class T>
  static bool suits(const conv_problem& problem, const conv_tensor<T>& x) {
    const auto span_of = [&](int i, std::int64_t extent) {
      return static_cast<double>(magnitude(x.strides[i])) * static_cast<double>(extent);
    };
    std::int64_t bits = 0;
    double span = span_of(channel_axis, problem.in_channels);
    for (int i = 0; i < spatial_axes; ++i) {
      const axis own(problem.axes[i]);
      bits += own.span - own.merged;
      span += span_of(i, own.span);
    }
    return bits <= spare_bit && span * sizeof(T) <= highest<int>;
  }

  /// An input is gathered once for each im2col row that holds it, so fuller chunks allow less overlap.
  template <class T>
  static bool repays(const conv_problem& problem, const conv_tensor<T>& x, int most_size = max_im2col_size) {
    std::int64_t overlap = problem.taps();
    for (const conv_axis& axis : problem.axes) overlap /= lesser(axis.stride, axis.kernel);
    if (problem.in_channels > gpu_tuning::conv_im2col_channels && overlap > gpu_tuning::conv_im2col_overlap)
      return false;
    return !problem.transposed && problem.in_channels < chunk_length<T> && problem.taps() > 1 &&
           problem.in_channels * problem.taps() <= most_size && suits(problem, x);
  }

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
    im2col_element result{0, index < size ? 0 : 1U << spare_bit};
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

/// The convolution whose input channels are the im2col rows of this one.
inline conv_problem over_im2col(conv_problem problem) {
  problem.in_channels *= problem.taps();
  for (conv_axis& axis : problem.axes) axis.kernel = 1;
  return problem;
}

/// Gives `w` the strides of the convolution over im2col rows, if its channels and taps make one axis.
template <class T>
bool merge_taps_into_channels(const conv_problem& problem, conv_weights<T>& w) {
  std::int64_t step = 0;
  std::int64_t merged = 1;
  for (int i = 0; i <= spatial_axes; ++i) {
    const std::int64_t extent = i < spatial_axes ? problem.axes[i].kernel : problem.in_channels;
    const std::int64_t stride = i < spatial_axes ? w.tap_strides[i] : w.in_stride;
    if (merged == 1) step = stride;
    if (extent > 1 && stride != merged * step) return false;
    merged *= extent;
  }
  w.in_stride = step;
  return true;
}

/// Whether the portable kernel gathers im2col rows for a convolution with these plain weights.
template <class T>
bool takes_im2col(const conv_problem& problem, const conv_tensor<T>& x, conv_weights<T> w) {
  return im2col_layout::repays(problem, x) && merge_taps_into_channels(problem, w);
}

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
    gathered_chunk<T> all_chunks[batch];
#pragma unroll
    for (int k = 0; k < batch * chunk_length<T>; ++k) {
      all_chunks[k / chunk_length<T>].values[k % chunk_length<T>] = own.load<T>(elements[first * chunk_length<T> + k]);
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      *reinterpret_cast<uint4*>(grid.first + grid.offset_of(first + i, pixel)) = all_chunks[i].packed();
    }
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
