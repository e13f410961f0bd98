// The kernels that can run the weights' gradient on a GPU.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tenweld/ops/conv/plan/gradient_tiling.hpp"
#include "tenweld/ops/conv/plan/rewrites.hpp"

namespace tenweld::inline v1::detail {

/// An ordinary convolution from `in` to `out`.
struct gradient_call {
  conv_problem problem;
  gemm_element element;
  conv_tensor<void> in;
  conv_tensor<void> out;
};

enum class gradient_kernel : std::uint8_t { direct, multistage, shallow, sm90_tma };

struct gradient_choice {
  gradient_kernel kernel = gradient_kernel::direct;
  tile_shape tile{};       ///< for multistage
  bool by_im2col = false;  ///< likewise
  bool space_to_depth = false;
};

/// One launch.
struct gradient_step {
  conv_piece piece;
  std::int64_t most_splits = 1;
  bool copies_in = false;
  bool copies_out = false;

  [[nodiscard]] std::int64_t splits() const {
    return divide_up(piece.problem.positions(), split_pixels_of(piece.problem.positions(), most_splits));
  }
};

struct gradient_plan : gradient_choice {
  gemm_element element{};
  filter_rewrite filter{};  ///< has the problem that the kernel gets
  std::vector<gradient_step> steps{};
  std::int64_t tiles = 0;
  std::int64_t splits = 1;  ///< that have partial sums in memory; sm90_tma's steps share them
  std::int64_t workspace_bytes = 0;
  double cycles = 0;
  // Only that of the kernel is set.
  direct_gradient_tiling direct{};
  multistage_gradient_tiling multistage{};
  shallow_gradient_tiling shallow{};
  tma_gradient_tiling tma{};

  /// The problem whose weights the kernel's sums are laid out as.
  [[nodiscard]] conv_problem summed() const { return by_im2col ? over_im2col(filter.problem) : filter.problem; }
};

/// Each public member gives nothing for a kernel that cannot run the call, or not within the workspace.
class gradient_candidates {
 public:
  gradient_candidates(const gradient_call& call, const gpu_caps& caps, bool space_to_depth)
      : caps_(caps), element_(call.element), filter_{call.problem}, out_(call.out) {
    if (space_to_depth && is_ordinary_with_one_group(call.problem))
      filter_ = with_space_to_depth(call.problem, call.in, element_);
    if (filter_.joined > 1) filter_.problem.set_workspace(call.problem.workspace() - call.problem.weight_count());
    in_ = filter_.input(call.in);
  }

  [[nodiscard]] const conv_problem& problem() const { return filter_.problem; }

  [[nodiscard]] gradient_plan direct() const {
    gradient_plan plan = start({gradient_kernel::direct});
    plan.direct = {problem(), in_, out_, element_.size};
    plan.tiles = std::int64_t{plan.direct.tap_tiles.divisor()} * plan.direct.pair_tiles.divisor();
    split_k(plan, plan.direct.in_vecs ? 4 : 16);  // several times what fits, since nothing there is costly to start
    return plan;
  }

  [[nodiscard]] bool has_multistage_tile(const tile_shape& tile, bool by_im2col) const {
    if (tile == wide_multistage_tile)
      return element_.size < 8 && !by_im2col && caps_.shared_bytes >= gpu_tuning::multiprocessor_bytes / 2;
    return (tile.rows == 32 || tile.rows == 64 || tile.rows == 128) &&
           tile == multistage_gradient_tiling::narrow_tile(element_, 128 / tile.rows);
  }

  [[nodiscard]] std::optional<gradient_plan> multistage(const tile_shape& tile, bool by_im2col) const {
    if (!has_multistage_tile(tile, by_im2col) || (by_im2col && !fits_im2col(problem(), in_, element_)))
      return std::nullopt;
    gradient_plan plan = start({gradient_kernel::multistage, tile, by_im2col});
    const multistage_gradient_tiling& tiling = plan.multistage = {plan.summed(), element_, tile, by_im2col, caps_};
    plan.tiles = problem().groups * tiling.row_tiles.divisor() * tiling.column_tiles.divisor();
    split_k(plan,
            lesser(tile == wide_multistage_tile ? 2 : 4, greater(caps_.shared_bytes / (tiling.shared_bytes + 512), 1)));
    std::int64_t input_readers = by_im2col ? 0 : tiling.row_tiles.divisor() * problem().taps();
    for (const conv_axis& axis : problem().axes) input_readers /= axis.stride;
    copy_where_repaid(plan, input_readers, tiling.column_tiles.divisor());
    return plan;
  }

  [[nodiscard]] std::optional<gradient_plan> shallow() const {
    const auto tiling = shallow_gradient_tiling::of(problem(), element_, caps_);
    if (!tiling) return std::nullopt;
    gradient_plan plan = start({gradient_kernel::shallow});
    plan.shallow = *tiling;
    plan.tiles = tiling->tiles;
    split_k(plan, 0);
    if (plan.steps.size() > 1) return std::nullopt;
    copy_where_repaid(plan, 0, tiling->column_tiles.divisor());
    return plan;
  }

