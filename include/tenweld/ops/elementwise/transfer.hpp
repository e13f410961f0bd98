// Moving elements between devices, streams and the standard library. Copies to or from the host wait.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#include "tenweld/backend/gpu/host_link.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/create.hpp"
#include "tenweld/ops/elementwise/devices.hpp"
#include "tenweld/ops/elementwise/views.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

/// The elements in row-major memory: those of `x` if they are so already, else a copy.
template <tensor_like X>
view<const value_t<X>, rank_of<X>, device_t<X>> row_major(const char* op, const X& x) {
  if constexpr (stored<X>) x.check_has_elements(op);
  if constexpr (is_tensor<X>) {
    return x;
  } else {
    if constexpr (stored<X>) {
      if (is_row_major(x.shape(), x.strides())) return x;
    }
    const auto copy = eval(x);
    return copy;
  }
}

/// Copies between row-major tensors or views of one type and shape, which are not both on the cpu.
template <class Destination, class Source>
void transfer(const char* op, Destination& destination, const Source& source) {
  const auto bytes = static_cast<std::size_t>(source.size()) * sizeof(value_t<Source>);
  if (bytes == 0) return;
  const traced_op trace(op);
  if constexpr (std::same_as<device_t<Destination>, cpu>) {
    download(op, source.device(), destination.data(), source.data(), bytes);
  } else if constexpr (std::same_as<device_t<Source>, cpu>) {
    upload(op, destination.device(), destination.data(), source.data(), bytes);
  } else {
    order_after(op, destination.device(), source.device());
    queue_copy(op, destination.device(), destination.data(), source.device().ordinal, source.data(), bytes);
    order_after(op, source.device(), destination.device());  // which may then overwrite or free its elements
  }
}

/// Whether one op can take operands on both.
template <class A, class B>
bool same_place([[maybe_unused]] const A& a, [[maybe_unused]] const B& b) {
  if constexpr (std::same_as<A, gpu> && std::same_as<B, gpu>) {
    return a.ordinal == b.ordinal && a.stream == b.stream;
  } else {
    return std::same_as<A, B>;
  }
}

/// Fills new row-major memory on any device.
template <stored Destination, tensor_like Source>
void initialize_from(const char* op, Destination&& destination, const Source& source) {
  if constexpr (located_on<Destination, cpu> && located_on<Source, cpu>) {
    initialize(op, destination, source);
  } else if constexpr (can_compute<device_t<Destination>>() && can_compute<device_t<Source>>()) {
    transfer(op, destination, row_major(op, source));
  }
}

// nvcc spells a specialization as it first met it, and the host compiler may reject `std::vector<value_t<...>>`.
using plainly_spelled = type_list<std::vector<bool>, std::vector<std::int8_t>, std::vector<std::uint8_t>,
                                  std::vector<std::int16_t>, std::vector<std::uint16_t>, std::vector<std::int32_t>,
                                  std::vector<std::uint32_t>, std::vector<std::int64_t>, std::vector<std::uint64_t>,
                                  std::vector<float16>, std::vector<bfloat16>, std::vector<float>, std::vector<double>>;

}  // namespace impl

/// A new tensor of the elements on `device`.
template <tensor_like Source, device_tag Device>
auto to(const Source& source, const Device& device) {
  auto result = impl::uninitialized<value_t<Source>, Source::rank>("to", source.shape(), device);
  impl::initialize_from("to", result, source);
  return result;
}

/// `assign` across devices, ordinals and streams.
template <write_target Destination, tensor_like Source>
void copy(Destination&& destination, const Source& source) {
  using Device = device_t<Destination>;
  if constexpr (impl::can_assign<Destination, Source>()) {
    detail::check_broadcasts_to("copy", source.shape(), destination.shape());
    destination.check_has_elements("copy");
    if constexpr (std::same_as<Device, device_t<Source>>) {
      if (impl::same_place(destination.device(), source.device())) return assign(destination, source);
    }
    if constexpr (!std::same_as<Device, device_t<Source>> && std::same_as<value_t<Destination>, value_t<Source>>) {
      const bool is_plain =
          detail::is_row_major(destination.shape(), destination.strides()) && destination.size() == source.size();
      if constexpr (impl::can_compute<Device>() && impl::can_compute<device_t<Source>>()) {
        if (is_plain) return impl::transfer("copy", destination, impl::row_major("copy", source));
      }
    }
    if constexpr (lazy<Source> && !std::same_as<value_t<Destination>, value_t<Source>>) {
      copy(destination, eval_as(std::type_identity<value_t<Destination>>{}, source));  // so it is rounded once
    } else {
      assign(destination, to(source, destination.device()));
    }
  }
}

/// The elements in row-major order.
template <tensor_like Source>
std::vector<value_t<Source>> to_vector(const Source& source) {
  using T = value_t<Source>;
  if constexpr (std::same_as<T, bool>) {  // std::vector<bool> has no array to write into
    const auto host = to(source, cpu{});
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(host.data());
    return std::vector<bool>(bytes, bytes + host.size());
  } else {
    detail::check_shape("to_vector", source.shape(), sizeof(T));
    std::vector<T> values(static_cast<std::size_t>(source.size()));
    impl::initialize_from("to_vector", wrap(values.data(), source.shape(), cpu{}), source);
    return values;
  }
}

/// The only element. Throws shape_error unless there is exactly one.
template <tensor_like Source>
value_t<Source> item(const Source& source) {
  if (source.size() != 1) {
    detail::fail<shape_error>("item", "shape ", source.shape(), " has ", source.size(),
                              " elements, not 1; slice it, or use to_vector");
  }
  value_t<Source> value{};
  if constexpr (stored<Source> && impl::located_on<Source, cpu>) {
    source.check_has_elements("item");
    std::memcpy(&value, source.data(), sizeof(value));
  } else {
    impl::initialize_from("item", wrap(&value, source.shape(), cpu{}), source);
  }
  return value;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
