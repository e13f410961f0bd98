// Compaction on the CPU. Where one pass cannot serve, a first evaluates the condition into a bit a step and a count a
// block. The counts say where each block's results go, and a second pass writes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "tenweld/backend/cpu/bit_lists.hpp"
#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/layout/loop.hpp"
#include "tenweld/ops/compact/cpu/coordinates.hpp"
#include "tenweld/ops/compact/cpu/one_pass.hpp"
#include "tenweld/ops/compact/plan.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// A stretch of one row.
struct marked_block {
  std::int64_t row;
  std::int64_t first_column;
  std::int64_t first_step;
  std::int64_t length;
  std::uint64_t* words;
  std::int64_t spare = 0;  ///< results after its own that the same thread will write
  std::int64_t ahead = 0;  ///< as in a bit_list
};

/// Writes what the first `count` true steps of a block pick, `stride` bytes apart.
template <class Picker>
void write_picked(const Picker& picker, const marked_block& block, std::int64_t count, std::byte* out,
                  std::int64_t stride) {
  using item = typename Picker::item;
  item packed[block_steps];
  const bool direct = stride == sizeof(item);
  simd::dispatch<pick_bits<Picker>>()(
      picker, {block.words, block.length, count, count + (direct ? block.spare : 0), direct ? block.ahead : 0},
      direct ? reinterpret_cast<item*>(out) : packed);
  if (!direct) copier_of<item>({out, 0, stride}, {reinterpret_cast<std::byte*>(packed), 0, sizeof(item)}, 1, count);
}

template <class Index>
void write_coordinates(const coordinate_sink& sink, const marked_block& block, std::int64_t count, std::byte* out) {
  if (sink.rank == 1) {
    return write_picked(position_picker<Index>{static_cast<Index>(block.first_column)}, block, count, out,
                        sink.out.stride);
  }
  unravel<Index>(sink, block.first_column, {block.words, block.length, count, count, block.ahead}, out);
}

inline void write_results(const coordinate_sink& sink, const loop& /*nest*/, const marked_block& block,
                          std::int64_t count, std::byte* out) {
  if (sink.rank == 0) return;
  sink.narrow ? write_coordinates<std::int32_t>(sink, block, count, out)
              : write_coordinates<std::int64_t>(sink, block, count, out);
}

template <class Word>
void write_results(const value_sink<Word>& sink, const loop& nest, const marked_block& block, std::int64_t count,
                   std::byte* out) {
  const operand& x = *(nest.end() - 1);
  std::byte gathered[block_steps * sizeof(Word)];
  const bool dense = is_dense(x, nest);
  if (!dense) copy_steps(copier_of<Word>, x, nest, block.first_step, block.length, gathered, direction::inward);
  std::byte* const values = dense ? x.data + block.first_step * x.element_size : gathered;
  if (count == block.length) return copier_of<Word>({out, 0, sink.out.stride}, {values, 0, sizeof(Word)}, 1, count);
  write_picked(value_picker<Word>{values}, block, count, out, sink.out.stride);
}

/// A condition's bits. Blocks must be marked in order, and before they are written.
class marks {
 public:
  marks(const cpu& device, const loop& nest, const compiled_program& condition, int input_count,
        std::int64_t row_length)
      : device_(device),
        nest_(nest),
        evaluated_(nest),
        condition_(condition),
        row_length_(row_length),
        blocks_per_row_(divide_up(row_length, block_steps)),
        block_words_(divide_up(lesser(row_length, block_steps), 64)),
        blocks_(nest.size() / row_length * blocks_per_row_),
        starts_(few_words_) {
    if (const std::int64_t words = blocks_ * (block_words_ + 1) + 1; words > cpu_tuning::stack_mark_words) {
      scratch_ = allocate(device, static_cast<std::size_t>(words) * 8);
      starts_ = static_cast<std::int64_t*>(scratch_->data());
    }
    evaluated_.operand_count = 1 + input_count;
    starts_[0] = 0;
  }
  marks(const marks&) = delete;
  marks& operator=(const marks&) = delete;
  ~marks() = default;

  [[nodiscard]] std::int64_t blocks() const { return blocks_; }

  [[nodiscard]] std::int64_t count(std::int64_t row) const {
    return starts_[(row + 1) * blocks_per_row_] - starts_[row * blocks_per_row_];
  }

  /// How many blocks to mark before writing them, so that what the condition read is still in a cache.
  [[nodiscard]] std::int64_t batch() const {
    const int threads = threads_for(device_, blocks_, marking_picoseconds());
    return (threads == 1 ? cpu_tuning::blocks_in_cache : threads * cpu_tuning::blocks_per_thread) *
           (block_steps / 64 / block_words_);
  }

  void mark(std::int64_t first, std::int64_t last) {
    const auto pack = simd::dispatch<pack_bits>();
    parallel_for(device_, last - first, marking_picoseconds(), 1, [&](std::int64_t begin, std::int64_t end) {
      buffered_loop feed(evaluated_, condition_);
      alignas(64) std::uint8_t truths[block_steps];
      for (std::int64_t i = first + begin; i < first + end; ++i) {
        const marked_block block = block_at(i);
        feed.values(block.first_step, block.length, truths);  // a condition is never a copy
        if (block.length % 64 != 0) std::memset(truths + block.length, 0, static_cast<std::size_t>(-block.length & 63));
        starts_[i + 1] = pack(truths, block.words, divide_up(block.length, 64));
      }
    });
    for (std::int64_t i = first; i < last; ++i) starts_[i + 1] += starts_[i];
  }

