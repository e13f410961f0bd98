// The weights' gradient as a matrix product. Rows are the output's channels, columns are taps and the input's channels,
// and the sum runs over the output's pixels.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/conv/gpu/cell_copy.hpp"
#include "tenweld/ops/conv/gpu/gradient_parts.hpp"
#include "tenweld/ops/conv/gpu/gradient_product.hpp"
#include "tenweld/ops/conv/gpu/gradient_writer.hpp"
#include "tenweld/ops/conv/gpu/windows.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt {

inline constexpr int gradient_threads = 4 * warp_size;
template <class T>
inline constexpr int wide_stage_pixels = 128 / sizeof(T);

/// Blocks are numbered by column tile, row tile, group and part.
struct tiled_gradient {
  gradient_geometry shape;
  cell_source in;
  cell_source out;
  window_shape window;
  column_order order;
  int column_units;  ///< of all tiles
  int warps_across;
  int tile_row_units;
  int tile_column_units;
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

struct output_unit {
  const std::byte* first;
  int channels;
  pixel_table pixels;

  [[nodiscard]] TENWELD_DEVICE std::int64_t offset_of(int pixel) const { return pixels[pixel].out_offset; }
};

struct input_unit {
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
template <class Kind>
struct gradient_share {
  using T = typename Kind::element;
  static constexpr int per_unit = cell_length<T>;

  std::uint32_t part;
  int first_column_unit;
  int first_row_unit;
  int group;
  int row_units;
  int column_units;
  int warp_row_unit;
  int warp_column_unit;

  TENWELD_DEVICE gradient_share(const tiled_gradient& job, std::uint32_t block)
      : part(block),
        first_column_unit(static_cast<int>(job.column_tiles.split(part)) * job.tile_column_units),
        first_row_unit(static_cast<int>(job.row_tiles.split(part)) * job.tile_row_units),
        group(static_cast<int>(job.groups.split(part))),
        row_units(lesser(job.tile_row_units, divide_up(job.out.channels, per_unit) - first_row_unit)),
        column_units(lesser(job.tile_column_units, job.column_units - first_column_unit)) {
    const int warps_across = Kind::wide ? 2 : job.warps_across;
    warp_row_unit = warp_index() / warps_across * (Kind::warp_rows / per_unit);
    warp_column_unit = warp_index() % warps_across * (Kind::warp_columns / per_unit);
  }

  /// Tensor cores gain too little from sharing the pixels.
  TENWELD_DEVICE static int sharer_bits(const tiled_gradient& job) {
    return Kind::wide || gradient_product<Kind>::on_tensor_cores ? 0 : job.sharer_bits;
  }

  /// Adds this warp's products of a stage whose columns start at `first_unit`.
  TENWELD_DEVICE void multiply(const tiled_gradient& job, gradient_product<Kind>& product, std::byte* stage, int pixels,
                               int first_unit) const {
    const int bits = sharer_bits(job);
    const int row_unit = bits == 0 ? warp_row_unit : warp_row_unit & ((job.tile_row_units >> bits) - 1);
    if (!Kind::wide && (row_unit >= row_units || product.columns <= 0)) return;
    const int sharer = bits == 0 ? 0 : warp_index() >> (2 - bits);
    product.add_stage(stage, pixels, row_unit, first_unit + warp_column_unit, sharer * (pixels >> bits),
                      pixels >> bits);
  }

