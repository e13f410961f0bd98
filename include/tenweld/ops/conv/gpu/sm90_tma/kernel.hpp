// The convolution kernel for wide layers on Hopper. A block stays on each multiprocessor, and its next tile arrives
// while it writes the last.
#pragma once

#include "tenweld/gemm/gpu/sm90/writer.hpp"
#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/gatherer.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"
#include "tenweld/ops/conv/plan/tma_costs.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

// Shared memory has the pipeline, a block for each consumer warp, and a list for each producer one.
inline constexpr int element_lists_start = tma_pipeline::bytes + consumer_warps * fragment_bytes;
inline constexpr int tma_conv_bytes = element_lists_start + producer_warps * element_list_bytes;

template <class Mma, class Epilogue>
__global__ void __launch_bounds__(sm90_thread_bound, 1)
    sm90_tma_conv_kernel([[maybe_unused]] const __grid_constant__ tma_conv conv,
                         [[maybe_unused]] const __grid_constant__ Epilogue epilogue) {
  if constexpr (compiling_for_hopper) {
    extern __shared__ __align__(1024) std::byte sm90_memory[];
    const bool gathers = conv.im2col.size != 0;
    const auto fill = [&](tma_pipeline& pipeline) {
      if (!gathers && lane_index() != 0) return;
      std::byte* const list = sm90_memory + element_lists_start + warp_index() % producer_warps * element_list_bytes;
      tma_tile::for_each(conv, [&](const tma_tile& tile) {
        if (gathers) return stage_gatherer<Mma>(tile, list).fill_stages(pipeline);
        tile.copy_stages<typename Mma::element>(pipeline);
      });
    };
    const tma_pipeline::signals who{gathers ? producer_warps * warp_size : 1, uses_wgmma<Mma> ? 1 : warp_size};
    tma_pipeline::run(sm90_memory, conv.form.stage_bytes(), who, fill, [&](tma_pipeline& pipeline) {
      std::byte* const own = sm90_memory + tma_pipeline::bytes + warp_index() * fragment_bytes;
      tma_tile::for_each(conv, [&](const tma_tile& tile) {
        sm90_accumulator<Mma> sums;
        sums.compute(pipeline, tile);
        fragment_writer<Epilogue>(tile, epilogue, own).write(sums);
      });
    });
  }
}

/// One piece of a convolution. Each attempt queues it, or returns false if another kernel should.
template <class Mma, class Epilogue>
class tma_conv_launcher {
 public:
  using T = typename Mma::element;

  tma_conv_launcher(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& input,
                    const Epilogue& epilogue, std::int64_t spare_bytes)
      : op_(op),
        device_(device),
        problem_(piece.problem),
        input_(input),
        epilogue_(epilogue),
        channels_inner_(has_channels_innermost(epilogue.tensors[0].strides)),
        x_(chunk_source::of(input, piece.in_start, problem_.in_channels)),
        spare_bytes_(spare_bytes) {}

  /// With weights in chunks.
  bool try_run(const void* weights) {
    const device_scope scope(op_, device_);
    if (!plan_for(problem_, false)) return false;
    // Where each GEMM has one tap, an im2col row is a pixel.
    conv_problem by_pixel = problem_;
    for (conv_axis& axis : by_pixel.axes) axis.kernel = 1;
    if (!tma_can_read(x_) && plan_.has_single_taps() && im2col_layout::suits(by_pixel, input_) && gathers_faster()) {
      launch_all(problem_, im2col_layout::of(by_pixel, x_), weights);
      return true;
    }
    if (!k_blocks_keep_to_groups()) return false;
    const bool copies = !tma_can_read(x_) && repays_input_copy<Mma>(problem_, plan_, room_);
    const storage_ptr<gpu> copy =
        copies ? copy_into_chunks<T>(op_, device_, x_, problem_.input_shape(), spare_bytes_) : nullptr;
    if (tma_can_read(x_)) launch_all(problem_, {}, weights);
    return tma_can_read(x_);
  }

