// From the text's latent frames to the sound's: coupling layers, run in reverse.
#pragma once

#include <cstddef>
#include <vector>

#include "modules.hpp"

namespace piper {

template <class Device>
struct wavenet {
  std::vector<conv1d<Device>> in_layers, res_skip_layers;

  explicit wavenet(const checkpoint<Device>& own)
      : in_layers(own.template list<conv1d<Device>>("in_layers")),
        res_skip_layers(own.template list<conv1d<Device>>("res_skip_layers")) {}

  signal<Device> operator()(signal<Device> x) const {
    signal<Device> output = tw::zeros<float>(x.shape(), x.device());
    for (std::size_t i = 0; i < in_layers.size(); ++i) {
      const signal<Device> x_in = in_layers[i](x);
      const signal<Device> acts = tw::tanh(first_half(x_in)) * tw::sigmoid(second_half(x_in));
      const signal<Device> res_skip = res_skip_layers.at(i)(acts);
      if (i + 1 < in_layers.size()) {
        x += first_half(res_skip);
        output += second_half(res_skip);
      } else {
        output += res_skip;
      }
    }
    return output;
  }
};

template <class Device>
struct coupling_layer {
  conv1d<Device> pre, post;
  wavenet<Device> enc;

  explicit coupling_layer(const checkpoint<Device>& own) : pre(own / "pre"), post(own / "post"), enc(own / "enc") {}

  [[nodiscard]] signal<Device> reverse(const signal<Device>& x) const {
    return tw::concat(1, first_half(x), second_half(x) - post(enc(pre(first_half(x)))));
  }
};

template <class Device>
struct coupling_block {
  std::vector<coupling_layer<Device>> flows;

  explicit coupling_block(const checkpoint<Device>& own)
      : flows(own.template list<coupling_layer<Device>>("flows", 0, 2)) {}

  [[nodiscard]] signal<Device> reverse(signal<Device> x) const {
    for (auto flow = flows.rbegin(); flow != flows.rend(); ++flow) x = flow->reverse(tw::flip(x, 1));
    return x;
  }
};

}  // namespace piper
