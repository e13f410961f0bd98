// Turns the true steps of a compaction's block into coordinates, with no division for each.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/bit_lists.hpp"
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
  const std::int32_t* offsets;  ///< followed by offset_padding more
  std::int64_t count;
  std::int64_t ahead;  ///< as in a bit_list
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

/// The coordinates of the steps in a block. Rank is known so that the loops unroll.
template <int Rank, class Inner = indices_below<Rank - 1>>
class block_coordinates;

template <int Rank, int... Is>
class block_coordinates<Rank, indices<Is...>> {
 public:
  block_coordinates(const coordinate_sink& sink, std::int64_t first) : outermost_(first) {
    for (int i = 0; i < Rank - 1; ++i) {
      const std::int64_t extent = sink.extents[Rank - 1 - i];
      inner_[i] = {outermost_ % extent, extent};
      outermost_ /= extent;
    }
  }

  /// Those that are `steps` after the first.
  template <class Index>
  void find(std::int64_t steps, Index (&found)[std::size_t{Rank}]) const {
    ((found[Rank - 1 - Is] = static_cast<Index>(inner_[Is].after(steps))), ...);
    found[0] = static_cast<Index>(outermost_ + steps);
  }

 private:
  coordinate inner_[Rank - 1];  // the last axis first
  std::int64_t outermost_;
};

template <class Index, int... Axes>
void store_result(const Index* found, std::byte* out, std::int64_t axis_stride, indices<Axes...> /*all*/) {
  ((*reinterpret_cast<Index*>(out + Axes * axis_stride) = found[Axes]), ...);
}

/// Serves any strides and extents.
template <class Index, int Rank>
void unravel_one_by_one(const coordinate_sink& sink, const step_list& list, std::byte* out) {
  const block_coordinates<Rank> block(sink, list.first);
  const std::int64_t stride = sink.out.stride;
  const std::int64_t axis_stride = sink.axis_stride;
  const std::int64_t ahead = list.ahead;
  for (const std::int32_t *offset = list.offsets, *end = offset + list.count; offset != end; ++offset, out += stride) {
    Index found[Rank];
    block.find(*offset, found);
    simd::prefetch(out, ahead);
    store_result(found, out, axis_stride, indices_below<Rank>{});
  }
}

/// Goes straight from the bits to the coordinates, of which only the last changes along a line.
template <class Index, int Rank>
void unravel_by_lines(const coordinate_sink& sink, std::int64_t first, const bit_list& list, std::byte* out) {
  const block_coordinates<Rank> block(sink, first);
  const std::int64_t width = sink.extents[Rank - 1];
  const std::int64_t stride = sink.out.stride;
  const std::int64_t axis_stride = sink.axis_stride;
  const std::int64_t ahead = list.ahead;
  std::int64_t left = list.count;
  for (std::int64_t step = 0; left > 0;) {
    Index found[Rank];
    block.find(step, found);
    const std::int64_t line_start = step - found[Rank - 1];
    // A line's part of one word at a time.
    for (std::int64_t length = 0; left > 0 && step - line_start < width; step += length) {
      const std::int64_t column = step - line_start;
      length = lesser(64 - (step & 63), width - column);
      std::uint64_t bits = list.words[step >> 6] >> (step & 63) & ~std::uint64_t{0} >> (64 - length);
      for (; bits != 0 && left > 0; bits &= bits - 1, --left, out += stride) {
        found[Rank - 1] = static_cast<Index>(column + static_cast<unsigned>(__builtin_ctzll(bits)));
        simd::prefetch(out, ahead);
        store_result(found, out, axis_stride, indices_below<Rank>{});
      }
    }
  }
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
      store<Isa>(words(*start + *moves - *Isa::permute(moves, lane_before) * *extent), out, list.ahead);
      offsets += steps_a_round;
    }
    return offsets - list.offsets;
  }

  template <class Isa, int Lanes>
  TENWELD_INLINE static void store(const simd::reg<std::uint32_t, Lanes>& coordinates, Index* out, std::int64_t ahead) {
    using part = simd::full_reg<unsigned_of_size<sizeof(Index)>, Isa>;
    for (int i = 0; i < parts; ++i, out += Lanes / parts) {
      if (i * Isa::bytes % 64 == 0) simd::prefetch(out, ahead);
      part((*part::load(coordinates.lane) >> 32 * i) & highest<std::uint32_t>).store(out);
    }
  }
};

/// Each function for the ranks from 2 on.
template <class Index, class All = indices_below<max_rank - 1>>
struct unravelling;
template <class Index, int... Is>
struct unravelling<Index, indices<Is...>> {
  static constexpr decltype(&unravel_by_lines<Index, 2>) by_lines[] = {&unravel_by_lines<Index, Is + 2>...};
  static constexpr decltype(&unravel_one_by_one<Index, 2>) one_by_one[] = {&unravel_one_by_one<Index, Is + 2>...};
};

/// Writes the coordinates of the true steps of a block that starts at step `first`. The sink has at least two axes.
template <class Index>
void unravel(const coordinate_sink& sink, std::int64_t first, const bit_list& bits, std::byte* out) {
  constexpr std::int64_t size = sizeof(Index);
  bool suits_lanes = simd::vector_bytes() >= 32 && sink.axis_stride == size && sink.out.stride == sink.rank * size;
  for (int axis = 0; axis < sink.rank; ++axis)
    suits_lanes = suits_lanes && sink.extents[axis] <= highest<std::uint32_t>;
  const auto piece = lesser<std::int64_t>(sink.extents[sink.rank - 1], 64);  // of a line, in one word
  const std::int64_t enough = suits_lanes ? cpu_tuning::results_to_beat_lanes : cpu_tuning::results_for_a_line;
  if (bits.count * piece >= enough * bits.length) {
    return unravelling<Index>::by_lines[sink.rank - 2](sink, first, bits, out);
  }

  std::int32_t offsets[block_steps + offset_padding];
  simd::dispatch<pick_bits<position_picker<std::int32_t>>>()({0}, {bits.words, bits.length, bits.count, bits.count, 0},
                                                             offsets);
  step_list list{first, offsets, bits.count, bits.ahead};
  if (suits_lanes && list.count >= cpu_tuning::fewest_results_in_lanes) {
    const std::int64_t done = simd::dispatch<unravel_in_lanes<Index>>()(sink, list, reinterpret_cast<Index*>(out));
    list.offsets += done;
    list.count -= done;
    out += done * sink.out.stride;
  }
  unravelling<Index>::one_by_one[sink.rank - 2](sink, list, out);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
