// Runs a line kernel on rows of any length.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Whether so many steps touch too little memory to gain from prefetching.
inline bool fits_cache(std::int64_t steps, const compiled_program& kernel) {
  return steps <= cpu_tuning::cached_bytes && steps * kernel.bytes <= cpu_tuning::cached_bytes;
}

/// Whether the kernel can take a row by itself. Steps may repeat unless an output is also an input.
inline bool takes_whole(std::int64_t columns, std::int64_t lanes, bool may_repeat_steps) {
  return (columns & (lanes - 1)) == 0 || (columns > lanes && may_repeat_steps);
}

/// Runs what is left of each row, which is less than a pack, as one row. Its spare lanes repeat a real element, so a
/// caller's functor sees no stray value. There are at most `max_operands` rows of all operands together.
inline void run_tails(const compiled_program& kernel, const plane* planes, std::int64_t rows, std::int64_t first_column,
                      std::int64_t columns) {
  const std::int64_t count = rows * columns;
  const std::int64_t spare = -count & (kernel.lanes - 1);
  alignas(pack_bytes) std::byte memory[max_operands * pack_bytes];
  plane packed[max_operands];
  for (int k = 0; k < kernel.operand_count; ++k) {
    const std::int64_t size = kernel.sizes[k];
    packed[k] = {memory + k * rows * pack_bytes, columns * size, size};
    if (k < kernel.output_count) continue;
    const copy_plane_function copy = kernel.copiers[k];
    copy(packed[k], planes[k].from(0, first_column), rows, columns);
    if (spare != 0) copy(packed[k].from(0, count), {packed[k].data, 0, 0}, 1, spare);
  }
  kernel.run(kernel.program, packed, 1, count + spare, nullptr);
  for (int k = 0; k < kernel.output_count; ++k) {
    kernel.copiers[k](planes[k].from(0, first_column), packed[k], rows, columns);
  }
}

/// A few rows at a time, so that their tails are still in the cache.
inline void run_rows_and_tails(const compiled_program& kernel, plane* planes, std::int64_t rows, std::int64_t columns,
                               const far_memory* hints) {
  const std::int64_t tail = columns & (kernel.lanes - 1);
  const std::int64_t batch =
      rows == 1 ? 1 : lesser<std::int64_t>(cpu_tuning::tail_batch / columns + 1, max_operands / kernel.operand_count);
  for (; rows > 0; rows -= batch) {
    if (columns > tail) kernel.run(kernel.program, planes, lesser(rows, batch), columns - tail, hints);
    run_tails(kernel, planes, lesser(rows, batch), columns - tail, tail);
    for (int k = 0; rows > batch && k < kernel.operand_count; ++k) planes[k] = planes[k].from(batch, 0);
  }
}

/// For rows of at least two packs whose steps may repeat. After a first pack, no store straddles two cache lines.
inline void run_rows_aligned(const compiled_program& kernel, const plane* planes, std::int64_t rows,
                             std::int64_t columns, const far_memory* hints) {
  const int shift = __builtin_ctzll(static_cast<std::uint64_t>(kernel.sizes[0]));
  for (std::int64_t row = 0; row < rows; ++row) {
    plane own[max_operands];
    for (int k = 0; k < kernel.operand_count; ++k) own[k] = planes[k].from(row, 0);
    const std::int64_t head = -(reinterpret_cast<std::intptr_t>(own[0].data) >> shift) & (kernel.lanes - 1);
    if (head != 0) {
      kernel.run(kernel.program, own, 1, kernel.lanes, nullptr);
      for (int k = 0; k < kernel.operand_count; ++k) own[k].data = own[k].at(0, head);
    }
    const std::int64_t tail = hints != nullptr && hints->streams ? (columns - head) & (kernel.lanes - 1) : 0;
    kernel.run(kernel.program, own, 1, columns - head - tail, hints);
    if (tail != 0) {
      for (int k = 0; k < kernel.operand_count; ++k) own[k] = planes[k].from(row, columns - kernel.lanes);
      kernel.run(kernel.program, own, 1, kernel.lanes, nullptr);
    }
  }
}

/// A cache line that is only partly streamed is very slow, so rows must have whole lines or be very long.
inline bool suits_streaming(const plane& out, std::int64_t rows, std::int64_t columns) {
  const std::int64_t row_bytes = columns * out.column_stride;
  const std::int64_t starts = reinterpret_cast<std::intptr_t>(out.data) | (rows > 1 ? out.row_stride : 0);
  return row_bytes >= cpu_tuning::long_streamed_row_bytes ? (starts & (out.column_stride - 1)) == 0
                                                          : (starts | row_bytes) % pack_bytes == 0;
}
static_assert(cpu_tuning::long_streamed_row_bytes >= cpu_tuning::aligned_row_packs * pack_bytes,
              "a long row is streamed from its first aligned pack");

/// Takes what the kernel does, but rows of any length. It may change `planes`.
[[gnu::noinline]] inline void run_rows(const compiled_program& kernel, plane* planes, std::int64_t rows,
                                       std::int64_t columns, bool may_repeat_steps, far_memory* hints) {
  if (hints != nullptr) hints->streams = hints->may_stream && suits_streaming(planes[0], rows, columns);
  if (may_repeat_steps && columns >= cpu_tuning::aligned_row_packs * kernel.lanes) {
    run_rows_aligned(kernel, planes, rows, columns, hints);
  } else if (takes_whole(columns, kernel.lanes, may_repeat_steps)) {
    kernel.run(kernel.program, planes, rows, columns, hints);
  } else {
    run_rows_and_tails(kernel, planes, rows, columns, hints);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
