// The convolution kernel for depthwise and other very thin groups. A thread sums four channels of a *strip*: four
// positions on one axis that meet the same taps.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/gemm/gpu/staging.hpp"
#include "tenweld/ops/conv/gpu/direct/axis.hpp"
#include "tenweld/ops/conv/plan/kernel_plan.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int strip_length = 4;
inline constexpr int strip_axis = 1;  ///< the host swaps the axis that it wants into this place

/// Strides count bytes.
template <class T>
struct direct_conv {
  direct_axis axes[spatial_axes];
  chunk_source x;
  const std::byte* weights;  ///< as weights_by_tap has them
  std::int64_t tap_strides[spatial_axes];
  divider out_channels;  ///< of one group
  divider quads;
  int all_channels;
  std::uint32_t threads;
  // From one position of a strip to the next.
  unsigned strip_outputs;
  unsigned strip_inputs;
  unsigned strip_end;
  unsigned strips;  ///< of a thread, one after another
  bool transposed;
  bool channels_inner;
  // Whether a thread's channels are one aligned vec there.
  bool x_in_vecs;
  bool w_in_vecs;
  bool results_in_vecs;

  /// Calls `visit(tap, input)` for each of the `taps` on an axis. The input may not exist.
  template <class Visit>
  TENWELD_DEVICE void for_each_tap(int axis, const direct_axis::taps& taps, const Visit& visit) const {
#pragma unroll 1
    for (int k = taps.first, i = taps.first_input; k < axes[axis].kernel; k += taps.step, i += taps.input_step) {
      visit(static_cast<unsigned>(k), static_cast<unsigned>(i));
    }
  }
  [[nodiscard]] TENWELD_DEVICE bool has_input(int axis, unsigned input) const {
    return input < static_cast<unsigned>(axes[axis].in);
  }
};

/// A thread's channels: one vec if InVecs, and otherwise each at its own offset from the first.
template <class T, bool InVecs>
struct channel_values {
  static constexpr int length = InVecs && sizeof(T) <= 4 ? direct_channels : 1;

  compute_t<T> of[direct_channels];

  channel_values() = default;
  template <class Offset>
  TENWELD_DEVICE channel_values(const std::byte* first, const Offset (&offsets)[direct_channels]) {
#pragma unroll
    for (int j = 0; j < direct_channels; j += length) {
      const auto bits = vec<sizeof(T), length>::read(const_cast<std::byte*>(first) + (j == 0 ? 0 : offsets[j]));
#pragma unroll
      for (int i = 0; i < length; ++i) of[j + i] = from_bits<T>(bits.get(i)).value;
    }
  }
};

template <class Sum>
using strip_sums = Sum[strip_length][direct_channels];

