// Elementwise assignment on the GPU.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/footprint.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/expr/terms.hpp"
#include "tenweld/layout/dense.hpp"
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

  [[gnu::noinline]] vec_layout(const loop& nest, int length) {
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

/// For a loop of at most max_kernel_steps. This is the only host code that is compiled for each program.
template <class Program>
void launch_fitting_kernel(const char* op, const gpu& device, const loop& nest, const void* code, bool tiled) {
  using bound = evaluator<Program>;
  const Program& program = *static_cast<const Program*>(code);
  if constexpr (bound::input_count > 0) {
    if (tiled) return launch_tiled(op, device, nest, program);
  }
  const bound values(program, nest);
  if (!values.is_dense_from(0)) {
    if constexpr (bound::first_input == 1 && bound::input_count > 0) {
      if (has_long_rows(nest, bound::length, row_chunks<Program>::chunk_length)) {
        return launch_long_rows<Program>(op, device, nest, values);
      }
    }
    return launch_strided<Program>(op, device, nest, values);
  }
  if constexpr (bound::may_be_single) {
    if (values.has_single_input()) return launch_dense<Program, access::single>(op, device, values);
  }
  launch_dense<Program, access::dense>(op, device, values);
}

/// A borrowed program of any type.
struct erased_program {
  void (*launch)(const char* op, const gpu& device, const loop& nest, const void* code, bool tiled);
  const void* code;
  const std::int64_t* sizes;  ///< of each operand's elements
  int operand_count;
};

[[gnu::noinline]] inline void launch_pieces(const char* op, const gpu& device, footprint<gpu>& used, loop& nest,
                                            const erased_program& program) {
  used.reads_inputs(nest);
  used.writes_outputs(nest);
  constexpr std::int64_t least = gpu_tuning::least_tiled_extent;
  const bool tiled = nest.extents[0] >= least && pair_transposed_axis(nest, least);
  for_each_piece(nest, max_kernel_steps,
                 [&](std::int64_t /*first_step*/) { program.launch(op, device, nest, program.code, tiled); });
}

}  // namespace gpu_backend

/// Borrows a program for the functions below, which are then compiled once for all programs. Its gathers are bound.
template <class Program>
gpu_backend::erased_program erase(const gpu& /*device*/, const Program& code) {
  return {&gpu_backend::launch_fitting_kernel<Program>, &code, element_sizes<typename Program::operands>::values,
          Program::operand_count};
}

/// Queues the program for every step of a merged loop that is not empty, in any order. Allocates nothing.
[[gnu::noinline]] inline void run_elementwise(const char* op, const gpu& device, loop& nest,
                                              const gpu_backend::erased_program& program) {
  footprint<gpu> used(op, device);
  gpu_backend::launch_pieces(op, device, used, nest, program);
}

template <class Program>
void run_elementwise(const char* op, const gpu& device, loop& nest, const Program& code) {
  footprint<gpu> used(op, device);
  const Program& program = used.bind(code);
  gpu_backend::launch_pieces(op, device, used, nest, erase(device, program));
}

/// On a gpu a `dense_line` is a loop like any other.
[[gnu::noinline]] inline void run_line(const char* op, const gpu& device, const plane* planes, std::int64_t size,
                                       bool /*reads_output*/, const gpu_backend::erased_program& program) {
  operand table[max_operands];
  loop nest = loop_along(size, planes, program.sizes, program.operand_count, table);
  run_elementwise(op, device, nest, program);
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
