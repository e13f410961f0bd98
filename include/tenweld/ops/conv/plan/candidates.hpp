// The kernels that can run a piece of a convolution on a GPU.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>
#include "tenweld/ops/conv/plan/cost.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int tried_splits[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32};

/// Those that run a piece within the workspace.
class kernel_candidates {
 public:
  kernel_candidates(const conv_call& call, const gpu_caps& caps, const conv_piece& piece)
      : call_(call),
        caps_(caps),
        piece_(piece),
        problem_(piece.problem),
        x_(call.input(piece)),
        copy_(x_, problem_.input_shape(), call.element),
        cost_(call, caps, piece) {}

  [[nodiscard]] std::optional<kernel_plan> plan(const kernel_choice& choice) const {
    std::optional<kernel_plan> plan = tiled(choice);
    return plan && complete(*plan) ? plan : std::nullopt;
  }

  /// Calls `visit(plan)` for each. Candidates that differ only in their input, math or K splits share a tiling.
  template <std::invocable<const kernel_plan&> Visit>
  void for_each(const Visit& visit) const {
    using enum conv_kernel;
    using enum input_path;
    for (const conv_kernel kernel : {direct, upsampling, depthwise, gemm_col2im}) {
      if (const auto own = plan({kernel})) visit(*own);
    }
    for (const tile_shape& tile : thin_tiles) {
      if (auto own = tiled({thin, in_place, tile})) for_each_variant(*own, visit);
    }
    const auto with_tile = [&](conv_kernel kernel, const tile_shape& tile) {
      for (const input_path first : {in_place, im2col}) {
        std::optional<kernel_plan> own = tiled({kernel, first, tile});
        if (!own) continue;
        for (const input_path input : {first, copied, gathered}) {
          own->input = input;
          for_each_variant(*own, visit);
          if (first == im2col) break;
        }
      }
    };
    for (const tile_shape& tile : multistage_tiles) with_tile(multistage, tile);
    for (const tile_shape& tile : tma_tile_shapes) with_tile(caps_.has_tma() ? sm90_tma : sm80_cp_async, tile);
  }

 private:
  template <class Visit>
  void for_each_variant(kernel_plan& plan, const Visit& visit) const {
    for (const bool tf32x3 : {false, true}) {
      for (const bool has_partials : {false, true}) {
        for (const int splits : tried_splits) {
          if (has_partials && splits == 1) continue;
          plan.tf32x3 = tf32x3;
          plan.has_partials = has_partials;
          plan.splits = splits;
          if (!complete(plan)) break;
          visit(plan);
        }
      }
    }
  }

  /// The plan with its tiling alone.
  [[nodiscard]] std::optional<kernel_plan> tiled(const kernel_choice& choice) const {
    const gemm_element& element = call_.element;
    const bool by_im2col = choice.input == input_path::im2col;
    if (choice.is_gemm() ? !fits_gemm(problem_, element) : !call_.takes_any_kernel) return std::nullopt;
    if (by_im2col && !can_gather_im2col()) return std::nullopt;
    kernel_plan plan{choice, piece_, call_.output.channels_inner};
    const auto with = [&](auto& member, auto tiling) -> std::optional<kernel_plan> {
      if (!tiling) return std::nullopt;
      member = std::move(*tiling);
      return std::move(plan);
    };
    switch (choice.kernel) {
      case conv_kernel::direct:
        return plan;
      case conv_kernel::upsampling:
        return can_upsample() ? std::optional(plan) : std::nullopt;
      case conv_kernel::depthwise:
        return with(plan.depthwise, tile_for_depthwise(problem_, element, caps_));
      case conv_kernel::gemm_col2im:
        return with(plan.col2im, tile_for_col2im(problem_, element, x_.piece_bytes == 0, caps_));
      case conv_kernel::thin:
        if (!suits_thin(call_, piece_, caps_)) return std::nullopt;
        return with(plan.thin, tile_for_thin(problem_, call_, choice.tile, caps_));
      case conv_kernel::multistage:
        if (!has_multistage_tile(choice.tile, by_im2col)) return std::nullopt;
        plan.multistage =
            tile_for_multistage(gemms_of(plan.summed(), problem_.out_channels >= gpu_tuning::conv_separate_channels),
                                plan.summed(), call_, choice.tile, by_im2col, caps_);
        if (plan.multistage.shared_bytes() <= caps_.shared_bytes) return plan;
        break;
      case conv_kernel::sm90_tma:
      case conv_kernel::sm80_cp_async:
        const bool by_tma = choice.kernel == conv_kernel::sm90_tma;
        if (!(by_tma ? caps_.has_tma() : caps_.has_cp_async_producers) || !has_tma_tile(element, choice.tile, caps_) ||
            call_.output.vec_length != 4 || !has_tma_channels(plan.summed()))
          return std::nullopt;
        plan.tma = tile_for_tma(plan.summed(), element, choice.tile, call_.output, by_im2col || !by_tma, caps_);
        if (!plan.tma.gemms.empty()) return plan;
    }
    return std::nullopt;
  }

