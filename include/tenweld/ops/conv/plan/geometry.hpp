// From the caller's shapes and options to a conv_problem. Everything here throws shape_error that names the argument.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/shapes.hpp"
#include "tenweld/ops/conv/options.hpp"
#include "tenweld/ops/conv/plan/problem.hpp"

namespace tenweld::inline v1::detail {

/// conv_options without its template argument. It borrows from them.
struct conv_settings {
  int_list stride;
  int_list pad_begin;
  int_list pad_end;
  int_list output_padding;
  int_list dilation;
  int_list output_size;  ///< empty if none is given
  padding_rule rule;
  std::int64_t groups;
  conv_layout layout;
  gemm_precision precision;

  template <int Dims>
  conv_settings(const conv_options<Dims>& options)
      : stride(options.stride.values),
        pad_begin(options.padding.amounts.begin.values),
        pad_end(options.padding.amounts.end.values),
        output_padding(options.output_padding.values),
        dilation(options.dilation.values),
        output_size(options.output_size.each.values.data(), options.output_size.given ? Dims : 0),
        rule(options.padding.rule),
        groups(options.groups),
        layout(options.layout),
        precision(options.precision) {}

  [[nodiscard]] int dims() const { return stride.size(); }
};

/// Where a conv_problem's axis stands among the `rank` axes of the caller's input or output, or -1 if it has none.
inline int callers_axis(int axis, int rank, conv_layout layout) {
  if (axis == batch_axis) return 0;
  if (axis == channel_axis) return layout == channels_first ? 1 : rank - 1;
  return axis >= rank - 2 ? -1 : rank - 1 - axis - (layout == channels_last ? 1 : 0);
}

/// Writes the shape of the output in the caller's layout.
inline void write_output_shape(const conv_problem& problem, conv_layout layout, std::int64_t* shape, int rank) {
  const shape_t<conv_rank> extents = problem.output_shape();
  for (int axis = 0; axis < conv_rank; ++axis) {
    if (const int own = callers_axis(axis, rank, layout); own >= 0) shape[own] = extents.rbegin()[axis];
  }
}

inline void check_within(const char* op, const char* name, int_list values, std::int64_t least) {
  for (const std::int64_t value : values) {
    if (value >= least && value <= max_conv_span) continue;
    fail<shape_error>(op, name, " is ", values, "; each must be from ", least, " to ", max_conv_span);
  }
}

/// All that the weights decide: everything but the batch, the lengths and the padding.
inline conv_problem plan_kernel(const char* op, int_list w_shape, const conv_settings& settings, bool transposed) {
  check_shape(op, w_shape);
  check_within(op, "stride", settings.stride, 1);
  check_within(op, "dilation", settings.dilation, 1);
  check_within(op, "padding", settings.pad_begin, transposed ? -max_conv_span : 0);
  check_within(op, "padding", settings.pad_end, transposed ? -max_conv_span : 0);
  if (settings.groups < 1 || w_shape[0] % settings.groups != 0) {
    fail<shape_error>(op, "groups is ", settings.groups, "; it must be a positive divisor of ", w_shape[0],
                      ", the first extent of w ", w_shape);
  }
  if (std::int64_t channels = 0; __builtin_mul_overflow(settings.groups, w_shape[1], &channels)) {
    fail<shape_error>(op, "groups is ", settings.groups, ", which gives w ", w_shape, " too many channels; use fewer");
  }
  conv_problem problem;
  problem.tf32 = settings.precision != exact;
  problem.fast = settings.precision == fast;
  problem.groups = settings.groups;
  problem.in_channels = w_shape[0] / settings.groups;
  problem.out_channels = w_shape[1];
  for (int i = 0; i < settings.dims(); ++i) {
    conv_axis& axis = problem.axes[settings.dims() - 1 - i];
    axis.kernel = w_shape[2 + i];
    axis.stride = settings.stride[i];
    axis.dilation = settings.dilation[i];
    if (const std::int64_t most = (max_conv_span - 1) / axis.dilation + 1; axis.kernel < 1 || axis.kernel > most) {
      fail<shape_error>(op, "w is ", w_shape, "; at dilation ", axis.dilation, " its extent on axis ", 2 + i,
                        " must be from 1 to ", most);
    }
    const std::int64_t limit = greater(axis.stride, axis.dilation);
    if (settings.output_padding[i] < 0 || settings.output_padding[i] >= limit) {
      fail<shape_error>(op, "output_padding is ", settings.output_padding, "; on spatial axis ", i,
                        " it must be from 0 to ", limit - 1, ", below the larger of stride and dilation");
    }
    if (settings.output_padding[i] != 0 && (settings.rule != valid || settings.output_size.size() != 0)) {
      fail<shape_error>(op, "output_padding is ", settings.output_padding, ", but ",
                        settings.rule != valid ? "`same` padding" : "output_size",
                        " already fixes the size; leave it 0, and ask for a size with output_size");
    }
  }
  return transposed ? problem : problem.adjoint();
}

/// The padding at the start that `same` or `same_lower` gives sides of these lengths.
inline std::int64_t same_padding(const conv_axis& axis, std::int64_t short_side, std::int64_t long_side,
                                 padding_rule rule) {
  const auto total = greater<std::int64_t>((short_side - 1) * axis.stride + axis.dilated_kernel() - long_side, 0);
  return rule == same ? total / 2 : total - total / 2;
}

/// Sets `out` and `pad` of spatial axis `i`, counted from the outermost.
inline void size_transposed_axis(const char* op, conv_axis& axis, const conv_settings& settings, int i) {
  if (axis.in > (std::int64_t{1} << 62) / axis.stride) {
    fail<shape_error>(op, "stride ", axis.stride, " stretches length ", axis.in, " past 2^62; use a smaller one");
  }
  const bool is_same = settings.rule != valid;
  const std::int64_t full = (axis.in - 1) * axis.stride + axis.dilated_kernel();
  const std::int64_t cropped = full - settings.pad_begin[i] - settings.pad_end[i];
  axis.out = is_same ? axis.in * axis.stride : cropped + settings.output_padding[i];
  if (settings.output_size.size() != 0) {
    const auto least = greater<std::int64_t>(is_same ? axis.out - axis.stride + 1 : cropped, 1);
    const std::int64_t most = is_same ? axis.out : cropped + greater(axis.stride, axis.dilation) - 1;
    axis.out = least <= most ? settings.output_size[i] : most;
    if (least <= most && (axis.out < least || axis.out > most)) {
      fail<shape_error>(op, "output_size is ", settings.output_size, "; on spatial axis ", i, ", length ", axis.in,
                        " can reach only ", least, " to ", most, " with this kernel, stride and padding");
    }
  }
  if (axis.out < 1) {
    fail<shape_error>(op, "padding ", settings.pad_begin[i], " and ", settings.pad_end[i], " leaves spatial axis ", i,
                      " with length ", axis.out, "; the two may add up to at most ", full - cropped + axis.out - 1);
  }
  axis.pad = is_same ? same_padding(axis, axis.in, axis.out, settings.rule) : settings.pad_begin[i];
}

/// The options of a transposed convolution lead back to the length of its input.
inline void size_ordinary_axis(const char* op, conv_axis& axis, const conv_settings& settings, int i) {
  if (settings.output_size.size() != 0 && settings.output_size[i] != axis.in) {
    fail<shape_error>(op, "output_size is ", settings.output_size, ", but it names the size of a transposed ",
                      "convolution's result, here x, whose spatial axis ", i, " has length ", axis.in,
                      "; leave it out");
  }
  if (settings.rule != valid) {
    axis.out = (axis.in - 1) / axis.stride + 1;
    axis.pad = same_padding(axis, axis.out, axis.in, settings.rule);
    return;
  }
  const std::int64_t least =
      axis.dilated_kernel() + settings.output_padding[i] - settings.pad_begin[i] - settings.pad_end[i];
  if (axis.in < least) {
    fail<shape_error>(op, "spatial axis ", i, " of x has length ", axis.in, ", and this kernel, dilation and padding ",
                      "need at least ", least, "; add padding");
  }
  axis.out = (axis.in - least) / axis.stride + 1;
  axis.pad = settings.pad_begin[i];
}

inline conv_problem plan_conv(const char* op, int_list x_shape, int_list w_shape, const conv_settings& settings,
                              bool transposed) {
  conv_problem problem = plan_kernel(op, w_shape, settings, transposed);
  check_shape(op, x_shape, 2);
  const int rank = x_shape.size();
  const int channels_at = callers_axis(channel_axis, rank, settings.layout);
  if (x_shape[channels_at] != problem.groups * problem.in_channels) {
    fail<shape_error>(op, "x ", x_shape, " has ", x_shape[channels_at], " channels on axis ", channels_at, ", but w ",
                      w_shape, " with groups ", problem.groups, " takes ", problem.groups * problem.in_channels,
                      "; w is ", transposed ? "[in, out / groups" : "[out, in / groups",
                      ", kernel...], and x follows `layout`");
  }
  problem.batch = x_shape[0];
  for (int i = 0; i < settings.dims(); ++i) {
    const int inward = settings.dims() - 1 - i;
    conv_axis& axis = problem.axes[inward];
    axis.in = x_shape[callers_axis(inward, rank, settings.layout)];
    axis.out = 0;
    if (axis.in != 0) (transposed ? size_transposed_axis : size_ordinary_axis)(op, axis, settings, i);
  }
  check_shape(op, problem.output_shape(), 2);
  return problem;
}

}  // namespace tenweld::inline v1::detail
