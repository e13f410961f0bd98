// An input with less than a chunk of channels would waste most of each MMA. An ordinary convolution can instead gather
// each output's *im2col row*, all taps of all channels, as the channels of a convolution with one tap.
#pragma once

#include <cstdint>

#include "tenweld/ops/conv/plan/call.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int max_im2col_size = 256;  ///< for the multistage kernels, which list a whole row at once

// Each place that an im2col row spans on each axis has a bit; those that are inside for every output share theirs. An
// element exists unless it shares one with its pixel.

struct alignas(8) im2col_element {
  int offset;  ///< in bytes, from the first tap of the first channel
  std::uint32_t places;
};

inline constexpr int im2col_spare_bit = 31;  ///< is outside for every pixel
inline constexpr int im2col_row_bytes = 16;  ///< of what locates one, in shared memory

struct im2col_axis {
  divider kernel;
  int dilation = 1;
  int span = 1;
  int first_inside = 0;
  int merged = 0;  ///< places after that one that share its bit
  int first_bit = 0;
  int in = 0;
  int tap_stride = 0;

  im2col_axis() = default;
  explicit im2col_axis(const conv_axis& own)
      : kernel(own.kernel),
        dilation(own.kernel == 1 ? 1 : static_cast<int>(own.dilation)),
        span(static_cast<int>(own.dilated_kernel())),
        first_inside(static_cast<int>(lesser<std::int64_t>(greater<std::int64_t>(own.pad, 0), span))),
        in(static_cast<int>(own.in)) {
    const auto end_inside = lesser<std::int64_t>(own.in + own.pad - (own.out - 1) * own.stride, span);
    merged = static_cast<int>(greater<std::int64_t>(end_inside - first_inside - 1, 0));
  }

  /// `place` is from 0 to the span.
  [[nodiscard]] TENWELD_GENERIC std::uint32_t bit_of(int place) const {
    return 1U << (first_bit + place - lesser(greater(place - first_inside, 0), merged));
  }
};

/// Whether the im2col rows of an ordinary convolution, and of its pieces, have bits enough and 32-bit offsets.
inline bool fits_im2col(const conv_problem& problem, const conv_tensor<void>& x, const gemm_element& element) {
  const auto span_of = [&](int i, std::int64_t extent) {
    return static_cast<double>(magnitude(x.strides[i])) * static_cast<double>(extent);
  };
  std::int64_t bits = 0;
  double span = span_of(channel_axis, problem.in_channels);
  for (int i = 0; i < spatial_axes; ++i) {
    const im2col_axis own(problem.axes[i]);
    bits += own.span - own.merged;
    span += span_of(i, own.span);
  }
  return bits <= im2col_spare_bit && span * element.size <= highest<int>;
}

/// Where each GEMM has one tap, an im2col row is a pixel.
inline conv_problem by_pixel(conv_problem problem) {
  for (conv_axis& axis : problem.axes) axis.kernel = 1;
  return problem;
}

/// The convolution whose input channels are the im2col rows of this one.
inline conv_problem over_im2col(conv_problem problem) {
  problem.in_channels *= problem.taps();
  return by_pixel(problem);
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

}  // namespace tenweld::inline v1::detail
