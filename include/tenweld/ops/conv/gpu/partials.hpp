// Finishes a convolution whose bare sums, in one *partial* or several for each result, another convolution has stored.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/ops/conv/plan/filter_rewrite.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Strides count bytes. Threads go through the results in the partials' order.
struct partial_layout {
  std::byte* data;
  std::int64_t strides[conv_rank];
  std::int64_t segment_stride;
  std::int64_t bytes;
  int segments;
  divider extents[conv_rank];  ///< of the results
  std::uint32_t size;
  bool channels_inner;
};

template <class Sum, class Epilogue>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    add_partials_kernel(const __grid_constant__ partial_layout partials, const __grid_constant__ Epilogue epilogue) {
  std::uint32_t rest = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (rest >= partials.size) return;
  std::uint32_t at[conv_rank];
  if (partials.channels_inner) at[channel_axis] = partials.extents[channel_axis].split(rest);
#pragma unroll
  for (int i = 0; i < spatial_axes; ++i) at[i] = partials.extents[i].split(rest);
  if (!partials.channels_inner) at[channel_axis] = partials.extents[channel_axis].split(rest);
  at[batch_axis] = rest;
  const auto offset_by = [&](const std::int64_t* strides) {
    std::int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < conv_rank; ++axis) offset += at[axis] * strides[axis];
    return offset;
  };

  std::byte* const first = partials.data + offset_by(partials.strides);
  Sum sum = 0;
#pragma unroll 2
  for (int segment = 0; segment < partials.segments; ++segment)
    sum += global<Sum>(first + segment * partials.segment_stride);
  const vec<sizeof(Sum), 1> sums[] = {{to_bits<Sum>(sum)}};
  epilogue.finish(sums, {true}, channel_axis, [&](int k, int /*i*/) { return offset_by(epilogue.tensors[k].strides); });
}

inline partial_layout lay_partials(const conv_problem& original, const filter_rewrite& form, std::int64_t element_size,
                                   bool channels_inner) {
  const auto extent = [](const conv_problem& problem, int axis) {
    return problem.output_shape()[static_cast<std::size_t>(conv_rank - 1 - axis)];
  };
  partial_layout partials{};
  std::int64_t stride = element_size;
  for (int place = 0; place < conv_rank; ++place) {
    const int axis = channels_inner && place <= channel_axis ? (place + channel_axis) % (channel_axis + 1) : place;
    partials.strides[axis] = stride;
    partials.extents[axis] = divider(extent(original, axis));
    stride *= extent(form.problem, axis);
  }
  partials.segment_stride = form.segment_stride(partials.strides);
  partials.bytes = stride;
  partials.segments = static_cast<int>(form.segments);
  partials.size = static_cast<std::uint32_t>(element_count(original.output_shape()));
  partials.channels_inner = channels_inner;
  return partials;
}

/// Allocates the partials, and has `store(storing_epilogue)` fill them as a tensor with `stored_strides`. It then
/// queues their sums' way through the epilogue of `problem`.
template <class Sum, class Fused, class Store>
void finish_partials(const char* op, const gpu& device, const conv_problem& problem, const Fused& fused,
                     partial_layout partials, const std::int64_t (&stored_strides)[conv_rank], const Store& store) {
  const auto memory = allocate(device, static_cast<std::size_t>(partials.bytes));
  partials.data = static_cast<std::byte*>(memory->data());
  operand table[2] = {{partials.data, sizeof(Sum), {}, {}}};
  for (int axis = 0; axis < conv_rank; ++axis) table[0].strides[axis] = stored_strides[axis];
  store(typename Fused::storing{{}, table});
  launch(op, device, &add_partials_kernel<Sum, epilogue_for<Sum, Fused>>,
         {divide_up(std::int64_t{partials.size}, gpu_tuning::block_threads), gpu_tuning::block_threads}, partials,
         {fused, {problem}});
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
