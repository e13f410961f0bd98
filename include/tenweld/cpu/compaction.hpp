// Compaction on the CPU. One pass evaluates the condition into a bit a step and a count a block. The counts say where
// each block's results go, and a second pass writes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/cpu/bit_lists.hpp"
#include "tenweld/cpu/feeder.hpp"
#include "tenweld/cpu/memory.hpp"
#include "tenweld/cpu/thread_pool.hpp"
#include "tenweld/plan/compaction.hpp"
#include "tenweld/plan/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

inline constexpr std::int64_t block_steps = cpu_tuning::compaction_block;

/// A stretch of one row.
struct marked_block {
  std::int64_t row;
  std::int64_t first_column;
  std::int64_t first_step;
  std::int64_t length;
  std::uint64_t* words;
  std::int64_t spare = 0;  ///< results after its own that the same thread will write
};

/// Writes what the first `count` true steps of a block pick, `stride` bytes apart.
template <class Picker>
void write_picked(const Picker& picker, const marked_block& block, std::int64_t count, std::byte* out,
                  std::int64_t stride) {
  using item = typename Picker::item;
  item packed[block_steps];
  const bool direct = stride == sizeof(item);
  simd::dispatch<pick_bits<Picker>>()(picker, {block.words, block.length, count, count + (direct ? block.spare : 0)},
                                      direct ? reinterpret_cast<item*>(out) : packed);
  if (!direct) copier_of<item>({out, 0, stride}, {reinterpret_cast<std::byte*>(packed), 0, sizeof(item)}, 1, count);
}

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

/// Writes the coordinates of the steps at `offsets` in a block. Rank is known so that the inner loop unrolls.
template <class Index, int Rank>
void write_offsets(const coordinate_sink& sink, const marked_block& block, const std::int32_t* offsets,
                   std::int64_t count, std::byte* out) {
  coordinate inner[Rank - 1];  // the last axis first
  std::int64_t outermost = block.first_column;
  for (int i = 0; i < Rank - 1; ++i) {
    const std::int64_t extent = sink.extents[Rank - 1 - i];
    inner[i] = {outermost % extent, extent};
    outermost /= extent;
  }
  // Only the last coordinate changes along a line. Where a line has few results, each finds all its own instead.
  const std::int64_t width = lesser(sink.extents[Rank - 1], highest<std::int64_t> / block_steps);
  const std::int64_t reuse = count * width >= cpu_tuning::results_for_a_line * block.length ? width : 0;
  [&]<int... Is>(indices<Is...>, std::int64_t stride, std::int64_t axis_stride) {
    for (const std::int32_t* const end = offsets + count; offsets != end;) {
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

template <class Index>
void write_coordinates(const coordinate_sink& sink, const marked_block& block, std::int64_t count, std::byte* out) {
  if (sink.rank == 1) {
    return write_picked(position_picker<Index>{static_cast<Index>(block.first_column)}, block, count, out,
                        sink.out.stride);
  }
  constexpr decltype(&write_offsets<Index, 2>) writers[] = {
      &write_offsets<Index, 2>, &write_offsets<Index, 3>, &write_offsets<Index, 4>, &write_offsets<Index, 5>,
      &write_offsets<Index, 6>, &write_offsets<Index, 7>, &write_offsets<Index, 8>};
  std::int32_t offsets[block_steps];
  simd::dispatch<pick_bits<position_picker<std::int32_t>>>()({0}, {block.words, block.length, count, count}, offsets);
  writers[sink.rank - 2](sink, block, offsets, count, out);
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
      feeder feed(evaluated_, condition_);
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
  host::marks marks(device, nest, host::compile(condition), Program::inputs::size, row_length);
  for (std::int64_t first = 0, batch = marks.batch(); first < marks.blocks(); first += batch) {
    marks.mark(first, lesser(first + batch, marks.blocks()));
    marks.write(first, lesser(first + batch, marks.blocks()), sink);
  }
  for (std::int64_t row = nest.size() / row_length; row-- > 0;) counts.data[row * counts.stride] = marks.count(row);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
