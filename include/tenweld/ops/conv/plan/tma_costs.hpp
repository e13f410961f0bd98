// Whether streaming a convolution is faster than the portable kernels.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/conv/gpu/im2col.hpp"
#include "tenweld/ops/conv/plan/tma_tiling.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class Mma>
inline constexpr bool uses_wgmma = Mma::tf32 || short_floating<typename Mma::element>;

template <class Mma>
tma_rates rates_of(int multiprocessors) {
  return {.multiprocessors = multiprocessors,
          .k_block_products = uses_wgmma<Mma> ? gpu_tuning::tma_wgmma_k_blocks : gpu_tuning::tma_fma_k_blocks,
          .staged_bytes = gpu_tuning::tma_staged_bytes,
          .results = gpu_tuning::tma_results,
          .stage_cycles = uses_wgmma<Mma> ? gpu_tuning::tma_stage_cycles : gpu_tuning::tma_fma_stage_cycles,
          .tile_cycles = gpu_tuning::tma_tile_cycles};
}

/// Of each tap.
template <class T>
int k_blocks_of(const conv_problem& problem) {
  return static_cast<int>(divide_up(problem.in_channels, swizzle_chunks * chunk_length<T>));
}

/// Needs only the channels, so that weights can be packed for it.
inline bool has_tma_channels(const conv_problem& problem) {
  return lesser(problem.in_channels, problem.out_channels) >= gpu_tuning::tma_least_channels;
}

/// Chunks past the end of the weights that a tile may read, for columns that do not exist.
inline std::int64_t weight_slack(const conv_problem& problem) {
  return has_tma_channels(problem) ? -problem.out_channels & (fragment_columns - 1) : 0;
}

/// Whether streaming gains more than it takes to copy so many elements into whole chunks.
inline bool repays_copy(const conv_problem& problem, std::int64_t elements) {
  return problem.products() >= static_cast<double>(gpu_tuning::tma_products_per_copy) * static_cast<double>(elements);
}

/// The cycles that gathering the input takes, for all tiles together.
template <class T>
std::int64_t gathering_cycles(const tma_tiling& plan) {
  const std::int64_t gathered = plan.stages * plan.form.rows * swizzle_chunks * chunk_length<T>;
  return static_cast<std::int64_t>(static_cast<double>(gathered) / gpu_tuning::tma_gathered_elements);
}

/// What a launch of the TMA kernel can use.
struct tma_room {
  int multiprocessors = 0;
  int cluster_blocks = 1;  ///< the most in one cluster
};

/// How many splits to cut the sums of a launch of so many `tiles` into.
template <class Mma>
int splits_for(const tma_tiling& plan, std::int64_t tiles, const tma_room& room, bool gathers) {
  const int multiprocessors = room.multiprocessors;
  // Larger tiles take longer to join. FMA is so much faster on them that this pays, and wgmma is not.
  const int blocks = plan.form.fragments_per_warp();
  if (tiles > multiprocessors || (uses_wgmma<Mma> && blocks > 1)) return 1;
  const std::int64_t gathering = gathers ? gathering_cycles<typename Mma::element>(plan) / plan.tiles : 0;
  const std::int64_t cycles = greater(plan.cycles, gathering);
  if (cycles < blocks * gpu_tuning::tma_split_cycles) return 1;
  // Pairs of blocks fill the device. Where tiles are uneven, the second round of pairs fills the gaps of the first.
  const bool pairs = 2 * tiles <= multiprocessors || (plan.is_uneven() && cycles >= gpu_tuning::tma_uneven_cycles);
  const auto filling = static_cast<int>(multiprocessors * gpu_tuning::tma_clustered_percent / 100 / tiles);
  const auto most = lesser<std::int64_t>(divide_up(plan.stages, plan.tiles), room.cluster_blocks);
  return lesser(greater(filling, pairs ? 2 : 1), static_cast<int>(most));
}

/// What a plan takes once its sums are cut into splits.
template <class Mma>
std::int64_t cycles_in_splits(const tma_tiling& plan, const tma_room& room, bool gathers) {
  const int splits = splits_for<Mma>(plan, plan.numbered_tiles, room, gathers);
  if (splits == 1) return plan.cycles;
  const std::int64_t rounds = divide_up(plan.tiles * splits, room.multiprocessors);
  return rounds * plan.cycles / splits + plan.form.fragments_per_warp() * gpu_tuning::tma_reduction_cycles;
}

/// Whether a layer has so few tiles that the portable kernel, which cannot cut its sums into splits, is no choice.
template <class Mma>
bool needs_splits(const tma_tiling& plan, const tma_room& room, bool gathers) {
  return splits_for<Mma>(plan, plan.tiles, room, gathers) > 2;
}

template <class Mma>
bool repays_input_copy(const conv_problem& problem, const tma_tiling& plan, const tma_room& room) {
  return needs_splits<Mma>(plan, room, false) || repays_copy(problem, element_count(problem.input_shape()));
}

/// Whether gathering the input for each tile, beside its products, beats copying it into whole chunks before them.
template <class Mma>
bool repays_gathering(const conv_problem& problem, const chunk_source& x, const tma_tiling& plan, const tma_room& room,
                      bool can_use_copy) {
  using T = typename Mma::element;
  const bool could_copy = repays_input_copy<Mma>(problem, plan, room);
  const bool would_copy = could_copy && can_use_copy;
  if (!would_copy && needs_splits<Mma>(plan, room, true)) return true;
  const std::int64_t lane_step = magnitude(x.strides[0]) * (problem.transposed ? 1 : problem.axes[0].stride);
  if (lane_step > gpu_tuning::tma_gathered_step) return false;
  const bool strides_far = !problem.transposed && problem.axes[0].stride >= gpu_tuning::tma_gathered_stride;
  if (strides_far && !could_copy) return true;
  const std::int64_t gathering = gathering_cycles<T>(plan) / lesser<std::int64_t>(plan.tiles, room.multiprocessors);
  const std::int64_t copying = element_count(problem.input_shape()) * std::int64_t{sizeof(T)} /
                               gpu_tuning::tma_copied_bytes / room.multiprocessors;
  // Gathering also takes turns from the warps that sum.
  return greater(gathering - plan.cycles, gathering / 4) < copying + gpu_tuning::tma_launch_cycles;
}

/// For an input with very few channels. The portable kernel gathers 16-bit im2col rows as fast, if it can, and does so
/// only once.
template <class T>
bool repays_thin_im2col(const conv_problem& problem) {
  return sizeof(T) > 2 || problem.out_channels > fragment_columns ||
         problem.in_channels * problem.taps() > max_im2col_size;
}

/// Whether tiles that take so many cycles in all are full enough.
template <class Mma>
bool fills_tiles(const conv_problem& problem, std::int64_t cycles) {
  const double per_cycle = rates_of<Mma>(1).k_block_products * swizzle_chunks * chunk_length<typename Mma::element>;
  const double waste = uses_wgmma<Mma> ? gpu_tuning::tma_wgmma_waste : gpu_tuning::tma_fma_waste;
  return static_cast<double>(cycles) <= waste * problem.products() / per_cycle;
}

/// Likewise for the weights' gradient, from the line products of all its tiles.
template <class Mma>
bool fills_gradient_tiles(const conv_problem& problem, std::int64_t k_block_products) {
  constexpr double k_block_length = swizzle_chunks * chunk_length<typename Mma::element>;
  const double waste = uses_wgmma<Mma> ? gpu_tuning::tma_wgmma_gradient_waste : gpu_tuning::tma_fma_gradient_waste;
  return static_cast<double>(k_block_products) * k_block_length <= waste * problem.products();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