  /// Sets the workspace and the cycles, and says whether the plan can run.
  bool complete(kernel_plan& plan) const {
    const conv_problem summed = plan.summed();
    if (!can_read(plan) || !can_split(plan)) return false;
    if (plan.tf32x3 &&
        (plan.kernel < conv_kernel::thin ||
         !allows_tf32x3(call_.element, caps_, summed.terms() / plan.splits, plan.is_warp_specialised()))) {
      return false;
    }

    // The FMAs of the warp-specialised kernels are for short sums, and thin has none.
    if (((plan.is_warp_specialised() && plan.splits > 1) || plan.kernel == conv_kernel::thin) &&
        !call_.element.with_tf32x3(plan.tf32x3).uses_tensor_cores())
      return false;

    const std::int64_t weights = call_.keeps_weights ? 0
                                 : plan.is_gemm()    ? weight_chunk_bytes(summed, call_.element)
                                                     : problem_.weight_count() * call_.element.size;
    const std::int64_t copy = plan.input == input_path::copied ? copy_.bytes : 0;
    const std::int64_t partials =
        plan.has_partials ? plan.splits * element_count(problem_.output_shape()) * call_.element.sum_size() : 0;
    plan.workspace_bytes = weights + copy + partials;
    if (plan.kernel != conv_kernel::direct && plan.workspace_bytes > greater<std::int64_t>(call_.budget_bytes() - 1, 0))
      return false;
    plan.cycles = cost_.of(plan) + repacking_cycles(weights, caps_) + reducing_cycles(partials, caps_) +
                  (copy == 0 ? 0 : copy_cycles(copy_, caps_));
    plan.launches = 1 + (weights != 0 ? 1 : 0) + (copy != 0 ? 1 : 0) + (partials != 0 ? 1 : 0);
    return true;
  }

  [[nodiscard]] bool can_read(const kernel_plan& plan) const {
    const bool has_producers = plan.is_warp_specialised();
    const bool keeps_to_groups = problem_.groups == 1 || problem_.in_channels % call_.element.k_block_length() == 0;
    if (plan.input == input_path::copied) {
      return plan.kernel >= conv_kernel::multistage && (keeps_to_groups || !has_producers) && !x_.suits_tma() &&
             copy_.fits(call_.budget_bytes()) && (copy_.is_planar || !call_.activates_input);
    }
    if (call_.activates_input && plan.kernel != conv_kernel::multistage && plan.kernel != conv_kernel::thin)
      return false;
    if (plan.input == input_path::im2col) return plan.kernel >= conv_kernel::multistage;
    if (plan.input == input_path::in_place) return !has_producers || (keeps_to_groups && x_.suits_tma());
    return has_producers && plan.tma.most_taps() == 1 && !x_.suits_tma() &&
           fits_im2col(by_pixel(problem_), call_.x, call_.element);
  }

  /// Each split has a stage, and together they do no more than fill the device a few times.
  [[nodiscard]] bool can_split(const kernel_plan& plan) const {
    if (plan.splits == 1 || plan.kernel < conv_kernel::multistage) return plan.splits == 1 && !plan.has_partials;
    const bool has_producers = plan.is_warp_specialised();
    const std::int64_t tiles = has_producers ? plan.tma.tiles : plan.multistage.tiles(problem_.groups);
    const std::int64_t stages = has_producers ? plan.tma.stages / tiles : plan.multistage.most_stages();
    return (plan.has_partials || (has_producers && plan.splits <= caps_.cluster_blocks)) && plan.splits <= stages &&
           stages * plan.splits < max_kernel_steps / 64 &&
           tiles * plan.splits <= std::int64_t{has_producers ? 4 : 8} * caps_.multiprocessors;
  }

  /// For a depthwise layer with no third axis, whose kernel spans at most two strides.
  [[nodiscard]] bool can_upsample() const {
    const auto has_two_taps = [](const conv_axis& axis) {
      return axis.in > 0 && axis.pad >= 0 && axis.dilation == 1 && axis.kernel <= 2 * axis.stride;
    };
    const auto& [wide, high, deep] = problem_.axes;
    const bool interpolates = problem_.transposed && problem_.in_channels == 1 && has_two_taps(wide) &&
                              has_two_taps(high) && deep.in == 1 && deep.out == 1 && deep.kernel == 1 && deep.pad == 0;
    const conv_output& output = call_.output;
    const std::int64_t along =
        output.channels_inner ? problem_.groups * problem_.out_channels : wide.out | piece_.out_start[0];
    // In the last case, lanes would read different cache lines.
    return interpolates && output.vec_length == 4 && output.has_vecs && along % 4 == 0 &&
           divide_up(high.out, high.stride) >= gpu_tuning::upsampling_rows &&
           magnitude(x_.strides[1]) <= highest<int> &&
           (output.channels_inner || !has_depthwise_vecs(problem_, call_.x, call_.element.size));
  }

  [[nodiscard]] bool has_multistage_tile(const tile_shape& tile, bool by_im2col) const {
    if (by_im2col && problem_.in_channels * problem_.taps() > max_im2col_size) return false;
    if (tile == multistage_tile(call_.element)) return true;
    if (tile.rows == 128 && tile.columns < multistage_tile(call_.element).columns) {
      const std::int64_t phases = problem_.transposed ? problem_.axes[0].stride : 1;
      return problem_.out_channels * phases > tile.columns &&
             element_count(problem_.output_shape()) / (tile.rows * tile.columns) <= 8 * caps_.multiprocessors;
    }
    return call_.element.size < 8 && !(is_wide(tile) && by_im2col) &&
           caps_.shared_bytes >= gpu_tuning::conv_least_wide_memory;
  }

  [[nodiscard]] bool can_gather_im2col() const {
    conv_weights<void> w = call_.w;
    return !problem_.transposed && call_.takes_any_kernel && fits_im2col(problem_, call_.x, call_.element) &&
           merge_taps_into_channels(problem_, w);
  }

  const conv_call& call_;
  const gpu_caps& caps_;
  const conv_piece& piece_;
  const conv_problem& problem_;
  chunk_source x_;
  chunk_copy copy_;
  kernel_cost cost_;
};

}  // namespace tenweld::inline v1::detail
