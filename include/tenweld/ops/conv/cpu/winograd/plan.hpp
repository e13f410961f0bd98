// Cuts a layer into tasks for Winograd's transforms, and estimates their time.
#pragma once

#include <cstdint>

#include "tenweld/gemm/cpu/epilogue.hpp"
#include "tenweld/ops/conv/cpu/patch.hpp"
#include "tenweld/ops/conv/cpu/winograd/form.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd {

/// What is given.
template <class S>
struct layer {
  const stepped_axes& axes;
  const form<S>& weights;
  bool reads_channels_innermost;
  bool writes_channels_innermost;

  /// Counted from the first that has an output.
  [[nodiscard]] std::int64_t all_steps(int i) const {
    return divide_up(axes[i].out + weights.axis(i).lead, axes[i].out_stride);
  }
  /// Whether the patch has one more step than the tiles do.
  [[nodiscard]] std::int64_t delay(int i) const {
    return weights.axis(i).lead < axes[i].crop % axes[i].out_stride ? 1 : 0;
  }
};

/// How many of each thing a box of steps has along each axis.
struct task_shape {
  counts tiles{};
  counts steps{};  ///< that the tiles cover, which may be more than exist
  counts patch_steps{};
  counts inputs{};
  counts outputs{};

  task_shape() = default;

  template <class S>
  task_shape(const layer<S>& given, const counts& wanted) {
    for (int i = 0; i < position_axes; ++i) {
      tiles[i] = given.weights.axis(i).tiles_in(wanted[i]);
      steps[i] = given.weights.axis(i).steps_of(tiles[i]);
      patch_steps[i] = steps[i] + given.delay(i);
      inputs[i] = patch_axis::whole(given.axes[i]).length(patch_steps[i]);
      outputs[i] = steps[i] * given.axes[i].out_stride;
    }
  }

  /// The positions of a buffer in which the axes from `axis` on are tiles, and those inside it are `inner`.
  [[nodiscard]] std::int64_t mixed(int axis, const counts& inner) const {
    std::int64_t count = 1;
    for (int i = 0; i < position_axes; ++i) count *= i < axis ? inner[i] : tiles[i];
    return count;
  }
};

struct task {
  box steps;
  std::int64_t group;
  interval blocks;
};

/// A task is a box of tiles and some blocks of one group's output channels. It transforms all of its inputs, and then
/// finishes a block at a time. Tiles lie where they do whatever the tasks, so these change no bits.
template <class S>
struct schedule : layer<S> {
  using layer<S>::axes;
  using layer<S>::weights;
  static constexpr std::int64_t size = sizeof(S);

  counts length;  ///< of a box, in steps
  counts boxes{};
  std::int64_t blocks_per_task;
  task_shape largest;

  buffer_list buffers;
  buffer_list::entry<S> patch_buffer{};
  buffer_list::entry<S> inputs_buffer{};                     ///< [slice][combination][tile][channel]
  per_position_axis<buffer_list::entry<S>> stage_buffers{};  ///< of an axis: its input, and later its points' sums
  buffer_list::entry<S> sums_buffer{};
  per_position_axis<buffer_list::entry<place>> input_places{};
  per_position_axis<buffer_list::entry<place>> output_places{};
  buffer_list::entry<S> direct_panel{};
  buffer_list::entry<S> direct_sums{};
  buffer_list::entry<std::int64_t> direct_offsets{};
  buffer_list::entry<place> direct_places{};

  [[gnu::noinline]] schedule(const layer<S>& given, const counts& steps, std::int64_t blocks)
      : layer<S>(given), length(steps), blocks_per_task(blocks), largest(given, existing(given, steps)) {
    const std::int64_t slice = weights.slice_channels;
    const std::int64_t outputs = product(largest.outputs);
    std::int64_t taps = 1;
    for (int i = 0; i < position_axes; ++i) {
      boxes[i] = divide_up(this->all_steps(i), length[i]);
      taps *= weights.axis(i).phases.front().taps.count;
      if (weights.axis(i).is_plain()) continue;
      const std::int64_t sums = largest.mixed(i, largest.outputs) * weights.axis(i).most_points + most_places;
      stage_buffers[i] =
          buffers.add<S>(greater(largest.mixed(i, largest.inputs) * slice, sums * weights.block_channels));
    }
    const std::int64_t ordered = this->writes_channels_innermost ? 0 : outputs * ordered_channels<S>;
    patch_buffer = buffers.add<S>(greater(product(largest.inputs) * slice + form<S>::line, ordered));
    inputs_buffer = buffers.add<S>((weights.slices() * weights.inputs * product(largest.tiles) + most_places) * slice);
    sums_buffer = buffers.add<S>(outputs * weights.block_channels);
    for (int i = 0; i < spatial_axes; ++i) {
      input_places[i] = buffers.add<place>(largest.mixed(i, ones));
      output_places[i] = buffers.add<place>(largest.mixed(i, ones));
    }

    const std::int64_t depth = greater(taps, cpu_tuning::winograd_depth);
    direct_panel = buffers.add<S>(depth * form<S>::line);
    direct_sums = buffers.add<S>(product(largest.steps) * form<S>::line);
    direct_offsets = buffers.add<std::int64_t>(depth);
    direct_places = buffers.add<place>(product(largest.steps) + most_places);
  }

  [[nodiscard]] std::int64_t task_count(const channel_range& range) const {
    return range.groups.size() * product(boxes) * divide_up(range.blocks.size(), blocks_per_task);
  }

