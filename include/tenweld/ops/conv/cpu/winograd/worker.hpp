// One thread's part: transform a patch, run a GEMM for each point, transform their sums, and run the epilogue.
// Each transform goes an axis at a time, and takes one combination through all inner axes before it makes the next.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/ops/conv/cpu/winograd/plan.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd {

template <class S>
class worker {
 public:
  worker(const schedule<S>& plan, const input_tensor& x, const plain_weights& w, const erased_epilogue& epilogue,
         std::byte* scratch)
      : plan_(plan), form_(plan.weights), x_(x), w_(w), epilogue_(epilogue), scratch_(scratch) {}

  /// `packed` starts with the task's first block. The input of `next`, which may be null, is fetched on the way.
  void run(const task& work, const S* packed, const task* next) {
    if (tiles_ == 0 || extents_of(work.steps) != extents_of(work_.steps)) take_shape(extents_of(work.steps));
    work_ = work;
    inputs_ = plan_.inputs_buffer.in(scratch_);
    for (std::int64_t slice = 0; slice < form_.slices(); ++slice) {
      transform_inputs(spatial_axes - 1, fill(slice));
    }

    box held{};
    box outputs{};
    for (int i = 0; i < position_axes; ++i) {
      const std::int64_t first = work.steps[i].begin * plan_.axes[i].out_stride - form_.axis(i).lead;
      held[i] = {first, first + shape_.outputs[i]};
      outputs[i] = {greater<std::int64_t>(first, 0), lesser(held[i].end, plan_.axes[i].out)};
    }
    for (std::int64_t block = work.blocks.begin; block < work.blocks.end; ++block, packed += form_.block_size()) {
      const interval own = form_.channels_of(block);
      const interval channels = shifted(own, work.group * form_.out_channels);
      if (const std::int64_t columns = form_.multiply.padded(own.size()); columns != columns_)
        list_output_places(columns);
      fetch_ahead(outputs, channels, block + 1 == work.blocks.end ? next : nullptr);
      panels_ = packed;
      const auto sums = sums_view<S>::dense(plan_.sums_buffer.in(scratch_), held, columns_, true);
      if (!sum_outputs(spatial_axes - 1, {}, sums.data)) mend(sums, own);
      if (plan_.writes_channels_innermost) {
        epilogue_.run(sums, outputs, channels);
      } else {
        epilogue_.run_transposed(sums, outputs, channels, plan_.patch_buffer.in(scratch_));
      }
    }
  }

 private:
  static interval shifted(interval range, std::int64_t by) { return {range.begin + by, range.end + by}; }

  void take_shape(const counts& steps) {
    shape_ = task_shape(plan_, steps);
    tiles_ = product(shape_.tiles);
    patch_ = patch_layout<S>(plan_.axes, shape_.patch_steps, form_.slice_channels, false, true);
    list_input_places();
    columns_ = 0;
  }

  /// As a patch counts them.
  [[nodiscard]] box patch_steps(const box& steps) const {
    box result{};
    for (int i = 0; i < position_axes; ++i) {
      result[i] =
          shifted(interval{0, shape_.patch_steps[i]}, steps[i].begin + plan_.axes[i].crop / plan_.axes[i].out_stride);
    }
    return result;
  }

  const S* fill(std::int64_t slice) {
    S* const buffer = plan_.patch_buffer.in(scratch_);
    patch_.fill(buffer, plan_.axes, x_, patch_steps(work_.steps),
                shifted(form_.slice(slice), work_.group * form_.in_channels));
    return buffer;
  }

  void fetch_ahead(const box& outputs, interval channels, const task* next) {
    ahead_.clear();
    epilogue_.fetch_with(ahead_, outputs, channels);
    if (next != nullptr) {
      patch_.fetch_with(ahead_, plan_.axes, x_, patch_steps(next->steps),
                        shifted(interval{0, form_.in_channels}, next->group * form_.in_channels));
    }
    ahead_.start(form_.products * form_.slices() * (columns_ / width_) * divide_up(tiles_, most_places));
  }

  /// Calls `make(outer, step, tile)` for each tile of an axis within each of the axes outside it, and keeps the places.
  template <class Make>
  std::span<const place> list(int axis, place* places, const Make& make) const {
    const axis_transform& own = form_.axis(axis);
    const std::int64_t count = shape_.mixed(axis, {{1, 1, 1, 1}});
    for (std::int64_t outer = 0, index = 0; index < count; ++outer) {
      for (std::int64_t tile = 0, step = 0, in_run = 0; tile < shape_.tiles[axis]; ++tile, ++step, ++index) {
        places[index] = make(outer, step, index);
        if (++in_run < own.gap) continue;
        in_run = 0;
        step += (own.tile - 1) * own.gap;
      }
    }
    return {places, static_cast<std::size_t>(count)};
  }

