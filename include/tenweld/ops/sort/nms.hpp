// Non-maximum suppression, as in torchvision. `boxes` is [K, 4], each (x1, y1, x2, y2), and `scores` and the integer
// `labels` are [K]. By falling score, and equals by lower index, a box is kept unless one of its label that was kept
// has an intersection over union with it of over `iou`. All throw shape_error for other shapes, or a NaN `iou`.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/ops/elementwise/dense_source.hpp"
#include "tenweld/ops/elementwise/into.hpp"
#include "tenweld/ops/elementwise/transfer.hpp"
#include "tenweld/ops/sort/cpu/nms.hpp"
#include "tenweld/ops/sort/gpu/nms.hpp"
#include "tenweld/ops/sort/plan/nms.hpp"
#include "tenweld/ops/sort/sort.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <class Boxes, class Scores, class... Labels>
constexpr bool can_suppress() {
  constexpr bool ranks_fit = Boxes::rank == 2 && Scores::rank == 1 && ((Labels::rank == 1) && ...);
  constexpr bool labels_fit = sizeof...(Labels) <= 1 && (std::integral<value_t<Labels>> && ...);
  static_assert(ranks_fit,
                "tenweld: nms takes boxes of rank 2, and scores and labels of rank 1. Use slice for a batch.");
  static_assert(labels_fit, "tenweld: nms takes one tensor of integer labels. Use cast<int>(labels).");
  return ranks_fit && labels_fit && on_one_device<Boxes, Scores, Labels...>() && can_compute<device_t<Boxes>>();
}

/// Distinct labels stay distinct, which a cast of uint64 would not keep them.
template <tensor_like Labels>
auto as_labels(const char* op, const Labels& labels) {
  using result = dense_source<std::int64_t, device_t<Labels>>;
  if constexpr (std::same_as<value_t<Labels>, std::uint64_t>) {
    return result(make_expression(op, make_call<std::int64_t>(wrap_to_op<std::int64_t>{}, term_of(labels)), labels));
  } else {
    return result(labels);
  }
}

inline void check_nms(const char* op, int_list boxes, double iou, int_list per_box) {
  if (boxes[1] != 4 || per_box[0] != boxes[0]) {
    fail<shape_error>(op, "the boxes have shape ", boxes, ", and their scores or labels ", per_box,
                      "; they must be [K, 4] and [K]");
  }
  if (has_nan_bits(iou)) fail<shape_error>(op, "`iou` is NaN; give a number, usually from 0 to 1");
}

template <class Index, class Device, class Boxes, class Scores, class... Labels>
void suppress(const char* op, const view<Index, 1, Device>& out, const view<std::int64_t, 0, Device>& total,
              const Boxes& boxes, const Scores& scores, double iou, const Labels&... labels) {
  // A float holds every integer of 16 bits.
  using T = value_t<Boxes>;
  using Real = std::conditional_t<sizeof(T) < 4 || std::same_as<T, float>, float, double>;
  const Device device = device_for(op, out, total, boxes, scores, labels...);
  check_nms(op, boxes.shape(), iou, scores.shape());
  (check_nms(op, boxes.shape(), iou, labels.shape()), ...);
  check_separate(op, region(op, out), region(op, total));
  if (scores.size() == 0) return initialize(op, total, 0);

  const traced_op trace(op);
  const auto order = first_in_order(op, scores, 0, descending, scores.size());
  const dense_source<Real, Device> corners(boxes);
  const auto run = [&](const auto&... dense_labels) {
    footprint<Device> used(op, device);
    used.reads(bytes_of(order));
    used.reads(corners.bytes());
    (used.reads(dense_labels.bytes()), ...);
    used.writes(bytes_of(out), covers::part);
    used.writes(bytes_of(total), covers::whole);
    nms_problem<Real> problem{corners.data, nullptr, order.data(), order.size(), static_cast<Real>(iou)};
    ((problem.labels = dense_labels.data), ...);
    run_nms(op, device, problem,
            {reinterpret_cast<std::byte*>(out.data()), out.size(), out.strides()[0] * std::int64_t{sizeof(Index)},
             sizeof(Index) == 4, total.data()});
  };
  run(as_labels(op, labels)...);
}

}  // namespace impl

/// The int64 indices of the boxes that are kept, by falling score. Waits for their count.
template <tensor_like Boxes, tensor_like Scores, tensor_like... Labels>
[[nodiscard]] tensor<std::int64_t, 1, device_t<Boxes>> nms(const Boxes& boxes, const Scores& scores, double iou,
                                                           const Labels&... labels) {
  constexpr const char* op = "nms";
  if constexpr (impl::can_suppress<Boxes, Scores, Labels...>()) {
    const auto device = impl::device_for(op, boxes, scores, labels...);
    auto kept = impl::uninitialized<std::int64_t, 1>(op, scores.shape(), device);
    auto count = impl::uninitialized<std::int64_t, 0>(op, {}, device);
    impl::suppress(op, view(kept), view(count), boxes, scores, iou, labels...);
    return {kept.owner(), {item(count)}, device};
  } else {
    return {};
  }
}

/// Never waits. `count` gets the true total; what does not fit in `out` is dropped, and the rest of `out` is left
/// alone. `out` is [capacity], of int64 or int32.
template <write_target Out, stored Count, tensor_like Boxes, tensor_like Scores, tensor_like... Labels>
void nms_into(Out&& out, Count&& count, const Boxes& boxes, const Scores& scores, double iou, const Labels&... labels) {
  if constexpr (impl::can_compact_into<Out, 1, Count, 0, Boxes>() && impl::holds_indices<value_t<Out>>() &&
                impl::can_suppress<Boxes, Scores, Labels...>()) {
    impl::suppress("nms_into", view(out), view(count), boxes, scores, iou, labels...);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
