// One rank's part of a backward pass through a transposed convolution. Nothing here knows of MPI.
#pragma once

#include <cstdint>

#include "tenweld/conv.hpp"
#include "tenweld/where.hpp"

namespace sharded {

namespace tw = tenweld;

inline constexpr std::int64_t batch = 7;  // odd, so that two ranks get unequal shares
inline constexpr tw::shape_t<4> weight_shape{8, 4, 4, 4};
inline constexpr float clip = 0.875F;

inline tw::conv_options<2> layer() { return {.stride = 2, .padding = 1}; }

/// What a rank will compute. Describing it touches no device, so it can come before the choice of one.
struct work {
  std::int64_t first_sample;
  tw::shape_t<4> x_shape;
  tw::shape_t<4> dy_shape;
};

inline work describe(int rank, int ranks) {
  const std::int64_t first = batch * rank / ranks;
  const tw::shape_t<4> x_shape{batch * (rank + 1) / ranks - first, weight_shape[0], 16, 16};
  return {first, x_shape, tw::conv_transpose_shape(x_shape, weight_shape, layer())};
}

/// Stands in for a data loader: a value depends only on its place in the whole batch. Values are eighths from -1 to 1,
/// so their sums are exact in any order.
struct sample_values {
  std::int64_t first_sample;

  TENWELD_HOST_DEVICE float operator()(std::int64_t n, std::int64_t c, std::int64_t y, std::int64_t x) const {
    const auto place = static_cast<std::uint32_t>((((first_sample + n) * 64 + c) * 64 + y) * 64 + x);
    return static_cast<float>((place * 2654435761U >> 16) % 17) / 8 - 1;
  }
};

struct results {
  tw::tensor<std::int64_t, 2> clipped;  ///< [count, 4] coordinates in the whole batch
  tw::tensor<float, 4> weight_gradient;
};

/// Clips the incoming gradient, and says where it did.
template <class Device>
results compute(const work& share, const Device& device) {
  const auto x = tw::generate<float>(share.x_shape, sample_values{share.first_sample}, device);
  const auto dy = tw::generate<float>(share.dy_shape, sample_values{batch + share.first_sample}, device);
  auto clipped = tw::where(tw::abs(dy) > clip);
  tw::slice(clipped, tw::range{}, 0) += share.first_sample;
  const auto gradient = tw::conv_transpose_grad_weight(x, tw::clamp(dy, -clip, clip), weight_shape, layer());
  return {tw::to(clipped, tw::cpu{}), tw::to(gradient, tw::cpu{})};
}

}  // namespace sharded
