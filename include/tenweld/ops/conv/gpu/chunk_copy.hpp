// Copies an input into whole chunks, with its channels inner.
#pragma once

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
};

template <int Size>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    planar_chunks_kernel(const __grid_constant__ planar_chunks job) {
  constexpr int length = chunk_bytes / Size;
  admit_next_kernel();
  std::uint32_t rest = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (rest >= job.threads) return;
  const std::uint32_t near_chunk = job.near_chunks.split(rest);
  const std::uint32_t quad = job.quads.split(rest);
  const auto chunk = static_cast<int>(job.far_chunks.split(rest) * job.near_chunks.divisor() + near_chunk);
  auto* source = const_cast<std::byte*>(job.source) + rest * job.sample_stride + chunk * length * job.channel_stride +
                 std::int64_t{quad} * 4 * Size;
  vec<Size, 4> channels[length] = {};
#pragma unroll
  for (int i = 0; i < length; ++i) {
    if (chunk * length + i < job.channels) channels[i] = vec<Size, 4>::read(source + i * job.channel_stride);
  }
  const std::int64_t first_chunk = (std::int64_t{rest} * job.quads.divisor() + quad) * 4 * job.chunks + chunk;
#pragma unroll
  for (int pixel = 0; pixel < 4; ++pixel) {
    vec<Size, length> values;
#pragma unroll
    for (int i = 0; i < length; ++i) values.put(i, channels[i].get(pixel));
    values.write(job.target + (first_chunk + pixel * job.chunks) * chunk_bytes);
  }
}

/// The copy that `copy_into_chunks` makes, where `x` suits planar_chunks, or null.
template <class T>
storage_ptr<gpu> copy_planes(const char* op, const gpu& device, const chunk_source& x,
                             const shape_t<conv_rank>& shape) {
  constexpr std::int64_t size = sizeof(T);
  std::int64_t pixels = 1;
  for (int i = 0; i < spatial_axes; ++i) {
    const std::int64_t extent = shape[static_cast<std::size_t>(conv_rank - 1 - i)];
    if (extent != 1 && x.strides[i] != pixels * size) return nullptr;
    pixels *= extent;
  }
  const std::int64_t misaligned =
      reinterpret_cast<std::intptr_t>(x.data) | pixels * size | x.strides[channel_axis] | x.strides[batch_axis];
  const bool pads_groups = shape[1] != x.channels && x.channels % (2 * chunk_length<T>) != 0;
  if (misaligned % (4 * size) != 0 || pads_groups) return nullptr;
  const std::int64_t chunks = chunks_of<T>(shape[1]);
  const auto near_chunks = lesser<std::int64_t>(chunks & -chunks, gpu_tuning::conv_copied_chunks);
  const std::int64_t threads = shape[0] * chunks * (pixels / 4);
  auto copy = allocate(device, static_cast<std::size_t>(4 * threads * chunk_bytes));
  launch(op, device, &planar_chunks_kernel<sizeof(T)>,
         {divide_up(threads, gpu_tuning::block_threads), gpu_tuning::block_threads},
         {x.data, static_cast<std::byte*>(copy->data()), x.strides[channel_axis], x.strides[batch_axis],
          static_cast<int>(shape[1]), static_cast<int>(chunks), divider(near_chunks), divider(pixels / 4),
          divider(chunks / near_chunks), static_cast<std::uint32_t>(threads)});
  return copy;
}

/// Points `x`, which has this shape, at its chunk_copy, which fits.
template <class T>
storage_ptr<gpu> copy_into_chunks(const char* op, const gpu& device, chunk_source& x, const shape_t<conv_rank>& shape) {
  constexpr std::int64_t size = sizeof(T);
  const chunk_source to = chunk_copy(x, shape, {size}).layout;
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
  if constexpr (sizeof(T) < 8) copy = copy_planes<T>(op, device, x, shape);
  if (!copy) copy = repack<chunk_length<T>>(op, device, reinterpret_cast<const T*>(x.data), order);
  x = to;
  x.data = static_cast<const std::byte*>(copy->data());
  return copy;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
