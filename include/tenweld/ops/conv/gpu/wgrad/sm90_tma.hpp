// The weights' gradient of wide layers on Hopper. Rows are the output's channels, and columns are taps and the input's.
#pragma once

#include "tenweld/gemm/gpu/sm90/mn_major.hpp"
#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/wgrad/splits.hpp"
#include "tenweld/ops/conv/gpu/wgrad/squares.hpp"
#include "tenweld/ops/conv/plan/pieces.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Blocks are numbered by column tile, row tile, group and split.
struct tma_gradient {
  tensor_map in;
  tensor_map out;
  gradient_geometry shape;
  divider planes_per_tap;
  int column_planes;  ///< of all tiles
  divider column_tiles;
  divider row_tiles;
  divider groups;

  int out_channels;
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
        first_plane_(static_cast<int>(job.column_tiles.split(split_)) * (mn_major_tile.columns / side)),
        first_row_(static_cast<int>(job.row_tiles.split(split_)) * mn_major_tile.rows),
        group_(static_cast<int>(job.groups.split(split_))),
        pixels_(job.shape.pixels_of(split_)) {}

  /// Each lane copies one plane. Those past the last row or column are left as they are.
  TENWELD_DEVICE void fill_stages(tma_pipeline& pipeline) const {
    constexpr int row_planes = mn_major_tile.rows / side;
    const bool has_rows = lane_index() < row_planes;
    const int plane = lane_index() - row_planes;
    const bool copies = has_rows ? first_row_ + lane_index() * side < job_.out_channels
                                 : plane < mn_major_tile.columns / side && first_plane_ + plane < job_.column_planes;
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
      if (copies) (has_rows ? job_.out : job_.in).copy_pixels(stage.after(lane_index() * plane_bytes<T>), at, offsets);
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
    sums.add(pipeline, divide_up(pixels_.end - pixels_.begin, side));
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
};

template <class Mma>
__global__ void __launch_bounds__(sm90_thread_bound, 1)
    sm90_tma_gradient_kernel([[maybe_unused]] const __grid_constant__ tma_gradient job,
                             [[maybe_unused]] const __grid_constant__ gradient_squares target) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(1024) std::byte sm90_memory[];
    const gradient_tile<Mma> tile(job);
    tma_pipeline::run(
        sm90_memory, mn_major_tile.stage_bytes(), {1, uses_wgmma<Mma> ? 1 : warp_size},
        [&](tma_pipeline& pipeline) { tile.fill_stages(pipeline); },
        [&](tma_pipeline& pipeline) { tile.add_to(target, pipeline); });
  }
}

/// Operands that TMA cannot read are copied, in pieces if the workspace is too small. Those share the
/// splits.
template <class Mma>
class tma_gradient_plan {
 public:
  using T = typename Mma::element;

  tma_gradient_plan(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& in,
                    const conv_tensor<T>& out)
      : op_(op), device_(device), problem_(problem), in_(in), out_(out) {}

  /// Returns false if the portable kernel should do the work.
  bool try_run(T* result) {
    gradient_squares squares(problem_);
    if (!has_tma_channels(problem_) || squares.split_size > max_kernel_steps) return false;
    const std::int64_t pixels = problem_.positions();
    if (pixels <= gpu_tuning::gradient_least_tma_pixels) return false;
    const device_scope scope(op_, device_);
    const auto kernel = &sm90_tma_gradient_kernel<Mma>;
    if (!runs_on_hopper(op_, kernel)) return false;

    tma_gradient job = tiled_job();
    const std::int64_t tiles = problem_.groups * job.row_tiles.divisor() * job.column_tiles.divisor();
    const std::int64_t copied = copied_bytes({problem_});
    const std::int64_t budget = problem_.workspace() * std::int64_t{sizeof(T)} - 1;
    const std::int64_t split_bytes = squares.split_size * std::int64_t{sizeof(float)};
    const std::int64_t splits = lesser(greater<std::int64_t>(multiprocessor_count(op_, device_) / tiles, 1),
                                       (budget - copied / most_pieces) / split_bytes);
    if (splits <= 0 || !repays_copy(problem_, copied / std::int64_t{sizeof(T)})) return false;
    const auto stages = divide_up(pixels, plane_side<T>);
    if (!fills_gradient_tiles<Mma>(problem_, tiles * stages * mn_major_tile.rows * mn_major_tile.columns)) {
      return false;
    }
    const std::int64_t spare_bytes = budget - splits * split_bytes;
    const std::vector<conv_piece> pieces = pieces_within(spare_bytes);
    // Each piece costs several launches, and a pass over the splits.
    if (pieces.empty() || (pieces.size() > 1 && tiles * stages < std::ssize(pieces) * gpu_tuning::tma_piece_stages)) {
      return false;
    }

    const auto memory = allocate(device_, static_cast<std::size_t>(splits * split_bytes));
    squares.first = static_cast<float*>(memory->data());
    for (const conv_piece& piece : pieces) {
      job.shape = gradient_geometry(piece.problem, splits);
      std::int64_t left = spare_bytes;
      const storage_ptr<gpu> copies[] = {
          describe(job.in, job.in_group_step, input_of(piece), piece.problem, left),
          describe(job.out, job.out_group_step, output_of(piece), as_input(piece.problem), left)};
      launch(op_, device_, kernel, {tiles * job.shape.splits, sm90_threads, tma_pipeline::bytes, true}, job, squares);
      job.begun_splits = greater(job.begun_splits, static_cast<std::uint32_t>(job.shape.splits));
    }
    reduce_squares(op_, device_, squares, static_cast<int>(job.begun_splits), result);
    return true;
  }

