// ResNet-18 for inference (He and others, "Deep Residual Learning for Image Recognition"), from a safetensors file with
// torchvision's names.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tenweld/conv.hpp"
#include "tenweld/interop/safetensors.hpp"
#include "tenweld/matmul.hpp"
#include "tenweld/nn.hpp"

namespace bench {

namespace tw = tenweld;

template <class Device, class T>
class resnet18 {
 public:
  using images = tw::tensor<T, 4, Device>;

  resnet18(const tw::safetensors_file& file, const Device& device, tw::gemm_precision precision, tw::conv_layout layout)
      : source_{file, device, precision, layout},
        stem_(source_, "conv1", "bn1", 2),
        fc_weight_(source_.to_device(file.load<float, 2>("fc.weight"))),
        fc_bias_(source_.to_device(file.load<float, 1>("fc.bias"))) {
    for (int layer = 1; layer <= 4; ++layer) {
      blocks_.emplace_back(source_, "layer" + std::to_string(layer) + ".0.", layer == 1 ? 1 : 2);
      blocks_.emplace_back(source_, "layer" + std::to_string(layer) + ".1.", 1);
    }
  }

  tw::tensor<T, 2, Device> operator()(const images& input) const {
    images x = tw::max_pool(tw::relu(stem_(input)), {.size = 3, .stride = 2, .padding = 1, .layout = source_.layout});
    for (const basic_block& block : blocks_) x = block(x);
    const int rows = source_.layout == tw::channels_first ? 2 : 1;
    return tw::matmul(tw::mean(x, {rows, rows + 1}), tw::transpose(fc_weight_), source_.precision) + fc_bias_;
  }

 private:
  struct source {
    tw::safetensors_file file;
    Device device;
    tw::gemm_precision precision;
    tw::conv_layout layout;

    [[nodiscard]] auto to_device(const auto& values) const { return tw::to(tw::eval(tw::cast<T>(values)), device); }
  };

  /// A convolution with the batch norm after it folded into its weights, as the peers fold it.
  class conv_bn {
   public:
    conv_bn(const source& from, const std::string& conv, const std::string& bn, int stride)
        : conv_bn(from, from.file.template load<float, 4>(conv + ".weight"), bn, stride) {}

    auto operator()(const images& x) const { return tw::conv(x, weight_, options_) + bias_; }

   private:
    conv_bn(const source& from, const tw::tensor<float, 4>& weight, const std::string& bn, int stride)
        : options_{.stride = stride,
                   .padding = weight.shape()[3] / 2,
                   .layout = from.layout,
                   .precision = from.precision},
          weight_(tw::pack_weights(from.to_device(weight * tw::expand_dims(scale(from, bn), 1)), options_)),
          bias_(from.to_device(load(from, bn + ".bias") - load(from, bn + ".running_mean") * scale(from, bn))) {
      if (from.layout == tw::channels_last) bias_ = tw::eval(tw::transpose(bias_));
    }

    static tw::tensor<float, 3> load(const source& from, const std::string& name) {
      return tw::reshape(from.file.template load<float, 1>(name), {-1, 1, 1});
    }
    static tw::tensor<float, 3> scale(const source& from, const std::string& bn) {
      return load(from, bn + ".weight") / tw::sqrt(load(from, bn + ".running_var") + 1e-5);
    }

    tw::conv_options<2> options_;
    tw::packed_weights<T, 2, Device> weight_;
    tw::tensor<T, 3, Device> bias_;
  };

  struct basic_block {
    conv_bn conv1, conv2;
    std::optional<conv_bn> downsample;

    basic_block(const source& from, const std::string& name, int stride)
        : conv1(from, name + "conv1", name + "bn1", stride), conv2(from, name + "conv2", name + "bn2", 1) {
      if (stride > 1) downsample.emplace(from, name + "downsample.0", name + "downsample.1", stride);
    }

    images operator()(const images& x) const {
      const images out = tw::relu(conv1(x));
      return downsample ? tw::relu(conv2(out) + tw::eval((*downsample)(x))) : tw::relu(conv2(out) + x);
    }
  };

  source source_;
  conv_bn stem_;
  std::vector<basic_block> blocks_;
  tw::tensor<T, 2, Device> fc_weight_;
  tw::tensor<T, 1, Device> fc_bias_;
};

}  // namespace bench
