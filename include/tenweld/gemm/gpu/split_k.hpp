// Split-K: several blocks each sum a range of K, and their *partial* sums are added in the order of K, so that the bits
// repeat. Partials meet in a cluster's shared memory, or else in global memory.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/ptx/grid_dependency.hpp"
#include "tenweld/backend/gpu/ptx/sm90.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/gemm/gpu/chain_epilogue.hpp"
#include "tenweld/gemm/tuning.hpp"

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

  [[nodiscard]] TENWELD_HOST_DEVICE int inner_axis() const { return channels_inner ? channel_axis : 0; }

  TENWELD_DEVICE void locate(std::uint32_t index, std::uint32_t (&at)[gemm_rank]) const {
    if (channels_inner) at[channel_axis] = extents[channel_axis].split(index);
#pragma unroll
    for (int i = 0; i < channel_axis; ++i) at[i] = extents[i].split(index);
    if (!channels_inner) at[channel_axis] = extents[channel_axis].split(index);
    at[batch_axis] = index;
  }
};

TENWELD_DEVICE std::int64_t offset_at(const std::uint32_t (&at)[gemm_rank], const std::int64_t* strides) {
  std::int64_t offset = 0;
#pragma unroll
  for (int axis = 0; axis < gemm_rank; ++axis) offset += at[axis] * strides[axis];
  return offset;
}

/// A thread takes Length results that are neighbours in the partials. With many splits, 2^sharing_bits threads of a
/// block each add up some, and the first of them the rest.
template <class Sum, int Length, class Epilogue>
TENWELD_DEVICE void reduce_vec(const partial_layout& partials, const Epilogue& epilogue, int sharing_bits,
                               std::byte* memory) {
  using sum_vec = vec<sizeof(Sum), Length>;
  const std::uint32_t width = gpu_tuning::block_threads >> sharing_bits;
  const std::uint32_t index = (blockIdx.x * width + (threadIdx.x & (width - 1))) * Length;
  std::uint32_t at[gemm_rank];
  partials.locate(index, at);

  Sum totals[Length] = {};
  const auto add = [&](const sum_vec& part) {
#pragma unroll
    for (int i = 0; i < Length; ++i) totals[i] += bit_cast<Sum>(part.get(i));
  };
  std::byte* const first = partials.data + offset_at(at, partials.strides);
  const int splits = index < partials.size ? partials.splits : 0;
#pragma unroll 8
  for (auto split = static_cast<int>(threadIdx.x >> (log2_above(gpu_tuning::block_threads) - sharing_bits));
       split < splits; split += 1 << sharing_bits)
    add(global<sum_vec>(first + split * partials.split_stride));
  if (sharing_bits != 0) {
    auto* const shares = reinterpret_cast<sum_vec*>(memory);
    shares[threadIdx.x] = encoded<Sum, Length>(totals);
    __syncthreads();
    if (threadIdx.x >= width) return;
    for (std::uint32_t other = threadIdx.x + width; other < gpu_tuning::block_threads; other += width)
      add(shares[other]);
  }
  if (index >= partials.size) return;
  const sum_vec sums[] = {encoded<Sum, Length>(totals)};
  epilogue.finish(sums, {true}, partials.inner_axis(),
                  [&](int k, int /*i*/) { return offset_at(at, epilogue.tensors[k].strides); });
}

template <class Sum, class Epilogue>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    reduce_split_k_kernel(const __grid_constant__ partial_layout partials, const __grid_constant__ Epilogue epilogue,
                          bool has_vecs, int sharing_bits) {
  __shared__ __align__(16) std::byte shares[gpu_tuning::block_threads * Epilogue::length * sizeof(Sum)];
  await_last_kernel();
  has_vecs ? reduce_vec<Sum, Epilogue::length>(partials, epilogue, sharing_bits, shares)
           : reduce_vec<Sum, 1>(partials, epilogue, sharing_bits, shares);
}

/// Dense splits of results with this shape, which is given outermost first.
inline partial_layout dense_partials(const shape_t<gemm_rank>& shape, std::int64_t sum_size, bool channels_inner,
                                     int splits = 1) {
  partial_layout partials{};
  std::int64_t stride = sum_size;
  for (int place = 0; place < gemm_rank; ++place) {
    const int axis = channels_inner && place <= channel_axis ? (place + channel_axis) % (channel_axis + 1) : place;
    partials.strides[axis] = stride;
    partials.extents[axis] = divider(shape.rbegin()[axis]);
    stride *= shape.rbegin()[axis];
  }
  partials.split_stride = stride;
  partials.bytes = splits * stride;
  partials.splits = splits;
  partials.size = static_cast<std::uint32_t>(element_count(shape));
  partials.channels_inner = channels_inner;
  return partials;
}

/// The epilogue that writes a GEMM's bare sums as Stored, which is T or the type of the sums. Strides count bytes.
template <class T, class Stored = compute_t<T>>
storing_forms<T> storing_sums(void* data, const std::int64_t (&strides)[gemm_rank]) {
  operand output{static_cast<std::byte*>(data), sizeof(Stored), {}, {}};
  for (int axis = 0; axis < gemm_rank; ++axis) output.strides[axis] = strides[axis];
  return {{{}, &output}, store_epilogue<T>(output)};
}

/// Allocates the partials, and has `store(storing_sums)` queue what fills them, as a tensor with `stored_strides`.
/// It then queues their sums' way through the epilogue.
template <class T, class Epilogue, std::invocable<const storing_forms<T>&> Store>
void reduce_split_k(const char* op, const gpu& device, partial_layout partials,
                    const std::int64_t (&stored_strides)[gemm_rank], const Epilogue& epilogue, const Store& store) {
  const auto memory = allocate(device, static_cast<std::size_t>(partials.bytes));
  partials.data = static_cast<std::byte*>(memory->data());
  store(storing_sums<T>(partials.data, stored_strides));

  const int inner = partials.inner_axis();
  std::int64_t bits = partials.split_stride | partials.extents[inner].divisor() * partials.strides[inner];
  for (int axis = 0; axis < gemm_rank; ++axis) bits |= axis == inner ? 0 : partials.strides[axis];
  const bool has_vecs = bits % (Epilogue::length * partials.strides[inner]) == 0 && epilogue.allows_vecs_along(inner);
  const int sharing_bits = log2_above(lesser(divide_up(partials.splits, gpu_tuning::splits_per_thread), warp_size));
  const std::int64_t vecs = partials.size / (has_vecs ? Epilogue::length : 1);
  launch(
      op, device, &reduce_split_k_kernel<compute_t<T>, Epilogue>,
      {divide_up(vecs, gpu_tuning::block_threads >> sharing_bits), gpu_tuning::block_threads, 0, has_grid_dependencies},
      partials, epilogue, has_vecs, sharing_bits);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
