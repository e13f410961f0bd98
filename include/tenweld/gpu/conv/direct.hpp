// The convolution kernel for depthwise and other very thin groups. A thread sums four channels of one position.
#pragma once

#include "tenweld/gpu/conv/finisher.hpp"
#include "tenweld/gpu/conv/repack.hpp"
#include "tenweld/gpu/tuning.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int direct_channels = 4;

/// Finds the taps that reach an output.
struct direct_axis {
  divider out;
  int in;
  int kernel;
  int pad;
  int stride;
  int dilation;
  divider shared;  ///< the greatest common divisor of those two
  divider period;  ///< between taps that reach one output of a transposed axis
  int reach;
  int inverse;  ///< of `reach`, modulo the period

  direct_axis() = default;
  explicit direct_axis(const conv_axis& axis)
      : out(axis.out),
        in(static_cast<int>(axis.in)),
        kernel(static_cast<int>(axis.kernel)),
        pad(static_cast<int>(axis.pad)),
        stride(static_cast<int>(axis.stride)),
        dilation(static_cast<int>(axis.dilation)),
        shared(std::gcd(axis.stride, axis.dilation)),
        period(axis.stride / shared.divisor()),
        reach(static_cast<int>(axis.dilation / shared.divisor())),
        inverse(modular_inverse(reach, period.divisor())) {}

  struct taps {
    int first;
    int step;
    int first_input;
    int input_step;
  };

  [[nodiscard]] TENWELD_DEVICE taps taps_of(int output, bool transposed) const {
    if (!transposed) return {0, 1, output * stride - pad, dilation};
    const auto step = static_cast<int>(period.divisor());
    auto rest = static_cast<std::uint32_t>(output + pad);
    if (dilation == 1) {
      const auto first = static_cast<int>(period.split(rest));
      return {first, step, static_cast<int>(rest), -1};
    }
    return dilated_taps_of(rest);
  }

 private:
  /// Not inlined, since it is long and rare.
  [[nodiscard]] __device__ __noinline__ taps dilated_taps_of(std::uint32_t uncropped) const {
    const auto step = static_cast<int>(period.divisor());
    const bool reached = shared.split(uncropped) == 0;
    const auto first =
        static_cast<int>(std::uint64_t{uncropped} * static_cast<std::uint64_t>(inverse) % period.divisor());
    if (!reached || first >= kernel) return {kernel, step, 0, 0};
    return {first, step, (static_cast<int>(uncropped) - first * reach) / step, -reach};
  }

  static int modular_inverse(std::int64_t value, std::int64_t modulus) {
    std::int64_t result = 0;
    std::int64_t other = 1;
    for (std::int64_t a = modulus, b = value % modulus; b != 0; a = std::exchange(b, a % b)) {
      result = std::exchange(other, result - a / b * other);
    }
    return static_cast<int>((result + modulus) % modulus);
  }
};

template <class T>
struct direct_conv {
  direct_axis axes[spatial_axes];
  conv_tensor<T> x;
  const T* weights;  ///< as weights_by_tap has them
  int tap_strides[spatial_axes];
  divider out_channels;  ///< of one group
  divider quads;
  int in_channels;
  int all_channels;
  std::uint32_t threads;
  bool transposed;
  bool channels_inner;
  // Whether a thread's channels are one aligned run there.
  bool x_in_runs;
  bool w_in_runs;
  bool results_in_runs;

  /// Calls `visit(x_offset, w_offset)` for each tap, from this axis inward, whose input exists.
  template <int Axis, class Visit>
  TENWELD_DEVICE void for_each_tap(const direct_axis::taps* taps, std::int64_t x_offset, int w_offset,
                                   const Visit& visit) const {
    if constexpr (Axis < 0) {
      visit(x_offset, w_offset);
    } else {
      const direct_axis::taps& own = taps[Axis];
#pragma unroll 1
      for (int k = own.first, i = own.first_input; k < axes[Axis].kernel; k += own.step, i += own.input_step) {
        if (static_cast<unsigned>(i) >= static_cast<unsigned>(axes[Axis].in)) continue;
        for_each_tap<Axis - 1>(taps, x_offset + static_cast<unsigned>(i) * x.strides[Axis],
                               w_offset + k * tap_strides[Axis], visit);
      }
    }
  }
};