 private:
  static constexpr std::int64_t most_pieces = 4;

  [[nodiscard]] tma_gradient tiled_job() const {
    tma_gradient job{};
    job.out_channels = static_cast<int>(problem_.out_channels);
    job.planes_per_tap = divider(divide_up(problem_.in_channels, plane_side<T>));
    job.column_planes = static_cast<int>(job.planes_per_tap.divisor() * problem_.taps());
    job.column_tiles = divider(divide_up(job.column_planes, mn_major_tile.columns / plane_side<T>));
    job.row_tiles = divider(divide_up(problem_.out_channels, mn_major_tile.rows));
    job.groups = divider(problem_.groups);
    return job;
  }

  /// The convolution that reads each output of this one once.
  static conv_problem as_input(conv_problem problem) {
    problem.in_channels = problem.out_channels;
    for (conv_axis& axis : problem.axes) axis = {axis.out, axis.out};
    return problem;
  }

  [[nodiscard]] chunk_source input_of(const conv_piece& piece) const {
    return chunk_source::of(in_, piece.in_start, problem_.in_channels);
  }
  [[nodiscard]] chunk_source output_of(const conv_piece& piece) const {
    return chunk_source::of(out_, piece.out_start, problem_.out_channels);
  }

  [[nodiscard]] std::int64_t copied_bytes(const conv_piece& piece) const {
    const auto bytes = [](const chunk_source& x, const shape_t<conv_rank>& shape) {
      return tma_can_read(x) ? 0 : bytes_in_chunks<T>(x, shape);
    };
    return bytes(input_of(piece), piece.problem.input_shape()) + bytes(output_of(piece), piece.problem.output_shape());
  }

  /// The fewest that can be TMA with so much room for copies, or none.
  [[nodiscard]] std::vector<conv_piece> pieces_within(std::int64_t spare_bytes) const {
    const std::int64_t outputs = lesser(element_count(problem_.output_shape()), max_conv_piece);
    // A cut may fall a little off the middle.
    for (std::int64_t count = 1; count <= 2 * most_pieces; count *= 2) {
      std::vector<conv_piece> pieces;
      bool suits = true;
      for_each_conv_piece({problem_}, count == 1 ? outputs : divide_up(outputs + outputs / 8, count),
                          [&](const conv_piece& piece) {
                            pieces.push_back(piece);
                            suits = suits && copied_bytes(piece) <= lesser(spare_bytes, max_kernel_steps * chunk_bytes);
                            for (const conv_axis& axis : piece.problem.axes) {
                              suits = suits && tma_can_walk(phase_groups::ordinary(axis), axis.in);
                            }
                          });
      if (suits) return pieces;
    }
    return {};
  }

  /// Maps the input of `reader`, and returns the copy that this took, if any.
  storage_ptr<gpu> describe(tensor_map& map, int& group_step, chunk_source x, const conv_problem& reader,
                            std::int64_t& spare_bytes) const {
    auto copy = tma_can_read(x) ? nullptr : copy_into_chunks<T>(op_, device_, x, reader.input_shape(), spare_bytes);
    group_step = static_cast<int>(x.group_stride / std::int64_t{sizeof(T)});
    const conv_axis* axes = reader.axes;
    map = tensor_map::of_pixels<Mma>(
        op_, x, reader.input_shape(),
        {phase_groups::ordinary(axes[0]), phase_groups::ordinary(axes[1]), phase_groups::ordinary(axes[2])},
        plane_side<T>);
    return copy;
  }

  const char* op_;
  const gpu& device_;
  const conv_problem& problem_;
  const conv_tensor<T>& in_;
  const conv_tensor<T>& out_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
