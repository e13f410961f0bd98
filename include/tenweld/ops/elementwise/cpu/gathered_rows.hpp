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

/// Says whether the rows suit it.
template <integer Index>
bool copy_rows(const char* /*op*/, const cpu& device, const loop& nest, const gathered_rows<Index>& job) {
  if (!gathers_whole_rows(nest, cpu_tuning::least_gathered_row_bytes)) return false;
  const std::int64_t inner_rows = nest.extents[1];
  const std::int64_t fetched = lesser(job.row_bytes, cpu_tuning::prefetch_bytes);
  const std::int64_t ahead = lesser(cpu_tuning::prefetch_bytes / fetched, cpu_tuning::prefetch_columns);
  parallel_for(
      device, inner_rows * nest.extents[2], 2 * job.row_bytes * cpu_tuning::picoseconds_per_byte, 1,
      [&](std::int64_t begin, std::int64_t end) {
        std::int64_t inner = begin % inner_rows;
        for (std::int64_t outer = begin / inner_rows; begin < end; ++begin) {
          if (const std::byte* later = inner + ahead < inner_rows ? job.source(inner + ahead, outer) : nullptr) {
            for (std::int64_t line = 0; line < fetched; line += 64) simd::prefetch(later, line);
          }
          std::memcpy(job.output.at(inner, outer), job.source(inner, outer), static_cast<std::size_t>(job.row_bytes));
          if (++inner == inner_rows) {
            inner = 0;
            ++outer;
          }
        }
      });
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
