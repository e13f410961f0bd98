// Copies a tensor into the order in which a kernel reads it.
#pragma once

#include "tenweld/backend/gpu/memory.hpp"
#include "tenweld/backend/gpu/ptx/grid_dependency.hpp"
#include "tenweld/backend/gpu/ptx/mma.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/gemm/gpu/staging.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A copy in items of one or more channels. Threads go through the axes in order.
struct repacking {
  static constexpr int rank = 7;

  struct axis {
    std::int64_t extent = 1;
    std::int64_t source_stride = 0;  ///< in elements
    std::int64_t target_stride = 0;  ///< in items
    std::int64_t channel_step = 0;
  };

  axis axes[rank];
  std::int64_t channel_stride;
  std::int64_t channels;  ///< later ones are zero
  bool rounds_for_tf32;

  [[nodiscard]] std::int64_t size() const {
    std::int64_t items = 1;
    for (const axis& own : axes) items *= own.extent;
    return items;
  }
};

/// Sets the target's strides so that it has the axes' order.
inline repacking dense_repacking(repacking order) {
  std::int64_t stride = 1;
  for (repacking::axis& axis : order.axes) axis.target_stride = std::exchange(stride, stride * axis.extent);
  return order;
}

struct repacking_extents {
  divider of[repacking::rank];
  std::uint32_t size;
  std::uint32_t slack;
};

/// A weight as it is packed. Only floats are rounded.
template <class Bits>
TENWELD_DEVICE Bits packed_bits(Bits bits, bool rounds_for_tf32) {
  if constexpr (sizeof(Bits) == 4) {
    if (rounds_for_tf32 && rounded_for_tf32(bits) != bits) return rounded_for_tf32(bits) & ~0x1fffU;
  }
  return bits;
}

template <class Bits, int Length>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    repack_kernel(const Bits* source, std::byte* target, const __grid_constant__ repacking order,
                  const __grid_constant__ repacking_extents extents) {
  await_last_kernel();
  const std::uint32_t index = blockIdx.x * gpu_tuning::block_threads + threadIdx.x;
  using item_type = vec<sizeof(Bits), Length>;
  if (index >= extents.size) {
    if (index - extents.size < extents.slack) item_type{}.write(target + std::size_t{index} * sizeof(item_type));
    return;
  }
  std::uint32_t rest = index;
  auto present = static_cast<int>(order.channels);
  std::uint32_t place = 0;
#pragma unroll
  for (int axis = 0; axis < repacking::rank; ++axis) {
    const std::uint32_t at = extents.of[axis].split(rest);
    source += at * order.axes[axis].source_stride;
    place += at * static_cast<std::uint32_t>(order.axes[axis].target_stride);
    present -= static_cast<int>(at) * static_cast<int>(order.axes[axis].channel_step);
  }
  item_type item;
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    item.put(i, packed_bits<Bits>(i < present ? source[i * order.channel_stride] : 0, order.rounds_for_tf32));
  }
  item.write(target + std::size_t{place} * sizeof(item));
}

/// `order` has from 1 to max_kernel_steps items of Length channels. The target gets `slack` zero ones after them.
template <int Length, class T>
void repack_into(const char* op, const gpu& device, const T* source, const repacking& order, void* target,
                 std::int64_t slack = 0) {
  using bits = unsigned_of_size<sizeof(T)>;
  repacking_extents extents{{}, static_cast<std::uint32_t>(order.size()), static_cast<std::uint32_t>(slack)};
  for (int axis = 0; axis < repacking::rank; ++axis) extents.of[axis] = divider(order.axes[axis].extent);
  launch(
      op, device, &repack_kernel<bits, Length>,
      {divide_up(order.size() + slack, gpu_tuning::block_threads), gpu_tuning::block_threads, 0, has_grid_dependencies},
      reinterpret_cast<const bits*>(source), static_cast<std::byte*>(target), order, extents);
}

/// Likewise into new memory.
template <int Length, class T>
storage_ptr<gpu> repack(const char* op, const gpu& device, const T* source, const repacking& order,
                        std::int64_t slack = 0) {
  auto copy = allocate(device, static_cast<std::size_t>(order.size() + slack) * Length * sizeof(T));
  repack_into<Length>(op, device, source, order, copy->data(), slack);
  return copy;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
