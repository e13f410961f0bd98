// A batch of reductions on the GPU, as one launch. A group of neighbouring threads takes one line of one row.
#pragma once

#include "tenweld/ops/elementwise/gpu/batch_table.hpp"
#include "tenweld/ops/reduce/gpu/reduce.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// A group is at most a warp, or else the block.
template <class Reducer, int Kept, class Program, int Rank>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    batch_reduce_kernel(const __grid_constant__ batch_table table, std::uint32_t group_size) {
  const std::int64_t task =
      (std::int64_t{blockIdx.x} * gpu_tuning::block_threads + threadIdx.x) >> (__ffs(static_cast<int>(group_size)) - 1);
  const std::uint32_t member = threadIdx.x & (group_size - 1);
  const bool exists = task < table.tasks;
  const auto& row = table.row_of<batch_row<Program, Rank>>(exists ? task : 0);
  const std::int64_t line = task - row.first_task;
  const std::int64_t length = exists ? row.size(Kept) : 0;

  row_step<Program, Rank> at{row};
  at.template move_to<0, Kept>(line);
  auto total = Reducer::identity();
#pragma unroll 2
  for (std::int64_t step = member; step < length; step += group_size) {
    at.template move_to<Kept, Rank>(step);
    total = Reducer::step(total, item_at<0>(row.code.terms).template evaluate<0>(at).value, step);
  }
  total = join_group_or_block<Reducer>(total, group_size);
  if (exists && member == 0)
    reinterpret_cast<typename Reducer::result*>(row.output)[line] = Reducer::finish(total, length);
}

}  // namespace gpu_backend

/// Reduces all but the first Kept axes of each row. Does not wait. Does nothing, and returns false, where the rows are
/// so few and long that a launch for each is quicker.
template <class Reducer, int Kept, class Program, int Rank>
bool reduce_batch(const char* op, const gpu& device, batch<Program, Rank>& rows) {
  std::int64_t lines = 0;
  std::int64_t steps = 0;
  for (const auto& row : rows) {
    if (row.size(Kept) > gpu_tuning::batch_steps_per_launch * std::ssize(rows)) return false;
    lines += row.size(0, Kept);
    steps += row.size();
  }
  // Lines that lie side by side in memory are best read by neighbouring threads, one each.
  const std::int64_t* strides = rows[0].inputs[0].strides;
  const bool across = Kept > 0 && magnitude(strides[greater(Kept - 1, 0)]) < magnitude(strides[Rank - 1]);
  const std::int64_t to_fill_device = gpu_tuning::batch_threads_to_fill_device / lines;
  const std::int64_t wanted = lesser(steps / lines / 4, greater<std::int64_t>(to_fill_device, across ? 1 : warp_size));
  const std::int64_t group = wanted > 2 * warp_size
                                 ? gpu_tuning::block_threads
                                 : lesser<std::int64_t>(gpu_backend::power_of_two_from(wanted), warp_size);

  footprint<gpu> used(op, device);
  gpu_backend::declare_rows(
      used, rows, [](const auto& row) { return row.size(0, Kept) * std::int64_t{sizeof(typename Reducer::result)}; });
  gpu_backend::batch_table table;
  const auto memory = table.fill(op, device, rows, [](const auto& row) { return row.size(0, Kept); });
  launch(op, device, &gpu_backend::batch_reduce_kernel<Reducer, Kept, Program, Rank>,
         {divide_up(lines * group, gpu_tuning::block_threads), gpu_tuning::block_threads}, table,
         static_cast<std::uint32_t>(group));
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
