// Feeds strided operands to a line kernel. What is contiguous or repeats one element is used in place, and
// the rest goes through a buffer on the stack.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/copy_plane.hpp"
#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/backend/cpu/rows.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// A step of a loop, by axis.
struct position {
  std::int64_t index[max_rank] = {};

  position(const loop& nest, std::int64_t step) {
    int axis = 0;
    for (; axis + 1 < nest.rank && step != 0; step /= nest.extents[axis++]) index[axis] = step % nest.extents[axis];
    index[axis] = step;
  }

  [[nodiscard]] plane plane_of(const operand& x, const loop& nest) const {
    std::int64_t offset = 0;
    for (int axis = 0; axis < nest.rank; ++axis) offset += index[axis] * x.strides[axis];
    return {x.data + offset, x.strides[1], x.strides[0]};
  }
};

/// Cuts steps [begin, end) into blocks over axes 0 and 1, and calls `visit(first_step, position, rows, columns)`.
template <class Visit>
void for_each_block(const loop& nest, std::int64_t begin, std::int64_t end, const Visit& visit) {
  position at(nest, begin);
  while (begin < end) {
    const std::int64_t columns = lesser(nest.extents[0] - at.index[0], end - begin);
    const bool whole_rows = columns == nest.extents[0] && nest.rank > 1;
    const std::int64_t rows = whole_rows ? lesser(nest.extents[1] - at.index[1], (end - begin) / columns) : 1;
    visit(begin, at, rows, columns);
    begin += rows * columns;
    at.index[0] = 0;
    at.index[1] += rows;
    for (int axis = 1; axis + 1 < nest.rank && at.index[axis] == nest.extents[axis]; ++axis) {
      at.index[axis] = 0;
      ++at.index[axis + 1];
    }
  }
}

enum class direction : std::uint8_t { inward, outward };

/// Copies `count` steps of an operand into a dense buffer, or out of one.
inline void copy_steps(copy_plane_function copy, const operand& x, const loop& nest, std::int64_t begin,
                       std::int64_t count, void* buffer, direction way) {
  const std::int64_t size = x.value_size();
  for_each_block(
      nest, begin, begin + count, [&](std::int64_t first, const position& at, std::int64_t rows, std::int64_t columns) {
        const plane outside = at.plane_of(x, nest);
        const plane inside{static_cast<std::byte*>(buffer) + (first - begin) * size, columns * size, size};
        way == direction::inward ? copy(inside, outside, rows, columns) : copy(outside, inside, rows, columns);
      });
}

/// Belongs to one thread. The loop's axes are merged.
class buffered_loop {
 public:
  /// With `by_tiles` the caller uses `run_block` alone, and blocks are larger.
  buffered_loop(const loop& nest, const compiled_program& kernel, bool by_tiles = false)
      : nest_(nest),
        kernel_(kernel),
        may_repeat_steps_(!reads_an_output(nest)),
        packs_rows_(!by_tiles && has_short_rows()),
        prefetches_(!fits_cache(nest.size(), kernel)),
        far_(prefetches_ && may_repeat_steps_ && suits_kernel(0) && streaming_pays(nest.size(), kernel.sizes[0])),
        row_padding_(by_tiles ? cpu_tuning::tile_row_padding : 0) {
    std::int64_t staged_bytes = 0;
    for (int k = 0; k < nest.operand_count; ++k) staged_bytes += suits_kernel(k) ? 0 : nest.operands[k].value_size();
    if (staged_bytes != 0) {
      choose_capacity((by_tiles ? cpu_tuning::tile_bytes : cpu_tuning::staging_bytes) / staged_bytes);
    }
    std::byte* next = buffer_;
    for (int k = 0; k < nest.operand_count; ++k) {
      const bool staged = staged_bytes != 0 && !suits_kernel(k);
      stages_[k] = {staged ? std::exchange(next, next + capacity_ * nest.operands[k].value_size()) : nullptr,
                    packs_rows_ ? period_of(nest.operands[k]) : 0, -1};
    }
  }

