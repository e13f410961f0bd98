// Pooling and resizing, for the public functions in nn.hpp.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/ops/layers/cpu/linear.hpp"
#include "tenweld/ops/layers/cpu/pool.hpp"
#include "tenweld/ops/layers/gpu/spatial.hpp"
#include "tenweld/ops/layers/plan/spatial.hpp"
#include "tenweld/ops/layers/recipe.hpp"
#include "tenweld/ops/layers/remap.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class X>
inline constexpr std::size_t spatial_rank = X::rank > 2 ? X::rank - 2 : 1;

template <class X>
constexpr bool has_spatial_axes() {
  constexpr bool rank_fits = X::rank >= 3 && X::rank <= 5;
  static_assert(rank_fits, "tenweld: x needs a batch, channels and 1 to 3 spatial axes. Add axes with expand_dims.");
  return rank_fits && can_compute<device_t<X>>();
}

template <class X, bool Averages = true>
constexpr bool can_average() {
  constexpr bool is_float = !Averages || floating<value_t<X>>;
  static_assert(is_float, "tenweld: avg_pool and linear resizing take floats. Use cast<float>(x).");
  return is_float;
}

/// Calls `run(source, out)` on a type that the device's kernels take. The CPU's lack 16-bit floats, and get floats.
template <class T, class Device, class Plan, class Run>
void in_kernel_type(const char* op, const Device& device, const Plan& plan, const T* source, T* out, const Run& run) {
  if constexpr (std::same_as<T, bool>) {
    run(reinterpret_cast<const std::uint8_t*>(source), reinterpret_cast<std::uint8_t*>(out));
  } else if constexpr (short_floating<T> && std::same_as<Device, cpu>) {
    const view<const T, 1> narrow(source, {plan.outer * plan.source_volume()}, {1}, device);
    const auto wide = eval_as(std::type_identity<float>{}, narrow);
    auto result = uninitialized<float, 1>(op, {plan.outer * plan.volume()}, device);
    run(wide.data(), result.data());
    initialize(op, view<T, 1>(out, result.shape(), {1}, device), result);
  } else {
    run(source, out);
  }
}

/// Each list has an entry for each spatial axis.
struct pool_request {
  int_list size;
  int_list stride;
  int_list padding;
  bool ceil_mode;
  bool channels_last;
};

/// Turns `shape` into the result's. Throws shape_error.
inline spatial_plan<pool_axis> plan_pool(const char* op, std::int64_t* shape, const pool_request& request) {
  const int dims = request.size.size();
  spatial_plan<pool_axis> plan({shape, dims + 2}, request.channels_last);
  for (int i = 0; i < dims; ++i) {
    std::int64_t& extent = shape[i + (request.channels_last ? 1 : 2)];
    pool_axis& axis = plan.axes[3 - dims + i];
    axis = plan_pool_axis(op, extent, request.size[i], request.stride[i], request.padding[i], request.ceil_mode);
    extent = axis.extent;
  }
  merge_whole_windows(plan);
  return plan;
}

template <class Pooling, tensor_like X>
tensor<value_t<X>, X::rank, device_t<X>> pooled(const char* op, const X& x, const pool_request& request) {
  using T = value_t<X>;
  if constexpr (has_spatial_axes<X>() && can_average<X, Pooling::divides>()) {
    auto shape = x.shape();
    const spatial_plan<pool_axis> plan = plan_pool(op, shape.data(), request);
    const auto& device = x.device();
    auto result = uninitialized<T, X::rank>(op, shape, device);
    if (result.size() == 0) return result;
    const traced_op trace(op);
    const dense_source<T, device_t<X>> source(x);
    run_layer(op, device, source, result.data(), result.size(), [&] {
      in_kernel_type(op, device, plan, source.data, result.data(),
                     [&](const auto* from, auto* to) { run_pool<Pooling>(op, device, plan, from, to); });
    });
    return result;
  } else {
    return {};
  }
}

/// Turns `shape` into the result's. Throws shape_error.
inline void resize_shape(std::int64_t* shape, int_list sizes, bool channels_last) {
  const int_list whole(shape, sizes.size() + 2);
  std::int64_t* const spatial = shape + (channels_last ? 1 : 2);
  for (int i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < 0 || (spatial[i] == 0 && sizes[i] != 0)) {
      fail<shape_error>("resize", "shape ", whole, " cannot get the sizes ", sizes,
                        "; none may be negative, and an empty axis stays empty");
    }
  }
  for (int i = 0; i < sizes.size(); ++i) spatial[i] = sizes[i];
}

template <tensor_like X>
auto resized_by_nearest(const X& x, int_list sizes, bool channels_last) {
  if constexpr (has_spatial_axes<X>()) {
    auto shape = x.shape();
    resize_shape(shape.data(), sizes, channels_last);
    remap_layer layer(x.shape());
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      layer.maps[axis] = nearest_map(x.shape()[axis], shape[axis]);
    return remapped("resize", x, layer);
  } else {
    return placeholder(x);
  }
}

template <class Real>
struct linear_resize_layer {
  spatial_plan<linear_axis<Real>> plan;

  template <class T, class Device>
  void write(const char* op, const Device& device, const T* source, T* out) const {
    in_kernel_type(op, device, plan, source, out,
                   [&](const auto* from, auto* to) { run_linear(op, device, plan, from, to); });
  }
};

template <tensor_like X>
auto resized_linearly(const X& x, int_list sizes, bool channels_last) {
  if constexpr (has_spatial_axes<X>() && can_average<X>()) {
    auto shape = x.shape();
    resize_shape(shape.data(), sizes, channels_last);
    linear_resize_layer<compute_t<value_t<X>>> layer{{x.shape(), channels_last}};
    for (int i = 0; i < sizes.size(); ++i) {
      layer.plan.axes[3 - sizes.size() + i] = {int_list(x.shape())[i + (channels_last ? 1 : 2)], sizes[i]};
    }
    return layer_on("resize", x, x, layer, shape);
  } else {
    return placeholder(x);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
