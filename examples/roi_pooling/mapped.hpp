// ROI pooling by nested map_fn. The boxes stay on the host, where they choose slices; all else stays on the device. The
// bins of one box are pure, and run as one launch. The gradient writes to an array, so its boxes run as a plain loop.
#pragma once

#include <cstdint>

#include "boxes.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/tensor_array.hpp"

namespace roi::mapped {

using box_view = tw::view<const int, 1>;

struct window {
  tw::range rows;
  tw::range columns;
  bool is_empty;

  window(const box_view& box, int bin, const tw::shape_t<4>& features) {
    const stretch down = bin_stretch(box(top), box(bottom), bin / grid, static_cast<int>(features[2]));
    const stretch across = bin_stretch(box(left), box(right), bin % grid, static_cast<int>(features[3]));
    rows = {down.begin, down.end};
    columns = {across.begin, across.end};
    is_empty = down.begin == down.end || across.begin == across.end;
  }
};

/// [boxes, bins, channels]. With no boxes a plain map_fn knows no extent, so they are spelt out.
template <class T, class Device>
tw::tensor<T, 4, Device> as_grids(const tw::tensor<T, 3, Device>& binned, std::int64_t channels) {
  return tw::permute(tw::reshape(binned, {binned.shape()[0], grid, grid, channels}), {0, 3, 1, 2});
}

template <class Device>
tw::tensor<float, 4, Device> forward(const tw::tensor<float, 4, Device>& features, const tw::tensor<int, 2>& boxes) {
  const auto bins = tw::arange<int>(grid * grid);
  const std::int64_t channels = features.shape()[1];
  const auto pool_box = [&](const box_view& box) {
    const auto pool_bin = [&](auto bin) {
      const window own(box, bin(), features.shape());
      if (own.is_empty) return tw::zeros<float>({channels}, features.device());
      return tw::max(tw::slice(features, box(image), tw::range{}, own.rows, own.columns), {1, 2});
    };
    return tw::map_fn(tw::pure, pool_bin, bins);
  };
  return as_grids(tw::map_fn(tw::pure, pool_box, boxes), channels);
}

template <class Device>
struct gradients {
  tw::tensor<float, 4, Device> features;
  tw::tensor<int, 4, Device> winners;
};

/// `values` is what `forward` gave, and `upstream` its gradient.
template <class Device>
gradients<Device> backward(const tw::tensor<float, 4, Device>& features, const tw::tensor<int, 2>& boxes,
                           const tw::tensor<float, 4, Device>& values, const tw::tensor<float, 4, Device>& upstream) {
  const Device device = features.device();
  const tw::shape_t<4> shape = features.shape();
  const std::int64_t channels = shape[1];
  const auto bins = tw::arange<int>(grid * grid);
  const auto pixels = tw::reshape(tw::arange<int>(shape[2] * shape[3], device), {shape[2], shape[3]});
  const auto by_bin = [&](const auto& grids) {
    return tw::transpose(tw::reshape(grids, {1, 1, channels, grid * grid}));  // [bins, channels, 1, 1]
  };

  tw::tensor_array<float, 3, Device> images(shape[0], {}, device);
  images.unstack(features);
  const auto route_box = [&](const box_view& box, auto maxima, auto amounts) {
    const auto planes = images.read(box(image));
    const auto find_winner = [&](auto bin, auto maximum) {
      const window own(box, bin(), shape);
      if (own.is_empty) return tw::full<int>({channels}, no_winner, device);
      const auto is_maximum = tw::slice(planes, tw::range{}, own.rows, own.columns) == maximum;
      return tw::min(tw::where(is_maximum, tw::slice(pixels, own.rows, own.columns), pixels.size()), {1, 2});
    };
    auto winners = tw::map_fn(tw::pure, find_winner, bins, by_bin(maxima));
    const auto has_won = tw::reshape(winners, {grid * grid, channels, 1, 1}) == pixels;
    images.grad().write(box(image), tw::sum(tw::where(has_won, by_bin(amounts), 0), 0));
    return winners;
  };
  const auto winners = tw::map_fn(route_box, boxes, values, upstream);
  return {images.grad().stack(), as_grids(winners, channels)};
}

}  // namespace roi::mapped
