// A remap on the GPU. A thread writes one vec of the result.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/vec.hpp"
#include "tenweld/ops/layers/gpu/indexing.hpp"
#include "tenweld/ops/layers/plan/remap.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// Counts in *units*, which are elements or whole vecs of them.
template <class Index>
struct remap_geometry {
  remap_plan plan;
  axis_splitter<Index> extents[max_rank];
  axis_splitter<Index> item;
  Index item_units;
  Index size;

  remap_geometry(const remap_plan& given, std::int64_t units)
      : plan(given),
        item(units),
        item_units(static_cast<Index>(units)),
        size(static_cast<Index>(plan.rows() * plan.axes[0].extent * units)) {
    for (int axis = 0; axis < plan.rank; ++axis) extents[axis] = axis_splitter<Index>(plan.axes[axis].extent);
  }

  /// The first item of the source's row, or -1 for the fill.
  [[nodiscard]] TENWELD_DEVICE Index source_row(Index row) const {
    Index first = 0;
    auto stride = static_cast<Index>(plan.axes[0].source_extent);
#pragma unroll 1
    for (int axis = 1; axis < plan.rank; ++axis) {
      const Index own = plan.axes[axis].source_of(extents[axis].split(row));
      if (own < 0) return -1;
      first += own * stride;
      stride *= static_cast<Index>(plan.axes[axis].source_extent);
    }
    return first;
  }

  /// Where the units from `unit` on come from. Those that are filled, or past the end, get -1.
  template <int Length>
  TENWELD_DEVICE void find_sources(Index unit, Index (&sources)[Length]) const {
    Index row = unit;
    Index part = item.split(row);
    Index column = extents[0].split(row);
    Index first = source_row(row);
#pragma unroll
    for (int i = 0; i < Length; ++i) {
      if (i > 0 && ++part == item_units) {
        part = 0;
        if (++column == static_cast<Index>(plan.axes[0].extent)) {
          column = 0;
          first = unit + i < size ? source_row(++row) : -1;
        }
      }
      const Index own = plan.axes[0].source_of(column);
      sources[i] = (first | own) < 0 ? -1 : (first + own) * item_units + part;
    }
  }
};

/// The items are whole vecs, and both sides are aligned.
template <int Size>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    remap_vecs_kernel(const __grid_constant__ remap_geometry<int> shape, std::byte* source, std::byte* out) {
  using values = vec<Size, 16 / Size>;
  const int unit = thread_number<int>();
  if (unit >= shape.size) return;
  int from[1];
  shape.find_sources(unit, from);
  const values filled = values::repeating(static_cast<typename values::item>(shape.plan.fill_bits));
  (from[0] < 0 ? filled : values::read(source + std::int64_t{from[0]} * 16)).write(out + std::int64_t{unit} * 16);
}

template <int Size, int Length, class Index>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    remap_kernel(const __grid_constant__ remap_geometry<Index> shape, std::byte* source, std::byte* out) {
  using item = unsigned_of_size<Size>;
  const Index unit = thread_number<Index>() * Length;
  if (unit >= shape.size) return;
  Index from[Length];
  shape.find_sources(unit, from);
  vec<Size, Length> values;
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    values.put(
        i, from[i] < 0 ? static_cast<item>(shape.plan.fill_bits) : global<item>(source + std::int64_t{from[i]} * Size));
  }
  store_up_to(out + std::int64_t{unit} * Size, values, shape.size - unit);
}

template <class Index>
void launch_remap(const char* op, const gpu& device, void (*kernel)(remap_geometry<Index>, std::byte*, std::byte*),
                  const remap_geometry<Index>& shape, int length, const std::byte* source, std::byte* out) {
  const auto blocks = divide_up<std::int64_t>(shape.size, gpu_tuning::block_threads * length);
  launch(op, device, kernel, {blocks, gpu_tuning::block_threads}, shape, const_cast<std::byte*>(source), out);
}

}  // namespace gpu_backend

/// `Word` has the size of an element.
template <class Word>
void run_remap(const char* op, const gpu& device, const remap_plan& plan, const std::byte* source, std::byte* out) {
  using namespace gpu_backend;
  constexpr int size = sizeof(Word);
  constexpr int length = 16 / size;
  const std::int64_t elements = plan.item_elements;
  std::int64_t source_size = elements;
  for (int axis = 0; axis < plan.rank; ++axis) source_size *= plan.axes[axis].source_extent;
  if (greater(source_size, plan.rows() * plan.axes[0].extent * elements) >= narrow_limit) {
    launch_remap(op, device, &remap_kernel<size, 1, std::int64_t>, {plan, elements}, 1, source, out);
  } else if (elements % length == 0 && are_vec_aligned(source, out)) {
    launch_remap(op, device, &remap_vecs_kernel<size>, {plan, elements / length}, 1, source, out);
  } else {
    launch_remap(op, device, &remap_kernel<size, length, int>, {plan, elements}, length, source, out);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
