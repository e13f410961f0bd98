// Every number that trades speed on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail::cpu_tuning {

// Memory.
inline constexpr std::size_t large_block_bytes = std::size_t{4} << 20;  ///< from here on: huge pages, and reuse
inline constexpr std::size_t kept_bytes = std::size_t{512} << 20;
inline constexpr int kept_blocks = 8;
inline constexpr std::int64_t cached_bytes = 2 << 20;     ///< a loop that touches more prefetches
inline constexpr std::int64_t streamed_bytes = 24 << 20;  ///< an output this large may be stored past the caches
inline constexpr std::int64_t long_streamed_row_bytes = 16 << 10;  ///< may start and end within a cache line
inline constexpr std::int64_t prefetch_bytes = 2048;
inline constexpr std::int64_t prefetch_rows = 4;         ///< where rows are short and apart
inline constexpr std::int64_t prefetch_columns = 16;     ///< of a transposition
inline constexpr std::int64_t staged_bytes_ahead = 512;  ///< of one channel of those that are interleaved

// Threads.
inline constexpr std::int64_t picoseconds_per_byte = 20;
inline constexpr std::int64_t picoseconds_per_instruction = 12;     ///< for one element of a pack
inline constexpr std::int64_t picoseconds_per_thread = 50'000'000;  ///< less work does not repay waking one
inline constexpr std::int64_t picoseconds_per_result = 400;         ///< of a compaction
inline constexpr std::int64_t picoseconds_per_row = 200'000;        ///< to set up one of a batch
inline constexpr std::int64_t picoseconds_per_reduced_step = 300;
inline constexpr std::int64_t grouped_steps = 1 << 14;      ///< of the short lines in a task, where it only folds them
inline constexpr std::size_t worker_stack_bytes = 8 << 20;  ///< at least; a functor gets what a main thread has
inline constexpr int tasks_per_thread = 8;
inline constexpr int spins_before_yield = 2000;
inline constexpr int yields_before_sleep = 200;

// Elementwise.
inline constexpr std::int64_t short_line = 1024;        ///< up to here, a dense line goes straight to the kernel
inline constexpr std::int64_t aligned_row_packs = 64;   ///< a row of so many repays one more, to align its stores
inline constexpr std::int64_t long_row = 128;           ///< shorter rows may be packed together before the kernel
inline constexpr std::int64_t staging_bytes = 8 << 10;  ///< stays in L1
inline constexpr std::int64_t tile_bytes = 72 << 10;    ///< for transposed operands; stays in L2
inline constexpr std::int64_t tile_rows = 128;
inline constexpr std::int64_t tile_columns = 4096;
inline constexpr std::int64_t tile_row_padding = 16;    ///< elements; it spreads a column over the cache's sets
inline constexpr std::int64_t tail_batch = 4096;        ///< about this many elements' rows run their tails together
inline constexpr std::int64_t recurrence_block = 2048;  ///< elements that go through all steps together
inline constexpr std::int64_t least_gathered_row_bytes = 16;  ///< that are copied whole
inline constexpr std::int64_t longest_inlined_row_bytes = 128;
inline constexpr std::int64_t gathered_rows_ahead = 32;

// Compaction.
inline constexpr std::int64_t compaction_block = 4096;
inline constexpr std::int64_t words_picked_together = 4;
inline constexpr int one_pass_cost = 8;  ///< of a condition, at most
inline constexpr std::int64_t picoseconds_per_compacted_step = 150;
inline constexpr std::int64_t blocks_in_cache = 16;     ///< one thread writes after marking this many
inline constexpr std::int64_t blocks_per_thread = 256;  ///< several write after this many each
inline constexpr std::int64_t result_prefetch_bytes = 2048;
inline constexpr std::int64_t results_for_a_line = 4;        ///< repay the mispredicted branch at its end
inline constexpr std::int64_t results_to_beat_lanes = 48;    ///< likewise, where registers could hold the coordinates
inline constexpr std::int64_t fewest_results_in_lanes = 24;  ///< of a block; they repay preparing the registers
inline constexpr std::int64_t stack_mark_words = 512;        ///< fewer need no allocation
inline constexpr std::int64_t steps_per_rare_hit = 512;      ///< from here on, a branch on empty words is predictable
inline constexpr std::int64_t sparse_block_hits = 160;       ///< up to here, visit the set bits and skip the table