/// Adds to the sums of the channels from `at` on.
template <bool XInVecs, bool WInVecs, class T>
TENWELD_DEVICE void sum_channels(const direct_conv<T>& conv, const int (&at)[conv_rank], const direct_axis::taps* taps,
                                 strip_sums<compute_t<T>>& sums) {
  constexpr int taps_at_once = sizeof(T) < 8 ? 2 : 1;
  const auto first_channel = static_cast<unsigned>(at[channel_axis]);
  const unsigned first_group = conv.out_channels.quotient(first_channel);
  std::int64_t x_offsets[direct_channels];
  unsigned w_offsets[direct_channels];
#pragma unroll
  for (int j = 0; j < direct_channels; ++j) {
    const auto later = static_cast<unsigned>(WInVecs ? j : lesser(j, conv.all_channels - 1 - at[channel_axis]));
    x_offsets[j] = pinned((conv.out_channels.quotient(first_channel + later) - first_group) * conv.x.group_stride);
    w_offsets[j] = later * sizeof(T);
  }

  const auto add_strip = [&](const std::byte* x, const std::byte* w, unsigned first_input) {
    const std::byte* lines[strip_length];
    bool exists[strip_length];
#pragma unroll
    for (unsigned r = 0; r < strip_length; ++r) {
      const unsigned input = first_input + r * conv.strip_inputs;
      exists[r] = conv.has_input(strip_axis, input);
      lines[r] = pinned(x + (exists[r] ? input : 0) * conv.x.strides[strip_axis]);
    }
    // Several taps are in flight. One that does not count reads the first.
    const direct_axis::taps& wide = taps[0];
#pragma unroll 1
    for (int tap = wide.first, input = wide.first_input; tap < conv.axes[0].kernel;) {
      channel_values<T, WInVecs> weights[taps_at_once];
      channel_values<T, XInVecs> inputs[taps_at_once][strip_length];
      bool counts[taps_at_once];
#pragma unroll
      for (int k = 0; k < taps_at_once; ++k, tap += wide.step, input += wide.input_step) {
        counts[k] = tap < conv.axes[0].kernel && conv.has_input(0, static_cast<unsigned>(input));
        weights[k] = {w + static_cast<unsigned>(counts[k] ? tap : 0) * conv.tap_strides[0], w_offsets};
        const std::int64_t along = pinned(static_cast<unsigned>(counts[k] ? input : 0) * conv.x.strides[0]);
#pragma unroll
        for (int r = 0; r < strip_length; ++r) inputs[k][r] = {lines[r] + along, x_offsets};
      }
#pragma unroll
      for (int i = 0; i < taps_at_once * strip_length; ++i) {
        const int k = i / strip_length;
        const int r = i % strip_length;
#pragma unroll
        for (int j = 0; j < direct_channels; ++j) {
          if (counts[k] && exists[r]) sums[r][j] = ::fma(inputs[k][r].of[j], weights[k].of[j], sums[r][j]);
        }
      }
    }
  };

  const std::byte* x = conv.x.data + static_cast<unsigned>(at[batch_axis]) * conv.x.strides[batch_axis] +
                       first_group * conv.x.group_stride;
  const std::byte* w = conv.weights + first_channel * sizeof(T);
#pragma unroll 1
  for (int channel = 0; channel < conv.x.channels; ++channel) {
    conv.for_each_tap(2, taps[2], [&](unsigned deep_tap, unsigned deep_input) {
      if (!conv.has_input(2, deep_input)) return;
      const std::byte* x_plane = pinned(x + deep_input * conv.x.strides[2]);
      const std::byte* w_plane = pinned(w + deep_tap * conv.tap_strides[2]);
      conv.for_each_tap(strip_axis, taps[strip_axis], [&](unsigned tap, unsigned input) {
        add_strip(x_plane, pinned(w_plane + tap * conv.tap_strides[strip_axis]), input);
      });
    });
    x += conv.x.strides[channel_axis];
    w += conv.all_channels * sizeof(T);
  }
}

template <int Length, class T, class Epilogue>
TENWELD_DEVICE void finish_strip(const direct_conv<T>& conv, const Epilogue& epilogue, strip_sums<compute_t<T>>& sums,
                                 const int (&at)[conv_rank]) {
  constexpr int batch = direct_channels / Length;
  constexpr int size = sizeof(compute_t<T>);
  std::int64_t firsts[Epilogue::tensor_count] = {};
#pragma unroll
  for (int k = 0; k < Epilogue::tensor_count && epilogue.uses(k); ++k) {
    const auto along = [&](int axis) {
      return static_cast<std::uint32_t>(at[axis]) * epilogue.tensors[k].strides[axis];
    };
    firsts[k] = along(channel_axis);
    if (!epilogue.is_per_channel(k)) firsts[k] += along(0) + along(1) + along(2) + along(batch_axis);
    firsts[k] = pinned(firsts[k]);
  }
  // Past the last channel, the sums repeat it. Whole vecs never go that far.
  const int last = Epilogue::computes && Length == 1 ? conv.all_channels - 1 - at[channel_axis] : direct_channels;
  auto position = static_cast<unsigned>(at[strip_axis]);
#pragma unroll(Epilogue::computes ? 1 : strip_length)
  for (int r = 0; r < strip_length; ++r, position += conv.strip_outputs) {
    if (position >= conv.strip_end) break;
    vec<size, Length> vecs[batch];
    bool live[batch];
#pragma unroll
    for (int j = 0; j < direct_channels; ++j) {
      vecs[j / Length].put(j % Length, bit_cast<unsigned_of_size<size>>(sums[0][j]));
      live[j / Length] = Length > 1 || at[channel_axis] + j < conv.all_channels;
#pragma unroll
      for (int later = 1; later < strip_length; ++later) sums[later - 1][j] = sums[later][j];
    }
    epilogue.finish(vecs, live, channel_axis, [&](int k, int i) {
      return firsts[k] +
             static_cast<std::uint32_t>(lesser(i * Length, last)) * epilogue.tensors[k].strides[channel_axis];
    });
#pragma unroll
    for (int k = 0; k < Epilogue::tensor_count && epilogue.uses(k); ++k)
      firsts[k] += conv.strip_outputs * epilogue.tensors[k].strides[strip_axis];
  }
}

