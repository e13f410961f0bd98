// The weights' gradient on the multistage mainloop. See ops/conv/plan/gradient_tiling.hpp.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/gemm/gpu/multistage.hpp"
#include "tenweld/gemm/gpu/warp_mma_mn.hpp"
#include "tenweld/ops/conv/gpu/im2col.hpp"
#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"
#include "tenweld/ops/conv/gpu/wgrad/writer.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class T>
inline constexpr int wide_stage_pixels = 128 / sizeof(T);

struct gradient_operands {
  gradient_geometry shape;
  chunk_source in;
  chunk_source out;
  im2col_layout im2col;
  column_order order;
};

/// Blocks are numbered by column tile, row tile, group and split.
struct multistage_gradient : gradient_operands, multistage_gradient_tiling {};

/// The pixels of a stage, which are a power of two.
struct pixel_table {
  const gradient_pixel* first;
  int count;

  TENWELD_DEVICE const gradient_pixel& operator[](int pixel) const { return first[pixel & (count - 1)]; }
};

struct output_chunk {
  const std::byte* first;
  int channels;
  pixel_table pixels;

  [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int pixel) const { return pixels[pixel].out_offset; }
};

struct input_chunk {
  const std::byte* first;
  int channels;
  gradient_tap tap;
  pixel_table pixels;
  const gradient_geometry* shape;

  [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int pixel) const {
    const gradient_pixel own = pixels[pixel];
    return shape->reaches(own, tap) ? own.in_offset : no_pixel;
  }
};

/// Which sums a block has, and which of them this warp.
template <class Mma>
struct gradient_block {
  using T = typename Mma::element;
  static constexpr int per_chunk = chunk_length<T>;

  std::uint32_t k_split;
  int first_column_chunk;
  int first_row_chunk;
  int group;
  int row_chunks;
  int column_chunks;
  int warp_row_chunk;
  int warp_column_chunk;

  TENWELD_DEVICE gradient_block(const multistage_gradient& job, std::uint32_t block)
      : k_split(block),
        first_column_chunk(static_cast<int>(job.column_tiles.split(k_split)) * job.tile_column_chunks),
        first_row_chunk(static_cast<int>(job.row_tiles.split(k_split)) * job.tile_row_chunks),
        group(static_cast<int>(job.groups.split(k_split))),
        row_chunks(lesser(job.tile_row_chunks, divide_up(job.out.channels, per_chunk) - first_row_chunk)),
        column_chunks(lesser(job.tile_column_chunks, job.column_chunks - first_column_chunk)) {
    const int warps_across = Mma::wide ? 2 : job.warps_across;
    warp_row_chunk = warp_index() / warps_across * (Mma::warp_rows / per_chunk);
    warp_column_chunk = warp_index() % warps_across * (Mma::warp_columns / per_chunk);
  }

  /// Tensor cores gain too little from sharing the pixels.
  TENWELD_DEVICE static int sharer_bits(const multistage_gradient& job) {
    return Mma::wide || mn_major_mma<Mma>::on_tensor_cores ? 0 : job.sharer_bits;
  }

  /// Adds this warp's products of a stage whose columns start at `first_chunk`.
  TENWELD_DEVICE void multiply(const multistage_gradient& job, mn_major_mma<Mma>& mma, std::byte* stage, int pixels,
                               int first_chunk) const {
    const int bits = sharer_bits(job);
    const int row_chunk = bits == 0 ? warp_row_chunk : warp_row_chunk & ((job.tile_row_chunks >> bits) - 1);
    if (!Mma::wide && (row_chunk >= row_chunks || mma.columns <= 0)) return;
    const int sharer = bits == 0 ? 0 : warp_index() >> (2 - bits);
    mma.add_stage(stage, pixels, row_chunk, first_chunk + warp_column_chunk, sharer * (pixels >> bits), pixels >> bits);
  }

  /// All threads of the block call it. `memory` is that of the stages.
  TENWELD_DEVICE void write(const multistage_gradient& job, const mn_major_mma<Mma>& mma, compute_t<T>* memory,
                            const gradient_target<T>& target) const {
    const int first_row = first_row_chunk * per_chunk;
    const finished_gradient_tile<T> tile{memory,
                                         padded_columns(job.tile_column_chunks * per_chunk),
                                         group * job.out.channels + first_row,
                                         lesser(row_chunks * per_chunk, job.out.channels - first_row),
                                         first_column_chunk,
                                         column_chunks};
    __syncthreads();
    mma.put(memory + (warp_row_chunk * tile.pitch + warp_column_chunk) * per_chunk, tile.pitch);
    __syncthreads();
    if (const int bits = sharer_bits(job); bits != 0) {
      tile.add_shares((job.tile_row_chunks * per_chunk) >> bits, 1 << bits);
    }
    target.with_writer(k_split, [&](const auto& writer) { tile.write(writer, job.order, job.in.channels); });
  }
};

