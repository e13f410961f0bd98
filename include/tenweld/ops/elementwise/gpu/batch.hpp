// A batch of assignments on the GPU, as one launch. A thread takes one vec of one row.
#pragma once

#include "tenweld/ops/elementwise/gpu/batch_table.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// `at` is at a vec that lies along the last axis.
template <class T, int Length, class Program, int Rank>
TENWELD_DEVICE vec<sizeof(T), Length> load_along_row(const row_step<Program, Rank>& at, int slot) {
  using result = vec<sizeof(T), Length>;
  const std::byte* first = at.address(slot);
  const std::int64_t stride = at.row.inputs[slot].strides[Rank - 1];
  if (!std::same_as<T, address_input> && stride == sizeof(T) && misalignment<result>(first) == 0) {
    return result::read(const_cast<std::byte*>(first));
  }
  result values;
#pragma unroll
  for (int i = 0; i < Length; ++i) values.put(i, fetch<T>(first + i * stride));
  return values;
}

/// The spare items of a vec of fewer than Length steps repeat its last.
template <int Length, class Program, int Rank, class... Inputs, int... Slots>
TENWELD_DEVICE auto load_row_vec(const batch_row<Program, Rank>& row, std::int64_t step, int steps,
                                 type_list<Inputs...> /*inputs*/, indices<Slots...> /*all*/) {
  using input_vecs = typename program_on_vecs<Program, Length>::input_vecs;
  row_step<Program, Rank> at{row};
  at.move_to(step);
  if (at.index[Rank - 1] + Length <= row.extents[Rank - 1]) {
    return input_vecs{{load_along_row<Inputs, Length>(at, Slots)}...};
  }
  input_vecs vecs{};
#pragma unroll 1
  for (int i = 0; i < Length; ++i) {
    at.move_to(step + lesser(i, steps - 1));
    (item_at<Slots>(vecs).push(fetch<Inputs>(at.address(Slots))), ...);
  }
  return vecs;
}

template <class Program, int Rank>
__global__ void __launch_bounds__(gpu_tuning::block_threads) batch_kernel(const __grid_constant__ batch_table table) {
  constexpr int length = evaluator<Program>::length;
  const std::int64_t task = std::int64_t{blockIdx.x} * gpu_tuning::block_threads + threadIdx.x;
  if (task >= table.tasks) return;
  const auto& row = table.row_of<batch_row<Program, Rank>>(task);
  const std::int64_t step = (task - row.first_task) * length;
  const auto steps = static_cast<int>(lesser<std::int64_t>(row.size() - step, length));
  const auto inputs =
      load_row_vec<length>(row, step, steps, typename Program::inputs{}, indices_below<Program::inputs::size>{});
  auto values = item_at<0>(program_on_vecs<Program, length>::compute(row.code, inputs));

  using item = typename decltype(values)::item;
  std::byte* const first = row.output + step * std::int64_t{sizeof(item)};
  if (steps == length && misalignment<decltype(values)>(first) == 0) return values.write(first);
#pragma unroll
  for (int i = 0; i < length; ++i) {
    if (i < steps) global<item>(first + i * sizeof(item)) = values.get(i);
  }
}

}  // namespace gpu_backend

/// There is at least one row. It may take them. Does not wait.
template <class Program, int Rank>
void run_batch(const char* op, const gpu& device, batch<Program, Rank>& rows) {
  footprint<gpu> used(op, device);
  gpu_backend::declare_rows(
      used, rows, [](const auto& row) { return row.size() * element_sizes<typename Program::outputs>::values[0]; });
  gpu_backend::batch_table table;
  const auto memory = table.fill(
      op, device, rows, [](const auto& row) { return divide_up(row.size(), gpu_backend::evaluator<Program>::length); });
  launch(op, device, &gpu_backend::batch_kernel<Program, Rank>,
         {divide_up(table.tasks, gpu_tuning::block_threads), gpu_tuning::block_threads}, table);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