template <class T, class Epilogue>
__global__ void __launch_bounds__(gpu_tuning::block_threads, 2)
    direct_conv_kernel(const __grid_constant__ direct_conv<T> conv, const __grid_constant__ Epilogue epilogue) {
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

#pragma unroll 1
  for (unsigned left = conv.strips; left > 0 && static_cast<unsigned>(at[strip_axis]) < conv.strip_end; --left) {
    strip_sums<compute_t<T>> sums = {};
    if (conv.x_in_vecs) {
      sum_channels<true, true>(conv, at, taps, sums);
    } else if (conv.w_in_vecs) {
      sum_channels<false, true>(conv, at, taps, sums);
    } else {
      sum_channels<false, false>(conv, at, taps, sums);
    }
    conv.results_in_vecs ? finish_strip<Epilogue::length>(conv, epilogue, sums, at)
                         : finish_strip<1>(conv, epilogue, sums, at);
    at[strip_axis] += static_cast<int>(strip_length * conv.strip_outputs);
    taps[strip_axis].first_input += static_cast<int>(strip_length * conv.strip_inputs);
  }
}

/// Lays the strips along an axis that fills them, and leaves axis 0 to neighbouring threads if it can.
template <class T, class Epilogue>
void lay_strips(direct_conv<T>& conv, const conv_problem& problem, Epilogue& epilogue) {
  const auto period_of = [&](int i) { return problem.transposed ? problem.axes[i].stride : 1; };
  const auto fills = [&](int i) { return problem.axes[i].out > (strip_length - 1) * period_of(i); };
  const int chosen = fills(1) ? 1 : fills(2) ? 2 : 0;
  const conv_axis& axis = problem.axes[chosen];
  const std::int64_t strips = divide_up(axis.out, strip_length * period_of(chosen));
  const std::int64_t spare = element_count(problem.output_shape()) / gpu_tuning::conv_strip_outputs_to_fill_device;
  const std::int64_t periods =
      divide_up(strips, greater<std::int64_t>(lesser<std::int64_t>(spare, gpu_tuning::conv_strips_per_thread), 1));
  conv.strips = static_cast<unsigned>(divide_up(strips, periods));
  std::swap(conv.axes[chosen], conv.axes[strip_axis]);
  std::swap(conv.tap_strides[chosen], conv.tap_strides[strip_axis]);
  std::swap(conv.x.strides[chosen], conv.x.strides[strip_axis]);
  for (auto& tensor : epilogue.tensors) std::swap(tensor.strides[chosen], tensor.strides[strip_axis]);
  conv.strip_outputs = static_cast<unsigned>(periods * period_of(chosen));
  conv.strip_inputs = static_cast<unsigned>(problem.transposed ? periods : periods * axis.stride);
  // Positions that have no input read the first instead, so an axis with none has no taps.
  for (direct_axis& each : conv.axes) each.kernel = each.in == 0 ? 0 : each.kernel;
  conv.strip_end = static_cast<unsigned>(axis.out);
  conv.axes[strip_axis].out = divider(lesser<std::int64_t>(conv.strip_outputs, axis.out));
}

template <class T, class Epilogue>
void launch_direct_conv(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& x,
                        const void* by_tap, Epilogue epilogue) {
  const conv_problem& problem = piece.problem;
  const std::int64_t channels = problem.groups * problem.out_channels;
  const std::int64_t quads = divide_up(channels, direct_channels);

  direct_conv<T> conv{};
  std::int64_t tap_stride = channels * problem.in_channels * std::int64_t{sizeof(T)};
  for (int i = 0; i < spatial_axes; tap_stride *= problem.axes[i++].kernel) {
    conv.axes[i] = direct_axis(problem.axes[i]);
    conv.tap_strides[i] = tap_stride;
  }
  conv.x = chunk_source::of(x, piece.in_start, problem.in_channels);
  conv.weights = static_cast<const std::byte*>(by_tap);
  conv.out_channels = divider(problem.out_channels);
  conv.quads = divider(quads);
  conv.all_channels = static_cast<int>(channels);
  conv.transposed = problem.transposed;
  conv.channels_inner = has_channels_innermost(epilogue.tensors[0].strides);
  conv.w_in_vecs = channels % direct_channels == 0;
  conv.x_in_vecs = has_depthwise_vecs(problem, x.erased(), sizeof(T));
  conv.results_in_vecs = conv.w_in_vecs && epilogue.allows_vecs_along(channel_axis);
  lay_strips(conv, problem, epilogue);
  std::int64_t threads = problem.batch * quads;
  for (const direct_axis& axis : conv.axes) threads *= axis.out.divisor();
  conv.threads = static_cast<std::uint32_t>(threads);
  launch(op, device, &direct_conv_kernel<T, Epilogue>,
         {divide_up(threads, gpu_tuning::block_threads), gpu_tuning::block_threads}, conv, epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
