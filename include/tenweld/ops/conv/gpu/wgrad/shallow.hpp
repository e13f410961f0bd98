// The weights' gradient of a wide layer with few pixels, whose time goes to writing. A block keeps 128 of the result's
// own columns, for all pixels, in shared memory. It takes them down the rows, and writes the sums from its registers.
#pragma once

#include "tenweld/ops/conv/gpu/wgrad/multistage.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Tiles are numbered by row tile, column tile and group.
struct shallow_gradient : shallow_gradient_tiling {
  gradient_geometry shape;
  chunk_source in;
  chunk_source out;
};

/// The tiles of one column. Shared memory has the pipeline's rows, then the columns of each stage, then the pixels.
template <class Mma>
class shallow_column {
 public:
  using T = typename Mma::element;
  static constexpr int side = shallow_gradient::side;
  static constexpr int stage_pixels = shallow_gradient::stage_pixels(sizeof(T));
  static constexpr int stage_bytes = stage_pixels * side * sizeof(T);

  TENWELD_DEVICE shallow_column(const shallow_gradient& job, std::byte* memory, std::uint32_t number)
      : job_(job),
        memory_(memory),
        first_column_(static_cast<int>(job.column_tiles.split(number)) * side),
        group_(static_cast<int>(number)) {}

  TENWELD_DEVICE static gradient_pixel* pixels_in(const shallow_gradient& job, std::byte* memory) {
    return reinterpret_cast<gradient_pixel*>(memory + (pipeline_stages + job.stages.divisor()) * stage_bytes);
  }

  /// All threads of the block call it.
  TENWELD_DEVICE void compute(int first_tile, int tiles, T* result) const {
    const auto stages = static_cast<int>(job_.stages.divisor());
    int filled = first_tile * stages;
    int used = filled;
    mn_major_mma<Mma> mma;
    const auto multiply = [&](int slot) {
      auto tile = static_cast<std::uint32_t>(used++);
      const auto stage = static_cast<int>(job_.stages.split(tile));
      mma.add_stage(memory_, stage_pixels, slot * chunks + warp_index() / 2 * (chunks / 2),
                    (pipeline_stages + stage) * chunks + warp_index() % 2 * (chunks / 2), 0, stage_pixels);
      if (stage != stages - 1) return;
      write(mma, static_cast<int>(tile) * side, result);
      mma = {};
    };
    multistage_mainloop(
        tiles * stages, [&](int slot) { stage_rows(slot, filled++); }, [&] { gather_columns(); }, multiply);
  }

 private:
  static constexpr int per_chunk = chunk_length<T>;
  static constexpr int chunks = side / per_chunk;

  [[nodiscard]] TENWELD_DEVICE chunk_grid grid_of(int slot, int present_chunks) const {
    return {memory_ + slot * stage_bytes, plane_chunk_bits, stage_pixels, present_chunks};
  }

  TENWELD_DEVICE void stage_rows(int slot, std::uint32_t step) const {
    const chunk_source& out = job_.out;
    const pixel_table pixels{pixels_in(job_, memory_) + job_.stages.split(step) * stage_pixels, stage_pixels};
    const int first_row = static_cast<int>(step) * side;
    const chunk_grid grid = grid_of(slot, lesser(chunks, divide_up(out.channels - first_row, per_chunk)));
    stage_chunks<T, stage_pixels / 16, false>(out, grid, [&](int chunk) {
      const int row = first_row + chunk * per_chunk;
      return output_chunk{out.data + group_ * out.group_stride + out.offset_of(row), out.channels - row, pixels};
    });
  }

