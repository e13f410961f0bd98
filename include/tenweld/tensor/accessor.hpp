// How the functors of `generate` and `for_each_index` reach tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/tensor/tensor.hpp"

namespace tenweld::inline v1 {

/// A pointer with a shape, for either device. It owns nothing, and no bounds, overlap or stream check sees it.
template <class T, int Rank, device_tag Device = cpu>
class accessor_t {
 public:
  using value_type = std::remove_const_t<T>;

  accessor_t() = default;

  explicit accessor_t(const view<T, Rank, Device>& x) : data_(x.data()) {
    for (std::size_t axis = 0; axis != x.shape().size(); ++axis) {
      extents_[axis] = x.shape()[axis];
      strides_[axis] = x.strides()[axis];
    }
  }

  template <class Mutable>
    requires(std::is_const_v<T> && std::same_as<Mutable, value_type>)
  TENWELD_HOST_DEVICE accessor_t(const accessor_t<Mutable, Rank, Device>& other) : data_(other.data()) {
    for (int axis = 0; axis != Rank; ++axis) {
      extents_[axis] = other.extent(axis);
      strides_[axis] = other.stride(axis);
    }
  }

  template <detail::integer... Indices>
  TENWELD_HOST_DEVICE T& operator()(Indices... indices) const {
    constexpr bool one_index_per_axis = sizeof...(Indices) == Rank;
    static_assert(one_index_per_axis, "tenweld: an accessor takes one index for each axis.");
    [[maybe_unused]] int axis = 0;
    std::int64_t offset = 0;
    ((offset += static_cast<std::int64_t>(indices) * strides_[axis++]), ...);
    return data_[offset];
  }

  /// A negative axis counts from the end.
  [[nodiscard]] TENWELD_HOST_DEVICE std::int64_t extent(int axis) const {
    return extents_[axis < 0 ? axis + Rank : axis];
  }
  [[nodiscard]] TENWELD_HOST_DEVICE std::int64_t stride(int axis) const {
    return strides_[axis < 0 ? axis + Rank : axis];
  }
  [[nodiscard]] TENWELD_HOST_DEVICE T* data() const { return data_; }

 private:
  T* data_ = nullptr;
  std::int64_t extents_[Rank == 0 ? 1 : Rank] = {};
  std::int64_t strides_[Rank == 0 ? 1 : Rank] = {};
};

template <stored X>
auto accessor(X&& x) {
  x.check_has_elements("accessor");
  if (x.owner()) x.owner()->share_with(x.device());  // so that a graph that is being captured keeps the memory
  return accessor_t<std::remove_pointer_t<decltype(x.data())>, rank_of<X>, device_t<X>>(x);
}

}  // namespace tenweld::inline v1
