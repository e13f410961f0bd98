// Copies gathered rows on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/elementwise/gathered_rows.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// The row has at least `least_gathered_row_bytes`. A short one does not repay a call.
inline void copy_row(std::byte* to, const std::byte* from, std::int64_t bytes) {
  constexpr std::int64_t piece = cpu_tuning::least_gathered_row_bytes;
  if (bytes > cpu_tuning::longest_inlined_row_bytes) {
    std::memcpy(to, from, static_cast<std::size_t>(bytes));
    return;
  }
  for (std::int64_t done = 0; done < bytes - piece; done += piece) {
    simd::make_opaque(done);  // or the loop becomes that call
    std::memcpy(to + done, from + done, piece);
  }
  std::memcpy(to + bytes - piece, from + bytes - piece, piece);
}

/// Copies the rows [begin, end) at `outer`. Each is looked up and prefetched some rows before its turn.
/// No store can alias a `job` that is passed by value.
template <integer Index>
void copy_run_of_rows(const gathered_rows<Index> job, std::int64_t begin, std::int64_t end, std::int64_t outer) {
  constexpr std::int64_t most_ahead = cpu_tuning::gathered_rows_ahead;
  const std::int64_t fetched = lesser(job.row_bytes, cpu_tuning::prefetch_bytes);
  const std::int64_t ahead = lesser(cpu_tuning::prefetch_bytes / fetched, lesser(most_ahead, end - begin));
  const std::byte* sources[most_ahead];
  const auto source_of = [&](std::int64_t row) -> auto& { return sources[static_cast<std::size_t>(row) % most_ahead]; };
  const auto look_up = [&](std::int64_t row) {
    const std::byte* const source = source_of(row) = job.source(row, outer);
    for (std::int64_t line = 0; line < fetched - 1; line += 64) simd::prefetch(source, line);
    simd::prefetch(source, fetched - 1);
  };
  for (std::int64_t row = begin; row < begin + ahead; ++row) look_up(row);
  for (std::int64_t row = begin; row < end; ++row) {
    copy_row(job.output.at(row, outer), source_of(row), job.row_bytes);
    if (row + ahead < end) look_up(row + ahead);
  }
}

/// Says whether the rows suit it. An index out of range throws.
template <integer Index>
bool copy_rows(const char* /*op*/, const cpu& device, const loop& nest, const gathered_rows<Index>& job) {
  if (!gathers_whole_rows(nest, cpu_tuning::least_gathered_row_bytes)) return false;
  const std::int64_t inner_rows = nest.extents[1];
  parallel_for(device, inner_rows * nest.extents[2], 2 * job.row_bytes * cpu_tuning::picoseconds_per_byte, 1,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t outer = begin / inner_rows; outer * inner_rows < end; ++outer) {
                   const std::int64_t first = outer * inner_rows;
                   copy_run_of_rows(job, greater(begin, first) - first, lesser(end - first, inner_rows), outer);
                 }
               });
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
