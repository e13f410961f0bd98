// The numbers that trade the speed of convolutions on the GPU, measured on sm_90.
#pragma once

#include <cstdint>

#include "tenweld/gemm/tuning.hpp"

namespace tenweld::inline v1::detail::gpu_tuning {

inline constexpr std::int64_t conv_thin_group = 4;          ///< groups with no more channels than this skip the GEMM
inline constexpr std::int64_t conv_separate_channels = 96;  ///< enough to fill a tile with one phase
inline constexpr std::int64_t conv_tall_columns = 64;
inline constexpr int conv_least_wide_memory = 96 << 10;
inline constexpr std::int64_t conv_least_wide_tiles = 128;
inline constexpr int conv_readers_to_copy_input = 2;
inline constexpr int conv_copied_chunks = 4;    ///< that neighbouring lanes write together
inline constexpr int conv_im2col_channels = 4;  ///< an input with more is gathered by im2col rows only if
inline constexpr int conv_im2col_overlap = 4;   ///< no more of them than this hold each pixel
inline constexpr int conv_finished_vecs = 4;    ///< that a thread has in flight
// A rewritten convolution has at least:
inline constexpr std::int64_t conv_least_rewritten_input = 1 << 21;  ///< elements, to repay its further launches
inline constexpr std::int64_t conv_input_per_weight = 16;
inline constexpr std::int64_t conv_input_per_partial = 4;  ///< in bytes
// One whose weights and input swap roles has at least:
inline constexpr std::int64_t conv_least_swapped_weights = 1 << 23;
inline constexpr std::int64_t conv_channels_per_swapped_position = 8;

inline constexpr int conv_strips_per_thread = 4;
inline constexpr std::int64_t conv_strip_outputs_to_fill_device = 1 << 23;
inline constexpr int conv_col2im_bytes = 192 << 10;  ///< any more would leave too little L1 cache
inline constexpr int conv_col2im_pixels = 1408;
inline constexpr int conv_col2im_line_cost = 16;  ///< in pixels, where those are inner in memory

inline constexpr int upsampling_threads = 128;
inline constexpr int upsampling_blocks = 6;  ///< that share a multiprocessor
inline constexpr std::int64_t upsampling_threads_to_fill_device = 1 << 15;
inline constexpr int upsampling_rows = 2;        ///< that a thread has in flight
inline constexpr int upsampling_rows_ahead = 8;  ///< that it has asked L2 for
inline constexpr int upsampling_stretch = 24;    ///< the most rows that it takes

// The sm_90a kernel splits K:
inline constexpr int tma_split_cycles = 8000;  ///< if tiles are few, and take this long for each of a warp's fragments
inline constexpr int tma_uneven_cycles = 50000;       ///< if they are uneven, and take this long
inline constexpr double tma_gathered_elements = 1.6;  ///< that its producers gather in a cycle
// Past these limits the multistage kernels are faster. Waste is the tiles' work over the layer's.
inline constexpr int tma_least_channels = 16;
inline constexpr double tma_wgmma_waste = 5.4;
inline constexpr double tma_fma_waste = 2.1;
inline constexpr double tma_wgmma_gradient_waste = 12;
inline constexpr double tma_fma_gradient_waste = 1.3;
inline constexpr int tma_products_per_copy = 160;  ///< of an element that TMA cannot read as it is
inline constexpr int tma_gathered_step = 32;       ///< bytes between the rows that neighbouring lanes gather
inline constexpr int tma_gathered_stride = 8;      ///< from here on, gathering wins where a copy would not
inline constexpr int tma_ragged_cycles = 6000;     ///< that a tile sums for, if its pixels are not whole vecs
inline constexpr int tma_piece_stages = 512;       ///< of all tiles, in each piece of a gradient

inline constexpr int gradient_depthwise_bytes = 64;  ///< of each pixel in a block, so that a few rows fit the L1 cache
inline constexpr int gradient_direct_pairs = 4;      ///< so few pairs of channels would leave any tile nearly empty
inline constexpr int gradient_narrow_stage_bytes = 25 << 10;
inline constexpr int gradient_readers_to_copy = 6;
// Wide tiles are faster up to this share of the narrow ones' area:
inline constexpr int gradient_wide_percent = 140;
inline constexpr int gradient_wide_fma_percent = 170;
// With so few pixels, writing the sums takes most of the time:
inline constexpr int gradient_pixels_in_result_order = 1024;  ///< scattered reads beat scattered writes
inline constexpr int gradient_least_tma_pixels = 256;         ///< the TMA kernel loses by writing them twice
inline constexpr int gradient_shallow_bytes = 96 << 10;  ///< of a block's stages, so that two share a multiprocessor
inline constexpr int gradient_shallow_pixels = 64;       ///< whose gathering one tile repays

}  // namespace tenweld::inline v1::detail::gpu_tuning
