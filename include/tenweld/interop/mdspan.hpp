// Views of mdspans, and mdspans of tensors. Any implementation with the standard's interface will do.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <version>

#if defined(__cpp_lib_mdspan)
#include <mdspan>
#endif
#if __has_include(<cuda/std/mdspan>)
#include <cuda/std/mdspan>
#endif

#include "tenweld/interop/span.hpp"
#include "tenweld/tensor.hpp"

namespace tenweld::inline v1 {
namespace detail {

/// An mdspan whose elements lie at a pointer plus strides.
template <class M>
concept strided_mdspan = std::same_as<typename M::data_handle_type, typename M::element_type*> &&
                         std::same_as<typename M::reference, typename M::element_type&> && M::is_always_strided();

/// Throws shape_error unless an `M` has room for the shape and can index all of the elements.
template <strided_mdspan M>
void check_mdspan_extents(int_list shape, int_list strides) {
  constexpr auto most = static_cast<std::uint64_t>(highest<typename M::index_type>);
  std::int64_t span = 1;
  std::int64_t largest_number = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::size_t fixed = M::static_extent(static_cast<std::size_t>(axis));
    if (fixed != std::dynamic_extent && std::cmp_not_equal(fixed, shape[axis])) {
      fail<shape_error>("as_mdspan", "shape ", shape, " does not have the static extent ", fixed, " on axis ", axis);
    }
    if (strides[axis] <= 0) {
      fail<shape_error>("as_mdspan", "an mdspan's strides are positive, but these are ", strides, "; eval it first");
    }
    span += (shape[axis] - 1) * strides[axis];
    largest_number = greater(largest_number, greater(shape[axis], strides[axis]));
  }
  if (std::cmp_greater(greater(span, largest_number), most)) {
    fail<shape_error>("as_mdspan", "shape ", shape, " with strides ", strides, " needs indices past ", most,
                      "; use a wider index type");
  }
}

/// Throws shape_error unless each axis steps over the whole of those with smaller strides, as layout_stride requires.
/// That is more than that no two indices meet. Axes of extent 1 have the stride 1, and so come first.
inline void check_strides_nest(int_list shape, int_list strides) {
  for (int inner = 0; inner < shape.size(); ++inner) {
    for (int outer = 0; outer < shape.size(); ++outer) {
      if (inner == outer || shape[inner] < 2 || shape[outer] < 2 || strides[outer] < strides[inner]) continue;
      if (strides[outer] / shape[inner] >= strides[inner]) continue;
      fail<shape_error>("as_mdspan", "shape ", shape, " has strides ", strides,
                        ", but layout_stride needs that of axis ", outer, " to be at least the extent of axis ", inner,
                        " times its stride; eval it first");
    }
  }
}

/// The strides of a view, with those that are never multiplied chosen to suit layout_stride.
template <std::size_t Rank>
std::array<std::int64_t, Rank> mdspan_strides(const std::array<std::int64_t, Rank>& shape,
                                              std::array<std::int64_t, Rank> strides) {
  const bool is_empty = element_count(shape) == 0;
  std::int64_t packed = 1;
  for (std::size_t axis = Rank; axis-- != 0;) {
    if (shape[axis] < 2) {
      strides[axis] = 1;
    } else if (is_empty) {
      strides[axis] = std::exchange(packed, packed * shape[axis]);
    }
  }
  return strides;
}

/// Throws shape_error if the layout of `M` cannot have these strides.
template <strided_mdspan M, std::size_t... Axes>
typename M::mapping_type mdspan_mapping([[maybe_unused]] int_list shape, [[maybe_unused]] int_list strides,
                                        std::index_sequence<Axes...> /*all*/) {
  using mapping = typename M::mapping_type;
  using index = typename M::index_type;
  const typename M::extents_type extents{static_cast<index>(shape[Axes])...};
  if constexpr (sizeof...(Axes) == 0) {
    return mapping{};
  } else if constexpr (!std::is_constructible_v<mapping, decltype(extents)>) {
    check_strides_nest(shape, strides);
    return mapping(extents, decltype(std::declval<mapping>().strides()){static_cast<index>(strides[Axes])...});
  } else {
    const mapping implied(extents);
    const shape_t<sizeof...(Axes)> wanted{static_cast<std::int64_t>(implied.stride(Axes))...};
    if (element_count(shape) != 0 && ((shape[Axes] != 1 && strides[Axes] != wanted[Axes]) || ...)) {
      fail<shape_error>("as_mdspan", "this layout has strides ", wanted, ", not ", strides, "; use layout_stride");
    }
    return implied;
  }
}

}  // namespace detail

inline namespace TENWELD_CONFIG {

/// A view of an mdspan's elements, which must outlive it.
template <detail::strided_mdspan M, device_tag Device>
auto wrap(const M& elements, const Device& device) {
  shape_t<M::rank()> shape{};
  shape_t<M::rank()> strides{};
  if constexpr (M::rank() != 0) {
    for (std::size_t axis = 0; axis != M::rank(); ++axis) {
      shape[axis] = detail::list_entry(elements.extent(axis)).value;
      strides[axis] = detail::list_entry(elements.stride(axis)).value;
    }
  }
  return wrap(elements.data_handle(), shape, strides, device);
}

template <detail::strided_mdspan M>
void wrap(const M&) = delete;  // say whose memory it is: wrap(m, cpu{})

/// The elements as an mdspan of type `M`. It keeps nothing alive.
/// Throws shape_error where the extents, index type or layout of `M` do not fit. No standard layout has a flipped or
/// broadcast axis, or a step that does not divide its row, as in `x[:, ::2]` of the shape [4, 5].
template <detail::strided_mdspan M, stored X>
M as_mdspan(X&& x) {
  constexpr bool same_rank = M::rank() == rank_of<X>;
  static_assert(same_rank, "tenweld: the mdspan and the tensor differ in rank.");
  static_assert(detail::can_lend<X>());
  x.check_has_elements("as_mdspan");
  const auto strides = detail::mdspan_strides(x.shape(), x.strides());
  detail::check_mdspan_extents<M>(x.shape(), strides);
  return M(x.data(), detail::mdspan_mapping<M>(x.shape(), strides, std::make_index_sequence<M::rank()>{}));
}

#if defined(__cpp_lib_mdspan)
/// As a std::mdspan with dynamic extents and layout_stride.
template <stored X>
auto as_mdspan(X&& x) {
  using T = std::remove_pointer_t<decltype(x.data())>;
  return as_mdspan<std::mdspan<T, std::dextents<std::int64_t, rank_of<X>>, std::layout_stride>>(std::forward<X>(x));
}
#endif

#if __has_include(<cuda/std/mdspan>)
/// As a cuda::std::mdspan with dynamic extents and layout_stride, which a kernel can take.
template <stored X>
auto as_cuda_mdspan(X&& x) {
  using T = std::remove_pointer_t<decltype(x.data())>;
  using extents = ::cuda::std::dextents<std::int64_t, rank_of<X>>;
  return as_mdspan<::cuda::std::mdspan<T, extents, ::cuda::std::layout_stride>>(std::forward<X>(x));
}
#endif

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
