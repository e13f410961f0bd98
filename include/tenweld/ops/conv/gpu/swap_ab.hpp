// Where an ordinary convolution has far more output channels than positions, packing its weights would take longer
// than using them. So they swap roles with the input: each output channel's weights are read in place as a pixel, and
// each position's im2col row is packed as the weights of an output channel.
#pragma once

#include "tenweld/ops/conv/gpu/partials.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/kernel.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"
#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Packs im2col rows in chunks, as [chunk][column]. Threads go through the chunks first.
struct im2col_packing {
  chunk_source x;
  im2col_layout im2col;
  std::byte* all_chunks;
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
  std::byte* const target = job.all_chunks + std::size_t{chunk * job.columns + rest} * chunk_bytes;
  const int position = lesser(static_cast<int>(rest), job.shape.pixels - 1);
  const gradient_pixel own = job.shape.locate_pixel(position, job.shape.pixels, job.x.strides, job.x.strides);
  const im2col_row pixel{job.x.data + own.in_offset, job.im2col.places_outside(own.at)};
  vec<sizeof(Bits), length> own_chunk;
#pragma unroll
  for (int i = 0; i < length; ++i) {
    const auto bits = static_cast<Bits>(pixel.load<Bits>(job.im2col.element(static_cast<int>(chunk) * length + i)));
    own_chunk.put(i, packed_bits(bits, job.rounds_for_tf32));
  }
  own_chunk.write(target);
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
  job.all_chunks = static_cast<std::byte*>(memory->data());
  job.chunks = divider(chunks);
  job.shape = gradient_geometry(problem, 1);
  job.columns = static_cast<std::uint32_t>(swapped.out_channels);
  job.rounds_for_tf32 = problem.tf32;
  launch(op, device, &pack_im2col_kernel<unsigned_of_size<sizeof(T)>>,
         {divide_up(all_chunks, gpu_tuning::block_threads), gpu_tuning::block_threads}, job);
  return memory;
}

/// The convolution with one tap whose pixels are the output channels, and whose output channels are the positions.
inline conv_problem swapped_form(const conv_problem& problem) {
  conv_problem swapped{.transposed = false,
                       .tf32 = problem.tf32,
                       .in_channels = problem.in_channels * problem.taps(),
                       .out_channels = greater<std::int64_t>(problem.positions(), gpu_tuning::tma_least_channels),
                       .axes = {{.in = problem.out_channels, .out = problem.out_channels}, {}, {}}};
  swapped.set_workspace(0);
  return swapped;
}

/// The weights as that convolution's input, if each output channel's follow one another in memory.
template <class T>
conv_tensor<T> as_pixels(const conv_weights<T>& w) {
  return {w.data, {w.out_stride, 0, 0, 1, 0}};
}

/// Whether TMA can read the weights in place, and they are large beside the im2col rows and the results. Those
/// then fit the workspace.
template <class T>
bool suits_swapping(const conv_problem& problem, const conv_tensor<T>& x, conv_weights<T> w) {
  const std::int64_t weights = problem.weight_count();
  if (problem.transposed || problem.groups != 1) return false;
  if (weights < gpu_tuning::conv_least_swapped_weights || weights > max_kernel_steps) return false;
  const conv_problem swapped = swapped_form(problem);
  const std::int64_t shorter_side = lesser(problem.out_channels, swapped.in_channels);
  bool suits = swapped.out_channels <= shorter_side / gpu_tuning::conv_channels_per_swapped_position;
  for (const conv_axis& axis : problem.axes) suits = suits && axis.out * axis.stride <= max_conv_piece;
  return suits && im2col_layout::suits(problem, x) && merge_taps_into_channels(problem, w) && w.in_stride == 1 &&
         tma_can_read(chunk_source::of(as_pixels(w), {}, swapped.in_channels));
}

/// Does the work by way of `queue(piece, x, w, fused)`, or returns false if that should get it as it is.
template <class Mma, class T, class Fused, class Queue>
bool try_swapped(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
                 const conv_weights<T>& w, const Fused& fused, const Queue& queue) {
  using sum = compute_t<T>;
  if (!suits_swapping(problem, x, w)) return false;
  // The tiles are usually few, and only the TMA kernel can cut their sums into parts.
  const device_scope scope(op, device);
  if (!runs_on_hopper(op, &sm90_tma_conv_kernel<Mma, epilogue_for<sum, typename Fused::storing>>)) return false;

  const conv_problem swapped = swapped_form(problem);
  partial_layout partials = lay_partials(problem, {problem}, sizeof(sum), true);
  const std::int64_t position_stride = partials.strides[0];
  partials.bytes = swapped.out_channels * position_stride;
  const auto store = [&](const auto& storing) {
    const auto im2col = pack_im2col(op, device, problem, x, swapped);
    queue({swapped}, as_pixels(w), conv_weights<T>{nullptr, {}, 0, 0, 0, im2col->data()}, storing);
  };
  finish_partials<sum>(op, device, problem, fused, partials, {sizeof(sum), 0, 0, position_stride, 0}, store);
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