  [[nodiscard]] task task_at(std::int64_t index, const channel_range& range) const {
    task own{};
    for (int i = 0; i < position_axes; index /= boxes[i++]) {
      own.steps[i] = piece_of(this->all_steps(i), length[i], index % boxes[i]);
    }
    const std::int64_t pieces = divide_up(range.blocks.size(), blocks_per_task);
    const interval some = piece_of(range.blocks.size(), blocks_per_task, index % pieces);
    own.group = range.groups.begin + index / pieces;
    own.blocks = {range.blocks.begin + some.begin, range.blocks.begin + some.end};
    return own;
  }

  /// How many threads have room for their buffers.
  [[nodiscard]] std::int64_t threads_within(std::int64_t budget, int most) const {
    return lesser<std::int64_t>(most, budget / buffers.bytes());
  }

  /// Until the last thread is done.
  [[nodiscard]] double cycles(std::int64_t threads) const {
    return static_cast<double>(divide_up(task_count({{0, weights.groups}, {0, weights.blocks()}}), threads)) *
           task_cycles();
  }

  /// The fastest that fits, or one that does not if there is none.
  static schedule best(const layer<S>& given, int threads, std::int64_t budget) {
    search own{given, threads, budget};
    own.try_axis(0, 1);
    return {given, own.best_length, own.best_blocks};
  }

 private:
  static constexpr counts ones{{1, 1, 1, 1}};

  static counts existing(const layer<S>& given, counts steps) {
    for (int i = 0; i < position_axes; ++i) steps[i] = lesser(steps[i], given.all_steps(i));
    return steps;
  }

  [[nodiscard]] double task_cycles() const {
    namespace rates = cpu_tuning::winograd_cycles;
    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const double lanes = real(weights.multiply.padded(1));
    const double tiles = real(product(largest.tiles));
    const double depth = real(weights.slices() * weights.slice_channels);
    const double columns =
        real(weights.multiply.padded(weights.out_channels) * blocks_per_task) / real(weights.blocks());

    const double weight_vectors = real(weights.products * weights.in_channels) * columns / lanes;
    const double multiplying = real(greater<std::int64_t>(divide_up(product(largest.tiles), 2) * 2, 4)) *
                               rates::product * (1 + rates::steps_per_sum / real(weights.slice_channels));
    const double streaming = cycles_to_stream(weights.bytes()) * lanes * size;
    const double on_weights = weight_vectors * (greater(multiplying, streaming) + streaming * rates::exposed_stream);

    const double rows = real(product(largest.inputs) / largest.inputs[0]);
    const double on_inputs =
        (tiles * real(weights.inputs) * rates::transform + real(product(largest.inputs)) * rates::copy) * depth /
            lanes +
        rows * depth * (this->reads_channels_innermost ? rates::row / lanes : rates::row);
    const double output_rows = real(product(largest.outputs) / largest.outputs[0]);
    const double on_outputs =
        (tiles * real(weights.points) * rates::transform + real(product(largest.outputs)) * rates::copy) * columns /
            lanes +
        output_rows * columns * (this->writes_channels_innermost ? rates::row / lanes : rates::row);

    const double spilled = real(greater<std::int64_t>(buffers.bytes() - cpu_tuning::winograd_task_bytes, 0));
    return on_weights + on_inputs + on_outputs + spilled * rates::spilled_byte * real(blocks_per_task + 1) +
           rates::start * real(weights.slices() + blocks_per_task) +
           rates::call * real(weights.products * weights.slices()) * columns / lanes;
  }

  /// Goes through the boxes that cut each axis evenly, and have few enough tiles.
  struct search {
    const layer<S>& given;
    int threads;
    std::int64_t budget;
    counts length{};
    counts best_length = smallest();
    std::int64_t best_blocks = 1;
    double least = 0;

    [[nodiscard]] counts smallest() const {
      counts steps{};
      for (int i = 0; i < position_axes; ++i) steps[i] = given.weights.axis(i).tile * given.weights.axis(i).gap;
      return steps;
    }

    [[gnu::noinline]] void try_axis(int i, std::int64_t tiles) {
      if (i == position_axes) return try_blocks();
      const axis_transform& own = given.weights.axis(i);
      const std::int64_t runs = divide_up(given.all_steps(i), own.tile * own.gap);
      const auto most = greater<std::int64_t>(
          cpu_tuning::winograd_slice_bytes / size / given.weights.slice_channels / tiles / own.gap, 1);
      // Long boxes go by whole blocks of the microkernel.
      for (std::int64_t count = lesser(runs, most); count > 0;
           count = count > 2 * most_places ? (count * 3 / 4) / most_places * most_places : count - 1) {
        count = evened(runs, count);
        length[i] = count * own.tile * own.gap;
        try_axis(i + 1, tiles * own.tiles_in(lesser(length[i], given.all_steps(i))));
      }
    }

    void try_blocks() {
      schedule plan(given, length, given.weights.blocks());
      const std::int64_t running = plan.threads_within(budget, threads);
      for (; running > 0; plan.blocks_per_task = divide_up<std::int64_t>(plan.blocks_per_task, 2)) {
        if (const double cycles = plan.cycles(running); least == 0 || cycles < least) {
          least = cycles;
          best_length = length;
          best_blocks = plan.blocks_per_task;
        }
        if (running == 1 || plan.blocks_per_task == 1) break;
      }
    }
  };
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd
