// VITS (Kim and others, "Conditional Variational Autoencoder with Adversarial Learning for End-to-End Text-to-Speech").
#pragma once

#include <cstdint>

#include "decoder.hpp"
#include "duration_predictor.hpp"
#include "flow.hpp"
#include "text_encoder.hpp"

namespace piper {

struct scales {
  float noise;
  float length;
  float duration_noise;
};

template <class Device>
struct synthesizer {
  text_encoder<Device> enc_p;
  duration_predictor<Device> dp;
  coupling_block<Device> flow;
  generator<Device> dec;

  explicit synthesizer(const checkpoint<Device>& model)
      : enc_p(model / "enc_p"), dp(model / "dp"), flow(model / "flow"), dec(model / "dec") {}

  /// Samples in [-1, 1]. It uses `seed` and the one after it, and waits once, for the length.
  signal<Device> operator()(const tw::tensor<int, 1, Device>& ids, const scales& scale, std::uint64_t seed) const {
    const Device& device = ids.device();
    const auto [x, stats] = enc_p(ids);
    const signal<Device> logw = dp(x, tw::normal<float>({1, 2, ids.size()}, seed, device) * scale.duration_noise);

    // Each frame takes the statistics of its phoneme.
    const auto ends = tw::cumsum(tw::cast<int>(tw::ceil(tw::exp(tw::reshape(logw, {-1})) * scale.length)), 0);
    const auto frames = tw::arange<std::int64_t>(tw::item(tw::slice(ends, -1)), device);
    const signal<Device> aligned = tw::gather(stats, tw::eval(tw::searchsorted(ends, frames, tw::side::right)), 2);

    const auto m_p = first_half(aligned);
    const auto logs_p = second_half(aligned);
    return dec(flow.reverse(m_p + tw::normal<float>(m_p.shape(), seed + 1, device) * tw::exp(logs_p) * scale.noise));
  }
};

}  // namespace piper