  /// Operands that TMA cannot read are copied, in pieces if the workspace is too small.
  [[nodiscard]] std::optional<gradient_plan> sm90_tma() const {
    const std::int64_t split_size = squared_weight_count(problem());
    if (!caps_.has_wgmma || element_.size == 8 || !has_tma_channels(problem()) || split_size > max_kernel_steps)
      return std::nullopt;
    gradient_plan plan = start({gradient_kernel::sm90_tma, mn_major_tile(!element_.uses_tensor_cores())});
    plan.tma = {problem(), element_, plan.tile};
    plan.tiles = problem().groups * plan.tma.row_tiles.divisor() * plan.tma.column_tiles.divisor();
    const std::int64_t split_bytes = split_size * element_.sum_size();
    plan.splits = lesser(greater<std::int64_t>(caps_.multiprocessors / plan.tiles, 1),
                         (budget() - tma_copied_bytes({problem()}) / most_pieces) / split_bytes);
    if (plan.splits <= 0 ||
        !(element_.uses_tensor_cores() || allows_tf32x3(element_, caps_, problem().positions(), true)))
      return std::nullopt;
    const std::int64_t outputs = lesser(element_count(problem().output_shape()), max_conv_piece);
    // A cut may fall a little off the middle.
    for (std::int64_t count = 1; count <= 2 * most_pieces; count *= 2) {
      std::int64_t copied = 0;
      bool can_walk = true;
      plan.steps.clear();
      for_each_conv_piece(
          {problem()}, count == 1 ? outputs : divide_up(outputs + outputs / 8, count), [&](const conv_piece& piece) {
            plan.steps.push_back({piece, plan.splits, !input_of(piece).suits_tma(), !output_of(piece).suits_tma()});
            copied = greater(copied, tma_copied_bytes(piece));
            for (const conv_axis& axis : piece.problem.axes)
              can_walk = can_walk && tma_can_walk(phase_groups::ordinary(axis), axis.in);
          });
      if (!can_walk || copied > lesser(budget() - plan.splits * split_bytes, max_kernel_steps * chunk_bytes)) continue;
      plan.workspace_bytes += plan.splits * split_bytes + copied;
      return plan;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::int64_t tma_copied_bytes(const conv_piece& piece) const {
    const auto bytes = [&](const chunk_source& x, const shape_t<conv_rank>& shape) {
      return x.suits_tma() ? 0 : chunk_copy(x, shape, element_).bytes;
    };
    return bytes(input_of(piece), piece.problem.input_shape()) + bytes(output_of(piece), piece.problem.output_shape());
  }

  [[nodiscard]] chunk_source input_of(const conv_piece& piece) const {
    return chunk_source::of(in_, piece.in_start, problem().in_channels, element_.size);
  }
  [[nodiscard]] chunk_source output_of(const conv_piece& piece) const {
    return chunk_source::of(out_, piece.out_start, problem().out_channels, element_.size);
  }

 private:
  static constexpr std::int64_t most_pieces = 4;

  [[nodiscard]] std::int64_t budget() const { return problem().workspace() * element_.size - 1; }
  [[nodiscard]] gradient_plan start(const gradient_choice& choice) const {
    gradient_plan plan{choice, element_, filter_};
    plan.space_to_depth = filter_.joined > 1;
    if (plan.space_to_depth) plan.workspace_bytes = problem().weight_count() * element_.size;
    return plan;
  }

  [[nodiscard]] std::int64_t partial_bytes(const gradient_plan& plan) const {
    return plan.splits == 1 ? 0 : plan.splits * problem().weight_count() * element_.sum_size();
  }

  /// Gives each piece as many splits as fill the device once, in less memory than its operands take.
  void split_k(gradient_plan& plan, int resident_blocks) const {
    plan.splits = 0;
    for_each_conv_piece({problem()}, max_conv_piece, [&](const conv_piece& piece) {
      const std::int64_t filling = std::int64_t{caps_.multiprocessors} * resident_blocks / plan.tiles;
      const std::int64_t affordable =
          piece.problem.workspace() / problem().weight_count() * element_.size / element_.sum_size() - 1;
      plan.steps.push_back({piece, greater<std::int64_t>(lesser(filling, affordable), 1)});
      plan.splits += plan.steps.back().splits();
    });
    plan.workspace_bytes += partial_bytes(plan);
  }

  /// An operand that so many tiles would have to gather is first copied into whole chunks.
  void copy_where_repaid(gradient_plan& plan, std::int64_t input_readers, std::int64_t output_readers) const {
    std::int64_t most = 0;
    for (gradient_step& step : plan.steps) {
      std::int64_t copied = 0;
      const auto copies = [&](const chunk_source& x, const shape_t<conv_rank>& shape, std::int64_t readers) {
        const chunk_copy copy(x, shape, element_);
        const bool repaid = x.piece_bytes < chunk_bytes && readers >= gpu_tuning::gradient_readers_to_copy &&
                            copy.fits(budget() - partial_bytes(plan) - copied);
        copied += repaid ? copy.bytes : 0;
        return repaid;
      };
      step.copies_out = copies(output_of(step.piece), step.piece.problem.output_shape(), output_readers);
      step.copies_in = copies(input_of(step.piece), step.piece.problem.input_shape(), input_readers);
      most = greater(most, copied);
    }
    plan.workspace_bytes += most;
  }

  const gpu_caps& caps_;
  gemm_element element_;
  filter_rewrite filter_;
  conv_tensor<void> in_{};
  conv_tensor<void> out_;
};

}  // namespace tenweld::inline v1::detail
