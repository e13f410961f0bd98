// Elementwise assignment on the GPU.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/footprint.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/expr/terms.hpp"
#include "tenweld/ops/elementwise/gpu/long_rows.hpp"
#include "tenweld/ops/elementwise/gpu/transposing.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// Cuts the loop into vecs so that those of the first output are aligned. A line is a stretch over which that output is
/// contiguous; its first vec is short by its misalignment.
struct vec_layout {
  std::uint32_t line_length;
  std::uint32_t lines;
  divider vecs_per_line;
  std::uint32_t size_shift;  ///< log2 of the output's element size
  std::uint32_t first_skew;

  vec_layout(const loop& nest, int length) {
    const operand& out = nest.operands[0];
    const bool by_rows = out.strides[0] == out.element_size && !is_dense(out, nest) && nest.extents[0] >= 4 * length;
    line_length = static_cast<std::uint32_t>(by_rows ? nest.extents[0] : nest.size());
    lines = static_cast<std::uint32_t>(nest.size() / line_length);
    vecs_per_line = divider(divide_up(std::int64_t{line_length} + length - 1, length));
    size_shift = static_cast<std::uint32_t>(__builtin_ctzll(static_cast<std::uint64_t>(out.element_size)));
    first_skew = skew_at(out.data, static_cast<std::uint32_t>(length));
  }

  [[nodiscard]] TENWELD_GENERIC std::uint32_t skew_at(const std::byte* start, std::uint32_t length) const {
    return (static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(start)) >> size_shift) % length;
  }

  template <class Evaluator>
  [[nodiscard]] TENWELD_DEVICE location locate(const Evaluator& values, std::uint32_t vec_index) const {
    constexpr std::uint32_t length = Evaluator::length;
    std::uint32_t line = 0;
    std::uint32_t skew = first_skew;
    if (lines > 1) {
      line = vec_index;
      vec_index = vecs_per_line.split(line);
      if (line >= lines) vec_index = vecs_per_line.divisor();  // past the end of any line
      skew = skew_at(values.operands[0].address(values.shape, values.shape.locate(line * line_length, 1)), length);
    }
    const std::uint32_t begin = greater(vec_index * length, skew) - skew;
    const std::uint32_t end = lesser((vec_index + 1) * length - skew, line_length);
    return values.shape.locate(line * line_length + begin, greater(end, begin) - begin);
  }
};

template <class Program>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    strided_kernel(const __grid_constant__ evaluator<Program> values, const __grid_constant__ vec_layout layout) {
  const location at = layout.locate(values, blockIdx.x * gpu_tuning::block_threads + threadIdx.x);
  if (at.length != 0)
    values.template compute_and_store<access::strided>(values.template load_inputs<access::strided>(at), at);
}

template <class Program>
void launch_strided(const char* op, const gpu& device, const loop& nest, const evaluator<Program>& values) {
  const vec_layout layout(nest, values.length);
  const std::int64_t vecs = std::int64_t{layout.lines} * layout.vecs_per_line.divisor();
  const std::int64_t blocks = divide_up(vecs, gpu_tuning::block_threads);
  launch(op, device, &strided_kernel<Program>, {blocks, gpu_tuning::block_threads}, values, layout);
}

template <class Program, access Access>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    dense_kernel(const __grid_constant__ typename evaluator<Program>::dense_form values) {
  constexpr std::uint32_t length = evaluator<Program>::length;
  const std::uint32_t step = (blockIdx.x * gpu_tuning::block_threads + threadIdx.x) * length;
  if (step < values.size)
    values.template compute<Access>({step, lesser(values.size - step, length), 0, 0, 0, 0, false});
}

template <class Program, access Access>
void launch_dense(const char* op, const gpu& device, const evaluator<Program>& values) {
  const auto blocks = divide_up<std::int64_t>(values.shape.size, gpu_tuning::block_threads * values.length);
  launch(op, device, &dense_kernel<Program, Access>, {blocks, gpu_tuning::block_threads}, values.as_dense());
}

}  // namespace gpu_backend

/// Queues the program for every step of a merged loop that is not empty, in any order. Allocates nothing.
template <class Program>
void run_elementwise(const char* op, const gpu& device, loop& nest, const Program& code) {
  using gpu_backend::access;
  using evaluator = gpu_backend::evaluator<Program>;
  footprint<gpu> used(op, device);
  const Program& program = used.bind(code);
  used.reads_inputs(nest);
  used.writes_outputs(nest);
  constexpr std::int64_t least = gpu_tuning::least_tiled_extent;
  const bool tiled = nest.extents[0] >= least && pair_transposed_axis(nest, least);
  for_each_piece(nest, max_kernel_steps, [&](std::int64_t /*first_step*/) {
    if constexpr (evaluator::input_count > 0) {
      if (tiled) return gpu_backend::launch_tiled(op, device, nest, program);
    }
    const evaluator values(program, nest);
    if (!values.is_dense_from(0)) {
      if constexpr (evaluator::first_input == 1 && evaluator::input_count > 0) {
        if (gpu_backend::row_chunks<Program>::suits(nest))
          return gpu_backend::launch_long_rows<Program>(op, device, nest, values);
      }
      return gpu_backend::launch_strided<Program>(op, device, nest, values);
    }
    if constexpr (evaluator::may_be_single) {
      if (values.has_single_input()) return gpu_backend::launch_dense<Program, access::single>(op, device, values);
    }
    gpu_backend::launch_dense<Program, access::dense>(op, device, values);
  });
}

/// Copies the loop's input, which is dense, to its output. It compiles one kernel, where a program has several.
template <class T>
void copy_from_dense(const char* op, const gpu& device, loop& nest) {
  using code = program<input<unsigned_of_size<sizeof(T)>>>;
  footprint<gpu> used(op, device);
  used.reads_inputs(nest);
  used.writes_outputs(nest);
  for_each_piece(nest, max_kernel_steps, [&](std::int64_t /*first_step*/) {
    gpu_backend::launch_strided<code>(op, device, nest, gpu_backend::evaluator<code>({}, nest));
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
