// The commonest assignment, which needs no planning: one line through contiguous operands that lie apart.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/plane.hpp"
#include "tenweld/layout/shapes.hpp"

namespace tenweld::inline v1::detail {

/// An output and its inputs, each as a plane of one row. It is small enough to inline, where its loops unroll.
template <int Rank>
class dense_line {
 public:
  /// Lists the operands in `planes`.
  dense_line(plane* planes, void* out, std::int64_t element_size, const shape_t<Rank>& shape) : next_(planes + 1) {
    for (std::size_t axis = Rank; axis-- > 0; size_ *= shape[axis]) row_major_[axis] = shape[axis] == 1 ? 0 : size_;
    out_ = {place_of(out), place_of(out) + size_ * element_size};
    *planes = {static_cast<std::byte*>(out), 0, element_size};
  }

  /// Takes an input that is the output, or lies apart from it and is row-major in its shape or is one element.
  /// Returns false for any other. `strides` are 0 along the axes that it is broadcast over.
  [[gnu::always_inline]] bool add_input(const void* data, std::int64_t element_size, int_list strides) {
    bool dense = true;
    bool repeated = true;
    for (int back = 1; back <= Rank; ++back) {
      const std::int64_t stride = back <= strides.size() ? strides[strides.size() - back] : 0;
      dense = dense && stride == row_major_.end()[-back];
      repeated = repeated && stride == 0;
    }
    if (!dense && !repeated) return false;
    const std::int64_t begin = place_of(data);
    const std::int64_t end = begin + (dense ? size_ : 1) * element_size;
    if (begin < out_.end && out_.begin < end) {
      if (!dense || begin != out_.begin || end != out_.end) return false;
      reads_output_ = true;
    }
    // Inputs share the type of outputs, and are never written.
    *next_++ = {static_cast<std::byte*>(const_cast<void*>(data)), 0, dense ? element_size : 0};
    return true;
  }

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] bool reads_output() const { return reads_output_; }

 private:
  plane* next_;
  shape_t<Rank> row_major_;
  std::int64_t size_ = 1;
  byte_span out_;
  bool reads_output_ = false;
};

/// The merged loop of a line's `count` operands. It fills `table`.
[[gnu::noinline]] inline loop loop_along(std::int64_t size, const plane* planes, const std::int64_t* element_sizes,
                                         int count, operand* table) {
  for (int k = 0; k < count; ++k) {
    const std::int64_t step = planes[k].column_stride != 0 ? 1 : 0;
    table[k].set(planes[k].data, static_cast<std::size_t>(element_sizes[k]), {&size, 1}, {&step, 1});
  }
  return {{&size, 1}, table, count, 1};
}

}  // namespace tenweld::inline v1::detail
