// How a warp turns a stretch of 1024 condition bits, one word a lane, into results.
//
// `stage` gathers them in the warp's shared memory, and needs no other tile. `flush` writes them out in whole lines.
// A writer that `joins_stretches` also takes several `lane_words`, and returns `too_full` if over 1024 of their bits
// are set. It can `hold` fewer than 32 results back, which the next `stage` goes on from.
#pragma once

#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/backend/gpu/vec.hpp"
#include "tenweld/backend/gpu/warp.hpp"
#include "tenweld/ops/compact/plan.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr int stretch_length = 32 * warp_size;
inline constexpr int too_full = -1;

struct stretch {
  std::int64_t row;
  std::int64_t warp_column;  ///< where the warp's first stretch of this tile starts
  int warp_steps;            ///< from there to this one
  std::uint32_t first_step;  ///< in this launch's piece of the loop
  std::int64_t first_word;   ///< among the bits of all tiles
  int held;                  ///< results that are staged already
};

/// How many of `count` results from `first` on fit.
TENWELD_DEVICE int fitting(const compaction_output& out, std::int64_t first, int count) {
  return static_cast<int>(greater<std::int64_t>(lesser<std::int64_t>(count, out.capacity - first), 0));
}

/// Calls `write(i)` for each i below `count`, with the lanes lined up so that their stores fill whole cache lines.
template <class Write>
TENWELD_DEVICE void share_out(std::int64_t first_result, int count, const Write& write) {
  int i = lane_index() - static_cast<int>(first_result & (warp_size - 1));
  if (i >= 0 && i < count) write(i);
  for (i += warp_size; i < count; i += warp_size) write(i);
}

/// Keeps the bits for a later launch.
struct bit_writer {
  static constexpr bool joins_stretches = false;
  static constexpr int staging_bytes = 0;

  std::uint32_t* words;

  TENWELD_DEVICE int stage(const stretch& here, const std::uint32_t* own, std::uint32_t /*lane_words*/,
                           std::byte* /*staging*/) const {
    words[here.first_word + lane_index()] = *own;
    return 0;
  }
  TENWELD_DEVICE void flush(const stretch& /*here*/, std::int64_t /*first*/, int /*count*/,
                            const std::byte* /*staging*/) const {}
};

template <class Sink>
struct writer;

template <>
struct writer<coordinate_sink> {
  static constexpr bool picks_values = false;
  static constexpr bool joins_stretches = true;
  static constexpr int staging_bytes = 2 * (stretch_length + 4 * warp_size);

  static_assert(gpu_tuning::most_words_per_thread * stretch_length < 1 << 16, "staged offsets have 16 bits");

  coordinate_sink sink;
  bool fits_32_bits = true;                 ///< every flat index suits a divider
  std::int64_t inner_sizes[max_rank] = {};  ///< the steps that one unit of each coordinate spans
  divider inner_dividers[max_rank];
  divider extent_dividers[max_rank];

  writer(const coordinate_sink& target, const loop& /*piece*/) : sink(target) {
    fits_32_bits = element_count({sink.extents, sink.rank}) <= max_kernel_steps;
    for (int axis = 0; axis < sink.rank; ++axis) {
      inner_sizes[axis] = element_count({sink.extents + axis + 1, sink.rank - axis - 1});
      if (!fits_32_bits || sink.rank == 1) continue;
      inner_dividers[axis] = divider(inner_sizes[axis]);
      extent_dividers[axis] = divider(sink.extents[axis]);
    }
  }

  /// The padding keeps lanes that are 32 entries apart in different banks.
  TENWELD_DEVICE static int padded(int entry) { return entry + entry / 32 * 2; }

