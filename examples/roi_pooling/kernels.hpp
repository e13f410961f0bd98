// ROI pooling as one kernel each way.
#pragma once

#include <cstdint>

#include "boxes.hpp"
#include "tenweld/tensor.hpp"

namespace roi::kernels {

/// A call takes several channels, which share the work of finding the bin and keep more loads in flight.
inline constexpr int channels_per_call = 4;

template <class Device>
struct pool_bin {
  tw::accessor_t<const float, 4, Device> features;
  tw::accessor_t<const int, 2, Device> boxes;
  tw::accessor_t<float, 4, Device> values;
  tw::accessor_t<int, 4, Device> winners;

  TENWELD_HOST_DEVICE void operator()(std::int64_t box, std::int64_t group, std::int64_t i, std::int64_t j) const {
    const auto height = static_cast<int>(features.extent(2));
    const auto width = static_cast<int>(features.extent(3));
    const stretch rows = bin_stretch(boxes(box, top), boxes(box, bottom), static_cast<int>(i), height);
    const stretch columns = bin_stretch(boxes(box, left), boxes(box, right), static_cast<int>(j), width);
    const std::int64_t first = group * channels_per_call;
    const auto channels = static_cast<int>(features.extent(1) - first);

    const float* planes[channels_per_call];
    float best[channels_per_call] = {};
    int winner[channels_per_call];
    for (int c = 0; c < channels_per_call; ++c) {
      planes[c] = &features(boxes(box, image), first + (c < channels ? c : 0), 0, 0);
      winner[c] = no_winner;
    }
    for (int y = rows.begin; y < rows.end; ++y) {
      for (int pixel = y * width + columns.begin; pixel < y * width + columns.end; ++pixel) {
        for (int c = 0; c < channels_per_call; ++c) {
          const float value = planes[c][pixel];
          if (winner[c] != no_winner && value <= best[c]) continue;
          best[c] = value;
          winner[c] = pixel;
        }
      }
    }
    for (int c = 0; c < channels_per_call; ++c) {
      if (c >= channels) continue;
      values(box, first + c, i, j) = best[c];
      winners(box, first + c, i, j) = winner[c];
    }
  }
};

template <class Device>
struct route_gradient {
  tw::accessor_t<const float, 4, Device> upstream;
  tw::accessor_t<const int, 4, Device> winners;
  tw::accessor_t<const int, 2, Device> boxes;
  tw::accessor_t<float, 4, Device> gradient;

  TENWELD_HOST_DEVICE void operator()(std::int64_t box, std::int64_t channel, std::int64_t i, std::int64_t j) const {
    const int winner = winners(box, channel, i, j);
    const float amount = upstream(box, channel, i, j);
    if (winner != no_winner) tw::atomic_add(&gradient(boxes(box, image), channel, 0, 0) + winner, amount);
  }
};

/// `features` is [images, channels, height, width].
template <class Device>
pooled<Device> forward(const tw::tensor<float, 4, Device>& features, const tw::tensor<int, 2, Device>& boxes) {
  const Device device = features.device();
  const tw::shape_t<4> shape{boxes.shape()[0], features.shape()[1], grid, grid};
  pooled<Device> result{tw::empty<float>(shape, device), tw::empty<int>(shape, device)};
  const pool_bin<Device> kernel{tw::accessor(features), tw::accessor(boxes), tw::accessor(result.values),
                                tw::accessor(result.winners)};
  tw::for_each_index({shape[0], (shape[1] + channels_per_call - 1) / channels_per_call, grid, grid}, kernel, device);
  return result;
}

/// The gradient of the features, whose shape is `shape`.
template <class Device>
tw::tensor<float, 4, Device> backward(const tw::tensor<float, 4, Device>& upstream,
                                      const tw::tensor<int, 4, Device>& winners,
                                      const tw::tensor<int, 2, Device>& boxes, const tw::shape_t<4>& shape) {
  auto gradient = tw::zeros<float>(shape, upstream.device());
  const route_gradient<Device> kernel{tw::accessor(upstream), tw::accessor(winners), tw::accessor(boxes),
                                      tw::accessor(gradient)};
  tw::for_each_index(upstream.shape(), kernel, upstream.device());
  return gradient;
}

}  // namespace roi::kernels
