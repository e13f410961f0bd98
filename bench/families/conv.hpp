// The convolution workloads: a transposed convolution y of x and w, its two gradients, and the ordinary convolution
// that leads back from y to x.
#pragma once

#include <array>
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

/// The kernel, stride, padding and dilation are the same on every axis. Shapes have their channels second.
struct conv_layer {
  std::int64_t batch;
  std::int64_t in_channels;
  std::int64_t out_channels;
  extents size;  ///< of x
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t padding;
  std::array<std::int64_t, 3> output_padding{};  ///< By axis. An ordinary convolution ignores that much of y.
  std::int64_t groups = 1;
  std::int64_t dilation = 1;

  [[nodiscard]] std::int64_t span() const { return (kernel - 1) * dilation + 1; }
  /// The multiplications of any pass.
  [[nodiscard]] std::int64_t products() const { return product(x_shape()) * (product(w_shape()) / in_channels); }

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
    for (std::size_t axis = 0; axis < size.size(); ++axis) {
      lengths[axis] = (size[axis] - 1) * stride + span() - 2 * padding + output_padding[axis];
    }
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
  ordinary,         ///< x from y and w: the sums of `input_gradient`, as a layer of its own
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

  [[nodiscard]] bool makes_x() const { return pass == conv_pass::input_gradient || pass == conv_pass::ordinary; }
  [[nodiscard]] bool is_gradient() const { return pass != conv_pass::forward && pass != conv_pass::ordinary; }

  [[nodiscard]] extents first_shape() const { return makes_x() ? layer.y_shape() : layer.x_shape(); }
  [[nodiscard]] extents second_shape() const {
    return pass == conv_pass::weight_gradient ? layer.y_shape() : layer.w_shape();
  }
  [[nodiscard]] extents out_shape() const {
    return pass == conv_pass::forward ? layer.y_shape() : makes_x() ? layer.x_shape() : layer.w_shape();
  }
};

enum class conv_layouts { first, both };

/// Adds a row for each type, layout and thread count. `name` has the family and the layer.
void add_conv_rows(const std::string& name, const conv_layer& layer, conv_pass pass, conv_layouts layouts);

}  // namespace bench