  /// All threads of the block call it. `memory` is that of the stages.
  TENWELD_DEVICE void write(const tiled_gradient& job, const gradient_product<Kind>& product, compute_t<T>* memory,
                            const gradient_target<T>& target) const {
    const int first_row = first_row_unit * per_unit;
    const finished_gradient_tile<T> tile{memory,
                                         padded_columns(job.tile_column_units * per_unit),
                                         group * job.out.channels + first_row,
                                         lesser(row_units * per_unit, job.out.channels - first_row),
                                         first_column_unit,
                                         column_units};
    __syncthreads();
    tile.put(product, warp_row_unit * per_unit, warp_column_unit * per_unit);
    __syncthreads();
    if (const int bits = sharer_bits(job); bits != 0) {
      tile.add_shares((job.tile_row_units * per_unit) >> bits, 1 << bits);
    }
    target.with_writer(part, [&](const auto& writer) { tile.write(writer, job.order, job.in.channels); });
  }
};

template <class Kind>
__global__ void __launch_bounds__(gradient_threads, Kind::wide ? 2 : 4)
    tiled_gradient_kernel(const __grid_constant__ tiled_gradient job,
                          const __grid_constant__ gradient_target<typename Kind::element> target) {
  extern __shared__ __align__(1024) std::byte gradient_memory[];
  using T = typename Kind::element;
  using product_type = gradient_product<Kind>;
  constexpr int per_unit = cell_length<T>;
  __builtin_assume(blockDim.x == gradient_threads);
  // A wide tile's are constants, which takes most of the arithmetic out of its addresses.
  const int stage_pixels = Kind::wide ? wide_stage_pixels<T> : job.stage_pixels;
  const int row_planes = Kind::wide ? 128 / per_unit / plane_units : job.row_planes;
  const int plane_bytes = stage_pixels * plane_units * cell_bytes;
  const int stage_bytes = (row_planes + (Kind::wide ? row_planes : job.column_planes)) * plane_bytes;
  const auto thread = static_cast<int>(threadIdx.x);

  const gradient_share<Kind> share(job, blockIdx.x);
  const auto [first_pixel, end_pixel] = job.shape.pixels_of(share.part);

  auto* const pixels = reinterpret_cast<gradient_pixel*>(gradient_memory);
  auto* const taps = reinterpret_cast<gradient_tap*>(pixels + 2 * stage_pixels);
  std::byte* const stages = gradient_memory + job.table_bytes;
  const bool by_windows = !Kind::wide && job.window.size != 0;
  auto* const elements = reinterpret_cast<window_element*>(taps);
  const int paired_units = (share.column_units + 1) & ~1;
  if (by_windows) {
    job.window.list(elements, share.first_column_unit * per_unit, paired_units * per_unit);
  } else if (thread < share.column_units) {
    const auto [tap, unit] = job.order.locate(share.first_column_unit + thread);
    gradient_tap own = job.shape.locate_tap(tap, job.in.strides);
    own.offset += share.group * job.in.group_stride + job.in.offset_of(unit * per_unit);
    own.channels = job.in.channels - unit * per_unit;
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
    stage_cells<T, copy_batch, Kind::wide>(
        job.out, {rows, plane_unit_bits, stage_pixels, share.row_units}, [&](int index) {
          const int unit = share.first_row_unit + index;
          return output_unit{job.out.data + share.group * job.out.group_stride + job.out.offset_of(unit * per_unit),
                             job.out.channels - unit * per_unit, own};
        });
    std::byte* columns = rows + row_planes * plane_bytes;
    if (by_windows) {
      gather_windows<T>(elements, {columns, plane_unit_bits, stage_pixels, paired_units}, [&](int index) {
        const gradient_pixel pixel = own[index];
        return window_pixel{job.in.data + share.group * job.in.group_stride + pixel.in_offset,
                            job.window.places_outside(pixel.at)};
      });
    } else {
      stage_cells<T, copy_batch, Kind::wide>(
          job.in, {columns, plane_unit_bits, stage_pixels, share.column_units}, [&](int index) {
            const gradient_tap tap = taps[index];
            return input_unit{job.in.data + tap.offset, tap.channels, tap, own, &job.shape};
          });
    }
    locate_next_stage();
  };

  product_type product;
  product.columns = (share.column_units - share.warp_column_unit) * per_unit;
  const auto multiply = [&](int slot) {
    share.multiply(job, product, stages + slot * stage_bytes, stage_pixels, row_planes * plane_units);
  };
  locate_next_stage();
  run_pipeline(divide_up(end_pixel - first_pixel, stage_pixels), fill, [] {}, multiply);

  // Working the share out again spares the products' registers.
  std::uint32_t block = 0;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(block));
  gradient_share<Kind>(job, block).write(job, product, reinterpret_cast<compute_t<T>*>(stages), target);
}

/// An operand that many tiles would have to gather is first put into whole cells.
template <class T>
storage_ptr<gpu> copy_if_repaid(const char* op, const gpu& device, cell_source& x, const shape_t<conv_rank>& shape,
                                std::int64_t readers, std::int64_t& spare_bytes) {
  const bool repaid = x.piece_bytes < cell_bytes && readers >= gpu_tuning::gradient_readers_to_copy;
  return repaid ? copy_into_cells<T>(op, device, x, shape, spare_bytes) : nullptr;
}

template <class T>
class tiled_gradient_plan {
 public:
  tiled_gradient_plan(const char* op, const gpu& device, const conv_problem& given, bool by_windows)
      : by_windows_(by_windows), problem_(by_windows ? over_windows(given) : given) {
    const conv_problem& problem = problem_;
    job_.column_units = static_cast<int>(units_per_tap() * problem.taps());
    const std::int64_t columns = std::int64_t{job_.column_units} * per_unit;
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
    wide_ = sizeof(T) < 8 && !by_windows && limit >= gpu_tuning::conv_multiprocessor_bytes / 2 && columns > 96 &&
            100 * area(128, 128) <= wide_percent * narrow_area(job_.warps_across);
    if (wide_) job_.warps_across = 2;

    const int warp_row_units = (wide_ ? 64 : narrow::warp_rows) / per_unit;
    const auto row_units = static_cast<int>(divide_up(problem.out_channels, per_unit));
    job_.tile_row_units = warp_row_units * 4 / job_.warps_across;
    job_.row_planes =
        divide_up(lesser(job_.tile_row_units, divide_up(row_units, warp_row_units) * warp_row_units), plane_units);
    job_.tile_column_units = narrow::warp_columns * job_.warps_across / per_unit;
    const auto all_warps_units =
        static_cast<int>(divide_up<std::int64_t>(columns, narrow::warp_columns)) * (narrow::warp_columns / per_unit);
    job_.column_planes = divide_up(lesser(job_.tile_column_units, all_warps_units), plane_units);
    job_.row_tiles = divider(divide_up(row_units, job_.tile_row_units));
    job_.column_tiles = divider(divide_up(job_.column_units, job_.tile_column_units));
    job_.groups = divider(problem.groups);

    job_.stage_pixels = gradient_geometry::part_grain;
    if (wide_) {
      job_.row_planes = job_.column_planes = job_.tile_row_units / plane_units;
      job_.stage_pixels = wide_stage_pixels<T>;
    }
    const int least_pixels = greater(2 * per_unit, 8);
    const int most_bytes = lesser(gpu_tuning::gradient_narrow_stage_bytes, (limit - 8192) / pipeline_stages);
    while (!wide_ && stage_bytes() > most_bytes && job_.stage_pixels > least_pixels) job_.stage_pixels /= 2;
    const int idle_factor = wide_ ? 1 : job_.tile_row_units / greater(row_units, warp_row_units);
    while (2 << job_.sharer_bits <= lesser(idle_factor, job_.stage_pixels / least_pixels)) ++job_.sharer_bits;
    const int unit_table_bytes = by_windows ? per_unit * int{sizeof(window_element)} : int{sizeof(gradient_tap)};
    const int tables = 2 * job_.stage_pixels * int{sizeof(gradient_pixel)} + job_.tile_column_units * unit_table_bytes;
    job_.table_bytes = divide_up(tables, 1024) * 1024;
    resident_ = lesser(wide_ ? 2 : 4, greater(limit / (shared_bytes() + 512), 1));
  }

