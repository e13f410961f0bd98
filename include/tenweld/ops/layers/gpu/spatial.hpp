// Pooling and linear resizing on the GPU. A thread works out one position's taps, and applies them to several channels:
// a vec of them with channels last, and otherwise the same place in several planes.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/ops/layers/functors.hpp"
#include "tenweld/ops/layers/gpu/indexing.hpp"
#include "tenweld/ops/layers/plan/spatial.hpp"
#include "tenweld/ops/layers/tuning.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// The channels of a thread, in a source and a result.
template <class T, bool InVec>
struct channel_group {
  static constexpr int count = InVec ? 16 / sizeof(T) : layer_tuning::planes_per_thread;
  using bits = unsigned_of_size<sizeof(T)>;

  struct values {
    static constexpr int size = count;
    lane<compute_t<T>> each[count];
  };

  std::byte* source;
  std::byte* out;
  std::int64_t source_pitch;  ///< bytes between planes
  std::int64_t out_pitch;
  int planes;  ///< that exist

  /// `offset` counts elements.
  [[nodiscard]] TENWELD_DEVICE values load(std::int64_t offset) const {
    std::byte* const first = source + offset * std::int64_t{sizeof(T)};
    values loaded;
    if constexpr (InVec) {
      const auto all = vec<sizeof(T), count>::read(first);
#pragma unroll
      for (int i = 0; i < count; ++i) loaded.each[i] = from_bits<T>(all.get(i));
    } else {
#pragma unroll
      for (int i = 0; i < count; ++i)
        loaded.each[i] = from_bits<T>(global<bits>(first + (i < planes ? i * source_pitch : 0)));
    }
    return loaded;
  }

  TENWELD_DEVICE void store(const values& results) const {
    if constexpr (InVec) {
      vec<sizeof(T), count> all;
#pragma unroll
      for (int i = 0; i < count; ++i) all.put(i, to_bits<T>(results.each[i]));
      all.write(out);
    } else {
#pragma unroll
      for (int i = 0; i < count; ++i) {
        if (i < planes) global<bits>(out + i * out_pitch) = to_bits<T>(results.each[i]);
      }
    }
  }
};

template <class Index>
struct spatial_position {
  Index depth;
  Index height;
  Index width;
};

/// The offset of a position in a source's volume.
template <class Axis, class Index>
TENWELD_DEVICE Index offset_of(const spatial_plan<Axis>& plan, Index depth, Index height, Index width) {
  const Index row = depth * static_cast<Index>(plan.axes[1].source_extent) + height;
  return (row * static_cast<Index>(plan.axes[2].source_extent) + width) * static_cast<Index>(plan.inner);
}

template <class Pooling>
struct pool_layer {
  spatial_plan<pool_axis> plan;
  int team_shift;  ///< log2 of the threads that share a window, which are one or a warp

  template <class Group, class Index>
  TENWELD_NODISCARD TENWELD_DEVICE auto compute(const Group& channels, const spatial_position<Index>& at) const {
    const window<Index> d = plan.axes[0].window_at(at.depth);
    const window<Index> h = plan.axes[1].window_at(at.height);
    const window<Index> w = plan.axes[2].window_at(at.width);
    const int team = 1 << team_shift;
    typename Group::values folded;
    using C = decltype(folded.each[0].value);
#pragma unroll
    for (auto& own : folded.each) own = Pooling::template identity<C>();
#pragma unroll 1
    for (Index z = d.first; z < d.first + d.count; ++z) {
#pragma unroll 1
      for (Index y = h.first; y < h.first + h.count; ++y) {
#pragma unroll 1
        for (Index x = w.first + (lane_index() & (team - 1)); x < w.first + w.count; x += team) {
          const auto next = channels.load(offset_of(plan, z, y, x));
#pragma unroll
          for (int i = 0; i < Group::count; ++i) folded.each[i] = Pooling::combine(folded.each[i], next.each[i]);
        }
      }
    }
#pragma unroll 1
    for (unsigned distance = team / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (auto& own : folded.each) own = Pooling::combine(own, exchange(own, distance));
    }
    if constexpr (Pooling::divides) {
      const C divisor =
          static_cast<C>(d.padded_count) * static_cast<C>(h.padded_count) * static_cast<C>(w.padded_count);
#pragma unroll
      for (auto& own : folded.each) own = own / divisor;
    }
    return folded;
  }
};

template <class Real>
struct linear_layer {
  spatial_plan<linear_axis<Real>> plan;
  static constexpr int team_shift = 0;

  template <class Group, class Index>
  TENWELD_NODISCARD TENWELD_DEVICE auto compute(const Group& channels, const spatial_position<Index>& at) const {
    const auto d = plan.axes[0].neighbours_of(at.depth);
    const auto h = plan.axes[1].neighbours_of(at.height);
    const auto w = plan.axes[2].neighbours_of(at.width);
    return along(0, d, [&](Index z) {
      return along(
          1, h, [&](Index y) { return along(2, w, [&](Index x) { return channels.load(offset_of(plan, z, y, x)); }); });
    });
  }

