// Non-maximum suppression, once the boxes' order is known.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class Real>
struct nms_problem {
  const Real* corners;         ///< [count, 4]
  const std::int64_t* labels;  ///< null if all are equal
  const std::int64_t* order;   ///< by falling score
  std::int64_t count;
  Real threshold;
};

/// Takes the indices of the boxes that are kept, and drops those that do not fit.
struct kept_indices {
  std::byte* first;
  std::int64_t capacity;
  std::int64_t stride;  ///< in bytes
  bool is_narrow;       ///< int32, and not int64
  std::int64_t* total;

  TENWELD_GENERIC void put(std::int64_t place, std::int64_t index) const {
    if (place >= capacity) return;
    if (is_narrow) {
      *reinterpret_cast<std::int32_t*>(first + place * stride) = static_cast<std::int32_t>(index);
    } else {
      *reinterpret_cast<std::int64_t*>(first + place * stride) = index;
    }
  }
};

/// `X` is a pack or a lane.
template <class X>
struct box {
  X left;
  X top;
  X right;
  X bottom;

  [[nodiscard]] TENWELD_GENERIC X area() const { return (right - left) * (bottom - top); }
};

/// Whether the intersection over the union is over the threshold. It rounds as torchvision's does.
template <class X>
TENWELD_GENERIC auto overlaps(const box<X>& a, const box<X>& b, typename X::element threshold) {
  using Real = typename X::element;
  const X width = select(a.right < b.right, a.right, b.right) - select(a.left > b.left, a.left, b.left);
  const X height = select(a.bottom < b.bottom, a.bottom, b.bottom) - select(a.top > b.top, a.top, b.top);
  auto meets = (width > Real{0}) & (height > Real{0});
  if (threshold >= 0 && !any_lane(meets)) return meets;  // as for most pairs
  const X intersection = select(meets, width * height, X(Real{0}));
  return intersection / (a.area() + b.area() - intersection) > threshold;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
