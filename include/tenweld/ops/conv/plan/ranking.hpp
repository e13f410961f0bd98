// Which kernel is fastest for a piece of a convolution on a GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "tenweld/ops/conv/plan/candidates.hpp"

namespace tenweld::inline v1::detail {

/// Whether the sm_90a kernel gains more than it takes to copy so many elements into whole chunks.
inline bool repays_copy(const conv_problem& problem, std::int64_t elements) {
  return problem.products() >= static_cast<double>(gpu_tuning::tma_products_per_copy) * static_cast<double>(elements);
}

class kernel_ranking {
 public:
  kernel_ranking(const conv_call& call, const gpu_caps& caps, const conv_piece& piece)
      : call_(call), caps_(caps), problem_(piece.problem), x_(call.input(piece)), candidates_(call, caps, piece) {}

  [[nodiscard]] kernel_plan best_direct() const {
    auto plan = candidates_.upsampling();
    return plan ? std::move(*plan) : candidates_.direct();
  }

  /// For a call that `prefers_gemm`. Gives nothing if the padded weights would outgrow the workspace.
  [[nodiscard]] std::optional<kernel_plan> best_gemm() const {
    const bool by_im2col = takes_im2col(call_);
    if (auto plan = tma_over_im2col()) return plan;
    if (!by_im2col) {
      if (auto plan = has_tma_channels(problem_) ? tma() : candidates_.col2im()) return plan;
    }
    return multistage(by_im2col ? input_path::im2col : input_path::in_place);
  }

 private:
  [[nodiscard]] std::optional<kernel_plan> multistage(input_path input) const {
    std::vector<multistage_gemm> gemms = candidates_.gemms_for(input);
    const tile_shape tile = multistage_tile_for(gemms, input);
    auto plan = candidates_.multistage(input, tile, std::move(gemms));
    if (!plan || input != input_path::in_place || x_.piece_bytes != 0) return plan;
    // An input that several tiles would have to gather is first copied.
    std::int64_t readers = 0;
    for (const multistage_gemm& gemm : plan->multistage.gemms)
      readers += gemm.tap_groups != 0 ? gemm.column_tiles() : 0;
    if (readers < gpu_tuning::conv_readers_to_copy_input) return plan;
    auto copying = candidates_.start({conv_kernel::multistage, input_path::copied, tile});
    if (!copying) return plan;
    copying->multistage = std::move(plan->multistage);
    return copying;
  }

  /// Wide tiles must be nearly as full as narrow ones, and enough for every multiprocessor. Tall ones share the weights
  /// and more of the patch, which repays where there are few columns.
  [[nodiscard]] tile_shape multistage_tile_for(const std::vector<multistage_gemm>& gemms, input_path input) const {
    const std::int64_t outputs = element_count(problem_.output_shape());
    std::int64_t padded = 0;
    std::int64_t needed = 0;
    for (const multistage_gemm& gemm : gemms) {
      padded += divide_up(problem_.out_channels * gemm.phases(), 128) * 128;
      needed += problem_.out_channels * gemm.phases();
    }
    const bool wide = 4 * needed >= 3 * padded && outputs / (128 * 128) >= gpu_tuning::conv_least_wide_tiles;
    if (wide && candidates_.has_multistage_tile(wide_multistage_tile, input)) return wide_multistage_tile;
    const std::int64_t columns = problem_.out_channels * gemms.front().phases();
    const bool tall =
        columns <= gpu_tuning::conv_tall_columns && outputs / (256 * columns) >= 2 * gpu_tuning::conv_least_wide_tiles;
    return tall && candidates_.has_multistage_tile(tall_multistage_tile, input) ? tall_multistage_tile
                                                                                : multistage_tile(call_.element);
  }

  [[nodiscard]] std::optional<kernel_plan> tma() const {
    const tma_tiling tiling = candidates_.tma_tiling_for(false);
    if (!beats_multistage(problem_, tiling)) return std::nullopt;
    if (x_.suits_tma()) return with_splits(input_path::in_place, tiling);
    if (gathers_faster(tiling)) {
      if (auto plan = with_splits(input_path::gathered, tiling)) return plan;
    }
    return repays_input_copy(tiling) ? with_splits(input_path::copied, tiling) : std::nullopt;
  }

