// The kernel for depthwise layers that interpolate: at most two taps of each axis reach an output. A thread keeps the
// weights of one vec of results in registers, and takes that vec down the rows that meet the same taps.
#pragma once

#include "tenweld/ops/conv/gpu/direct/kernel.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int upsampled_vec = 4;

struct upsampling_axis {
  divider stride;
  unsigned in;
  unsigned kernel;
  unsigned pad;
  std::int64_t tap_stride;  ///< in bytes

  /// Of the two taps that may reach an output, the second lies a stride further on, and reads the input before.
  struct reach {
    unsigned tap;
    unsigned input;
  };

  [[nodiscard]] TENWELD_DEVICE reach reach_of(unsigned output, unsigned which) const {
    std::uint32_t input = output + pad;
    const std::uint32_t tap = stride.split(input);
    return {tap + which * stride.divisor(), input - which};
  }
};

struct upsampling {
  upsampling_axis wide;
  upsampling_axis high;
  chunk_source x;
  const std::byte* weights;  ///< as weights_by_tap has them
  divider out_channels;      ///< of one group
  // A thread's index, from its lowest digit.
  divider inner_channels;
  divider columns;
  divider phases;
  divider stretches;
  divider outer_channels;
  std::uint32_t threads;
  unsigned stretch_rows;  ///< of one phase
  unsigned height;
  int vec_axis;
  bool x_in_vecs;
};

/// What the results of one vec read in each row of the input, and the weights that they give it.
template <class T>
class upsampled_column {
 public:
  using bits = unsigned_of_size<sizeof(T)>;
  using row_bits = std::uint32_t[2][upsampled_vec];

  TENWELD_DEVICE upsampled_column(const upsampling& conv, const unsigned (&at)[conv_rank]) : conv_(conv) {
    const std::byte* const sample = conv.x.data + at[batch_axis] * conv.x.strides[batch_axis];
    const std::byte* row_weights[2];
#pragma unroll
    for (unsigned h = 0; h < 2; ++h) {
      const unsigned tap = conv.high.reach_of(at[1], h).tap;
      has_tap_[h] = tap < conv.high.kernel;
      row_weights[h] = conv.weights + (has_tap_[h] ? tap : 0) * conv.high.tap_stride;
    }
#pragma unroll
    for (unsigned j = 0; j < upsampled_vec; ++j) {
      const unsigned channel = at[channel_axis] + (conv.vec_axis == 0 ? 0 : j);
      const std::byte* const plane = sample + conv.out_channels.quotient(channel) * conv.x.group_stride;
#pragma unroll
      for (unsigned k = 0; k < 2; ++k) {
        const auto [tap, input] = conv.wide.reach_of(at[0] + (conv.vec_axis == 0 ? j : 0), k);
        const bool counts = tap < conv.wide.kernel && input < conv.wide.in;
        masks_[k][j] = counts ? ~0U : 0;
        sources_[k][j] = pinned(const_cast<std::byte*>(plane) + (counts ? input : 0) * conv.x.strides[0]);
        const std::int64_t offset = (counts ? tap : 0) * conv.wide.tap_stride + channel * sizeof(T);
#pragma unroll
        for (int h = 0; h < 2; ++h) {
          weights_[h][k][j] = value_of(global<bits>(const_cast<std::byte*>(row_weights[h]) + offset) & masks_[k][j]);
        }
      }
    }
  }

  /// A row that does not exist reads the first.
  template <int Count>
  TENWELD_DEVICE void read(row_bits (&inputs)[Count], unsigned first_row) const {
    const auto source = [&](int r, int k, int j) {
      const auto row = static_cast<int>(first_row + r < conv_.high.in ? first_row + r : 0);
      return mad_wide(row, static_cast<int>(conv_.x.strides[1]), sources_[k][j]);
    };
    if (conv_.x_in_vecs) {
#pragma unroll
      for (int i = 0; i < 2 * Count; ++i) {
        const auto channels = vec<sizeof(T), upsampled_vec>::read(source(i / 2, i % 2, 0));
#pragma unroll
        for (int j = 0; j < upsampled_vec; ++j) inputs[i / 2][i % 2][j] = channels.get(j);
      }
    } else {
#pragma unroll
      for (int i = 0; i < 2 * Count; ++i) {
#pragma unroll
        for (int j = 0; j < upsampled_vec; ++j) inputs[i / 2][i % 2][j] = global<bits>(source(i / 2, i % 2, j));
      }
    }
  }

  TENWELD_DEVICE void prefetch(unsigned row) const {
    if (row < conv_.high.in) prefetch_l2(sources_[0][0] + row * conv_.x.strides[1]);
  }

  /// Adds a row of the input by way of the first or the second tap of the height.
  TENWELD_DEVICE void add(float (&sums)[upsampled_vec], const row_bits& inputs, unsigned row, int tap) const {
    const bool counts = has_tap_[tap] && row < conv_.high.in;
#pragma unroll
    for (int i = 0; i < 2 * upsampled_vec; ++i) {
      const int k = i / upsampled_vec;
      const int j = i % upsampled_vec;
      const float input = value_of(inputs[k][j] & masks_[k][j]);
      if (counts) sums[j] = ::fmaf(input, weights_[tap][k][j], sums[j]);
    }
  }

 private:
  TENWELD_DEVICE static float value_of(std::uint32_t word) { return from_bits<T>(static_cast<bits>(word)).value; }

  const upsampling& conv_;
  std::byte* sources_[2][upsampled_vec];
  row_bits masks_;  // clear both factors of a product that does not exist, since either may be infinite
  float weights_[2][2][upsampled_vec];
  bool has_tap_[2];
};

