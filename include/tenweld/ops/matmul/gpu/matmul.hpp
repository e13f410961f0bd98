// Matrix products on the GPU: asks the planner, and carries its plan out.
#pragma once

#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/matmul/gpu/gemv.hpp"
#include "tenweld/ops/matmul/gpu/multistage.hpp"
#include "tenweld/ops/matmul/gpu/sm90_tma.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// Points `x` at the copy that its plan asks for, if any.
template <class T>
storage_ptr<gpu> copy_for_tma(const char* op, const gpu& device, const matmul_problem& problem, gemm_tensor<void>& x,
                              const operand_plan& plan, std::int64_t lines) {
  if (plan.copy_bytes == 0) return nullptr;
  auto memory = allocate(device, static_cast<std::size_t>(plan.copy_bytes));
  operand pair[2] = {{static_cast<std::byte*>(memory->data()), sizeof(T), {}, {}},
                     {static_cast<std::byte*>(const_cast<void*>(x.data)), sizeof(T), {}, {}}};
  const shape_t<gemm_rank> shape = problem.shape_with(lines, problem.k);
  loop nest(shape, pair, 2, 1);
  const int inner = plan.k_major ? channel_axis : 0;
  std::int64_t stride = 1;
  for (const int axis : {inner, channel_axis - inner, 1, 2, batch_axis}) {
    const bool repeats = axis != 0 && axis != channel_axis && x.strides[axis] == 0;
    if (repeats) nest.extents[axis] = 1;
    pair[1].strides[axis] = x.strides[axis] * std::int64_t{sizeof(T)};
    x.strides[axis] = repeats ? 0 : stride;
    pair[0].strides[axis] = x.strides[axis] * std::int64_t{sizeof(T)};
    stride *= axis == inner ? divide_up(nest.extents[axis], chunk_length<T>) * chunk_length<T> : nest.extents[axis];
  }
  x.data = memory->data();
  follow_memory_order(nest, pair[0]);
  merge_axes(nest);
  run_elementwise(op, device, nest, program<input<unsigned_of_size<sizeof(T)>>>{});
  return memory;
}

template <class T, class Shared, class Own>
void launch_matmul(const char* op, const gpu& device, const matmul_plan& plan, const activation& on_input,
                   sm90_kernel<tma_matmul, Own> sm90_tma, const epilogue_forms<Shared, Own>& epilogue) {
  const matmul_grid grid(plan, epilogue.shared);
  if (plan.kernel == matmul_kernel::gemv) return launch_gemv<T>(op, device, plan, grid, epilogue.shared);
  if (plan.kernel == matmul_kernel::multistage)
    return launch_multistage<T>(op, device, plan, grid, on_input, epilogue.shared);
  if constexpr (Own::length == 4) {
    matmul_problem problem = plan.problem;
    const storage_ptr<gpu> copies[] = {copy_for_tma<T>(op, device, problem, problem.a, plan.a, problem.m),
                                       copy_for_tma<T>(op, device, problem, problem.b, plan.b, problem.n)};
    const int cluster = plan.has_partials ? 1 : plan.splits;
    const std::int64_t blocks =
        cluster > 1 ? grid.tiles : lesser<std::int64_t>(grid.tiles, multiprocessor_count(op, device));
    launch(
        op, device, sm90_tma, {blocks, sm90_threads, tma_matmul_bytes, true, cluster},
        {describe_to_tma(op, problem, problem.a, plan.a.k_major, problem.m, plan.tile.rows),
         describe_to_tma(op, problem, problem.b, plan.b.k_major, problem.n, plan.tile.columns), grid, divider(cluster)},
        epilogue.own);
  }
}

template <class T, class Shared, class Own>
bool plan_and_launch(const char* op, const gpu& device, const matmul_problem& problem, input_math math,
                     const activation& on_input, const epilogue_forms<Shared, Own>& epilogue) {
  check_fits_gpu(op, problem);
  const device_scope scope(op, device);
  const auto fused = sm90_tma_matmul_for<T, Own>(problem.element.tf32);
  const auto storing = sm90_tma_matmul_for<T, store_epilogue<T>>(problem.element.tf32);
  const matmul_plan plan =
      planned<matmul_choice>(op, matmul_call{problem, Own::length, math}, caps_for(op, device, fused, storing));
  if (math != input_math::none && !plan.activates) return false;
  if (!plan.has_partials) {
    launch_matmul<T>(op, device, plan, on_input, fused, epilogue);
    return true;
  }

  const partial_layout partials =
      dense_partials(problem.shape_with(problem.m, problem.n), sizeof(compute_t<T>), true, plan.splits);
  reduce_split_k<T>(op, device, partials, partials.strides, epilogue.shared,
                    [&](const storing_forms<T>& bare) { launch_matmul<T>(op, device, plan, on_input, storing, bare); });
  return true;
}

}  // namespace gpu_backend

/// Queues a product, unless it would rather have its input activated first. The epilogue's outputs overlap neither
/// operand.
template <class T, class Fused>
bool run_matmul(const char* op, const gpu& device, const matmul_problem& problem, input_math math,
                const activation& on_input, const Fused& fused) {
  return gpu_backend::plan_and_launch<T>(op, device, problem, math, on_input, gpu_backend::epilogue_of<T>(fused));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
