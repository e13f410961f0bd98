// The cycles that each part of a convolution's kernels takes, fitted to the times of all candidates on an H100. See
// ops/conv/plan/cost.hpp for their use, and for the order within the arrays.
#pragma once

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail::conv_rates {

// Bytes that a multiprocessor writes in a cycle, in the launches around a kernel.
inline constexpr double repacked_bytes = 6.7;
inline constexpr double copied_bytes = 6.4;
inline constexpr double reduced_bytes = 7.5;
inline constexpr double im2col_bytes = 2.8;
inline constexpr double overlapped_bytes = 6;

// Staging.
inline constexpr double copied_chunk = 0.036;
inline constexpr double copied_piece = 0.15;
inline constexpr double gathered_element = 0.11;
inline constexpr double im2col_element = 0.097;
inline constexpr double copied_weights = 0.66;
inline constexpr double located_pixel = 2;

inline constexpr double direct_block[] = {790, 1700};
inline constexpr double direct_term[] = {360, 480, 820};
inline constexpr double direct_wait = 670;
inline constexpr double direct_term_wait = 130;

inline constexpr double upsampling_block = 250;
inline constexpr double upsampling_wait = 3000;

inline constexpr double depthwise_term[] = {83, 78};
inline constexpr double depthwise_round[] = {860, 3000};
inline constexpr double depthwise_staging = 1.3;
inline constexpr double depthwise_work_wait[] = {0.36, 5.1};
inline constexpr double depthwise_wait = 4900;

inline constexpr double col2im_chunk[] = {0.4, 0.64};
inline constexpr double col2im_product[] = {0.032, 0.11, 1, 0.23};
inline constexpr double col2im_partial = 0.041;
inline constexpr double col2im_result = 1.1;
inline constexpr double col2im_chunk_wait[] = {140, 83, 100, 620};
inline constexpr double col2im_wait = 2400;

inline constexpr double thin_step[] = {30, 38, 160};
inline constexpr double thin_half_step = 0.51;
inline constexpr double thin_weights = 0.14;
inline constexpr double thin_item = 4.3;
inline constexpr double thin_results = 280;
inline constexpr double thin_step_wait[] = {100, 170, 900};
inline constexpr double thin_uncached_wait = 41;
inline constexpr double thin_stage_wait = 2100;
inline constexpr double thin_item_wait = 13;
inline constexpr double thin_wait = 1700;

inline constexpr double narrow_product[] = {0.0036, 0.0042, 0.026, 0.064};
inline constexpr double wide_product[] = {0.00064, 0.00078, 0.034, 0.072};
inline constexpr double multistage_row[] = {0.2, 0.33, 0.95, 0.37};
inline constexpr double multistage_result[] = {0.012, 0.047, 0.22, 0.27};
inline constexpr double multistage_written_byte = 0.0058;
inline constexpr double gathering_wait[] = {0.099, 0.41};
inline constexpr double narrow_column_wait[] = {0.13, 0.2, 5.4, 6.3};
inline constexpr double wide_column_wait[] = {1, 1.2, 2.9, 2.2};
inline constexpr double multistage_start = 5.9;
inline constexpr double multistage_stage = 3;
inline constexpr double multistage_stage_wait[] = {230, 1400};
inline constexpr double multistage_step_wait[] = {5.6, 26, 180, 340};
inline constexpr double multistage_work_wait = 1.2;
inline constexpr double multistage_wait = 4100;

inline constexpr double tma_product[] = {0.021, 0.021, 0.089, 0.36};
inline constexpr double tma_mma_product[] = {0.035, 0.039, 0.2, 0.43};
inline constexpr double tma_row[] = {1.2, 0.97, 2.2, 1};
inline constexpr double tma_stage[] = {72, 97, 380, 560};
inline constexpr double tma_copied[] = {1, 0.33};
inline constexpr double tma_gathered[] = {0.28, 0.52};
inline constexpr double tma_gathered_row = 3.5;
inline constexpr double tma_result[] = {0.1, 0.14, 0.28, 0.14};
inline constexpr double tma_written_byte[] = {0.0028, 0.0041};
inline constexpr double tma_scattered_byte[][2] = {{0.13, 0.07}, {0.13, 0.094}};
inline constexpr double tma_reduced = 0.63;
inline constexpr double tma_tile = 960;
inline constexpr double tma_wait = 2800;

inline constexpr double cp_async_product[][2] = {{0.035, 0.036}, {0.039, 0.041}, {0.17}, {0.35}};
inline constexpr double cp_async_copied[] = {1.9, 3.4};
inline constexpr double cp_async_wait = 4100;

// The weights' gradient.
inline constexpr double direct_gradient_pair[] = {6.3, 1.3};
inline constexpr double direct_gradient_block = 4200;
inline constexpr double narrow_gradient_product[] = {2.7e-05, 0.0036, 0.0071};
inline constexpr double wide_gradient_product[] = {7e-05, 0.0011, 0.0079};
inline constexpr double gradient_staging[] = {0.8, 2.7, 2.8};
inline constexpr double used_gradient_product[] = {5.2e-05, 0.00096, 0.011};
inline constexpr double gradient_pixel = 0.12;
inline constexpr double gradient_result = 0.55;
inline constexpr double gradient_stage_wait = 3300;
inline constexpr double gradient_work_wait[] = {0.41, 0.64};
inline constexpr double gradient_wait = 1600;
inline constexpr double shallow_result = 0.2;
inline constexpr double shallow_gathered = 0.026;
inline constexpr double tma_gradient_pixel[] = {21, 56, 86};
inline constexpr double tma_gradient_result = 0.15;
inline constexpr double tma_gradient_wait = 650;

}  // namespace tenweld::inline v1::detail::conv_rates
