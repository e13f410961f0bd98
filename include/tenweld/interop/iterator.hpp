// Random-access iterators over any tensor, view or expression, in row-major order, for std:: algorithms and Thrust's.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <type_traits>
#include <utility>

#include "tenweld/interop/iterator/readers.hpp"
#include "tenweld/tensor.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {

/// Owns nothing. That of a tensor or view gives references, and that of an expression computes values.
/// Reading gpu elements on the host throws state_error.
template <class Reader, device_tag Device>
class element_iterator {
 public:
  using iterator_category = std::random_access_iterator_tag;
  using difference_type = std::ptrdiff_t;
  using reference = typename Reader::reference;
  using value_type = std::remove_cvref_t<reference>;
  using pointer = std::add_pointer_t<reference>;

  element_iterator() = default;
  element_iterator(const Reader& reader, difference_type index) : reader_(reader), index_(index) {}

  TENWELD_HOST_DEVICE reference operator*() const { return (*this)[0]; }
  TENWELD_HOST_DEVICE reference operator[](difference_type n) const {
#if defined(__CUDA_ARCH__)
    if constexpr (std::same_as<Device, cpu>) __trap();
#else
    if (std::same_as<Device, gpu>) refuse_host();
#endif
    return reader_.at(index_ + n);
  }

  TENWELD_HOST_DEVICE element_iterator& operator+=(difference_type n) {
    index_ += n;
    return *this;
  }
  TENWELD_HOST_DEVICE element_iterator& operator-=(difference_type n) { return *this += -n; }
  TENWELD_HOST_DEVICE element_iterator& operator++() { return *this += 1; }
  TENWELD_HOST_DEVICE element_iterator& operator--() { return *this -= 1; }
  TENWELD_HOST_DEVICE element_iterator operator++(int) { return ++*this - 1; }
  TENWELD_HOST_DEVICE element_iterator operator--(int) { return --*this + 1; }

  TENWELD_HOST_DEVICE friend element_iterator operator+(element_iterator at, difference_type n) { return at += n; }
  TENWELD_HOST_DEVICE friend element_iterator operator+(difference_type n, element_iterator at) { return at += n; }
  TENWELD_HOST_DEVICE friend element_iterator operator-(element_iterator at, difference_type n) { return at -= n; }
  TENWELD_HOST_DEVICE friend difference_type operator-(const element_iterator& a, const element_iterator& b) {
    return a.index_ - b.index_;
  }

  // Written out, because device code cannot use the results of <=>.
  TENWELD_HOST_DEVICE bool operator==(const element_iterator& other) const { return index_ == other.index_; }
  TENWELD_HOST_DEVICE bool operator<(const element_iterator& other) const { return index_ < other.index_; }
  TENWELD_HOST_DEVICE bool operator>(const element_iterator& other) const { return index_ > other.index_; }
  TENWELD_HOST_DEVICE bool operator<=(const element_iterator& other) const { return index_ <= other.index_; }
  TENWELD_HOST_DEVICE bool operator>=(const element_iterator& other) const { return index_ >= other.index_; }

 private:
  static void refuse_host() {
    detail::fail<state_error>("elements", "the host cannot read gpu memory; use to(x, cpu{}), or include ",
                              "<tenweld/interop/thrust.hpp> and call a Thrust algorithm");
  }

  Reader reader_;
  difference_type index_ = 0;
};

/// What `elements` returns. `X` is a view or an expression. It keeps alive all that its iterators read.
template <tensor_like X>
class element_range {
 public:
  using iterator = element_iterator<impl::reader_for<X>, device_t<X>>;

  explicit element_range(X x) : source_(std::move(x)), unfinished_(source_), reader_(make_reader()) {}

  [[nodiscard]] iterator begin() const { return {reader_, 0}; }
  [[nodiscard]] iterator end() const { return {reader_, size()}; }
  [[nodiscard]] std::int64_t size() const { return source_.size(); }

 private:
  impl::reader_for<X> make_reader() {
    constexpr int inputs = decltype(impl::recipes_in<X>())::size;  // nvcc 12.4 mistranslates the term's own count
    detail::operand table[inputs];
    detail::operand* next = table;
    impl::append_operands("elements", source_, next);
    unfinished_.compute("elements", source_.device(), table);
    detail::loop nest(source_.shape(), table, inputs, 0);
    detail::merge_axes(nest);
#if TENWELD_HAS_CUDA
    detail::footprint<device_t<X>>("elements", source_.device()).reads_inputs(nest);  // so that a graph keeps them
#endif
    if constexpr (stored<X>) {
      return impl::reader_for<X>(nest);
    } else {
      auto bound = source_.term();
      detail::bind_to_stream("elements", source_.device(), bound);
      return {bound, nest};
    }
  }

  X source_;
  impl::pending_inputs<device_t<X>, X> unfinished_;
  impl::reader_for<X> reader_;
};

/// The elements as a range. A convolution among an expression's operands is computed now, on its stream; all else is
/// read when an iterator is.
template <tensor_like X>
auto elements(X&& x) {
  if constexpr (stored<X>) {
    return element_range<view_t<X>>(x);
  } else {
    return element_range<std::remove_cvref_t<X>>(x);
  }
}

/// The first of `elements(x)`, valid while the tensors in `x` live. With `end`, it lets `for (auto v : x)` compile.
template <tensor_like X>
auto begin(X&& x) {
  constexpr bool needs_no_temporary = std::is_empty_v<impl::pending_inputs<device_t<X>, std::remove_cvref_t<X>>>;
  static_assert(needs_no_temporary, "tenweld: a convolution's result needs an owner. Keep auto all = elements(e).");
  return elements(x).begin();
}

template <tensor_like X>
auto end(X&& x) {
  return begin(x) + x.size();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
