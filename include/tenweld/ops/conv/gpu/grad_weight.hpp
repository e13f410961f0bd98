// The gradient of a convolution's weights on the GPU.
#pragma once

#include "tenweld/ops/conv/gpu/conv.hpp"
#include "tenweld/ops/conv/gpu/wgrad/direct.hpp"
#include "tenweld/ops/conv/gpu/wgrad/multistage.hpp"
#include "tenweld/ops/conv/gpu/wgrad/shallow.hpp"
#include "tenweld/ops/conv/gpu/wgrad/sm90_tma.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

template <class T, class Plan>
void run_gradient(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& in,
                  const conv_tensor<T>& out, T* result, Plan plan) {
  using sum = compute_t<T>;
  const std::int64_t size = problem.weight_count();
  const auto for_each_piece = [&](const auto& visit) {
    for_each_conv_piece({problem}, max_conv_piece, [&](const conv_piece& piece) {
      // As many parts as fill the device once, in less memory than the piece's operands take.
      const std::int64_t filling = multiprocessor_count(op, device) * plan.resident_blocks() / plan.blocks_per_split();
      const std::int64_t affordable =
          piece.problem.workspace() / size * std::int64_t{sizeof(T)} / std::int64_t{sizeof(sum)} - 1;
      visit(piece, gradient_geometry(piece.problem, greater<std::int64_t>(lesser(filling, affordable), 1)));
    });
  };
  std::int64_t splits = 0;
  for_each_piece([&](const conv_piece& /*piece*/, const gradient_geometry& shape) { splits += shape.splits; });

  const std::int64_t splits_bytes = splits == 1 ? 0 : splits * size * std::int64_t{sizeof(sum)};
  const auto memory = allocate(device, static_cast<std::size_t>(splits_bytes));
  const gradient_target<T> whole{result, memory ? static_cast<sum*>(memory->data()) : nullptr,
                                 divider(plan.summed().taps()), divider(plan.summed().in_channels),
                                 static_cast<std::uint32_t>(size)};
  gradient_target<T> target = whole;
  for_each_piece([&](const conv_piece& piece, const gradient_geometry& shape) {
    plan.run(op, device,
             {piece.problem, shape, chunk_source::of(in, piece.in_start, problem.in_channels),
              chunk_source::of(out, piece.out_start, problem.out_channels),
              problem.workspace() * std::int64_t{sizeof(T)} - splits_bytes - 1},
             target);
    if (memory) target.splits += shape.splits * size;
  });
  if (!memory) return;
  const int sharing_bits = log2_above(static_cast<int>(lesser<std::int64_t>(divide_up(splits, 16), 32)));
  launch(op, device, &reduce_gradient_kernel<T>,
         {divide_up(size, gpu_tuning::block_threads >> sharing_bits), gpu_tuning::block_threads}, whole, splits,
         sharing_bits);
}

template <class T>
void queue_gradient(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& in,
                    const conv_tensor<T>& out, T* result) {
  const auto specialised = [&]<class Mma>(Mma /*mma*/) {
    return try_shallow_gradient<Mma>(op, device, problem, in, out, result) ||
           tma_gradient_plan<Mma>(op, device, problem, in, out).try_run(result);
  };
  if (try_with_float_sums<T>(problem, specialised)) return;
  if (has_wide_groups(problem) && problem.in_channels * problem.out_channels > gpu_tuning::gradient_direct_pairs) {
    const tiled_gradient_plan<T> plan(op, device, problem, im2col_layout::repays(problem, in));
    return run_gradient(op, device, problem, in, out, result, plan);
  }
  run_gradient(op, device, problem, in, out, result, direct_gradient_plan<T>(problem, in, out));
}

}  // namespace gpu_backend

/// For an ordinary convolution from `in` to `out`, of which nothing is empty, queues the sums of their products into
/// row-major [groups * out_channels, in_channels, kernel...].
template <class T>
void run_conv_grad_weight(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& in,
                          const conv_tensor<T>& out, T* result) {
  gpu_backend::check_weight_count(op, problem);
  const auto queue = [&](const conv_problem& own, const conv_tensor<T>& input, T* sums) {
    gpu_backend::queue_gradient(op, device, own, input, out, sums);
  };
  if (!gpu_backend::try_restated_gradient(op, device, problem, in, result, queue)) queue(problem, in, result);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
