// New tensors, and views of the caller's memory. A shape is a std::array, a braced list or {}, hence three forms.
// All throw shape_error for a negative extent or a size that overflows, and those that allocate throw out_of_memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/atomic.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/cpu/for_each.hpp"
#include "tenweld/ops/elementwise/gpu/for_each.hpp"
#include "tenweld/tensor/accessor.hpp"

namespace tenweld::inline v1::detail {

/// The element type that has the bits of a T. interop/half.hpp adds CUDA's types.
template <class T>
struct wrapped_as {
  using type = T;
};
template <class T>
using wrapped_t = typename wrapped_as<T>::type;

}  // namespace tenweld::inline v1::detail

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <class F, int... Axes>
constexpr bool takes_indices_of(indices<Axes...> /*all*/) {
  return requires(const F& f) { f(std::int64_t{Axes}...); };
}

template <class T, class F, std::size_t Rank, class Device>
void call_at_each_index(const char* op, const std::array<std::int64_t, Rank>& shape, T* results, const F& f,
                        const Device& device) {
  constexpr bool takes_indices = takes_indices_of<F>(indices_below<Rank>{});
  static_assert(takes_indices, "tenweld: the functor needs a const call operator that takes one index for each axis.");
  static_assert(Rank <= max_rank, "tenweld: the rank must be 0 to 8.");
  if constexpr (takes_indices && can_compute<Device>()) {
    const traced_op trace(op);
    if (element_count(shape) != 0) run_indexed(op, device, shape, results, f, indices_below<Rank>{});
  }
}

template <class T>
struct index_as {
  TENWELD_HOST_DEVICE T operator()(std::int64_t index) const {
    if constexpr (integer<T> && sizeof(T) < 8) index = lesser<std::int64_t>(index, highest<T>);
    return static_cast<T>(index);
  }
};

}  // namespace impl

/// The elements are unspecified.
template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> empty(const std::array<std::int64_t, Rank>& shape, const Device& device = {}) {
  return impl::uninitialized<T, Rank>("empty", shape, device);
}
template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> empty(detail::braced_list<Rank> shape, const Device& device = {}) {
  return empty<T>(detail::to_array(shape), device);
}
template <element T, device_tag Device = cpu>
tensor<T, 0, Device> empty(detail::no_axes /*shape*/, const Device& device = {}) {
  return empty<T>(shape_t<0>{}, device);
}

/// `value` is converted as by `cast`.
template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> full(const std::array<std::int64_t, Rank>& shape, number auto value,
                             const Device& device = {}) {
  auto result = impl::uninitialized<T, Rank>("full", shape, device);
  impl::initialize("full", result, value);
  return result;
}
template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> full(detail::braced_list<Rank> shape, number auto value, const Device& device = {}) {
  return full<T>(detail::to_array(shape), value, device);
}
template <element T, device_tag Device = cpu>
tensor<T, 0, Device> full(detail::no_axes /*shape*/, number auto value, const Device& device = {}) {
  return full<T>(shape_t<0>{}, value, device);
}

template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> zeros(const std::array<std::int64_t, Rank>& shape, const Device& device = {}) {
  return full<T>(shape, 0, device);
}
template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> zeros(detail::braced_list<Rank> shape, const Device& device = {}) {
  return full<T>(detail::to_array(shape), 0, device);
}
template <element T, device_tag Device = cpu>
tensor<T, 0, Device> zeros(detail::no_axes /*shape*/, const Device& device = {}) {
  return full<T>(shape_t<0>{}, 0, device);
}

template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> ones(const std::array<std::int64_t, Rank>& shape, const Device& device = {}) {
  return full<T>(shape, 1, device);
}
template <element T, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> ones(detail::braced_list<Rank> shape, const Device& device = {}) {
  return full<T>(detail::to_array(shape), 1, device);
}
template <element T, device_tag Device = cpu>
tensor<T, 0, Device> ones(detail::no_axes /*shape*/, const Device& device = {}) {
  return full<T>(shape_t<0>{}, 1, device);
}

template <element T, detail::integer Extent, class... Rest>
void empty(Extent, const Rest&...) = delete;  // a shape goes in braces: empty<T>({3})
template <element T, detail::integer Extent, class... Rest>
void full(Extent, const Rest&...) = delete;  // a shape goes in braces: full<T>({3}, value)
template <element T, detail::integer Extent, class... Rest>
void zeros(Extent, const Rest&...) = delete;  // a shape goes in braces: zeros<T>({3})
template <element T, detail::integer Extent, class... Rest>
void ones(Extent, const Rest&...) = delete;  // a shape goes in braces: ones<T>({3})

