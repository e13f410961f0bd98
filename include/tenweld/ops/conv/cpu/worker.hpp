// One thread's part in a convolution: fill the patch, sum the products, put the sums in order, and run the epilogue.
// Operands that suit the kernel as they lie skip the steps before or after the products.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "tenweld/ops/conv/cpu/depthwise_kernel.hpp"
#include "tenweld/ops/conv/cpu/planar_sums.hpp"
#include "tenweld/ops/conv/cpu/schedule.hpp"
#include "tenweld/ops/conv/cpu/unpadded_input.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

template <class S>
class worker {
 public:
  /// `packed` has the weights of the plan's channels.
  worker(const schedule<S>& plan, const S* packed, const std::int64_t* offsets, std::byte* scratch)
      : plan_(plan),
        axes_(plan.axes),
        weights_(plan.weights),
        packed_(packed),
        block_size_(weights_.block_size(weights_.block_channels)),
        group_size_(weights_.size_of(plan.channels.blocks)),
        patch_offsets_(offsets),
        patch_(plan.patch_buffer.in(scratch)),
        sums_(plan.sums_buffer.in(scratch)),
        ordered_(plan.ordered_buffer.in(scratch)),
        places_(plan.places_buffer.in(scratch)),
        unpadded_(plan) {}

  /// The input of `next`, which may be null, is fetched on the way.
  void run(task work, const task* next) {
    const box inner = unpadded_.part_of(work);
    if (product(extents_of(inner)) == 0) return run_from_patch(work, next);
    run_from(unpadded_.at(plan_.steps_of(inner), plan_.inputs_of(work), patch_offsets_),
             {inner, work.channels, work.slice}, next);
    // Peels two edges off each axis in turn, until only `inner` is left.
    for (int i = position_axes - 1; i >= 0; --i) {
      const interval all = work.outputs[i];
      for (const interval edge : {interval{all.begin, inner[i].begin}, interval{inner[i].end, all.end}}) {
        work.outputs[i] = edge;
        if (edge.size() != 0) run_from_patch(work, nullptr);
      }
      work.outputs[i] = inner[i];
    }
  }

 private:
  static constexpr std::int64_t size = sizeof(S);

  void run_from_patch(task work, const task* next) {
    while (work.slice.size() != 0) {
      const task rest{work.outputs, work.channels, plan_.slice_from(work.slice.end)};
      plan_.patch.fill(patch_, axes_, plan_.x, plan_.steps_of(work.outputs), plan_.inputs_of(work));
      run_from({patch_, plan_.patch.step_pitches(), patch_offsets_}, work, rest.slice.size() != 0 ? &rest : next);
      work = rest;
    }
  }

  [[nodiscard]] bool has_last_slice() const { return slice_.end == weights_.in_channels; }
  [[nodiscard]] std::int64_t rows_in_slice(const pass& p) const { return slice_.size() * product(p.taps); }

  void run_from(const kernel_input<S>& input, const task& work, const task* next) {
    input_ = input;
    outputs_ = work.outputs;
    steps_ = plan_.steps_of(outputs_);
    slice_ = work.slice;
    const auto [groups, blocks] = work.channels;
    for (std::int64_t block = blocks.begin; block < blocks.end; ++block) {
      const S* panels = packed_ + (groups.begin - plan_.channels.groups.begin) * group_size_ +
                        (block - plan_.channels.blocks.begin) * block_size_;
      const interval own = weights_.channels_of(block);
      const interval channels{groups.begin * weights_.out_channels + own.begin,
                              (groups.end - 1) * weights_.out_channels + own.end};
      ahead_.clear();
      if (has_last_slice()) plan_.epilogue.fetch_with(ahead_, outputs_, channels);
      if (next != nullptr && block + 1 == blocks.end) {
        plan_.patch.fetch_with(ahead_, axes_, plan_.x, plan_.steps_of(next->outputs), plan_.inputs_of(*next));
      }
      ahead_.start(groups.size() * turns_in_block(own.size()));
      plan_.planar ? run_planar(panels, groups.size(), channels) : run_interleaved(panels, channels);
    }
  }

  /// The steps of the tile at which a pass has outputs.
  [[nodiscard]] box steps_of(const pass& p) const {
    box steps{};
    for (int i = 0; i < position_axes; ++i) {
      steps[i] = axes_[i].steps(outputs_[i], axes_[i].phase(p.runs[i].first_tap), p.phases[i]);
    }
    return steps;
  }

