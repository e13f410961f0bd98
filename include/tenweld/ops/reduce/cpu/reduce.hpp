// Reductions on the CPU. The operand is evaluated a block at a time into L1, and folded from there. How the work is cut
// depends on the shape alone, so results do not depend on the thread count.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/expr/conversions.hpp"
#include "tenweld/ops/reduce/cpu/folds.hpp"
#include "tenweld/ops/reduce/plan.hpp"
#include "tenweld/ops/reduce/reducers.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// Tasks each fold one part of a group of lines. With several parts, their states meet in scratch memory.
template <class Reducer>
class reduction {
 public:
  using item = typename Reducer::item;
  using state = typename Reducer::state;
  using result = typename Reducer::result;

  reduction(const loop& nest, const lines& shape, const compiled_program& values)
      : nest_(nest), shape_(shape), values_(values), part_length_(shape.length) {
    // Divisions are a good part of a small reduction's time, so it makes none that it can avoid.
    // Lines that one pass folds gain more from states that stay in L1 than from long reads.
    const std::int64_t side_by_side =
        shape.length > cpu_tuning::rows_folded_together ? cpu_tuning::reduction_width : block;
    const std::int64_t in_turn = folds_by_rows() ? cpu_tuning::lines_folded_in_turn : 1;
    const std::int64_t steps = values.is_copy && !is_turned() ? cpu_tuning::grouped_steps : block;
    group_ = lesser(shape.across ? side_by_side : shape.length > block ? in_turn : steps / shape.length, shape.count);
    groups_ = group_ == shape.count ? 1 : divide_up(shape.count, group_);
    const std::int64_t worthwhile = divide_up(group_ * shape.length, cpu_tuning::reduction_part);
    if (worthwhile == 1) return;
    part_length_ = divide_up(shape.length, lesser(lesser(worthwhile, divide_up(shape.length, 128)),
                                                  divide_up(cpu_tuning::reduction_tasks, groups_)));
    parts_ = divide_up(shape.length, part_length_);
  }

  void run(const cpu& device, result* results) const {
    const auto scratch =
        allocate(device, parts_ == 1 ? 0 : static_cast<std::size_t>(parts_ * shape_.count) * sizeof(state));
    state* const partials = scratch ? static_cast<state*>(scratch->data()) : nullptr;
    parallel_for(device, groups_ * parts_, group_ * part_length_ * values_.picoseconds, 1,
                 [&](std::int64_t begin, std::int64_t end) {
                   buffered_loop feed(nest_, values_);
                   alignas(pack_bytes) state few[block];
                   const auto many =
                       allocate(device, group_ > block ? static_cast<std::size_t>(group_) * sizeof(state) : 0);
                   state* const states = many ? static_cast<state*>(many->data()) : few;
                   for (std::int64_t task = begin; task < end; ++task) {
                     const std::int64_t part = parts_ == 1 ? 0 : task % parts_;
                     const std::int64_t first = (parts_ == 1 ? task : task / parts_) * group_;
                     const box own{first, lesser(group_, shape_.count - first), part * part_length_,
                                   lesser((part + 1) * part_length_, shape_.length)};
                     fold_box(feed, own, states);
                     if (partials != nullptr) {
                       std::memcpy(partials + part * shape_.count + first, states,
                                   static_cast<std::size_t>(own.lines) * sizeof(state));
                     } else {
                       simd::dispatch<finish_lines<Reducer>>()(states, results + first, own.lines, shape_.length);
                     }
                   }
                 });
    for (std::int64_t line = 0; partials != nullptr && line < shape_.count; ++line) {
      state total = partials[line];
      for (std::int64_t part = 1; part < parts_; ++part) {
        total = Reducer::join(total, partials[part * shape_.count + line]);
      }
      results[line] = Reducer::finish(total, shape_.length);
    }
  }

 private:
  static constexpr std::int64_t block = cpu_tuning::reduction_block;

  /// Steps [begin, end) of some lines.
  struct box {
    std::int64_t first_line;
    std::int64_t lines;
    std::int64_t begin;
    std::int64_t end;
  };

  /// Whether lines are long and made of several long rows. Those of other lines probably lie between, as channels do.
  [[nodiscard]] bool folds_by_rows() const {
    return shape_.length > greater(block, nest_.extents[0]) && nest_.extents[0] >= cpu_tuning::long_row;
  }

  [[nodiscard]] bool is_turned() const {
    return shape_.length < (Reducer::ordered ? cpu_tuning::shortest_searched_line
                                             : lesser(fold_lanes<Reducer>, cpu_tuning::shortest_packed_fold));
  }

  static void clear(state* states, std::int64_t count) {
    for_each_lane(count, [states](std::int64_t i) { states[i] = Reducer::identity(); });
  }

  void fold_box(buffered_loop& feed, const box& own, state* states) const {
    if (shape_.across) return fold_box_across(feed, own, states);
    is_turned() ? fold_box_turned(feed, own, states) : fold_box_along(feed, own, states);
  }

