// From latent frames to sound: HiFi-GAN's generator.
#pragma once

#include <cstddef>
#include <vector>

#include "modules.hpp"

namespace piper {

inline constexpr float slope = 0.1F;

/// A voice of medium quality has `convs`, and one of high quality the other two.
template <class Device>
struct res_block {
  std::vector<conv1d<Device>> convs, convs1, convs2;

  explicit res_block(const checkpoint<Device>& own)
      : convs(own.template list<conv1d<Device>>("convs")),
        convs1(own.template list<conv1d<Device>>("convs1")),
        convs2(own.template list<conv1d<Device>>("convs2")) {}

  signal<Device> operator()(const signal<Device>& input) const {
    signal<Device> x = step(0, input);
    for (std::size_t i = 1; i < convs.size() + convs1.size(); ++i) x = step(i, x);
    return x;
  }

 private:
  [[nodiscard]] signal<Device> step(std::size_t i, const signal<Device>& x) const {
    if (!convs.empty()) return convs[i](tw::leaky_relu(x, slope)) + x;
    const signal<Device> xt = convs1.at(i)(tw::leaky_relu(x, slope));
    return convs2.at(i)(tw::leaky_relu(xt, slope)) + x;
  }
};

template <class Device>
struct generator {
  conv1d<Device> conv_pre, conv_post;
  std::vector<conv_transpose1d<Device>> ups;
  std::vector<res_block<Device>> resblocks;

  explicit generator(const checkpoint<Device>& own)
      : conv_pre(own / "conv_pre"),
        conv_post(own / "conv_post"),
        ups(own.template list<conv_transpose1d<Device>>("ups")),
        resblocks(own.template list<res_block<Device>>("resblocks")) {}

  signal<Device> operator()(const signal<Device>& z) const {
    signal<Device> x = conv_pre(z);
    for (std::size_t i = 0; i < ups.size(); ++i) {
      const std::size_t kernels = resblocks.size() / ups.size();
      x = ups[i](tw::leaky_relu(x, slope));
      signal<Device> xs = resblocks.at(i * kernels)(x);
      for (std::size_t j = 1; j < kernels; ++j) xs += resblocks[i * kernels + j](x);
      x = xs / kernels;
    }
    return tw::tanh(conv_post(tw::leaky_relu(x, 0.01F)));
  }
};

}  // namespace piper
