// Puts plain weights into the order that the kernel reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/gemm/cpu/packing.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"
#include "tenweld/ops/conv/cpu/weights.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// Writes the weights of a channel_range as a weight_layout has them.
template <class T>
class weight_packer {
 public:
  using sum = compute_t<T>;

  weight_packer(const weight_layout<sum>& layout, const stepped_axes& axes, const conv_weights<T>& w)
      : layout_(layout),
        w_(w),
        out_stride_(layout.form == lanes_along::both ? w.group_stride : w.out_stride),
        kernel_{axes[0].kernel, axes[1].kernel, axes[2].kernel},
        staged_size_(layout.block_channels * kernel_[0] * kernel_[1] * kernel_[2]),
        stages_(layout.block_channels >= cpu_tuning::fewest_staged_channels && staged_size_ <= stage_size) {
    std::int64_t tap_strides[spatial_axes];
    std::int64_t pitch = layout.block_channels;
    for (int i = 0; i < spatial_axes; pitch *= kernel_[i++]) {
      tap_strides[i] = stages_ ? pitch : w.tap_strides[i];
    }
    offsets_.reserve(static_cast<std::size_t>(offset_count(layout)));
    for (const pass& p : layout.passes) {
      for_each_index(p.phases, [&](const counts& phase) {
        std::int64_t offset = 0;
        for (int i = 0; i < spatial_axes; ++i) offset += (p.runs[i].first_tap + phase[i]) * tap_strides[i];
        offsets_.push_back(offset);
      });
      for_each_index(p.taps, [&](const counts& tap) {
        std::int64_t offset = 0;
        for (int i = 0; i < spatial_axes; ++i) offset += tap[i] * axes[i].phase_period * tap_strides[i];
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
        if (copies_boxes) {
          copy_block(source, outputs.size(), inputs, target);
        } else if (stages_) {
          stage_block(source, outputs.size(), inputs, target);
        } else {
          pack_block(source, outputs.size(), inputs, target);
        }
      }
    };
    parallel_for(device, range.groups.size() * range.blocks.size() * pieces, picoseconds, 1, pack_pieces);
  }

 private:
  static constexpr std::int64_t stage_size = cpu_tuning::staged_weight_bytes / std::int64_t{sizeof(sum)};

  struct panel {
    sum* data;
    std::int64_t pitch;
    std::int64_t columns;
    std::int64_t taps;
    std::int64_t first_phase;
    std::int64_t first_channel;
    const std::int64_t* phase_offsets;
    const std::int64_t* tap_offsets;

    [[nodiscard]] sum* row(std::int64_t in, std::int64_t tap) const { return data + (in * taps + tap) * pitch; }
  };

  /// With one phase, a panel is a box of the weights.
  void copy_block(const T* source, std::int64_t channels, interval inputs, sum* target) const {
    const pass& only = layout_.passes[0];
    const std::int64_t width = layout_.panel_width(channels);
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

  /// Transposes a few input channels to [tap][output channel], whose rows are then pieces of the panels' rows.
  void stage_block(const T* source, std::int64_t channels, interval inputs, sum* target) const {
    alignas(line_bytes) sum stage[stage_size];
    const std::int64_t batch = stage_size / staged_size_;
    for (std::int64_t first_in = inputs.begin; first_in < inputs.end; first_in += batch) {
      const interval some{first_in, lesser(first_in + batch, inputs.end)};
      box_copy copy(stage, sizeof(sum), source + first_in * w_.in_stride, sizeof(T));
      std::int64_t pitch = layout_.block_channels;
      for (int i = 0; i < spatial_axes; pitch *= kernel_[i++]) copy.axis(kernel_[i], pitch, w_.tap_strides[i]);
      copy.axis(some.size(), staged_size_, w_.in_stride).axis(channels, 1, out_stride_).run(&convert<sum, T>);
      for_each_panel(channels, target, [&](const panel& own) {
        for (std::int64_t in = some.begin; in < some.end; ++in) {
          for (std::int64_t tap = 0; tap < own.taps; ++tap) {
            const sum* from = stage + (in - first_in) * staged_size_ + own.tap_offsets[tap];
            sum* row = own.row(in, tap);
            for (std::int64_t i = 0, phase = own.first_phase, channel = own.first_channel; i < own.columns;
                 ++phase, channel = 0) {
              const std::int64_t run = lesser(channels - channel, own.columns - i);
              std::memcpy(row + i, from + own.phase_offsets[phase] + channel,
                          static_cast<std::size_t>(run) * sizeof(sum));
              i += run;
            }
            for (std::int64_t i = own.columns; i < own.pitch; ++i) row[i] = 0;
          }
        }
      });
    }
  }

  void pack_block(const T* source, std::int64_t channels, interval inputs, sum* target) const {
    for_each_panel(channels, target, [&](const panel& own) {
      std::int64_t column_offsets[most_vectors * line_bytes / sizeof(float)];
      for (std::int64_t i = 0, phase = own.first_phase, channel = own.first_channel; i < own.columns; ++i) {
        column_offsets[i] = own.phase_offsets[phase] + channel * out_stride_;
        if (++channel < channels) continue;
        channel = 0;
        ++phase;
      }
      for (std::int64_t in = inputs.begin; in < inputs.end; ++in) {
        for (std::int64_t tap = 0; tap < own.taps; ++tap) {
          const T* from = source + in * w_.in_stride + own.tap_offsets[tap];
          sum* row = own.row(in, tap);
          for (std::int64_t i = 0; i < own.columns; ++i) row[i] = static_cast<sum>(from[column_offsets[i]]);
          for (std::int64_t i = own.columns; i < own.pitch; ++i) row[i] = 0;
        }
      }
    });
  }

  /// Calls `visit(panel)` for those of a block of so many output channels, which starts at `target`.
  template <class Visit>
  void for_each_panel(std::int64_t channels, sum* target, const Visit& visit) const {
    const std::int64_t* phase_offsets = offsets_.data();
    for (const pass& p : layout_.passes) {
      const std::int64_t* tap_offsets = phase_offsets + product(p.phases);
      const std::int64_t taps = product(p.taps);
      const std::int64_t columns = product(p.phases) * channels;
      const std::int64_t width = layout_.panel_width(columns);
      for (std::int64_t first = 0; first < columns; first += width) {
        const std::int64_t count = lesser(width, columns - first);
        const std::int64_t pitch = layout_.multiply.padded(count);
        visit(panel{target, pitch, count, taps, first / channels, first % channels, phase_offsets, tap_offsets});
        target += layout_.depth_of(p) * pitch;
      }
      phase_offsets = tap_offsets + taps;
    }
  }

  const weight_layout<sum>& layout_;
  conv_weights<T> w_;
  std::int64_t out_stride_;
  counts kernel_;
  std::int64_t staged_size_;  // of one input channel
  bool stages_;
  std::vector<std::int64_t> offsets_;  // for each pass: of its phases, then of its taps; in the stage if there is one
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