  /// Lines too short to fill packs are transposed, and folded side by side.
  [[gnu::noinline]] void fold_box_turned(buffered_loop& feed, const box& own, state* states) const {
    constexpr std::int64_t size = sizeof(item);
    alignas(pack_bytes) item buffer[block];
    alignas(pack_bytes) item turned[block];
    const item* const items = feed.values(own.first_line * shape_.length, own.lines * shape_.length, buffer);
    copier_of<item>({reinterpret_cast<std::byte*>(turned), own.lines * size, size},
                    {reinterpret_cast<std::byte*>(const_cast<item*>(items)), size, shape_.length * size}, shape_.length,
                    own.lines);
    clear(states, own.lines);
    simd::dispatch<fold_across<Reducer>>(simd::converting_bytes())(states, turned, shape_.length, own.lines, own.lines,
                                                                   0);
  }

  /// Short lines come whole, as many as fit a block. Long ones take turns, a piece at a time.
  void fold_box_along(buffered_loop& feed, const box& own, state* states) const {
    const auto fold = simd::dispatch<fold_along<Reducer>>(simd::converting_bytes());
    alignas(64) item buffer[block];
    clear(states, own.lines);
    // What needs no buffer goes in one piece, unless it is read again to find an index.
    const std::int64_t piece = !Reducer::ordered && feed.dense_values<item>() != nullptr ? own.end - own.begin : block;
    const std::int64_t together = shape_.length > block ? 1 : block / shape_.length;
    for (std::int64_t index = own.begin, length = 0; index < own.end; index += length) {
      length = lesser(piece, own.end - index);
      if (folds_by_rows()) length = lesser(length, nest_.extents[0] - index % nest_.extents[0]);
      for (std::int64_t line = 0; line < own.lines; line += together) {
        const std::int64_t step = (own.first_line + line) * shape_.length + index;
        const std::int64_t count = lesser(together, own.lines - line);
        fold(states + line, feed.values(step, count * length, buffer), count, length, index);
      }
    }
  }

  /// Unless the index matters, the steps of a few lines fold side by side, as if there were more lines.
  void fold_box_across(buffered_loop& feed, const box& own, state* states) const {
    const auto fold = simd::dispatch<fold_across<Reducer>>(simd::converting_bytes());
    alignas(64) item buffer[block];
    std::int64_t width = own.lines;
    while (!Reducer::ordered && own.lines == shape_.count && width < fold_chains * fold_lanes<Reducer>) width *= 2;
    clear(states, width);
    const item* const dense = feed.dense_values<item>();
    if (dense != nullptr && width == own.lines) {
      fold(states, dense + own.begin * shape_.count + own.first_line, own.end - own.begin, width, shape_.count,
           own.begin);
    } else if (own.lines == shape_.count && width <= block) {
      const std::int64_t end = own.end * shape_.count;
      const std::int64_t piece = dense != nullptr ? end : block / width * width;
      for (std::int64_t step = own.begin * shape_.count; step < end; step += piece) {
        const std::int64_t count = lesser(piece, end - step);
        const item* items = feed.values(step, count, buffer);
        const std::int64_t rows = count / width;
        fold(states, items, rows, width, width, Reducer::ordered ? step / width : 0);
        if (rows * width < count) fold(states, items + rows * width, 1, count - rows * width, width, 0);
      }
    } else {
      for (std::int64_t index = own.begin; index < own.end; ++index) {
        for (std::int64_t first = 0; first < width; first += block) {
          const std::int64_t count = lesser(block, width - first);
          const item* items = feed.values(index * shape_.count + own.first_line + first, count, buffer);
          fold(states + first, items, 1, count, count, index);
        }
      }
    }
    for (std::int64_t i = width; i-- > own.lines;) {
      states[i - own.lines] = Reducer::join(states[i - own.lines], states[i]);
    }
  }

  const loop& nest_;
  lines shape_;
  compiled_program values_;
  std::int64_t group_;  // lines in a task
  std::int64_t groups_;
  std::int64_t part_length_;
  std::int64_t parts_ = 1;
};

/// Whether lines are short and in several pieces, as a pooling's windows are. Each of their steps is then best taken
/// across many of them.
inline bool are_windows(const loop& nest, const lines& shape) {
  const operand& guide = largest_input(nest);
  const bool in_pieces = shape.axes > 1 && shape.axes < nest.rank &&
                         magnitude(guide.strides[shape.axes]) < magnitude(guide.strides[shape.axes - 1]);
  return in_pieces && nest.extents[0] <= cpu_tuning::widest_window && shape.count > 1 &&
         shape.length <= cpu_tuning::largest_window;
}

/// The program that writes a term's values as a reducer's items. Its output is a dense stand-in for their buffer.
template <class Term>
auto item_program(const Term& term, loop& nest) {
  using T = compute_t<typename Term::value_type>;
  nest.operands[0] = dense_operand(nullptr, sizeof(T), nest);
  return program<decltype(stored_as<T>(term))>{{{stored_as<T>(term)}}};
}

}  // namespace host

/// Reduces each line of an arranged loop that is not empty. `results` follows the order of the lines.
template <class Reducer, class Term>
void reduce_lines(const char* /*op*/, const cpu& device, loop& nest, lines shape, const Term& term,
                  typename Reducer::result* results) {
  shape.across = shape.across || host::are_windows(nest, shape);
  line_walk walk(nest, shape);
  const auto code = host::item_program(term, walk.nest);
  host::reduction<Reducer>(walk.nest, shape, host::compile(code)).run(device, results);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
