// The weights' gradient as a GEMM. Rows are the output's channels, columns are taps and the input's channels,
// and the sum runs over the output's pixels.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/gemm/gpu/warp_mma_mn.hpp"
#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/im2col.hpp"
#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"
#include "tenweld/ops/conv/gpu/wgrad/writer.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int gradient_threads = 4 * warp_size;
template <class T>
inline constexpr int wide_stage_pixels = 128 / sizeof(T);

/// Blocks are numbered by column tile, row tile, group and split.
struct multistage_gradient {
  gradient_geometry shape;
  chunk_source in;
  chunk_source out;
  im2col_layout im2col;
  column_order order;
  int column_chunks;  ///< of all tiles
  int warps_across;
  int tile_row_chunks;
  int tile_column_chunks;
  divider column_tiles;
  divider row_tiles;
  divider groups;
  int stage_pixels;
  int sharer_bits;  ///< 2^this many warps may share each stage's pixels, since the others would have no rows
  int row_planes;
  int column_planes;
  int table_bytes;
};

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
    tile.put(mma, warp_row_chunk * per_chunk, warp_column_chunk * per_chunk);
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
  const int row_planes = Mma::wide ? 128 / per_chunk / plane_chunks : job.row_planes;
  const int plane_bytes = stage_pixels * plane_chunks * chunk_bytes;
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
    share.multiply(job, mma, stages + slot * stage_bytes, stage_pixels, row_planes * plane_chunks);
  };
  locate_next_stage();
  multistage_mainloop(divide_up(end_pixel - first_pixel, stage_pixels), fill, [] {}, multiply);

  // Working the share out again spares the products' registers.
  std::uint32_t block = 0;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
  gradient_block<Mma>(job, block).write(job, mma, reinterpret_cast<compute_t<T>*>(stages), target);
}

/// An operand that many tiles would have to gather is first put into whole chunks.
template <class T>
storage_ptr<gpu> copy_if_repaid(const char* op, const gpu& device, chunk_source& x, const shape_t<conv_rank>& shape,
                                std::int64_t readers, std::int64_t& spare_bytes) {
  const bool repaid = x.piece_bytes < chunk_bytes && readers >= gpu_tuning::gradient_readers_to_copy;
  return repaid ? copy_into_chunks<T>(op, device, x, shape, spare_bytes) : nullptr;
}

template <class T>
class tiled_gradient_plan {
 public:
  tiled_gradient_plan(const char* op, const gpu& device, const conv_problem& given, bool by_im2col)
      : by_im2col_(by_im2col), problem_(by_im2col ? over_im2col(given) : given) {
    const conv_problem& problem = problem_;
    job_.column_chunks = static_cast<int>(chunks_per_tap() * problem.taps());
    const std::int64_t columns = std::int64_t{job_.column_chunks} * per_chunk;
    const auto area = [&](int rows, int across) {
      return divide_up(problem.out_channels, rows) * rows * divide_up(columns, across) * across;
    };
    const int limit = shared_memory_limit(op, device);
    job_.warps_across = 1;
    const auto narrow_area = [&](int across) {
      return area(narrow::warp_rows * 4 / across, narrow::warp_columns * across);
    };
    for (int across = 2; across <= 4; across *= 2) {
      if (narrow_area(across) < narrow_area(job_.warps_across)) job_.warps_across = across;
    }
    const int wide_percent =
        sizeof(T) == 4 && !problem.tf32 ? gpu_tuning::gradient_wide_fma_percent : gpu_tuning::gradient_wide_percent;
    wide_ = sizeof(T) < 8 && !by_im2col && limit >= gpu_tuning::conv_multiprocessor_bytes / 2 && columns > 96 &&
            100 * area(128, 128) <= wide_percent * narrow_area(job_.warps_across);
    if (wide_) job_.warps_across = 2;

    const int warp_row_chunks = (wide_ ? 64 : narrow::warp_rows) / per_chunk;
    const auto row_chunks = static_cast<int>(divide_up(problem.out_channels, per_chunk));
    job_.tile_row_chunks = warp_row_chunks * 4 / job_.warps_across;
    job_.row_planes =
        divide_up(lesser(job_.tile_row_chunks, divide_up(row_chunks, warp_row_chunks) * warp_row_chunks), plane_chunks);
    job_.tile_column_chunks = narrow::warp_columns * job_.warps_across / per_chunk;
    const auto all_warps_chunks =
        static_cast<int>(divide_up<std::int64_t>(columns, narrow::warp_columns)) * (narrow::warp_columns / per_chunk);
    job_.column_planes = divide_up(lesser(job_.tile_column_chunks, all_warps_chunks), plane_chunks);
    job_.row_tiles = divider(divide_up(row_chunks, job_.tile_row_chunks));
    job_.column_tiles = divider(divide_up(job_.column_chunks, job_.tile_column_chunks));
    job_.groups = divider(problem.groups);

    job_.stage_pixels = gradient_geometry::split_grain;
    if (wide_) {
      job_.row_planes = job_.column_planes = job_.tile_row_chunks / plane_chunks;
      job_.stage_pixels = wide_stage_pixels<T>;
    }
    const int least_pixels = greater(2 * per_chunk, 8);
    const int most_bytes = lesser(gpu_tuning::gradient_narrow_stage_bytes, (limit - 8192) / pipeline_stages);
    while (!wide_ && stage_bytes() > most_bytes && job_.stage_pixels > least_pixels) job_.stage_pixels /= 2;
    const int idle_factor = wide_ ? 1 : job_.tile_row_chunks / greater(row_chunks, warp_row_chunks);
    while (2 << job_.sharer_bits <= lesser(idle_factor, job_.stage_pixels / least_pixels)) ++job_.sharer_bits;
    const int chunk_table_bytes = by_im2col ? per_chunk * int{sizeof(im2col_element)} : int{sizeof(gradient_tap)};
    const int tables =
        2 * job_.stage_pixels * int{sizeof(gradient_pixel)} + job_.tile_column_chunks * chunk_table_bytes;
    job_.table_bytes = divide_up(tables, 1024) * 1024;
    resident_ = lesser(wide_ ? 2 : 4, greater(limit / (shared_bytes() + 512), 1));
  }

