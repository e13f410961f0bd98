// The places where a condition is nonzero, in row-major order. The condition is evaluated once and never stored.
//
// The `_into` forms never wait. `count` gets the true total; what does not fit in `out` is dropped, and the rest of
// `out` is left alone. `out` is int64, or int32 where the indices fit; otherwise they throw shape_error.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/ops/compact/compaction.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

/// Throws shape_error if Index cannot hold the coordinates.
template <class Index>
coordinate_sink coordinates_in(const char* op, int_list extents, const compaction_output& out,
                               std::int64_t axis_stride = 0) {
  holds_indices<Index>();
  coordinate_sink sink{out, axis_stride * std::int64_t{sizeof(Index)}, sizeof(Index) == 4, extents.size()};
  for (int axis = 0; axis < extents.size(); ++axis) {
    sink.extents[axis] = extents[axis];
    if (extents[axis] - 1 > highest<Index>) {
      fail<shape_error>(op, "indices up to ", extents[axis] - 1, " do not fit ", element_name<Index>(),
                        "; make `out` int64");
    }
  }
  return sink;
}

/// `extents` holds the shape of the condition, or its size for flat indices. The result is [count] if Rank is 1.
template <int Rank, tensor_like Condition>
auto find_coordinates(const char* op, const Condition& condition, int_list extents) {
  using Device = device_t<Condition>;
  shape_t<Rank> shape{};
  shape.back() = extents.size();
  shape.front() = 0;
  storage_ptr<Device> results;
  if constexpr (can_compute<Device>()) {
    shape.front() = condition_loop(op, condition).compact_all(condition.device(), [&](std::int64_t capacity) {
      auto room = uninitialized<std::int64_t, 2>(op, {capacity, extents.size()}, condition.device());
      results = room.owner();
      return coordinates_in<std::int64_t>(op, extents, output_along(view(room), 0), 1);
    });
  }
  return tensor<std::int64_t, Rank, Device>(results, shape, condition.device());
}

}  // namespace impl

/// The coordinates, as int64 [count, rank]. Waits for the count.
template <tensor_like Condition>
[[nodiscard]] auto where(const Condition& condition) {
  return impl::find_coordinates<2>("where", condition, condition.shape());
}

/// The flat indices, as int64 [count]. Waits for the count.
template <tensor_like Condition>
[[nodiscard]] auto flatnonzero(const Condition& condition) {
  return impl::find_coordinates<1>("flatnonzero", condition, shape_t<1>{condition.size()});
}

/// `out` is [capacity, rank].
template <write_target Out, stored Count, tensor_like Condition>
void where_into(Out&& out, Count&& count, const Condition& condition) {
  constexpr const char* op = "where_into";
  if constexpr (impl::can_compact_into<Out, 2, Count, 0, Condition>()) {
    if (out.shape()[1] != Condition::rank) {
      detail::fail<shape_error>(op, "`out` has shape ", out.shape(), " and the condition ", condition.shape(),
                                "; `out` must be [capacity, ", Condition::rank, "]");
    }
    impl::condition_loop(op, condition)
        .compact_to(impl::device_for(op, out, count, condition), view(out), view(count), [&](const auto& target) {
          return impl::coordinates_in<value_t<Out>>(op, condition.shape(), impl::output_along(target, 0),
                                                    target.strides()[1]);
        });
  }
}

/// `out` is [capacity].
template <write_target Out, stored Count, tensor_like Condition>
void flatnonzero_into(Out&& out, Count&& count, const Condition& condition) {
  constexpr const char* op = "flatnonzero_into";
  if constexpr (impl::can_compact_into<Out, 1, Count, 0, Condition>()) {
    impl::condition_loop(op, condition)
        .compact_to(impl::device_for(op, out, count, condition), view(out), view(count), [&](const auto& target) {
          return impl::coordinates_in<value_t<Out>>(op, shape_t<1>{condition.size()}, impl::output_along(target, 0));
        });
  }
}

/// For each row of a rank-2 condition: its true columns go to that row of `out`, and their total to `counts[row]`.
template <write_target Out, stored Counts, tensor_like Condition>
void where_rows_into(Out&& out, Counts&& counts, const Condition& condition) {
  constexpr const char* op = "where_rows_into";
  constexpr bool has_rows = Condition::rank == 2;
  static_assert(has_rows, "tenweld: where_rows_into takes a condition of rank 2. Use where_into for other ranks.");
  if constexpr (has_rows && impl::can_compact_into<Out, 2, Counts, 1, Condition>()) {
    const std::int64_t rows = condition.shape()[0];
    if (out.shape()[0] != rows || counts.shape()[0] != rows) {
      detail::fail<shape_error>(op, "`out` has shape ", out.shape(), ", `counts` ", counts.shape(),
                                " and the condition ", condition.shape(), "; each must have ", rows, " rows");
    }
    impl::condition_loop(op, condition)
        .compact_to(impl::device_for(op, out, counts, condition), view(out), view(counts), [&](const auto& target) {
          return impl::coordinates_in<value_t<Out>>(op, shape_t<1>{condition.shape()[1]},
                                                    impl::output_along(target, 1));
        });
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
