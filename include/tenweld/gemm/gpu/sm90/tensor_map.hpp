// Describes operands to TMA, and asks it for their splits.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/gemm/gpu/staging.hpp"
#include "tenweld/ops/conv/plan/tma_tiling.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Where a copy goes in shared memory, and the barrier that counts its bytes.
struct copy_target {
  std::uint32_t address;
  std::uint32_t barrier;

  [[nodiscard]] TENWELD_DEVICE copy_target after(int bytes) const {
    return {address + static_cast<std::uint32_t>(bytes), barrier};
  }
};

/// Whether TMA can read `x`: its channels are inner and in whole chunks, and no axis runs backwards.
inline bool tma_can_read(const chunk_source& x) {
  bool fits = x.piece_bytes == chunk_bytes;
  for (const std::int64_t stride : x.strides) fits = fits && stride >= 0 && stride < std::int64_t{1} << 40;
  return fits;
}

/// The driver's CUtensorMap, declared here to spare users <cuda.h>. It must be in a __grid_constant__ parameter. The
/// makers need the device's context to be current, and throw device_error.
struct alignas(64) tensor_map {
  static constexpr int rank = 5;

  std::uint64_t opaque[16];

  /// A copy takes a line of channels from each of `pixels` positions of the phase groups, which `tma_can_walk`. What
  /// lies outside `shape` is zero, and lines are `swizzle`.
  template <class Mma>
  static tensor_map of_pixels(const char* op, const chunk_source& x, const shape_t<conv_rank>& shape,
                              const phase_group (&axes)[spatial_axes], int pixels) {
    constexpr int size = sizeof(typename Mma::element);
    const std::int64_t channels = (shape[1] / x.channels - 1) * x.group_stride / size + x.channels;
    const std::int64_t extents[rank] = {channels, shape[4], shape[3], shape[2], shape[0]};
    const std::int64_t strides[] = {x.strides[0], x.strides[1], x.strides[2], x.strides[batch_axis]};
    int before[spatial_axes];
    int after[spatial_axes];
    int steps[rank] = {1, 1, 1, 1, 1};
    for (int i = 0; i < spatial_axes; ++i) {
      before[i] = axes[i].in_first;
      after[i] = before[i] + (axes[i].positions - 1) * axes[i].in_step - static_cast<int>(extents[i + 1] - 1);
      steps[i + 1] = axes[i].in_step;
    }
    static std::atomic<void*> entry = nullptr;
    return encoded(op, "cuTensorMapEncodeIm2col", entry,
                   Mma::tf32   ? rounded_to_tf32
                   : size == 2 ? two_bytes
                               : four_bytes,
                   rank, x.data, +extents, +strides, +before, +after, swizzle_bytes / size, pixels, +steps,
                   not_interleaved, shuffled_lines, fetch_whole_lines, fill_with_zeros);
  }

  /// A copy takes a `box`. Axis 0 counts chunks, and `strides` are those of the others.
  static tensor_map of_chunks(const char* op, const void* data, const std::int64_t (&extents)[rank],
                              const std::int64_t (&strides)[rank - 1], const int (&box)[rank]) {
    const std::int64_t halves[rank] = {2 * extents[0], extents[1], extents[2], extents[3], extents[4]};
    const int box_halves[rank] = {2 * box[0], box[1], box[2], box[3], box[4]};
    const int steps[rank] = {1, 1, 1, 1, 1};
    static std::atomic<void*> entry = nullptr;
    return encoded(op, "cuTensorMapEncodeTiled", entry, eight_bytes, rank, data, +halves, +strides, +box_halves, +steps,
                   not_interleaved, not_shuffled, fetch_whole_lines, fill_with_zeros);
  }

  /// `at` is where the first position's first tap is, and `tap` the way from there to the wanted one.
  TENWELD_DEVICE void copy_pixels(const copy_target& target, const int (&at)[conv_rank],
                                  const int (&tap)[spatial_axes]) const {
    const auto narrow = [](int offset) { return static_cast<std::uint16_t>(offset); };
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};" ::"r"(target.address),
        "l"(this), "r"(target.barrier), "r"(at[channel_axis]), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[batch_axis]),
        "h"(narrow(tap[0])), "h"(narrow(tap[1])), "h"(narrow(tap[2]))
        : "memory");
  }

  TENWELD_DEVICE void copy_chunks(const copy_target& target, const int (&at)[rank]) const {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(target.address),
        "l"(this), "r"(target.barrier), "r"(2 * at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
        : "memory");
  }

 private:
  // The values of the driver's enumerations.
  static constexpr int two_bytes = 1;
  static constexpr int four_bytes = 2;
  static constexpr int eight_bytes = 4;
  static constexpr int rounded_to_tf32 = 11;
  static constexpr int not_interleaved = 0;
  static constexpr int not_shuffled = 0;
  static constexpr int shuffled_lines = 3;
  static constexpr int fetch_whole_lines = 2;
  static constexpr int fill_with_zeros = 0;

  template <class... Arguments>
  static tensor_map encoded(const char* op, const char* name, std::atomic<void*>& known, Arguments... arguments) {
    auto* const encode = reinterpret_cast<int (*)(tensor_map*, Arguments...)>(driver_entry(name, known));
    tensor_map map{};
    check(op, name, encode == nullptr ? cudaErrorSymbolNotFound : static_cast<cudaError_t>(encode(&map, arguments...)));
    return map;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
