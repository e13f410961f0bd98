// An operand for a kernel that takes no strides.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/ops/elementwise/assign.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Elements in row-major order: an operand's own, or a temporary.
template <class T, class Device>
struct dense_source {
  storage_ptr<Device> owner;
  const T* data = nullptr;
  std::int64_t size = 0;

  template <tensor_like X>
  explicit dense_source(const X& x) : size(x.size()) {
    if constexpr (stored<X> && std::same_as<value_t<X>, T>) {
      x.check_has_elements("eval");
      owner = x.owner();
      data = x.data();
      if (is_row_major(x.shape(), x.strides())) return;
    }
    const auto copy = eval_as(std::type_identity<T>{}, x);
    owner = copy.owner();
    data = copy.data();
  }

  [[nodiscard]] byte_span bytes() const { return span_at(data, static_cast<std::size_t>(size) * sizeof(T)); }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
