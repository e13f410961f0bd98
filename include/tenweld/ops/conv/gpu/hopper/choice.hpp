// Whether streaming a convolution is faster than the portable kernels.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/conv/gpu/windows.hpp"
#include "tenweld/ops/conv/plan/streams.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

template <class Kind>
inline constexpr bool uses_wgmma = Kind::tf32 || short_floating<typename Kind::element>;

template <class Kind>
stream_rates rates_of(int multiprocessors) {
  return {.multiprocessors = multiprocessors,
          .line_products = uses_wgmma<Kind> ? gpu_tuning::stream_wgmma_lines : gpu_tuning::stream_fma_lines,
          .staged_bytes = gpu_tuning::stream_staged_bytes,
          .results = gpu_tuning::stream_results,
          .stage_cycles = uses_wgmma<Kind> ? gpu_tuning::stream_stage_cycles : gpu_tuning::stream_fma_stage_cycles,
          .tile_cycles = gpu_tuning::stream_tile_cycles};
}

/// Of each tap.
template <class T>
int lines_of(const conv_problem& problem) {
  return static_cast<int>(divide_up(problem.in_channels, line_units * cell_length<T>));
}

/// Needs only the channels, so that weights can be packed for it.
inline bool may_stream(const conv_problem& problem) {
  return lesser(problem.in_channels, problem.out_channels) >= gpu_tuning::stream_least_channels;
}

/// Cells past the end of the weights that a tile may read, for columns that do not exist.
inline std::int64_t weight_slack(const conv_problem& problem) {
  return may_stream(problem) ? -problem.out_channels & (block_columns - 1) : 0;
}

/// Whether streaming gains more than it takes to copy so many elements into whole cells.
inline bool repays_copy(const conv_problem& problem, std::int64_t elements) {
  return problem.products() >=
         static_cast<double>(gpu_tuning::stream_products_per_copy) * static_cast<double>(elements);
}

/// The cycles that gathering the input takes, for all tiles together.
template <class T>
std::int64_t gathering_cycles(const conv_streaming& plan) {
  const std::int64_t gathered = plan.stages * plan.form.rows * line_units * cell_length<T>;
  return static_cast<std::int64_t>(static_cast<double>(gathered) / gpu_tuning::stream_gathered_elements);
}

/// What a launch of the streamed kernel can use.
struct stream_room {
  int multiprocessors = 0;
  int cluster_blocks = 1;  ///< the most in one cluster
};

/// How many parts to cut the sums of a launch of so many `tiles` into.
template <class Kind>
int parts_for(const conv_streaming& plan, std::int64_t tiles, const stream_room& room, bool gathers) {
  const int multiprocessors = room.multiprocessors;
  // Larger tiles take longer to join. FMA is so much faster on them that this pays, and wgmma is not.
  const int blocks = plan.form.blocks_per_warp();
  if (tiles > multiprocessors || (uses_wgmma<Kind> && blocks > 1)) return 1;
  const std::int64_t gathering = gathers ? gathering_cycles<typename Kind::element>(plan) / plan.tiles : 0;
  const std::int64_t cycles = greater(plan.cycles, gathering);
  if (cycles < blocks * gpu_tuning::stream_parted_cycles) return 1;
  // Pairs of blocks fill the device. Where tiles are uneven, the second round of pairs fills the gaps of the first.
  const bool pairs = 2 * tiles <= multiprocessors || (plan.is_uneven() && cycles >= gpu_tuning::stream_uneven_cycles);
  const auto filling = static_cast<int>(multiprocessors * gpu_tuning::stream_clustered_percent / 100 / tiles);
  const auto most = lesser<std::int64_t>(divide_up(plan.stages, plan.tiles), room.cluster_blocks);
  return lesser(greater(filling, pairs ? 2 : 1), static_cast<int>(most));
}

/// What a plan takes once its sums are cut into parts.
template <class Kind>
std::int64_t cycles_in_parts(const conv_streaming& plan, const stream_room& room, bool gathers) {
  const int parts = parts_for<Kind>(plan, plan.numbered_tiles, room, gathers);
  if (parts == 1) return plan.cycles;
  const std::int64_t rounds = divide_up(plan.tiles * parts, room.multiprocessors);
  return rounds * plan.cycles / parts + plan.form.blocks_per_warp() * gpu_tuning::stream_joining_cycles;
}

/// Whether a layer has so few tiles that the portable kernel, which cannot cut its sums into parts, is no choice.
template <class Kind>
bool needs_parts(const conv_streaming& plan, const stream_room& room, bool gathers) {
  return parts_for<Kind>(plan, plan.tiles, room, gathers) > 2;
}

template <class Kind>
bool repays_input_copy(const conv_problem& problem, const conv_streaming& plan, const stream_room& room) {
  return needs_parts<Kind>(plan, room, false) || repays_copy(problem, element_count(problem.input_shape()));
}

/// Whether gathering the input for each tile, beside its products, beats copying it into whole cells before them.
template <class Kind>
bool repays_gathering(const conv_problem& problem, const cell_source& x, const conv_streaming& plan,
                      const stream_room& room, bool can_use_copy) {
  using T = typename Kind::element;
  const bool could_copy = repays_input_copy<Kind>(problem, plan, room);
  const bool would_copy = could_copy && can_use_copy;
  if (!would_copy && needs_parts<Kind>(plan, room, true)) return true;
  const std::int64_t lane_step = magnitude(x.strides[0]) * (problem.transposed ? 1 : problem.axes[0].stride);
  if (lane_step > gpu_tuning::stream_gathered_step) return false;
  const bool strides_far = !problem.transposed && problem.axes[0].stride >= gpu_tuning::stream_gathered_stride;
  if (strides_far && !could_copy) return true;
  const std::int64_t gathering = gathering_cycles<T>(plan) / lesser<std::int64_t>(plan.tiles, room.multiprocessors);
  const std::int64_t copying = element_count(problem.input_shape()) * std::int64_t{sizeof(T)} /
                               gpu_tuning::stream_copied_bytes / room.multiprocessors;
  // Gathering also takes turns from the warps that sum.
  return greater(gathering - plan.cycles, gathering / 4) < copying + gpu_tuning::stream_launch_cycles;
}

/// For an input with very few channels. The portable kernel gathers 16-bit windows as fast, if it can, and does so only
/// once.
template <class T>
bool repays_thin_windows(const conv_problem& problem) {
  return sizeof(T) > 2 || problem.out_channels > block_columns ||
         problem.in_channels * problem.taps() > max_window_size;
}

/// Whether tiles that take so many cycles in all are full enough.
template <class Kind>
bool fills_tiles(const conv_problem& problem, std::int64_t cycles) {
  const double per_cycle = rates_of<Kind>(1).line_products * line_units * cell_length<typename Kind::element>;
  const double waste = uses_wgmma<Kind> ? gpu_tuning::stream_wgmma_waste : gpu_tuning::stream_fma_waste;
  return static_cast<double>(cycles) <= waste * problem.products() / per_cycle;
}

/// Likewise for the weights' gradient, from the line products of all its tiles.
template <class Kind>
bool fills_gradient_tiles(const conv_problem& problem, std::int64_t line_products) {
  constexpr double line_length = line_units * cell_length<typename Kind::element>;
  const double waste =
      uses_wgmma<Kind> ? gpu_tuning::stream_wgmma_gradient_waste : gpu_tuning::stream_fma_gradient_waste;
  return static_cast<double>(line_products) * line_length <= waste * problem.products();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
