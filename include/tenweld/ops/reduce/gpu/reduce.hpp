// Reductions on the GPU: one kernel along lines, one across them, and one that joins the parts of lines that were cut.
// Every order of folding is fixed by the shape, so bits repeat.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/ops/reduce/gpu/line_tasks.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// Where the state of a part goes.
template <class Reducer>
struct part_sink {
  typename Reducer::state* states;  ///< [line][part], or null if a part is a whole line
  typename Reducer::result* results;

  TENWELD_DEVICE void put(const line_piece& piece, std::uint32_t line, std::uint32_t part,
                          const typename Reducer::state& total) const {
    if (states != nullptr) {
      states[line * piece.parts.divisor() + part] = total;
    } else {
      results[line] = Reducer::finish(total, piece.full_length);
    }
  }
};

/// Joins the states of each `size` neighbouring lanes, and gives all of them the total.
template <class Reducer>
TENWELD_DEVICE typename Reducer::state join_group(typename Reducer::state total, std::uint32_t size) {
  for (std::uint32_t distance = 1; distance < size; distance *= 2) {
    total = Reducer::join(total, exchange(total, distance));
  }
  return total;
}

/// As `join_group`, where a group of more than a warp is the whole block.
template <class Reducer>
TENWELD_DEVICE typename Reducer::state join_group_or_block(typename Reducer::state total, std::uint32_t size) {
  __shared__ typename Reducer::state warp_totals[warp_size];
  total = join_group<Reducer>(total, lesser<std::uint32_t>(size, warp_size));
  if (size <= warp_size) return total;
  if (lane_index() == 0) warp_totals[warp_index()] = total;
  __syncthreads();
  return join_group<Reducer>(lane_index() < warp_count() ? warp_totals[lane_index()] : Reducer::identity(), warp_size);
}

/// A group of neighbouring lanes takes one part of one line.
struct along_layout {
  std::uint32_t group_size;
  std::int64_t blocks;

  template <class Evaluator>
  along_layout(line_piece& piece, const Evaluator& /*values*/) {
    constexpr std::int64_t per_lane = Evaluator::length * line_vecs_in_flight<Evaluator>;
    const auto group =
        lesser<std::int64_t>(power_of_two_from(divide_up(std::int64_t{piece.length}, per_lane)), warp_size);
    piece.cut(greater<std::int64_t>(gpu_tuning::warps_to_fill_device / piece.count, 1), 2 * per_lane * warp_size);
    group_size = static_cast<std::uint32_t>(group);
    blocks = divide_up(group * piece.count * piece.parts.divisor(), gpu_tuning::block_threads);
  }

  struct task {
    std::uint32_t line;
    std::uint32_t part;
    std::uint32_t member;
    bool exists;
  };

  [[nodiscard]] TENWELD_DEVICE task own_task(const line_piece& piece) const {
    std::uint32_t line =
        (blockIdx.x * gpu_tuning::block_threads + threadIdx.x) >> (__ffs(static_cast<int>(group_size)) - 1);
    const std::uint32_t part = piece.parts.split(line);
    return {line, part, threadIdx.x & (group_size - 1), line < piece.count};
  }
};

template <class Reducer, class Program>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    reduce_along_kernel(const __grid_constant__ evaluator<Program> values, const __grid_constant__ line_piece piece,
                        const __grid_constant__ along_layout layout, const part_sink<Reducer> sink) {
  constexpr std::uint32_t length = evaluator<Program>::length;
  const auto own = layout.own_task(piece);
  const auto span = piece.span_of_part(own.part);
  const std::uint32_t line_start = own.line * piece.length;
  const std::uint32_t stride = layout.group_size * length;
  auto total = Reducer::identity();
  for_each_vec(values, line_start + span.begin + own.member * length, stride,
               own.exists ? divide_up(span.end - span.begin, stride) : 0, length, line_start + span.end,
               [&](const auto& inputs, const location& at, std::uint32_t /*i*/) {
                 const std::int64_t index = piece.first_index + (at.step - line_start);
#pragma unroll
                 for (std::uint32_t j = 0; j < length; ++j) {
                   if (j < at.length) total = Reducer::step(total, values.value_at(inputs, j), index + j);
                 }
               });
  total = join_group<Reducer>(total, layout.group_size);
  if (own.exists && own.member == 0) sink.put(piece, own.line, own.part, total);
}

