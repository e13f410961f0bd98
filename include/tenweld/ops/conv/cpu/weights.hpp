// The weights in the order that the kernel reads them: [group][block of output channels][pass][panel][depth][column].
// A pass is one run of phases on each axis. Its depth is the input channels times its taps, and its columns are its
// phases times the block's channels. Nothing here depends on the batch, the lengths or the padding.
#pragma once

#include <cstdint>
#include <vector>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/gemm/cpu/microkernel.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

struct pass {
  per_position_axis<phase_run> runs;
  counts phases;
  counts taps;

  /// Calls `visit(tap)` for each tap of its first phase, in the order of a panel's rows.
  template <class Visit>
  void for_each_tap(const stepped_axes& axes, const Visit& visit) const {
    for_each_index(taps, [&](counts tap) {
      for (int i = 0; i < spatial_axes; ++i) tap[i] = runs[i].first_tap + tap[i] * axes[i].phase_period;
      visit(tap);
    });
  }
};

/// Some blocks of output channels of some groups. If there are several groups, it has all of their blocks.
struct channel_range {
  interval groups;
  interval blocks;
};

inline bool is_depthwise(const conv_problem& problem) {
  return problem.groups > 1 && problem.in_channels == 1 && problem.out_channels == 1;
}

template <class S>
struct weight_layout {
  lanes_along form;
  microkernel<S> multiply;
  // With lanes along both, the problem's groups stand as the output channels of one group.
  std::int64_t groups;
  std::int64_t in_channels;
  std::int64_t out_channels;
  std::int64_t block_channels;
  bool joins_innermost_phases;
  bool slides;  ///< depthwise, and neighbouring taps read what neighbouring steps do
  std::vector<pass> passes;

  /// With `group_bytes` above 0 the lanes run along the groups, and a block has so many bytes of them.
  weight_layout(const conv_problem& problem, const stepped_axes& axes, std::int64_t group_bytes = 0)
      : form(group_bytes != 0 ? lanes_along::both : form_for(problem, axes[0])),
        multiply(form),
        groups(group_bytes != 0 ? 1 : problem.groups),
        in_channels(problem.in_channels),
        out_channels(group_bytes != 0 ? problem.groups : problem.out_channels),
        block_channels(lesser(out_channels, (group_bytes != 0 ? group_bytes : cpu_tuning::channel_block_bytes) /
                                                std::int64_t{sizeof(S)})),
        joins_innermost_phases(form == lanes_along::patch || (group_bytes == 0 && is_narrow(out_channels))),
        slides(group_bytes != 0 && axes[0].in_stride == 1 && axes[0].dilation == 1) {
    pass first{};
    add_passes(axes, first, position_axes - 1);
  }

  /// Makes the blocks narrower until one fits, but no narrower than a register.
  void fit_block_in(std::int64_t bytes) {
    while (form != lanes_along::patch && block_size(block_channels) * std::int64_t{sizeof(S)} > bytes &&
           block_channels > multiply.padded(1)) {
      block_channels = multiply.padded(block_channels / 2);
    }
  }

  /// Of each panel but the last.
  [[nodiscard]] std::int64_t panel_width(std::int64_t columns) const {
    return slides ? multiply.padded(1) : multiply.panel_width(columns);
  }

  [[nodiscard]] std::int64_t blocks() const { return divide_up(out_channels, block_channels); }
  [[nodiscard]] interval channels_of(std::int64_t block) const { return piece_of(out_channels, block_channels, block); }
  [[nodiscard]] std::int64_t depth_of(const pass& p) const { return in_channels * product(p.taps); }

  /// Of all passes.
  [[nodiscard]] std::int64_t depth() const {
    std::int64_t rows = 0;
    for (const pass& p : passes) rows += depth_of(p);
    return rows;
  }

  [[nodiscard]] std::int64_t block_size(std::int64_t channels) const {
    std::int64_t size = 0;
    for (const pass& p : passes) size += depth_of(p) * multiply.padded(product(p.phases) * channels);
    return size;
  }
  [[nodiscard]] std::int64_t size_of(interval some_blocks) const {
    return (some_blocks.size() - 1) * block_size(block_channels) + block_size(channels_of(some_blocks.end - 1).size());
  }

 private:
  static bool is_narrow(std::int64_t channels) {
    return channels * std::int64_t{sizeof(S)} < cpu_tuning::channel_block_bytes;
  }

  /// The lanes run along the output channels if those fill them well.
  static lanes_along form_for(const conv_problem& problem, const stepped_axis& innermost) {
    if (!is_narrow(problem.out_channels)) return lanes_along::columns;
    const std::int64_t lanes = simd::vector_bytes() / std::int64_t{sizeof(S)};
    const std::int64_t columns = problem.out_channels * innermost.run_from(0, true).phases;
    const bool fills_lanes = 4 * columns >= 3 * divide_up(columns, lanes) * lanes;
    const bool planes_are_costly = innermost.in_stride > 1;  // each is picked from every few inputs
    return problem.out_channels >= lanes && (fills_lanes || planes_are_costly) ? lanes_along::columns
                                                                               : lanes_along::patch;
  }

  void add_passes(const stepped_axes& axes, pass& next, int axis) {
    if (axis < 0) return passes.push_back(next);
    const bool joins = axis == 0 ? joins_innermost_phases : form == lanes_along::patch;
    for (std::int64_t tap = 0; tap < axes[axis].live_phases(); tap += next.phases[axis]) {
      next.runs[axis] = axes[axis].run_from(tap, joins);
      next.phases[axis] = next.runs[axis].phases;
      next.taps[axis] = next.runs[axis].taps;
      add_passes(axes, next, axis - 1);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