// Reductions. These fix the order of a float sum, so they do change its last bits.
inline constexpr std::int64_t reduction_block = 2048;
inline constexpr std::int64_t reduction_width = 8192;     ///< lines side by side; shorter reads defeat the prefetcher
inline constexpr std::int64_t reduction_part = 1 << 16;   ///< the fewest steps worth a task
inline constexpr std::int64_t reduction_tasks = 256;      ///< with fewer groups of lines, they are cut into parts
inline constexpr std::int64_t shortest_packed_fold = 16;  ///< shorter lines are transposed, unless they fill a pack
inline constexpr std::int64_t widest_window = 4;
inline constexpr std::int64_t largest_window = 64;
inline constexpr std::int64_t rows_folded_together = 8;
inline constexpr std::int64_t shortest_searched_line = 64;  ///< argmax transposes shorter ones
inline constexpr std::int64_t rows_located_together = 16;
inline constexpr std::int64_t near_rows_located_together = 64;  ///< a lane of one byte must count them
inline constexpr std::int64_t lines_folded_in_turn = 16;
inline constexpr std::int64_t shortest_paired_scan = 16;
inline constexpr std::int64_t folded_row_ahead = 512;  ///< bytes that are prefetched along each, if they are long

// Reductions that fuse.
inline constexpr std::int64_t fused_tile_steps = 8192;          ///< repay the planning of a tile
inline constexpr std::int64_t most_fused_tile_steps = 1 << 19;  ///< more would not stay in any cache
inline constexpr std::int64_t fused_run_steps = 256;            ///< the shortest run in memory that a tile takes
/// Past this, lines that are folded across take shorter runs.
inline constexpr std::int64_t cached_tile_steps = 1 << 16;
inline constexpr std::int64_t least_fused_run_steps = 32;
inline constexpr std::int64_t fused_strip_rows = 8;  ///< more would evict each other where strides are powers of two
inline constexpr std::int64_t most_prefetched_steps = 3 << 16;  ///< of the next tile
inline constexpr std::int64_t fused_block_packs = 256;          ///< are summed by themselves, to keep a sum accurate
inline constexpr std::int64_t costly_stage_share = 4;           ///< of a tile's time, where a cheap one has 1
inline constexpr int kept_cost = 20;                            ///< a term that costs so much is worth computing once

// Sorting and scattering.
inline constexpr std::int64_t longest_counted_row = 96;  ///< up to here, compare every pair of keys
inline constexpr std::int64_t selection_ratio = 8;       ///< select, and do not sort, to keep one key in this many
inline constexpr std::int64_t shortest_selected_row = 32;
inline constexpr std::int64_t most_counted_entries = 32;    ///< of a selection, that are compared pair by pair
inline constexpr std::int64_t largest_sampled_group = 128;  ///< of the keys whose minimum may set its first bar
inline constexpr std::int64_t picoseconds_per_sorted_key = 8000;
inline constexpr std::int64_t picoseconds_per_scattered_value = 500;
inline constexpr std::int64_t scattered_columns = 4096;  ///< of one task

// Matrix products. A task has a block of the output, which it sums a block of K at a time.
inline constexpr std::int64_t matmul_rows = 256;
inline constexpr std::int64_t matmul_column_bytes = 4 << 10;
inline constexpr std::int64_t matmul_depth = 192;
inline constexpr std::int64_t matmul_packed_bytes = 768;  ///< of each row of B, at a time
inline constexpr std::int64_t gemv_line_bytes = 16 << 10;

// GEMMs and convolutions: threads.
inline constexpr std::int64_t picoseconds_per_product = 25;
inline constexpr std::int64_t picoseconds_per_packed_weight = 1000;
inline constexpr double least_busy_share = 0.9;    ///< of the threads' time; tasks shrink until they keep it
inline constexpr int gemm_ranges_per_thread = 16;  ///< of consecutive tasks

// Convolutions: weights.
inline constexpr std::int64_t channel_block_bytes = 256;  ///< the output channels that are finished together
inline constexpr std::int64_t depthwise_block_bytes = 512;
inline constexpr std::int64_t channels_packed_together = 4;    ///< few, since each pass reads their weights again
inline constexpr std::int64_t channels_copied_together = 64;   ///< where there is one pass
inline constexpr std::int64_t staged_weight_bytes = 16 << 10;  ///< that are transposed in L1 on their way to the panels
inline constexpr std::int64_t fewest_staged_channels = 32;
inline constexpr std::int64_t panel_depth = 192;                ///< the rows that all places of a tile use in turn
inline constexpr std::int64_t cached_weight_bytes = 320 << 10;  ///< more are fetched ahead
inline constexpr std::int64_t steps_between_fetches = 32;
inline constexpr std::int64_t depthwise_steps_between_fetches = 2;
inline constexpr std::int64_t products_to_pack_weight = 100;  ///< take as long as packing one

