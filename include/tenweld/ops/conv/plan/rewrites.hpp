// Rewrites of a convolution into others that the kernels run faster, or in less memory.
#pragma once

#include <cstdint>
#include <optional>

#include "tenweld/ops/conv/plan/filter_rewrite.hpp"
#include "tenweld/ops/conv/plan/im2col.hpp"

namespace tenweld::inline v1::detail {

enum class conv_rewrite : std::uint8_t {
  none,
  space_to_depth,  ///< see filter_rewrite.hpp for these two
  split_filter,
  /// Where there are far more output channels than positions, packing the weights would take longer than using them. So
  /// they are read in place as the input, and the im2col rows are packed as the weights.
  swap_ab,
  /// Weights that are most of a layer may outgrow the workspace once they are padded, or leave no room for a copy of
  /// the input. They are then packed and used a half at a time.
  split_n,
};

/// A rewrite, and the call that is left for the kernels. Its operands may be in memory that is not yet allocated.
struct rewritten_call {
  conv_rewrite rewrite;
  conv_call call;
  std::int64_t workspace_bytes = 0;  ///< of the rewrite itself
  filter_rewrite filter{};           ///< for the first two
  bool copies_input = false;         ///< for split_n
};

/// The convolution with one tap whose pixels are the output channels, and whose output channels are the positions.
inline conv_problem swapped_form(const conv_problem& problem) {
  conv_problem swapped{.transposed = false,
                       .tf32 = problem.tf32,
                       .in_channels = problem.in_channels * problem.taps(),
                       .out_channels = greater<std::int64_t>(problem.positions(), gpu_tuning::tma_least_channels),
                       .axes = {{.in = problem.out_channels, .out = problem.out_channels}, {}, {}}};
  swapped.set_workspace(0);
  return swapped;
}

/// The weights as that convolution's input, if each output channel's follow one another in memory.
template <class T>
conv_tensor<T> as_pixels(const conv_weights<T>& w) {
  return {w.data, {w.out_stride, 0, 0, 1, 0}};
}

/// Stands for weights that a rewrite has yet to pack.
inline constexpr char packed_later = 0;

/// The output of a convolution that stores bare sums.
inline conv_output partial_output(const gemm_element& element, bool channels_inner) {
  return {.channels_inner = channels_inner, .vec_length = chunk_bytes / element.sum_size()};
}

/// Joins pixels whose channels would otherwise be gathered, or leave chunks partly empty.
inline filter_rewrite with_space_to_depth(const conv_problem& problem, const conv_tensor<void>& x,
                                          const gemm_element& element) {
  filter_rewrite form{problem};
  const bool are_adjacent = x.strides[channel_axis] == 1 && x.strides[0] == problem.in_channels;
  if (are_adjacent && problem.in_channels % element.chunk_length() != 0) form.space_to_depth();
  return form;
}

inline bool is_ordinary_with_one_group(const conv_problem& problem) {
  return !problem.transposed && problem.groups == 1;
}

// Each of these gives nothing where its rewrite does not apply.

inline std::optional<rewritten_call> rewrite_filter(const conv_call& call, bool splits) {
  if (!is_ordinary_with_one_group(call.problem)) return std::nullopt;
  filter_rewrite form = with_space_to_depth(call.problem, call.x, call.element);
  if (splits) form.split_filter(fragment_columns);
  const std::int64_t partials = splits ? element_count(form.problem.output_shape()) : 0;
  if ((splits ? form.segments : form.joined) == 1 || partials > max_conv_piece) return std::nullopt;
  const std::int64_t bytes = call.problem.weight_count() * call.element.size + partials * call.element.sum_size();
  form.problem.set_workspace((call.budget_bytes() - bytes) / call.element.size);
  return rewritten_call{splits ? conv_rewrite::split_filter : conv_rewrite::space_to_depth,
                        {form.problem, call.element, form.input(call.x), row_major_weights<void>(form.problem, nullptr),
                         splits ? partial_output(call.element, call.output.channels_inner) : call.output},
                        bytes,
                        form};
}

inline std::optional<rewritten_call> swap_ab(const conv_call& call) {
  const conv_problem& problem = call.problem;
  conv_weights<void> w = call.w;
  bool fits =
      is_ordinary_with_one_group(problem) && call.element.size < 8 && fits_im2col(problem, call.x, call.element);
  for (const conv_axis& axis : problem.axes) fits = fits && axis.out * axis.stride <= max_conv_piece;
  if (!fits || !merge_taps_into_channels(problem, w) || w.in_stride != 1) return std::nullopt;
  const conv_call swapped{swapped_form(problem),
                          call.element,
                          as_pixels(w),
                          {nullptr, {}, 0, 0, 0, &packed_later},
                          partial_output(call.element, false)};
  const std::int64_t partials = element_count(swapped.problem.output_shape());
  if (partials > max_conv_piece || !fits_gemm(swapped.problem, call.element) || !swapped.input({}).suits_tma())
    return std::nullopt;
  return rewritten_call{conv_rewrite::swap_ab, swapped,
                        weight_chunk_bytes(swapped.problem, call.element) + partials * call.element.sum_size()};
}

/// Of split_n. It keeps the second half aligned.
inline std::int64_t first_half_of(std::int64_t channels) { return divide_up(channels, 32) * 16; }

/// Of the weights of so many output channels, whatever their slack.
inline std::int64_t half_bytes(conv_problem problem, std::int64_t channels, const gemm_element& element) {
  problem.out_channels = channels;
  return (weight_chunk_count(problem, element) + fragment_columns) * chunk_bytes;
}

inline std::optional<rewritten_call> split_n(const conv_call& call) {
  const conv_problem& problem = call.problem;
  const std::int64_t half = first_half_of(problem.out_channels);
  if (call.w.packed != nullptr || problem.groups != 1 || half >= problem.out_channels || problem.in_channels == 1 ||
      !fits_gemm(problem, call.element)) {
    return std::nullopt;
  }
  rewritten_call result{conv_rewrite::split_n, call, half_bytes(problem, half, call.element)};
  if (result.workspace_bytes >= call.budget_bytes()) return std::nullopt;
  result.call.w.packed = &packed_later;
  const chunk_source x = call.input({});
  const chunk_copy copy(x, problem.input_shape(), call.element);
  result.copies_input = x.piece_bytes != chunk_bytes && copy.fits(call.budget_bytes() - result.workspace_bytes - 1);
  if (result.copies_input) {
    result.workspace_bytes += copy.bytes;
    result.call.x = as_tensor<void>(copy.layout, call.element.size);
    result.call.problem.in_channels = copy.layout.group_stride / call.element.size;  // the weights have the same zeros
  }
  return result;
}

/// Whether the input is large enough to repay a filter rewrite, and leaves room for another copy of the weights.
inline bool repays_filter_rewrite(const conv_problem& problem) {
  const std::int64_t inputs = element_count(problem.input_shape());
  return is_ordinary_with_one_group(problem) && inputs >= gpu_tuning::conv_least_rewritten_input &&
         problem.weight_count() <= inputs / gpu_tuning::conv_input_per_weight;
}

/// The tiles are usually few, and only the sm_90a kernel can split their K.
inline bool repays_swap_ab(const conv_problem& problem, const gpu_caps& caps) {
  const conv_problem swapped = swapped_form(problem);
  return caps.has_tma() && problem.weight_count() >= gpu_tuning::conv_least_swapped_weights &&
         swapped.out_channels <=
             lesser(problem.out_channels, swapped.in_channels) / gpu_tuning::conv_channels_per_swapped_position;
}

inline bool needs_split_n(const conv_call& call) {
  const conv_problem& problem = call.problem;
  if (2 * problem.weight_count() <= problem.workspace() || takes_im2col(call)) return false;
  const chunk_source x = call.input({});
  const std::int64_t copied =
      x.piece_bytes != chunk_bytes ? chunk_copy(x, problem.input_shape(), call.element).bytes : 0;
  return half_bytes(problem, problem.out_channels, call.element) + copied >= call.budget_bytes();
}

inline rewritten_call best_rewrite(const conv_call& call, const gpu_caps& caps) {
  std::optional<rewritten_call> best;
  if (repays_filter_rewrite(call.problem) && !takes_im2col(call)) {
    best = rewrite_filter(call, true);
    const std::int64_t most_bytes =
        element_count(call.problem.input_shape()) * call.element.size / gpu_tuning::conv_input_per_partial;
    if (!best || element_count(best->call.problem.output_shape()) * call.element.sum_size() > most_bytes)
      best = rewrite_filter(call, false);
  }
  if (!best && repays_swap_ab(call.problem, caps)) best = swap_ab(call);
  if (!best && needs_split_n(call)) best = split_n(call);
  return best.value_or(rewritten_call{conv_rewrite::none, call});
}

}  // namespace tenweld::inline v1::detail
