// Copies gathered rows on the GPU, a 16-byte chunk a thread.
#pragma once

#include "tenweld/backend/gpu/footprint.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/vec.hpp"
#include "tenweld/ops/elementwise/gathered_rows.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

using row_chunk = vec<4, 4>;

template <integer Index>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    copy_rows_kernel(const __grid_constant__ gathered_rows<Index> job, const divider chunks, const divider inner_rows,
                     const std::uint32_t size) {
  std::uint32_t outer = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (outer >= size) return;
  const std::size_t offset = std::size_t{chunks.split(outer)} * row_chunk::bytes;
  const std::uint32_t inner = inner_rows.split(outer);
  std::byte* const source = job.source(inner, outer);
  (source != nullptr ? row_chunk::read(source + offset) : row_chunk{}).write(job.output.at(inner, outer) + offset);
}

}  // namespace gpu_backend

/// Says whether the rows suit it: they are whole, aligned chunks.
template <integer Index>
bool copy_rows(const char* op, const gpu& device, const loop& nest, gathered_rows<Index> job) {
  constexpr int chunk = gpu_backend::row_chunk::bytes;
  const auto starts_of = [](const operand& x) {
    return reinterpret_cast<std::intptr_t>(x.data) | x.strides[1] | x.strides[2];
  };
  const std::int64_t starts = job.stride | job.row_bytes | starts_of(nest.operands[0]) | starts_of(nest.operands[1]);
  const std::int64_t size = job.row_bytes / chunk * nest.extents[1] * nest.extents[2];
  if (!gathers_whole_rows(nest, chunk) || starts % chunk != 0 || size > max_kernel_steps) return false;
  footprint<gpu> used(op, device);
  job.check.fault = used.check(job.check.extent).fault;
  used.reads_inputs(nest);
  used.writes_outputs(nest);
  launch(op, device, &gpu_backend::copy_rows_kernel<Index>,
         {divide_up(size, gpu_tuning::block_threads), gpu_tuning::block_threads}, job, divider(job.row_bytes / chunk),
         divider(nest.extents[1]), static_cast<std::uint32_t>(size));
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
