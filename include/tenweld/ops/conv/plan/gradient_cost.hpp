// The work of each kernel for the weights' gradient, as the cost model of gemm/cost.hpp counts it.
#pragma once

#include <cmath>

#include "tenweld/ops/conv/plan/gradient_candidates.hpp"

namespace tenweld::inline v1::detail {

/// Of one step's kernel, which reads these operands.
inline kernel_work work_of(const gradient_plan& plan, const gradient_step& step, const chunk_source& in,
                           const chunk_source& out, const gpu_caps& caps) {
  namespace rates = conv_rates;
  const gemm_element& element = plan.element;
  const int math = element.size == 2 ? 0 : element.tf32 ? 1 : 2;
  const double pixels = real(step.piece.problem.positions()) / real(step.splits());
  const double area = plan.tile.rows * plan.tile.columns;
  const double of_input = staging_cycles(in, element,
                                         plan.by_im2col   ? input_path::im2col
                                         : step.copies_in ? input_path::copied
                                                          : input_path::in_place);
  const double of_output = staging_cycles(out, element, step.copies_out ? input_path::copied : input_path::in_place);
  kernel_work work{.bytes = real(step.piece.problem.element_total()) * element.size,
                   .blocks = real(plan.tiles * step.splits())};
  switch (plan.kernel) {
    case gradient_kernel::direct:
      work.resident = plan.direct.in_vecs ? 2 : 4;
      work.busy = pixels * (1 << plan.direct.pair_bits) * rates::direct_gradient_pair[plan.direct.in_vecs ? 0 : 1] +
                  rates::direct_gradient_block;
      break;
    case gradient_kernel::multistage: {
      const multistage_gradient_tiling& tiling = plan.multistage;
      const double rows =
          real(divide_up(step.piece.problem.out_channels, element.chunk_length())) / tiling.row_tiles.divisor();
      const double columns = real(tiling.column_chunks) / tiling.column_tiles.divisor();
      const double used = rows * columns * element.chunk_length() * element.chunk_length();
      const double products =
          is_wide(plan.tile) ? area * rates::wide_gradient_product[math]
                             : area * rates::narrow_gradient_product[math] + used * rates::used_gradient_product[math];
      work.resident = lesser(is_wide(plan.tile) ? 2 : 4, caps.shared_bytes / tiling.shared_bytes);
      work.busy = pixels * (products +
                            (rows * of_output * rates::gradient_staging[0] +
                             columns * of_input * rates::gradient_staging[plan.by_im2col ? 2 : 1]) +
                            rates::gradient_pixel) +
                  used * rates::gradient_result;
      work.waiting = pixels / tiling.stage_pixels * rates::gradient_stage_wait +
                     work.busy * rates::gradient_work_wait[is_wide(plan.tile) ? 1 : 0] + rates::gradient_wait;
      break;
    }
    case gradient_kernel::shallow: {
      constexpr int side = shallow_gradient_tiling::side;
      const double padded = plan.shallow.stages.divisor() * real(shallow_gradient_tiling::stage_pixels(element.size));
      const double tiles = plan.shallow.tiles_per_block;
      work.blocks /= tiles;
      work.resident = 2;
      work.busy = tiles * side * side * (padded * rates::wide_gradient_product[math] + rates::shallow_result) +
                  padded * side *
                      (tiles * of_output / element.chunk_length() +
                       std::ceil(tiles / plan.shallow.row_tiles.divisor()) * rates::shallow_gathered);
      work.waiting = work.busy * rates::gradient_work_wait[1] + rates::gradient_wait;
      break;
    }
    case gradient_kernel::sm90_tma:
      work.busy =
          pixels * rates::tma_gradient_pixel[math] + area * rates::tma_gradient_result + rates::tma_gradient_wait;
  }
  return work;
}

/// Of all that a plan launches.
inline double cycles_of(const gradient_plan& plan, const gradient_candidates& all, const gpu_caps& caps) {
  const conv_problem& problem = plan.filter.problem;
  const bool has_partials = plan.splits > 1 || plan.kernel == gradient_kernel::sm90_tma;
  double cycles =
      reducing_cycles(has_partials ? (plan.splits + 1) * problem.weight_count() * plan.element.sum_size() : 0, caps) +
      repacking_cycles(plan.space_to_depth ? problem.weight_count() * plan.element.size : 0, caps);
  for (const gradient_step& step : plan.steps) {
    const chunk_source in = all.input_of(step.piece);
    const chunk_source out = all.output_of(step.piece);
    if (step.copies_in) cycles += copy_cycles(chunk_copy(in, step.piece.problem.input_shape(), plan.element), caps);
    if (step.copies_out) cycles += copy_cycles(chunk_copy(out, step.piece.problem.output_shape(), plan.element), caps);
    cycles += work_of(plan, step, in, out, caps).cycles(caps);
  }
  return cycles;
}

}  // namespace tenweld::inline v1::detail
