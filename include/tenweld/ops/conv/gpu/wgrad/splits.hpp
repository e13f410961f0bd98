// What the kernels for the weights' gradient share: the places of pixels and taps, and where their sums go.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/gemm/gpu/staging.hpp"
#include "tenweld/ops/conv/plan/gradient_candidates.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A pixel of the output, and where its first tap is in the input.
struct alignas(16) gradient_pixel {
  int at[spatial_axes];
  std::int64_t in_offset;
  std::int64_t out_offset;
};

/// From a pixel's first tap to another.
struct alignas(16) gradient_tap {
  int at[spatial_axes];
  int channels;
  std::int64_t offset;
};

static_assert(sizeof(gradient_pixel) == gradient_entry_bytes && sizeof(gradient_tap) == gradient_entry_bytes);

/// A piece of an ordinary convolution.
struct gradient_geometry {
  struct axis {
    divider out;
    divider kernel;
    int in;
    int stride;
    int dilation;
    int pad;
  };

  axis axes[spatial_axes];
  int pixels;
  int split_pixels;
  int splits;

  gradient_geometry() = default;
  gradient_geometry(const conv_problem& problem, std::int64_t most_splits) : pixels(static_cast<int>(problem.batch)) {
    for (int i = 0; i < spatial_axes; ++i) {
      const conv_axis& own = problem.axes[i];
      axes[i] = {divider(own.out),
                 divider(own.kernel),
                 static_cast<int>(own.in),
                 static_cast<int>(own.stride),
                 static_cast<int>(own.dilation),
                 static_cast<int>(own.pad)};
      pixels *= static_cast<int>(own.out);
    }
    split_pixels = split_pixels_of(pixels, most_splits);
    splits = static_cast<int>(divide_up<std::int64_t>(pixels, split_pixels));
  }

  struct pixel_range {
    int begin;
    int end;
  };

  [[nodiscard]] TENWELD_DEVICE pixel_range pixels_of(std::uint32_t k_split) const {
    const int begin = static_cast<int>(k_split) * split_pixels;
    return {begin, begin + lesser(split_pixels, pixels - begin)};
  }

  /// One from `end` on has no offset, and reaches nothing.
  [[nodiscard]] TENWELD_DEVICE gradient_pixel locate_pixel(int index, int end, const std::int64_t* in_strides,
                                                           const std::int64_t* out_strides) const {
    if (index >= end) return {{-2 * max_conv_span, 0, 0}, 0, no_pixel};
    auto rest = static_cast<std::uint32_t>(index);
    gradient_pixel pixel{};
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const std::uint32_t own = axes[i].out.split(rest);
      pixel.at[i] = static_cast<int>(own) * axes[i].stride - axes[i].pad;
      pixel.in_offset += pixel.at[i] * in_strides[i];
      pixel.out_offset += own * out_strides[i];
    }
    pixel.in_offset += rest * in_strides[batch_axis];
    pixel.out_offset += rest * out_strides[batch_axis];
    return pixel;
  }

  [[nodiscard]] TENWELD_DEVICE gradient_tap locate_tap(std::uint32_t index, const std::int64_t* in_strides) const {
    gradient_tap tap{};
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      tap.at[i] = static_cast<int>(axes[i].kernel.split(index)) * axes[i].dilation;
      tap.offset += tap.at[i] * in_strides[i];
    }
    return tap;
  }

  [[nodiscard]] TENWELD_DEVICE bool reaches(const gradient_pixel& pixel, const gradient_tap& tap) const {
    bool within = true;
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      within &= static_cast<unsigned>(pixel.at[i] + tap.at[i]) < static_cast<unsigned>(axes[i].in);
    }
    return within;
  }
};

/// What one launch sums.
struct gradient_piece {
  const conv_problem& problem;
  gradient_geometry shape;
  chunk_source in;
  chunk_source out;
};

/// Splits are [split][row][tap][channel], which the kernels write in whole sectors. The result is [row][channel][tap].
template <class T>
struct gradient_target {
  T* result;
  compute_t<T>* splits;  ///< null if there is only one
  divider taps;
  divider channels;
  std::uint32_t size;

  /// Writes elements of type Stored.
  template <class Stored>
  struct writer {
    unsigned_of_size<sizeof(Stored)>* first;
    std::uint32_t row_stride;
    std::uint32_t tap_stride;
    std::uint32_t channel_stride;

    TENWELD_DEVICE void put(std::uint32_t row, std::uint32_t tap, std::uint32_t channel, compute_t<T> sum) const {
      first[row * row_stride + (tap * tap_stride + channel * channel_stride)] = to_bits<Stored>(sum);
    }
  };

  [[nodiscard]] TENWELD_DEVICE writer<T> result_writer() const {
    return {reinterpret_cast<unsigned_of_size<sizeof(T)>*>(result), taps.divisor() * channels.divisor(), 1,
            taps.divisor()};
  }

  /// Calls `visit` with the writer for a split's sums.
  template <class Visit>
  TENWELD_DEVICE void with_writer(std::uint32_t k_split, const Visit& visit) const {
    if (splits == nullptr) return visit(result_writer());
    auto* first = reinterpret_cast<unsigned_of_size<sizeof(compute_t<T>)>*>(splits + std::size_t{k_split} * size);
    visit(writer<compute_t<T>>{first, taps.divisor() * channels.divisor(), channels.divisor(), 1});
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
