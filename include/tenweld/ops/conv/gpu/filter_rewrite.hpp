// Runs a convolution in a form that fills the kernels' chunks and tiles better. See ops/conv/plan/filter_rewrite.hpp.
#pragma once

#include "tenweld/ops/conv/gpu/partials.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"
#include "tenweld/ops/conv/plan/filter_rewrite.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Whether the input is large enough to repay restating, and leaves room for another copy of the weights.
inline bool may_restate(const conv_problem& problem) {
  const std::int64_t inputs = element_count(problem.input_shape());
  return !problem.transposed && problem.groups == 1 && inputs >= gpu_tuning::conv_least_rewritten_input &&
         problem.weight_count() <= lesser(inputs / gpu_tuning::conv_input_per_weight, max_kernel_steps);
}

/// Joins pixels whose channels would otherwise be gathered, or leave chunks partly empty.
template <class T>
filter_rewrite with_joined_pixels(const conv_problem& problem, const conv_tensor<T>& x) {
  filter_rewrite form{problem};
  const bool are_adjacent = x.strides[channel_axis] == 1 && x.strides[0] == problem.in_channels;
  if (are_adjacent && problem.in_channels % chunk_length<T> != 0) form.space_to_depth();
  return form;
}

template <class T>
repacking rewritten_weights(const filter_rewrite& form, const conv_weights<T>& w) {
  repacking order{{}, 0, 1, false};
  repacking::axis* next = order.axes;
  for (const auto& [extent, stride] : form.weight_axes(w)) *next++ = {extent, stride};
  return dense_repacking(order);
}

/// Does the work by way of `queue(piece, x, w, fused)`, or returns false if that should get it as it is.
template <class T, class Fused, class Queue>
bool try_restated(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
                  const conv_weights<T>& w, const Fused& fused, const Queue& queue) {
  using sum = compute_t<T>;
  constexpr std::int64_t elements_per_sum = short_floating<T> ? 2 : 1;
  if (!may_restate(problem) || takes_im2col(problem, x, w)) return false;
  const filter_rewrite uncut = with_joined_pixels(problem, x);
  filter_rewrite form = uncut;
  form.split_filter(fragment_columns);
  const std::int64_t most_partials =
      element_count(problem.input_shape()) / (gpu_tuning::conv_input_per_partial * elements_per_sum);
  if (element_count(form.problem.output_shape()) > lesser(most_partials, max_conv_piece)) form = uncut;
  if (form.joined == 1 && form.segments == 1) return false;

  const std::int64_t partial_count = form.segments == 1 ? 0 : element_count(form.problem.output_shape());
  form.problem.set_workspace(problem.workspace() - problem.weight_count() - partial_count * elements_per_sum);
  const auto copy = repack<1>(op, device, w.data, rewritten_weights(form, w));
  const conv_weights<T> weights = row_major_weights(form.problem, static_cast<const T*>(copy->data()));
  if (form.segments == 1) {
    queue({form.problem}, form.input(x), weights, fused);
    return true;
  }

  const partial_layout partials =
      lay_partials(problem, form, sizeof(sum), has_channels_innermost(fused.operands[0].strides));
  finish_partials<sum>(op, device, problem, fused, partials, partials.strides,
                       [&](const auto& storing) { queue({form.problem}, form.input(x), weights, storing); });
  return true;
}

/// Likewise for the weights' gradient, by way of `queue(problem, in, result)`.
template <class T, class Queue>
bool try_restated_gradient(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& in,
                           T* result, const Queue& queue) {
  if (!may_restate(problem) || im2col_layout::repays(problem, in)) return false;
  filter_rewrite form = with_joined_pixels(problem, in);
  if (form.joined == 1) return false;
  form.problem.set_workspace(problem.workspace() - problem.weight_count());
  const auto memory = allocate(device, static_cast<std::size_t>(problem.weight_count()) * sizeof(T));
  T* const sums = static_cast<T*>(memory->data());
  queue(form.problem, form.input(in), sums);
  repacking back = rewritten_weights(form, row_major_weights<T>(problem, result));
  for (repacking::axis& axis : back.axes) std::swap(axis.source_stride, axis.target_stride);
  repack_into<1>(op, device, sums, back, result);
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
