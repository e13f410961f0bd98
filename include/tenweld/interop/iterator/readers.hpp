// What an iterator calls to get the element at a flat index.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "tenweld/tensor.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// A merged loop over `Count` operands, by value, so that a kernel can take it.
template <int Rank, int Count>
class addresser {
 public:
  addresser() = default;

  explicit addresser(const loop& nest) : outermost_(nest.rank - 1) {
    for (int axis = 0; axis < axes; ++axis) extents_[axis] = nest.extents[axis];
    for (int k = 0; k < Count; ++k) {
      first_[k] = nest.operands[k].data;
      for (int axis = 0; axis < axes; ++axis) strides_[k][axis] = nest.operands[k].strides[axis];
    }
  }

  TENWELD_GENERIC void locate(std::int64_t index, std::byte* (&addresses)[std::size_t{Count}]) const {
    for (int k = 0; k < Count; ++k) addresses[k] = first_[k];
    for (int axis = 0; axis < axes; ++axis) {
      const std::int64_t outer = axis < outermost_ ? index / extents_[axis] : 0;
      for (int k = 0; k < Count; ++k) addresses[k] += (index - outer * extents_[axis]) * strides_[k][axis];
      index = outer;
    }
  }

 private:
  static constexpr int axes = largest(1, Rank);

  int outermost_ = 0;
  std::int64_t extents_[std::size_t{axes}] = {};
  std::byte* first_[std::size_t{Count}] = {};
  std::int64_t strides_[std::size_t{Count}][std::size_t{axes}] = {};
};

template <class T, int Rank>
class stored_reader {
 public:
  using reference = T&;

  stored_reader() = default;
  explicit stored_reader(const loop& nest) : places_(nest) {}

  [[nodiscard]] TENWELD_HOST_DEVICE T& at(std::int64_t index) const {
    std::byte* address[1];
    places_.locate(index, address);
    return *reinterpret_cast<T*>(address[0]);
  }

 private:
  addresser<Rank, 1> places_;
};

/// Vecs one pack through the kernel of an assignment, so the bits are the same.
template <class Term, int... Slots>
typename Term::value_type value_on_host(const program<Term>& code, std::byte* const* addresses,
                                        indices<Slots...> /*all*/) {
  const auto input_plane = [&]<class T>(int slot, type_list<T> /*type*/) {
    const void* source = std::same_as<T, address_input> ? static_cast<const void*>(addresses + slot) : addresses[slot];
    return plane{static_cast<std::byte*>(const_cast<void*>(source)), 0, 0};
  };
  return [&]<class... Inputs>(type_list<Inputs...> /*inputs*/) {
    typename Term::value_type results[64];
    const plane planes[] = {{reinterpret_cast<std::byte*>(results), 0, sizeof(results[0])},
                            input_plane(Slots, type_list<Inputs>{})...};
    simd::dispatch<host::line_kernel<program<Term>>>()(&code, planes, 1, simd::vector_bytes() / program<Term>::widest,
                                                       {});
    return results[0];
  }(typename Term::inputs{});
}

#if TENWELD_HAS_CUDA
namespace gpu_backend {

/// A term's Source.
struct elements_at {
  template <class T>
  using value = lane<T>;

  std::byte* const* addresses;

  template <int Slot, class T>
  TENWELD_NODISCARD TENWELD_DEVICE auto read() const {
    if constexpr (std::same_as<T, address_input>) {
      return from_bits<T>(reinterpret_cast<std::uintptr_t>(addresses[Slot]));
    } else {
      return from_bits<T>(*reinterpret_cast<const unsigned_of_size<sizeof(T)>*>(addresses[Slot]));
    }
  }
};

}  // namespace gpu_backend
#endif

template <class Term, int Rank, class Device>
class expression_reader {
 public:
  using reference = typename Term::value_type;

  expression_reader() = default;
  expression_reader(const Term& term, const loop& nest) : code_{{{term}}}, places_(nest) {}
  expression_reader(const expression_reader&) = default;
  ~expression_reader() = default;

  /// By copying anew, because a caller's lambda cannot be assigned.
  TENWELD_HOST_DEVICE expression_reader& operator=(const expression_reader& other) {
    if (this == &other) return *this;
    this->~expression_reader();
    new (this) expression_reader(other);
    return *this;
  }

  /// The iterator has checked that this runs on `Device`.
  [[nodiscard]] TENWELD_HOST_DEVICE reference at(std::int64_t index) const {
    std::byte* addresses[std::size_t{count}];
    places_.locate(index, addresses);
    reference value{};
#if defined(__CUDA_ARCH__)
    if constexpr (std::same_as<Device, gpu>) {
      const auto computed = item_at<0>(code_.terms).template evaluate<0>(gpu_backend::elements_at{addresses});
      value = bit_cast<reference>(gpu_backend::to_bits<reference>(computed));
    }
#else
    if constexpr (std::same_as<Device, cpu>) value = value_on_host(code_, addresses, indices_below<count>{});
#endif
    return value;
  }

 private:
  static constexpr int count = Term::inputs::size;

  program<Term> code_;
  addresser<Rank, count> places_;
};

template <tensor_like X>
auto* choose_reader() {
  if constexpr (stored<X>) {
    return static_cast<stored_reader<std::remove_pointer_t<decltype(std::declval<X&>().data())>, X::rank>*>(nullptr);
  } else {
    return static_cast<expression_reader<typename X::term_type, X::rank, device_t<X>>*>(nullptr);
  }
}

template <tensor_like X>
using reader_for = std::remove_pointer_t<decltype(choose_reader<X>())>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
