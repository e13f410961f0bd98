// Writes at indices. Values broadcast and are converted as by `cast`; operands that overlap the destination act as if
// they were read first. Negative indices count from the end. One that is out of range touches no memory and throws
// index_error; on a gpu, when the destination is read. Nothing here waits.
// Each throws shape_error, and changes nothing, if the shapes do not fit or the destination overlaps itself.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/backend/gpu/host_link.hpp"
#include "tenweld/expr/promotion.hpp"
#include "tenweld/ops/elementwise/create.hpp"
#include "tenweld/ops/elementwise/views.hpp"
#include "tenweld/ops/sort/cpu/scatter.hpp"
#include "tenweld/ops/sort/cpu/sort.hpp"
#include "tenweld/ops/sort/gpu/scatter.hpp"
#include "tenweld/ops/sort/gpu/sort.hpp"
#include "tenweld/ops/sort/plan/scatter.hpp"
#include "tenweld/ops/sort/scatter_steps.hpp"

namespace tenweld::inline v1 {

struct unordered_t {
  explicit unordered_t() = default;
};
/// Lets `scatter_add` add in any order.
inline constexpr unordered_t unordered{};

inline namespace TENWELD_CONFIG {
namespace impl {

enum class scatters : std::uint8_t { sums, unordered_sums, replacements };

template <class Destination, class Indices, class Values, int Rank>
constexpr bool can_scatter() {
  constexpr bool values_fit = rank_of<Values> <= Rank;
  static_assert(values_fit, "tenweld: the values have more axes than the places that the indices name. Use squeeze.");
  return values_fit && has_an_axis<rank_of<Destination>>() && is_writable<Destination>() &&
         holds_indices<value_t<Indices>>() && on_one_device<Destination, Indices, Values>() &&
         can_compute<device_t<Destination>>();
}

template <stored X>
auto fold(const X& x, int first, int end) {
  return folded(x.data(), x.shape(), x.strides(), first, end);
}

/// `x` in memory, as elements of T that writing to `written` does not change.
template <element T, operand_like X, class Device>
view<const T, rank_of<X>, Device> apart_from(const char* op, const region& written, const X& x, const Device& device) {
  if constexpr (stored<X>) {
    x.check_has_elements(op);
    if constexpr (std::same_as<value_t<X>, T>) {
      operand read = make_operand(x.data(), sizeof(T), x.shape(), x.strides());
      if (!written.may_overlap(read, loop(x.shape(), &read, 1, 0))) return x;
    }
  }
  shape_t<rank_of<X>> shape{};
  if constexpr (tensor_like<X>) shape = x.shape();
  auto copy = uninitialized<T, rank_of<X>>(op, shape, device);
  assign(copy, x);
  return std::as_const(copy);
}

/// Checks the indices and lays them out as `scatter_shape` says. Unless shared, they broadcast to `value_shape`.
template <tensor_like Indices, std::size_t Rank, class Device>
auto find_places(const char* op, const Indices& indices, const scatter_shape& shape,
                 const std::array<std::int64_t, Rank>& value_shape, int axis, const Device& device) {
  if constexpr (lazy<Indices>) {
    return find_places(op, eval(indices), shape, value_shape, axis, device);
  } else {
    indices.check_has_elements(op);
    const auto strides = broadcast_strides<Rank>(indices.shape(), indices.strides());
    footprint<Device> used(op, device);
    using source = folded<const value_t<Indices>>;
    const find_place<value_t<Indices>> find{
        shape.shares_indices ? source(indices.data(), indices.shape(), indices.strides(), 0, Indices::rank)
                             : source(indices.data(), value_shape, strides, axis, axis + 1),
        used.check(shape.extent)};
    const std::int64_t outer = shape.shares_indices ? 1 : shape.outer;
    auto places = uninitialized<place_t, 3>(op, {outer, shape.rows() / outer, shape.length}, device);
    used.reads(bytes_of(indices));
    used.writes(bytes_of(places), covers::whole);
    if constexpr (std::same_as<Device, cpu>) {
      if (shape.shares_indices && find.indices.along.is_contiguous()) {
        find_contiguous_places(device, find, shape.length, places.data());
        return places;
      }
    }
    call_at_each_index(op, places.shape(), places.data(), find, device);
    return places;
  }
}

/// `orders` sorts each row of places.
template <element T, class Device>
void add_runs(const char* op, const Device& device, const scattering<T>& job, const std::int64_t* orders) {
  constexpr bool on_gpu = std::same_as<Device, gpu>;
  const scatter_shape& shape = job.shape;
  const bool by_places = shape.extent <= shape.length;
  auto starts = uninitialized<place_t, 2>(op, {shape.rows(), by_places ? shape.extent + 1 : 0}, device);
  call_at_each_index(op, starts.shape(), starts.data(), find_run{job.places, orders, shape.length}, device);
  call_at_each_index(op, shape_t<3>{shape.outer, by_places ? shape.extent : shape.length, shape.inner},
                     static_cast<void*>(nullptr), add_run<T>{job, orders, by_places ? starts.data() : nullptr, on_gpu},
                     device);
  if constexpr (on_gpu) add_long_runs(op, device, job, orders);
}

template <scatters What, element T, class Device>
void run_scatter(const char* op, const Device& device, const scattering<T>& job) {
  constexpr bool replaces = What == scatters::replacements;
  constexpr bool on_cpu = std::same_as<Device, cpu>;
  const scatter_shape& shape = job.shape;
  const shape_t<3> steps{shape.outer, shape.length, shape.inner};
  if constexpr (on_cpu && replaces) {
    scatter_in_order(device, job, [](T /*old*/, T value) { return value; });
  } else if constexpr (on_cpu && !short_floating<T>) {
    scatter_in_order(device, job, [](T total, T value) { return wrapping_sum(total, value); });
  } else if constexpr (!on_cpu && !replaces && sizeof(T) > 1 && (integer<T> || What == scatters::unordered_sums)) {
    call_at_each_index(op, steps, static_cast<void*>(nullptr), add_atomically<T>{job}, device);
  } else {
    auto orders = uninitialized<std::int64_t, 2>(op, {shape.rows(), shape.length}, device);
    sort_rows(op, device, key_rows<place_t>{job.places, shape.rows(), shape.length, bits_for(shape.extent)},
              sorted_positions{orders.data(), shape.length, 1});
    if constexpr (replaces) {
      call_at_each_index(op, steps, static_cast<void*>(nullptr), store_last_of_run<T>{job, orders.data()}, device);
    } else {
      add_runs(op, device, job, orders.data());
    }
  }
}

/// In `value_shape` some axes stand for `axis` of the destination. Indices that vary only along those are shared.
template <scatters What, stored Destination, tensor_like Indices, operand_like Values, std::size_t Rank>
void scatter(const char* op, Destination& destination, const Indices& indices, const Values& values, int axis,
             const std::array<std::int64_t, Rank>& value_shape) {
  using T = value_t<Destination>;
  const int end = axis + static_cast<int>(Rank) - (rank_of<Destination> - 1);
  const auto device = device_for(op, destination, indices, values);
  check_shape(op, value_shape);
  check_broadcasts_to(op, shape_of(values), value_shape);
  const traced_op trace(op);
  const region written(op, view(destination));
  const std::int64_t length = element_count({value_shape.data() + axis, end - axis});
  const scatter_shape shape = plan_scatter(op, destination.shape(), axis, length, indices.size() == length);
  if (element_count(value_shape) == 0) return;

  const auto places = find_places(op, indices, shape, value_shape, axis, device);
  if (shape.extent == 0) return;  // every index was bad
  const auto source = broadcast_to(apart_from<T>(op, written, values, device), value_shape);
  footprint<device_t<Destination>> used(op, device);
  used.reads(bytes_of(places));
  used.reads(bytes_of(source));
  used.writes(bytes_of(destination), covers::part);
  run_scatter<What>(
      op, device,
      scattering<T>{shape, fold(view(destination), axis, axis + 1), fold(source, axis, end), places.data()});
}

template <scatters What, stored Destination, tensor_like Indices, operand_like Values>
void add_at(Destination& destination, const Indices& indices, const Values& values, std::int64_t named_axis) {
  constexpr const char* op = "scatter_add";
  constexpr int rank = greater(rank_of<Destination> - 1, 0) + Indices::rank;
  constexpr bool rank_fits = rank <= max_rank;
  constexpr bool keeps_category = category<promoted_t<Destination, Values>> <= category<value_t<Destination>>;
  static_assert(rank_fits, "tenweld: the values would need more than 8 axes. Flatten the indices with reshape.");
  static_assert(keeps_category, "tenweld: the sums do not fit the destination's kind of type. cast<T>() the values.");
  if constexpr (rank_fits && keeps_category && can_scatter<Destination, Indices, Values, rank>()) {
    const int axis = resolve_axis(op, named_axis, rank_of<Destination>);
    shape_t<rank> value_shape{};
    plan_take(op, destination.shape(), indices.shape(), axis).values.write_shape(value_shape.data());
    scatter<What>(op, destination, indices, values, axis, value_shape);
  }
}

}  // namespace impl

/// The adjoint of `gather`: adds each of `values`, which broadcast to the shape of `gather(destination, indices,
/// axis)`, to the element that it would read there. Each sum runs in the order of the indices, on both devices.
template <write_target Destination, tensor_like Indices, operand_like Values>
void scatter_add(Destination&& destination, const Indices& indices, const Values& values, detail::list_entry axis = 0) {
  impl::add_at<impl::scatters::sums>(destination, indices, values, axis.value);
}

/// Faster on a gpu, where it adds atomically: a float sum's last bits may differ from run to run.
template <write_target Destination, tensor_like Indices, operand_like Values>
void scatter_add(Destination&& destination, const Indices& indices, const Values& values, detail::list_entry axis,
                 unordered_t /*order*/) {
  impl::add_at<impl::scatters::unordered_sums>(destination, indices, values, axis.value);
}

/// `destination[i, indices[i, j, k], k] = values[i, j, k]` for axis 1. Of equal indices in a line, the last wins.
/// The indices have the destination's rank, and broadcast to it on the other axes.
template <write_target Destination, tensor_like Indices, operand_like Values>
void put_along_axis(Destination&& destination, const Indices& indices, const Values& values, detail::list_entry axis) {
  constexpr const char* op = "put_along_axis";
  constexpr int rank = rank_of<Destination>;
  constexpr bool same_rank = Indices::rank == rank;
  static_assert(same_rank, "tenweld: the indices need the rank of the destination. Use expand_dims.");
  if constexpr (same_rank && impl::can_scatter<Destination, Indices, Values, rank>()) {
    const int along = detail::resolve_axis(op, axis.value, rank);
    detail::check_put_indices(op, destination.shape(), indices.shape(), along);
    auto value_shape = destination.shape();
    value_shape[static_cast<std::size_t>(along)] = detail::int_list(indices.shape())[along];
    impl::scatter<impl::scatters::replacements>(op, destination, indices, values, along, value_shape);
  }
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