/// A thread's channels, which are one run from the first of `starts` if InRuns.
template <class T, bool InRuns>
struct channel_values {
  compute_t<T> of[direct_channels];

  template <class Offset>
  TENWELD_DEVICE channel_values(const T* const* starts, Offset offset) {
    using bits = unsigned_of_size<sizeof(T)>;
    if constexpr (InRuns && sizeof(T) <= 4) {
      const auto four =
          run<sizeof(T), direct_channels>::read(reinterpret_cast<std::byte*>(const_cast<T*>(starts[0] + offset)));
#pragma unroll
      for (int j = 0; j < direct_channels; ++j) of[j] = from_bits<T>(four.get(j)).value;
    } else {
#pragma unroll
      for (int j = 0; j < direct_channels; ++j) {
        of[j] = from_bits<T>(__ldg(reinterpret_cast<const bits*>(starts[j] + offset))).value;
      }
    }
  }
};

/// Adds to the sums of the channels from `at` on.
template <bool XInRuns, bool WInRuns, class T>
TENWELD_DEVICE void sum_channels(const direct_conv<T>& conv, const int (&at)[conv_rank], const direct_axis::taps* taps,
                                 compute_t<T>* sums) {
  const T* x[direct_channels];
  const T* w[direct_channels];
  const T* sample = conv.x.data + static_cast<unsigned>(at[batch_axis]) * conv.x.strides[batch_axis];
#pragma unroll
  for (int j = 0; j < direct_channels; ++j) {
    const auto channel =
        static_cast<unsigned>(WInRuns ? at[channel_axis] + j : lesser(at[channel_axis] + j, conv.all_channels - 1));
    x[j] = sample +
           conv.out_channels.quotient(channel) * static_cast<unsigned>(conv.in_channels) * conv.x.strides[channel_axis];
    w[j] = conv.weights + channel;
  }
  const auto add_tap = [&](std::int64_t x_offset, int w_offset) {
    const channel_values<T, XInRuns> inputs(x, x_offset);
    const channel_values<T, WInRuns> weights(w, w_offset);
#pragma unroll
    for (int j = 0; j < direct_channels; ++j) sums[j] = ::fma(inputs.of[j], weights.of[j], sums[j]);
  };
#pragma unroll 1
  for (int channel = 0; channel < conv.in_channels; ++channel) {
    conv.template for_each_tap<spatial_axes - 1>(taps, static_cast<unsigned>(channel) * conv.x.strides[channel_axis],
                                                 channel * conv.all_channels, add_tap);
  }
}

template <int Length, class Sum, class Finisher>
TENWELD_DEVICE void finish_channels(const Finisher& results, const Sum* sums, const int (&at)[conv_rank],
                                    int channels) {
  constexpr int batch = direct_channels / Length;
  run<sizeof(Sum), Length> runs[batch];
  bool live[batch];
#pragma unroll
  for (int j = 0; j < direct_channels; ++j) {
    runs[j / Length].put(j % Length, bit_cast<unsigned_of_size<sizeof(Sum)>>(sums[j]));
    live[j / Length] = at[channel_axis] + j < channels;
  }
  std::int64_t firsts[Finisher::tensor_count];
#pragma unroll
  for (int k = 0; k < Finisher::tensor_count; ++k) {
    const auto along = [&](int axis) {
      return static_cast<std::uint32_t>(at[axis]) * results.tensors[k].strides[axis];
    };
    firsts[k] = along(channel_axis);
    if (!results.is_per_channel(k)) firsts[k] += along(0) + along(1) + along(2) + along(batch_axis);
    asm("" : "+l"(firsts[k]));  // or the compiler works it out again for each run
  }
  // Past the last channel, the sums repeat it. Whole runs never go that far.
  const int last = Finisher::computes && Length == 1 ? channels - 1 - at[channel_axis] : direct_channels;
  results.finish(runs, live, channel_axis, [&](int k, int i) {
    return firsts[k] + static_cast<std::uint32_t>(lesser(i * Length, last)) * results.tensors[k].strides[channel_axis];
  });
}

