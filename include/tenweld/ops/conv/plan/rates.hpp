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
inline constexpr double copied_weights = 0.38;
inline constexpr double located_pixel = 1.9;

inline constexpr double direct_block[] = {1200, 1300};
inline constexpr double direct_term[] = {240, 440, 820};
inline constexpr double direct_wait = 850;
inline constexpr double direct_term_wait = 210;

inline constexpr double upsampling_block = 320;
inline constexpr double upsampling_wait = 3000;

inline constexpr double depthwise_term[] = {88, 78};
inline constexpr double depthwise_round[] = {1100, 2300};
inline constexpr double depthwise_staging = 2.1;
inline constexpr double depthwise_work_wait[] = {0.29, 3.1};
inline constexpr double depthwise_wait = 1400;

inline constexpr double col2im_chunk[] = {0.42, 0.66};
inline constexpr double col2im_product[] = {0.032, 0.12, 1, 0.38};
inline constexpr double col2im_partial = 0.04;
inline constexpr double col2im_result = 0.99;
inline constexpr double col2im_chunk_wait[] = {150, 70, 100, 590};
inline constexpr double col2im_wait = 2300;

inline constexpr double thin_step[] = {30, 35, 130};
inline constexpr double thin_half_step = 0.7;
inline constexpr double thin_weights = 0.13;
inline constexpr double thin_item = 4.7;
inline constexpr double thin_results = 220;
inline constexpr double thin_step_wait[] = {150, 170, 910};
inline constexpr double thin_uncached_wait = 70;
inline constexpr double thin_stage_wait = 1500;
inline constexpr double thin_item_wait = 12;
inline constexpr double thin_wait = 2600;

inline constexpr double narrow_product[] = {0.0039, 0.0035, 0.032, 0.08};
inline constexpr double wide_product[] = {0.00075, 0.0011, 0.032, 0.068};
inline constexpr double multistage_row[] = {0.36, 0.44, 1.3, 0.34};
inline constexpr double multistage_result[] = {0.016, 0.052, 0.23, 0.2};
inline constexpr double multistage_written_byte = 0.011;
inline constexpr double gathering_wait[] = {0.11, 0.56};
inline constexpr double narrow_column_wait[] = {0.2, 0.22, 0.81, 6.1};
inline constexpr double wide_column_wait[] = {0.76, 1, 1.1, 1.7};
inline constexpr double multistage_start = 4.8;
inline constexpr double multistage_stage = 2.4;
inline constexpr double multistage_stage_wait[] = {770, 1700};
inline constexpr double multistage_step_wait[] = {10, 37, 330, 360};
inline constexpr double multistage_work_wait = 1.5;
inline constexpr double multistage_wait = 2900;

inline constexpr double tma_product[] = {0.025, 0.023, 0.087, 0.33};
inline constexpr double tma_mma_product[] = {0.04, 0.039, 0.28};
inline constexpr double tma_row[] = {1.1, 0.8, 3.4, 1};
inline constexpr double tma_stage[] = {61, 110, 230, 300};
inline constexpr double tma_copied[] = {2, 0.38};
inline constexpr double tma_gathered[] = {0.29, 0.51};
inline constexpr double tma_gathered_row = 2.8;
inline constexpr double tma_result[] = {0.12, 0.13, 0.47, 0.25};
inline constexpr double tma_written_byte[] = {0.0033, 0.0062};
inline constexpr double tma_scattered_byte[] = {0.077, 0.023};
inline constexpr double tma_reduced = 0.89;
inline constexpr double tma_tile = 1300;
inline constexpr double tma_wait = 2800;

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
