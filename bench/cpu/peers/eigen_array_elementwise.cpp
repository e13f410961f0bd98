#include <Eigen/Core>
#include <algorithm>
#include <cstdint>

#include "families/elementwise.hpp"

namespace bench {
namespace {

auto flat(float* elements, std::int64_t size) { return Eigen::Map<Eigen::ArrayXf>(elements, size); }
auto flat(const float* elements, std::int64_t size) { return Eigen::Map<const Eigen::ArrayXf>(elements, size); }

// Eigen's arrays are column-major, so a row of ours is a column here.
using input_matrix = Eigen::Map<const Eigen::ArrayXXf>;
using output_matrix = Eigen::Map<Eigen::ArrayXXf>;

/// The scale and bias go pixel by pixel, unrolled, so that the costly part is one flat and vectorised pass. A block
/// stays in the cache between the two.
void sigmoid_of_triples(const channel_sigmoid& w) {
  constexpr std::int64_t block = 1024;
  const Eigen::Array3f scale(w.scale);
  const Eigen::Array3f bias(w.bias);
  for (std::int64_t first = 0; first < w.outer; first += block) {
    const std::int64_t pixels = std::min(block, w.outer - first);
    const Eigen::Map<const Eigen::Array3Xf> x(w.x + (3 * first), 3, pixels);
    Eigen::Map<Eigen::Array3Xf> out(w.out + (3 * first), 3, pixels);
    out = (x.colwise() * scale).colwise() + bias;
    out = out.logistic();
  }
}

struct eigen_array {
  static void run(const multiply_add& w) {
    flat(w.out, w.size) = flat(w.a, w.size) * flat(w.b, w.size) + flat(w.c, w.size);
  }

  static void run(const gelu& w) {
    const auto x = flat(w.x, w.size);
    flat(w.out, w.size) = 0.5F * x * (1.0F + (gelu::scale * (x + gelu::cubic * x * x * x)).tanh());
  }

  static void run(const channel_sigmoid& w) {
    if (w.inner == 1 && w.channels >= 16) {
      // colwise() is not vectorised, so a pixel that fills a register is better as an assignment of its own.
      for (std::int64_t start = 0; start < w.size; start += w.channels) {
        flat(w.out + start, w.channels) =
            (flat(w.x + start, w.channels) * flat(w.scale, w.channels) + flat(w.bias, w.channels)).logistic();
      }
      return;
    }
    if (w.inner == 1 && w.channels == 3) return sigmoid_of_triples(w);
    if (w.inner == 1) {
      const input_matrix x(w.x, w.channels, w.outer);
      output_matrix(w.out, w.channels, w.outer) =
          ((x.colwise() * flat(w.scale, w.channels)).colwise() + flat(w.bias, w.channels)).logistic();
      return;
    }
    for (std::int64_t plane = 0; plane < w.outer * w.channels; ++plane) {
      const std::int64_t channel = plane % w.channels;
      const auto x = flat(w.x + (plane * w.inner), w.inner);
      flat(w.out + (plane * w.inner), w.inner) = (x * w.scale[channel] + w.bias[channel]).logistic();
    }
  }

  static void run(const normalize& w) {
    using every_third = Eigen::Map<const Eigen::ArrayX<std::uint8_t>, Eigen::Unaligned, Eigen::InnerStride<3>>;
    for (std::int64_t plane = 0; plane < w.images * 3; ++plane) {
      const std::int64_t channel = plane % 3;
      const every_third x(w.x + ((plane - channel) * w.pixels) + channel, w.pixels);
      flat(w.out + (plane * w.pixels), w.pixels) = (x.cast<float>() - w.mean[channel]) / w.deviation[channel];
    }
  }

  static void run(const transposed_sum& w) {
    output_matrix(w.out, w.side, w.side) =
        input_matrix(w.a, w.side, w.side) + input_matrix(w.b, w.side, w.side).transpose();
  }

  static void run(const difference& w) {
    const auto a = flat(w.a, w.size + 1);
    flat(w.out, w.size) = a.tail(w.size) - a.head(w.size);
  }
};

const elementwise_peer<eigen_array> eigen_array_peer("eigen_array");

}  // namespace
}  // namespace bench
