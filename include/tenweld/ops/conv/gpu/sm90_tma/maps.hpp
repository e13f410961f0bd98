// A convolution's input as TMA's im2col mode reads it.
#pragma once

#include "tenweld/gemm/gpu/sm90/tensor_map.hpp"
#include "tenweld/ops/conv/plan/phase_groups.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A copy takes a K block of channels from each of `pixels` positions of the phase groups, which `tma_can_walk`.
inline CUtensorMap map_of_pixels(const char* op, const gemm_element& element, const chunk_source& x,
                                 const shape_t<conv_rank>& shape, const phase_group (&axes)[spatial_axes], int pixels) {
  const std::int64_t channels = (shape[1] / x.channels - 1) * x.group_stride / element.size + x.channels;
  const std::int64_t extents[] = {channels, shape[4], shape[3], shape[2], shape[0]};
  int before[spatial_axes];
  int after[spatial_axes];
  cuuint32_t steps[conv_rank] = {1, 1, 1, 1, 1};
  for (int i = 0; i < spatial_axes; ++i) {
    before[i] = axes[i].in_first;
    after[i] = before[i] + (axes[i].positions - 1) * axes[i].in_step - static_cast<int>(extents[i + 1] - 1);
    steps[i + 1] = static_cast<cuuint32_t>(axes[i].in_step);
  }
  const tma_tensor all(tma_type_of(element), x.data, extents,
                       {x.strides[0], x.strides[1], x.strides[2], x.strides[batch_axis]});
  return im2col_map(op, all, before, after, steps, element.k_block_length(), pixels);
}

/// `at` is where the first position's first tap is, and `tap` the way from there to the wanted one.
TENWELD_DEVICE void load_pixels(const copy_target& target, const CUtensorMap& map, const int (&at)[conv_rank],
                                const int (&tap)[spatial_axes]) {
  tma_load_im2col(target, map, {at[channel_axis], at[0], at[1], at[2], at[batch_axis]}, tap);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
