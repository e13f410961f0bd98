// ROI max pooling, as in Fast R-CNN: each box is cut into a grid of bins, and each bin gives its greatest value.
//
// Of tied maxima the first in row-major order wins, and it alone gets the gradient. A bin that lies outside the image
// gives 0 and takes no gradient. In a box that is smaller than the grid, neighbouring bins share pixels.
#pragma once

#include "tenweld/tensor.hpp"

namespace roi {

namespace tw = tenweld;

inline constexpr int grid = 7;
inline constexpr int no_winner = -1;

// The columns of an int tensor [boxes, 5]. The corners are pixels of the box.
inline constexpr int image = 0;
inline constexpr int left = 1;
inline constexpr int top = 2;
inline constexpr int right = 3;
inline constexpr int bottom = 4;

/// Pixels [begin, end) along one axis.
struct stretch {
  int begin;
  int end;
};

/// Bin `bin` of a box that covers pixels `first` to `last`, cut to an image of `extent` pixels.
TENWELD_HOST_DEVICE inline stretch bin_stretch(int first, int last, int bin, int extent) {
  const int length = last < first ? 1 : last - first + 1;
  const auto inside = [extent](int pixel) { return pixel < 0 ? 0 : pixel > extent ? extent : pixel; };
  return {inside(first + bin * length / grid), inside(first + ((bin + 1) * length + grid - 1) / grid)};
}

/// Both are [boxes, channels, grid, grid]. A winner is `y * width + x`.
template <class Device>
struct pooled {
  tw::tensor<float, 4, Device> values;
  tw::tensor<int, 4, Device> winners;
};

}  // namespace roi
