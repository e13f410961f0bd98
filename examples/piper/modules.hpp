// The small modules that the model is made of. Activations are [1, channels, time], as in PyTorch.
#pragma once

#include <cstdint>

#include "checkpoint.hpp"
#include "tenweld/conv.hpp"
#include "tenweld/nn.hpp"

namespace piper {

template <class Device, class T = float>
using signal = tw::tensor<T, 3, Device>;

/// `x[:, begin:end]`
auto channels(const auto& x, std::int64_t begin, std::int64_t end) {
  return tw::slice(x, tw::range{}, tw::range{begin, end});
}
auto first_half(const auto& x) { return channels(x, 0, x.shape()[1] / 2); }
auto second_half(const auto& x) { return channels(x, x.shape()[1] / 2, x.shape()[1]); }

template <class Device, class T = float, bool Transposed = false>
struct conv1d {
  tw::conv_options<1> options;
  tw::packed_weights<T, 1, Device> weight;
  tw::tensor<T, 2, Device> bias;

  explicit conv1d(const checkpoint<Device, T>& own)
      : options(own.conv_options()),
        weight(tw::pack_weights(own.template load<3>("weight"), options)),
        bias(own.per_channel("bias")) {}

  auto operator()(const auto& x) const {
    if constexpr (Transposed) {
      return tw::conv_transpose(x, weight, options) + bias;
    } else {
      return tw::conv(x, weight, options) + bias;
    }
  }
};

template <class Device, class T = float>
using conv_transpose1d = conv1d<Device, T, true>;

template <class Device>
struct layer_norm {
  tw::tensor<float, 2, Device> gamma;
  tw::tensor<float, 2, Device> beta;

  explicit layer_norm(const checkpoint<Device>& own) : gamma(own.per_channel("gamma")), beta(own.per_channel("beta")) {}

  auto operator()(const signal<Device>& x) const { return tw::layer_norm(x, 1, 1e-5) * gamma + beta; }
};

}  // namespace piper
