// Writes im2col rows to global memory, in chunks, for the rewrites `im2col` and `swap_ab`.
#pragma once

#include "tenweld/ops/conv/gpu/repack.hpp"
#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Threads go through a row's chunks first. Elements are in the order of row-major weights: [channel][taps].
struct im2col_copy {
  chunk_source x;
  gradient_geometry shape;  ///< whose pixels are the positions
  divider taps;
  divider chunks;
  std::byte* target;
  std::uint32_t rows;  ///< those past the last position are zeros
  std::uint32_t slack;
  bool as_weights;  ///< [chunk][row], or else [row][chunk]
  bool rounds_for_tf32;
};

template <class Bits>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    im2col_copy_kernel(const __grid_constant__ im2col_copy job) {
  constexpr int length = chunk_length<Bits>;
  await_last_kernel();
  const std::uint32_t index = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  std::uint32_t row = index;
  const std::uint32_t chunk = job.chunks.split(row);
  if (row >= job.rows) {
    // A tile may read this far past the last weight.
    if (index - job.rows * job.chunks.divisor() < job.slack)
      vec<4, 4>{}.write(job.target + std::size_t{index} * chunk_bytes);
    return;
  }
  const gradient_pixel pixel =
      job.shape.locate_pixel(static_cast<int>(row), job.shape.pixels, job.x.strides, job.x.strides);
  vec<sizeof(Bits), length> values;
#pragma unroll
  for (int i = 0; i < length; ++i) {
    std::uint32_t channel = chunk * length + static_cast<std::uint32_t>(i);
    const gradient_tap tap = job.shape.locate_tap(job.taps.split(channel), job.x.strides);
    const bool exists = channel < static_cast<std::uint32_t>(job.x.channels) && job.shape.reaches(pixel, tap);
    const std::byte* const source =
        job.x.data + pixel.in_offset + tap.offset + job.x.offset_of(static_cast<int>(channel));
    values.put(i, packed_bits<Bits>(exists ? __ldg(reinterpret_cast<const Bits*>(source)) : 0, job.rounds_for_tf32));
  }
  values.write(job.target + std::size_t{job.as_weights ? chunk * job.rows + row : index} * chunk_bytes);
}

/// Of a piece of an ordinary convolution with one group, which is padded to so many rows.
template <class T>
void copy_im2col(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& x, std::int64_t rows,
                 bool as_weights, void* target) {
  const conv_problem& problem = piece.problem;
  const std::int64_t chunks = chunks_of<T>(problem.in_channels * problem.taps());
  const std::int64_t slack = as_weights ? weight_slack(swapped_form(problem)) : 0;
  launch(op, device, &im2col_copy_kernel<unsigned_of_size<sizeof(T)>>,
         {divide_up(chunks * rows + slack, gpu_tuning::block_threads), gpu_tuning::block_threads, 0,
          has_grid_dependencies},
         {chunk_source::of(x, piece.in_start, problem.in_channels), gradient_geometry(problem, 1),
          divider(problem.taps()), divider(chunks), static_cast<std::byte*>(target), static_cast<std::uint32_t>(rows),
          static_cast<std::uint32_t>(slack), as_weights, as_weights && problem.tf32});
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
