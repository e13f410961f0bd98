// Lets a depthwise or pointwise layer read its input where it lies, wherever no tap meets padding. Such a layer has so
// few products for each input that copying it to a patch would take a good part of the time.
#pragma once

#include <cstdint>

#include "tenweld/ops/conv/cpu/schedule.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// Where the kernel finds the inputs of a box of steps. Pitches and offsets count elements.
template <class S>
struct kernel_input {
  const S* first;  ///< what the offsets of the first step count from
  counts step_pitches;
  const std::int64_t* offsets;  ///< of each row of each pass's panels
};

template <class S>
class unpadded_input {
 public:
  explicit unpadded_input(const schedule<S>& plan)
      : plan_(plan), is_depthwise_(plan.weights.form == lanes_along::both) {
    const bool needs_converting = plan.x.element_size != sizeof(S) || plan.x.activation != nullptr;
    if (plan.planar || needs_converting || plan.x.strides[channel_axis] != 1) return;
    bool is_pointwise = true;
    for (const stepped_axis& axis : plan.axes.values) is_pointwise = is_pointwise && axis.shifts().size() == 1;
    if (is_depthwise_ ? plan.weights.depth() > cpu_tuning::most_taps_read_in_place : !is_pointwise) return;
    for (int i = 0; i < position_axes; ++i) {
      const stepped_axis& axis = plan.axes[i];
      const interval steps = axis.unpadded_steps();
      if (steps.size() <= 0) return;
      outputs_[i] = {steps.begin * axis.out_stride - axis.crop, steps.end * axis.out_stride - axis.crop};
      if (steps.size() > 1 || axis.in_stride == 1) step_pitches_[i] = axis.in_stride * stride(i);
    }
    if (!is_depthwise_) return;
    std::int64_t* offset = offsets_;
    for (const pass& p : plan.weights.passes) {
      p.for_each_tap(plan.axes, [&](const counts& tap) {
        for (int i = 0; i < spatial_axes; ++i) {
          *offset += (plan.axes[i].shift(tap[i]) - plan.axes[i].shifts().begin) * stride(i);
        }
        ++offset;
      });
    }
  }

  /// The outputs of a task that read in place. None, if they are too few to repay running the edges apart, or if a
  /// register would reach past the task's channels.
  [[nodiscard]] box part_of(const task& work) const {
    box part{};
    for (int i = 0; i < position_axes; ++i) {
      part[i] = {greater(work.outputs[i].begin, outputs_[i].begin), lesser(work.outputs[i].end, outputs_[i].end)};
      if (part[i].size() <= 0) return {};
    }
    const std::int64_t all = product(extents_of(work.outputs));
    const bool has_thin_edges = (all - product(extents_of(part))) * cpu_tuning::tile_over_edges <= all;
    const bool stays_inside = !is_depthwise_ || plan_.weights.multiply.fills_registers(plan_.inputs_of(work).size());
    return has_thin_edges && stays_inside ? part : box{};
  }

  /// `steps` are those of a `part_of`. A pointwise layer has the same offsets as in its patch.
  [[nodiscard]] kernel_input<S> at(const box& steps, interval channels, const std::int64_t* patch_offsets) const {
    std::int64_t first = channels.begin;
    for (int i = 0; i < position_axes; ++i) {
      first += (steps[i].begin * plan_.axes[i].in_stride + plan_.axes[i].shifts().begin) * stride(i);
    }
    return {reinterpret_cast<const S*>(plan_.x.data) + first, step_pitches_, is_depthwise_ ? offsets_ : patch_offsets};
  }

 private:
  [[nodiscard]] std::int64_t stride(int axis) const { return plan_.x.strides[tensor_axis(axis)]; }

  const schedule<S>& plan_;
  bool is_depthwise_;
  box outputs_{};  // empty along some axis if nothing can be read in place
  counts step_pitches_{};
  std::int64_t offsets_[cpu_tuning::most_taps_read_in_place] = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
