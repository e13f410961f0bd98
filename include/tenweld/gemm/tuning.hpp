// The numbers that trade the speed of GEMMs on the GPU, measured on sm_90.
#pragma once

namespace tenweld::inline v1::detail::gpu_tuning {

inline constexpr int multiprocessor_bytes = 224 << 10;  ///< of shared memory; two or four multistage blocks share them

inline constexpr double launch_cycles = 2100;
// What the host needs for a call, and for each of its launches with the memory that it fills.
inline constexpr double queued_call_cycles = 3000;
inline constexpr double queued_launch_cycles = 9000;
inline constexpr double moved_bytes = 14;  ///< by a multiprocessor in a cycle, partly from L2

// What a multiprocessor does in a cycle:
inline constexpr int memory_bytes = 13;        ///< that it reads from the GPU's memory, if all do
inline constexpr int activated_elements = 16;  ///< in shared memory
inline constexpr int cache_bytes = 24;         ///< from L2
// Products of a row's K block and a column's, in the multistage mainloop with wide tiles.
inline constexpr int multistage_mma_k_blocks = 7;
inline constexpr double multistage_tf32x3_k_blocks = 3;
inline constexpr double multistage_fma_k_blocks = 2.5;
inline constexpr int multistage_narrow_percent = 65;  ///< of that rate
inline constexpr int multistage_stage_cycles = 1400;  ///< that a block needs besides, which other blocks can fill

inline constexpr int producer_sleep = 128;  ///< nanoseconds between looks at a full ring, before sm_90

inline constexpr int splits_per_thread = 16;  ///< the most that one adds up alone

inline constexpr int gemv_threads = 256;
inline constexpr int gemv_loads = 8;        ///< of chunks that a thread has in flight, or half as many as of elements
inline constexpr int gemv_line_bytes = 64;  ///< the fewest that neighbouring threads read together
inline constexpr int gemv_block_cycles = 900;  ///< of a multiprocessor's time, for each block
inline constexpr int raster_rows = 2048;       ///< tiles go down this many, and then across, so that they meet in L2

// What a multiprocessor does in a cycle of the TMA mainloop. Pairs are with wgmma and with mma.sync.
inline constexpr double tma_mma_k_blocks[] = {32, 18};  ///< products of a row's K block and a column's
inline constexpr double tma_tf32x3_k_blocks[] = {9, 3.5};
inline constexpr double tma_fma_k_blocks = 3;
inline constexpr int tma_staged_bytes = 64;
inline constexpr int tma_results = 12;
inline constexpr int tma_copied_bytes = 5;  ///< of an operand that is first copied into a form that TMA reads
// The cycles that it needs besides:
inline constexpr int tma_launch_cycles = 5000;
inline constexpr int tma_stage_cycles = 100;
inline constexpr int tma_tile_cycles = 600;
inline constexpr int tma_transposing_cycles = 450;  ///< for a stage of floats that is not K-major, and
inline constexpr int tma_plane_cycles = 40;         ///< for each of its planes
inline constexpr int tma_reduction_cycles = 5000;   ///< for the K splits of each of a warp's fragments
inline constexpr int tma_clustered_percent = 80;    ///< the share of the device that any size of cluster fills

}  // namespace tenweld::inline v1::detail::gpu_tuning
