// The forms of the weights that the kernels read, and which of them a convolution gets.
#pragma once

#include "tenweld/ops/conv/gpu/im2col.hpp"
#include "tenweld/ops/conv/gpu/repack.hpp"
#include "tenweld/ops/conv/plan/tma_costs.hpp"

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

/// In chunks, as [group][tap][chunk][output channel].
template <class T>
repacking weight_chunks(const conv_problem& problem, const conv_weights<T>& w) {
  const conv_axis* axes = problem.axes;
  const auto near = lesser<std::int64_t>(problem.out_channels & -problem.out_channels, gpu_tuning::conv_copied_chunks);
  repacking order =
      dense_repacking({{{near, w.out_stride},
                        {problem.out_channels / near, near * w.out_stride},
                        {chunks_of<T>(problem.in_channels), chunk_length<T> * w.in_stride, 0, chunk_length<T>},
                        {axes[0].kernel, w.tap_strides[0]},
                        {axes[1].kernel, w.tap_strides[1]},
                        {axes[2].kernel, w.tap_strides[2]},
                        {problem.groups, w.group_stride}},
                       w.in_stride,
                       problem.in_channels,
                       problem.tf32 && std::same_as<T, float>});
  // Neighbouring threads fill whole sectors, and then follow the source's memory.
  for (int i = 2; i < repacking::rank; ++i) {
    for (int j = i; j > 1 && magnitude(order.axes[j].source_stride) < magnitude(order.axes[j - 1].source_stride); --j) {
      std::swap(order.axes[j], order.axes[j - 1]);
    }
  }
  return order;
}

inline void check_weight_count(const char* op, const conv_problem& problem) {
  if (problem.weight_count() > max_kernel_steps) {
    fail<shape_error>(op, "w has ", problem.weight_count(), " elements, and a gpu takes at most ", max_kernel_steps,
                      "; split its channels over several calls");
  }
}

/// Whether the groups are large enough for a GEMM.
inline bool has_wide_groups(const conv_problem& problem) {
  return problem.groups == 1 || greater(problem.in_channels, problem.out_channels) > gpu_tuning::conv_thin_group;
}

template <class T>
bool suits_tiles(const conv_problem& problem, const conv_weights<T>& w) {
  bool suits = has_wide_groups(problem) && greater(problem.in_channels, problem.out_channels / 8) > 1;
  for (const conv_axis& axis : problem.axes) suits = suits && suits_phase_groups(axis, problem.transposed);
  return suits && weight_chunks(problem, w).size() <= max_kernel_steps;
}

template <class T>
storage_ptr<gpu> pack_for(const char* op, const gpu& device, const conv_problem& problem, const conv_weights<T>& w,
                          bool tiles) {
  return tiles ? repack<chunk_length<T>>(op, device, w.data, weight_chunks(problem, w), weight_slack(problem))
               : repack<1>(op, device, w.data, weights_by_tap(problem, w));
}

/// Chooses the form of a call's weights, and packs them when they are first needed.
template <class T>
class kernel_weights {
 public:
  bool tiles;
  bool by_im2col = false;
  std::int64_t spare_bytes;  ///< of the workspace

  kernel_weights(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
                 const conv_weights<T>& w)
      : tiles(suits_tiles(problem, w)),
        spare_bytes(problem.workspace() * std::int64_t{sizeof(T)}),
        op_(op),
        device_(device),
        summed_(problem),
        w_(w) {
    if (is_packed()) return;
    check_weight_count(op, problem);
    by_im2col = tiles && im2col_layout::repays(problem, x) && merge_taps_into_channels(problem, w_);
    if (by_im2col) summed_ = over_im2col(problem);
    const std::int64_t padded_bytes = (weight_chunks(summed_, w_).size() + weight_slack(summed_)) * chunk_bytes;
    tiles = tiles && padded_bytes < spare_bytes;
    spare_bytes -= padded_bytes;
    if (tiles) return;
    summed_ = problem;
    w_ = w;
  }

  [[nodiscard]] bool is_packed() const { return w_.packed != nullptr; }
  [[nodiscard]] bool has_plain_chunks() const { return tiles && !by_im2col; }

  const void* data() {
    if (is_packed()) return w_.packed;
    memory_ = pack_for(op_, device_, summed_, w_, tiles);
    return w_.packed = memory_->data();
  }

 private:
  const char* op_;
  const gpu& device_;
  conv_problem summed_;
  conv_weights<T> w_;
  storage_ptr<gpu> memory_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
