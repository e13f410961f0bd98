// Every candidate of each GPU planner, and the GPUs that plans are made for without one at hand.
#pragma once

#include <vector>

#include "tenweld/ops/conv/plan/gradient_planner.hpp"
#include "tenweld/ops/matmul/plan/planner.hpp"

namespace test {

/// sm_75, sm_80, sm_86, sm_89, sm_90, sm_90a, a MIG slice of that, sm_100 and sm_120.
inline constexpr tenweld::detail::gpu_caps known_gpus[] = {{40, 64 << 10},     {108, 163 << 10}, {84, 99 << 10},
                                                           {128, 99 << 10},    {132, 227 << 10}, {132, 227 << 10, 8},
                                                           {16, 227 << 10, 2}, {148, 227 << 10}, {170, 99 << 10}};

inline std::vector<tenweld::detail::conv_choice> conv_choices() {
  using namespace tenweld::detail;
  std::vector<conv_choice> all;
  const auto add = [&](const kernel_choice& kernel) { all.push_back({conv_rewrite::none, kernel}); };
  for (const conv_kernel kernel : {conv_kernel::direct, conv_kernel::upsampling, conv_kernel::gemm_col2im})
    add({kernel});
  for (const input_path input : {input_path::in_place, input_path::copied, input_path::gathered, input_path::im2col}) {
    for (const tile_shape& tile : tma_tile_shapes) {
      for (const int splits : {1, 3}) add({conv_kernel::sm90_tma, input, tile, splits});
    }
    if (input == input_path::gathered) continue;
    for (const tile_shape& tile :
         {multistage_tile({4}), multistage_tile({8}), tall_multistage_tile, wide_multistage_tile}) {
      if (tile != wide_multistage_tile || input != input_path::im2col) add({conv_kernel::multistage, input, tile});
    }
  }
  for (const conv_rewrite rewrite :
       {conv_rewrite::space_to_depth, conv_rewrite::split_filter, conv_rewrite::swap_ab, conv_rewrite::split_n})
    all.push_back({rewrite});
  return all;
}

inline std::vector<tenweld::detail::gradient_choice> gradient_choices(const tenweld::detail::gemm_element& element) {
  using namespace tenweld::detail;
  std::vector<gradient_choice> all = {{gradient_kernel::direct},
                                      {gradient_kernel::direct, {}, false, true},
                                      {gradient_kernel::shallow},
                                      {gradient_kernel::sm90_tma},
                                      {gradient_kernel::multistage, wide_multistage_tile}};
  for (const int across : {1, 2, 4}) {
    for (const bool by_im2col : {false, true})
      all.push_back({gradient_kernel::multistage, multistage_gradient_tiling::narrow_tile(element, across), by_im2col});
  }
  return all;
}

inline std::vector<tenweld::detail::matmul_choice> matmul_choices(const tenweld::detail::gemm_element& element) {
  using namespace tenweld::detail;
  std::vector<matmul_choice> all;
  for (const int splits : {1, 3, 9}) {
    all.insert(all.end(), {{matmul_kernel::gemv, {}, splits},
                           {matmul_kernel::multistage, narrow_matmul_tile(element), splits},
                           {matmul_kernel::multistage, wide_matmul_tile, splits}});
    for (const tile_shape& tile : tma_tile_shapes) all.push_back({matmul_kernel::sm90_tma, tile, splits});
  }
  return all;
}

}  // namespace test
