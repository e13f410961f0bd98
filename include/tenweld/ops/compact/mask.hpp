// Picking the values where a mask is nonzero, and putting them back. The mask is evaluated once and never stored.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/ops/compact/where.hpp"
#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/elementwise/math.hpp"
#include "tenweld/ops/elementwise/transfer.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <class X, class Mask>
constexpr bool can_mask() {
  constexpr bool mask_rank_fits = Mask::rank >= 1 && Mask::rank <= X::rank;
  static_assert(mask_rank_fits, "tenweld: the mask needs at least one axis, and no more than the tensor has.");
  return mask_rank_fits && on_one_device<X, Mask>() && can_compute<device_t<X>>();
}

/// The shape of `x` with the mask's axes as one. Throws shape_error unless the mask has their extents.
template <int Rank>
shape_t<Rank> masked_shape(const char* op, int_list x, int_list mask, int axis) {
  if (axis + mask.size() > x.size() || !same_values(mask, {x.begin() + axis, mask.size()})) {
    fail<shape_error>(op, "the mask has shape ", mask, " and the tensor ", x,
                      "; the mask must have the tensor's extents from axis ", axis, " on");
  }
  shape_t<Rank> shape{};
  for (int i = 0; i < Rank; ++i) {
    shape[static_cast<std::size_t>(i)] = i < axis ? x[i] : i == axis ? element_count(mask) : x[i + mask.size() - 1];
  }
  return shape;
}

template <tensor_like X>
auto in_memory(const X& x) {
  if constexpr (stored<X>) {
    return view<const value_t<X>, X::rank, device_t<X>>(x);
  } else {
    return eval(x);
  }
}

/// `x` in the shape that `masked_shape` gave. Several axes may take a copy to become one.
template <tensor_like X, std::size_t Rank>
auto with_mask_axes_joined(const char* op, const X& x, [[maybe_unused]] const std::array<std::int64_t, Rank>& shape) {
  if constexpr (Rank == X::rank) {
    return placeholder(x);
  } else {
    return reshape(row_major(op, x), shape);
  }
}

template <class T>
using sink_of = value_sink<unsigned_of_size<sizeof(T)>>;

/// Copies between row `i` of a packed matrix and row `places[i]` of a spread one, for each `i` below `count`.
template <class Word>
struct move_rows {
  Word* to;
  const Word* from;
  const std::int64_t* places;
  const std::int64_t* count;
  std::int64_t width;
  bool spreads;

  TENWELD_HOST_DEVICE void operator()(std::int64_t i, std::int64_t column) const {
    if (i >= *count) return;
    to[(spreads ? places[i] : i) * width + column] = from[(spreads ? i : places[i]) * width + column];
  }
};

/// Finds the first `capacity` true places of `mask`, moves those rows of `width` elements between row-major `to` and
/// `from`, and returns the true total.
template <stored To, stored From, tensor_like Mask, class Device>
auto move_masked_rows(const char* op, To& to, const From& from, const Mask& mask, std::int64_t capacity,
                      std::int64_t width, bool spreads, const Device& device) {
  using word = unsigned_of_size<sizeof(value_t<To>)>;
  auto places = empty<std::int64_t>({capacity}, device);
  auto count = empty<std::int64_t>({}, device);
  flatnonzero_into(places, count, mask);
  const move_rows<word> move{reinterpret_cast<word*>(to.data()),
                             reinterpret_cast<const word*>(from.data()),
                             places.data(),
                             count.data(),
                             width,
                             spreads};
  footprint<Device> used(op, device);
  used.reads(bytes_of(count));
  used.reads(bytes_of(from));
  used.writes(bytes_of(to), covers::part);
  for_each_index({capacity, width}, move, device);
  return count;
}

struct check_enough_values {
  const std::int64_t* count;
  index_check supplied;

  TENWELD_HOST_DEVICE void operator()() const {
    if (*count > supplied.extent) supplied.report(*count - 1);
  }
};

}  // namespace impl