/// A tensor of `f(i, j, ...)`. The indices are std::int64_t, and the calls come in any order, from many threads.
template <element T, class F, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> generate(const std::array<std::int64_t, Rank>& shape, const F& f, const Device& device = {}) {
  auto result = impl::uninitialized<T, Rank>("generate", shape, device);
  impl::call_at_each_index("generate", shape, result.data(), f, device);
  return result;
}
template <element T, class F, std::size_t Rank, device_tag Device = cpu>
tensor<T, Rank, Device> generate(detail::braced_list<Rank> shape, const F& f, const Device& device = {}) {
  return generate<T>(detail::to_array(shape), f, device);
}
template <element T, class F, device_tag Device = cpu>
tensor<T, 0, Device> generate(detail::no_axes /*shape*/, const F& f, const Device& device = {}) {
  return generate<T>(shape_t<0>{}, f, device);
}

/// Calls `f(i, j, ...)` once for each index, as `generate` does, for its effects.
template <class F, std::size_t Rank, device_tag Device = cpu>
void for_each_index(const std::array<std::int64_t, Rank>& shape, const F& f, const Device& device = {}) {
  detail::check_shape("for_each_index", shape);
  impl::call_at_each_index("for_each_index", shape, static_cast<void*>(nullptr), f, device);
}
template <class F, std::size_t Rank, device_tag Device = cpu>
void for_each_index(detail::braced_list<Rank> shape, const F& f, const Device& device = {}) {
  for_each_index(detail::to_array(shape), f, device);
}
template <class F, device_tag Device = cpu>
void for_each_index(detail::no_axes /*shape*/, const F& f, const Device& device = {}) {
  for_each_index(shape_t<0>{}, f, device);
}

/// 0, 1, ..., count - 1, converted as by `cast`.
template <element T, device_tag Device = cpu>
tensor<T, 1, Device> arange(detail::list_entry count, const Device& device = {}) {
  detail::check_shape("arange", shape_t<1>{count.value}, sizeof(T));
  return generate<T>({count.value}, impl::index_as<T>{}, device);
}

/// A view of the caller's memory, which must outlive it. Strides count elements.
/// Throws state_error for a pointer that is misaligned, or null although there are elements.
template <class T, std::size_t Rank, device_tag Device>
view<detail::wrapped_t<T>, Rank, Device> wrap(T* pointer, const std::array<std::int64_t, Rank>& shape,
                                              const detail::exact_list<Rank>& strides, const Device& device) {
  detail::check_shape("wrap", shape, sizeof(T));
  detail::check_strides("wrap", shape, strides.values, sizeof(T));
  if ((pointer == nullptr && detail::element_count(shape) != 0) ||
      reinterpret_cast<std::uintptr_t>(pointer) % sizeof(T) != 0) {
    detail::fail<state_error>("wrap", "the pointer ", detail::address{pointer}, " cannot hold shape ", shape,
                              "; it must be non-null and aligned to ", sizeof(T), " bytes");
  }
  return {reinterpret_cast<detail::wrapped_t<T>*>(pointer), shape, strides.values, device};
}
template <class T, std::size_t Rank, device_tag Device>
view<detail::wrapped_t<T>, Rank, Device> wrap(T* pointer, detail::braced_list<Rank> shape,
                                              const detail::exact_list<Rank>& strides, const Device& device) {
  return wrap(pointer, detail::to_array(shape), strides, device);
}
template <class T, device_tag Device>
view<detail::wrapped_t<T>, 0, Device> wrap(T* pointer, detail::no_axes /*shape*/, const detail::exact_list<0>& strides,
                                           const Device& device) {
  return wrap(pointer, shape_t<0>{}, strides, device);
}

/// Row-major.
template <class T, std::size_t Rank, device_tag Device>
view<detail::wrapped_t<T>, Rank, Device> wrap(T* pointer, const std::array<std::int64_t, Rank>& shape,
                                              const Device& device) {
  detail::check_shape("wrap", shape, sizeof(T));
  return wrap(pointer, shape, detail::row_major_strides(shape), device);
}
template <class T, std::size_t Rank, device_tag Device>
view<detail::wrapped_t<T>, Rank, Device> wrap(T* pointer, detail::braced_list<Rank> shape, const Device& device) {
  return wrap(pointer, detail::to_array(shape), device);
}
template <class T, device_tag Device>
view<detail::wrapped_t<T>, 0, Device> wrap(T* pointer, detail::no_axes /*shape*/, const Device& device) {
  return wrap(pointer, shape_t<0>{}, device);
}

template <class T, std::size_t Rank>
void wrap(T*, const std::array<std::int64_t, Rank>&) = delete;  // say whose memory it is: wrap(p, shape, cpu{})
template <class T, std::size_t Rank>
void wrap(T*, detail::braced_list<Rank>) = delete;  // say whose memory it is: wrap(p, shape, cpu{})

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
