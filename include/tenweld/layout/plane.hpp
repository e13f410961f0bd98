#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

/// A two-dimensional block of memory. Strides are in bytes.
struct plane {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;

  [[nodiscard]] std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  [[nodiscard]] plane from(std::int64_t row, std::int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  [[nodiscard]] plane transposed() const { return {data, column_stride, row_stride}; }
};

}  // namespace tenweld::inline v1::detail