  void list_input_places() {
    for (int i = 0; i < spatial_axes; ++i) {
      if (form_.axis(i).is_plain()) continue;
      const std::int64_t pitch = patch_.pitches[i];
      const auto make = [&](std::int64_t outer, std::int64_t step, std::int64_t tile) {
        return place{(outer * shape_.inputs[i] + step * plan_.axes[i].in_stride) * pitch, tile * pitch};
      };
      input_rows_[i] = {list(i, plan_.input_places[i].in(scratch_), make), pitch, pitch};
    }
  }

  void list_output_places(std::int64_t columns) {
    columns_ = columns;
    width_ = form_.multiply.panel_width(columns);
    pace_ = form_.bytes() > cpu_tuning::cached_weight_bytes ? dense_kernel<S>::pace_for(width_, tiles_) : 0;
    std::int64_t pitch = columns;
    for (int i = 0; i < spatial_axes; pitch *= shape_.outputs[i++]) {
      if (form_.axis(i).is_plain()) continue;
      const auto make = [&](std::int64_t outer, std::int64_t step, std::int64_t tile) {
        return place{tile * pitch, (outer * shape_.outputs[i] + step * plan_.axes[i].out_stride) * pitch};
      };
      output_rows_[i] = {list(i, plan_.output_places[i].in(scratch_), make), pitch,
                         shape_.mixed(i, shape_.outputs) * columns};
    }
  }

  [[nodiscard]] int skip_plain(int axis) const {
    while (axis >= 0 && form_.axis(axis).is_plain()) --axis;
    return axis;
  }

  /// Appends to the transformed inputs.
  [[gnu::noinline]] void transform_inputs(int outermost, const S* from) {
    const int axis = skip_plain(outermost);
    const bool is_last = skip_plain(axis - 1) < 0;
    for (const combination& terms : form_.axis(axis).inputs) {
      S* const to = is_last ? std::exchange(inputs_, inputs_ + tiles_ * form_.slice_channels)
                            : plan_.stage_buffers[axis].in(scratch_);
      form_.combine(to, from, terms, input_rows_[axis]);
      if (!is_last) transform_inputs(axis - 1, to);
    }
  }

  /// For one point of each axis outside `axis`. Says whether all that it wrote is finite.
  [[gnu::noinline]] bool sum_outputs(int axis, box point, S* to) {
    for (; axis >= 0 && form_.axis(axis).is_plain(); --axis) point[axis] = {0, 1};
    if (axis < 0) {
      multiply(point, to);
      return true;
    }
    const axis_transform& own = form_.axis(axis);
    const combined_rows& rows = output_rows_[axis];
    S* const stage = plan_.stage_buffers[axis].in(scratch_);
    bool is_finite = true;
    for (const axis_transform::phase& phase : own.phases) {
      for (std::int64_t i = 0; i < phase.points.size(); ++i) {
        point[axis] = nth(own.points, phase.points.begin + i);
        sum_outputs(axis - 1, point, stage + i * rows.source_pitch);
      }
      for (int i = 0; i < own.tile; ++i) {
        const std::int64_t output = i * own.gap * plan_.axes[axis].out_stride + phase.output;
        is_finite = form_.combine(to + output * rows.length, stage, phase.outputs[i], rows) && is_finite;
      }
    }
    return is_finite;
  }

  /// The GEMM of one point, whose weights come next.
  void multiply(const box& point, S* sums) {
    const std::int64_t plane = tiles_ * form_.slice_channels;
    dense_work<S> work{.rows = tiles_,
                       .a_pitch = form_.slice_channels,
                       .columns = columns_,
                       .sums = sums,
                       .operands_ahead = &ahead_,
                       .pace = pace_};
    for_each_index({{point[0].size(), point[1].size(), point[2].size(), 1}}, [&](const counts& at) {
      std::int64_t input = 0;
      for (int i = spatial_axes - 1; i >= 0; --i) {
        const axis_transform& own = form_.axis(i);
        input = input * std::ssize(own.inputs) + nth(own.products, point[i].begin + at[i]).input;
      }
      work.a = plan_.inputs_buffer.in(scratch_) + input * plane;
      for (std::int64_t k = 0; k < form_.in_channels; k += form_.slice_channels, work.a += form_.inputs * plane) {
        work.depth = lesser(form_.slice_channels, form_.in_channels - k);
        work.panels = std::exchange(panels_, panels_ + work.depth * columns_);
        form_.multiply_dense(work, width_);
        work.adds = true;
      }
    });
  }