  [[nodiscard]] std::int64_t blocks_per_part() const {
    return problem_.groups * job_.row_tiles.divisor() * job_.column_tiles.divisor();
  }
  [[nodiscard]] int resident_blocks() const { return resident_; }

  /// The problem whose weights the kernel's sums are laid out as.
  [[nodiscard]] const conv_problem& summed() const { return problem_; }

  void run(const char* op, const gpu& device, const gradient_piece& piece, const gradient_target<T>& target) {
    const gradient_geometry& shape = job_.shape = piece.shape;
    job_.in = piece.in;
    job_.out = piece.out;
    const bool taps_inner = target.parts == nullptr && shape.pixels <= gpu_tuning::gradient_pixels_in_result_order;
    job_.order = {divider(taps_inner ? problem_.taps() : units_per_tap()), taps_inner};
    std::int64_t spare_bytes = piece.spare_bytes;
    std::int64_t input_readers = by_windows_ ? 0 : job_.row_tiles.divisor() * problem_.taps();
    for (const conv_axis& axis : problem_.axes) input_readers /= axis.stride;
    const auto out_copy =
        copy_if_repaid<T>(op, device, job_.out, piece.problem.output_shape(), job_.column_tiles.divisor(), spare_bytes);
    const auto in_copy =
        copy_if_repaid<T>(op, device, job_.in, piece.problem.input_shape(), input_readers, spare_bytes);
    if (by_windows_) job_.window = window_shape::of(piece.problem, piece.in);
    job_.in.channels = static_cast<int>(problem_.in_channels);
    auto* kernel = kernel_for<false>();
    if constexpr (std::same_as<T, float>) kernel = problem_.tf32 ? kernel_for<true>() : kernel;
    launch(op, device, kernel,
           {blocks_per_part() * shape.parts, gradient_threads, static_cast<std::size_t>(shared_bytes())}, job_, target);
  }

 private:
  using narrow = product_kind<T, false, false>;
  static constexpr int per_unit = cell_length<T>;

  template <bool Tf32>
  [[nodiscard]] auto* kernel_for() const {
    return wide_ ? &tiled_gradient_kernel<product_kind<T, Tf32, (sizeof(T) < 8)>>
                 : &tiled_gradient_kernel<product_kind<T, Tf32, false>>;
  }

  [[nodiscard]] std::int64_t units_per_tap() const { return divide_up(problem_.in_channels, per_unit); }
  [[nodiscard]] int stage_bytes() const {
    return (job_.row_planes + job_.column_planes) * job_.stage_pixels * plane_units * cell_bytes;
  }
  [[nodiscard]] int shared_bytes() const {
    const int sums = job_.tile_row_units * per_unit * padded_columns(job_.tile_column_units * per_unit);
    return job_.table_bytes + greater(pipeline_stages * stage_bytes(), sums * int{sizeof(compute_t<T>)});
  }

  bool by_windows_;
  conv_problem problem_;
  tiled_gradient job_{};
  bool wide_ = false;
  int resident_ = 1;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::simt

#endif
