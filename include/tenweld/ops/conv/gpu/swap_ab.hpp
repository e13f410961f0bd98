// Packs im2col rows as the weights of a convolution. See conv_rewrite::swap_ab.
#pragma once

#include "tenweld/ops/conv/gpu/im2col.hpp"
#include "tenweld/ops/conv/gpu/repack.hpp"
#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"
#include "tenweld/ops/conv/plan/rewrites.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Packs im2col rows in chunks, as [chunk][column]. Threads go through the chunks first.
struct im2col_packing {
  chunk_source x;
  im2col_layout im2col;
  std::byte* target;
  divider chunks;
  gradient_geometry shape;  ///< whose pixels are the positions
  std::uint32_t columns;    ///< those past the last position repeat it
  bool rounds_for_tf32;
};

template <class Bits>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    pack_im2col_kernel(const __grid_constant__ im2col_packing job) {
  constexpr int length = chunk_length<Bits>;
  admit_next_kernel();
  std::uint32_t rest = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  const std::uint32_t chunk = job.chunks.split(rest);
  if (rest >= job.columns) return;
  std::byte* const target = job.target + std::size_t{chunk * job.columns + rest} * chunk_bytes;
  const int position = lesser(static_cast<int>(rest), job.shape.pixels - 1);
  const gradient_pixel own = job.shape.locate_pixel(position, job.shape.pixels, job.x.strides, job.x.strides);
  const im2col_row pixel{job.x.data + own.in_offset, job.im2col.places_outside(own.at)};
  vec<sizeof(Bits), length> values;
#pragma unroll
  for (int i = 0; i < length; ++i) {
    const auto bits = static_cast<Bits>(pixel.load<Bits>(job.im2col.element(static_cast<int>(chunk) * length + i)));
    values.put(i, packed_bits(bits, job.rounds_for_tf32));
  }
  values.write(target);
}

/// The im2col rows of `x`, as the packed weights of `swapped`.
template <class T>
storage_ptr<gpu> pack_im2col(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
                             const conv_problem& swapped) {
  const std::int64_t chunks = chunks_of<T>(swapped.in_channels);
  const std::int64_t all_chunks = chunks * swapped.out_channels;
  auto memory = allocate(device, static_cast<std::size_t>((all_chunks + weight_slack(swapped)) * chunk_bytes));
  im2col_packing job{};
  job.x = chunk_source::of(x, {}, problem.in_channels);
  job.im2col = im2col_layout::of(problem, job.x);
  job.target = static_cast<std::byte*>(memory->data());
  job.chunks = divider(chunks);
  job.shape = gradient_geometry(problem, 1);
  job.columns = static_cast<std::uint32_t>(swapped.out_channels);
  job.rounds_for_tf32 = problem.tf32;
  launch(op, device, &pack_im2col_kernel<unsigned_of_size<sizeof(T)>>,
         {divide_up(all_chunks, gpu_tuning::block_threads), gpu_tuning::block_threads}, job);
  return memory;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
