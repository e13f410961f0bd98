// Runs the caller's elementwise program on a tile of sums, while they are in the cache.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/expr/pending.hpp"
#include "tenweld/gemm/cpu/box.hpp"
#include "tenweld/gemm/cpu/packing.hpp"
#include "tenweld/gemm/cpu/prefetcher.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

/// A buffer that holds a box of positions. Pitches count elements.
template <class S>
struct sums_view {
  S* data;
  counts first;  ///< the position at `data`
  counts pitches;
  std::int64_t channel_pitch;

  /// With no gaps, and the channels innermost or outermost.
  static sums_view dense(S* data, const box& positions, std::int64_t channels, bool channels_innermost) {
    sums_view view{data, {}, {}, 1};
    std::int64_t pitch = channels_innermost ? channels : 1;
    for (int i = 0; i < position_axes; ++i) {
      view.first[i] = positions[i].begin;
      view.pitches[i] = std::exchange(pitch, pitch * positions[i].size());
    }
    if (!channels_innermost) view.channel_pitch = pitch;
    return view;
  }

  /// All of an operand with gemm_rank axes, whose elements are S.
  static sums_view over(const operand& x) {
    constexpr std::int64_t size = sizeof(S);
    sums_view view{reinterpret_cast<S*>(x.data), {}, {}, x.strides[channel_axis] / size};
    for (int i = 0; i < position_axes; ++i) view.pitches[i] = x.strides[tensor_axis(i)] / size;
    return view;
  }

  [[nodiscard]] S* start_of(const box& positions) const {
    std::int64_t offset = 0;
    for (int i = 0; i < position_axes; ++i) offset += (positions[i].begin - first[i]) * pitches[i];
    return data + offset;
  }

  [[nodiscard]] operand operand_at(const box& positions, const shape_t<gemm_rank>& shape) const {
    const shape_t<gemm_rank> strides{pitches[3], channel_pitch, pitches[2], pitches[1], pitches[0]};
    return make_operand(start_of(positions), sizeof(S), shape, strides);
  }
};

template <class S>
void clear_sums(S* dense, const box& positions, std::int64_t channels) {
  std::memset(dense, 0, static_cast<std::size_t>(product(extents_of(positions)) * channels) * sizeof(S));
}

/// The most that are transposed at a time: a cache line, and a short remainder.
template <class S>
inline constexpr std::int64_t ordered_channels = 2 * line_bytes / sizeof(S) - 1;

/// Whether a program's one output has the type of the sums, and takes them as they are.
template <class Program>
inline constexpr bool stores_plain_sums = false;
template <class T, class Recipe>
inline constexpr bool stores_plain_sums<program<pending<T, Recipe>>> = std::same_as<T, compute_t<T>>;

/// A fused_program with its type erased.
struct erased_epilogue {
  compiled_program kernel;
  const operand* operands;
  int operand_count;
  int output_count;
  std::uint64_t sum_slots;
  bool only_stores;

  /// Borrows the program and the operands.
  template <class Program, std::uint64_t SumSlots>
  explicit erased_epilogue(const fused_program<Program, SumSlots>& epilogue)
      : kernel(compile(epilogue.program)),
        operands(epilogue.operands),
        operand_count(Program::operand_count),
        output_count(Program::outputs::size),
        sum_slots(SumSlots),
        only_stores(stores_plain_sums<Program>) {}

  [[nodiscard]] bool is_sum(int k) const { return k >= output_count && (sum_slots >> (k - output_count) & 1) != 0; }

  /// Lists what `run` will read and write of the caller's memory.
  void fetch_with(prefetcher& ahead, const box& positions, interval channels) const {
    for (int k = 0; k < operand_count; ++k) {
      if (!is_sum(k)) ahead.add(operands[k], positions, channels);
    }
  }

  /// The first channel of `sums` is the first of `channels`.
  template <class S>
  void run(const sums_view<S>& sums, const box& positions, interval channels) const {
    operand table[max_operands];
    shape_t<gemm_rank> shape{};
    for (int k = 0; k < operand_count; ++k) {  // the first is an output
      if (is_sum(k)) {
        table[k] = sums.operand_at(positions, shape);
      } else {
        shape = cut_to(table[k] = operands[k], positions, channels);
      }
    }
    loop nest(shape, table, operand_count, output_count);
    follow_memory_order(nest, table[0]);
    merge_axes(nest);
    buffered_loop(nest, kernel).run_steps(0, nest.size());
  }

  /// For sums that have their channels innermost, and an output that does not. `buffer` holds ordered_channels.
  template <class S>
  void run_transposed(const sums_view<S>& sums, const box& positions, interval channels, S* buffer) const {
    const bool is_copy = only_stores && operands[0].strides[0] == sizeof(S);
    for (std::int64_t first = 0, count = 0; first < channels.size(); first += count) {
      count = channels.size() - first <= ordered_channels<S> ? channels.size() - first : ordered_channels<S> / 2 + 1;
      auto ordered = sums_view<S>::dense(buffer, positions, count, false);
      if (is_copy) {
        ordered = sums_view<S>::over(operands[0]);
        ordered.data += (channels.begin + first) * ordered.channel_pitch;
      }
      box_copy copy(ordered.start_of(positions), sizeof(S), sums.start_of(positions) + first, sizeof(S));
      for (int i = 0; i < position_axes; ++i) copy.axis(positions[i].size(), ordered.pitches[i], sums.pitches[i]);
      copy.axis(count, ordered.channel_pitch, 1).run(&convert<S>);
      if (!is_copy) run(ordered, positions, {channels.begin + first, channels.begin + first + count});
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
