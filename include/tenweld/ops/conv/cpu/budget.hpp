// The memory and the threads that a convolution may take.
#pragma once

#include <cstdint>

#include "tenweld/gemm/cpu/workspace.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// Scratch stays under the size of the input, the weights and the output together. This leaves room to align it.
inline std::int64_t workspace_budget(const conv_problem& problem, std::int64_t element_size) {
  return greater(problem.element_total() * element_size, cpu_tuning::least_conv_workspace_bytes) - 8 * line_bytes;
}

/// For each byte of so many weights, which are all read in turn.
inline double cycles_to_stream(std::int64_t bytes) {
  if (bytes <= cpu_tuning::cached_weight_bytes) return 0;
  return bytes <= cpu_tuning::shared_cache_bytes ? cpu_tuning::winograd_cycles::cached_byte
                                                 : cpu_tuning::winograd_cycles::far_byte;
}

/// How many threads the products of a convolution repay.
inline int threads_for_products(const cpu& device, const conv_problem& problem) {
  const shape_t<conv_rank> short_side = problem.transposed ? problem.input_shape() : problem.output_shape();
  const std::int64_t picoseconds = problem.weight_count() / short_side[1] * cpu_tuning::picoseconds_per_product;
  const int by_products = threads_for(device, element_count(short_side), picoseconds);
  const int by_bytes =
      threads_for(device, problem.element_total() * std::int64_t{sizeof(float)}, 2 * cpu_tuning::picoseconds_per_byte);
  return greater(by_products, by_bytes);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