  TENWELD_DEVICE static int stage(const stretch& here, const std::uint32_t* own, std::uint32_t lane_words,
                                  std::byte* staging) {
    auto* offsets = reinterpret_cast<std::uint16_t*>(staging);
    int count = 0;
    int fullest = 0;
    std::uint64_t filled = 0;  // a bit for each word that has any, with the last word's lowest
#pragma unroll 4
    for (std::uint32_t i = 0; i < lane_words; ++i) {
      count += __popc(own[i]);
      fullest = greater(fullest, __popc(own[i]));
      filled = 2 * filled + (own[i] != 0 ? 1 : 0);
    }
    const bool has_full_words = __any_sync(all_lanes, fullest > gpu_tuning::full_word_bits ? 1 : 0) != 0;
    int entry = here.held + warp_running_sum(count);
    const int staged = __shfl_sync(all_lanes, entry, warp_size - 1);
    if (staged - here.held > stretch_length) return too_full;
#pragma unroll 1
    for (; __any_sync(all_lanes, filled != 0 ? 1 : 0) != 0; filled &= filled - 1) {
      const int i = static_cast<int>(lane_words) - __ffsll(static_cast<long long>(filled));
      const int first_offset = here.warp_steps + 32 * (static_cast<int>(lane_words) * lane_index() + i);
      std::uint32_t word = filled != 0 ? own[i] : 0;
      if (has_full_words) stage_full_words(word, first_offset, entry, offsets);
      while (word != 0) {
        const int bit = 31 - __clz(static_cast<int>(word));
        offsets[padded(--entry)] = static_cast<std::uint16_t>(first_offset + bit);
        word ^= 1U << bit;
      }
    }
    return staged;
  }

  TENWELD_DEVICE void flush(const stretch& here, std::int64_t first, int count, const std::byte* staging) const {
    const auto* offsets = reinterpret_cast<const std::uint16_t*>(staging);
    count = fitting(sink.out, first, count);
    if (count == 0) return;
    std::byte* out = sink.out.at(here.row, first);
    if (sink.rank == 1 && !sink.narrow && sink.out.stride == 8) {
      flush_pairs(here.warp_column, offsets, count, out);
    } else if (sink.rank == 1) {
      share_out(first, count, [&](int i) { put(out + i * sink.out.stride, here.warp_column + offsets[padded(i)]); });
    } else if (sink.rank > 1) {
      flush_coordinates(here.warp_column, offsets, count, out);
    }
  }

  /// Moves `count` staged results from `first` on to the front.
  TENWELD_DEVICE static void hold(int first, int count, std::byte* staging) {
    auto* offsets = reinterpret_cast<std::uint16_t*>(staging);
    const std::uint16_t own = lane_index() < count ? offsets[padded(first + lane_index())] : 0;
    __syncwarp();
    offsets[lane_index()] = own;
  }

 private:
  /// A clustered mask gives a few lanes far fuller words than the rest. All lanes stage each of those, and it is
  /// cleared.
  TENWELD_DEVICE static void stage_full_words(std::uint32_t& word, int word_start, int& entry, std::uint16_t* offsets) {
    const bool is_full = __popc(word) > gpu_tuning::full_word_bits;
    std::uint32_t owners = __ballot_sync(all_lanes, is_full ? 1 : 0);
    if (__popc(owners) > gpu_tuning::most_full_words) return;
    const std::uint32_t own_bit = 1U << lane_index();
    if (is_full) entry -= __popc(word);
#pragma unroll 1
    for (; owners != 0; owners &= owners - 1) {
      const int owner = __ffs(static_cast<int>(owners)) - 1;
      const std::uint32_t bits = __shfl_sync(all_lanes, word, owner);
      const int place = __shfl_sync(all_lanes, entry, owner) + __popc(bits & (own_bit - 1));
      const int offset = __shfl_sync(all_lanes, word_start, owner) + lane_index();
      if ((bits & own_bit) != 0) offsets[padded(place)] = static_cast<std::uint16_t>(offset);
    }
    if (is_full) word = 0;
  }

  TENWELD_DEVICE void put(std::byte* target, std::int64_t index) const {
    if (sink.narrow) {
      global<std::int32_t>(target) = static_cast<std::int32_t>(index);
    } else {
      global<std::int64_t>(target) = index;
    }
  }

