// A workload in cuDNN's terms. It has only the ordinary convolution, which goes from our y, the long side, to our x.
#pragma once

#include <cudnn.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "families/conv.hpp"
#include "gpu/device.hpp"

namespace bench::cudnn {

inline void check(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw std::runtime_error(cudnnGetErrorString(status));
}

inline cudnnHandle_t handle() {
  static cudnnHandle_t made = nullptr;
  if (made == nullptr) check(cudnnCreate(&made));
  return made;
}

inline constexpr std::size_t workspace_bytes = std::size_t{4} << 30;

inline void* workspace() {
  static void* const memory = allocate(workspace_bytes);
  return memory;
}

template <class Sum>
inline constexpr Sum factors[] = {0, 1};

inline std::int64_t element_bytes(conv_math math) {
  return math == conv_math::f64 ? 8 : math == conv_math::f16 || math == conv_math::bf16 ? 2 : 4;
}

inline cudnnDataType_t type_of(conv_math math) {
  if (element_bytes(math) == 2) return math == conv_math::f16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return math == conv_math::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

struct operands {
  void* long_side;
  void* filter;
  void* short_side;
};

/// One-dimensional layers get a height of 1. The filter is in the layout of the other two, as cuDNN prefers.
struct problem {
  problem(const convolution& c, void* filter)
      : pass(c.makes_x() ? conv_pass::input_gradient : c.pass),
        math(c.math),
        type(type_of(c.math)),
        sum_type(c.math == conv_math::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
        channels_last(c.channels_last),
        groups(c.layer.groups),
        long_shape(c.layer.y_shape()),
        filter_shape(c.layer.w_shape()),
        short_shape(c.layer.x_shape()),
        stride(c.layer.on_each_axis(c.layer.stride)),
        padding(c.layer.on_each_axis(c.layer.padding)),
        dilation(c.layer.on_each_axis(c.layer.dilation)),
        turns(c.turns) {
    if (stride.size() == 1) {
      for (extents* shape : {&long_shape, &filter_shape, &short_shape}) shape->insert(shape->begin() + 2, 1);
      stride.insert(stride.begin(), 1);
      padding.insert(padding.begin(), 0);
      dilation.insert(dilation.begin(), 1);
    }
    for (const conv_buffers& buffers : turns->sets()) {
      void* first = const_cast<void*>(buffers.first);
      if (pass == conv_pass::forward) sets.push_back({buffers.out, filter, first});
      if (pass == conv_pass::input_gradient) sets.push_back({first, filter, buffers.out});
      if (pass == conv_pass::weight_gradient) sets.push_back({const_cast<void*>(buffers.second), filter, first});
    }
  }

  /// As the legacy API takes them.
  [[nodiscard]] const void* zero() const { return factor(0); }
  [[nodiscard]] const void* one() const { return factor(1); }
  [[nodiscard]] const void* factor(int value) const {
    return math == conv_math::f64 ? static_cast<const void*>(&factors<double>[value]) : &factors<float>[value];
  }

  conv_pass pass;  ///< Never `ordinary`: that and `input_gradient` are both cuDNN's forward convolution.
  conv_math math;
  cudnnDataType_t type;
  cudnnDataType_t sum_type;
  bool channels_last;
  std::int64_t groups;
  extents long_shape;
  extents filter_shape;
  extents short_shape;
  extents stride;
  extents padding;
  extents dilation;
  std::shared_ptr<conv_turns> turns;
  std::vector<operands> sets;  ///< one for each turn
};

}  // namespace bench::cudnn