  /// The most elements that `run_block` takes, with the padding of a tile's rows.
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }

  void run_steps(std::int64_t begin, std::int64_t end) {
    if (packs_rows_) {
      for (; begin < end; begin += capacity_) run_packed(begin, lesser(end - begin, capacity_));
      return;
    }
    if (nest_.rank == 1 && end - begin <= capacity_) return run_block({nest_, begin}, 1, end - begin);
    for_each_block(nest_, begin, end,
                   [this](std::int64_t, const position& first, std::int64_t rows, std::int64_t columns) {
                     if (rows * columns <= capacity_) return run_block(first, rows, columns);
                     position at = first;
                     for (const auto batch = greater<std::int64_t>(capacity_ / columns, 1); rows > 0;
                          rows -= batch, at.index[1] += batch) {
                       for (std::int64_t column = 0; column < columns; column += capacity_) {
                         at.index[0] = first.index[0] + column;
                         run_block(at, lesser(rows, batch), lesser(columns - column, capacity_));
                       }
                     }
                   });
  }

  /// The only output's values for all steps, if the program is a copy and they lie in that order. Otherwise null.
  template <class T>
  [[nodiscard]] const T* dense_values() const {
    const bool in_order = kernel_.is_copy && is_dense(nest_.operands[1], nest_);
    return in_order ? reinterpret_cast<const T*>(nest_.operands[1].data) : nullptr;
  }

  /// The only output's values for `count` steps: in `buffer`, or where they already lie if the program is a copy.
  template <class T>
  const T* values(std::int64_t begin, std::int64_t count, T* buffer) {
    if (const T* all = dense_values<T>()) return all + begin;
    if (kernel_.is_copy && count <= nest_.extents[0]) {
      const operand& x = nest_.operands[1];
      const position at(nest_, begin);
      if (x.strides[0] == x.element_size && at.index[0] + count <= nest_.extents[0]) {
        return reinterpret_cast<const T*>(at.plane_of(x, nest_).data);
      }
    }
    if (kernel_.is_copy && nest_.operands[1].strides[0] != 0) {
      copy_steps(kernel_.copiers[1], nest_.operands[1], nest_, begin, count, buffer, direction::inward);
      return buffer;
    }
    redirected_ = reinterpret_cast<std::byte*>(buffer);
    run_steps(begin, begin + count);
    redirected_ = nullptr;
    return buffer;
  }

  /// Runs a block over axes 0 and 1.
  void run_block(const position& at, std::int64_t rows, std::int64_t columns) {
    for (int k = 0; k < nest_.operand_count; ++k) {
      const operand& x = nest_.operands[k];
      if (stages_[k].buffer == nullptr) {
        planes_[k] = at.plane_of(x, nest_);
        far_.ahead[k] = distance_ahead(planes_[k], rows, columns);
        continue;
      }
      planes_[k] = buffer_plane(k, columns);
      far_.ahead[k] = 0;
      if (k < nest_.output_count) continue;
      const plane source = at.plane_of(x, nest_);
      stager(k)(planes_[k], source, rows, columns);
      if (magnitude(x.strides[0]) <= pack_bytes && at.index[0] + 2 * columns <= nest_.extents[0]) {
        // As the kernel walks the buffer, it fetches what the next block will stage.
        far_.ahead[k] = reinterpret_cast<std::intptr_t>(source.at(0, x.strides[0] > 0 ? columns : 2 * columns - 1)) -
                        reinterpret_cast<std::intptr_t>(planes_[k].data);
      }
    }
    run_planes(rows, columns);
    for (int k = 0; k < nest_.output_count; ++k) {
      if (stages_[k].buffer != nullptr) {
        kernel_.copiers[k](at.plane_of(nest_.operands[k], nest_), buffer_plane(k, columns), rows, columns);
      }
    }
  }

 private:
  struct stage {
    std::byte* buffer;    // null for an operand that is used in place
    std::int64_t period;  // of the operand, if rows are packed
    std::int64_t phase;   // where in the operand's period its full buffer starts, or -1
  };

  static bool reads_an_output(const loop& nest) {
    for (int out = 0; out < nest.output_count; ++out) {
      for (int in = nest.output_count; in < nest.operand_count; ++in) {
        if (nest.operands[out].data == nest.operands[in].data) return true;
      }
    }
    return false;
  }

  /// How far ahead to fetch an operand that is used in place: along its row, or some rows on if those are short.
  static std::int64_t distance_ahead(const plane& x, std::int64_t rows, std::int64_t columns) {
    const std::int64_t row_bytes = columns * x.column_stride;
    if (row_bytes == 0) return 0;
    const bool goes_on = rows == 1 || x.row_stride == row_bytes || row_bytes > 2 * cpu_tuning::prefetch_bytes;
    return goes_on ? cpu_tuning::prefetch_bytes : cpu_tuning::prefetch_rows * x.row_stride;
  }

  [[nodiscard]] bool has_short_rows() const {
    const std::int64_t length = nest_.extents[0];
    if (nest_.rank == 1 || length >= cpu_tuning::long_row) return false;
    if (length * nest_.extents[1] < 4 * cpu_tuning::long_row) return true;
    // Starting each row costs time, and so do overlapping packs, but less than staging an operand again and again.
    bool stages_once = true;
    for (const operand& x : nest_) stages_once = stages_once && (is_dense(x, nest_) || period_of(x) <= length);
    return stages_once || !takes_whole(length, kernel_.lanes, may_repeat_steps_);
  }

  /// Whether an operand is contiguous, or repeats one element, along what the kernel takes as a row.
  [[nodiscard, gnu::noinline]] bool suits_kernel(int k) const {
    const operand& x = nest_.operands[k];
    if (x.reach.indirect) return false;
    if (packs_rows_) return is_dense(x, nest_) || period_of(x) == 1;
    return x.strides[0] == x.element_size || x.strides[0] == 0;
  }

  [[nodiscard]] plane buffer_plane(int k, std::int64_t columns) const {
    const std::int64_t size = nest_.operands[k].value_size();
    return {stages_[k].buffer, (columns + row_padding_) * size, size};
  }

  [[nodiscard]] copy_plane_function stager(int k) const {
    return nest_.operands[k].reach.indirect ? &copy_addresses : kernel_.copiers[k];
  }

  /// After this many steps the operand's elements come round again.
  [[nodiscard, gnu::noinline]] std::int64_t period_of(const operand& x) const {
    int rank = nest_.rank;
    while (rank > 0 && x.strides[rank - 1] == 0) --rank;
    return element_count({nest_.extents, rank});
  }

  /// Whole packs leave no tail, and whole rows let a broadcast row be staged once.
  void choose_capacity(std::int64_t most) {
    const std::int64_t row_packs = packs_rows_ ? nest_.extents[0] * kernel_.lanes : pack_bytes;
    const std::int64_t row = packs_rows_ && may_repeat_steps_ ? nest_.extents[0] : row_packs;
    const std::int64_t unit = row_packs <= most       ? row_packs
                              : row <= most           ? row
                              : kernel_.lanes <= most ? kernel_.lanes
                                                      : 1;
    capacity_ = most / unit * unit;
  }

  /// Runs many short rows as one.
  void run_packed(std::int64_t begin, std::int64_t count) {
    for (int k = 0; k < nest_.operand_count; ++k) {
      const operand& x = nest_.operands[k];
      stage& own = stages_[k];
      planes_[k] = own.buffer != nullptr ? buffer_plane(k, count)
                                         : plane{x.data, 0, own.period == 1 ? 0 : x.element_size}.from(0, begin);
      far_.ahead[k] = own.buffer != nullptr ? 0 : distance_ahead(planes_[k], 1, count);
      if (own.buffer == nullptr || k < nest_.output_count) continue;
      const std::int64_t phase = begin % own.period;
      if (phase != own.phase) stage_steps(k, begin, count);
      own.phase = count == capacity_ ? phase : -1;
    }
    run_planes(1, count);
    for (int k = 0; k < nest_.output_count; ++k) {
      if (stages_[k].buffer == nullptr) continue;
      copy_steps(kernel_.copiers[k], nest_.operands[k], nest_, begin, count, stages_[k].buffer, direction::outward);
    }
  }

  /// Only one period is gathered. The rest are copies of it.
  void stage_steps(int k, std::int64_t begin, std::int64_t count) {
    const operand& x = nest_.operands[k];
    std::byte* const buffer = stages_[k].buffer;
    std::int64_t done = lesser(stages_[k].period, count);
    copy_steps(stager(k), x, nest_, begin, done, buffer, direction::inward);
    for (; done < count; done *= 2) {
      std::memcpy(buffer + done * x.value_size(), buffer,
                  static_cast<std::size_t>(lesser(done, count - done) * x.value_size()));
    }
  }

  void run_planes(std::int64_t rows, std::int64_t columns) {
    if (redirected_ != nullptr) {
      const std::int64_t size = nest_.operands[0].element_size;
      planes_[0] = {std::exchange(redirected_, redirected_ + rows * columns * size), columns * size, size};
      far_.ahead[0] = 0;
      far_.may_stream = false;
    }
    run_rows(kernel_, planes_, rows, columns, may_repeat_steps_, prefetches_ ? &far_ : nullptr);
  }

  const loop& nest_;
  const compiled_program& kernel_;
  bool may_repeat_steps_;
  bool packs_rows_;
  bool prefetches_;
  far_memory far_;
  std::int64_t row_padding_;
  std::int64_t capacity_ = highest<std::int64_t> / 2;
  std::byte* redirected_ = nullptr;  // takes the place of a dense output
  // Left unfilled: only the entries of the loop's operands are used.
  stage stages_[max_operands];
  plane planes_[max_operands];
  alignas(pack_bytes) std::byte buffer_[cpu_tuning::tile_bytes];
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
