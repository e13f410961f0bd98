// How the layers walk the rows of their results on the CPU.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/simd/full_pack.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Some columns of some rows.
struct row_segment {
  std::int64_t first_column;
  std::int64_t columns;
  std::int64_t first_row;
  std::int64_t end_row;
};

/// Calls `body(row_segment)` on blocks that cover the rows, from as many threads as that repays.
template <class Body>
void for_each_segment(const cpu& device, std::int64_t rows, std::int64_t length, std::int64_t most_columns,
                      std::int64_t picoseconds_per_column, const Body& body) {
  const std::int64_t columns = evened(length, greater<std::int64_t>(most_columns, 1));
  parallel_for(device, divide_up(length, columns) * rows, columns * picoseconds_per_column, 1,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t k = begin / rows; k * rows < end; ++k) {
                   body(row_segment{k * columns, lesser(columns, length - k * columns),
                                    greater<std::int64_t>(begin - k * rows, 0), lesser(end - k * rows, rows)});
                 }
               });
}

/// Counts the rows of a `spatial_plan`'s result without dividing.
class row_counter {
 public:
  std::int64_t outer;
  std::int64_t depth;
  std::int64_t height;

  template <class Plan>
  row_counter(const Plan& plan, std::int64_t row) : depths_(plan.axes[0].extent), heights_(plan.axes[1].extent) {
    outer = row / heights_ / depths_;
    depth = row / heights_ % depths_;
    height = row % heights_;
  }

  void advance() {
    if (++height != heights_) return;
    height = 0;
    if (++depth != depths_) return;
    depth = 0;
    ++outer;
  }

 private:
  std::int64_t depths_;
  std::int64_t heights_;
};

/// The widest vectors that lines of `bytes` fill, or the narrowest.
inline int vector_bytes_within(std::int64_t bytes) {
  int widest = simd::vector_bytes();
  while (widest > simd::baseline::bytes && widest > bytes) widest /= 2;
  return widest;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
