// How long each phoneme lasts: a normalising flow from noise, run in reverse.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "modules.hpp"
#include "tenweld/axes.hpp"

namespace piper {

/// Dilated and depthwise separable.
template <class Device>
struct dds_conv {
  std::vector<conv1d<Device>> convs_sep, convs_1x1;
  std::vector<layer_norm<Device>> norms_1, norms_2;

  explicit dds_conv(const checkpoint<Device>& own)
      : convs_sep(own.template list<conv1d<Device>>("convs_sep")),
        convs_1x1(own.template list<conv1d<Device>>("convs_1x1")),
        norms_1(own.template list<layer_norm<Device>>("norms_1")),
        norms_2(own.template list<layer_norm<Device>>("norms_2")) {}

  signal<Device> operator()(signal<Device> x) const {
    for (std::size_t i = 0; i < convs_sep.size(); ++i) {
      const signal<Device> y = tw::gelu(norms_1.at(i)(convs_sep[i](x)));
      x += tw::gelu(norms_2.at(i)(convs_1x1.at(i)(y)));
    }
    return x;
  }
};

/// Inverts a rational quadratic spline (Durkan and others, "Neural Spline Flows"), which is the identity past its
/// bounds. The bins lie along the channels, and there is a derivative between each two.
template <class Device>
signal<Device> inverse_spline(const signal<Device>& y, const signal<Device>& widths, const signal<Device>& heights,
                              const signal<Device>& derivatives) {
  constexpr float bound = 5;
  constexpr float least = 1e-3F;
  const std::int64_t bins = widths.shape()[1];
  const auto knots_of = [&](const signal<Device>& logits) -> signal<Device> {
    const signal<Device> shares = least + (1 - least * static_cast<float>(bins)) * tw::softmax(logits, 1);
    const auto inner = 2 * bound * channels(tw::cumsum(shares, 1), 0, bins - 1) - bound;
    return tw::pad(tw::pad(inner, 1, 1, 0, tw::fill{-bound}), 1, 0, 1, tw::fill{bound});
  };
  const signal<Device> xs = knots_of(widths);
  const signal<Device> ys = knots_of(heights);
  const signal<Device> slopes = tw::pad(least + tw::softplus(derivatives), 1, 1, 1, tw::fill{1});

  const auto bin = tw::expand_dims(tw::count_nonzero(y >= channels(ys, 1, bins), 1), 1);
  const auto at = [&](const signal<Device>& knots, int side) -> signal<Device> {
    return tw::take_along_axis(knots, bin + side, 1);
  };
  const signal<Device> width = at(xs, 1) - at(xs, 0);
  const signal<Device> height = at(ys, 1) - at(ys, 0);
  const signal<Device> rise = y - at(ys, 0);
  const signal<Device> bend = rise * (at(slopes, 0) + at(slopes, 1) - 2 * height / width);
  const signal<Device> b = height * at(slopes, 0) - bend;
  const auto a = height * height / width - b;
  const auto c = -height / width * rise;
  const auto root = 2 * c / (-b - tw::sqrt(b * b - 4 * a * c));
  return tw::where(tw::abs(y) <= bound, root * width + at(xs, 0), y);
}

template <class Device>
struct conv_flow {
  conv1d<Device> pre, proj;
  dds_conv<Device> convs;

  explicit conv_flow(const checkpoint<Device>& own) : pre(own / "pre"), proj(own / "proj"), convs(own / "convs") {}

  [[nodiscard]] signal<Device> reverse(const signal<Device>& z, const signal<Device>& condition) const {
    const signal<Device> h = proj(convs(pre(first_half(z)) + condition));
    const std::int64_t bins = (h.shape()[1] + 1) / 3;
    const float scale = std::sqrt(static_cast<float>(condition.shape()[1]));
    return tw::concat(1, first_half(z),
                      inverse_spline<Device>(second_half(z), channels(h, 0, bins) / scale,
                                             channels(h, bins, 2 * bins) / scale, channels(h, 2 * bins, 3 * bins - 1)));
  }
};

template <class Device>
struct duration_predictor {
  conv1d<Device> pre, proj;
  dds_conv<Device> convs;
  tw::tensor<float, 2, Device> m, logs;
  std::vector<conv_flow<Device>> flows;  ///< but for the first, which inference skips

  explicit duration_predictor(const checkpoint<Device>& own)
      : pre(own / "pre"),
        proj(own / "proj"),
        convs(own / "convs"),
        m(own.template load<2>("flows.0.m")),
        logs(own.template load<2>("flows.0.logs")),
        flows(own.template list<conv_flow<Device>>("flows", 3, 2)) {}

  /// The logarithm of each phoneme's frames, from noise `z` of two channels.
  signal<Device> operator()(const signal<Device>& x, signal<Device> z) const {
    const signal<Device> condition = proj(convs(pre(x)));
    for (auto flow = flows.rbegin(); flow != flows.rend(); ++flow) z = flow->reverse(tw::flip(z, 1), condition);
    return first_half((tw::flip(z, 1) - m) * tw::exp(-logs));
  }
};

}  // namespace piper
