// The elementwise kernel for transposed inputs. A block takes a square tile over axes 0 and 1. It reads such inputs
// along axis 1, where they are contiguous, and turns them in shared memory.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int unturned = -1;

/// Binds each operand for square tiles, and gives those that are turned a place in shared memory. Returns its size.
[[gnu::noinline]] inline int place_turned_operands(const loop& nest, int side, device_operand* operands,
                                                   int* shared_offsets) {
  int shared_bytes = 0;
  for (int k = 0; k < nest.operand_count; ++k) {
    operand x = nest.operands[k];
    const int bytes = side * side * static_cast<int>(x.element_size);
    const bool turned = k >= nest.output_count && is_transposed(x) && shared_bytes + bytes <= 48 << 10;
    shared_offsets[k] = turned ? std::exchange(shared_bytes, shared_bytes + bytes) : unturned;
    loop own = nest;
    own.operands = &x;
    own.operand_count = 1;
    if (turned) swap_axes(own, 0, 1);
    operands[k] = device_operand(x, own);
    if (operands[k].along_row == pattern::dense) operands[k].along_row = pattern::contiguous;  // tiles count no steps
  }
  return shared_bytes;
}

TENWELD_DEVICE std::byte* turned_tiles() {
  extern __shared__ __align__(16) std::byte all_tiles[];
  return all_tiles;
}

/// What depends only on the steps in a vec.
template <int Length>
struct square_tile {
  static constexpr int threads = 256;
  static constexpr int length = Length;
  static constexpr int vecs_per_line = length <= 4 ? 16 : 8;
  static constexpr int side = vecs_per_line * length;
  static constexpr int vecs_per_thread = side * vecs_per_line / threads;

  /// A vec along a line of `extent` steps, which is empty past its end.
  TENWELD_DEVICE static location along(std::uint32_t start, std::uint32_t extent, std::uint32_t line,
                                       std::uint32_t outer) {
    const std::uint32_t room = start < extent ? extent - start : 0;
    return {0, lesser<std::uint32_t>(room, length), start, line, outer, room, true};
  }

  /// Where a vec of a tile's row lies in shared memory. The shuffle keeps both directions free of bank conflicts.
  TENWELD_DEVICE static int slot(int row, int vec_in_row) {
    return row * vecs_per_line + (vec_in_row ^ (row / length % 8));
  }

  /// Reads a tile of the plane at `first`, whose rows are `down` bytes apart and its columns `across`, into shared
  /// memory. All expressions share it. Inlined, it would be half of what each takes to compile.
  template <int Size>
  __device__ __noinline__ static void turn(std::byte* first, std::int64_t down, std::int64_t across, std::uint32_t rows,
                                           std::uint32_t columns, std::uint32_t left, std::uint32_t top, int offset) {
    device_operand x;
    x.data = first;
    x.along_row = down == Size ? pattern::contiguous : pattern::scattered;
    x.strides[0] = down;
    x.strides[1] = across;
    auto* tile = reinterpret_cast<unsigned_of_size<Size>*>(turned_tiles() + offset);
    // A warp reads 8 vecs from each of 4 columns.
    const int lane_index = static_cast<int>(threadIdx.x) % 32;
    const int warp = static_cast<int>(threadIdx.x) / 32;
    constexpr int warps_down = vecs_per_line / 8;
    const int row = (warp % warps_down * 8 + lane_index % 8) * length;
    const auto column_of = [&](int i) { return (i * (threads / 32) + warp) / warps_down * 4 + lane_index / 8; };
    vec<Size, length> loaded[vecs_per_thread] = {};
#pragma unroll
    for (int i = 0; i < vecs_per_thread; ++i) {
      // Columns past the edge repeat the last, as the spare items of any short vec do.
      const std::uint32_t column = lesser(left + column_of(i), columns - 1);
      const location at = along(top + row, rows, column, 0);
      if (at.length != 0) loaded[i] = load<access::strided, Size, length>(x, {}, at);
    }
#pragma unroll
    for (int i = 0; i < vecs_per_thread; ++i) {
      const int column = column_of(i);
#pragma unroll
      for (int j = 0; j < length; ++j) {
        tile[slot(row + j, column / length) * length + column % length] = loaded[i].get(j);
      }
    }
  }
};

