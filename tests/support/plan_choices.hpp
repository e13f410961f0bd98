// Every candidate of each GPU planner, and the GPUs that plans are made for without one at hand.
#pragma once

#include <vector>

#include "tenweld/ops/conv/plan/gradient_planner.hpp"
#include "tenweld/ops/matmul/plan/planner.hpp"

namespace test {

/// sm_75, sm_80, sm_86, sm_89, sm_90, sm_90a, a MIG slice of that, sm_100 and sm_120.
inline constexpr tenweld::detail::gpu_caps known_gpus[] = {{40, 64 << 10, 0, false, false, false},
                                                           {108, 163 << 10, 0, true, false, true, true},
                                                           {84, 99 << 10},
                                                           {128, 99 << 10},
                                                           {132, 227 << 10, 8, true},
                                                           {132, 227 << 10, 8, true, true},
                                                           {16, 227 << 10, 2, true, true},
                                                           {148, 227 << 10, 0, true, false, true, true},
                                                           {170, 99 << 10}};

#ifdef TENWELD_TEST_WGMMA
inline constexpr bool has_wgmma = true;
#else
inline constexpr bool has_wgmma = false;
#endif

inline std::vector<tenweld::detail::conv_choice> conv_choices() {
  using namespace tenweld::detail;
  std::vector<conv_choice> all;
  for (const conv_kernel kernel :
       {conv_kernel::direct, conv_kernel::upsampling, conv_kernel::depthwise, conv_kernel::gemm_col2im})
    all.push_back({conv_rewrite::none, kernel_choice{kernel}});
  const auto add = [&](conv_kernel kernel, input_path input, const tile_shape& tile) {
    for (const bool tf32x3 : {false, true}) {
      all.push_back({conv_rewrite::none, kernel_choice{kernel, input, tile, 1, false, tf32x3}});
      if (tile.rows != 128) continue;
      all.push_back({conv_rewrite::none, kernel_choice{kernel, input, tile, 2, true, tf32x3}});
      if (kernel == conv_kernel::sm90_tma)
        all.push_back({conv_rewrite::none, kernel_choice{kernel, input, tile, 3, false, tf32x3}});
    }
  };
  for (const input_path input : {input_path::in_place, input_path::copied, input_path::gathered, input_path::im2col}) {
    for (const tile_shape& tile : tma_tile_shapes) {
      for (const conv_kernel kernel : {conv_kernel::sm90_tma, conv_kernel::sm80_cp_async}) add(kernel, input, tile);
    }
    for (const tile_shape& tile : multistage_tiles) {
      if (input != input_path::gathered && (!is_wide(tile) || input != input_path::im2col))
        add(conv_kernel::multistage, input, tile);
    }
  }
  for (const tile_shape& tile : thin_tiles) {
    for (const bool tf32x3 : {false, true})
      all.push_back(
          {conv_rewrite::none, kernel_choice{conv_kernel::thin, input_path::in_place, tile, 1, false, tf32x3}});
  }
  for (const conv_rewrite rewrite : conv_rewrites) all.push_back({rewrite});
  return all;
}

inline std::vector<tenweld::detail::matmul_choice> matmul_choices(const tenweld::detail::gemm_element& element) {
  using namespace tenweld::detail;
  std::vector<matmul_choice> all;
  for (const int splits : {1, 3, 9}) {
    all.push_back({matmul_kernel::gemv, {}, splits});
    for (const bool tf32x3 : {false, true}) {
      if (tf32x3 && element.size != 4) break;
      all.insert(all.end(), {{matmul_kernel::multistage, narrow_matmul_tile(element), splits, tf32x3},
                             {matmul_kernel::multistage, wide_matmul_tile, splits, tf32x3}});
      for (const tile_shape& tile : tma_tile_shapes) {
        if (!tf32x3 || has_tma_tile(element.with_tf32x3(true), tile, known_gpus[5]))
          all.push_back({matmul_kernel::sm90_tma, tile, splits, tf32x3});
      }
    }
  }
  return all;
}

}  // namespace test
