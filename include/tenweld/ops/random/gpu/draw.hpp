// Fills memory with random values on the GPU. Each thread makes a whole block.
#pragma once

#include "tenweld/ops/elementwise/gpu/elementwise.hpp"
#include "tenweld/ops/random/distributions.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

template <class Term>
using block_vec = vec<sizeof(typename Term::value_type), Term::block_size>;

template <class Term>
__global__ void __launch_bounds__(gpu_tuning::block_threads)
    draw_kernel(Term term, std::int64_t first_block, std::int64_t size, std::byte* out) {
  using T = typename Term::value_type;
  const std::int64_t own = std::int64_t{blockIdx.x} * gpu_tuning::block_threads + threadIdx.x;
  const std::int64_t block = first_block + own;
  using words = lane<std::uint32_t>;
  const auto values =
      term.block_at(words(static_cast<std::uint32_t>(block)), words(static_cast<std::uint32_t>(block >> 32)));
  block_vec<Term> bits;
#pragma unroll
  for (int i = 0; i < Term::block_size; ++i) bits.put(i, to_bits<T>(values.each[i]));
  store_up_to(out + own * block_vec<Term>::bytes, bits, size - own * Term::block_size);
}

}  // namespace gpu_backend

/// A plain draw uses all of each block, where an expression makes one for each value.
template <floating T, class Distribution>
void run_elementwise(const char* op, const gpu& device, loop& nest, const program<drawn<T, Distribution>>& code) {
  using term = drawn<T, Distribution>;
  const std::int64_t start = term::dense_start(nest);
  if (start < 0 || start % term::block_size != 0) {
    return run_elementwise<program<term>>(op, device, nest, code);
  }
  footprint<gpu> used(op, device);
  used.writes_outputs(nest);
  const std::int64_t blocks = divide_up(nest.size(), term::block_size * gpu_tuning::block_threads);
  launch(op, device, &gpu_backend::draw_kernel<term>, {blocks, gpu_tuning::block_threads}, item_at<0>(code.terms),
         start / term::block_size, nest.size(), nest.operands[0].data);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