  template <class Sink>
  void write(std::int64_t first, std::int64_t last, const Sink& sink) const {
    const std::int64_t mean_count = (starts_[last] - starts_[first]) / (last - first);
    parallel_for(device_, last - first, (mean_count + 8 * block_words_) * cpu_tuning::picoseconds_per_result, 1,
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = first + begin; i < first + end; ++i) {
                     marked_block block = block_at(i);
                     const std::int64_t before = starts_[i] - starts_[block.row * blocks_per_row_];
                     const std::int64_t own_end = lesser(first + end, (block.row + 1) * blocks_per_row_);
                     const std::int64_t room = lesser(starts_[own_end] - starts_[i], sink.out.capacity - before);
                     const std::int64_t fitting = lesser(starts_[i + 1] - starts_[i], room);
                     block.spare = room - fitting;
                     block.ahead = result_prefetch(starts_[i] * sink.out.stride);
                     if (fitting > 0) write_results(sink, nest_, block, fitting, sink.out.at(block.row, before));
                   }
                 });
  }

 private:
  [[nodiscard]] std::int64_t marking_picoseconds() const { return 64 * block_words_ * condition_.picoseconds; }

  [[nodiscard]] marked_block block_at(std::int64_t i) const {
    const std::int64_t row = i < blocks_per_row_ ? 0 : i / blocks_per_row_;
    const std::int64_t column = (i - row * blocks_per_row_) * block_steps;
    return {row, column, row * row_length_ + column, lesser(block_steps, row_length_ - column),
            reinterpret_cast<std::uint64_t*>(starts_ + blocks_ + 1 + i * block_words_)};
  }

  cpu device_;
  const loop& nest_;
  loop evaluated_;  // without the operand that values are picked from
  compiled_program condition_;
  std::int64_t row_length_;
  std::int64_t blocks_per_row_;
  std::int64_t block_words_;
  std::int64_t blocks_;
  storage_ptr<cpu> scratch_;
  std::int64_t* starts_;  // true steps before each block, and then the total; the bits follow
  std::int64_t few_words_[cpu_tuning::stack_mark_words];
};

template <class Program, class Picker>
std::optional<std::int64_t> pick_in_one_pass(const Program& condition, const loop& nest, const Picker& picker,
                                             const compaction_output& out) {
  using item = typename Picker::item;
  if (out.stride != sizeof(item)) return std::nullopt;
  return simd::dispatch<one_pass_compaction<Program, Picker>>()(condition, nest.operands + 1, nest.size(), picker,
                                                                reinterpret_cast<item*>(out.data), out.capacity);
}

template <class Program>
std::optional<std::int64_t> write_in_one_pass(const Program& condition, const loop& nest, const coordinate_sink& sink) {
  if (sink.rank != 1) return std::nullopt;
  return sink.narrow ? pick_in_one_pass(condition, nest, position_picker<std::int32_t>{0}, sink.out)
                     : pick_in_one_pass(condition, nest, position_picker<std::int64_t>{0}, sink.out);
}

template <class Program, class Word>
std::optional<std::int64_t> write_in_one_pass(const Program& condition, const loop& nest,
                                              const value_sink<Word>& sink) {
  return pick_in_one_pass(condition, nest, value_picker<Word>{(nest.end() - 1)->data}, sink.out);
}

/// Compacts a loop of one row, and returns the total, or else does nothing. A costly condition would gain little, and
/// would be compiled again for it.
template <class Program, class Sink>
std::optional<std::int64_t> try_one_pass(const cpu& device, const loop& nest, const Program& condition,
                                         const Sink& sink) {
  if constexpr (Program::cost <= cpu_tuning::one_pass_cost) {
    bool is_contiguous = nest.rank == 1 && nest.size() >= word_steps;
    for (const operand& x : nest) is_contiguous = is_contiguous && x.strides[0] == x.element_size;
    if (is_contiguous && threads_for(device, nest.size(), cpu_tuning::picoseconds_per_compacted_step) == 1) {
      return write_in_one_pass(condition, nest, sink);
    }
  }
  return std::nullopt;
}

}  // namespace host

/// Compacts a loop of one row that is not empty into `make_sink(capacity)`, and returns the count.
template <class Program, class MakeSink>
std::int64_t compact(const char* /*op*/, const cpu& device, loop& nest, const Program& condition,
                     const MakeSink& make_sink) {
  host::marks marks(device, nest, host::compile(condition), Program::inputs::size, nest.size());
  marks.mark(0, marks.blocks());
  marks.write(0, marks.blocks(), make_sink(marks.count(0)));
  return marks.count(0);
}

/// Compacts each row of a loop that is not empty.
template <class Program, class Sink>
void compact_into(const char* /*op*/, const cpu& device, loop& nest, const Program& condition, std::int64_t row_length,
                  const Sink& sink, const compaction_counts& counts) {
  if (const auto total = row_length == nest.size() ? host::try_one_pass(device, nest, condition, sink) : std::nullopt) {
    *counts.data = *total;
    return;
  }
  host::marks marks(device, nest, host::compile(condition), Program::inputs::size, row_length);
  for (std::int64_t first = 0, batch = marks.batch(); first < marks.blocks(); first += batch) {
    marks.mark(first, lesser(first + batch, marks.blocks()));
    marks.write(first, lesser(first + batch, marks.blocks()), sink);
  }
  for (std::int64_t row = nest.size() / row_length; row-- > 0;) counts.data[row * counts.stride] = marks.count(row);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
