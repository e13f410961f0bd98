// Turns the true steps of a compaction's block into coordinates, with no division for each.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/simd/vector.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/ops/compact/plan.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

inline constexpr std::int64_t block_steps = cpu_tuning::compaction_block;

/// So many entries after the last offset may be loaded, though they are not used.
inline constexpr std::int64_t offset_padding = 16;

/// Some steps of a block, as rising offsets from its first.
struct step_list {
  std::int64_t first;
  std::int64_t length;          ///< of the block
  const std::int32_t* offsets;  ///< followed by offset_padding more
  std::int64_t count;
};

/// One coordinate of a block's first step, to which small numbers are added with no division and no branch.
class coordinate {
 public:
  coordinate() = default;
  coordinate(std::int64_t value, std::int64_t extent) : value_(value), extent_(extent) {
    constexpr std::int64_t one = std::int64_t{1} << 32;
    const bool wraps_once = extent > block_steps;
    scale_ = wraps_once ? 1 : std::int64_t{highest<std::uint32_t> / static_cast<std::uint32_t>(extent)} + 1;
    bias_ = wraps_once ? one - lesser(extent - value, block_steps) : value * scale_;
  }

  /// The coordinate `steps` further on, which are fewer than a block's. They become the carry into the next axis.
  std::int64_t after(std::int64_t& steps) const {
    const std::int64_t sum = value_ + steps;
    steps = (steps * scale_ + bias_) >> 32;
    return sum - steps * extent_;
  }

 private:
  std::int64_t value_;
  std::int64_t extent_;
  std::int64_t scale_;
  std::int64_t bias_;
};

/// Serves any strides and extents. Rank is known so that the inner loop unrolls.
template <class Index, int Rank>
void unravel_one_by_one(const coordinate_sink& sink, const step_list& list, std::byte* out) {
  coordinate inner[Rank - 1];  // the last axis first
  std::int64_t outermost = list.first;
  for (int i = 0; i < Rank - 1; ++i) {
    const std::int64_t extent = sink.extents[Rank - 1 - i];
    inner[i] = {outermost % extent, extent};
    outermost /= extent;
  }
  // Only the last coordinate changes along a line. Where a line has few results, each finds all its own instead.
  const std::int64_t width = lesser(sink.extents[Rank - 1], highest<std::int64_t> / block_steps);
  const std::int64_t reuse = list.count * width >= cpu_tuning::results_for_a_line * list.length ? width : 0;
  const std::int32_t* offsets = list.offsets;
  [&]<int... Is>(indices<Is...>, std::int64_t stride, std::int64_t axis_stride) {
    for (const std::int32_t* const end = offsets + list.count; offsets != end;) {
      std::int64_t steps = *offsets;
      const std::int64_t found[] = {inner[Is].after(steps)..., outermost + steps};
      const std::int64_t line_start = *offsets - found[0];
      do {
        simd::prefetch(out, cpu_tuning::result_prefetch_bytes);
        *reinterpret_cast<Index*>(out + (Rank - 1) * axis_stride) = static_cast<Index>(*offsets - line_start);
        ((*reinterpret_cast<Index*>(out + (Rank - 2 - Is) * axis_stride) = static_cast<Index>(found[Is + 1])), ...);
        out += stride;
        ++offsets;
      } while (offsets != end && *offsets < line_start + reuse);
    }
  }(indices_below<Rank - 1>{}, sink.out.stride, sink.axis_stride);
}

/// Fills a register with the coordinates of several steps, and stores them to a dense output. Each lane works out how
/// often its axis has moved on since the block's first step, and takes off what has carried into the axis before.
template <class Index>
struct unravel_in_lanes {
  /// Returns how many of the first steps it wrote.
  using signature = std::int64_t(const coordinate_sink&, const step_list&, Index*);

  template <class Isa>
  TENWELD_INLINE static std::int64_t run([[maybe_unused]] const coordinate_sink& sink,
                                         [[maybe_unused]] const step_list& list, [[maybe_unused]] Index* out) {
    if constexpr (Isa::has_permute) {
      return fill<Isa>(sink, list, out, indices_below<Isa::bytes / 4>{});
    } else {
      return 0;
    }
  }

 private:
  /// The registers of Index that one of coordinates fills. They take its lanes in turn, which needs no shuffle.
  static constexpr int parts = sizeof(Index) / 4;

  /// Where in the output a lane goes, and which lane goes to a place, counted round the register.
  template <int Lanes>
  static constexpr std::uint32_t place_of(std::uint32_t lane) {
    return lane % parts * (Lanes / parts) + lane / parts;
  }
  template <int Lanes>
  static constexpr std::uint32_t lane_of(std::uint32_t place) {
    return place % (Lanes / parts) * parts + place % Lanes / (Lanes / parts);
  }

  /// An axis has moved on `(offset * scale + bias) >> shift` times.
  template <int Lanes>
  struct axis_table {
    std::uint32_t start[Lanes] = {};
    std::uint32_t extent[Lanes] = {};  // 0 for the first axis, which never wraps
    std::uint32_t scale[Lanes] = {};
    std::uint32_t bias[Lanes] = {};
    std::uint32_t shift[Lanes] = {};