/// As TensorFlow's: the mask covers the axes of `x` from `axis` on, and they become one axis that holds the true
/// places. Throws shape_error for a mask of another shape. Waits for the count.
template <tensor_like X, tensor_like Mask>
[[nodiscard]] auto boolean_mask(const X& x, const Mask& mask, detail::list_entry axis = 0) {
  constexpr const char* op = "boolean_mask";
  if constexpr (impl::can_mask<X, Mask>()) {
    using T = value_t<X>;
    constexpr int rank = X::rank - Mask::rank + 1;
    const int first = detail::resolve_axis(op, axis.value, X::rank);
    const auto shape = impl::masked_shape<rank>(op, x.shape(), mask.shape(), first);
    const auto device = impl::device_for(op, x, mask);
    if constexpr (rank == 1) {
      const auto values = impl::in_memory(x);
      detail::storage_ptr<device_t<X>> results;
      const std::int64_t count = impl::condition_loop(op, mask, values).compact_all(device, [&](std::int64_t capacity) {
        auto room = impl::uninitialized<T, 1>(op, {capacity}, device);
        results = room.owner();
        return impl::sink_of<T>{impl::output_along(view(room), 0)};
      });
      return tensor<T, 1, device_t<X>>(results, {count}, device);
    } else {
      return eval(gather(impl::with_mask_axes_joined(op, x, shape), flatnonzero(mask), first));
    }
  } else {
    return x;
  }
}

/// `boolean_mask` on axis 0 that never waits. `count` gets the true total; what does not fit in `out` is dropped, and
/// the rest of `out` is left alone.
template <write_target Out, stored Count, tensor_like X, tensor_like Mask>
void boolean_mask_into(Out&& out, Count&& count, const X& x, const Mask& mask) {
  constexpr const char* op = "boolean_mask_into";
  constexpr int rank = X::rank - Mask::rank + 1;
  constexpr bool same_type = std::same_as<value_t<Out>, value_t<X>>;
  static_assert(same_type, "tenweld: `out` must have the element type of the values. Use cast<T>(x).");
  if constexpr (same_type && impl::can_mask<X, Mask>() && impl::can_compact_into<Out, rank, Count, 0, X, Mask>()) {
    const auto shape = impl::masked_shape<rank>(op, x.shape(), mask.shape(), 0);
    const auto device = impl::device_for(op, out, count, x, mask);
    if constexpr (rank == 1) {
      const auto values = impl::in_memory(x);
      impl::condition_loop(op, mask, values).compact_to(device, view(out), view(count), [](const auto& target) {
        return impl::sink_of<value_t<X>>{impl::output_along(target, 0)};
      });
    } else {
      if (!detail::same_values({out.shape().data() + 1, rank - 1}, {shape.data() + 1, rank - 1})) {
        detail::fail<shape_error>(op, "`out` has shape ", out.shape(), " and the result at most ", shape,
                                  "; all but the first extent must be equal");
      }
      const impl::region written(op, out);
      impl::check_separate(op, written, impl::region(op, count));
      const auto values = impl::row_major(op, x);
      const impl::region read(op, values);
      const auto fill_rows = [&](auto& rows) {
        const std::int64_t width = detail::element_count({shape.data() + 1, rank - 1});
        return impl::move_masked_rows(op, rows, values, mask, detail::lesser(out.shape()[0], shape[0]), width, false,
                                      device);
      };
      if (detail::is_row_major(out.shape(), out.strides()) && !written.may_overlap(read.only, read.nest)) {
        assign(count, fill_rows(out));
      } else {
        auto rows = eval(out);
        assign(count, fill_rows(rows));
        assign(out, rows);
      }
    }
  }
}

/// The adjoint of `boolean_mask` on axis 0: `values` in order at the true places, and zeros elsewhere. Spare values are
/// ignored, and too few count as a bad index. Does not wait.
template <tensor_like Values, tensor_like Mask>
[[nodiscard]] auto unmask(const Values& values, const Mask& mask) {
  constexpr const char* op = "unmask";
  if constexpr (impl::has_an_axis<Values::rank>() && impl::on_one_device<Values, Mask>() &&
                impl::can_compute<device_t<Values>>()) {
    const auto device = impl::device_for(op, values, mask);
    const detail::int_list row{values.shape().data() + 1, Values::rank - 1};
    shape_t<Mask::rank + Values::rank - 1> shape{};
    auto* next = shape.data();
    for (const std::int64_t extent : mask.shape()) *next++ = extent;
    for (const std::int64_t extent : row) *next++ = extent;

    auto result = zeros<value_t<Values>>(shape, device);
    const auto count = impl::move_masked_rows(op, result, impl::row_major(op, values), mask, values.shape()[0],
                                              detail::element_count(row), true, device);
    detail::footprint<device_t<Values>> used(op, device);
    auto supplied = used.check(values.shape()[0]);
    supplied.advice = "the mask has more true places than there are values, so give one for each";
    used.writes(impl::bytes_of(result), detail::covers::part);
    for_each_index({}, impl::check_enough_values{count.data(), supplied}, device);
    return result;
  } else {
    return values;
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