template <class Mma>
__global__ void __launch_bounds__(gradient_threads, Mma::wide ? 2 : 4)
    multistage_gradient_kernel(const __grid_constant__ multistage_gradient job,
                               const __grid_constant__ gradient_target<typename Mma::element> target) {
  extern __shared__ __align__(1024) std::byte gradient_memory[];
  using T = typename Mma::element;
  using mma_type = mn_major_mma<Mma>;
  constexpr int per_chunk = chunk_length<T>;
  __builtin_assume(blockDim.x == gradient_threads);
  // A wide tile's are constants, which takes most of the arithmetic out of its addresses.
  const int stage_pixels = Mma::wide ? wide_stage_pixels<T> : job.stage_pixels;
  const int row_planes = Mma::wide ? 128 / per_chunk / swizzle_chunks : job.row_planes;
  const int plane_bytes = stage_pixels * swizzle_chunks * chunk_bytes;
  const int stage_bytes = (row_planes + (Mma::wide ? row_planes : job.column_planes)) * plane_bytes;
  const auto thread = static_cast<int>(threadIdx.x);

  const gradient_block<Mma> share(job, blockIdx.x);
  const auto [first_pixel, end_pixel] = job.shape.pixels_of(share.k_split);

  auto* const pixels = reinterpret_cast<gradient_pixel*>(gradient_memory);
  auto* const taps = reinterpret_cast<gradient_tap*>(pixels + 2 * stage_pixels);
  std::byte* const stages = gradient_memory + job.table_bytes;
  const bool by_im2col = !Mma::wide && job.im2col.size != 0;
  auto* const elements = reinterpret_cast<im2col_element*>(taps);
  const int paired_chunks = (share.column_chunks + 1) & ~1;
  if (by_im2col) {
    job.im2col.list(elements, share.first_column_chunk * per_chunk, paired_chunks * per_chunk);
  } else if (thread < share.column_chunks) {
    const auto [tap, chunk] = job.order.locate(share.first_column_chunk + thread);
    gradient_tap own = job.shape.locate_tap(tap, job.in.strides);
    own.offset += share.group * job.in.group_stride + job.in.offset_of(chunk * per_chunk);
    own.channels = job.in.channels - chunk * per_chunk;
    taps[thread] = own;
  }
  int located = 0;  // stages; their pixels take turns in two tables
  const auto locate_next_stage = [&] {
    if (thread < stage_pixels) {
      pixels[located % 2 * stage_pixels + thread] = job.shape.locate_pixel(
          first_pixel + located * stage_pixels + thread, end_pixel, job.in.strides, job.out.strides);
    }
    ++located;
  };
  constexpr int copy_batch = sizeof(T) == 2 ? 4 : 2;
  const auto fill = [&](int slot) {
    const pixel_table own{pixels + (located - 1) % 2 * stage_pixels, stage_pixels};
    std::byte* rows = stages + slot * stage_bytes;
    stage_chunks<T, copy_batch, Mma::wide>(
        job.out, {rows, plane_chunk_bits, stage_pixels, share.row_chunks}, [&](int index) {
          const int chunk = share.first_row_chunk + index;
          return output_chunk{job.out.data + share.group * job.out.group_stride + job.out.offset_of(chunk * per_chunk),
                              job.out.channels - chunk * per_chunk, own};
        });
    std::byte* columns = rows + row_planes * plane_bytes;
    if (by_im2col) {
      gather_im2col<T>(elements, {columns, plane_chunk_bits, stage_pixels, paired_chunks}, [&](int index) {
        const gradient_pixel pixel = own[index];
        return im2col_row{job.in.data + share.group * job.in.group_stride + pixel.in_offset,
                          job.im2col.places_outside(pixel.at)};
      });
    } else {
      stage_chunks<T, copy_batch, Mma::wide>(
          job.in, {columns, plane_chunk_bits, stage_pixels, share.column_chunks}, [&](int index) {
            const gradient_tap tap = taps[index];
            return input_chunk{job.in.data + tap.offset, tap.channels, tap, own, &job.shape};
          });
    }
    locate_next_stage();
  };

  mma_type mma;
  mma.columns = (share.column_chunks - share.warp_column_chunk) * per_chunk;
  const auto multiply = [&](int slot) {
    share.multiply(job, mma, stages + slot * stage_bytes, stage_pixels, row_planes * swizzle_chunks);
  };
  locate_next_stage();
  multistage_mainloop(divide_up(end_pixel - first_pixel, stage_pixels), fill, [] {}, multiply);

  // Working the share out again spares the products' registers.
  gradient_block<Mma>(job, fresh_block_index()).write(job, mma, reinterpret_cast<compute_t<T>*>(stages), target);
}

template <class T>
void launch_multistage_gradient(const char* op, const gpu& device, const gradient_plan& plan,
                                const gradient_piece& piece, const gradient_target<T>& target) {
  const conv_problem summed = plan.summed();
  const bool taps_inner = target.splits == nullptr && piece.shape.pixels <= gpu_tuning::gradient_pixels_in_result_order;
  const column_order order{divider(taps_inner ? summed.taps() : divide_up(summed.in_channels, chunk_length<T>)),
                           taps_inner};
  multistage_gradient job{{piece.shape, piece.in, piece.out, {}, order}, plan.multistage};
  if (plan.by_im2col) job.im2col = im2col_layout::of(piece.problem, piece.in);
  job.in.channels = static_cast<int>(summed.in_channels);
  const auto of_policy = []<class Mma>(Mma /*policy*/) { return &multistage_gradient_kernel<Mma>; };
  launch(op, device,
         plan.tile == wide_multistage_tile ? with_mma_policy<T, true>(summed.tf32, of_policy)
                                           : with_mma_policy<T, false>(summed.tf32, of_policy),
         {plan.tiles * piece.shape.splits, gradient_threads, static_cast<std::size_t>(job.shared_bytes)}, job, target);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
