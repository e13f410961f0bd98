// Calls a functor with every index of a shape, on the GPU.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/divider.hpp"
#include "tenweld/layout/loop.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// A box of indices, outermost axis first.
struct index_box {
  std::uint32_t size;
  divider extents[max_rank];
  std::int64_t origin[max_rank];
};

template <class T, class F, int... Axes>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    indexed_kernel(const __grid_constant__ index_box box, T* results, const __grid_constant__ F f) {
  const std::uint32_t step = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  if (step >= box.size) return;
  [[maybe_unused]] std::int64_t index[max_rank];
  std::uint32_t rest = step;
#pragma unroll
  for (int axis = static_cast<int>(sizeof...(Axes)) - 1; axis >= 0; --axis) {
    index[axis] = box.origin[axis] + (axis == 0 ? rest : box.extents[axis].split(rest));
  }
  if constexpr (std::is_void_v<T>) {
    f(std::int64_t{index[Axes]}...);
  } else {
    results[step] = static_cast<T>(f(std::int64_t{index[Axes]}...));
  }
}

}  // namespace gpu_backend

/// Stores `f(i, j, ...)` row-major at `results`, or only calls it if T is void. The shape is not empty.
template <class T, class F, int... Axes>
void run_indexed(const char* op, const gpu& device, const shape_t<sizeof...(Axes)>& shape, T* results, const F& f,
                 indices<Axes...> /*all*/) {
  const int_list extents = shape;
  loop nest(extents, nullptr, 0, 0);
  for_each_piece(nest, max_kernel_steps, [&](std::int64_t first_step) {
    gpu_backend::index_box box{static_cast<std::uint32_t>(nest.size()), {}, {}};
    std::int64_t rest = first_step;
    for (int axis = nest.rank; axis-- > 0; rest /= extents[axis]) {
      box.extents[axis] = divider(nest.extents[nest.rank - 1 - axis]);
      box.origin[axis] = rest % extents[axis];
    }
    T* first = results;
    if constexpr (!std::is_void_v<T>) first += first_step;
    launch(op, device, &gpu_backend::indexed_kernel<T, F, Axes...>,
           {divide_up(nest.size(), gpu_tuning::block_threads), gpu_tuning::block_threads}, box, first, f);
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
