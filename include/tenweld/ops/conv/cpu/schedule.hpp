// How one convolution is cut into tasks, and what each task's buffers look like.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/gemm/cpu/epilogue.hpp"
#include "tenweld/ops/conv/cpu/budget.hpp"
#include "tenweld/ops/conv/cpu/patch.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"
#include "tenweld/ops/conv/cpu/tiling.hpp"
#include "tenweld/ops/conv/cpu/weights.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// What is given.
template <class S>
struct convolution {
  const stepped_axes& axes;
  const weight_layout<S>& weights;
  input_tensor x;
  const erased_epilogue& epilogue;
  int threads;
  std::int64_t budget;  ///< bytes of scratch for all threads together
};

struct task {
  box outputs;
  channel_range channels;
  interval slice;  ///< the input channels of each group that are in the patch
};

/// A task is a tile of positions and some channels. It fills a patch, and finishes one block of channels at a time.
/// Planar sums are a single block, so their patch takes the input channels in slices, which lets a tile be wider.
template <class S>
struct schedule : convolution<S> {
  using convolution<S>::axes;
  using convolution<S>::weights;
  static constexpr std::int64_t size = sizeof(S);

  channel_range channels;
  bool planar;
  bool writes_channels_innermost;
  bool weights_stay_in_cache;
  counts live_phases{};
  bool has_dead_phases = false;  ///< outputs that no tap reaches
  std::int64_t groups_per_task;
  std::int64_t slice_channels;
  tiling tiles;
  std::int64_t blocks_per_task;
  patch_layout<S> patch;
  std::int64_t plane_size;  ///< of planar sums, which have one plane for each live phase and channel

  buffer_list buffers;
  buffer_list::entry<S> patch_buffer{};
  buffer_list::entry<S> sums_buffer{};
  buffer_list::entry<S> ordered_buffer{};  ///< the sums in the output's order
  buffer_list::entry<place> places_buffer{};

  schedule(const convolution<S>& given, const channel_range& range, std::int64_t most_tile_bytes)
      : convolution<S>(given),
        channels(range),
        planar(weights.form == lanes_along::patch),
        writes_channels_innermost(has_channels_innermost(given.epilogue.operands[0].strides)),
        weights_stay_in_cache(weights.size_of(range.blocks) * size <= cpu_tuning::cached_weight_bytes),
        groups_per_task(fewest_groups()),
        slice_channels(choose_slice()),
        tiles(choose_tiles(most_tile_bytes)),
        blocks_per_task(greater<std::int64_t>(balanced_blocks(tiles), 1)),
        patch(axes, tiles.most_steps(), patch_channels(), planar),
        plane_size(patch_layout<S>::spread(patch.segment_size + line_bytes / size)) {
    for (int i = 0; i < position_axes; ++i) {
      live_phases[i] = axes[i].live_phases();
      has_dead_phases = has_dead_phases || live_phases[i] < axes[i].out_stride;
    }
    const std::int64_t outputs = product(tiles.most_outputs());
    const std::int64_t sums = planar ? product(live_phases) * plane_size : outputs;
    patch_buffer = buffers.add<S>(patch.size);
    sums_buffer = buffers.add<S>(sums * sum_pitch(sum_channels()) + line_bytes / size);
    ordered_buffer = buffers.add<S>(outputs * ordered_channels());
    const counts steps = tiles.most_steps();
    const std::int64_t row_places = planar ? divide_up(steps[0], simd::vector_bytes() / size) : steps[0];
    places_buffer = buffers.add<place>(product(steps) / steps[0] * row_places + most_places);
  }

  /// Tiles are cut by an estimate, so they shrink until the buffers really fit, or until they cannot.
  static schedule fitted(const convolution<S>& given, const channel_range& range) {
    // Each tile reads all of the weights, so where those dwarf it, it had better outgrow the cache.
    const std::int64_t share_of_weights = given.weights.size_of(range.blocks) * size / cpu_tuning::weights_over_tile;
    for (std::int64_t most = greater(cpu_tuning::large_conv_tile_bytes, share_of_weights);;) {
      const schedule plan(given, range, most);
      if (plan.fits()) return plan;
      const double estimate = plan.tiles.bytes();
      if (estimate > static_cast<double>(most) || most < cpu_tuning::least_conv_tile_bytes / 2) return plan;
      most = static_cast<std::int64_t>(estimate / 2);
    }
  }

  [[nodiscard]] bool fits() const { return buffers.bytes() <= this->budget; }

  [[nodiscard]] std::int64_t task_count() const { return tiles.count() * group_pieces() * block_pieces(); }

  [[nodiscard]] task task_at(std::int64_t index) const {
    const auto piece = [](interval whole, std::int64_t length, std::int64_t i) {
      const interval own = piece_of(whole.size(), length, i);
      return interval{whole.begin + own.begin, whole.begin + own.end};
    };
    const std::int64_t block_piece = index % block_pieces();
    index /= block_pieces();
    const bool groups_fastest = writes_channels_innermost;
    const std::int64_t group_piece = groups_fastest ? index % group_pieces() : index / tiles.count();
    const std::int64_t tile = groups_fastest ? index / group_pieces() : index % tiles.count();
    return {
        tiles.outputs_of(tile),
        {piece(channels.groups, groups_per_task, group_piece), piece(channels.blocks, blocks_per_task, block_piece)},
        slice_from(0)};
  }