  /// The im2col rows of an ordinary convolution need the weights in a form of their own.
  bool try_over_im2col(conv_weights<T> w) {
    if (problem_.transposed) return false;
    const bool is_thin = !has_tma_channels(problem_);
    const bool suits = is_thin
                           ? im2col_layout::repays(problem_, input_, highest<int>) && repays_thin_im2col<T>(problem_)
                           : !tma_can_read(x_) && im2col_layout::suits(problem_, input_);
    if (!suits || !merge_taps_into_channels(problem_, w)) return false;
    const conv_problem summed = over_im2col(problem_);
    const repacking order = weight_chunks(summed, w);
    const std::int64_t all_chunks = order.size() + weight_slack(summed);
    if (all_chunks * chunk_bytes >= problem_.workspace() * std::int64_t{sizeof(T)} || all_chunks > max_kernel_steps)
      return false;
    const device_scope scope(op_, device_);
    if (!plan_for(summed, true) || !(is_thin || gathers_faster())) return false;
    const auto weights = repack<chunk_length<T>>(op_, device_, w.data, order, weight_slack(summed));
    launch_all(summed, im2col_layout::of(problem_, x_), weights->data());
    return true;
  }

 private:
  /// Whether the device runs this kernel, and that is faster than the portable one.
  bool plan_for(const conv_problem& summed, bool gathers) {
    if (!has_tma_channels(summed) || !runs_on_hopper(op_, kernel_)) return false;
    room_ = {multiprocessor_count(op_, device_), largest_cluster(op_, device_, kernel_, sm90_threads, tma_conv_bytes)};
    plan_ = tma_tiling::fastest(summed, k_blocks_of<T>(summed), channels_inner_, rates_of<Mma>(room_.multiprocessors),
                                gathers,
                                [&](const tma_tiling& plan) { return cycles_in_splits<Mma>(plan, room_, gathers); });
    // Tiles that all run at once may as well be nearly empty.
    if (plan_.tiles <= room_.multiprocessors) return !plan_.gemms.empty();
    // Results that straddle sectors are written faster in the portable kernel's longer lines.
    const bool ragged = channels_inner_ && summed.out_channels % 4 != 0;
    if (ragged && plan_.mainloop_cycles < plan_.tiles * gpu_tuning::tma_ragged_cycles) return false;
    return fills_tiles<Mma>(summed, plan_.mainloop_cycles);
  }

  [[nodiscard]] bool k_blocks_keep_to_groups() const {
    return problem_.groups == 1 || problem_.in_channels % (swizzle_chunks * chunk_length<T>) == 0;
  }

  /// Whether a copy of the input would fit the workspace, and TMA could read it.
  [[nodiscard]] bool can_use_copy() const {
    bool usable = k_blocks_keep_to_groups() && bytes_in_chunks<T>(x_, problem_.input_shape()) <= spare_bytes_;
    for (const conv_axis& axis : problem_.axes) {
      usable = usable && (problem_.transposed || tma_can_walk(phase_groups::ordinary(axis), axis.in));
    }
    return usable;
  }

  [[nodiscard]] bool gathers_faster() const {
    return repays_gathering<Mma>(problem_, x_, plan_, room_, can_use_copy());
  }

