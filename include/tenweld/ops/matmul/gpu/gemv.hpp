// The kernel for a few rows by a large matrix, whose time goes to reading that. A block has one row and some columns.
#pragma once

#include "tenweld/gemm/gpu/warp_mma.hpp"
#include "tenweld/ops/matmul/gpu/scheduler.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct gemv_job {
  matmul_grid grid;
  chunk_source a;  ///< K-major, as `b` is described too
  chunk_source b;
  int depth;        ///< of K in a stage
  int across_bits;  ///< 2^this many threads lie along the columns, and the others along K
  bool k_major;
  bool has_vecs;
};

/// A thread loads Length elements at a time: of K if B is KMajor, and otherwise of its columns. It leaves the sums of
/// its slice of K in `partials`, as [slice][column].
template <class T, bool KMajor, int Length>
TENWELD_DEVICE void sum_slice(const gemv_job& job, const matmul_tile& tile, compute_t<T>* partials) {
  constexpr int loads = gpu_tuning::gemv_loads * (Length == 1 ? 2 : 1);
  constexpr int columns = KMajor ? 1 : Length;
  constexpr int terms = KMajor ? Length : 1;
  const int slices = gpu_tuning::gemv_threads >> job.across_bits;
  const auto thread = static_cast<int>(threadIdx.x);
  const int slice = KMajor ? thread & (slices - 1) : thread >> job.across_bits;
  const int column = (KMajor ? thread >> log2_above(slices) : thread & ((1 << job.across_bits) - 1)) * columns;
  auto* const a = const_cast<std::byte*>(job.a.data) + tile.batch_offset(job.a.strides) + tile.at[0] * job.a.strides[0];
  auto* const b = const_cast<std::byte*>(job.b.data) + tile.batch_offset(job.b.strides) +
                  (tile.at[channel_axis] + column) * job.b.strides[0];
  const int end = tile.has_column(column) ? lesser((tile.first_stage + tile.stage_count) * job.depth, job.grid.k) : 0;
  compute_t<T> sums[columns] = {};
#pragma unroll 1
  for (int first = tile.first_stage * job.depth + slice * terms; first < end; first += job.depth) {
    vec<sizeof(T), terms> factors[loads] = {};
    vec<sizeof(T), Length> values[loads] = {};
#pragma unroll
    for (int i = 0; i < loads; ++i) {
      if (const int k = first + i * slices * terms; k < end) {
        values[i] = vec<sizeof(T), Length>::read(b + job.b.offset_of(k));
        factors[i] = vec<sizeof(T), terms>::read(a + job.a.offset_of(k));
      }
    }
#pragma unroll
    for (int i = 0; i < loads * Length; ++i) {
      compute_t<T>& sum = sums[i % columns];
      sum = ::fma(from_bits<T>(factors[i / Length].get(i % terms)).value,
                  from_bits<T>(values[i / Length].get(i % Length)).value, sum);
    }
  }
#pragma unroll
  for (int j = 0; j < columns; ++j) partials[slice * job.grid.tile.columns + column + j] = sums[j];
}

template <class T, class Epilogue>
__global__ void __launch_bounds__(gpu_tuning::gemv_threads, 2)
    gemv_kernel(const __grid_constant__ gemv_job job, const __grid_constant__ Epilogue epilogue) {
  using sum = compute_t<T>;
  constexpr int length = chunk_length<T>;
  __shared__ sum partials[gpu_tuning::gemv_threads * length];
  const matmul_tile tile(job.grid, blockIdx.x);
  if (job.k_major) {
    job.has_vecs ? sum_slice<T, true, length>(job, tile, partials) : sum_slice<T, true, 1>(job, tile, partials);
  } else {
    job.has_vecs ? sum_slice<T, false, length>(job, tile, partials) : sum_slice<T, false, 1>(job, tile, partials);
  }
  const auto thread = static_cast<int>(threadIdx.x);
  const int columns = job.grid.tile.columns;
#pragma unroll 1
  for (int half = (gpu_tuning::gemv_threads >> job.across_bits) * columns / 2; half >= columns; half /= 2) {
    __syncthreads();
    for (int i = thread; i < half; i += gpu_tuning::gemv_threads) partials[i] += partials[i + half];
  }
  __syncthreads();
  if (thread >= columns) return;
  const vec<sizeof(sum), 1> sums[] = {{to_bits<sum>(partials[thread])}};
  tile.write(epilogue, sums, 0, 0, thread);
}

template <class T, class Epilogue>
void launch_gemv(const char* op, const gpu& device, const matmul_plan& plan, const matmul_grid& grid,
                 const Epilogue& epilogue) {
  const matmul_problem& problem = plan.problem;
  const int across = plan.tile.columns / (plan.has_vecs && !plan.b.k_major ? chunk_length<T> : 1);
  launch(op, device, &gemv_kernel<T, Epilogue>, {grid.tiles, gpu_tuning::gemv_threads},
         {grid, chunks_along(problem.a, true, problem.k, problem.element),
          chunks_along(problem.b, true, problem.k, problem.element), plan.depth, log2_above(across), plan.b.k_major,
          plan.has_vecs},
         epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
