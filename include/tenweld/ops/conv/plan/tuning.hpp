// The numbers that trade the speed of convolutions on the GPU, measured on sm_90.
#pragma once

#include <cstdint>

#include "tenweld/gemm/tuning.hpp"

namespace tenweld::inline v1::detail::gpu_tuning {

inline constexpr unsigned remembered_plans = 2048;  ///< of about 3 KB each

inline constexpr std::int64_t conv_separate_channels = 96;  ///< enough to fill a tile with one phase
inline constexpr int conv_least_wide_memory = 96 << 10;
inline constexpr int conv_copied_chunks = 4;  ///< that neighbouring lanes write together
inline constexpr int conv_finished_vecs = 4;  ///< that a thread has in flight

inline constexpr int conv_strips_per_thread = 4;
inline constexpr std::int64_t conv_strip_outputs_to_fill_device = 1 << 23;
inline constexpr int conv_col2im_bytes = 192 << 10;  ///< any more would leave too little L1 cache
inline constexpr int conv_col2im_pixels = 1408;
inline constexpr int conv_col2im_line_cost = 16;  ///< in pixels, where those are inner in memory

inline constexpr int depthwise_tile_pixels = 100;  ///< what starting a tile costs

inline constexpr int thin_thread_bytes = 320;       ///< of shared memory; the rest is the L1 cache
inline constexpr int thin_cached_bytes = 64 << 10;  ///< of weights that stay in that

inline constexpr int upsampling_threads = 128;
inline constexpr int upsampling_blocks = 6;  ///< that share a multiprocessor
inline constexpr std::int64_t upsampling_threads_to_fill_device = 1 << 15;
inline constexpr int upsampling_rows = 2;        ///< that a thread has in flight
inline constexpr int upsampling_rows_ahead = 8;  ///< that it has asked L2 for
inline constexpr int upsampling_stretch = 24;    ///< the most rows that it takes

inline constexpr int tma_least_channels = 16;

inline constexpr int gradient_depthwise_bytes = 64;  ///< of each pixel in a block, so that a few rows fit the L1 cache
inline constexpr int gradient_narrow_stage_bytes = 25 << 10;
inline constexpr int gradient_readers_to_copy = 6;
// With so few pixels, writing the sums takes most of the time:
inline constexpr int gradient_pixels_in_result_order = 1024;  ///< scattered reads beat scattered writes
inline constexpr int gradient_shallow_bytes = 96 << 10;  ///< of a block's stages, so that two share a multiprocessor

}  // namespace tenweld::inline v1::detail::gpu_tuning
