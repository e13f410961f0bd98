// The weights in the order that the kernel reads them: [group][block of output channels][pass][panel][depth][column].
// A pass is one run of phases on each axis. Its depth is the input channels times its taps, and its columns are its
// phases times the block's channels. Nothing here depends on the batch, the lengths or the padding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tenweld/cpu/conv/products.hpp"
#include "tenweld/cpu/conv/rearrange.hpp"
#include "tenweld/cpu/conv/steps.hpp"
#include "tenweld/cpu/thread_pool.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

struct pass {
  per_position_axis<phase_run> runs;
  counts phases;
  counts taps;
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
  multiplier<S> multiply;
  // With lanes along both, the problem's groups stand as the output channels of one group.
  std::int64_t groups;
  std::int64_t in_channels;
  std::int64_t out_channels;
  std::int64_t block_channels;
  bool joins_innermost_phases;
  std::vector<pass> passes;

  weight_layout(const conv_problem& problem, const stepped_axes& axes, bool lanes_along_groups)
      : form(lanes_along_groups ? lanes_along::both : form_for(problem, axes[0])),
        multiply(form),
        groups(lanes_along_groups ? 1 : problem.groups),
        in_channels(problem.in_channels),
        out_channels(lanes_along_groups ? problem.groups : problem.out_channels),
        block_channels(lesser(
            out_channels, (lanes_along_groups ? cpu_tuning::depthwise_block_bytes : cpu_tuning::channel_block_bytes) /
                              std::int64_t{sizeof(S)})),
        joins_innermost_phases(form == lanes_along::patch || (!lanes_along_groups && is_narrow(out_channels))) {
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

/// Writes the weights of a channel_range as a weight_layout has them.
template <class T>
class weight_packer {
 public:
  using sum = compute_t<T>;

  weight_packer(const weight_layout<sum>& layout, const stepped_axes& axes, const conv_weights<T>& w)
      : layout_(layout), w_(w), out_stride_(layout.form == lanes_along::both ? w.group_stride : w.out_stride) {
    offsets_.reserve(static_cast<std::size_t>(offset_count(layout)));
    for (const pass& p : layout.passes) {
      for_each_index(p.phases, [&](const counts& phase) {
        std::int64_t offset = 0;
        for (int i = 0; i < spatial_axes; ++i) offset += (p.runs[i].first_tap + phase[i]) * w.tap_strides[i];
        offsets_.push_back(offset);
      });
      for_each_index(p.taps, [&](const counts& tap) {
        std::int64_t offset = 0;
        for (int i = 0; i < spatial_axes; ++i) offset += tap[i] * axes[i].phase_period * w.tap_strides[i];
        offsets_.push_back(offset);
      });
    }
  }

  static std::int64_t offset_count(const weight_layout<sum>& layout) {
    std::int64_t count = 0;
    for (const pass& p : layout.passes) count += product(p.phases) + product(p.taps);
    return count;
  }

  void pack(const cpu& device, const channel_range& range, sum* packed) const {
    const std::int64_t block_size = layout_.block_size(layout_.block_channels);
    const std::int64_t group_size = layout_.size_of(range.blocks);
    const bool has_one_phase = layout_.passes.size() == 1 && product(layout_.passes[0].phases) == 1;
    const bool copies_boxes = has_one_phase && layout_.form == lanes_along::columns;
    const std::int64_t piece_length =
        copies_boxes ? cpu_tuning::channels_copied_together : cpu_tuning::channels_packed_together;
    const std::int64_t pieces = divide_up(layout_.in_channels, piece_length);
    const std::int64_t picoseconds = block_size / pieces * cpu_tuning::picoseconds_per_packed_weight;
    const auto pack_pieces = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t block = i / pieces % range.blocks.size();
        const std::int64_t group = i / pieces / range.blocks.size();
        const interval outputs = layout_.channels_of(range.blocks.begin + block);
        const interval inputs = piece_of(layout_.in_channels, piece_length, i % pieces);
        const T* source = w_.data + (range.groups.begin + group) * w_.group_stride + outputs.begin * out_stride_;
        sum* target = packed + group * group_size + block * block_size;
        copies_boxes ? copy_block(source, outputs.size(), inputs, target)
                     : pack_block(source, outputs.size(), inputs, target);
      }
    };
    parallel_for(device, range.groups.size() * range.blocks.size() * pieces, picoseconds, 1, pack_pieces);
  }

 private:
  /// With one phase, a panel is a box of the weights.
  void copy_block(const T* source, std::int64_t channels, interval inputs, sum* target) const {
    const pass& only = layout_.passes[0];
    const std::int64_t width = layout_.multiply.panel_width(channels);
    for (std::int64_t first = 0; first < channels; first += width) {
      const std::int64_t count = lesser(width, channels - first);
      std::int64_t pitch = layout_.multiply.padded(count);
      const std::int64_t channel_size = product(only.taps) * pitch;
      sum* rows = target + first * layout_.depth_of(only) + inputs.begin * channel_size;
      if (count != pitch) std::memset(rows, 0, static_cast<std::size_t>(inputs.size() * channel_size) * sizeof(sum));
      box_copy copy(rows, sizeof(sum), source + first * out_stride_ + inputs.begin * w_.in_stride, sizeof(T));
      for (int i = 0; i < spatial_axes; pitch *= only.taps[i++]) copy.axis(only.taps[i], pitch, w_.tap_strides[i]);
      copy.axis(inputs.size(), channel_size, w_.in_stride).axis(count, 1, out_stride_).run(&convert<sum, T>);
    }
  }

  void pack_block(const T* source, std::int64_t channels, interval inputs, sum* target) const {
    const std::int64_t* phase_offsets = offsets_.data();
    for (const pass& p : layout_.passes) {
      const std::int64_t* tap_offsets = phase_offsets + product(p.phases);
      const std::int64_t taps = product(p.taps);
      const std::int64_t columns = product(p.phases) * channels;
      const std::int64_t width = layout_.multiply.panel_width(columns);
      for (std::int64_t first = 0; first < columns; first += width) {
        const std::int64_t count = lesser(width, columns - first);
        const std::int64_t pitch = layout_.multiply.padded(count);
        std::int64_t column_offsets[most_vectors * line_bytes / sizeof(float)];
        for (std::int64_t i = 0, phase = first / channels, channel = first % channels; i < count; ++i) {
          column_offsets[i] = phase_offsets[phase] + channel * out_stride_;
          if (++channel < channels) continue;
          channel = 0;
          ++phase;
        }
        for (std::int64_t in = inputs.begin; in < inputs.end; ++in) {
          for (std::int64_t tap = 0; tap < taps; ++tap) {
            const T* from = source + in * w_.in_stride + tap_offsets[tap];
            sum* row = target + (in * taps + tap) * pitch;
            for (std::int64_t i = 0; i < count; ++i) row[i] = static_cast<sum>(from[column_offsets[i]]);
            for (std::int64_t i = count; i < pitch; ++i) row[i] = 0;
          }
        }
        target += layout_.depth_of(p) * pitch;
      }
      phase_offsets = tap_offsets + taps;
    }
  }

  const weight_layout<sum>& layout_;
  conv_weights<T> w_;
  std::int64_t out_stride_;
  std::vector<std::int64_t> offsets_;  // for each pass: those of its phases, then those of its taps
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
