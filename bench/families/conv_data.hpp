// The convolution rows' buffers, and how their results are checked.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "families/conv.hpp"
#include "support/data.hpp"
#include "support/verify.hpp"

namespace bench {

/// Only the activations take turns. Our gradients allocate, and so get the same memory each time; the peers' do too.
template <class T>
std::shared_ptr<conv_turns> make_turns(const convolution& c) {
  constexpr std::int64_t bytes_in_a_round = on_gpu ? 256 << 20 : 1;
  const auto aligned_size = [](const extents& shape) { return (product(shape) + 255) / 256 * 256; };
  const std::int64_t first_size = aligned_size(c.first_shape());
  const std::int64_t second_size = aligned_size(c.second_shape());
  const std::int64_t out_size = aligned_size(c.out_shape());
  const std::int64_t second_step = c.pass == conv_pass::weight_gradient ? second_size : 0;
  const std::int64_t out_step = c.is_gradient() ? 0 : out_size;
  const std::int64_t last = (bytes_in_a_round - 1) / ((first_size + second_step + out_step) * std::int64_t{sizeof(T)});

  const T* first = shared_input<T>(last * first_size + first_size, 0);
  const T* second = shared_input<T>(last * second_step + second_size, 1);
  T* out = shared_output<T>(last * out_step + out_size);
  std::vector<conv_buffers> sets;
  for (std::int64_t i = 0; i <= last; ++i) {
    sets.push_back({first + i * first_size, second + i * second_step, out + i * out_step});
  }
  return std::make_shared<conv_turns>(std::move(sets));
}

template <class T>
const T* bias_of(const convolution& c) {
  return shared_input<T>(c.layer.out_channels, 2);
}

/// The unit is the root mean square of a result, since the rounding errors of a sum that cancels are no smaller.
/// A weight's gradient has up to a million terms, which the peers add up in many orders.
inline margin margin_of(const convolution& c) {
  const float terms = static_cast<float>(c.layer.products()) / static_cast<float>(product(c.out_shape()));
  const float tolerance = (c.math == conv_math::f32 || c.math == conv_math::f64 ? 1e-4F
                           : c.math == conv_math::bf16                          ? 3.2e-2F
                                                                                : 4e-3F) *
                          (c.pass == conv_pass::weight_gradient ? 4.0F : 1.0F);
  return {tolerance, random_limit * random_limit / 3 * std::sqrt(terms)};
}

template <class T>
struct add_bias_and_rectify {
  T* y;
  const T* bias;
  std::int64_t channels;
  std::int64_t channel_stride;

  TENWELD_HOST_DEVICE void operator()(std::int64_t i) const {
    const float sum = static_cast<float>(y[i]) + static_cast<float>(bias[i / channel_stride % channels]);
    y[i] = static_cast<T>(sum > 0 ? sum : 0.0F);
  }
};

inline constexpr const char* bias_relu_name = "tenweld_bias_relu";

template <class T>
void compare_results(const convolution& c, const std::vector<implementation>& implementations) {
  T* out = static_cast<T*>(c.turns->sets().front().out);
  for_each_index(product(c.out_shape()), spoil<T>{out});  // An earlier row may have left the right answer there.
  const std::span<T> expected = save_result<T>(implementations.front());
  for (const implementation& other : std::span(implementations).subspan(1)) {
    if (other.name() != bias_relu_name) expect_result(other, expected, out, margin_of(c));
  }
  const auto fused = std::ranges::find(implementations, bias_relu_name, &implementation::name);
  if (fused == implementations.end()) return;
  const std::int64_t channel_stride = dense_strides(c.out_shape(), c.channels_last)[1];
  for_each_index(std::ssize(expected),
                 add_bias_and_rectify<T>{expected.data(), bias_of<T>(c), c.layer.out_channels, channel_stride});
  expect_result(*fused, expected, out, margin_of(c));
}

template <class T>
void verify_convolution(const convolution& c, const row& subject) {
  for (const implementation& each : subject.implementations) each.run();  // Peers tune on calls like the timed ones.
  const auto finish = [](conv_turns* turns) { turns->verifying = false; };
  const std::unique_ptr<conv_turns, decltype(finish)> turns(c.turns.get(), finish);
  turns->verifying = true;
  compare_results<T>(c, subject.implementations);
}

}  // namespace bench