template <class T, class Finisher>
__global__ void __launch_bounds__(gpu_tuning::block_threads, 4)
    direct_conv_kernel(const __grid_constant__ direct_conv<T> conv, const __grid_constant__ Finisher results) {
  std::uint32_t rest = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (rest >= conv.threads) return;
  int at[conv_rank];
  direct_axis::taps taps[spatial_axes];
  if (conv.channels_inner) at[channel_axis] = static_cast<int>(conv.quads.split(rest)) * direct_channels;
#pragma unroll
  for (int i = 0; i < spatial_axes; ++i) {
    at[i] = static_cast<int>(conv.axes[i].out.split(rest));
    taps[i] = conv.axes[i].taps_of(at[i], conv.transposed);
  }
  if (!conv.channels_inner) at[channel_axis] = static_cast<int>(conv.quads.split(rest)) * direct_channels;
  at[batch_axis] = static_cast<int>(rest);

  compute_t<T> sums[direct_channels] = {};
  if (conv.x_in_runs) {
    sum_channels<true, true>(conv, at, taps, sums);
  } else if (conv.w_in_runs) {
    sum_channels<false, true>(conv, at, taps, sums);
  } else {
    sum_channels<false, false>(conv, at, taps, sums);
  }
  if (conv.results_in_runs) return finish_channels<Finisher::length>(results, sums, at, conv.all_channels);
  finish_channels<1>(results, sums, at, conv.all_channels);
}

/// As [tap][input channel][group][output channel].
template <class T>
repacking weights_by_tap(const conv_problem& problem, const conv_weights<T>& w) {
  const conv_axis* axes = problem.axes;
  return dense_repacking({{{problem.out_channels, w.out_stride},
                           {problem.groups, w.group_stride},
                           {problem.in_channels, w.in_stride},
                           {axes[0].kernel, w.tap_strides[0]},
                           {axes[1].kernel, w.tap_strides[1]},
                           {axes[2].kernel, w.tap_strides[2]}},
                          0,
                          1,
                          false});
}

template <class T, class Finisher>
void launch_direct_conv(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& x,
                        const void* by_tap, const Finisher& results) {
  const conv_problem& problem = piece.problem;
  const std::int64_t channels = problem.groups * problem.out_channels;
  const std::int64_t quads = divide_up(channels, direct_channels);
  const std::int64_t threads = element_count(problem.output_shape()) / channels * quads;

  direct_conv<T> conv{};
  std::int64_t tap_stride = channels * problem.in_channels;
  for (int i = 0; i < spatial_axes; tap_stride *= problem.axes[i++].kernel) {
    conv.axes[i] = direct_axis(problem.axes[i]);
    conv.tap_strides[i] = static_cast<int>(tap_stride);
  }
  conv.x = x;
  conv.x.data += offset_of(piece.in_start, x.strides);
  conv.weights = static_cast<const T*>(by_tap);
  conv.out_channels = divider(problem.out_channels);
  conv.quads = divider(quads);
  conv.in_channels = static_cast<int>(problem.in_channels);
  conv.all_channels = static_cast<int>(channels);
  conv.threads = static_cast<std::uint32_t>(threads);
  conv.transposed = problem.transposed;
  conv.channels_inner = has_channels_innermost(results.tensors[0].strides);
  conv.w_in_runs = channels % direct_channels == 0;
  conv.x_in_runs = conv.w_in_runs && problem.in_channels == 1 && problem.out_channels == 1 &&
                   cell_source::of(x, piece.in_start, channels).piece_bytes >= direct_channels * int{sizeof(T)};
  conv.results_in_runs = conv.w_in_runs && results.allows_runs_along(channel_axis);
  launch(op, device, &direct_conv_kernel<T, Finisher>,
         {divide_up(threads, gpu_tuning::block_threads), gpu_tuning::block_threads}, conv, results);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
