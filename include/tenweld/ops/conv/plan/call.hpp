// What the GPU's planner knows of a call, and the sizes of the operands' packed forms. It reads no operand.
#pragma once

#include <cstdint>

#include "tenweld/gemm/config.hpp"
#include "tenweld/ops/conv/plan/phase_groups.hpp"
#include "tenweld/ops/conv/plan/pieces.hpp"
#include "tenweld/ops/conv/plan/tuning.hpp"

namespace tenweld::inline v1::detail {

/// The epilogue's tensors.
struct conv_output {
  bool channels_inner = false;
  int tensors = 1;
  int vec_length = 4;     ///< the results that the epilogue takes at once
  bool has_vecs = false;  ///< whether all allow vecs along the channels if those are inner, and else along axis 0

  bool operator==(const conv_output&) const = default;
};

struct conv_call {
  conv_problem problem;
  gemm_element element;
  conv_tensor<void> x;
  conv_weights<void> w;
  conv_output output;
  bool keeps_weights = false;  ///< whether their packed form costs neither time nor workspace
  bool activates_input = false;
  bool takes_any_kernel = true;  ///< or else its weights come in chunks, for a GEMM that reads the input as it is

  bool operator==(const conv_call&) const = default;
  [[nodiscard]] chunk_source input(const conv_piece& piece) const {
    return chunk_source::of(x, piece.in_start, problem.in_channels, element.size);
  }
  /// The scratch memory that it may take.
  [[nodiscard]] std::int64_t budget_bytes() const { return problem.workspace() * element.size; }
};

inline bool has_tma_channels(const conv_problem& problem) {
  return lesser(problem.in_channels, problem.out_channels) >= gpu_tuning::tma_least_channels;
}

/// Chunks past the end of the weights that a tile may read, for columns that do not exist.
inline std::int64_t weight_slack(const conv_problem& problem) { return -problem.out_channels & (fragment_columns - 1); }

inline std::int64_t weight_chunk_count(const conv_problem& problem, const gemm_element& element) {
  return problem.groups * problem.taps() * element.chunks_of(problem.in_channels) * problem.out_channels;
}

/// Of the weights as the GEMM kernels read them.
inline std::int64_t weight_chunk_bytes(const conv_problem& problem, const gemm_element& element) {
  return (weight_chunk_count(problem, element) + weight_slack(problem)) * chunk_bytes;
}

/// Whether the GEMM kernels can take the problem at all.
inline bool fits_gemm(const conv_problem& problem, const gemm_element& element) {
  bool fits = weight_chunk_count(problem, element) <= max_kernel_steps;
  for (const conv_axis& axis : problem.axes) fits = fits && suits_phase_groups(axis, problem.transposed);
  return fits;
}

/// A copy of a tensor in whole chunks, with its channels inner.
struct chunk_copy {
  chunk_source layout;  ///< with no data
  std::int64_t bytes;
  bool is_planar;  ///< whether each channel's pixels are one aligned stretch of the source, which is faster to copy

  chunk_copy(const chunk_source& x, const shape_t<conv_rank>& shape, const gemm_element& element) {
    const auto [batch, all_channels, depth, height, width] = shape;
    const std::int64_t group = element.chunks_of(x.channels) * chunk_bytes;
    const std::int64_t pixel = all_channels / x.channels * group;
    const std::int64_t plane = pixel * width * height;
    layout = {nullptr, {pixel, pixel * width, plane, element.size, plane * depth}, group, x.channels, chunk_bytes};
    bytes = plane * depth * batch;

    std::int64_t stretch = element.size;
    is_planar = element.size < 8 && (all_channels == x.channels || group == std::int64_t{x.channels} * element.size);
    for (int i = 0; i < spatial_axes; stretch *= shape.rbegin()[i++])
      is_planar = is_planar && (shape.rbegin()[i] == 1 || x.strides[i] == stretch);
    const std::int64_t bits =
        reinterpret_cast<std::intptr_t>(x.data) | stretch | x.strides[channel_axis] | x.strides[batch_axis];
    is_planar = is_planar && bits % (4 * element.size) == 0;
  }

  [[nodiscard]] bool fits(std::int64_t spare_bytes) const {
    return bytes > 0 && bytes <= lesser(spare_bytes, max_kernel_steps * chunk_bytes);
  }
};

/// The same elements as a tensor of one group.
template <class T>
conv_tensor<T> as_tensor(const chunk_source& x, std::int64_t size = sizeof(T)) {
  conv_tensor<T> result{reinterpret_cast<const T*>(x.data), {}};
  for (int axis = 0; axis < conv_rank; ++axis) result.strides[axis] = x.strides[axis] / size;
  return result;
}

}  // namespace tenweld::inline v1::detail
