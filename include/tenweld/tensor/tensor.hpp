#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/layout/shapes.hpp"
#include "tenweld/tensor/concepts.hpp"
#include "tenweld/tensor/storage.hpp"
#include "tenweld/tensor/view.hpp"

namespace tenweld::inline v1 {

/// Owns row-major elements. A value, as std::vector is: a copy is deep.
///
/// A move takes the storage and the device, and old views keep the old elements. Any other `a = b` writes in place if
/// the shapes are equal, so that views of `a` see it, and otherwise takes new storage on the device of `b`.
template <class T, int Rank, device_tag Device = cpu>
class tensor : public detail::stored_base {
  static_assert(!std::is_const_v<T>, "tenweld: a tensor owns its elements. Use const tensor<T> or view<const T>.");

 public:
  using value_type = T;
  using device_type = Device;
  static constexpr int rank = Rank;

  /// Has no elements.
  tensor() = default;

  /// Adopts storage that is large enough for `shape`.
  tensor(const detail::storage_ptr<Device>& storage, const shape_t<Rank>& shape, const Device& device)
      : elements_(storage ? static_cast<T*>(storage->data()) : nullptr, shape, detail::row_major_strides(shape), device,
                  storage) {}

  tensor(const tensor& other)
      : tensor(other.owner() && other.size() != 0 ? other.owner()->allocate_another(other.device(), other.bytes())
                                                  : nullptr,
               other.shape(), other.device()) {
    copy_elements(other);
  }

  tensor(tensor&& other) noexcept : elements_(std::move(other.elements_)) { other.elements_.rebind({}); }

  /// Evaluates an expression or copies a view, converting as `cast` does.
  template <tensor_like Source, class = impl::configuration>
  tensor(const Source& source) {
    *this = source;
  }

  ~tensor() = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator): those for a temporary are deleted
  tensor& operator=(const tensor& other) & {
    if (this == &other) return *this;
    if (other.owner() && fits(other)) {
      copy_elements(other);
    } else {
      *this = tensor(other);
    }
    return *this;
  }

  tensor& operator=(tensor&& other) & noexcept {
    elements_.rebind(tensor(std::move(other)).elements_);
    return *this;
  }

  /// A result of another type is converted into new storage, so that the type does not decide what old views see.
  template <class Other, class = impl::configuration>
    requires(!std::same_as<Other, T>)
  tensor& operator=(tensor<Other, Rank, Device>&& other) & {
    return *this = eval_as(std::type_identity<T>{}, other);
  }

  template <tensor_like Source, class = impl::configuration>
  tensor& operator=(const Source& source) & {
    constexpr bool same_rank = Source::rank == Rank;
    constexpr bool same_device = std::same_as<device_t<Source>, Device>;
    static_assert(same_rank,
                  "tenweld: the two sides of = differ in rank. Fix the rank, or broadcast with assign(t, e).");
    static_assert(same_device,
                  "tenweld: the two sides of = are on different devices. Use to(x, device) or copy(dst, src).");
    if constexpr (same_rank && same_device) {
      if (fits(source)) {
        assign(*this, source);
      } else {
        *this = eval_as(std::type_identity<T>{}, source);
      }
    }
    return *this;
  }

  /// Fills the tensor.
  template <number Number, class = impl::configuration>
  tensor& operator=(Number value) & {
    assign(*this, value);
    return *this;
  }

  template <operand_like Source>
  void operator=(Source&&) && = delete;  // a new tensor would take the write: for a mask, say x = where(m, 0, x)
  // NOLINTEND(misc-unconventional-assign-operator)

  [[nodiscard]] const shape_t<Rank>& shape() const noexcept { return elements_.shape(); }
  [[nodiscard]] const shape_t<Rank>& strides() const noexcept { return elements_.strides(); }
  [[nodiscard]] std::int64_t size() const noexcept { return elements_.size(); }
  [[nodiscard]] T* data() { return first(); }
  [[nodiscard]] const T* data() const { return first(); }
  [[nodiscard]] T* unwatched_data() { return first(); }
  [[nodiscard]] const T* unwatched_data() const { return first(); }
  [[nodiscard]] const Device& device() const noexcept { return elements_.device(); }
  [[nodiscard]] const detail::storage_ptr<Device>& owner() const noexcept { return elements_.owner(); }
  void check_has_elements(const char* op) const {
    if (!owner()) elements_.check_has_elements(op);
  }

  /// Negative indices count from the end. Throws index_error.
  template <detail::integer... Indices>
  T& operator()(Indices... indices) & {
    check_has_elements("operator()");
    return first()[elements_.offset_of(indices...)];
  }
  template <detail::integer... Indices>
  const T& operator()(Indices... indices) const& {
    check_has_elements("operator()");
    return first()[elements_.offset_of(indices...)];
  }

  operator view<T, Rank, Device>() { return {first(), shape(), strides(), device(), owner()}; }
  operator view<const T, Rank, Device>() const { return {first(), shape(), strides(), device(), owner()}; }

 private:
  /// Inside a pure map_fn, the result of a reduction has no address until one is asked for.
  [[nodiscard]] T* first() const {
    T* const known = elements_.unwatched_data();
    return known != nullptr || !owner() ? known : static_cast<T*>(owner()->settle());
  }

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(size()) * sizeof(T); }

  template <class Source>
  [[nodiscard]] bool fits(const Source& source) const {
    return owner() && size() != 0 && detail::same_values(shape(), source.shape());
  }

  void copy_elements(const tensor& other) {
    if (owner()) {
      owner()->copy_from(detail::common_device("operator=", device(), other.device()), other.data(), bytes());
    }
  }

  view<T, Rank, Device> elements_;
};

template <tensor_like Source>
tensor(const Source&) -> tensor<value_t<Source>, Source::rank, device_t<Source>>;

namespace detail {

template <class X>
inline constexpr bool is_tensor = false;
template <class T, int Rank, class Device>
inline constexpr bool is_tensor<tensor<T, Rank, Device>> = true;

/// An `X&&` that owns its elements and is about to die, so that a write to it would be lost.
template <class X>
concept temporary_tensor = is_tensor<X>;

}  // namespace detail

/// An `X&&` that an op may write to: a view, or a tensor that has a name.
template <class X>
concept write_target = stored<X> && !detail::temporary_tensor<X>;

/// The view that a tensor or view of this type gives: read-only for a const tensor.
template <stored X>
using view_t = view<std::remove_pointer_t<decltype(std::declval<X&>().data())>, rank_of<X>, device_t<X>>;

template <stored X>
view(X&&) -> view<std::remove_pointer_t<decltype(std::declval<X&>().data())>, rank_of<X>, device_t<X>>;

}  // namespace tenweld::inline v1