/// A block is `depth` rows of `width` threads, each with a vec of neighbouring lines, and takes one part of them.
/// When lines are few, a row of threads spans `fold` steps of all of them.
struct across_layout {
  std::uint32_t width;
  std::uint32_t depth;
  std::uint32_t fold = 1;
  divider blocks_across;

  across_layout(line_piece& piece, std::uint32_t threads, std::uint32_t vec_length) {
    depth = static_cast<std::uint32_t>(lesser<std::int64_t>(power_of_two_from(piece.length / 16), threads / warp_size));
    width = threads / depth;
    fold = greater<std::uint32_t>(width * vec_length / piece.count, 1);
    if (fold > vec_length) fold -= fold % vec_length;  // keeps the vecs aligned
    blocks_across = divider(divide_up(piece.count, width * vec_length));
    const std::int64_t warps = std::int64_t{blocks_across.divisor()} * (threads / warp_size);
    piece.cut(greater<std::int64_t>(gpu_tuning::warps_to_fill_device / warps, 1), std::int64_t{8} * depth * fold);
  }
};

/// Keeps a block's states within 32 KB of shared memory.
template <class Reducer, class Program>
inline constexpr int across_threads =
    lesser<int>(gpu_tuning::block_threads, (32 << 10) / (evaluator<Program>::length * sizeof(typename Reducer::state)));

template <class Reducer, class Program>
__global__ void __launch_bounds__(across_threads<Reducer, Program>)
    reduce_across_kernel(const __grid_constant__ evaluator<Program> values, const __grid_constant__ line_piece piece,
                         const __grid_constant__ across_layout layout, const part_sink<Reducer> sink) {
  using state = typename Reducer::state;
  constexpr std::uint32_t length = evaluator<Program>::length;
  constexpr std::uint32_t threads = across_threads<Reducer, Program>;
  __shared__ state shared[threads * length];

  std::uint32_t part = blockIdx.x;
  const std::uint32_t block_columns = layout.width * length;
  const std::uint32_t first_column = layout.blocks_across.split(part) * block_columns;
  const std::uint32_t columns = lesser(layout.fold * piece.count - first_column, block_columns);
  const std::uint32_t column = threadIdx.x % layout.width * length;
  const auto span = piece.span_of_part(part);
  const std::uint32_t first_row = span.begin + threadIdx.x / layout.width * layout.fold;
  const std::uint32_t row_stride = layout.depth * layout.fold;
  const std::uint32_t rows = column < columns && first_row < span.end ? divide_up(span.end - first_row, row_stride) : 0;

  state totals[length];
#pragma unroll
  for (state& total : totals) total = Reducer::identity();
  for_each_vec(values, first_row * piece.count + first_column + column, row_stride * piece.count, rows,
               lesser(columns - column, length), span.end * piece.count,
               [&](const auto& inputs, const location& at, std::uint32_t i) {
#pragma unroll
                 for (std::uint32_t j = 0; j < length; ++j) {
                   if (j < at.length) {
                     totals[j] = Reducer::step(totals[j], values.value_at(inputs, j), first_row + i * row_stride);
                   }
                 }
               });
#pragma unroll
  for (std::uint32_t j = 0; j < length; ++j) {
    if constexpr (Reducer::ordered) {
      totals[j].index +=
          layout.fold > 1 && totals[j].value != Reducer::identity().value ? (column + j) / piece.count : 0;
    }
    shared[threadIdx.x * length + j] = totals[j];
  }
  __syncthreads();
  for (std::uint32_t i = threadIdx.x; i < columns; i += threads) {
    for (std::uint32_t row = 1; row < layout.depth; ++row) {
      shared[i] = Reducer::join(shared[i], shared[row * block_columns + i]);
    }
  }
  __syncthreads();
  for (std::uint32_t i = threadIdx.x; i < lesser(columns, piece.count); i += threads) {
    state total = shared[i];
    for (std::uint32_t copy = 1; copy < layout.fold; ++copy) {
      total = Reducer::join(total, shared[copy * piece.count + i]);
    }
    sink.put(piece, first_column + i, part, total);
  }
}

