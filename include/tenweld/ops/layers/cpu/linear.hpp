// Linear resizing on the CPU. Each row of the source is resized once along its width, and results blend such rows.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/copy_plane.hpp"
#include "tenweld/ops/layers/cpu/pick.hpp"
#include "tenweld/ops/layers/cpu/segments.hpp"
#include "tenweld/ops/layers/functors.hpp"
#include "tenweld/ops/layers/plan/spatial.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// Blends two lines, by one weight or, if `weights` is not null, by one for each element.
template <class T>
struct line_blender {
  using signature = void(T*, const T*, const T*, const T*, T, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static void run(T* out, const T* low, const T* high, const T* weights, T weight, std::int64_t length) {
    using pack = simd::full_pack<T, Isa>;
    constexpr std::int64_t lanes = pack::lanes_type::count;
    if (length < lanes) {
      for (std::int64_t i = 0; i < length; ++i) {
        out[i] = blend(pack(low[i]), pack(high[i]), pack(weights != nullptr ? weights[i] : weight))[0];
      }
      return;
    }
    for (std::int64_t next = 0; next < length; next += lanes) {
      const std::int64_t i = lesser(next, length - lanes);
      const pack share = weights != nullptr ? simd::load_pack<pack>(weights + i) : pack(weight);
      blend(simd::load_pack<pack>(low + i), simd::load_pack<pack>(high + i), share).value.store(out + i);
    }
  }
};

/// Resizes some channels of a segment, which together are at most `layer_tuning::segment` elements of a row.
template <class T>
class linear_resizer {
 public:
  using plan_type = spatial_plan<linear_axis<T>>;

  linear_resizer(const plan_type& plan, const T* source, const row_segment& part, std::int64_t channels)
      : plan_(plan),
        source_(source),
        part_(part),
        channels_(channels),
        length_(part.columns * channels),
        pick_low_(picker_of(&tap::low)),
        pick_high_(picker_of(&tap::high)) {
    for (std::int64_t i = 0; picks() && i < length_; ++i) weights_[i] = tap_of(i / channels).weight;
  }

  void write(T* out) {
    const auto& [depth, height, width] = plan_.axes;
    row_counter at(plan_, part_.first_row);
    for (std::int64_t row = part_.first_row; row < part_.end_row; ++row, at.advance()) {
      T* const to = out + (row * width.extent + part_.first_column) * plan_.inner;
      const tap d = depth.neighbours_of(at.depth);
      const tap h = height.neighbours_of(at.height);
      if (!depth.changes()) {
        blend_rows(to, at.outer * depth.source_extent + d.low, h);
        continue;
      }
      blend_rows(scratch_[2], at.outer * depth.source_extent + d.low, h);
      blend_rows(scratch_[3], at.outer * depth.source_extent + d.high, h);
      blend_(to, scratch_[2], scratch_[3], nullptr, d.weight, length_);
    }
  }

 private:
  using tap = neighbours<T, std::int64_t>;
  using word = unsigned_of_size<sizeof(T)>;

  /// Pixels of few channels are gathered into lines, and others are lines already.
  [[nodiscard]] bool picks() const { return plan_.inner * std::int64_t{sizeof(T)} < 64; }

  [[nodiscard]] tap tap_of(std::int64_t column) const {
    return plan_.axes[2].neighbours_of(part_.first_column + column);
  }

  [[nodiscard]] picker<word> picker_of(std::int64_t tap::* side) const {
    return {picks() ? part_.columns : 0, channels_, plan_.axes[2].source_extent,
            [&](std::int64_t column) { return tap_of(column).*side; }};
  }

  void blend_rows(T* to, std::int64_t plane, const tap& h) {
    const linear_axis<T>& height = plan_.axes[1];
    if (!height.changes()) return resize_row(to, plane * height.source_extent + h.low);
    const T* const low = resized_row(plane, h.low);
    blend_(to, low, resized_row(plane, h.high), nullptr, h.weight, length_);
  }

  /// Neighbouring rows and planes never share a slot.
  const T* resized_row(std::int64_t plane, std::int64_t y) {
    const std::int64_t row = plane * plan_.axes[1].source_extent + y;
    const std::int64_t slot = (plan_.axes[0].changes() ? plane % 2 * 2 : 0) + y % 2;
    if (kept_rows_[slot] != row) resize_row(kept_[slot], row);
    kept_rows_[slot] = row;
    return kept_[slot];
  }

  /// Into the first two lines of scratch.
  void pick_neighbours(const T* row) {
    if (!picks_pairs_) {
      pick_low_(scratch_[0], row);
      pick_high_(scratch_[1], row);
      return;
    }
    constexpr std::int64_t size = sizeof(T);
    T pairs[2 * layer_tuning::segment];
    pick_low_.template pick_runs<2>(pairs, row);
    copier_of<T>({reinterpret_cast<std::byte*>(scratch_), sizeof(scratch_[0]), size},
                 {reinterpret_cast<std::byte*>(pairs), size, 2 * size}, 2, length_);
  }

  void resize_row(T* to, std::int64_t row) {
    const linear_axis<T>& width = plan_.axes[2];
    const T* const from = source_ + row * width.source_extent * plan_.inner;
    if (!width.changes()) {
      std::memcpy(to, from + part_.first_column * plan_.inner, static_cast<std::size_t>(length_) * sizeof(T));
    } else if (picks()) {
      pick_neighbours(from);
      blend_(to, scratch_[0], scratch_[1], weights_, 0, length_);
    } else {
      for (std::int64_t column = 0; column < part_.columns; ++column) {
        const tap w = tap_of(column);
        blend_(to + column * channels_, from + w.low * plan_.inner, from + w.high * plan_.inner, nullptr, w.weight,
               channels_);
      }
    }
  }

  const plan_type& plan_;
  const T* source_;
  row_segment part_;
  std::int64_t channels_;
  std::int64_t length_;
  typename line_blender<T>::signature* blend_ = simd::dispatch<line_blender<T>>();
  /// Shrinking is too far for a permutation, but a pixel's neighbours lie side by side.
  bool picks_pairs_ = plan_.inner == 1 && plan_.axes[2].scale > 1 &&
                      tap_of(part_.columns - 1).low < tap_of(part_.columns - 1).high;
  picker<word> pick_low_;
  picker<word> pick_high_;
  std::int64_t kept_rows_[4] = {-1, -1, -1, -1};
  alignas(64) T weights_[layer_tuning::segment];
  alignas(64) T kept_[4][layer_tuning::segment];
  alignas(64) T scratch_[4][layer_tuning::segment];
};

}  // namespace host

/// The result is not empty.
template <std::floating_point T>
void run_linear(const char* /*op*/, const cpu& device, const spatial_plan<linear_axis<T>>& plan, const T* source,
                T* out) {
  constexpr std::int64_t most = layer_tuning::segment;
  const std::int64_t rows = plan.outer * plan.axes[0].extent * plan.axes[1].extent;
  host::for_each_segment(device, rows, plan.axes[2].extent, most / plan.inner,
                         4 * plan.inner * layer_tuning::picoseconds_per_tap, [&](const host::row_segment& part) {
                           for (std::int64_t channel = 0; channel < plan.inner; channel += most) {
                             host::linear_resizer<T>(plan, source + channel, part, lesser(plan.inner - channel, most))
                                 .write(out + channel);
                           }
                         });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
