// With lanes along the patch, each live phase of each channel gets a plane of sums that is laid out as the patch is.
// The planes are [phases, outermost axis first][channel].
#pragma once

#include <cstdint>

#include "tenweld/ops/conv/cpu/schedule.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// Points the columns of a pass's panel, from `first` on, at their planes. The tile has `channels` in all.
template <class S>
void aim_at_planes(const schedule<S>& plan, const pass& p, std::int64_t first, std::int64_t channels,
                   microkernel_work<S>& work) {
  std::int64_t phase = first / plan.weights.out_channels;
  std::int64_t channel = first % plan.weights.out_channels;
  for (std::int64_t column = 0; column < work.columns; ++phase, channel = 0) {
    std::int64_t plane = 0;
    std::int64_t rest = phase;
    std::int64_t pitch = channels;
    for (int i = 0; i < spatial_axes; ++i) {
      plane += (p.runs[i].first_tap + rest % p.phases[i]) * pitch;
      rest /= p.phases[i];
      pitch *= plan.live_phases[i];
    }
    for (; channel < plan.weights.out_channels && column < work.columns; ++channel) {
      work.column_offsets[column++] = (plane + channel) * plan.plane_size;
    }
  }
}

/// The sums of `outputs` in the output's order: in `planes` if they are so already, else in `buffer`.
template <class S>
sums_view<S> interleave_phases(const schedule<S>& plan, const box& outputs, std::int64_t channels, S* planes,
                               S* buffer) {
  const stepped_axes& axes = plan.axes;
  if (product(plan.live_phases) == 1 && !plan.has_dead_phases && !plan.writes_channels_innermost) {
    const counts first{{outputs[0].begin, outputs[1].begin, outputs[2].begin, outputs[3].begin}};
    return {planes, first, plan.patch.pitches, plan.plane_size};
  }
  const box all_steps = plan.steps_of(outputs);
  box held{};
  counts runs{};
  counts phase_pitches{};
  for (int i = 0; i < position_axes; ++i) {
    held[i] = axes[i].with_margins(outputs[i], axes[i].adjacent_phases());
    runs[i] = plan.live_phases[i] / axes[i].adjacent_phases();
    phase_pitches[i] = i == 0 ? channels * plan.plane_size : phase_pitches[i - 1] * plan.live_phases[i - 1];
  }
  const auto ordered = sums_view<S>::dense(buffer, held, channels, plan.writes_channels_innermost);
  if (plan.has_dead_phases) clear_sums(buffer, held, channels);

  for_each_index(runs, [&](const counts& first_tap) {
    box steps{};
    std::int64_t from = 0;
    std::int64_t to = 0;
    for (int i = 0; i < position_axes; ++i) {
      steps[i] = axes[i].steps(outputs[i], axes[i].phase(first_tap[i]), axes[i].adjacent_phases());
      if (steps[i].size() == 0) return;
      from += first_tap[i] * phase_pitches[i] + (steps[i].begin - all_steps[i].begin) * plan.patch.pitches[i];
      to += (axes[i].output(steps[i].begin, first_tap[i]) - held[i].begin) * ordered.pitches[i];
    }
    box_copy copy(buffer + to, sizeof(S), planes + from, sizeof(S));
    for (int i = 0; i < position_axes; ++i) {
      copy.axis(axes[i].adjacent_phases(), ordered.pitches[i], phase_pitches[i]);
      copy.axis(steps[i].size(), axes[i].out_stride * ordered.pitches[i], plan.patch.pitches[i]);
    }
    copy.axis(channels, ordered.channel_pitch, plan.plane_size).run(&convert<S>);
  });
  return ordered;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