  /// A thread takes one column, and puts it where each lane's sums become whole chunks of the result.
  TENWELD_DEVICE void gather_columns() const {
    using bits = unsigned_of_size<sizeof(T)>;
    const auto own = static_cast<int>(threadIdx.x);
    const int place =
        mn_major_mma<Mma>::column_of(own / (4 * per_chunk) * per_chunk + own % per_chunk, own / per_chunk % 4);
    auto channel = static_cast<std::uint32_t>(lesser(first_column_ + own, job_.columns - 1));
    const gradient_tap tap = job_.shape.locate_tap(job_.taps.split(channel), job_.in.strides);
    const std::byte* const source =
        job_.in.data + group_ * job_.in.group_stride + job_.in.offset_of(static_cast<int>(channel)) + tap.offset;
#pragma unroll 1
    for (int stage = 0; stage < static_cast<int>(job_.stages.divisor()); ++stage) {
      const gradient_pixel* const pixels = pixels_in(job_, memory_) + stage * stage_pixels;
      const chunk_grid grid = grid_of(pipeline_stages + stage, chunks);
      bits values[stage_pixels];
#pragma unroll
      for (int i = 0; i < stage_pixels; ++i) {
        const gradient_pixel pixel = pixels[i];
        values[i] = job_.shape.reaches(pixel, tap) ? __ldg(reinterpret_cast<const bits*>(source + pixel.in_offset)) : 0;
      }
#pragma unroll
      for (int i = 0; i < stage_pixels; ++i) {
        reinterpret_cast<bits*>(grid.first + grid.offset_of(place / per_chunk, i))[place % per_chunk] = values[i];
      }
    }
  }

  TENWELD_DEVICE void write(const mn_major_mma<Mma>& mma, int first_row, T* result) const {
    const int column = first_column_ + warp_index() % 2 * Mma::warp_columns + lane_index() % 4 * per_chunk;
#pragma unroll
    for (int i = 0; i < Mma::lane_rows; ++i) {
      const int row = first_row + warp_index() / 2 * Mma::warp_rows + mma.row_of(i);
#pragma unroll
      for (int j = 0; j < Mma::lane_columns; j += per_chunk) {
        vec<sizeof(T), per_chunk> results;
#pragma unroll
        for (int k = 0; k < per_chunk; ++k) results.put(k, to_bits<T>(mma.sums[i][j + k]));
        if (row < job_.out.channels && column + 4 * j < job_.columns) {
          results.write(reinterpret_cast<std::byte*>(
              result + ((group_ * job_.out.channels + row) * job_.columns + column) + 4 * j));
        }
      }
    }
  }

  const shallow_gradient& job_;
  std::byte* memory_;
  int first_column_;
  int group_;
};

template <class Mma>
__global__ void __launch_bounds__(gradient_threads, 2)
    shallow_gradient_kernel(const __grid_constant__ shallow_gradient job, typename Mma::element* result) {
  extern __shared__ __align__(1024) std::byte shallow_memory[];
  using column = shallow_column<Mma>;
  __builtin_assume(blockDim.x == gradient_threads);
#pragma unroll 1
  for (auto i = static_cast<int>(threadIdx.x); i < static_cast<int>(job.stages.divisor()) * column::stage_pixels;
       i += gradient_threads) {
    column::pixels_in(job, shallow_memory)[i] =
        job.shape.locate_pixel(i, job.shape.pixels, job.in.strides, job.out.strides);
  }
  int tile = static_cast<int>(blockIdx.x) * job.tiles_per_block;
  const int end = lesser(tile + job.tiles_per_block, job.tiles);
#pragma unroll 1
  while (tile < end) {
    auto number = static_cast<std::uint32_t>(tile);
    const auto first = static_cast<int>(job.row_tiles.split(number));
    const int count = lesser(static_cast<int>(job.row_tiles.divisor()) - first, end - tile);
    column(job, shallow_memory, number).compute(first, count, result);
    tile += count;
  }
}

/// `result` is aligned.
template <class T>
void launch_shallow_gradient(const char* op, const gpu& device, const gradient_plan& plan, const gradient_piece& piece,
                             T* result) {
  const shallow_gradient job{plan.shallow, piece.shape, piece.in, piece.out};
  launch(op, device,
         with_mma_policy<T, true>(plan.element.tf32,
                                  []<class Mma>(Mma /*policy*/) { return &shallow_gradient_kernel<Mma>; }),
         {divide_up(job.tiles, job.tiles_per_block), gradient_threads, static_cast<std::size_t>(job.shared_bytes)}, job,
         result);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
