// Fills memory with random values on the CPU. Each lane makes a whole block.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/backend/cpu/simd/full_pack.hpp"
#include "tenweld/ops/elementwise/cpu/elementwise.hpp"
#include "tenweld/ops/random/distributions.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

template <class Term>
struct block_drawer {
  using T = typename Term::value_type;
  static constexpr std::int64_t blocks = 128;
  using signature = void(Term, std::int64_t, T*);

  /// Writes a row for each place in a block, of the `blocks` from `first`, which is a multiple of that.
  template <class Isa>
  TENWELD_INLINE static void run(Term term, std::int64_t first, T* rows) {
    using L = simd::lanes<Isa, Isa::bytes / static_cast<int>(sizeof(compute_t<T>))>;
    using words = simd::pack<std::uint32_t, L>;
    words low = simd::counting_pack<words>() + static_cast<std::uint32_t>(first);
    for (std::int64_t i = 0; i < blocks; i += L::count, low = low + std::uint32_t{L::count}) {
      const auto values = term.block_at(low, words(static_cast<std::uint32_t>(first >> 32)));
      for (int k = 0; k < Term::block_size; ++k) simd::as_elements<T, L>(values.each[k]).store(rows + k * blocks + i);
    }
  }
};

}  // namespace host

/// A plain draw uses all of each block, where an expression makes one for each value.
template <floating T, class Distribution>
void run_elementwise(const char* op, const cpu& device, loop& nest, const program<drawn<T, Distribution>>& code) {
  using term = drawn<T, Distribution>;
  using drawer = host::block_drawer<term>;
  constexpr std::int64_t size = sizeof(T);
  constexpr std::int64_t batch = drawer::blocks * term::block_size;
  const std::int64_t start = term::dense_start(nest);
  if (start < 0 || start % term::block_size != 0 || nest.size() < batch / 4) {
    return run_elementwise<program<term>>(op, device, nest, code);
  }
  constexpr std::int64_t picoseconds = 1000;
  parallel_for(device, nest.size(), picoseconds, batch, [&](std::int64_t begin, std::int64_t end) {
    T rows[batch];
    while (begin < end) {
      const std::int64_t skipped = (start + begin) % batch;
      const std::int64_t count = lesser(batch - skipped, end - begin);
      simd::dispatch<drawer>()(item_at<0>(code.terms), (start + begin - skipped) / term::block_size, rows);
      const plane to{nest.operands[0].data + begin * size, term::block_size * size, size};
      const plane from{reinterpret_cast<std::byte*>(rows + skipped / term::block_size), size, drawer::blocks * size};
      const std::int64_t whole = count / term::block_size;
      host::copier_of<T>(to, from, whole, term::block_size);
      host::copier_of<T>(to.from(whole, 0), from.from(whole, 0), 1, count % term::block_size);
      begin += count;
    }
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