  [[nodiscard]] std::int64_t blocks_per_split() const {
    return problem_.groups * job_.row_tiles.divisor() * job_.column_tiles.divisor();
  }
  [[nodiscard]] int resident_blocks() const { return resident_; }

  /// The problem whose weights the kernel's sums are laid out as.
  [[nodiscard]] const conv_problem& summed() const { return problem_; }

  void run(const char* op, const gpu& device, const gradient_piece& piece, const gradient_target<T>& target) {
    const gradient_geometry& shape = job_.shape = piece.shape;
    job_.in = piece.in;
    job_.out = piece.out;
    const bool taps_inner = target.splits == nullptr && shape.pixels <= gpu_tuning::gradient_pixels_in_result_order;
    job_.order = {divider(taps_inner ? problem_.taps() : chunks_per_tap()), taps_inner};
    std::int64_t spare_bytes = piece.spare_bytes;
    std::int64_t input_readers = by_im2col_ ? 0 : job_.row_tiles.divisor() * problem_.taps();
    for (const conv_axis& axis : problem_.axes) input_readers /= axis.stride;
    const auto out_copy =
        copy_if_repaid<T>(op, device, job_.out, piece.problem.output_shape(), job_.column_tiles.divisor(), spare_bytes);
    const auto in_copy =
        copy_if_repaid<T>(op, device, job_.in, piece.problem.input_shape(), input_readers, spare_bytes);
    if (by_im2col_) job_.im2col = im2col_layout::of(piece.problem, piece.in);
    job_.in.channels = static_cast<int>(problem_.in_channels);
    auto* kernel = kernel_for<false>();
    if constexpr (std::same_as<T, float>) kernel = problem_.tf32 ? kernel_for<true>() : kernel;
    launch(op, device, kernel,
           {blocks_per_split() * shape.splits, gradient_threads, static_cast<std::size_t>(shared_bytes())}, job_,
           target);
  }

 private:
  using narrow = mma_policy<T, false, false>;
  static constexpr int per_chunk = chunk_length<T>;

  template <bool Tf32>
  [[nodiscard]] auto* kernel_for() const {
    return wide_ ? &multistage_gradient_kernel<mma_policy<T, Tf32, (sizeof(T) < 8)>>
                 : &multistage_gradient_kernel<mma_policy<T, Tf32, false>>;
  }

  [[nodiscard]] std::int64_t chunks_per_tap() const { return divide_up(problem_.in_channels, per_chunk); }
  [[nodiscard]] int stage_bytes() const {
    return (job_.row_planes + job_.column_planes) * job_.stage_pixels * plane_chunks * chunk_bytes;
  }
  [[nodiscard]] int shared_bytes() const {
    const int sums = job_.tile_row_chunks * per_chunk * padded_columns(job_.tile_column_chunks * per_chunk);
    return job_.table_bytes + greater(pipeline_stages * stage_bytes(), sums * int{sizeof(compute_t<T>)});
  }

  bool by_im2col_;
  conv_problem problem_;
  multistage_gradient job_{};
  bool wide_ = false;
  int resident_ = 1;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
