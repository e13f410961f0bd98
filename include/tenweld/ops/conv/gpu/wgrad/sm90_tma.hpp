// The weights' gradient of wide layers on Hopper. Rows are the output's channels, and columns are taps and the input's.
#pragma once

#include "tenweld/gemm/gpu/sm90/mn_major.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/maps.hpp"
#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"
#include "tenweld/ops/conv/gpu/wgrad/squares.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

struct tma_gradient_operands {
  CUtensorMap in;
  CUtensorMap out;
  gradient_geometry shape;
};

/// Blocks are numbered by column tile, row tile, group and split.
struct tma_gradient : tma_gradient_operands, tma_gradient_tiling {
  int in_group_step;  ///< in channels of the map, which may be padded
  int out_group_step;
  std::uint32_t begun_splits;  ///< by earlier pieces
};

template <class Mma>
class gradient_tile {
 public:
  using T = typename Mma::element;

  TENWELD_DEVICE explicit gradient_tile(const tma_gradient& job)
      : job_(job),
        split_(blockIdx.x),
        first_plane_(static_cast<int>(job.column_tiles.split(split_)) * (shape().columns / side)),
        first_row_(static_cast<int>(job.row_tiles.split(split_)) * shape().rows),
        group_(static_cast<int>(job.groups.split(split_))),
        pixels_(job.shape.pixels_of(split_)),
        stage_count(divide_up(pixels_.end - pixels_.begin, side)) {}

  [[nodiscard]] TENWELD_DEVICE static constexpr tile_shape shape() { return mn_major_tile(!uses_wgmma<Mma>); }
  [[nodiscard]] TENWELD_DEVICE bool has_row(int row) const { return first_row_ + row < job_.out_channels; }
  [[nodiscard]] TENWELD_DEVICE bool has_column(int column) const {
    return first_plane_ + column / side < job_.column_planes;
  }
  TENWELD_DEVICE static void prepare([[maybe_unused]] std::byte* stage) {
    if constexpr (!short_floating<T>) transpose_planes(stage, 0, (shape().rows + shape().columns) / side);
  }

  /// Each lane copies one plane. Those past the last row or column are left as they are.
  TENWELD_DEVICE void fill_stages(tma_pipeline& pipeline) const {
    constexpr int row_planes = shape().rows / side;
    const bool has_rows = lane_index() < row_planes;
    const int plane = lane_index() - row_planes;
    const bool copies = has_rows ? has_row(lane_index() * side)
                                 : plane < shape().columns / side && first_plane_ + plane < job_.column_planes;
    const int bytes = __popc(__ballot_sync(all_lanes, copies ? 1 : 0)) * plane_bytes<T>;
    auto tap = static_cast<std::uint32_t>(first_plane_ + greater(plane, 0));
    const int channel = static_cast<int>(job_.planes_per_tap.split(tap)) * side;
    int at[conv_rank];
    at[channel_axis] = has_rows ? group_ * job_.out_group_step + first_row_ + lane_index() * side
                                : group_ * job_.in_group_step + channel;
    int offsets[spatial_axes];
#pragma unroll
    for (int i = 0; i < spatial_axes; ++i) {
      const auto own = static_cast<int>(job_.shape.axes[i].kernel.split(tap));
      offsets[i] = has_rows ? 0 : own * job_.shape.axes[i].dilation;
    }
#pragma unroll 1
    for (int pixel = pixels_.begin; pixel < pixels_.end; pixel += side) {
      auto rest = static_cast<std::uint32_t>(pixel);
#pragma unroll
      for (int i = 0; i < spatial_axes; ++i) {
        const gradient_geometry::axis& axis = job_.shape.axes[i];
        const auto own = static_cast<int>(axis.out.split(rest));
        at[i] = has_rows ? own : own * axis.stride - axis.pad;
      }
      at[batch_axis] = static_cast<int>(rest);
      const copy_target stage = pipeline.producer_acquire();
      if (lane_index() == 0) tma_pipeline::producer_commit(stage, bytes);
      if (copies) load_pixels(stage.after(lane_index() * plane_bytes<T>), has_rows ? job_.out : job_.in, at, offsets);
      __syncwarp();
    }
  }