  /// The transforms turn an infinity into NaN, and a large number into an infinity. Sums such results directly, and
  /// leaves the others, whose bits must not depend on their neighbours.
  [[gnu::noinline, gnu::cold]] void mend(const sums_view<S>& sums, interval channels) {
    const S* const direct = plan_.direct_sums.in(scratch_);
    const counts phases{{plan_.axes[0].out_stride, plan_.axes[1].out_stride, plan_.axes[2].out_stride, 1}};
    for (std::int64_t first = 0; first < channels.size(); first += form<S>::line) {
      const std::int64_t count = lesser(form<S>::line, channels.size() - first);
      for_each_index(phases, [&](const counts& phase) {
        sum_directly(phase, shifted(interval{0, count}, channels.begin + first));
        const S* from = direct;
        for_each_index(shape_.steps, [&](const counts& step) {
          S* to = sums.data + first;
          for (int i = 0; i < position_axes; ++i) {
            to += (step[i] * phases[i] + nth(form_.axis(i).phases, phase[i]).output) * sums.pitches[i];
          }
          for (std::int64_t i = 0; i < count; ++i) {
            const auto exponent = bit_cast<unsigned_of_size<sizeof(S)>>(to[i]) & infinity_bits<S>;
            if (exponent == infinity_bits<S>) to[i] = from[i];
          }
          from += form<S>::line;
        });
      });
    }
  }

  /// One phase of up to a cache line of channels, in the order of the direct kernels.
  [[gnu::cold]] void sum_directly(const counts& phase, interval channels) {
    per_position_axis<tap_run> taps{};
    for (int i = 0; i < position_axes; ++i) taps[i] = nth(form_.axis(i).phases, phase[i]).taps;
    place* const places = plan_.direct_places.in(scratch_);
    place* next = places;
    for_each_index(shape_.steps, [&](const counts& step) {
      *next = {0, (next - places) * form<S>::line};
      for (int i = 0; i < position_axes; ++i) {
        next->in_patch += (step[i] + nth(form_.axis(i).phases, phase[i]).delay) * patch_.step_pitch(i);
      }
      ++next;
    });
    std::int64_t* const offsets = plan_.direct_offsets.in(scratch_);
    std::int64_t count = 0;
    for_each_index({{taps[0].count, taps[1].count, taps[2].count, 1}}, [&](counts tap) {
      for (int i = 0; i < spatial_axes; ++i) tap[i] = taps[i].first + tap[i] * taps[i].period;
      offsets[count++] = patch_.offset_of(plan_.axes, tap);
    });
    const auto together = greater<std::int64_t>(cpu_tuning::winograd_depth / count, 1);
    for (std::int64_t k = count; k < together * count; ++k) offsets[k] = offsets[k - count] + 1;

    S* const panel = plan_.direct_panel.in(scratch_);
    const std::int64_t width = form_.multiply.panel_width(channels.size());
    microkernel_work<S> work{.places = places,
                             .place_count = finish_places(places, next),
                             .offsets = offsets,
                             .panel = panel,
                             .operands_ahead = &ahead_};
    for (std::int64_t index = 0; index < form_.slices(); ++index) {
      const S* const inputs = fill(index);
      const interval slice = form_.slice(index);
      for (std::int64_t in = slice.begin; in < slice.end; in += together) {
        const interval some{in, lesser(in + together, slice.end)};
        work.patch = inputs + (in - slice.begin);
        work.depth = some.size() * count;
        work.resumes = in != 0;
        for (std::int64_t first = channels.begin; first < channels.end; first += width) {
          const interval own{first, lesser(first + width, channels.end)};
          work.columns = form_.multiply.padded(own.size());
          work.sums = plan_.direct_sums.in(scratch_) + (first - channels.begin);
          w_.copy_to(panel, work.columns, work_.group, some, own, taps);
          form_.multiply(work);
        }
      }
    }
  }

  const schedule<S>& plan_;
  const form<S>& form_;
  const input_tensor& x_;
  const plain_weights& w_;
  const erased_epilogue& epilogue_;
  std::byte* scratch_;
  prefetcher ahead_;
  task work_{};  // at hand
  task_shape shape_;
  patch_layout<S> patch_{plan_.axes, {{1, 1, 1, 1}}, 1, false};
  std::int64_t tiles_ = 0;
  per_position_axis<combined_rows> input_rows_{};
  S* inputs_ = nullptr;       // the next to be written
  std::int64_t columns_ = 0;  // of the block at hand
  per_position_axis<combined_rows> output_rows_{};
  const S* panels_ = nullptr;  // the next to be read
  std::int64_t width_ = 0;
  std::uintptr_t pace_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd
