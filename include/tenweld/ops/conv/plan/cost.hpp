// Each kernel's work, as the cost model of gemm/cost.hpp counts it.
#pragma once

#include <cmath>
#include <cstdint>

#include "tenweld/gemm/cost.hpp"
#include "tenweld/ops/conv/plan/kernel_plan.hpp"
#include "tenweld/ops/conv/plan/rates.hpp"

namespace tenweld::inline v1::detail {

inline double real(std::int64_t count) { return static_cast<double>(count); }

/// Of a launch that moves so many bytes at a `rate` for each multiprocessor, or 0 if there are none.
inline double pass_cycles(std::int64_t bytes, double rate, const gpu_caps& caps) {
  return bytes == 0 ? 0 : gpu_tuning::launch_cycles + static_cast<double>(bytes) / rate / caps.multiprocessors;
}
inline double repacking_cycles(std::int64_t bytes, const gpu_caps& caps) {
  return pass_cycles(bytes, conv_rates::repacked_bytes, caps);
}
inline double planar_copy_cycles(std::int64_t bytes, const gpu_caps& caps) {
  return pass_cycles(bytes, conv_rates::copied_bytes, caps);
}
inline double reducing_cycles(std::int64_t bytes, const gpu_caps& caps) {
  return pass_cycles(bytes, conv_rates::reduced_bytes, caps);
}

inline double copy_cycles(const chunk_copy& copy, const gpu_caps& caps) {
  return copy.is_planar ? planar_copy_cycles(copy.bytes, caps) : repacking_cycles(copy.bytes, caps);
}

/// Of a chunk on its way to shared memory.
inline double staging_cycles(const chunk_source& x, const gemm_element& element,
                             input_path input = input_path::in_place) {
  if (input == input_path::im2col) return conv_rates::im2col_element * element.chunk_length();
  if (input == input_path::copied || x.piece_bytes == chunk_bytes) return conv_rates::copied_chunk;
  return x.piece_bytes != 0 ? conv_rates::copied_piece * chunk_bytes / x.piece_bytes
                            : conv_rates::gathered_element * element.chunk_length();
}

class kernel_cost {
 public:
  kernel_cost(const conv_call& call, const gpu_caps& caps, const conv_piece& piece)
      : call_(call),
        caps_(caps),
        problem_(piece.problem),
        x_(call.input(piece)),
        outputs_(real(element_count(problem_.output_shape()))) {}

  /// Without any copy or reduction around the kernel.
  [[nodiscard]] double of(const kernel_plan& plan) const {
    kernel_work work = plan.kernel == conv_kernel::direct        ? direct()
                       : plan.kernel == conv_kernel::upsampling  ? upsampling()
                       : plan.kernel == conv_kernel::depthwise   ? depthwise(plan.depthwise)
                       : plan.kernel == conv_kernel::gemm_col2im ? col2im(plan.col2im)
                       : plan.kernel == conv_kernel::thin        ? thin(plan)
                       : plan.kernel == conv_kernel::multistage  ? multistage(plan)
                                                                 : sm90_tma(plan);
    work.bytes = real(problem_.element_total()) * call_.element.size;
    return work.cycles(caps_);
  }

 private:
  /// An index into the rates that depend on it: 16-bit, tf32, 3xTF32 or FMA.
  [[nodiscard]] int math(bool tf32x3 = false) const {
    return call_.element.size == 2 ? 0 : call_.element.tf32 ? 1 : tf32x3 ? 2 : 3;
  }

  /// Likewise: whether the results are vecs along the channels or along axis 0, or single along either.
  [[nodiscard]] int writing(bool has_vecs) const { return (has_vecs ? 0 : 2) + (call_.output.channels_inner ? 0 : 1); }

  [[nodiscard]] kernel_work direct() const {
    const std::int64_t channels = problem_.groups * problem_.out_channels;
    const double terms = real(problem_.terms());
    const bool in_vecs = has_depthwise_vecs(problem_, call_.x, call_.element.size);
    // Lanes that go along the outputs read inputs a stride apart.
    const bool scatters = !call_.output.channels_inner && !problem_.transposed && problem_.axes[0].stride > 2;
    return {.blocks = outputs_ / real(channels) * real(divide_up(channels, direct_channels)) / 1024,
            .resident = 2,
            .busy = conv_rates::direct_block[in_vecs ? 0 : 1] + terms * conv_rates::direct_term[in_vecs    ? 0
                                                                                                : scatters ? 2
                                                                                                           : 1],
            .waiting = conv_rates::direct_wait + terms * conv_rates::direct_term_wait};
  }

  [[nodiscard]] kernel_work upsampling() const {
    return {.blocks = outputs_ / 1024,
            .resident = 64,
            .busy = conv_rates::upsampling_block,
            .waiting = conv_rates::upsampling_wait};
  }

  [[nodiscard]] kernel_work depthwise(const depthwise_tiling& tiling) const {
    const chunk_source x = chunk_source::of(call_.x, {}, problem_.groups * problem_.in_channels, call_.element.size);
    const bool has_vecs =
        call_.output.has_vecs && (call_.output.channels_inner || tiling.axes[0].output_step.divisor() == 1);
    const double chunks = real(tiling.pixels()) * depthwise_channels / call_.element.chunk_length();
    const double rounds = divide_up(tiling.strips(), depthwise_strips);
    const double terms = real(problem_.terms()) * conv_rates::depthwise_term[tiling.group_size == 1 ? 0 : 1];
    return {
        .blocks = real(tiling.blocks),
        .resident = real(lesser(caps_.shared_bytes / tiling.shared_bytes, 3)),
        .busy = chunks * staging_cycles(x, call_.element) * conv_rates::depthwise_staging +
                rounds * (terms + conv_rates::depthwise_round[has_vecs ? 0 : 1]),
        .waiting = conv_rates::depthwise_wait + chunks * conv_rates::depthwise_work_wait[x.piece_bytes != 0 ? 0 : 1]};
  }

  [[nodiscard]] kernel_work col2im(const col2im_tiling& tiling) const {
    const double chunk = conv_rates::col2im_chunk[x_.piece_bytes >= 8 ? 0 : 1] * tiling.passes.divisor() +
                         conv_rates::col2im_product[math()] * divide_up(tiling.partials, partial_block);
    return {.blocks = real(tiling.tiles),
            .busy = tiling.pixels * (tiling.chunks * chunk + tiling.partials * conv_rates::col2im_partial) +
                    outputs_ / tiling.tiles * conv_rates::col2im_result,
            .waiting = conv_rates::col2im_wait +
                       tiling.chunks * conv_rates::col2im_chunk_wait[math()] *
                           divide_up(tiling.pixels * static_cast<int>(tiling.passes.divisor()), col2im_threads)};
  }

  [[nodiscard]] kernel_work thin(const kernel_plan& plan) const {
    const thin_tiling& tiling = plan.thin;
    const int own = math(plan.tf32x3);
    const int threads = thin_threads(plan.tile);
    const double steps = real(problem_.taps()) * tiling.chunks / 2;
    const double items = real(problem_.axes[2].kernel) * tiling.chunks * tiling.patch_quads.divisor();
    const double warps = real(threads / warp_size);
    const double step = conv_rates::thin_step[own] * (problem_.out_channels <= 16 ? conv_rates::thin_half_step : 1);
    const bool is_cached = steps * plan.tile.columns * 2 * chunk_bytes <= gpu_tuning::thin_cached_bytes;
    const double step_wait = conv_rates::thin_step_wait[own] + (is_cached ? 0 : conv_rates::thin_uncached_wait);
    return {.blocks = real(tiling.blocks),
            .resident = real(lesser(2 * most_thin_threads / threads, caps_.shared_bytes / tiling.shared_bytes)),
            .busy = steps * (warps * step + plan.tile.columns * conv_rates::thin_weights) +
                    items * conv_rates::thin_item + warps * conv_rates::thin_results,
            .waiting = conv_rates::thin_wait + steps * step_wait + tiling.stages() * conv_rates::thin_stage_wait +
                       items / warps * conv_rates::thin_item_wait};
  }

  [[nodiscard]] kernel_work multistage(const kernel_plan& plan) const {
    const bool wide = is_wide(plan.tile);
    const int own = math(plan.tf32x3);
    const double rows = plan.tile.rows;
    const double chunks = real(call_.element.chunks_of(plan.summed().in_channels));
    const bool is_async =
        plan.input == input_path::copied || (plan.input == input_path::in_place && x_.piece_bytes != 0);
    const double staged = staging_cycles(x_, call_.element, plan.input) +
                          (call_.activates_input && plan.input != input_path::copied ? conv_rates::copied_chunk : 0);
    kernel_work work{.resident =
                         real(lesser(resident_blocks(plan.tile), caps_.shared_bytes / plan.multistage.shared_bytes()))};
    double longest = 0;
    for (const multistage_gemm& gemm : plan.multistage.gemms) {
      const double taps = real(gemm.axes[0].taps) * gemm.axes[1].taps * gemm.axes[2].taps;
      const int padded = gemm.padded_columns();
      const double columns = own == 3      ? (wide ? 128 : divide_up(gemm.columns, 4) * 4)
                             : own == 2    ? padded
                             : wide        ? 128
                             : padded > 32 ? 64
                                           : padded;
      const double steps = taps * chunks / 2 / plan.splits;
      const double stages = real(gemm.tap_groups) * gemm.group_stages / plan.splits;
      const double products = steps * rows *
                              (columns * (wide ? conv_rates::wide_product : conv_rates::narrow_product)[own] +
                               conv_rates::multistage_row[own]);
      const double loads = gemm.tap_groups * chunks * gemm.patch_pixels * staged / plan.splits +
                           2 * steps * gemm.columns * conv_rates::copied_weights;
      const double rest = rows * (gemm.columns * (conv_rates::multistage_result[writing(gemm.has_vecs)] +
                                                  call_.element.size * conv_rates::multistage_written_byte) +
                                  conv_rates::multistage_start + stages * conv_rates::multistage_stage) +
                          real(gemm.tap_groups) * gemm.patch_pixels * conv_rates::located_pixel / plan.splits;
      const double waiting =
          stages * conv_rates::multistage_stage_wait[is_async ? 0 : 1] +
          (is_async ? 0 : loads * conv_rates::gathering_wait[wide ? 1 : 0]) +
          steps * (conv_rates::multistage_step_wait[own] +
                   columns * (wide ? conv_rates::wide_column_wait : conv_rates::narrow_column_wait)[own]) +
          (loads + rest) * conv_rates::multistage_work_wait * 128 / rows;
      work.blocks += gemm.column_tiles();
      work.busy += gemm.column_tiles() * (products + loads + rest);
      work.waiting += gemm.column_tiles() * waiting;
      longest = greater(longest, products + loads + rest + waiting);
    }
    return in_the_mean(work, real(plan.multistage.boxes() * problem_.groups * plan.splits), longest,
                       conv_rates::multistage_wait);
  }

  [[nodiscard]] kernel_work sm90_tma(const kernel_plan& plan) const {
    const int own = math(plan.tf32x3);
    const double area = plan.tile.rows * plan.tile.columns;
    const int large = area > 128 * 128 ? 1 : 0;
    const std::int64_t depth = plan.summed().in_channels;
    const double k_blocks = real(divide_up(depth, call_.element.k_block_length()));
    const double filled = real(depth) / k_blocks / call_.element.k_block_length();
    const bool by_tma = plan.kernel == conv_kernel::sm90_tma;
    const double product = !by_tma           ? conv_rates::cp_async_product[own][large]
                           : caps_.has_wgmma ? conv_rates::tma_product[own]
                                             : conv_rates::tma_mma_product[own];
    const double products = area * product * (own == 3 ? filled : 1) + plan.tile.rows * conv_rates::tma_row[own];
    const double* const copied = by_tma ? conv_rates::tma_copied : conv_rates::cp_async_copied;
    const double gathered =
        plan.tile.rows *
        (filled * call_.element.k_block_length() *
             conv_rates::tma_gathered
                 [magnitude(x_.strides[0]) * (problem_.transposed ? 1 : problem_.axes[0].stride) > 32 ? 1 : 0] +
         conv_rates::tma_gathered_row);
    const double loads =
        plan.input >= input_path::gathered ? gathered : plan.tile.rows * copied[0] + plan.tile.columns * copied[1];
    const double stage = kernel_work::overlapped(products, loads) + conv_rates::tma_stage[own];
    const bool is_cluster = plan.splits > 1 && !plan.has_partials;

    kernel_work work;
    double longest = 0;
    for (const tma_gemm& gemm : plan.tma.gemms) {
      const double tiles = real(divide_up(gemm.rows, plan.tile.rows)) * gemm.column_tiles;
      const double results = outputs_ / real(plan.tma.tiles);
      const double written =
          area * (is_cluster ? conv_rates::tma_reduced : conv_rates::tma_result[writing(gemm.has_vecs)]) +
          results * call_.element.size *
              (gemm.has_vecs ? conv_rates::tma_written_byte[large]
                             : conv_rates::tma_scattered_byte[large][writing(false) % 2]);
      const double each = gemm.taps * k_blocks / plan.splits * stage + written + conv_rates::tma_tile;
      work.blocks += tiles;
      work.busy += tiles * each;
      longest = greater(longest, each);
    }
    // Large clusters leave some multiprocessors idle.
    const double copies = real(problem_.groups * plan.splits) *
                          (is_cluster && plan.splits > 2 ? 100.0 / gpu_tuning::tma_clustered_percent : 1);
    work = in_the_mean(work, copies, longest, 0);
    work.waiting +=
        (by_tma ? conv_rates::tma_wait : conv_rates::cp_async_wait) / std::ceil(work.blocks / caps_.multiprocessors);
    return work;
  }

  /// From the sums over tiles of several lengths, which run so many times. Nothing ends before the longest.
  [[nodiscard]] kernel_work in_the_mean(kernel_work sums, double copies, double longest, double wait) const {
    sums.busy /= sums.blocks;
    sums.waiting /= sums.blocks;
    sums.blocks *= copies;
    const double rounds = std::ceil(sums.blocks / caps_.multiprocessors / sums.resident);
    sums.waiting += wait + (longest - sums.busy - sums.waiting) / (rounds * rounds);
    return sums;
  }

  const conv_call& call_;
  const gpu_caps& caps_;
  const conv_problem& problem_;
  chunk_source x_;
  double outputs_;
};

}  // namespace tenweld::inline v1::detail
