// From phonemes to the distribution of the sound's latent frames: a transformer with relative positions.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "modules.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/matmul.hpp"

namespace piper {

auto swap_last_axes(const auto& x) { return tw::permute(x, {0, 2, 1}); }

template <class Device>
struct multi_head_attention {
  conv1d<Device> conv_q, conv_k, conv_v, conv_o;
  signal<Device> emb_rel_k, emb_rel_v;  ///< [1, 2 window + 1, depth], for the offsets from -window to window

  explicit multi_head_attention(const checkpoint<Device>& own)
      : conv_q(own / "conv_q"),
        conv_k(own / "conv_k"),
        conv_v(own / "conv_v"),
        conv_o(own / "conv_o"),
        emb_rel_k(own.template load<3>("emb_rel_k")),
        emb_rel_v(own.template load<3>("emb_rel_v")) {}

  auto operator()(const signal<Device>& x) const {
    const std::int64_t length = x.shape()[2];
    const std::int64_t depth = emb_rel_k.shape()[2];
    const std::int64_t window = emb_rel_k.shape()[1] / 2;
    const auto heads = [&](const signal<Device>& y) { return tw::reshape(y, {-1, depth, length}); };
    const auto query = swap_last_axes(heads(conv_q(x) / std::sqrt(static_cast<float>(depth))));
    const auto key = heads(conv_k(x));
    const auto value = heads(conv_v(x));
    const auto j = tw::reshape(tw::arange<int>(length, x.device()), {1, 1, -1});
    const auto i = swap_last_axes(j);
    const auto offsets = tw::reshape(tw::arange<int>(2 * window + 1, x.device()), {1, 1, -1});

    // Offsets beyond the window read the padding.
    const auto relative_logits = tw::pad(tw::matmul(query, swap_last_axes(emb_rel_k)), 2, 1, 1);
    const signal<Device> scores =
        tw::matmul(query, key) +
        tw::take_along_axis(relative_logits, tw::clamp(j - i + window + 1, 0, 2 * window + 2), 2);
    const signal<Device> p = tw::softmax(scores, 2);
    const signal<Device> relative_p = tw::take_along_axis(tw::pad(p, 2, window, window), i + offsets, 2);
    const signal<Device> output =
        tw::matmul(value, swap_last_axes(p)) + tw::matmul(swap_last_axes(emb_rel_v), swap_last_axes(relative_p));
    return conv_o(tw::reshape(output, x.shape()));
  }
};

template <class Device>
struct feed_forward {
  conv1d<Device> conv_1, conv_2;

  explicit feed_forward(const checkpoint<Device>& own) : conv_1(own / "conv_1"), conv_2(own / "conv_2") {}

  auto operator()(const signal<Device>& x) const {
    const std::int64_t kernel = conv_1.weight.shape()[2];
    const auto same_padding = [&](const auto& y) { return tw::pad(y, 2, (kernel - 1) / 2, kernel / 2); };
    return conv_2(same_padding(tw::relu(conv_1(same_padding(x)))));
  }
};

template <class Device>
struct text_encoder {
  tw::tensor<float, 2, Device> emb;
  std::vector<multi_head_attention<Device>> attn_layers;
  std::vector<feed_forward<Device>> ffn_layers;
  std::vector<layer_norm<Device>> norm_layers_1, norm_layers_2;
  conv1d<Device> proj;

  explicit text_encoder(const checkpoint<Device>& own)
      : emb(own.template load<2>("emb.weight")),
        attn_layers(own.template list<multi_head_attention<Device>>("encoder.attn_layers")),
        ffn_layers(own.template list<feed_forward<Device>>("encoder.ffn_layers")),
        norm_layers_1(own.template list<layer_norm<Device>>("encoder.norm_layers_1")),
        norm_layers_2(own.template list<layer_norm<Device>>("encoder.norm_layers_2")),
        proj(own / "proj") {}

  struct result {
    signal<Device> hidden;
    signal<Device> stats;  ///< the means, and then the logarithms of the deviations
  };

  result operator()(const tw::tensor<int, 1, Device>& ids) const {
    const float scale = std::sqrt(static_cast<float>(emb.shape()[1]));
    signal<Device> x = tw::expand_dims(tw::transpose(tw::gather(emb, ids)), 0) * scale;
    for (std::size_t i = 0; i < attn_layers.size(); ++i) {
      x = norm_layers_1.at(i)(attn_layers[i](x) + x);
      x = norm_layers_2.at(i)(ffn_layers.at(i)(x) + x);
    }
    return {x, proj(x)};
  }
};

}  // namespace piper
