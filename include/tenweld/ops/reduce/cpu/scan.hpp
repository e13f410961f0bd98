// Running sums on the CPU. Each line is summed in order, so results do not depend on the thread count.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/ops/reduce/cpu/reduce.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// Scans `rows` rows of `columns` items: each row by itself, or each column if `across`.
template <class Reducer>
struct scan_block {
  using item = typename Reducer::item;
  using state = typename Reducer::state;
  using result = typename Reducer::result;
  using signature = void(state*, const item*, result*, std::int64_t, std::int64_t, bool);

  template <class Isa>
  TENWELD_INLINE static void run(state* states, const item* items, result* results, std::int64_t rows,
                                 std::int64_t columns, bool across) {
    if (!across && columns < cpu_tuning::shortest_paired_scan) {
      return scan_short_rows(states, items, results, rows, columns);
    }
    const std::int64_t count = rows * columns;
    state totals[cpu_tuning::reduction_block];
    for_each_lane(count, [&](std::int64_t i) { totals[i] = static_cast<state>(items[i]); });
    for (std::int64_t row = 0; row < rows; ++row) {
      state* own = totals + row * columns;
      if (across) {
        for_each_lane(columns, [&](std::int64_t i) { own[i] = states[i] += own[i]; });
      } else {
        states[row] = scan_row(states[row], own, columns, items + row * columns, results + row * columns);
      }
    }
    for_each_lane(count, [&](std::int64_t i) { results[i] = Reducer::finish(totals[i], 0); });
  }

  /// The sums of neighbouring rows overlap in time, so nothing need be done about their delay.
  TENWELD_INLINE static void scan_short_rows(state* states, const item* items, result* results, std::int64_t rows,
                                             std::int64_t columns) {
    for (std::int64_t row = 0; row < rows; ++row, items += columns, results += columns) {
      state total = states[row];
      for (std::int64_t i = 0; i < columns; ++i) results[i] = Reducer::finish(total += static_cast<state>(items[i]), 0);
      states[row] = total;
    }
  }

  /// Adding pairs first halves the chain of sums that wait for each other. Meanwhile the next block is fetched.
  TENWELD_INLINE static state scan_row(state total, state* values, std::int64_t count, const item* items,
                                       const result* results) {
    const auto add_pair = [&](std::int64_t i) {
      const state pair = values[i] + values[i + 1];
      values[i] += total;
      values[i + 1] = total += pair;
    };
    std::int64_t i = 0;
    for (; i + 8 <= count; i += 8) {
      simd::prefetch(items + i, cpu_tuning::reduction_block * sizeof(item));
      simd::prefetch(results + i, cpu_tuning::reduction_block * sizeof(result));
      add_pair(i), add_pair(i + 2), add_pair(i + 4), add_pair(i + 6);
    }
    for (; i + 1 < count; i += 2) add_pair(i);
    if (count % 2 != 0) values[count - 1] = total += values[count - 1];
    return total;
  }
};

template <class Reducer>
void run_scan(const cpu& device, const loop& nest, const lines& shape, const compiled_program& values,
              const operand& out) {
  using result = typename Reducer::result;
  constexpr std::int64_t block = cpu_tuning::reduction_block;
  const auto scan = simd::dispatch<scan_block<Reducer>>();
  result* const dense = is_dense(out, nest) ? reinterpret_cast<result*>(out.data) : nullptr;
  // A block holds `depth` steps of each of `group` lines, and they are consecutive steps of the loop.
  const std::int64_t group = lesser(shape.across ? block : greater<std::int64_t>(block / shape.length, 1), shape.count);
  const std::int64_t depth = shape.across && group < shape.count ? 1 : block / group;
  parallel_for(device, divide_up(shape.count, group), 4 * group * shape.length * values.picoseconds, 1,
               [&](std::int64_t begin, std::int64_t end) {
                 buffered_loop feed(nest, values);
                 typename Reducer::state states[block];
                 alignas(64) typename Reducer::item items[block];
                 alignas(64) result results[block];
                 for (std::int64_t first = begin * group; first < lesser(end * group, shape.count); first += group) {
                   const std::int64_t count = lesser(group, shape.count - first);
                   for (std::int64_t i = 0; i < count; ++i) states[i] = Reducer::identity();
                   for (std::int64_t index = 0; index < shape.length; index += depth) {
                     const std::int64_t length = lesser(depth, shape.length - index);
                     const std::int64_t step =
                         shape.across ? index * shape.count + first : first * shape.length + index;
                     scan(states, feed.values(step, count * length, items), dense != nullptr ? dense + step : results,
                          shape.across ? length : count, shape.across ? count : length, shape.across);
                     if (dense != nullptr) continue;
                     copy_steps(copier_of<result>, out, nest, step, count * length, results, direction::outward);
                   }
                 }
               });
}

}  // namespace host

/// Writes the running totals of each line of an arranged loop that is not empty to its output.
template <class Reducer, class Term>
void scan_lines(const char* /*op*/, const cpu& device, loop& nest, const lines& shape, const Term& term) {
  line_walk walk(nest, shape);
  const operand out = walk.nest.operands[0];
  const auto code = host::item_program(term, walk.nest);
  host::run_scan<Reducer>(device, walk.nest, shape, host::compile(code), out);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
