// Adds up the partials of conv_rewrite::col2im. A thread takes one result.
#pragma once

#include "tenweld/gemm/gpu/split_k.hpp"
#include "tenweld/ops/conv/gpu/direct/axis.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct overlap_add {
  direct_axis axes[spatial_axes];
  partial_layout results;
  chunk_source partials;  ///< whose channels are [group][tap][output channel]
  divider out_channels;
};

template <class Sum, class Epilogue>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    overlap_add_kernel(const __grid_constant__ overlap_add job, const __grid_constant__ Epilogue epilogue) {
  const std::uint32_t index = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  await_last_kernel();
  if (index >= job.results.size) return;
  std::uint32_t at[conv_rank];
  job.results.locate(index, at);
  direct_axis::taps taps[spatial_axes];
#pragma unroll
  for (int i = 0; i < spatial_axes; ++i) taps[i] = job.axes[i].taps_of(static_cast<int>(at[i]), true);

  const chunk_source& partials = job.partials;
  std::uint32_t group = at[channel_axis];
  const auto channel = static_cast<int>(job.out_channels.split(group));
  const std::byte* const first = partials.data + at[batch_axis] * partials.strides[batch_axis] +
                                 group * partials.group_stride + partials.offset_of(channel);
  const auto for_each_tap = [&](int axis, int outer_tap, const std::byte* outer, const auto& visit) {
    const direct_axis& own = job.axes[axis];
    for (int k = taps[axis].first, i = taps[axis].first_input; k < own.kernel && i >= 0;
         k += taps[axis].step, i += taps[axis].input_step) {
      if (i < own.in) visit(outer_tap * own.kernel + k, outer + i * partials.strides[axis]);
    }
  };
  Sum sum = 0;
  for_each_tap(2, 0, first, [&](int deep, const std::byte* plane) {
    for_each_tap(1, deep, plane, [&](int high, const std::byte* line) {
      for_each_tap(0, high, line, [&](int tap, const std::byte* pixel) {
        sum += __ldg(reinterpret_cast<const Sum*>(
            pixel + partials.offset_of(tap * static_cast<int>(job.out_channels.divisor()))));
      });
    });
  });
  const vec<sizeof(Sum), 1> sums[] = {{to_bits<Sum>(sum)}};
  epilogue.finish(sums, {true}, channel_axis,
                  [&](int k, int /*i*/) { return offset_at(at, epilogue.tensors[k].strides); });
}

template <class Sum, class Epilogue>
void launch_overlap_add(const char* op, const gpu& device, const conv_problem& problem, const partial_layout& partials,
                        const Epilogue& epilogue) {
  overlap_add job{};
  for (int i = 0; i < spatial_axes; ++i) job.axes[i] = direct_axis(problem.axes[i]);
  job.results =
      dense_partials(problem.output_shape(), sizeof(Sum), has_channels_innermost(epilogue.tensors[0].strides));
  job.partials.data = partials.data;
  for (int axis = 0; axis < conv_rank; ++axis) job.partials.strides[axis] = partials.strides[axis];
  job.partials.group_stride = problem.taps() * problem.out_channels * partials.strides[channel_axis];
  job.out_channels = divider(problem.out_channels);
  launch(op, device, &overlap_add_kernel<Sum, Epilogue>,
         {divide_up(std::int64_t{job.results.size}, gpu_tuning::block_threads), gpu_tuning::block_threads, 0,
          has_grid_dependencies},
         job, epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
