// Fetches boxes of memory a few cache lines at a time, from inside the kernel. The copies before and after the kernel
// have no arithmetic to hide a cache miss behind.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/gemm/cpu/box.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

TENWELD_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

class prefetcher {
 public:
  void clear() {
    count_ = 0;
    lines_ = 0;
  }

  /// `x` has gemm_rank axes. It is left out if its elements lie far apart, or if there are enough boxes.
  void add(operand x, const box& positions, interval channels) {
    if (count_ == most_regions) return;
    const shape_t<gemm_rank> shape = cut_to(x, positions, channels);
    loop nest(shape, &x, 1, 0);
    for (int axis = 0; axis < gemm_rank; ++axis) {
      if (x.strides[axis] == 0) nest.extents[axis] = 1;
    }
    follow_memory_order(nest, x);
    merge_axes(nest);
    if (nest.size() == 0 || x.strides[0] > line_bytes || nest.size() * x.strides[0] < 16 * line_bytes) return;
    region& added = regions_[count_++];
    added.first = reinterpret_cast<std::uintptr_t>(x.data);
    added.row_bytes = nest.extents[0] * x.strides[0];
    for (int i = 0; i < position_axes; ++i) {
      added.extents[i] = nest.extents[i + 1];
      added.strides[i] = x.strides[i + 1];
    }
    const bool whole_lines = (added.first | static_cast<std::uintptr_t>(x.strides[1])) % line_bytes == 0;
    lines_ += product(added.extents) * (divide_up(added.row_bytes, line_bytes) + (whole_lines ? 0 : 1));
  }

  /// Spreads the boxes over this many calls of `take_turn`.
  void start(std::int64_t turns) {
    pace_ = divide_up(lines_, greater<std::int64_t>(turns, 1));
    current_ = 0;
    index_ = {};
    if (count_ != 0) enter_row(regions_[0].first);
  }

  TENWELD_INLINE void take_turn() {
    std::uintptr_t at = at_;
    for (std::int64_t left = pace_; left > 0; --left, at += line_bytes) {
      if (at >= end_) [[unlikely]] {
        if (!enter_next_row()) return;
        at = at_;
      }
      prefetch(at);
    }
    at_ = at;
  }

 private:
  static constexpr int most_regions = 4;

  struct region {
    std::uintptr_t first;
    std::int64_t row_bytes;
    counts extents;
    counts strides;
  };

  TENWELD_INLINE void enter_row(std::uintptr_t first) {
    row_ = first;
    at_ = first / line_bytes * line_bytes;
    end_ = first + static_cast<std::uintptr_t>(regions_[current_].row_bytes);
  }

  TENWELD_INLINE bool enter_next_row() {
    const region& own = regions_[current_];
    std::uintptr_t row = row_;
    for (int i = 0; i < position_axes; ++i) {
      if (++index_[i] < own.extents[i]) {
        enter_row(row + static_cast<std::uintptr_t>(own.strides[i]));
        return true;
      }
      row -= static_cast<std::uintptr_t>((own.extents[i] - 1) * own.strides[i]);
      index_[i] = 0;
    }
    if (++current_ == count_) {
      pace_ = 0;
      return false;
    }
    enter_row(regions_[current_].first);
    return true;
  }

  std::int64_t pace_ = 0;  // lines a turn
  std::uintptr_t at_ = 0;
  std::uintptr_t end_ = 0;
  std::uintptr_t row_ = 0;
  counts index_{};
  std::int64_t lines_ = 0;
  int current_ = 0;
  int count_ = 0;
  region regions_[most_regions] = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