  void launch_all(const conv_problem& summed, const im2col_layout& im2col, const void* weights) const {
    tma_conv conv{};
    conv.x = x_;
    conv.im2col = im2col;
    conv.form = plan_.form;
    conv.blocks = divider(room_.multiprocessors);
    conv.in_channels = static_cast<int>(summed.in_channels);
    conv.out_channels = static_cast<int>(summed.out_channels);
    conv.k_blocks = divider(k_blocks_of<T>(summed));
    conv.channels_inner = channels_inner_;
    for (int i = 0; i < spatial_axes; ++i) {
      conv.out[i] = static_cast<int>(summed.axes[i].out);
      conv.kernel[i] = static_cast<int>(summed.axes[i].kernel);
    }
    for (std::size_t first = 0; first < plan_.gemms.size(); first += tma_conv::max_gemms) {
      conv.gemm_count = static_cast<int>(lesser<std::size_t>(plan_.gemms.size() - first, tma_conv::max_gemms));
      int column_tiles = 0;
      int rows = 0;
      for (int i = 0; i < conv.gemm_count; ++i) {
        tma_gemm& gemm = conv.gemms[i] = plan_.gemms[first + static_cast<std::size_t>(i)];
        gemm.first_column_tile = std::exchange(column_tiles, column_tiles + gemm.column_tiles);
        gemm.vectors = allows_vecs(gemm);
        rows = greater(rows, gemm.rows);
        conv.weights[i] = map_of_weights(summed, weights, gemm.bits);
        if (im2col.size != 0) continue;
        conv.inputs[i] = tensor_map::of_pixels<Mma>(op_, x_, summed.input_shape(), gemm.axes, gemm.tile_rows);
      }
      conv.column_tiles = divider(column_tiles);
      conv.row_tiles = divider(divide_up(rows, conv.form.rows));
      launch_in_splits(conv, summed.groups * column_tiles * conv.row_tiles.divisor());
    }
  }

  void launch_in_splits(tma_conv& conv, std::int64_t tiles) const {
    const int splits = splits_for<Mma>(plan_, tiles, room_, conv.im2col.size != 0);
    conv.splits = divider(splits);
    conv.tiles = static_cast<std::uint32_t>(tiles * splits);
    // Blocks that start early land in any order. Narrow tiles that share their rows need to be neighbours.
    const bool starts_early = conv.form.columns > fragment_columns || conv.gemms[0].column_tiles == 1 || splits > 1;
    const std::int64_t blocks = splits > 1 ? conv.tiles : lesser<std::int64_t>(tiles, room_.multiprocessors);
    launch(op_, device_, kernel_, {blocks, sm90_threads, tma_conv_bytes, starts_early, splits}, conv, epilogue_);
  }

  /// Whether each four neighbouring results of a GEMM are whole, and aligned in every tensor.
  [[nodiscard]] bool allows_vecs(const tma_gemm& gemm) const {
    if (channels_inner_) return problem_.out_channels % 4 == 0 && epilogue_.allows_vecs_along(channel_axis);
    const phase_group& axis = gemm.axes[0];
    const bool adjacent = axis.out_step == 1 << gemm.bits.wide && (axis.out_step == 1 || axis.phase_step == 1);
    return adjacent && (axis.out_first | problem_.axes[0].out | axis.positions * axis.out_step) % 4 == 0 &&
           epilogue_.allows_vecs_along(0);
  }

  [[nodiscard]] tensor_map map_of_weights(const conv_problem& summed, const void* weights,
                                          const column_bits& bits) const {
    const int near = 1 << bits.near_channel;
    const std::int64_t chunks = chunks_of<T>(summed.in_channels);
    const std::int64_t chunk = summed.out_channels * chunk_bytes;
    return tensor_map::of_chunks(
        op_, weights,
        {near, summed.groups * summed.taps(), divide_up(summed.out_channels, near), 1 << bits.high, chunks},
        {chunks * chunk, std::int64_t{near} * chunk_bytes, summed.axes[0].kernel * chunks * chunk, chunk},
        {near, 1 << bits.wide, 1 << bits.far_channel, 1 << bits.high, swizzle_chunks});
  }

  const char* op_;
  const gpu& device_;
  const conv_problem& problem_;
  const conv_tensor<T>& input_;
  const Epilogue& epilogue_;
  bool channels_inner_;
  chunk_source x_;
  std::int64_t spare_bytes_;  // for a copy of the input
  // Taken once: in a program with files for both sm_90 and sm_90a, each function may name another copy.
  decltype(&sm90_tma_conv_kernel<Mma, Epilogue>) kernel_ = &sm90_tma_conv_kernel<Mma, Epilogue>;
  tma_room room_;
  tma_tiling plan_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