 private:
  template <class Index, class ValuesAt>
  TENWELD_NODISCARD TENWELD_DEVICE auto along(int axis, const neighbours<Real, Index>& tap,
                                              const ValuesAt& values_at) const {
    auto low = values_at(tap.low);
    if (!plan.axes[axis].changes()) return low;
    const auto high = values_at(tap.high);
#pragma unroll
    for (int i = 0; i < decltype(low)::size; ++i) {
      low.each[i] = blend(low.each[i], high.each[i], lane<Real>(tap.weight));
    }
    return low;
  }
};

/// Threads are numbered as the elements of the result would be, were each group of channels one.
template <class Index>
struct spatial_grid {
  axis_splitter<Index> inner;
  axis_splitter<Index> extents[3];
  Index size;
  std::int64_t source_bytes;  ///< of a volume
  std::int64_t out_bytes;
};

template <class T, bool InVec, class Index, class Layer>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    spatial_kernel(const __grid_constant__ Layer layer, const __grid_constant__ spatial_grid<Index> grid,
                   std::byte* source, std::byte* out) {
  using group = channel_group<T, InVec>;
  constexpr std::int64_t size = sizeof(T);
  Index rest = thread_number<Index>() >> layer.team_shift;
  if (rest >= grid.size) return;
  const Index channel = grid.inner.split(rest) * (InVec ? group::count : 1);
  spatial_position<Index> at;
  at.width = grid.extents[2].split(rest);
  at.height = grid.extents[1].split(rest);
  at.depth = grid.extents[0].split(rest);
  const Index outer = rest * (InVec ? 1 : group::count);

  const auto& plan = layer.plan;
  const Index row = at.depth * static_cast<Index>(plan.axes[1].extent) + at.height;
  const Index place =
      (row * static_cast<Index>(plan.axes[2].extent) + at.width) * static_cast<Index>(plan.inner) + channel;
  const group channels{source + outer * grid.source_bytes + channel * size, out + outer * grid.out_bytes + place * size,
                       grid.source_bytes, grid.out_bytes,
                       static_cast<int>(lesser<Index>(static_cast<Index>(plan.outer) - outer, group::count))};
  const auto results = layer.compute(channels, at);
  if ((threadIdx.x & ((1U << layer.team_shift) - 1)) == 0) channels.store(results);
}

template <bool InVec, class Index, class T, class Layer>
void launch_spatial(const char* op, const gpu& device, const Layer& layer, const T* source, T* out) {
  constexpr int count = channel_group<T, InVec>::count;
  constexpr std::int64_t size = sizeof(T);
  const auto& plan = layer.plan;
  const std::int64_t groups = InVec ? plan.outer * plan.volume() / count : divide_up(plan.outer, count) * plan.volume();
  using splitter = axis_splitter<Index>;
  const spatial_grid<Index> grid{
      splitter(InVec ? plan.inner / count : plan.inner),
      {splitter(plan.axes[0].extent), splitter(plan.axes[1].extent), splitter(plan.axes[2].extent)},
      static_cast<Index>(groups),
      plan.source_volume() * size,
      plan.volume() * size};
  launch(op, device, &spatial_kernel<T, InVec, Index, Layer>,
         {divide_up(groups << layer.team_shift, gpu_tuning::block_threads), gpu_tuning::block_threads}, layer, grid,
         reinterpret_cast<std::byte*>(const_cast<T*>(source)), reinterpret_cast<std::byte*>(out));
}

/// `reach` is the largest number that the layer works with, apart from offsets.
template <class T, class Layer>
void run_spatial(const char* op, const gpu& device, const Layer& layer, std::int64_t reach, const T* source, T* out) {
  const auto& plan = layer.plan;
  if (greater(greater(reach, plan.source_volume()), plan.outer * plan.volume() << layer.team_shift) >= narrow_limit) {
    launch_spatial<false, std::int64_t>(op, device, layer, source, out);
  } else if (plan.inner % channel_group<T, true>::count == 0 && are_vec_aligned(source, out)) {
    launch_spatial<true, int>(op, device, layer, source, out);
  } else {
    launch_spatial<false, int>(op, device, layer, source, out);
  }
}

}  // namespace gpu_backend

/// The result is not empty.
template <class Pooling, class T>
void run_pool(const char* op, const gpu& device, const spatial_plan<pool_axis>& plan, const T* source, T* out) {
  std::int64_t reach = 0;
  for (const pool_axis& axis : plan.axes) reach = greater(reach, axis.source_extent + 2 * axis.size + axis.stride);
  const pool_axis& width = plan.axes[2];
  const bool by_warps = width.size >= layer_tuning::least_warp_window && width.stride >= width.size / 2;
  gpu_backend::run_spatial(op, device, gpu_backend::pool_layer<Pooling>{plan, by_warps ? 5 : 0}, reach, source, out);
}

template <class T>
void run_linear(const char* op, const gpu& device, const spatial_plan<linear_axis<compute_t<T>>>& plan, const T* source,
                T* out) {
  gpu_backend::run_spatial(op, device, gpu_backend::linear_layer<compute_t<T>>{plan}, 0, source, out);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