// Convolutions: tiles.
inline constexpr std::int64_t conv_tile_bytes = 256 << 10;        ///< a task's buffers; they stay in L2
inline constexpr std::int64_t large_conv_tile_bytes = 576 << 10;  ///< where tiles have much to read in common
inline constexpr std::int64_t weights_over_tile = 16;  ///< in bytes; a tile may grow until that is their ratio
inline constexpr std::int64_t least_conv_tile_bytes = 16 << 10;
inline constexpr std::int64_t channels_first_slice = 32;  ///< of a thin layer's input channels
inline constexpr std::int64_t channels_last_slice = 128;  ///< fewer would make the reads short
inline constexpr std::int64_t stack_workspace_bytes = 24 << 10;
inline constexpr std::int64_t least_conv_workspace_bytes = 64 << 10;  ///< that even a tiny layer may take
inline constexpr std::int64_t fewest_task_outputs = 4096;             ///< smaller groups share a task
inline constexpr std::int64_t shortest_split_step = 8;                ///< in outputs for each phase that has taps
inline constexpr std::int64_t planar_row_start = 128;  ///< a new row costs as much as reading this many positions
inline constexpr std::int64_t interleaved_row_start = 8;
inline constexpr std::int64_t most_taps_read_in_place = 32;  ///< of a depthwise layer; more repay a patch
inline constexpr std::int64_t tile_over_edges = 6;  ///< the least ratio that repays running its padded edges apart

// Convolutions: regions that skip the taps in the padding.
inline constexpr std::int64_t most_taps_in_regions = 27;  ///< each box of them may become a form of the weights
inline constexpr std::int64_t fewest_region_channel_pairs = 1024;
inline constexpr std::int64_t positions_to_start_region = 16;  ///< take as long as reading its weights
inline constexpr double most_cost_of_regions = 0.85;           ///< along one axis, over that of the whole

// Winograd's transforms.
inline constexpr std::int64_t winograd_depth = 64;  ///< of a slice of input channels; it fixes the order of the sums
inline constexpr std::int64_t winograd_slice_bytes = 18 << 10;  ///< of one combination of inputs; it stays in L1
inline constexpr std::int64_t winograd_task_bytes = 400 << 10;  ///< stay in L2
inline constexpr std::int64_t winograd_rows_packed_together = 16;
inline constexpr std::int64_t fewest_winograd_products = 1 << 21;  ///< repay the planning
inline constexpr std::int64_t shared_cache_bytes = 12 << 20;       ///< more weights come from memory

/// What its planner counts. These choose among forms, and so do change the last bits.
namespace winograd_cycles {
inline constexpr double product = 0.5;          ///< of two registers
inline constexpr double direct_product = 0.56;  ///< with all that comes with it
inline constexpr double steps_per_sum = 3;      ///< take as long as starting and storing one
inline constexpr double transform = 2.5;        ///< for each register of the transformed inputs and sums
inline constexpr double copy = 2.5;             ///< of a register, to the patch or the output
inline constexpr double row = 8;                ///< to start one of those copies
inline constexpr double cached_byte = 0.08;     ///< of weights in the shared cache
inline constexpr double far_byte = 0.22;
inline constexpr double exposed_stream = 0.25;  ///< the part of those that products do not hide
inline constexpr double spilled_byte = 0.03;    ///< of a task's buffers
inline constexpr double start = 1500;           ///< of a slice or a block
inline constexpr double call = 20;
inline constexpr double packed_register = 28;  ///< of plain weights, from and to memory
inline constexpr double least_gain = 1.0;
}  // namespace winograd_cycles

// The gradient of a convolution's weights. These fix the order of its sums.
inline constexpr std::int64_t gradient_block_bytes = 1024;  ///< of output channels
inline constexpr std::int64_t gradient_sums_bytes = 384 << 10;
inline constexpr std::int64_t gradient_tile_bytes = 256 << 10;
inline constexpr std::int64_t gradient_tasks = 64;  ///< with fewer blocks of weights, the positions are cut into parts

}  // namespace tenweld::inline v1::detail::cpu_tuning
