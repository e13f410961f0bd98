// The elementwise workloads. Each fills the `size` row-major elements of `out`.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "support/peer.hpp"
#include "tenweld/tensor.hpp"

namespace bench {

/// The type that activations usually have on the device.
using activation = std::conditional_t<TENWELD_HAS_CUDA != 0, tenweld::float16, float>;

template <class T>
struct elementwise {
  static constexpr float tolerance = sizeof(T) == 2 ? 1e-3F : 1e-5F;
  T* out;
  std::int64_t size;
  int threads;
};

/// a * b + c
struct multiply_add : elementwise<float> {
  const float* a;
  const float* b;
  const float* c;
};

/// 0.5 * x * (1 + tanh(scale * (x + cubic * x * x * x)))
struct gelu : elementwise<activation> {
  static constexpr float scale = 0.7978845608F;
  static constexpr float cubic = 0.044715F;
  const activation* x;
};

/// sigmoid(x * scale + bias), where x is [outer, channels, inner] and the others have a value a channel.
struct channel_sigmoid : elementwise<activation> {
  const activation* x;
  const activation* scale;
  const activation* bias;
  std::int64_t outer;
  std::int64_t channels;
  std::int64_t inner;
};

/// (x - mean) / deviation, from [images, pixels, 3] to [images, 3, pixels].
struct normalize : elementwise<float> {
  const std::uint8_t* x;
  const float* mean;
  const float* deviation;
  std::int64_t images;
  std::int64_t pixels;
};

/// a + transpose(b), both square.
struct transposed_sum : elementwise<float> {
  const float* a;
  const float* b;
  std::int64_t side;
};

/// a[1:] - a[:-1]
struct difference : elementwise<activation> {
  const activation* a;
};

/// a + b, where a is row-major and b has any strides. Unused axes come first.
template <class T>
struct strided_sum : elementwise<T> {
  static constexpr int rank = 6;
  std::array<std::int64_t, rank> shape;
  const T* a;
  std::array<std::int64_t, rank> a_strides;
  const T* b;
  std::array<std::int64_t, rank> b_strides;
};

template <class Peer>
using strided_peer = peer<Peer, strided_sum<float>, strided_sum<double>, strided_sum<tenweld::bfloat16>>;

template <class Peer>
using elementwise_peer = peer<Peer, multiply_add, gelu, channel_sigmoid, normalize, transposed_sum, difference>;

}  // namespace bench
