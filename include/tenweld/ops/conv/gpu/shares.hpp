// Finishes a convolution whose bare sums, in one *share* or several for each result, another convolution has stored.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/conv/gpu/finisher.hpp"
#include "tenweld/ops/conv/plan/restated.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

/// Strides count bytes. Threads go through the results in the shares' order.
struct share_layout {
  std::byte* data;
  std::int64_t strides[conv_rank];
  std::int64_t segment_stride;
  std::int64_t bytes;
  int segments;
  divider extents[conv_rank];  ///< of the results
  std::uint32_t size;
  bool channels_inner;
};

template <class Sum, class Finisher>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    add_shares_kernel(const __grid_constant__ share_layout shares, const __grid_constant__ Finisher results) {
  std::uint32_t rest = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (rest >= shares.size) return;
  std::uint32_t at[conv_rank];
  if (shares.channels_inner) at[channel_axis] = shares.extents[channel_axis].split(rest);
#pragma unroll
  for (int i = 0; i < spatial_axes; ++i) at[i] = shares.extents[i].split(rest);
  if (!shares.channels_inner) at[channel_axis] = shares.extents[channel_axis].split(rest);
  at[batch_axis] = rest;
  const auto offset_by = [&](const std::int64_t* strides) {
    std::int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < conv_rank; ++axis) offset += at[axis] * strides[axis];
    return offset;
  };

  std::byte* const first = shares.data + offset_by(shares.strides);
  Sum sum = 0;
#pragma unroll 2
  for (int segment = 0; segment < shares.segments; ++segment)
    sum += global<Sum>(first + segment * shares.segment_stride);
  const run<sizeof(Sum), 1> sums[] = {{to_bits<Sum>(sum)}};
  results.finish(sums, {true}, channel_axis, [&](int k, int /*i*/) { return offset_by(results.tensors[k].strides); });
}

inline share_layout lay_shares(const conv_problem& original, const restated_conv& form, std::int64_t element_size,
                               bool channels_inner) {
  const auto extent = [](const conv_problem& problem, int axis) {
    return problem.output_shape()[static_cast<std::size_t>(conv_rank - 1 - axis)];
  };
  share_layout shares{};
  std::int64_t stride = element_size;
  for (int place = 0; place < conv_rank; ++place) {
    const int axis = channels_inner && place <= channel_axis ? (place + channel_axis) % (channel_axis + 1) : place;
    shares.strides[axis] = stride;
    shares.extents[axis] = divider(extent(original, axis));
    stride *= extent(form.problem, axis);
  }
  shares.segment_stride = form.segment_stride(shares.strides);
  shares.bytes = stride;
  shares.segments = static_cast<int>(form.segments);
  shares.size = static_cast<std::uint32_t>(element_count(original.output_shape()));
  shares.channels_inner = channels_inner;
  return shares;
}

/// Allocates the shares, and has `store(storing_epilogue)` fill them as a tensor with `stored_strides`. It then queues
/// their sums' way through the epilogue of `problem`.
template <class Sum, class Epilogue, class Store>
void finish_shares(const char* op, const gpu& device, const conv_problem& problem, const Epilogue& epilogue,
                   share_layout shares, const std::int64_t (&stored_strides)[conv_rank], const Store& store) {
  const auto memory = allocate(device, static_cast<std::size_t>(shares.bytes));
  shares.data = static_cast<std::byte*>(memory->data());
  operand table[2] = {{shares.data, sizeof(Sum), {}, {}}};
  for (int axis = 0; axis < conv_rank; ++axis) table[0].strides[axis] = stored_strides[axis];
  store(typename Epilogue::storing{{}, table});
  launch(op, device, &add_shares_kernel<Sum, finisher<Sum, Epilogue>>,
         {divide_up(std::int64_t{shares.size}, gpu_tuning::block_threads), gpu_tuning::block_threads}, shares,
         {epilogue, {problem}});
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
