// Running sums on the GPU. Lines that had to be cut take three launches: the parts' totals, their running sums, and the
// scan itself. A look-back would save a pass, but its float results would not repeat.
#pragma once

#include "tenweld/expr/conversions.hpp"
#include "tenweld/ops/reduce/gpu/reduce.hpp"
#include "tenweld/ops/reduce/gpu/tile_sums.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// What precedes this lane, given the running sums.
template <class State>
TENWELD_DEVICE State sum_below(State running, State before_all) {
  const State below = __shfl_up_sync(all_lanes, running, 1);
  return lane_index() == 0 ? before_all : below;
}

/// nvcc cannot deduce a program of several inputs from `evaluator<Program>`, so this takes the whole type.
template <class Reducer, class Evaluator>
TENWELD_DEVICE void store_totals(const Evaluator& values, const location& at, const typename Reducer::state* totals) {
  using result = typename Reducer::result;
  using total = std::conditional_t<floating<result>, double, result>;
  vec<sizeof(result), Evaluator::length> packed;
#pragma unroll
  for (int j = 0; j < values.length; ++j) {
    packed.put(j, to_bits<result>(convert_op<result>{}(lane<total>(static_cast<total>(totals[j])))));
  }
  store<access::strided>(values.operands[0], values.shape, at, packed);
}

/// `parts` is [line][part], or null. Without `writes` it gets each part's total; with it, it holds what precedes each.
/// With `tiles` there is one pass, in which each warp finds that out, and then reads its part again from a cache.
template <class State>
struct scan_pass {
  State* parts;
  bool writes;
  tile_sums<State> tiles{};
};

/// A warp takes one part of a line, or several whole lines. Its vecs ignore the ends of those, and so stay aligned.
struct scan_layout {
  std::uint32_t warp_lines = 1;
  divider period{max_kernel_steps};  ///< steps after which a warp's sums start again
  std::int64_t blocks;

  scan_layout(line_piece& piece, std::int64_t vec_length, bool in_tiles) {
    const bool cuts = piece.count < gpu_tuning::least_scan_warps;
    const std::int64_t parts = cuts ? gpu_tuning::warps_to_fill_device / piece.count : 1;
    piece.cut(in_tiles ? piece.length : parts, 2 * gpu_tuning::line_vecs * warp_size * vec_length);
    const std::int64_t filling = piece.count / gpu_tuning::warps_to_fill_device;
    if (filling >= vec_length && piece.length % (gpu_tuning::line_vecs * warp_size * vec_length) != 0) {
      const auto wanted = lesser<std::int64_t>(filling, gpu_tuning::scan_warp_vecs * vec_length / piece.length);
      warp_lines = static_cast<std::uint32_t>(greater<std::int64_t>(wanted / vec_length, 1) * vec_length);
      period = divider(piece.length);
    }
    blocks = divide_up(std::int64_t{divide_up(piece.count, warp_lines)} * piece.parts.divisor(),
                       gpu_tuning::block_threads / warp_size);
  }
};