  /// About how many turns the kernel gives the prefetcher.
  [[nodiscard]] std::int64_t turns_in_block(std::int64_t channels) const {
    std::int64_t places = 1;
    for (int i = 0; i < position_axes; ++i) places *= divide_up(outputs_[i].size(), axes_[i].out_stride);
    if (plan_.planar) places = divide_up(places, simd::vector_bytes() / size);
    std::int64_t turns = 0;
    for (const pass& p : weights_.passes) {
      const std::int64_t columns = product(p.phases) * channels;
      const std::int64_t width = weights_.panel_width(columns);
      turns += divide_up(columns, width) *
               (weights_.slides ? divide_up(places, depthwise_kernel<S>::long_block) * product(p.taps) / p.taps[0]
                                : weights_.multiply.turns(width, places, rows_in_slice(p)));
    }
    return turns;
  }

  /// Calls `visit(index, start)` for each row of `steps`, with the place of its first step in the input.
  template <class Visit>
  void for_each_row(const box& steps, const Visit& visit) const {
    for_each_index({{1, steps[1].size(), steps[2].size(), steps[3].size()}}, [&](const counts& at) {
      std::int64_t start = 0;
      for (int i = 0; i < position_axes; ++i) {
        start += (steps[i].begin + at[i] - steps_[i].begin) * input_.step_pitches[i];
      }
      visit(at, start);
    });
  }

  /// Runs the slice's rows of a pass's panels, and calls `aim(products, first_column)` to point each at its sums.
  template <class Aim>
  void multiply(microkernel_work<S> work, const pass& p, std::int64_t columns, const Aim& aim) {
    const std::int64_t width = weights_.panel_width(columns);
    const std::int64_t first_row = slice_.begin * product(p.taps);
    const std::int64_t rows = rows_in_slice(p);
    const std::int64_t together = divide_up(rows, divide_up(rows, cpu_tuning::panel_depth));
    const S* const panels = work.panel;
    const std::int64_t* const offsets = work.offsets;
    work.places = places_;
    work.operands_ahead = &ahead_;
    if (!plan_.weights_stay_in_cache) {
      work.panel_lines_ahead =
          divide_up(together * width * size / line_bytes, weights_.multiply.turns(width, work.place_count, together));
    }
    for (std::int64_t first = 0; first < columns; first += width) {
      work.columns = lesser(width, columns - first);
      aim(work, first);
      for (std::int64_t k = 0; k < rows; k += together) {
        work.panel = panels + first * weights_.depth_of(p) + (first_row + k) * weights_.multiply.padded(work.columns);
        work.offsets = offsets + k;
        work.depth = lesser(together, rows - k);
        work.resumes = first_row + k != 0;
        weights_.multiply(work);
      }
    }
  }

  /// Each sum is stored at its output's position, with the channels innermost.
  void run_interleaved(const S* panels, interval channels) {
    if (suits_output(channels)) {
      auto output = sums_view<S>::over(plan_.epilogue.operands[0]);
      output.data += channels.begin;
      return run_passes(panels, channels.size(), output);
    }
    box held = outputs_;
    if (weights_.joins_innermost_phases) held[0] = axes_[0].with_margins(held[0], axes_[0].adjacent_phases());
    const std::int64_t pitch = plan_.sum_pitch(channels.size());
    const auto sums = sums_view<S>::dense(sums_, held, pitch, true);
    if (plan_.has_dead_phases) clear_sums(sums_, held, pitch);
    run_passes(panels, channels.size(), sums);
    if (plan_.writes_channels_innermost) return plan_.epilogue.run(sums, outputs_, channels);
    plan_.epilogue.run_transposed(sums, outputs_, channels, ordered_);
  }

  /// Whether the kernel can store to the output itself: it writes whole registers of one position, and no zeros.
  [[nodiscard]] bool suits_output(interval channels) const {
    const bool spans_positions = weights_.joins_innermost_phases && axes_[0].adjacent_phases() > 1;
    return plan_.epilogue.only_stores && plan_.epilogue.operands[0].strides[channel_axis] == size &&
           weights_.multiply.fills_registers(channels.size()) && !spans_positions && !plan_.has_dead_phases;
  }

  void run_passes(const S* panels, std::int64_t channels, const sums_view<S>& sums) {
    const std::int64_t* offsets = input_.offsets;
    for (const pass& p : weights_.passes) {
      const std::int64_t depth = weights_.depth_of(p);
      const std::int64_t columns = p.phases[0] * channels;
      if (const box steps = steps_of(p); product(extents_of(steps)) != 0) {
        if (weights_.slides) {
          run_depthwise(p, steps, offsets, panels, columns, sums);
        } else {
          const std::int64_t count = list_positions(p, steps, steps[0].size(), sums);
          multiply({.patch = input_.first, .place_count = count, .offsets = offsets, .panel = panels}, p, columns,
                   [&](microkernel_work<S>& work, std::int64_t first) {
                     work.sums = sums.data + first;
                     if (weights_.form == lanes_along::both) work.patch = input_.first + first;
                   });
        }
      }
      offsets += depth;
      panels += depth * weights_.multiply.padded(columns);
    }
  }

