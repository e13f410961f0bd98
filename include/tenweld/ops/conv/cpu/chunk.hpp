// A box of a convolution's products, which can run as a convolution of its own. A layer whose tables would outgrow its
// operands is halved until they fit.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "tenweld/ops/conv/cpu/steps.hpp"
#include "tenweld/ops/conv/plan/problem.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// If it has several groups, it has all of their channels.
struct chunk {
  box positions{};  ///< of the output
  interval groups;
  interval outputs;  ///< channels of one group
  interval inputs;
  interval taps[spatial_axes]{};

  explicit chunk(const conv_problem& whole)
      : groups{0, whole.groups}, outputs{0, whole.out_channels}, inputs{0, whole.in_channels} {
    for (int i = 0; i < spatial_axes; ++i) {
      positions[i] = {0, whole.axes[i].out};
      taps[i] = {0, whole.axes[i].kernel};
    }
    positions[spatial_axes] = {0, whole.batch};
  }

  [[nodiscard]] std::int64_t result_count() const {
    return product(extents_of(positions)) * groups.size() * outputs.size();
  }

  // These keep the first half and return the second. There must be more than one of what they halve.
  chunk halve_results() { return halve({&outputs, &positions[3], &positions[2], &positions[1], &positions[0]}); }
  chunk halve_weights() { return halve({&outputs, &inputs, &taps[2], &taps[1], &taps[0]}); }

  /// Drops the positions at either end that no tap reaches, and says whether any are left.
  bool trim(const conv_problem& whole) {
    for (int i = 0; whole.transposed && i < spatial_axes; ++i) {
      const conv_axis& axis = whole.axes[i];
      const std::int64_t last = (axis.in - 1) * axis.stride + (taps[i].end - 1) * axis.dilation - axis.pad;
      positions[i] = {greater(positions[i].begin, taps[i].begin * axis.dilation - axis.pad),
                      lesser(positions[i].end, last + 1)};
      if (positions[i].size() <= 0) return false;
    }
    return true;
  }

  /// It reads all positions of the input. Its padding may be negative.
  [[nodiscard]] conv_problem part_of(const conv_problem& whole) const {
    conv_problem part = whole;
    part.batch = positions[spatial_axes].size();
    part.groups = groups.size();
    part.in_channels = inputs.size();
    part.out_channels = outputs.size();
    for (int i = 0; i < spatial_axes; ++i) {
      part.axes[i] =
          whole.axes[i].part(whole.transposed, positions[i].begin, positions[i].size(), taps[i].begin, taps[i].size());
    }
    return part;
  }

  template <class T>
  [[nodiscard]] conv_tensor<T> input_in(const conv_problem& whole, conv_tensor<T> x) const {
    x.data += (groups.begin * whole.in_channels + inputs.begin) * x.strides[channel_axis] +
              positions[spatial_axes].begin * x.strides[batch_axis];
    return x;
  }

  /// Among those of all groups.
  [[nodiscard]] interval output_channels(const conv_problem& whole) const {
    return {groups.begin * whole.out_channels + outputs.begin, (groups.end - 1) * whole.out_channels + outputs.end};
  }

  template <class T>
  [[nodiscard]] std::int64_t offset_in(const conv_weights<T>& w) const {
    std::int64_t offset = groups.begin * w.group_stride + outputs.begin * w.out_stride + inputs.begin * w.in_stride;
    for (int i = 0; i < spatial_axes; ++i) offset += taps[i].begin * w.tap_strides[i];
    return offset;
  }

 private:
  /// The groups, or else the longest of these members.
  chunk halve(std::initializer_list<interval*> candidates) {
    interval* longest = &groups;
    for (interval* each : candidates) {
      if (groups.size() == 1 && each->size() > longest->size()) longest = each;
    }
    const interval both = *longest;
    const std::int64_t middle = both.begin + both.size() / 2;
    *longest = {middle, both.end};
    const chunk second = *this;
    *longest = {both.begin, middle};
    return second;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
