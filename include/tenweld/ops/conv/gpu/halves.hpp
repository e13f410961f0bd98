// Plain weights that are most of a layer may not fit the workspace once they are padded into chunks, or may leave no
// room for a copy of the input. They are then packed and used a half at a time.
#pragma once

#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"
#include "tenweld/ops/conv/plan/pieces.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Does the work by way of `queue(piece, x, w, fused)`, or returns false if the weights should be packed whole. All
/// memory is allocated first, so a refusal leaves the outputs as they were.
template <class T, class Fused, class Queue>
bool try_in_halves(const char* op, const gpu& device, const conv_problem& problem, conv_tensor<T> x, conv_weights<T> w,
                   const Fused& fused, const Queue& queue) {
  constexpr std::int64_t size = sizeof(T);
  const std::int64_t first_half = divide_up(problem.out_channels, 32) * 16;
  const bool are_most = 2 * problem.weight_count() > problem.workspace();
  if (w.packed != nullptr || !are_most || problem.groups != 1 || first_half >= problem.out_channels) return false;
  if (!suits_tiles(problem, w) || takes_im2col(problem, x, w)) return false;

  chunk_source all_chunks = chunk_source::of(x, {}, problem.in_channels);
  const bool copies = all_chunks.piece_bytes != chunk_bytes;
  const std::int64_t chunks = chunks_of<T>(problem.in_channels);
  const std::int64_t input_bytes = copies ? bytes_in_chunks<T>(all_chunks, problem.input_shape()) : 0;
  const auto bytes_for = [&](std::int64_t channels) {
    conv_problem part = problem;
    part.out_channels = channels;
    return (weight_chunks(part, w).size() + fragment_columns) * chunk_bytes;
  };
  std::int64_t spare_bytes = problem.workspace() * size;
  if (bytes_for(problem.out_channels) + input_bytes < spare_bytes) return false;
  spare_bytes -= bytes_for(first_half) + 1;
  if (spare_bytes < 0) return false;

  const auto packed = allocate(device, static_cast<std::size_t>(bytes_for(first_half)));
  const auto copy = copies ? copy_into_chunks<T>(op, device, all_chunks, problem.input_shape(), spare_bytes) : nullptr;
  x.data = reinterpret_cast<const T*>(all_chunks.data);
  for (int axis = 0; axis < conv_rank; ++axis) x.strides[axis] = all_chunks.strides[axis] / size;
  w.packed = packed->data();
  conv_piece half{problem};
  for (const std::int64_t channels : {first_half, problem.out_channels - first_half}) {
    half.problem = problem;
    half.problem.out_channels = channels;
    repack_into<chunk_length<T>>(op, device, w.data, weight_chunks(half.problem, w), packed->data());
    if (copy) half.problem.in_channels = chunks * chunk_length<T>;  // both are padded with zeros
    half.problem.set_workspace(0);
    queue(half, x, w, fused);
    half.out_start[channel_axis] += channels;
    w.data += channels * w.out_stride;
  }
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
