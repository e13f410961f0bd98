// Split-K: several blocks each sum a range of K, and their *partial* sums are added in the order of K, so that the bits
// repeat. Partials meet in a cluster's shared memory, or else in global memory.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/ptx/sm90.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/gemm/gpu/epilogue.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Each warp has Bytes of float `partials`, as has the same warp of the cluster's other blocks. Each block adds up some
/// of them, and gives the sums to the block that is to write this warp's results. Returns whether that is this one.
template <int Bytes>
TENWELD_DEVICE bool reduce_split_k_in_cluster(const std::byte* partials, const divider& splits) {
  const auto among_splits = [&](std::uint32_t number) { return splits.split(number); };
  const std::uint32_t own = among_splits(blockIdx.x);
  const std::uint32_t writing = among_splits(static_cast<std::uint32_t>(warp_index()));
  cluster_sync();
#pragma unroll 1
  for (std::uint32_t i = own * warp_size + static_cast<std::uint32_t>(lane_index()); i < Bytes / sizeof(float4);
       i += splits.divisor() * warp_size) {
    float4 sum{};
#pragma unroll 2
    for (std::uint32_t split = 0; split < splits.divisor(); ++split) {
      const float4 other = ld_cluster(cluster_address(partials + i * sizeof(float4), split));
      sum = {sum.x + other.x, sum.y + other.y, sum.z + other.z, sum.w + other.w};
    }
    st_cluster(cluster_address(partials + i * sizeof(float4), writing), sum);
  }
  cluster_sync();
  return own == writing;
}

/// Strides count bytes. Threads go through the results in the partials' order.
struct partial_layout {
  std::byte* data;
  std::int64_t strides[gemm_rank];
  std::int64_t split_stride;
  std::int64_t bytes;
  int splits;
  divider extents[gemm_rank];  ///< of the results
  std::uint32_t size;
  bool channels_inner;
};

template <class Sum, class Epilogue>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    reduce_split_k_kernel(const __grid_constant__ partial_layout partials, const __grid_constant__ Epilogue epilogue) {
  std::uint32_t rest = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (rest >= partials.size) return;
  std::uint32_t at[gemm_rank];
  if (partials.channels_inner) at[channel_axis] = partials.extents[channel_axis].split(rest);
#pragma unroll
  for (int i = 0; i < channel_axis; ++i) at[i] = partials.extents[i].split(rest);
  if (!partials.channels_inner) at[channel_axis] = partials.extents[channel_axis].split(rest);
  at[batch_axis] = rest;
  const auto offset_by = [&](const std::int64_t* strides) {
    std::int64_t offset = 0;
#pragma unroll
    for (int axis = 0; axis < gemm_rank; ++axis) offset += at[axis] * strides[axis];
    return offset;
  };

  std::byte* const first = partials.data + offset_by(partials.strides);
  Sum sum = 0;
#pragma unroll 8
  for (int split = 0; split < partials.splits; ++split) sum += global<Sum>(first + split * partials.split_stride);
  const vec<sizeof(Sum), 1> sums[] = {{to_bits<Sum>(sum)}};
  epilogue.finish(sums, {true}, channel_axis, [&](int k, int /*i*/) { return offset_by(epilogue.tensors[k].strides); });
}

/// One dense split of results with this shape, which is given outermost first.
inline partial_layout dense_partials(const shape_t<gemm_rank>& shape, std::int64_t sum_size, bool channels_inner) {
  partial_layout partials{};
  std::int64_t stride = sum_size;
  for (int place = 0; place < gemm_rank; ++place) {
    const int axis = channels_inner && place <= channel_axis ? (place + channel_axis) % (channel_axis + 1) : place;
    partials.strides[axis] = stride;
    partials.extents[axis] = divider(shape.rbegin()[axis]);
    stride *= shape.rbegin()[axis];
  }
  partials.split_stride = partials.bytes = stride;
  partials.splits = 1;
  partials.size = static_cast<std::uint32_t>(element_count(shape));
  partials.channels_inner = channels_inner;
  return partials;
}

/// Allocates the partials, and has `store(storing_program)` queue what fills them, as a tensor with `stored_strides`.
/// It then queues their sums' way through the epilogue.
template <class Sum, class Fused, std::invocable<const typename Fused::storing&> Store>
void reduce_split_k(const char* op, const gpu& device, partial_layout partials,
                    const std::int64_t (&stored_strides)[gemm_rank], const Fused& fused, const Store& store) {
  using epilogue = epilogue_for<Sum, Fused>;
  const auto memory = allocate(device, static_cast<std::size_t>(partials.bytes));
  partials.data = static_cast<std::byte*>(memory->data());
  operand table[2] = {{partials.data, sizeof(Sum), {}, {}}};
  for (int axis = 0; axis < gemm_rank; ++axis) table[0].strides[axis] = stored_strides[axis];
  store(typename Fused::storing{{}, table});
  launch(op, device, &reduce_split_k_kernel<Sum, epilogue>,
         {divide_up(std::int64_t{partials.size}, gpu_tuning::block_threads), gpu_tuning::block_threads}, partials,
         epilogue(fused));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
