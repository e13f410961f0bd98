// The workloads of `conv` and `conv_grad`: a transposed convolution y of x and w, and its two gradients.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "support/peer.hpp"

namespace bench {

using extents = std::vector<std::int64_t>;

inline std::int64_t product(const extents& values) {
  return std::accumulate(values.begin(), values.end(), std::int64_t{1}, std::multiplies{});
}

/// For a shape that has its channels second, however they are stored.
inline extents dense_strides(const extents& shape, bool channels_last) {
  extents strides(shape.size(), 1);
  std::int64_t step = channels_last ? shape[1] : 1;
  for (std::size_t axis = shape.size() - 1; axis > 1; --axis) {
    strides[axis] = step;
    step *= shape[axis];
  }
  if (!channels_last) strides[1] = step;
  strides[0] = product(shape) / shape[0];
  return strides;
}

/// The kernel, stride and paddings are the same on every axis. Shapes have their channels second.
struct conv_layer {
  std::int64_t batch;
  std::int64_t in_channels;
  std::int64_t out_channels;
  extents size;  ///< of x
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
  std::int64_t output_padding = 0;
  std::int64_t groups = 1;

  /// Inlined, it draws a false -Wfree-nonheap-object from g++ 12.
  [[nodiscard, gnu::noinline]] extents on_each_axis(std::int64_t value) const {
    extents values(size.size(), value);
    return values;
  }

  [[nodiscard]] extents x_shape() const { return with_leading(batch, in_channels, size); }
  [[nodiscard]] extents w_shape() const {
    return with_leading(in_channels, out_channels / groups, on_each_axis(kernel));
  }
  [[nodiscard]] extents y_shape() const {
    extents lengths = size;
    for (std::int64_t& length : lengths) length = (length - 1) * stride + kernel - 2 * padding + output_padding;
    return with_leading(batch, out_channels, lengths);
  }

 private:
  static extents with_leading(std::int64_t first, std::int64_t second, extents spatial) {
    spatial.insert(spatial.begin(), {first, second});
    return spatial;
  }
};

enum class conv_math { f32, tf32, f16, bf16, f64 };

enum class conv_pass {
  forward,          ///< y from x and w
  input_gradient,   ///< dx from dy and w
  weight_gradient,  ///< dw from x and dy
};

/// The operands are in the order that conv_pass gives. Weights are row-major.
struct conv_buffers {
  const void* first;
  const void* second;
  void* out;
};

/// Calls take several sets of buffers in turn, so that none finds its data in the cache.
class conv_turns {
 public:
  explicit conv_turns(std::vector<conv_buffers> sets) : sets_(std::move(sets)) {}

  [[nodiscard]] const std::vector<conv_buffers>& sets() const { return sets_; }
  std::size_t next() { return verifying ? 0 : calls_++ % sets_.size(); }

  /// While set, calls use the first buffers, and a peer makes its dw row-major. When timed it may keep its own layout.
  bool verifying = false;

 private:
  std::vector<conv_buffers> sets_;
  std::size_t calls_ = 0;
};

struct convolution {
  std::string name;
  conv_layer layer;
  conv_pass pass;
  conv_math math;
  bool channels_last;
  int threads;
  std::shared_ptr<conv_turns> turns;

  [[nodiscard]] extents first_shape() const {
    return pass == conv_pass::input_gradient ? layer.y_shape() : layer.x_shape();
  }
  [[nodiscard]] extents second_shape() const {
    return pass == conv_pass::weight_gradient ? layer.y_shape() : layer.w_shape();
  }
  [[nodiscard]] extents out_shape() const {
    return pass == conv_pass::forward          ? layer.y_shape()
           : pass == conv_pass::input_gradient ? layer.x_shape()
                                               : layer.w_shape();
  }
};

}  // namespace bench