template <class Reducer, class Program>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    scan_along_kernel(const __grid_constant__ evaluator<Program> values, const __grid_constant__ line_piece piece,
                      const __grid_constant__ scan_layout layout, const scan_pass<typename Reducer::state> pass) {
  using state = typename Reducer::state;
  constexpr std::uint32_t length = evaluator<Program>::length;
  constexpr std::uint32_t stride = warp_size * length;
  const std::uint32_t block = pass.tiles.exists() ? pass.tiles.take_ticket() : blockIdx.x;
  const std::uint32_t slot = block * (gpu_tuning::block_threads / warp_size) + warp_index();
  std::uint32_t first_line = slot;
  const auto span = piece.span_of_part(piece.parts.split(first_line));
  first_line *= layout.warp_lines;
  const std::uint32_t begin = first_line * piece.length + span.begin;
  const std::uint32_t end = (lesser(first_line + layout.warp_lines, piece.count) - 1) * piece.length + span.end;
  const std::uint32_t visits = first_line < piece.count ? divide_up(end - begin, stride) : 0;
  const std::uint32_t lane_start = lane_index() * length;
  const std::uint32_t period = layout.period.divisor();

  state carried = 0;
  if (pass.tiles.exists()) {
    for_each_vec(values, begin + lane_start, stride, visits, length, end,
                 [&](const auto& inputs, const location& at, std::uint32_t /*i*/) {
#pragma unroll
                   for (std::uint32_t j = 0; j < length; ++j) {
                     if (j < at.length) carried = Reducer::step(carried, values.value_at(inputs, j), 0);
                   }
                 });
    carried = pass.tiles.before_warp(block, carried);
  }
  if (visits == 0) return;
  if (pass.writes && pass.parts != nullptr) carried = pass.parts[slot];
  const auto visit = [&](const auto& inputs, const location& at, std::uint32_t i) {
    if (i >= visits) return;
    std::uint32_t offset = i * stride + lane_start;
    const std::uint32_t first_column = layout.period.split(offset);
    std::uint32_t summed = first_column;  // steps of the line that is still open
    state totals[length];
    state sum = 0;
#pragma unroll
    for (std::uint32_t j = 0; j < length; ++j) {
      if (j < at.length) sum = Reducer::step(sum, values.value_at(inputs, j), 0);
      totals[j] = sum;
      summed = summed + 1 == period ? 0 : summed + 1;
      if (summed == 0) sum = 0;
    }
    const std::uint32_t lanes_in_line = lesser(greater(summed, 1U) - 1, lane_start) / length;  // below this one
    state running = warp_running_sum(sum, static_cast<int>(lanes_in_line));
    if (summed >= lane_start + length) running += carried;
    const state before = sum_below(running, carried);
    carried = __shfl_sync(all_lanes, running, warp_size - 1);
#pragma unroll
    for (std::uint32_t j = 0; j < length; ++j) {
      if (first_column + j < period) totals[j] += before;
    }
    if (pass.writes && at.length != 0) store_totals<Reducer>(values, at, totals);
  };
  for_each_vec(values, begin + lane_start, stride, visits, length, end, visit);
  if (!pass.writes && lane_index() == 0) pass.parts[slot] = carried;
}

/// A thread takes one part of a vec of neighbouring lines.
template <class Reducer, class Program>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    scan_across_kernel(const __grid_constant__ evaluator<Program> values, const __grid_constant__ line_piece piece,
                       const divider vecs_across, const scan_pass<typename Reducer::state> pass) {
  constexpr std::uint32_t length = evaluator<Program>::length;
  std::uint32_t part = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  const std::uint32_t first_line = vecs_across.split(part) * length;
  if (part >= piece.parts.divisor()) return;
  const std::uint32_t line_count = lesser(piece.count - first_line, length);
  const auto span = piece.span_of_part(part);
  const auto slot = [&](std::uint32_t j) { return (first_line + j) * piece.parts.divisor() + part; };

  typename Reducer::state totals[length];
#pragma unroll
  for (std::uint32_t j = 0; j < length; ++j) {
    totals[j] = pass.writes && pass.parts != nullptr && j < line_count ? pass.parts[slot(j)] : 0;
  }
  for_each_vec(values, span.begin * piece.count + first_line, piece.count, span.end - span.begin, line_count,
               span.end * piece.count, [&](const auto& inputs, const location& at, std::uint32_t /*i*/) {
                 if (at.length == 0) return;
#pragma unroll
                 for (std::uint32_t j = 0; j < length; ++j) {
                   totals[j] = Reducer::step(totals[j], values.value_at(inputs, j), 0);
                 }
                 if (pass.writes) store_totals<Reducer>(values, at, totals);
               });
#pragma unroll
  for (std::uint32_t j = 0; j < length; ++j) {
    if (!pass.writes && j < line_count) pass.parts[slot(j)] = totals[j];
  }
}