  void run_depthwise(const pass& p, const box& steps, const std::int64_t* offsets, const S* panels,
                     std::int64_t channels, const sums_view<S>& sums) {
    const place advance{input_.step_pitches[0], axes_[0].out_stride * sums.pitches[0]};
    const depthwise_work<S> work{.patch = input_.first,
                                 .sums = sums.data,
                                 .rows = places_,
                                 .row_count = list_positions(p, steps, 1, sums),
                                 .steps = steps[0].size(),
                                 .advance = advance,
                                 .offsets = offsets,
                                 .taps = product(p.taps),
                                 .run = p.taps[0],
                                 .runs_backward = axes_[0].transposed,
                                 .weights = panels,
                                 .channels = weights_.multiply.padded(channels),
                                 .operands_ahead = &ahead_};
    simd::dispatch<depthwise_kernel<S>>()(&work);
  }

  /// The first `length` of each row.
  std::int64_t list_positions(const pass& p, const box& steps, std::int64_t length, const sums_view<S>& sums) {
    std::int64_t origin = 0;
    counts pitches{};
    for (int i = 0; i < position_axes; ++i) {
      origin += (axes_[i].output(steps[i].begin, p.runs[i].first_tap) - sums.first[i]) * sums.pitches[i];
      pitches[i] = axes_[i].out_stride * sums.pitches[i];
    }
    const place advance{input_.step_pitches[0], pitches[0]};
    place* next = places_;
    for_each_row(steps, [&](const counts& at, std::int64_t start) {
      place here{start, origin + at[1] * pitches[1] + at[2] * pitches[2] + at[3] * pitches[3]};
      for (const place* end = next + length; next != end; ++next) {
        *next = here;
        here = {here.in_patch + advance.in_patch, here.in_sums + advance.in_sums};
      }
    });
    return finish_places(places_, next);
  }

  void run_planar(const S* panels, std::int64_t groups, interval channels) {
    const std::int64_t* offsets = input_.offsets;
    for (const pass& p : weights_.passes) {
      const std::int64_t depth = weights_.depth_of(p);
      const std::int64_t columns = product(p.phases) * weights_.out_channels;
      const std::int64_t count = list_registers(p);
      for (std::int64_t group = 0; count != 0 && group < groups; ++group) {
        const microkernel_work<S> of_group{.patch = patch_ + group * weights_.in_channels * plan_.patch.channel_pitch,
                                           .place_count = count,
                                           .offsets = offsets,
                                           .panel = panels + group * group_size_,
                                           .sums = sums_ + group * weights_.out_channels * plan_.plane_size};
        multiply(of_group, p, columns, [&](microkernel_work<S>& work, std::int64_t first) {
          aim_at_planes(plan_, p, first, channels.size(), work);
        });
      }
      offsets += depth;
      panels += depth * columns;
    }
    if (!has_last_slice()) return;
    plan_.epilogue.run(interleave_phases(plan_, outputs_, channels.size(), sums_, ordered_), outputs_, channels);
  }

  /// A register that passes the end of a row goes on into the next. Lanes between the rows are never looked at.
  std::int64_t list_registers(const pass& p) {
    const box steps = steps_of(p);
    if (steps[0].size() == 0) return 0;
    const std::int64_t lanes = simd::vector_bytes() / size;
    place* next = places_;
    std::int64_t covered = 0;
    for_each_row(steps, [&](const counts& /*at*/, std::int64_t start) {
      for (covered = greater(covered, start); covered < start + steps[0].size(); covered += lanes) {
        *next++ = {covered, covered};
      }
    });
    return finish_places(places_, next);
  }

  const schedule<S>& plan_;
  const stepped_axes& axes_;
  const weight_layout<S>& weights_;
  const S* packed_;
  std::int64_t block_size_;
  std::int64_t group_size_;
  const std::int64_t* patch_offsets_;
  S* patch_;
  S* sums_;
  S* ordered_;
  place* places_;
  unpadded_input<S> unpadded_;
  prefetcher ahead_;
  kernel_input<S> input_{};  // of the task at hand
  box outputs_{};
  box steps_{};
  interval slice_{};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