template <class Program>
struct tiling {
  using bound = evaluator<Program>;
  using tile = square_tile<bound::length>;
  static constexpr int threads = tile::threads;
  static constexpr int length = tile::length;
  static constexpr int vecs_per_line = tile::vecs_per_line;
  static constexpr int side = tile::side;

  bound values;  ///< the turned operands have strides 0 and 1 swapped
  divider tiles_across;
  divider tiles_down;
  int shared_offsets[Program::operand_count] = {};
  int shared_bytes = 0;

  tiling(const Program& program, const loop& nest)
      : values(program, nest),
        tiles_across(divide_up(nest.extents[0], side)),
        tiles_down(divide_up(nest.extents[1], side)) {
    shared_bytes = place_turned_operands(nest, side, values.operands, shared_offsets);
  }

  template <int K, class T>
  TENWELD_DEVICE void turn(std::uint32_t left, std::uint32_t top, std::uint32_t outer) const {
    if (shared_offsets[K] == unturned) return;
    const device_operand& x = values.operands[K];
    tile::template turn<sizeof(T)>(x.address(values.shape, {0, 0, 0, 0, outer, 0, true}), x.strides[0], x.strides[1],
                                   values.shape.extents[1].divisor(), values.shape.extents[0].divisor(), left, top,
                                   shared_offsets[K]);
  }

  template <int K, class T>
  TENWELD_DEVICE vec<sizeof(T), length> fetch(int shared_slot, const location& at) const {
    if (shared_offsets[K] == unturned) {
      return load_input<access::strided, T, length>(values.operands[K], values.shape, at);
    }
    return reinterpret_cast<const vec<sizeof(T), length>*>(turned_tiles() + shared_offsets[K])[shared_slot];
  }

  template <class... Inputs, int... Slots>
  TENWELD_DEVICE void run_tile(type_list<Inputs...> /*inputs*/, indices<Slots...> /*slots*/) const {
    std::uint32_t outer = blockIdx.x;
    const std::uint32_t left = tiles_across.split(outer) * side;
    const std::uint32_t top = tiles_down.split(outer) * side;
    (turn<bound::first_input + Slots, Inputs>(left, top, outer), ...);
    __syncthreads();
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < side * vecs_per_line; i += threads) {
      const int row = i / vecs_per_line;
      const int vec_in_row = i % vecs_per_line;
      const location at = tile::along(left + vec_in_row * length, values.shape.extents[0].divisor(), top + row, outer);
      if (at.length == 0 || at.row >= values.shape.extents[1].divisor()) continue;
      values.template compute_and_store<access::strided>(
          {{fetch<bound::first_input + Slots, Inputs>(tile::slot(row, vec_in_row), at)}...}, at);
    }
  }
};

template <class Program>
__global__ void __launch_bounds__(tiling<Program>::threads)
    tiled_kernel(const __grid_constant__ tiling<Program> tiles) {
  tiles.run_tile(typename Program::inputs{}, indices_below<Program::inputs::size>{});
}

template <class Program>
void launch_tiled(const char* op, const gpu& device, const loop& nest, const Program& program) {
  const tiling<Program> tiles(program, nest);
  const std::int64_t planes = nest.size() / (nest.extents[0] * nest.extents[1]);
  const std::int64_t blocks = planes * tiles.tiles_across.divisor() * tiles.tiles_down.divisor();
  launch(op, device, &tiled_kernel<Program>, {blocks, tiles.threads, static_cast<std::size_t>(tiles.shared_bytes)},
         tiles);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
