// The forms of the weights that the kernels read.
#pragma once

#include "tenweld/ops/conv/gpu/repack.hpp"
#include "tenweld/ops/conv/plan/call.hpp"
#include "tenweld/ops/conv/plan/filter_rewrite.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// As [tap][input channel][group][output channel].
template <class T>
repacking weights_by_tap(const conv_problem& problem, const conv_weights<T>& w) {
  const conv_axis* axes = problem.axes;
  return dense_repacking({{{problem.out_channels, w.out_stride},
                           {problem.groups, w.group_stride},
                           {problem.in_channels, w.in_stride},
                           {axes[0].kernel, w.tap_strides[0]},
                           {axes[1].kernel, w.tap_strides[1]},
                           {axes[2].kernel, w.tap_strides[2]}},
                          0,
                          1,
                          false});
}

/// In chunks, as [group][tap][chunk][output channel], or as [group][chunk][tap][output channel].
template <class T>
repacking weight_chunks(const conv_problem& problem, const conv_weights<T>& w, bool taps_are_columns = false) {
  const conv_axis* axes = problem.axes;
  const auto near_channels =
      lesser<std::int64_t>(problem.out_channels & -problem.out_channels, gpu_tuning::conv_copied_chunks);
  repacking order =
      dense_repacking({{{near_channels, w.out_stride},
                        {problem.out_channels / near_channels, near_channels * w.out_stride},
                        {chunks_of<T>(problem.in_channels), chunk_length<T> * w.in_stride, 0, chunk_length<T>},
                        {axes[0].kernel, w.tap_strides[0]},
                        {axes[1].kernel, w.tap_strides[1]},
                        {axes[2].kernel, w.tap_strides[2]},
                        {problem.groups, w.group_stride}},
                       w.in_stride,
                       problem.in_channels,
                       problem.tf32 && std::same_as<T, float>});
  if (taps_are_columns) {
    for (int i = 2; i < 2 + spatial_axes; ++i) std::swap(order.axes[i], order.axes[i + 1]);
    order = dense_repacking(order);
  }
  // Neighbouring threads fill whole sectors, and then follow the source's memory.
  for (int i = 2; i < repacking::rank; ++i) {
    for (int j = i; j > 1 && magnitude(order.axes[j].source_stride) < magnitude(order.axes[j - 1].source_stride); --j) {
      std::swap(order.axes[j], order.axes[j - 1]);
    }
  }
  return order;
}

/// As the row-major weights of the rewritten problem.
template <class T>
repacking rewritten_weights(const filter_rewrite& form, const conv_weights<T>& w) {
  repacking order{{}, 0, 1, false};
  repacking::axis* next = order.axes;
  for (const auto& [extent, stride] : form.weight_axes(w)) *next++ = {extent, stride};
  return dense_repacking(order);
}

inline void check_weight_count(const char* op, const conv_problem& problem) {
  if (problem.weight_count() > max_kernel_steps) {
    fail<shape_error>(op, "w has ", problem.weight_count(), " elements, and a gpu takes at most ", max_kernel_steps,
                      "; split its channels over several calls");
  }
}

/// For the GEMM kernels, or else for the direct ones.
template <class T>
storage_ptr<gpu> pack_for(const char* op, const gpu& device, const conv_problem& problem, const conv_weights<T>& w,
                          bool gemm) {
  return gemm ? repack<chunk_length<T>>(op, device, w.data, weight_chunks(problem, w), weight_slack(problem))
              : repack<1>(op, device, w.data, weights_by_tap(problem, w));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