template <class T, class Epilogue>
__global__ void __launch_bounds__(gpu_tuning::upsampling_threads, gpu_tuning::upsampling_blocks)
    upsampling_kernel(const __grid_constant__ upsampling conv, const __grid_constant__ Epilogue epilogue) {
  constexpr int rows = gpu_tuning::upsampling_rows;
  std::uint32_t rest = blockIdx.x * gpu_tuning::upsampling_threads + threadIdx.x;
  if (rest >= conv.threads) return;
  const unsigned period = conv.high.stride.divisor();
  unsigned at[conv_rank] = {};
  at[channel_axis] = conv.inner_channels.split(rest) * upsampled_vec;
  at[0] = conv.columns.split(rest) * (conv.vec_axis == 0 ? upsampled_vec : 1);
  at[1] = conv.phases.split(rest);
  at[1] += conv.stretches.split(rest) * conv.stretch_rows * period;
  at[channel_axis] += conv.outer_channels.split(rest);
  at[batch_axis] = rest;
  if (at[1] >= conv.height) return;

  const upsampled_column<T> column(conv, at);
  std::int64_t offsets[Epilogue::tensor_count] = {};
#pragma unroll
  for (int k = 0; k < Epilogue::tensor_count; ++k) {
    for (const int axis : {0, 1, channel_axis, batch_axis}) offsets[k] += at[axis] * epilogue.tensors[k].strides[axis];
  }
  unsigned row = conv.high.reach_of(at[1], 0).input;
  float sums[rows + 1][upsampled_vec] = {};
  typename upsampled_column<T>::row_bits before[1];
  column.read(before, row - 1);
#pragma unroll
  for (int r = 0; r < gpu_tuning::upsampling_rows_ahead; ++r) column.prefetch(row + r);
  column.add(sums[0], before[0], row - 1, 1);

  auto left = static_cast<int>(lesser(conv.high.stride.quotient(conv.height - 1 - at[1]) + 1, conv.stretch_rows));
#pragma unroll 1
  for (; left > 0; left -= rows, row += rows) {
    typename upsampled_column<T>::row_bits inputs[rows];
    column.read(inputs, row);
    vec<sizeof(float), upsampled_vec> vecs[rows];
    bool live[rows];
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      column.prefetch(row + r + gpu_tuning::upsampling_rows_ahead);
      for (float& sum : sums[r + 1]) sum = 0;
      column.add(sums[r], inputs[r], row + r, 0);
      column.add(sums[r + 1], inputs[r], row + r, 1);
#pragma unroll
      for (int j = 0; j < upsampled_vec; ++j) vecs[r].put(j, bit_cast<std::uint32_t>(sums[r][j]));
      live[r] = r < left;
    }
    const auto step_in = [&](int k) { return period * epilogue.tensors[k].strides[1]; };
    epilogue.finish_live(vecs, live, conv.vec_axis, [&](int k, int r) { return offsets[k] + r * step_in(k); });
#pragma unroll
    for (int k = 0; k < Epilogue::tensor_count; ++k) offsets[k] += rows * step_in(k);
#pragma unroll
    for (int j = 0; j < upsampled_vec; ++j) sums[0][j] = sums[rows][j];
  }
}

/// For a piece that kernel_candidates::upsampling takes.
template <class T, class Epilogue>
void launch_upsampling(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& x,
                       const void* by_tap, const Epilogue& epilogue) {
  const conv_problem& problem = piece.problem;
  const conv_axis& wide = problem.axes[0];
  const conv_axis& high = problem.axes[1];
  const std::int64_t channels = problem.groups * problem.out_channels;
  const std::int64_t phase_rows = divide_up(high.out, high.stride);
  const bool channels_inner = has_channels_innermost(epilogue.tensors[0].strides);

  upsampling conv{};
  conv.x = chunk_source::of(x, piece.in_start, 1);
  conv.vec_axis = channels_inner ? channel_axis : 0;
  conv.x_in_vecs = has_depthwise_vecs(problem, x.erased(), sizeof(T));

  const auto axis_of = [](const conv_axis& axis, std::int64_t tap_stride) {
    return upsampling_axis{divider(axis.stride), static_cast<unsigned>(axis.in), static_cast<unsigned>(axis.kernel),
                           static_cast<unsigned>(axis.pad), tap_stride};
  };
  conv.wide = axis_of(wide, channels * std::int64_t{sizeof(T)});
  conv.high = axis_of(high, wide.kernel * conv.wide.tap_stride);
  conv.weights = static_cast<const std::byte*>(by_tap);
  conv.out_channels = divider(problem.out_channels);
  conv.height = static_cast<unsigned>(high.out);

  const std::int64_t vecs = element_count(problem.output_shape()) / upsampled_vec;
  const auto most_rows = lesser<std::int64_t>(divide_up(vecs, gpu_tuning::upsampling_threads_to_fill_device),
                                              gpu_tuning::upsampling_stretch);
  const std::int64_t rows = divide_up(phase_rows, divide_up(phase_rows, most_rows));
  conv.stretch_rows = static_cast<unsigned>(divide_up(rows, gpu_tuning::upsampling_rows) * gpu_tuning::upsampling_rows);
  conv.inner_channels = divider(channels_inner ? channels / upsampled_vec : 1);
  conv.columns = divider(channels_inner ? wide.out : wide.out / upsampled_vec);
  conv.phases = divider(high.stride);
  conv.stretches = divider(divide_up(phase_rows, conv.stretch_rows));
  conv.outer_channels = divider(channels_inner ? 1 : channels);
  conv.threads = static_cast<std::uint32_t>(vecs / high.out * high.stride * conv.stretches.divisor());
  launch(op, device, &upsampling_kernel<T, Epilogue>,
         {divide_up(conv.threads, gpu_tuning::upsampling_threads), gpu_tuning::upsampling_threads}, conv, epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
