// The numbers that trade speed on the GPU, measured on sm_90. GEMMs and their ops have files of their own.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail::gpu_tuning {

inline constexpr int block_threads = 256;

// Memory that waits for streams which may be gone.
inline constexpr std::size_t most_stranded_bytes = 256 << 20;  ///< more are worth a wait for the whole GPU
inline constexpr std::size_t least_stranded_bytes = 64 << 10;  ///< that a block counts for
inline constexpr std::size_t most_known_streams = 1024;        ///< past this, some have been destroyed
inline constexpr std::size_t bytes_per_event = 4 << 20;        ///< of the host objects that queued work needs

// Elementwise.
inline constexpr int chunk_steps_per_lane = 16;         ///< in long rows, with up to four inputs
inline constexpr std::int64_t least_tiled_extent = 16;  ///< narrower tiles would be mostly empty

// Compaction. A tile has a word of 32 steps, or several, for each thread.
inline constexpr int compaction_threads = 256;
inline constexpr int compaction_blocks = 4;  ///< that a multiprocessor has registers for; sm_75 has threads for no more
inline constexpr int marking_vecs = 4;       ///< loads that a thread has in flight
inline constexpr int cheap_condition = 8;    ///< a cost up to which it has twice as many
inline constexpr int compaction_large_tiles = 3;  ///< that fill a multiprocessor's shared memory
inline constexpr int most_words_per_thread = 43;
inline constexpr int most_words_in_lone_tile = 4;
inline constexpr int joined_results = 900;           ///< that a warp aims to stage at once, of the 1024 that fit
inline constexpr int full_word_bits = 12;            ///< a word with more is staged by its whole warp,
inline constexpr int most_full_words = 8;            ///< if no more lanes than this have one
inline constexpr int polls_before_waiting = 50'000;  ///< for a count that the host needs

// Reductions and scans.
inline constexpr int line_vecs = 4;
inline constexpr std::int64_t warps_to_fill_device = 4096;
inline constexpr std::int64_t least_scan_warps = 1024;        ///< with fewer, cutting lines is worth reading them twice
inline constexpr std::int64_t shortest_tiled_scan = 1 << 16;  ///< of a single line, which then takes one pass
inline constexpr std::int64_t scan_warp_vecs = 256;           ///< that a warp takes, of lines that are shorter

// Reductions that fuse.
inline constexpr int team_block_threads = 128;  ///< at least
inline constexpr int clustered_threads = 256;   ///< a larger team is spread over a cluster
inline constexpr int staged_bytes_per_thread = 256;
inline constexpr int fewest_team_members = 4;      ///< along a line; their vecs then fill whole sectors
inline constexpr int team_lines = 32;              ///< across lines; they then fill whole sectors
inline constexpr int waves_of_rounds = 4;          ///< with fewer, each team takes one line
inline constexpr int fused_threads_to_fill = 512;  ///< a multiprocessor
inline constexpr int most_fused_visits = 1024;     ///< of a thread, which adds them one after another
inline constexpr int most_visits_of_few = 32;      ///< where the teams leave multiprocessors idle

// Recurrences.
inline constexpr int recurrence_threads = 64;  ///< few, so that a narrow one reaches every multiprocessor
inline constexpr int recurrence_loads = 32;    ///< in flight

// Batches of rows.
inline constexpr int batch_parameter_bytes = 3840;            ///< a table up to this size travels with the launch
inline constexpr std::int64_t batch_steps_per_launch = 8192;  ///< a block reduces these in the time of a launch
inline constexpr std::int64_t batch_threads_to_fill_device = 1 << 16;

// Sorting.
inline constexpr std::int64_t longest_counted_row = 96;  ///< up to here, compare every pair of keys
inline constexpr std::int64_t most_selected = 1024;      ///< keys of a row; to keep more, it is sorted
inline constexpr std::int64_t shortest_selected_row = 48;
inline constexpr std::int64_t longest_ungrouped_row = 4096;
inline constexpr std::int64_t least_selected_group = 16;
inline constexpr std::int64_t long_runs_side_by_side = 16;  ///< lines of a scatter, at least
inline constexpr int sorted_keys_per_thread = 8;
inline constexpr int sorted_digit_bits = 4;
inline constexpr std::int64_t sorted_batch = 1 << 24;  ///< keys of long rows that share scratch memory and launches

}  // namespace tenweld::inline v1::detail::gpu_tuning
