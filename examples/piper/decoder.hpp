// From latent frames to sound: HiFi-GAN's generator.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <vector>

#include "modules.hpp"

namespace piper {

inline constexpr float slope = 0.1F;

/// A voice of high quality has two convolutions in each step, and one of medium quality only the second.
template <class Device, class T>
struct res_block {
  std::vector<conv1d<Device, T>> convs1, convs2;

  explicit res_block(const checkpoint<Device, T>& own)
      : convs1(own.template list<conv1d<Device, T>>("convs1")),
        convs2(own.template list<conv1d<Device, T>>(convs1.empty() ? "convs" : "convs2")) {
    if (convs2.size() < 2) throw std::runtime_error("a residual block of the voice has fewer than two steps");
  }

  /// Lazy, as a convolution is, so that math on the result joins the last one.
  auto operator()(const signal<Device, T>& input) const {
    signal<Device, T> x = step(0, input);
    for (std::size_t i = 1; i + 1 < convs2.size(); ++i) x = tw::eval(step(i, x));
    return step(convs2.size() - 1, x);
  }

 private:
  using view = tw::view<const T, 3, Device>;

  [[nodiscard]] auto step(std::size_t i, const view& x) const {
    const view xt = convs1.empty() ? x : view(tw::eval(convs1.at(i)(tw::leaky_relu(x, slope))));
    return convs2.at(i)(tw::leaky_relu(xt, slope)) + x;
  }
};

template <class Device, class T = float>
struct generator {
  conv1d<Device, T> conv_pre, conv_post;
  std::vector<conv_transpose1d<Device, T>> ups;
  std::vector<res_block<Device, T>> resblocks;

  explicit generator(const checkpoint<Device, T>& own)
      : conv_pre(own / "conv_pre"),
        conv_post(own / "conv_post"),
        ups(own.template list<conv_transpose1d<Device, T>>("ups")),
        resblocks(own.template list<res_block<Device, T>>("resblocks")) {
    if (resblocks.size() < 2 * ups.size()) throw std::runtime_error("a stage of the voice has fewer than two blocks");
  }

  signal<Device, T> operator()(const signal<Device, T>& z) const {
    signal<Device, T> x = conv_pre(z);
    for (std::size_t i = 0; i < ups.size(); ++i) {
      const std::size_t kernels = resblocks.size() / ups.size();
      const auto block = [&](std::size_t j) { return resblocks.at(i * kernels + j)(x); };
      x = ups[i](tw::leaky_relu(x, slope));
      signal<Device, T> xs = block(0);
      for (std::size_t j = 1; j + 1 < kernels; ++j) xs += block(j);
      x = (xs + block(kernels - 1)) / kernels;
    }
    return tw::tanh(conv_post(tw::leaky_relu(x, 0.01F)));
  }
};

}  // namespace piper
