// Views of std::vector, std::array, std::span and their likes, and a std::span of a tensor. Nothing is copied.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "tenweld/tensor.hpp"

namespace tenweld::inline v1 {
namespace detail {

/// Where a container's pointer points, and its address there. Other headers add their libraries' pointers.
template <class Pointer>
struct memory_behind {};

template <class T>
struct memory_behind<T*> {
  using device = cpu;
  static T* raw(T* pointer) { return pointer; }
};

template <class Buffer>
using memory_of = memory_behind<decltype(std::declval<Buffer&>().data())>;

/// Consecutive elements of another library.
template <class Buffer>
concept buffer = !tensor_like<Buffer> && requires(Buffer& elements) {
  typename memory_of<Buffer>::device;
  { elements.size() } -> std::integral;
};

/// Like a pointer, it owns nothing and may point at either device.
template <class Buffer>
concept span_like = requires { std::remove_cvref_t<Buffer>::extent; };

/// It is a cpu tag only so that no further errors follow the first.
struct unnamed_device : cpu {};

template <class Device>
concept device_argument = device_tag<Device> || std::same_as<Device, unnamed_device>;

template <class Buffer>
using default_device = std::conditional_t<span_like<Buffer>, unnamed_device, typename memory_of<Buffer>::device>;

/// Whether what is borrowed from an `X&&` outlasts the call.
template <stored X>
constexpr bool can_lend() {
  constexpr bool outlives_call = std::is_lvalue_reference_v<X> ||
                                 !std::same_as<std::remove_cvref_t<X>, tensor<value_t<X>, rank_of<X>, device_t<X>>>;
  static_assert(outlives_call, "tenweld: this would point into a temporary tensor. Give the tensor a name.");
  return outlives_call;
}

}  // namespace detail

inline namespace TENWELD_CONFIG {

/// A rank-1 view of a container or a span, whose memory must outlive it. A span's device must be named.
template <detail::buffer Buffer, detail::device_argument Device = detail::default_device<Buffer>>
auto wrap(Buffer&& elements, const Device& device = {}) {
  using memory = detail::memory_of<Buffer>;
  constexpr bool outlives_call = std::is_lvalue_reference_v<Buffer> || detail::span_like<Buffer>;
  constexpr bool device_is_named = device_tag<Device>;
  constexpr bool device_fits = detail::span_like<Buffer> || std::same_as<Device, typename memory::device>;
  static_assert(outlives_call, "tenweld: this would view a temporary container. Give the container a name.");
  static_assert(device_is_named, "tenweld: a span may point at either device. Say which, as in wrap(s, cpu{}).");
  static_assert(device_fits, "tenweld: the container is on the other device. Copy it with to(wrap(c), device).");
  using tag = std::conditional_t<device_is_named, Device, cpu>;
  const shape_t<1> shape{static_cast<std::int64_t>(elements.size())};
  return wrap(memory::raw(elements.data()), shape, static_cast<const tag&>(device));
}

/// The same, reshaped: one extent may be -1. Throws shape_error unless the shape has as many elements.
template <detail::buffer Buffer, std::size_t Rank, detail::device_argument Device = detail::default_device<Buffer>>
auto wrap(Buffer&& elements, const std::array<std::int64_t, Rank>& shape, const Device& device = {}) {
  return reshape(wrap(std::forward<Buffer>(elements), device), shape);
}
template <detail::buffer Buffer, std::size_t Rank, detail::device_argument Device = detail::default_device<Buffer>>
auto wrap(Buffer&& elements, detail::braced_list<Rank> shape, const Device& device = {}) {
  return wrap(std::forward<Buffer>(elements), detail::to_array(shape), device);
}
template <detail::buffer Buffer, detail::device_argument Device = detail::default_device<Buffer>>
auto wrap(Buffer&& elements, detail::no_axes /*shape*/, const Device& device = {}) {
  return wrap(std::forward<Buffer>(elements), shape_t<0>{}, device);
}

/// The elements of a cpu tensor or view. It keeps nothing alive.
/// Throws shape_error unless they lie in row-major order with no gaps.
template <stored X>
auto as_span(X&& x) {
  constexpr bool on_cpu = std::same_as<device_t<X>, cpu>;
  static_assert(on_cpu, "tenweld: the host cannot read gpu memory. Use to(x, cpu{}), or x.data() for a kernel.");
  static_assert(detail::can_lend<X>());
  x.check_has_elements("as_span");
  if (x.size() != 0 && !detail::is_row_major(x.shape(), x.strides())) {
    detail::fail<shape_error>("as_span", "shape ", x.shape(), " with strides ", x.strides(),
                              " is not row-major without gaps; eval it first, or use as_mdspan");
  }
  return std::span(x.data(), static_cast<std::size_t>(x.size()));
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
