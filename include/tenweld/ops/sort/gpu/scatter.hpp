// Ordered sums of long runs on the GPU. A sum is one chain of additions, so one thread makes it while the others of
// its block fetch what comes next.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/ops/sort/scatter_steps.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// A block takes the long run that starts in the stretch before its mark, on one line in `side_by_side`.
template <element T>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    add_long_runs_kernel(const __grid_constant__ scattering<T> job, const std::int64_t* orders,
                         std::uint32_t side_by_side) {
  constexpr int fetchers = gpu_tuning::block_threads - warp_size;
  constexpr int tile = 8 * fetchers;
  alignas(16) __shared__ compute_t<T> values[2][tile];
  const std::int64_t mark = blockIdx.x / side_by_side * long_run;
  for (std::int64_t line = blockIdx.x % side_by_side; line < job.shape.outer * job.shape.inner; line += side_by_side) {
    const std::int64_t o = line / job.shape.inner;
    const std::int64_t i = line % job.shape.inner;
    const sorted_places sorted(job, orders, o, i);
    const place_t place = sorted[mark];
    if (place == job.shape.extent || !sorted.holds(mark + long_run, place) || sorted.holds(mark - long_run, place)) {
      if (job.shape.shares_indices) return;
      continue;
    }
    const std::int64_t begin = sorted.first_from(place, greater<std::int64_t>(mark - long_run, 0), mark);
    const std::int64_t end = sorted.last_of_run(mark + long_run) + 1;
    const T* const source = &job.values(o, 0, i);
    T& target = job.destination(o, place, i);
    auto total = static_cast<compute_t<T>>(target);
    for (std::int64_t first = begin - tile, turn = 0; first < end; first += tile, turn ^= 1) {
      if (warp_index() != 0) {
#pragma unroll
        for (int j = static_cast<int>(threadIdx.x) - warp_size, k = 0; k < tile / fetchers; j += fetchers, ++k) {
          const std::int64_t rank = lesser(first + tile + j, end - 1);
          values[turn][j] = static_cast<compute_t<T>>(source[job.values.along.offset(sorted.order[rank])]);
        }
      } else if (threadIdx.x == 0 && first >= begin) {
        const auto count = static_cast<int>(lesser<std::int64_t>(tile, end - first));
#pragma unroll 64
        for (int j = 0; j < count; ++j) total = wrapping_sum(total, values[turn ^ 1][j]);
      }
      __syncthreads();
    }
    if (threadIdx.x == 0) target = static_cast<T>(total);
  }
}

}  // namespace gpu_backend

/// Adds the runs that `is_long_run` names. Does not wait.
template <element T>
void add_long_runs(const char* op, const gpu& device, const scattering<T>& job, const std::int64_t* orders) {
  const std::int64_t marks = (job.shape.length - 1) / long_run;
  if (marks == 0) return;
  const auto side_by_side =
      lesser(job.shape.outer * job.shape.inner,
             greater<std::int64_t>(gpu_tuning::warps_to_fill_device / marks, gpu_tuning::long_runs_side_by_side));
  launch(op, device, &gpu_backend::add_long_runs_kernel<T>, {marks * side_by_side, gpu_tuning::block_threads}, job,
         orders, static_cast<std::uint32_t>(side_by_side));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
