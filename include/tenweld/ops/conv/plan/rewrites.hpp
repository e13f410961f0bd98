// Rewrites of a convolution into others that the kernels run faster, or in less memory.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenweld/ops/conv/plan/cost.hpp"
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
  /// Strides that are too long for phase groups, and few channels, suit a plain GEMM. An ordinary convolution first
  /// writes its im2col rows to memory. A transposed one multiplies each pixel by all taps, and then adds up the
  /// partials that overlap. Both go piece by piece if the workspace is too small.
  im2col,
  col2im,
};

/// A rewrite, and the call that is left for the kernels. Its operands may be in memory that is not yet allocated.
struct rewritten_call {
  conv_rewrite rewrite;
  conv_call call;
  std::int64_t workspace_bytes = 0;  ///< of the rewrite itself
  filter_rewrite filter{};           ///< for the first two
  bool copies_input = false;         ///< for split_n
  std::vector<conv_piece> pieces{};  ///< for the last two, whose `call` is not rewritten
  double cycles = 0;                 ///< of the rewrite itself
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

/// The output of a convolution that stores bare sums.
inline conv_output partial_output(const gemm_element& element, bool channels_inner) {
  return {.channels_inner = channels_inner, .vec_length = chunk_bytes / element.sum_size(), .has_vecs = true};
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

inline std::optional<rewritten_call> rewrite_filter(const conv_call& call, const gpu_caps& caps, bool splits) {
  if (!is_ordinary_with_one_group(call.problem)) return std::nullopt;
  filter_rewrite form = with_space_to_depth(call.problem, call.x, call.element);
  if (splits) form.split_filter(fragment_columns);
  const std::int64_t partials = splits ? element_count(form.problem.output_shape()) : 0;
  if ((splits ? form.segments : form.joined) == 1 || partials > max_conv_piece) return std::nullopt;
  const std::int64_t weights = call.keeps_weights ? 0 : call.problem.weight_count() * call.element.size;
  const std::int64_t bytes = weights + partials * call.element.sum_size();
  form.problem.set_workspace((call.budget_bytes() - bytes) / call.element.size);
  return rewritten_call{splits ? conv_rewrite::split_filter : conv_rewrite::space_to_depth,
                        {form.problem, call.element, form.input(call.x), row_major_weights<void>(form.problem, nullptr),
                         splits ? partial_output(call.element, call.output.channels_inner) : call.output,
                         call.keeps_weights, call.activates_input},
                        bytes,
                        form,
                        false,
                        {},
                        repacking_cycles(weights, caps) + reducing_cycles(bytes - weights, caps)};
}

inline std::optional<rewritten_call> swap_ab(const conv_call& call, const gpu_caps& caps) {
  const conv_problem& problem = call.problem;
  conv_weights<void> w = call.w;
  bool fits = is_ordinary_with_one_group(problem) && call.element.size < 8 && !call.activates_input &&
              problem.positions() < problem.out_channels;
  for (const conv_axis& axis : problem.axes) fits = fits && axis.out * axis.stride <= max_conv_piece;
  if (!fits || !merge_taps_into_channels(problem, w) || w.in_stride != 1) return std::nullopt;
  conv_call swapped{
      swapped_form(problem), call.element, as_pixels(w), {}, partial_output(call.element, false), true, false, false};
  const std::int64_t partials = element_count(swapped.problem.output_shape());
  if (partials > max_conv_piece || !fits_gemm(swapped.problem, call.element) || !swapped.input({}).suits_tma())
    return std::nullopt;
  const std::int64_t row_bytes = weight_chunk_bytes(swapped.problem, call.element);
  const std::int64_t sums = partials * call.element.sum_size();
  swapped.problem.set_workspace((call.budget_bytes() - row_bytes - sums) / call.element.size);
  return rewritten_call{.rewrite = conv_rewrite::swap_ab,
                        .call = swapped,
                        .workspace_bytes = row_bytes + sums,
                        .cycles = pass_cycles(row_bytes, conv_rates::im2col_bytes, caps) + reducing_cycles(sums, caps)};
}

/// Of split_n. It keeps the second half aligned.
inline std::int64_t first_half_of(std::int64_t channels) { return divide_up(channels, 32) * 16; }

/// Of the weights of so many output channels, whatever their slack.
inline std::int64_t half_bytes(conv_problem problem, std::int64_t channels, const gemm_element& element) {
  problem.out_channels = channels;
  return (weight_chunk_count(problem, element) + fragment_columns) * chunk_bytes;
}

inline std::optional<rewritten_call> split_n(const conv_call& call, const gpu_caps& caps) {
  const conv_problem& problem = call.problem;
  const std::int64_t half = first_half_of(problem.out_channels);
  if (call.keeps_weights || call.activates_input || 2 * problem.weight_count() <= problem.workspace() ||
      problem.groups != 1 || half >= problem.out_channels || problem.in_channels == 1 ||
      !fits_gemm(problem, call.element)) {
    return std::nullopt;
  }
  rewritten_call result{conv_rewrite::split_n, call, half_bytes(problem, half, call.element)};
  if (result.workspace_bytes >= call.budget_bytes()) return std::nullopt;
  result.call.keeps_weights = true;
  result.call.takes_any_kernel = false;
  result.cycles = 2 * repacking_cycles(result.workspace_bytes, caps);
  const chunk_source x = call.input({});
  const chunk_copy copy(x, problem.input_shape(), call.element);
  result.copies_input = x.piece_bytes != chunk_bytes && copy.fits(call.budget_bytes() - result.workspace_bytes - 1);
  if (result.copies_input) {
    result.workspace_bytes += copy.bytes;
    result.cycles += repacking_cycles(copy.bytes, caps);
    result.call.x = as_tensor<void>(copy.layout, call.element.size);
    result.call.problem.in_channels = copy.layout.group_stride / call.element.size;  // the weights have the same zeros
  }
  result.call.problem.set_workspace((call.budget_bytes() - result.workspace_bytes) / call.element.size);
  return result;
}

/// The GEMM of a piece under the rewrite `im2col` or `col2im`, and the tensor between that and the rewrite's kernel.
struct unrolled_piece {
  conv_call call;
  conv_piece piece;
  std::int64_t bytes;

  unrolled_piece(const conv_call& whole, const conv_piece& outer) : call(whole), piece(outer) {
    conv_problem& problem = piece.problem;
    const gemm_element& element = call.element;
    const std::int64_t taps = problem.taps();
    const bool is_col2im = std::exchange(problem.transposed, false);
    for (conv_axis& axis : problem.axes) axis = is_col2im ? conv_axis{axis.in, axis.in} : conv_axis{axis.out, axis.out};
    for (std::int64_t& start : is_col2im ? piece.out_start : piece.in_start) start = 0;
    if (is_col2im) {
      problem.out_channels *= taps;
      bytes = element_count(problem.output_shape()) * element.sum_size();
      // Neighbouring results of a long stride have neighbouring taps.
      call.output = partial_output(element, call.output.channels_inner || outer.problem.axes[0].stride > 4);
      call.output.has_vecs = call.output.channels_inner || problem.axes[0].out % call.output.vec_length == 0;
    } else {
      problem.in_channels = element.chunks_of(problem.in_channels * taps) * element.chunk_length();
      const chunk_copy rows({nullptr, {}, 0, static_cast<int>(problem.in_channels), 0}, problem.input_shape(), element);
      bytes = rows.bytes;
      call.x = as_tensor<void>(rows.layout, element.size);
    }
    call.takes_any_kernel = false;
    problem.set_workspace((whole.budget_bytes() - bytes) / element.size);
    call.problem = problem;
  }
};

inline std::optional<rewritten_call> unroll(const conv_call& call, const gpu_caps& caps) {
  constexpr std::int64_t most_pieces = 256;
  const conv_problem& problem = call.problem;
  conv_weights<void> w = call.w;
  const std::int64_t columns = problem.taps() * (problem.transposed ? problem.out_channels : problem.in_channels);
  if (call.activates_input || columns > max_conv_span ||
      static_cast<double>(problem.positions()) * static_cast<double>(columns * problem.groups) > 0x1p40 ||
      (problem.transposed ? problem.taps() == 1 : problem.groups != 1 || !merge_taps_into_channels(problem, w))) {
    return std::nullopt;
  }
  const std::int64_t weights =
      call.keeps_weights ? 0 : weight_chunk_bytes(unrolled_piece(call, {problem}).call.problem, call.element);
  const std::int64_t room = lesser(call.budget_bytes() - weights - call.element.size, max_conv_piece);
  const std::int64_t outputs = element_count(problem.output_shape());
  for (std::int64_t count = 1; room > 0 && count <= lesser(most_pieces, outputs); count *= 2) {
    if (unrolled_piece(call, {problem}).bytes / count > room) continue;
    rewritten_call result{problem.transposed ? conv_rewrite::col2im : conv_rewrite::im2col, call};
    bool has_inputs = true;
    // A cut may fall a little off the middle.
    for_each_conv_piece(
        {problem}, lesser(divide_up(outputs + outputs / 8, count), max_conv_piece), [&](const conv_piece& piece) {
          const std::int64_t bytes = unrolled_piece(call, piece).bytes;
          const std::int64_t results = element_count(piece.problem.output_shape());
          has_inputs = has_inputs && bytes != 0;
          result.pieces.push_back(piece);
          result.workspace_bytes = greater(result.workspace_bytes, bytes);
          result.cycles += problem.transposed ? pass_cycles(bytes + 8 * results, conv_rates::overlapped_bytes, caps)
                                              : pass_cycles(bytes, conv_rates::im2col_bytes, caps);
        });
    if (has_inputs && result.workspace_bytes <= room) return result;
  }
  return std::nullopt;
}

inline std::optional<rewritten_call> rewritten(const conv_call& call, const gpu_caps& caps, conv_rewrite rewrite) {
  using enum conv_rewrite;
  if (rewrite == none) return rewritten_call{none, call};
  if (rewrite == swap_ab) return detail::swap_ab(call, caps);
  if (rewrite == split_n) return detail::split_n(call, caps);
  if (rewrite == space_to_depth || rewrite == split_filter) return rewrite_filter(call, caps, rewrite == split_filter);
  return call.problem.transposed == (rewrite == col2im) ? unroll(call, caps) : std::nullopt;
}

}  // namespace tenweld::inline v1::detail