/// A group of lanes, or a whole block, joins the parts of one line. `carry` links the pieces of a very long one.
template <class Reducer>
__global__ void __launch_bounds__(1024)
    join_parts_kernel(const __grid_constant__ line_piece piece, std::uint32_t group_size, const part_sink<Reducer> sink,
                      typename Reducer::state* carry) {
  const std::uint32_t line = (blockIdx.x * blockDim.x + threadIdx.x) / group_size;
  const std::uint32_t member = threadIdx.x % group_size;
  const std::uint32_t parts = piece.parts.divisor();
  auto total = Reducer::identity();
#pragma unroll 8
  for (std::uint32_t part = member; line < piece.count && part < parts; part += group_size) {
    total = Reducer::join(total, sink.states[line * parts + part]);
  }
  total = join_group_or_block<Reducer>(total, group_size);
  if (line >= piece.count || member != 0) return;
  if (piece.first_index != 0) total = Reducer::join(*carry, total);
  if (carry != nullptr) *carry = total;
  sink.results[line] = Reducer::finish(total, piece.full_length);
}

template <class State>
storage_ptr<gpu> allocate_states(const gpu& device, std::int64_t count) {
  return allocate(device, static_cast<std::size_t>(count) * sizeof(State));
}

template <class State>
State* states_in(const storage_ptr<gpu>& memory) {
  return memory ? static_cast<State*>(memory->data()) : nullptr;
}

}  // namespace gpu_backend

/// Reduces each line of an arranged loop that is not empty. `results` follows the order of the lines. Does not wait.
template <class Reducer, class Term>
void reduce_lines(const char* op, const gpu& device, loop& nest, lines shape, const Term& term,
                  typename Reducer::result* results) {
  using namespace gpu_backend;
  using state = typename Reducer::state;
  using code = program<Term>;
  if (shape.length < evaluator<code>::length) shape.across = true;  // along such a line no vec is whole
  const auto carry = allocate_states<state>(device, shape.length > max_kernel_steps ? 1 : 0);
  footprint<gpu> used(op, device);
  const code bound{{{used.bind(term)}}};
  used.reads_inputs(nest);
  used.writes(span_at(results, static_cast<std::size_t>(shape.count) * sizeof(*results)), covers::whole);
  for_each_line_piece(nest, shape, bound, [&](line_piece piece, const evaluator<code>& values) {
    storage_ptr<gpu> parts;
    const auto make_sink = [&] {
      const bool whole_lines = piece.parts.divisor() == 1 && !carry;
      parts = allocate_states<state>(device, whole_lines ? 0 : std::int64_t{piece.count} * piece.parts.divisor());
      return part_sink<Reducer>{states_in<state>(parts), results + piece.first_line};
    };
    if (piece.across) {
      constexpr int threads = across_threads<Reducer, code>;
      const across_layout layout(piece, threads, values.length);
      const std::int64_t blocks = std::int64_t{layout.blocks_across.divisor()} * piece.parts.divisor();
      launch(op, device, &reduce_across_kernel<Reducer, code>, {blocks, threads}, values, piece, layout, make_sink());
    } else {
      const along_layout layout(piece, values);
      launch(op, device, &reduce_along_kernel<Reducer, code>, {layout.blocks, gpu_tuning::block_threads}, values, piece,
             layout, make_sink());
    }
    if (!parts) return;
    const auto group = static_cast<int>(lesser<std::int64_t>(power_of_two_from(piece.parts.divisor() / 4), 1024));
    const int threads = group > warp_size ? group : gpu_tuning::block_threads;
    launch(op, device, &join_parts_kernel<Reducer>, {divide_up(std::int64_t{piece.count} * group, threads), threads},
           piece, static_cast<std::uint32_t>(group), {states_in<state>(parts), results + piece.first_line},
           states_in<state>(carry));
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