    TENWELD_INLINE axis_table(const coordinate_sink& sink, std::int64_t first) {
      std::int64_t period = 1;      // steps between the moves of this axis
      std::int64_t until_next = 1;  // steps from `first` to its next move
      for (int axis = sink.rank - 1; axis >= 0; --axis) {
        // A longer period comes round at most once in a block, and so acts like the block's length.
        const auto divisor = static_cast<std::uint32_t>(lesser(period, block_steps));
        // The quotient is exact below 2 * block_steps.
        shift[axis] = static_cast<std::uint32_t>(64 - __builtin_clzll(2 * block_steps * divisor - 1));
        scale[axis] = (1U << shift[axis]) / divisor + 1;
        bias[axis] = (divisor - static_cast<std::uint32_t>(lesser(until_next, block_steps))) * scale[axis];
        const std::int64_t value = first % sink.extents[axis];
        start[axis] = static_cast<std::uint32_t>(value);
        extent[axis] = axis == 0 ? 0 : static_cast<std::uint32_t>(sink.extents[axis]);
        first /= sink.extents[axis];
        until_next += (sink.extents[axis] - 1 - value) * period;
        period *= sink.extents[axis];
      }
    }
  };
  static_assert(block_steps <= 1 << 14, "an offset times a scale fits 32 bits");

  template <class Isa, int... Lanes>
  TENWELD_INLINE static std::int64_t fill(const coordinate_sink& sink, const step_list& list, Index* out,
                                          indices<Lanes...> /*all*/) {
    constexpr int lanes = sizeof...(Lanes);
    static_assert(max_rank <= lanes && lanes <= offset_padding);
    using words = simd::reg<std::uint32_t, lanes>;
    static constexpr std::uint32_t places[] = {place_of<lanes>(Lanes)...};
    // Before a first axis lies another step's lane, which its extent of 0 cancels.
    static constexpr std::uint32_t lanes_before[] = {lane_of<lanes>(place_of<lanes>(Lanes) + lanes - 1)...};
    const auto rank = static_cast<std::uint32_t>(sink.rank);
    const words place = words::load(places);
    const words step_of_lane((*place * *Isa::template splat<lanes>(256 / rank + 1)) >> 8);  // place / rank
    const words axis_of_lane(*place - *step_of_lane * *Isa::template splat<lanes>(rank));
    const words lane_before = words::load(lanes_before);

    const axis_table<lanes> axes(sink, list.first);
    const words start = Isa::permute(words::load(axes.start), axis_of_lane);
    const words extent = Isa::permute(words::load(axes.extent), axis_of_lane);
    const words scale = Isa::permute(words::load(axes.scale), axis_of_lane);
    const words bias = Isa::permute(words::load(axes.bias), axis_of_lane);
    const words shift = Isa::permute(words::load(axes.shift), axis_of_lane);

    // Lanes past the last whole step are written again by the next round, or by the caller.
    const std::int64_t steps_a_round = lanes / rank;
    const std::int32_t* offsets = list.offsets;
    for (const Index* const end = out + list.count * rank; end - out >= lanes; out += steps_a_round * rank) {
      const words moves((*Isa::permute(words::load(offsets), step_of_lane) * *scale + *bias) >> *shift);
      store<Isa>(words(*start + *moves - *Isa::permute(moves, lane_before) * *extent), out);
      offsets += steps_a_round;
    }
    return offsets - list.offsets;
  }

  template <class Isa, int Lanes>
  TENWELD_INLINE static void store(const simd::reg<std::uint32_t, Lanes>& coordinates, Index* out) {
    using part = simd::full_reg<unsigned_of_size<sizeof(Index)>, Isa>;
    for (int i = 0; i < parts; ++i, out += Lanes / parts) {
      if (i * Isa::bytes % 64 == 0) simd::prefetch(out, cpu_tuning::result_prefetch_bytes);
      part((*part::load(coordinates.lane) >> 32 * i) & highest<std::uint32_t>).store(out);
    }
  }
};

/// Writes the coordinates of the listed steps. The sink has at least two axes.
template <class Index>
void unravel(const coordinate_sink& sink, step_list list, std::byte* out) {
  constexpr std::int64_t size = sizeof(Index);
  bool suits_lanes = sink.axis_stride == size && sink.out.stride == sink.rank * size;
  for (int axis = 0; axis < sink.rank; ++axis)
    suits_lanes = suits_lanes && sink.extents[axis] <= highest<std::uint32_t>;
  if (suits_lanes && list.count >= cpu_tuning::fewest_results_in_lanes) {
    const std::int64_t done = simd::dispatch<unravel_in_lanes<Index>>()(sink, list, reinterpret_cast<Index*>(out));
    list.offsets += done;
    list.count -= done;
    out += done * sink.out.stride;
  }
  constexpr decltype(&unravel_one_by_one<Index, 2>) by_rank[] = {
      &unravel_one_by_one<Index, 2>, &unravel_one_by_one<Index, 3>, &unravel_one_by_one<Index, 4>,
      &unravel_one_by_one<Index, 5>, &unravel_one_by_one<Index, 6>, &unravel_one_by_one<Index, 7>,
      &unravel_one_by_one<Index, 8>};
  by_rank[sink.rank - 2](sink, list, out);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