  TENWELD_DEVICE void add_to(const gradient_squares& target, tma_pipeline& pipeline) const {
    sm90_mn_accumulator<Mma> sums;
    const bool begun = split_ < job_.begun_splits;
    for_each_pair(target, sums, [&](const float2* kept_pair, bool exists, float& sum, float& next) {
      const float2 pair = begun && exists ? *kept_pair : float2{};
      sum = pair.x;
      next = pair.y;
    });
    sums.add(pipeline, *this);
    for_each_pair(target, sums, [](float2* kept_pair, bool exists, float sum, float next) {
      if (exists) *kept_pair = {sum, next};
    });
  }

 private:
  static constexpr int side = plane_side<T>;

  template <class Visit>
  TENWELD_DEVICE void for_each_pair(const gradient_squares& target, sm90_mn_accumulator<Mma>& sums,
                                    const Visit& visit) const {
    sums.for_each_pair([&](int plane) {
      auto tap = static_cast<std::uint32_t>(first_plane_ + plane);
      const std::uint32_t channel = job_.planes_per_tap.split(tap) * side;
      const int channels = static_cast<int>(tap) < target.taps ? target.channels - static_cast<int>(channel) : 0;
      float* const first = target.start_of(split_, static_cast<std::uint32_t>(group_), tap) +
                           target.offset_of(static_cast<std::uint32_t>(first_row_), channel);
      return [&, first, channels](int row, int column, float& sum, float& next) {
        visit(reinterpret_cast<float2*>(
                  first + target.offset_of(static_cast<std::uint32_t>(row), static_cast<std::uint32_t>(column))),
              first_row_ + row < target.rows && column < channels, sum, next);
      };
    });
  }

  const tma_gradient& job_;
  std::uint32_t split_;
  int first_plane_;
  int first_row_;
  int group_;
  gradient_geometry::pixel_range pixels_;

 public:
  const int stage_count;
};

template <class Mma>
__global__ void __launch_bounds__(sm90_thread_bound, 1)
    sm90_tma_gradient_kernel([[maybe_unused]] const __grid_constant__ tma_gradient job,
                             [[maybe_unused]] const __grid_constant__ gradient_squares target) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(1024) std::byte sm90_memory[];
    const gradient_tile<Mma> tile(job);
    tma_pipeline::run(
        sm90_memory, tile.shape().stage_bytes(!uses_wgmma<Mma>), {1, uses_wgmma<Mma> ? 1 : warp_size},
        [&](tma_pipeline& pipeline) { tile.fill_stages(pipeline); },
        [&](tma_pipeline& pipeline) { tile.add_to(target, pipeline); });
  }
}

using sm90_tma_gradient_pointer = sm90_kernel<tma_gradient, gradient_squares>;

template <class T>
sm90_tma_gradient_pointer sm90_tma_gradient_for([[maybe_unused]] bool tf32) {
  if constexpr (sizeof(T) < 8) {
    return with_mma_policy<T, true>(tf32, []<class Mma>(Mma /*policy*/) { return &sm90_tma_gradient_kernel<Mma>; });
  } else {
    return nullptr;
  }
}

/// Adds a piece to the `begun_splits` partial sums that earlier ones have left in `squares`.
inline void launch_sm90_tma_gradient(const char* op, const gpu& device, sm90_tma_gradient_pointer kernel,
                                     const gradient_plan& plan, const gradient_piece& piece,
                                     const gradient_squares& squares, int begun_splits) {
  const auto map_of = [&](const chunk_source& x, const conv_problem& reader) {
    const auto along = [&](int i) { return phase_groups::ordinary(reader.axes[i]); };
    return map_of_pixels(op, plan.element, x, reader.input_shape(), {along(0), along(1), along(2)},
                         plan.element.k_block_length());
  };
  conv_problem of_outputs = piece.problem;  // reads each output once
  of_outputs.in_channels = of_outputs.out_channels;
  for (conv_axis& axis : of_outputs.axes) axis = {axis.out, axis.out};
  launch(op, device, kernel, {plan.tiles * piece.shape.splits, sm90_threads, tma_pipeline::bytes, true},
         {{map_of(piece.in, piece.problem), map_of(piece.out, of_outputs), piece.shape},
          plan.tma,
          static_cast<int>(piece.in.group_stride / plan.element.size),
          static_cast<int>(piece.out.group_stride / plan.element.size),
          static_cast<std::uint32_t>(begun_splits)},
         squares);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
