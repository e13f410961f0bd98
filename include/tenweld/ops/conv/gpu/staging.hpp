// Brings cells of a tensor with any strides into shared memory.
#pragma once

#include "tenweld/backend/gpu/runs.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/ops/conv/gpu/instructions.hpp"
#include "tenweld/ops/conv/plan/tiles.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

template <class T>
inline constexpr int cell_length = cell_bytes / sizeof(T);

/// Of one group's channels, rounded up to whole steps.
template <class T>
std::int64_t units_of(std::int64_t channels) {
  return 2 * divide_up(channels, 2 * cell_length<T>);
}

/// Stands for the offset of a pixel that is outside the tensor.
inline constexpr std::int64_t no_pixel = -(std::int64_t{1} << 62);

/// The upper word is enough to tell.
TENWELD_DEVICE bool is_pixel(std::int64_t offset) { return static_cast<int>(offset >> 32) != no_pixel >> 32; }

TENWELD_GENERIC int log2_above(int count) {
#if defined(__CUDA_ARCH__)
  return 32 - __clz(count - 1);
#else
  return count == 1 ? 0 : 32 - __builtin_clz(static_cast<unsigned>(count - 1));
#endif
}

/// A tensor as it is staged. Strides count bytes.
struct cell_source {
  const std::byte* data;
  std::int64_t strides[conv_rank];
  std::int64_t group_stride;
  int channels;     ///< of one group
  int piece_bytes;  ///< the most that one copy can take, or 0 if the channels must be gathered

  template <class T>
  static cell_source of(const conv_tensor<T>& x, const std::int64_t (&start)[conv_rank], std::int64_t channels) {
    constexpr std::int64_t size = sizeof(T);
    cell_source source{};
    source.data = reinterpret_cast<const std::byte*>(x.data);
    std::int64_t misaligned = cell_bytes | channels * size;
    for (int axis = 0; axis < conv_rank; ++axis) {
      source.strides[axis] = x.strides[axis] * size;
      source.data += start[axis] * source.strides[axis];
      if (axis != channel_axis) misaligned |= source.strides[axis];
    }
    misaligned |= reinterpret_cast<std::intptr_t>(source.data);
    source.group_stride = channels * source.strides[channel_axis];
    source.channels = static_cast<int>(channels);
    if (x.strides[channel_axis] == 1 && misaligned % 4 == 0) {
      source.piece_bytes = static_cast<int>(misaligned & -misaligned);
    }
    return source;
  }

  /// From a group's first channel to this one.
  [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int channel) const {
    return static_cast<unsigned>(channel) * strides[channel_axis];
  }
};

/// Cells lie in shared memory as they would in a tensor with 2, 4 or 8 units innermost. A copy then moves whole lines,
/// which is several times as fast as scattering cells. Shuffling each line by its number spreads a unit over the banks.
TENWELD_DEVICE int shuffled(int offset, int unit_bits) { return offset ^ (offset >> 3 & ((1 << unit_bits) - 1) << 4); }

/// Where a block puts `units` cells for each of `pixels`, in planes of 2^unit_bits units.
struct cell_grid {
  std::byte* first;
  int unit_bits;
  int pixels;
  int units;

  [[nodiscard]] TENWELD_DEVICE int offset_of(int unit, int pixel) const {
    const int line = (unit >> unit_bits) * pixels + pixel;
    return shuffled((line << unit_bits | (unit & ((1 << unit_bits) - 1))) * cell_bytes, unit_bits);
  }
};

/// A thread keeps to one piece of one unit of a plane.
template <int Piece, int Batch, class UnitAt>
TENWELD_DEVICE void copy_cells(const cell_grid& grid, int element_size, const UnitAt& unit_at) {
  constexpr int pieces = cell_bytes / Piece;
  const auto piece = static_cast<int>(threadIdx.x % pieces * Piece);
  const auto cell = static_cast<int>(threadIdx.x / pieces);
  const auto cells = static_cast<int>(blockDim.x / pieces);
  const int pixel_step = cells >> grid.unit_bits;
  int plane = 0;
#pragma unroll 1
  for (int index = cell & ((1 << grid.unit_bits) - 1); index < grid.units; index += 1 << grid.unit_bits) {
    const auto unit = unit_at(index);
    const std::byte* source = unit.first + piece;
    const bool has_piece = piece < unit.channels * element_size;
    // The shuffle repeats every 64 cells, so a step that long can be taken after it.
    constexpr bool shuffles_once = pieces <= 2;
    int place = (plane + cell) * cell_bytes + piece;
    if (shuffles_once) place = shuffled(place, grid.unit_bits);
#pragma unroll 1
    for (int pixel = cell >> grid.unit_bits; pixel < grid.pixels;) {
      std::int64_t offsets[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) offsets[i] = unit.offset_of(pixel + i * pixel_step);
#pragma unroll
      for (int i = 0; i < Batch; ++i, pixel += pixel_step, place += cells * cell_bytes) {
        start_copy<Piece>(grid.first + (shuffles_once ? place : shuffled(place, grid.unit_bits)), source + offsets[i],
                          pixel < grid.pixels, has_piece && is_pixel(offsets[i]));
      }
    }
    plane += grid.pixels << grid.unit_bits;
  }
}

