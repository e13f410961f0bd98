// Copies an input into whole chunks, with its channels inner.
#pragma once

#include "tenweld/gemm/gpu/activation.hpp"
#include "tenweld/ops/conv/gpu/repack.hpp"
#include "tenweld/ops/conv/plan/call.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A tensor whose samples have each channel's pixels in one aligned stretch. A thread turns four pixels of one chunk
/// into chunks. Lanes go through up to four chunks, and then through the pixels.
struct planar_chunks {
  const std::byte* source;
  std::byte* target;
  std::int64_t channel_stride;
  std::int64_t sample_stride;
  int channels;
  int chunks;
  divider near_chunks;
  divider quads;  ///< of pixels
  divider far_chunks;
  std::uint32_t threads;
  activation step;
};

template <class T>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    planar_chunks_kernel(const __grid_constant__ planar_chunks job) {
  constexpr int size = sizeof(T);
  constexpr int length = chunk_length<T>;
  await_last_kernel();
  std::uint32_t rest = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (rest >= job.threads) return;
  const std::uint32_t near_chunk = job.near_chunks.split(rest);
  const std::uint32_t quad = job.quads.split(rest);
  const auto chunk = static_cast<int>(job.far_chunks.split(rest) * job.near_chunks.divisor() + near_chunk);
  auto* source = const_cast<std::byte*>(job.source) + rest * job.sample_stride + chunk * length * job.channel_stride +
                 std::int64_t{quad} * 4 * size;
  vec<size, 4> channels[length] = {};
#pragma unroll
  for (int i = 0; i < length; ++i) {
    if (chunk * length + i < job.channels) channels[i] = vec<size, 4>::read(source + i * job.channel_stride);
  }
  if (job.step.op != chain_op::none) activate<T>(job.step, channels);
  const std::int64_t first_chunk = (std::int64_t{rest} * job.quads.divisor() + quad) * 4 * job.chunks + chunk;
#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    vec<size, length> values;
#pragma unroll
    for (int i = 0; i < length; ++i) values.put(i, channels[i].get(pixel));
    values.write(job.target + (first_chunk + pixel * job.chunks) * chunk_bytes);
  }
}

template <class T>
storage_ptr<gpu> copy_planes(const char* op, const gpu& device, const chunk_source& x, const shape_t<conv_rank>& shape,
                             const activation& step) {
  const std::int64_t pixels = shape[2] * shape[3] * shape[4];
  const std::int64_t chunks = chunks_of<T>(shape[1]);
  const auto near_chunks = lesser<std::int64_t>(chunks & -chunks, gpu_tuning::conv_copied_chunks);
  const std::int64_t threads = shape[0] * chunks * (pixels / 4);
  auto copy = allocate(device, static_cast<std::size_t>(4 * threads * chunk_bytes));
  launch(op, device, &planar_chunks_kernel<T>,
         {divide_up(threads, gpu_tuning::block_threads), gpu_tuning::block_threads, 0, has_grid_dependencies},
         {x.data, static_cast<std::byte*>(copy->data()), x.strides[channel_axis], x.strides[batch_axis],
          static_cast<int>(shape[1]), static_cast<int>(chunks), divider(near_chunks), divider(pixels / 4),
          divider(chunks / near_chunks), static_cast<std::uint32_t>(threads), step});
  return copy;
}

/// Points `x`, which has this shape, at its chunk_copy, which fits. Only one that `is_planar` can take a `step`.
template <class T>
storage_ptr<gpu> copy_into_chunks(const char* op, const gpu& device, chunk_source& x, const shape_t<conv_rank>& shape,
                                  [[maybe_unused]] const activation& step = {}) {
  constexpr std::int64_t size = sizeof(T);
  const chunk_copy plan(x, shape, {size});
  const chunk_source& to = plan.layout;
  const std::int64_t channel = x.strides[channel_axis] / size;
  const auto along = [&](int axis) {
    return repacking::axis{shape.rbegin()[axis], x.strides[axis] / size, to.strides[axis] / chunk_bytes};
  };
  // Neighbouring threads write the two chunks of a sector, and then read neighbouring pixels.
  const repacking order{{{2, chunk_length<T> * channel, 1, chunk_length<T>},
                         along(0),
                         along(1),
                         along(2),
                         {to.group_stride / chunk_bytes / 2, 2 * chunk_length<T> * channel, 2, 2 * chunk_length<T>},
                         {shape[1] / x.channels, x.group_stride / size, to.group_stride / chunk_bytes},
                         along(batch_axis)},
                        channel,
                        x.channels,
                        false};
  storage_ptr<gpu> copy;
  if constexpr (sizeof(T) < 8) copy = plan.is_planar ? copy_planes<T>(op, device, x, shape, step) : nullptr;
  if (!copy) copy = repack<chunk_length<T>>(op, device, reinterpret_cast<const T*>(x.data), order);
  x = to;
  x.data = static_cast<const std::byte*>(copy->data());
  return copy;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