  /// Consecutive int64 indices, two to a store.
  TENWELD_DEVICE static void flush_pairs(std::int64_t base, const std::uint16_t* offsets, int count, std::byte* out) {
    const auto index = [&](int i) { return static_cast<std::uint64_t>(base + offsets[padded(i)]); };
    const int early = static_cast<int>(reinterpret_cast<std::uintptr_t>(out) / 8 % (2 * warp_size));  // aligns the warp
#pragma unroll 1
    for (int i = 2 * lane_index() - early; i < count; i += 2 * warp_size) {
      if (i >= 0 && i + 1 < count) {
        st_global_pair(out + 8 * i, index(i), index(i + 1));
      } else if (i >= -1) {
        global<std::uint64_t>(out + 8 * greater(i, 0)) = index(greater(i, 0));
      }
    }
  }

  /// Each lane keeps to one axis, so neighbouring lanes write neighbouring coordinates.
  TENWELD_DEVICE void flush_coordinates(std::int64_t base, const std::uint16_t* offsets, int count,
                                        std::byte* out) const {
    const int per_pass = warp_size / sink.rank;
    const int axis = lane_index() % sink.rank;
    const int own = lane_index() / sink.rank;
    if (own >= per_pass) return;
    const divider inner = inner_dividers[axis];
    const divider extent = extent_dividers[axis];
    out += axis * sink.axis_stride;
    if (fits_32_bits) {
      for (int i = own; i < count; i += per_pass) {
        std::uint32_t units = inner.quotient(static_cast<std::uint32_t>(base) + offsets[padded(i)]);
        put(out + i * sink.out.stride, extent.split(units));
      }
    } else {
#pragma unroll 1
      for (int i = own; i < count; i += per_pass) {
        put(out + i * sink.out.stride, (base + offsets[padded(i)]) / inner_sizes[axis] % sink.extents[axis]);
      }
    }
  }
};

template <class Word>
struct writer<value_sink<Word>> {
  static constexpr bool picks_values = true;
  static constexpr bool joins_stretches = false;
  static constexpr int staging_bytes = stretch_length * sizeof(Word);

  compaction_output out;
  geometry shape;
  device_operand source;

  writer(const value_sink<Word>& target, const loop& piece)
      : out(target.out), shape(piece), source(*(piece.end() - 1), piece) {}

  TENWELD_DEVICE int stage(const stretch& here, const std::uint32_t* own, std::uint32_t /*lane_words*/,
                           std::byte* staging) const {
    const std::uint32_t word = *own;
    if (source.along_row == pattern::dense) {
      std::byte* first = source.data + std::size_t{here.first_step} * sizeof(Word);
      return gather<16>(word, staging, [&](int offset) { return first + offset * sizeof(Word); });
    }
    return gather<1>(word, staging,
                     [&](int offset) { return source.address(shape, shape.locate(here.first_step + offset, 1)); });
  }

  TENWELD_DEVICE void flush(const stretch& here, std::int64_t first, int count, const std::byte* staging) const {
    count = fitting(out, first, count);
    std::byte* target = out.at(here.row, first);
    share_out(first, count,
              [&](int i) { global<Word>(target + i * out.stride) = reinterpret_cast<const Word*>(staging)[i]; });
  }

 private:
  /// The lanes share out each word's 32 steps, with Batch loads in flight.
  template <int Batch, class AddressOf>
  TENWELD_DEVICE static int gather(std::uint32_t word, std::byte* staging, const AddressOf& address_of) {
    const std::uint32_t own_bit = 1U << lane_index();
    int count = 0;
#pragma unroll 1
    for (int first = 0; first < warp_size; first += Batch) {
      std::uint32_t words[Batch];
      Word values[Batch];
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        words[i] = __shfl_sync(all_lanes, word, first + i);
        if ((words[i] & own_bit) != 0) values[i] = global<Word>(address_of(32 * (first + i) + lane_index()));
      }
#pragma unroll
      for (int i = 0; i < Batch; ++i) {
        if ((words[i] & own_bit) != 0) {
          reinterpret_cast<Word*>(staging)[count + __popc(words[i] & (own_bit - 1))] = values[i];
        }
        count += __popc(words[i]);
      }
    }
    return count;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