template <class T>
struct gathered_cell {
  using bits = unsigned_of_size<sizeof(T)>;

  unsigned_of_size<largest(sizeof(T), 4)> values[cell_length<T>];

  /// Of which the first `present` exist. A branch here would make each cell wait for the one before.
  TENWELD_DEVICE void load(const std::byte* address, std::int64_t stride, int present) {
#pragma unroll
    for (int k = 0; k < cell_length<T>; ++k, address += stride) {
      values[k] = k < present ? __ldg(reinterpret_cast<const bits*>(address)) : 0;
    }
  }

  [[nodiscard]] TENWELD_DEVICE uint4 packed() const {
    if constexpr (sizeof(T) == 2) {
      const auto word = [this](int k) { return __byte_perm(values[k], values[k + 1], 0x5410); };
      return {word(0), word(2), word(4), word(6)};
    } else {
      uint4 words;
      memcpy(&words, values, cell_bytes);
      return words;
    }
  }
};

/// Through registers, with neighbouring lanes on neighbouring pixels, and several cells in flight for each.
template <class T, int Batch, class UnitAt>
TENWELD_DEVICE void gather_cells(const cell_source& source, const cell_grid& grid, const UnitAt& unit_at) {
  const int pixel_bits = log2_above(lesser(grid.pixels, static_cast<int>(blockDim.x)));
#pragma unroll 1
  for (int first = static_cast<int>(threadIdx.x >> pixel_bits) * Batch; first < grid.units;
       first += static_cast<int>(blockDim.x >> pixel_bits) * Batch) {
    // Past the last unit they repeat it.
    const auto index_of = [&](int i) { return lesser(first + i, grid.units - 1); };
    decltype(unit_at(0)) units[Batch];
#pragma unroll
    for (int i = 0; i < Batch; ++i) units[i] = unit_at(index_of(i));
#pragma unroll 1
    for (int pixel = static_cast<int>(threadIdx.x) & ((1 << pixel_bits) - 1); pixel < grid.pixels;
         pixel += 1 << pixel_bits) {
      gathered_cell<T> cells[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        const std::int64_t offset = units[i].offset_of(pixel);
        cells[i].load(units[i].first + offset, source.strides[channel_axis], is_pixel(offset) ? units[i].channels : 0);
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        *reinterpret_cast<uint4*>(grid.first + grid.offset_of(index_of(i), pixel)) = cells[i].packed();
      }
    }
  }
}

/// Starts to fill the grid; all threads of the block call it. `unit_at(index)` gives the address `first` of a unit, how
/// many `channels` exist from there on, and `offset_of(pixel)`. What does not exist is zero. A thread copies Batch
/// pixels at a time, and so asks for the offsets of some past the last. A Roomy kernel has registers to spare.
template <class T, int Batch, bool Roomy, class UnitAt>
TENWELD_DEVICE void stage_cells(const cell_source& source, const cell_grid& grid, const UnitAt& unit_at) {
  if (source.piece_bytes == 16) return copy_cells<16, Batch>(grid, sizeof(T), unit_at);
  if (source.piece_bytes == 0) {
    if constexpr (Roomy || sizeof(T) > 2) {
      if (grid.units > 2) return gather_cells<T, 4>(source, grid, unit_at);
    }
    return gather_cells<T, 2>(source, grid, unit_at);
  }
  if (sizeof(T) == 8 || source.piece_bytes == 8) return copy_cells<8, Batch>(grid, sizeof(T), unit_at);
  copy_cells<4, Batch>(grid, sizeof(T), unit_at);
}

inline constexpr int pipeline_stages = 3;

/// Calls `fill(slot)` and, once that has arrived, `use(slot)` for `count` stages in turn, and `meanwhile()` while the
/// first are on their way.
template <class Fill, class Meanwhile, class Use>
TENWELD_DEVICE void run_pipeline(int count, const Fill& fill, const Meanwhile& meanwhile, const Use& use) {
  int filled = 0;
#pragma unroll 1
  for (int stage = 1 - pipeline_stages; stage < count; ++stage) {
    const int used = filled + 1 == pipeline_stages ? 0 : filled + 1;
    await_copies<pipeline_stages - 2>();
    __syncthreads();
    if (stage + pipeline_stages - 1 < count) fill(filled);
    close_copies();
    if (stage == -1) meanwhile();
    if (stage >= 0) use(used);
    filled = used;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
