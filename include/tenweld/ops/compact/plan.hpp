// What a compaction writes for each true step of its loop, and where.
//
// The loop's first operand is a dense placeholder for the condition, which is never stored; its inputs follow. The
// steps form rows of equal length, each compacted by itself. Most ops have one row.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

/// Room for `capacity` results in each row; further ones are dropped. Strides are in bytes.
struct compaction_output {
  std::byte* data = nullptr;
  std::int64_t capacity = 0;
  std::int64_t stride = 0;
  std::int64_t row_stride = 0;

  [[nodiscard]] TENWELD_HOST_DEVICE std::byte* at(std::int64_t row, std::int64_t result) const {
    return data + row * row_stride + result * stride;
  }
};

/// Writes a step's place in its row, as coordinates in `extents`. Flat indices are the case of rank 1.
struct coordinate_sink {
  compaction_output out;
  std::int64_t axis_stride = 0;  ///< bytes between the coordinates of one result
  bool narrow = false;           ///< int32, not int64
  int rank = 0;
  std::int64_t extents[max_rank] = {};
};

/// Writes the element of the loop's last operand, as bits of type Word.
template <class Word>
struct value_sink {
  compaction_output out;
};

/// Where each row's total goes. The stride counts elements.
struct compaction_counts {
  std::int64_t* data = nullptr;
  std::int64_t stride = 0;
};

}  // namespace tenweld::inline v1::detail
