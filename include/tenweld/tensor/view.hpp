#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/base/device.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/layout/shapes.hpp"
#include "tenweld/tensor/concepts.hpp"
#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1 {

/// Elements with any strides. Cheap to copy, and keeps the library's storage alive. As with a pointer, a const view
/// can be written through, and a view of `const T` cannot.
template <class T, int Rank, device_tag Device = cpu>
class view : public detail::stored_base {
  static_assert(element<std::remove_const_t<T>>,
                "tenweld: elements are bool, 8- to 64-bit integers, float16, bfloat16, float or double.");
  static_assert(Rank >= 0 && Rank <= max_rank, "tenweld: the rank must be 0 to 8.");

 public:
  using value_type = std::remove_const_t<T>;
  using device_type = Device;
  static constexpr int rank = Rank;

  view() = default;
  view(const view&) = default;
  view(view&&) noexcept = default;
  ~view() = default;

  /// Checks nothing; `wrap` does.
  view(T* data, const shape_t<Rank>& shape, const shape_t<Rank>& strides, const Device& device,
       detail::storage_ptr<Device> owner = nullptr)
      : data_(data), shape_(shape), strides_(strides), device_(device), owner_(std::move(owner)) {}

  template <class Mutable>
    requires(std::is_const_v<T> && std::same_as<Mutable, value_type>)
  view(const view<Mutable, Rank, Device>& other)
      : view(other.unwatched_data(), other.shape(), other.strides(), other.device(), other.owner()) {}

  // NOLINTBEGIN(misc-unconventional-assign-operator): `=` writes elements, so it suits const and unnamed views
  /// Writes through the view; `source` must broadcast to its shape.
  template <operand_like Source, class = impl::configuration>
  view& operator=(const Source& source) && {
    assign(*this, source);
    return *this;
  }
  template <operand_like Source, class = impl::configuration>
    requires(!stored<Source>)
  const view& operator=(const Source& source) const& {
    assign(*this, source);
    return *this;
  }

  // On a named view these could be taken for rebinding, and std::swap would corrupt data.
  void operator=(const view&) & = delete;  // say assign(v, w) to copy the elements, or v.rebind(w)
  template <stored Source>
  void operator=(const Source&) const& = delete;  // say assign(v, w) to copy the elements, or v.rebind(w)
  // NOLINTEND(misc-unconventional-assign-operator)

  /// Makes this a view of other elements.
  void rebind(view other) noexcept {
    data_ = other.data_;
    shape_ = other.shape_;
    strides_ = other.strides_;
    device_ = other.device_;
    owner_ = std::move(other.owner_);
  }

  [[nodiscard]] const shape_t<Rank>& shape() const noexcept { return shape_; }
  /// In elements.
  [[nodiscard]] const shape_t<Rank>& strides() const noexcept { return strides_; }
  [[nodiscard]] std::int64_t size() const noexcept { return detail::element_count(shape_); }
  [[nodiscard]] T* data() const noexcept {
    if (owner_) owner_->note_read();
    return data_;
  }
  /// For ops that read no element, and hand the address on with `owner()`. See tensor/stand_in.hpp.
  [[nodiscard]] T* unwatched_data() const noexcept { return data_; }
  [[nodiscard]] const Device& device() const noexcept { return device_; }
  [[nodiscard]] const detail::storage_ptr<Device>& owner() const noexcept { return owner_; }

  /// Negative indices count from the end. Throws index_error.
  template <detail::integer... Indices>
  T& operator()(Indices... indices) const {
    check_has_elements("operator()");
    return data()[offset_of(indices...)];
  }

  /// From `data()` to the element that `operator()` gives.
  template <detail::integer... Indices>
  [[nodiscard]] std::int64_t offset_of(Indices... indices) const {
    constexpr bool on_cpu = std::same_as<Device, cpu>;
    constexpr bool one_index_per_axis = sizeof...(Indices) == Rank;
    static_assert(on_cpu, "tenweld: the host cannot read gpu memory. Use item(slice(x, i, j)) or to(x, cpu{}).");
    static_assert(one_index_per_axis, "tenweld: x(i, j) takes one index for each axis. Use slice(x, i) for fewer.");
    const std::array<std::int64_t, sizeof...(Indices)> chosen{detail::list_entry(indices).value...};
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis != chosen.size(); ++axis) {
      offset +=
          detail::resolve_index("operator()", chosen[axis], static_cast<int>(axis), shape_[axis]) * strides_[axis];
    }
    return offset;
  }

  /// A shape of rank 0 cannot say that there is no element, so this throws state_error if there is none.
  void check_has_elements([[maybe_unused]] const char* op) const {
    if (Rank == 0 && data_ == nullptr) {
      detail::fail<state_error>(op, "the tensor was moved from or never given a value; assign to it first");
    }
  }

 private:
  T* data_ = nullptr;
  shape_t<Rank> shape_{};
  shape_t<Rank> strides_{};
  Device device_{};
  detail::storage_ptr<Device> owner_;
};

}  // namespace tenweld::inline v1