  [[nodiscard]] interval slice_from(std::int64_t first) const {
    return {first, lesser(first + slice_channels, weights.in_channels)};
  }

  /// The input channels that a task's slice reads, among those of all groups.
  [[nodiscard]] interval inputs_of(const task& work) const {
    const auto [groups, blocks] = work.channels;
    if (weights.form == lanes_along::both) return weights.channels_of(blocks.begin);
    return {groups.begin * weights.in_channels + work.slice.begin,
            (groups.end - 1) * weights.in_channels + work.slice.end};
  }

  [[nodiscard]] box steps_of(const box& outputs) const {
    box steps{};
    for (int i = 0; i < position_axes; ++i) steps[i] = axes[i].steps(outputs[i]);
    return steps;
  }

  /// The depthwise kernel stores whole registers.
  [[nodiscard]] std::int64_t sum_pitch(std::int64_t count) const {
    return weights.form == lanes_along::both ? weights.multiply.padded(count) : count;
  }

  /// How many channels are put in the output's order at a time.
  [[nodiscard]] std::int64_t ordered_channels() const {
    if (planar) return sum_channels();
    return writes_channels_innermost ? 0 : lesser(sum_channels(), gemm::ordered_channels<S>);
  }

 private:
  [[nodiscard]] std::int64_t group_pieces() const { return divide_up(channels.groups.size(), groups_per_task); }
  [[nodiscard]] std::int64_t block_pieces() const { return divide_up(channels.blocks.size(), blocks_per_task); }
  [[nodiscard]] std::int64_t sum_channels() const { return groups_per_task * weights.block_channels; }
  [[nodiscard]] std::int64_t patch_channels() const {
    return weights.form == lanes_along::both ? weights.block_channels : groups_per_task * slice_channels;
  }

  /// Thin groups go together, to use whole cache lines, or to make a task worth its start.
  [[nodiscard]] std::int64_t fewest_groups() const {
    if (!planar) return 1;
    std::int64_t positions = 1;
    for (int i = 0; i < position_axes; ++i) positions *= axes[i].out;
    const bool interleaved = writes_channels_innermost || has_channels_innermost(this->x.strides);
    const std::int64_t wanted =
        greater(interleaved ? line_bytes / size : 1, cpu_tuning::fewest_task_outputs / positions);
    return lesser(divide_up(wanted, weights.out_channels), channels.groups.size());
  }

  /// Groups that share a task are not sliced, since a patch takes one run of channels.
  [[nodiscard]] std::int64_t choose_slice() const {
    if (!planar || groups_per_task > 1) return weights.in_channels;
    const std::int64_t most =
        has_channels_innermost(this->x.strides) ? cpu_tuning::channels_last_slice : cpu_tuning::channels_first_slice;
    return divide_up(weights.in_channels, divide_up(weights.in_channels, most));
  }

  [[nodiscard]] tiling choose_tiles(std::int64_t most_bytes) const {
    std::int64_t phases = 1;
    for (int i = 0; i < position_axes; ++i) phases *= axes[i].live_phases();
    const auto bytes = [](std::int64_t count) { return static_cast<double>(count * size); };
    const bool long_rows = planar || !writes_channels_innermost;
    const tile_costs costs{bytes(patch_channels()), planar ? bytes(phases * sum_channels()) : 0,
                           bytes(ordered_channels() + (planar ? 0 : sum_channels())), planar,
                           long_rows ? cpu_tuning::planar_row_start : cpu_tuning::interleaved_row_start};
    // A large tile has less to read twice: of the weights, and of the inputs that it shares with its neighbours.
    const std::int64_t inputs = patch_channels() / slice_channels * weights.in_channels;
    const bool reads_much_twice = !weights_stay_in_cache || inputs > phases * sum_channels();
    const std::int64_t wanted = reads_much_twice ? most_bytes : lesser(cpu_tuning::conv_tile_bytes, most_bytes);
    std::int64_t allowed =
        lesser(wanted, greater(this->budget / this->threads * 3 / 4, cpu_tuning::least_conv_tile_bytes));
    while (true) {
      const tiling result(axes, costs, allowed);
      if (allowed <= cpu_tuning::least_conv_tile_bytes || balanced_blocks(result) != 0) return result;
      allowed = allowed * 3 / 4;
    }
  }

  /// The most blocks that may share a patch while the tasks are balanced, or 0.
  [[nodiscard]] std::int64_t balanced_blocks(const tiling& cut) const {
    const std::int64_t all = channels.blocks.size();
    for (std::int64_t blocks = weights.form == lanes_along::both ? 1 : all; blocks > 0;
         blocks = blocks == 1 ? 0 : evened(all, blocks - 1)) {
      if (is_balanced(cut.count() * group_pieces() * divide_up(all, blocks), this->threads)) return blocks;
    }
    return 0;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
