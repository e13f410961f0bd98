#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/core/backlog.hpp"
#include "tenweld/memory/concepts.hpp"
#include "tenweld/memory/storage.hpp"
#include "tenweld/memory/view.hpp"
#include "tenweld/plan/shapes.hpp"

namespace tenweld::inline v1 {

/// Owns row-major elements. A value, as std::vector is: a copy is deep.
///
/// After `a = b` the elements of `a` equal those of `b`. With the same shape they are written in place, even by a move,
/// so views of `a` see them. Otherwise `a` takes new storage on the device of `b`, and old views keep the old elements.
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

  tensor& operator=(const tensor& other) {
    if (this == &other) return *this;
    if (other.owner() && fits(other)) {
      detail::backlog::catch_up();
      copy_elements(other);
    } else {
      elements_.rebind(tensor(other).elements_);
    }
    return *this;
  }

  // NOLINTNEXTLINE(performance-noexcept-move-constructor): writing in place can fail
  tensor& operator=(tensor&& other) {
    if (this == &other || (other.owner() && fits(other))) {
      *this = std::as_const(other);
    } else {
      elements_.rebind(tensor(std::move(other)).elements_);
    }
    return *this;
  }

  template <tensor_like Source, class = impl::configuration>
  tensor& operator=(const Source& source) {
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
        elements_.rebind(eval_as(std::type_identity<T>{}, source).elements_);
      }
    }
    return *this;
  }

  /// Fills the tensor.
  template <number Number, class = impl::configuration>
  tensor& operator=(Number value) {
    assign(*this, value);
    return *this;
  }

  [[nodiscard]] const shape_t<Rank>& shape() const noexcept { return elements_.shape(); }
  [[nodiscard]] const shape_t<Rank>& strides() const noexcept { return elements_.strides(); }
  [[nodiscard]] std::int64_t size() const noexcept { return elements_.size(); }
  [[nodiscard]] T* data() { return first(); }
  [[nodiscard]] const T* data() const { return first(); }
  [[nodiscard]] const Device& device() const noexcept { return elements_.device(); }
  [[nodiscard]] const detail::storage_ptr<Device>& owner() const noexcept { return elements_.owner(); }
  void check_has_elements(const char* op) const {
    if (!owner()) elements_.check_has_elements(op);
  }

  /// Negative indices count from the end. Throws index_error.
  template <detail::integer... Indices>
  T& operator()(Indices... indices) {
    check_has_elements("operator()");
    elements_.prepare_for_host_write();
    return first()[elements_.offset_of(indices...)];
  }
  template <detail::integer... Indices>
  const T& operator()(Indices... indices) const {
    check_has_elements("operator()");
    return first()[elements_.offset_of(indices...)];
  }

  operator view<T, Rank, Device>() { return {first(), shape(), strides(), device(), owner()}; }
  operator view<const T, Rank, Device>() const { return {first(), shape(), strides(), device(), owner()}; }

 private:
  /// Inside a map_fn, the result of a reduction has no address until one is asked for.
  [[nodiscard]] T* first() const {
    return elements_.data() != nullptr || !owner() ? elements_.data() : static_cast<T*>(owner()->settle());
  }

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(size()) * sizeof(T); }

  template <class Source>
  [[nodiscard]] bool fits(const Source& source) const {
    return owner() && size() != 0 && shape() == source.shape();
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

/// The view that a tensor or view of this type gives: read-only for a const tensor.
template <stored X>
using view_t = view<std::remove_pointer_t<decltype(std::declval<X&>().data())>, rank_of<X>, device_t<X>>;

template <stored X>
view(X&&) -> view<std::remove_pointer_t<decltype(std::declval<X&>().data())>, rank_of<X>, device_t<X>>;

}  // namespace tenweld::inline v1