  [[nodiscard]] std::optional<kernel_plan> tma_over_im2col() const {
    if (problem_.transposed) return std::nullopt;
    // With very few channels, the multistage kernel gathers 16-bit rows as fast, if it can, and does so only once.
    const bool is_thin = !has_tma_channels(problem_);
    const bool beats_thin = call_.element.size > 2 || problem_.out_channels > fragment_columns ||
                            problem_.in_channels * problem_.taps() > max_im2col_size;
    if (is_thin ? !beats_thin || !repays_im2col(problem_, call_.x, call_.element, highest<int>) : x_.suits_tma())
      return std::nullopt;
    const tma_tiling tiling = candidates_.tma_tiling_for(true);
    if (!beats_multistage(over_im2col(problem_), tiling) || !(is_thin || gathers_faster(tiling))) return std::nullopt;
    return with_splits(input_path::im2col, tiling);
  }

  [[nodiscard]] std::optional<kernel_plan> with_splits(input_path input, const tma_tiling& tiling) const {
    return candidates_.sm90_tma(
        input, tiling,
        tiling.splits_for(tiling.numbered_tiles(max_launch_gemms), caps_, input >= input_path::gathered));
  }

  [[nodiscard]] bool beats_multistage(const conv_problem& summed, const tma_tiling& tiling) const {
    // Tiles that all run at once may as well be nearly empty.
    if (tiling.tiles <= caps_.multiprocessors) return !tiling.gemms.empty();
    // Results that straddle sectors are written faster in the multistage kernel's longer lines.
    const bool ragged = call_.output.channels_inner && summed.out_channels % 4 != 0;
    if (ragged && tiling.mainloop_cycles() < tiling.tiles * gpu_tuning::tma_ragged_cycles) return false;
    const double waste = call_.element.uses_tensor_cores() ? gpu_tuning::tma_wgmma_waste : gpu_tuning::tma_fma_waste;
    return static_cast<double>(tiling.mainloop_cycles()) <=
           waste * summed.products() / (k_block_rate(call_.element) * call_.element.k_block_length());
  }

  /// Whether there are so few tiles that the multistage kernel, which cannot split K, is no choice.
  [[nodiscard]] bool needs_splits(const tma_tiling& tiling, bool gathers) const {
    return tiling.splits_for(tiling.tiles, caps_, gathers) > 2;
  }

  [[nodiscard]] bool repays_input_copy(const tma_tiling& tiling) const {
    return needs_splits(tiling, false) || repays_copy(problem_, element_count(problem_.input_shape()));
  }

  /// Whether a copy of the input would fit the workspace, and TMA could read it.
  [[nodiscard]] bool can_use_copy() const {
    bool usable =
        candidates_.k_blocks_keep_to_groups() && candidates_.start({conv_kernel::sm90_tma, input_path::copied});
    for (const conv_axis& axis : problem_.axes) {
      usable = usable && (problem_.transposed || tma_can_walk(phase_groups::ordinary(axis), axis.in));
    }
    return usable;
  }

  /// Whether gathering the input for each tile, beside its products, beats copying it before them.
  [[nodiscard]] bool gathers_faster(const tma_tiling& tiling) const {
    const bool could_copy = repays_input_copy(tiling);
    if (needs_splits(tiling, true) && !(could_copy && can_use_copy())) return true;
    const std::int64_t stride = problem_.transposed ? 1 : problem_.axes[0].stride;
    if (magnitude(x_.strides[0]) * stride > gpu_tuning::tma_gathered_step) return false;
    if (stride >= gpu_tuning::tma_gathered_stride && !could_copy) return true;
    const std::int64_t gathering =
        tiling.gathering_cycles() / lesser<std::int64_t>(tiling.tiles, caps_.multiprocessors);
    // Gathering also takes turns from the consumers.
    return greater(gathering - tiling.cycles(caps_), gathering / 4) <
           copy_cycles(element_count(problem_.input_shape()) * call_.element.size, caps_);
  }

  const conv_call& call_;
  const gpu_caps& caps_;
  const conv_problem& problem_;
  chunk_source x_;
  kernel_candidates candidates_;
};

}  // namespace tenweld::inline v1::detail