/// A block turns the totals of one line's parts into what precedes each. `carry` links the pieces of a very long line.
template <class State>
__global__ void __launch_bounds__(1024)
    offset_parts_kernel(const __grid_constant__ line_piece piece, State* parts, State* carry) {
  __shared__ State warp_totals[warp_size];
  const std::uint32_t count = piece.parts.divisor();
  const std::uint32_t share = divide_up(count, blockDim.x);
  State* const first = parts + blockIdx.x * count + lesser(threadIdx.x * share, count);
  State* const last = parts + blockIdx.x * count + lesser((threadIdx.x + 1) * share, count);
  State sum = 0;
  for (State* part = first; part != last; ++part) sum += *part;
  const State running = warp_running_sum(sum);
  State before = sum_below(running, State{0}) + (piece.first_index != 0 ? *carry : 0);
  if (lane_index() == warp_size - 1) warp_totals[warp_index()] = running;
  __syncthreads();
  for (int warp = 0; warp < warp_index(); ++warp) before += warp_totals[warp];
  for (State* part = first; part != last; ++part) {
    const State total = *part;
    *part = before;
    before += total;
  }
  if (carry != nullptr && threadIdx.x == blockDim.x - 1) *carry = before;
}

}  // namespace gpu_backend

/// Writes the running totals of each line of an arranged loop that is not empty to its output. Does not wait.
template <class Reducer, class Term>
void scan_lines(const char* op, const gpu& device, loop& nest, const lines& shape, const Term& term) {
  using namespace gpu_backend;
  using state = typename Reducer::state;
  using code = program<Term>;
  constexpr int threads = gpu_tuning::block_threads;
  const auto carry = allocate_states<state>(device, shape.length > max_kernel_steps ? 1 : 0);
  footprint<gpu> used(op, device);
  const code bound{{{used.bind(term)}}};
  used.reads_inputs(nest);
  used.writes_outputs(nest);
  for_each_line_piece(nest, shape, bound, [&](line_piece piece, const evaluator<code>& values) {
    const auto run_passes = [&](auto kernel, std::int64_t blocks, const auto& layout) {
      const std::int64_t part_count = piece.parts.divisor();
      const auto parts = allocate_states<state>(device, part_count > 1 || carry ? piece.count * part_count : 0);
      if (parts) {
        launch(op, device, kernel, {blocks, threads}, values, piece, layout, {states_in<state>(parts), false});
        const auto block =
            static_cast<int>(lesser<std::int64_t>(divide_up(part_count, 4 * warp_size) * warp_size, 1024));
        launch(op, device, &offset_parts_kernel<state>, {piece.count, block}, piece, states_in<state>(parts),
               states_in<state>(carry));
      }
      launch(op, device, kernel, {blocks, threads}, values, piece, layout, {states_in<state>(parts), true});
    };
    // Cutting costs a second read, so it is done only where whole lines would leave most of the GPU idle.
    if (piece.across) {
      const std::int64_t vecs = divide_up(std::int64_t{piece.count}, values.length);
      const std::int64_t warps = divide_up(vecs, warp_size);
      piece.cut(warps >= gpu_tuning::least_scan_warps ? 1 : gpu_tuning::warps_to_fill_device * warp_size / (4 * vecs),
                32);
      run_passes(&scan_across_kernel<Reducer, code>, divide_up(vecs * piece.parts.divisor(), threads), divider(vecs));
    } else if (piece.count == 1 && !carry && piece.length >= gpu_tuning::shortest_tiled_scan) {
      const scan_layout layout(piece, values.length, true);
      const std::size_t bytes = tile_sums<state>::bytes_for(layout.blocks);
      const auto sums = allocate(device, bytes);
      const device_scope scope(op, device);
      check(op, "cudaMemsetAsync", cudaMemsetAsync(sums->data(), 0, bytes, stream_of(device)));
      launch(op, device, &scan_along_kernel<Reducer, code>, {layout.blocks, threads}, values, piece, layout,
             {nullptr, true, {sums->data(), layout.blocks}});
    } else {
      const scan_layout layout(piece, values.length, false);
      run_passes(&scan_along_kernel<Reducer, code>, layout.blocks, layout);
    }
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
