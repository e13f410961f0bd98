// The gradient of a convolution's weights on the GPU: asks the planner, and carries its plan out.
#pragma once

#include "tenweld/gemm/gpu/split_k.hpp"
#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"
#include "tenweld/ops/conv/gpu/wgrad/direct.hpp"
#include "tenweld/ops/conv/gpu/wgrad/multistage.hpp"
#include "tenweld/ops/conv/gpu/wgrad/shallow.hpp"
#include "tenweld/ops/conv/gpu/wgrad/sm90_tma.hpp"
#include "tenweld/ops/conv/plan/gradient_planner.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// One gradient, of the problem that its plan has. The device is current.
template <class T>
struct gradient_executor {
  const char* op;
  const gpu& device;
  const gradient_plan& plan;
  sm90_tma_gradient_pointer sm90_tma;
  conv_tensor<T> in;
  conv_tensor<T> out;

  void run(T* result) const {
    if constexpr (sizeof(T) < 8) {
      if (plan.kernel == gradient_kernel::sm90_tma) return run_sm90_tma(result);
      if (plan.kernel == gradient_kernel::shallow) {
        return for_each_piece(
            [&](const gradient_piece& piece) { launch_shallow_gradient(op, device, plan, piece, result); });
      }
    }
    run_in_splits(result);
  }

 private:
  template <std::invocable<const gradient_piece&> Visit>
  void for_each_piece(const Visit& visit) const {
    for (const gradient_step& step : plan.steps) {
      const conv_problem& problem = step.piece.problem;
      gradient_piece piece{problem, gradient_geometry(problem, step.most_splits),
                           chunk_source::of(in, step.piece.in_start, problem.in_channels),
                           chunk_source::of(out, step.piece.out_start, problem.out_channels)};
      const storage_ptr<gpu> copies[] = {
          step.copies_out ? copy_into_chunks<T>(op, device, piece.out, problem.output_shape()) : nullptr,
          step.copies_in ? copy_into_chunks<T>(op, device, piece.in, problem.input_shape()) : nullptr};
      visit(piece);
    }
  }

  void run_in_splits(T* result) const {
    using sum = compute_t<T>;
    const conv_problem summed = plan.summed();
    const std::int64_t size = summed.weight_count();
    const auto launch_into = [&](void* splits) {
      gradient_target<T> target{result, static_cast<sum*>(splits), divider(summed.taps()), divider(summed.in_channels),
                                static_cast<std::uint32_t>(size)};
      for_each_piece([&](const gradient_piece& piece) {
        plan.kernel == gradient_kernel::direct ? launch_direct_gradient(op, device, plan, piece, target)
                                               : launch_multistage_gradient(op, device, plan, piece, target);
        if (splits != nullptr) target.splits += piece.shape.splits * size;
      });
    };
    if (plan.splits == 1) return launch_into(nullptr);

    // The taps are axis 0, and the rows axis 1.
    const partial_layout partials =
        dense_partials({1, summed.in_channels, 1, summed.groups * summed.out_channels, summed.taps()}, sizeof(sum),
                       true, static_cast<int>(plan.splits));
    const std::int64_t channel_bytes = summed.taps() * std::int64_t{sizeof(T)};
    reduce_split_k<T>(
        op, device, partials, partials.strides,
        storing_sums<T, T>(result, {sizeof(T), summed.in_channels * channel_bytes, 0, channel_bytes, 0}).shared,
        [&](const storing_forms<T>& sums) { launch_into(sums.own.tensors[0].data); });
  }

  void run_sm90_tma(T* result) const {
    gradient_squares squares(plan.filter.problem);
    const auto memory = allocate(device, static_cast<std::size_t>(plan.splits * squares.split_size) * sizeof(float));
    squares.first = static_cast<float*>(memory->data());
    int begun_splits = 0;
    for_each_piece([&](const gradient_piece& piece) {
      launch_sm90_tma_gradient(op, device, sm90_tma, plan, piece, squares, begun_splits);
      begun_splits = greater(begun_splits, piece.shape.splits);
    });
    reduce_squares(op, device, squares, begun_splits, result);
  }
};

}  // namespace gpu_backend

/// For an ordinary convolution from `in` to `out`, of which nothing is empty, queues the sums of their products into
/// row-major [groups * out_channels, in_channels, kernel...].
template <class T>
void run_conv_grad_weight(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& in,
                          const conv_tensor<T>& out, T* result) {
  using namespace gpu_backend;
  check_weight_count(op, problem);
  const device_scope scope(op, device);
  const auto sm90_tma =
      problem.out_channels >= gpu_tuning::tma_least_channels ? sm90_tma_gradient_for<T>(problem.tf32) : nullptr;
  const gradient_plan plan =
      planned<gradient_choice>(op, gradient_call{problem, element_of<T>(problem.tf32), in.erased(), out.erased()},
                               caps_for(op, device, sm90_tma));
  const gradient_executor<T> executor{op, device, plan, sm90_tma, plan.filter.input(in), out};
  if (!plan.space_to_depth) return executor.run(result);

  const auto memory = allocate(device, static_cast<std::size_t>(problem.weight_count()) * sizeof(T));
  T* const sums = static_cast<T*>(memory->data());
  executor.run(sums);
  repacking back = rewritten_weights(plan.filter, row_major_weights<T>(problem, result));
  for (repacking::axis& axis : back.axes) std::swap(axis.source_stride, axis.target_stride);
  repack_into<1>(op, device, sums, back, result);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
