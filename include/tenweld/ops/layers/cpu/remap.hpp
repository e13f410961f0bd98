// A remap on the CPU, a row at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/layers/cpu/pick.hpp"
#include "tenweld/ops/layers/cpu/segments.hpp"
#include "tenweld/ops/layers/plan/remap.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

template <class Word>
class remapper {
 public:
  remapper(const remap_plan& plan, const std::byte* source, std::byte* out)
      : plan_(plan), along_(plan.axes[0]), item_bytes_(plan.item_elements * size), source_(source), out_(out) {
    for (Word& word : filler_) word = static_cast<Word>(plan.fill_bits);
  }

  /// Short items that do not come in runs are picked, a word at a time.
  [[nodiscard]] bool picks() const { return !has_middle() && has_short_items(); }

  void run(const row_segment& part) const {
    const std::int64_t begin = part.first_column;
    const std::int64_t end = begin + part.columns;
    if (picks()) return for_each_row(part, picker_of(begin, end));

    // What lies between the paddings is one copy.
    const std::int64_t middle = has_middle() ? lesser(greater(along_.amount, begin), end) : end;
    const std::int64_t tail = greater(lesser(along_.amount + along_.source_extent, end), middle);
    const std::int64_t middle_offset = (middle - begin) * item_bytes_;
    const std::int64_t tail_offset = (tail - begin) * item_bytes_;
    const std::int64_t skipped = (middle - along_.amount) * item_bytes_;
    const auto with_ends = [&](const auto& write_head, const auto& write_tail) {
      const auto write = [&](std::byte* to, const std::byte* from, std::int64_t /*twin*/) {
        write_head(to, from);
        if (tail > middle)
          std::memcpy(to + middle_offset, from + skipped, static_cast<std::size_t>(tail_offset - middle_offset));
        write_tail(to + tail_offset, from);
        return false;
      };
      for_each_row(part, write);
    };
    const std::int64_t end_words = greater(middle - begin, end - tail) * plan_.item_elements;
    if (along_.rule != map_rule::fill && has_short_items() && end_words <= layer_tuning::segment) {
      return with_ends(picker_of(begin, middle), picker_of(tail, end));
    }
    const auto copier = [this](std::int64_t first, std::int64_t last) {
      return [=, this](std::byte* to, const std::byte* from) { copy_items(first, last, to, from); };
    };
    with_ends(copier(begin, middle), copier(tail, end));
  }

 private:
  static constexpr std::int64_t size = sizeof(Word);

  [[nodiscard]] bool has_middle() const { return along_.pads() || along_.rule == map_rule::identity; }
  [[nodiscard]] bool has_short_items() const { return item_bytes_ < 32; }

  [[nodiscard]] picker<Word> picker_of(std::int64_t begin, std::int64_t end) const {
    return {end - begin, plan_.item_elements, along_.source_extent,
            [&](std::int64_t i) { return along_.source_of(begin + i); }};
  }

  /// Calls `write`, which is like a picker, for each row that is not all fill, nor the same as the one before.
  template <class Write>
  void for_each_row(const row_segment& part, const Write& write) const {
    const axis_map down = plan_.rank > 1 ? plan_.axes[1] : axis_map{};
    const std::int64_t row_bytes = along_.extent * item_bytes_;
    const std::int64_t source_row_bytes = along_.source_extent * item_bytes_;
    const std::int64_t bytes = part.columns * item_bytes_;
    std::byte* to = out_ + part.first_row * row_bytes + part.first_column * item_bytes_;
    for (std::int64_t plane = part.first_row / down.extent; plane * down.extent < part.end_row; ++plane) {
      const std::int64_t from_plane = source_plane(plane);
      const std::int64_t end = lesser(part.end_row - plane * down.extent, down.extent);
      std::int64_t previous = -1;
      for (auto row = greater<std::int64_t>(part.first_row - plane * down.extent, 0); row < end;
           ++row, to += row_bytes) {
        const std::int64_t from = from_plane < 0 ? -1 : down.source_of(row);
        if (from < 0) {
          fill_bytes(to, bytes);
        } else if (from == previous) {
          std::memcpy(to, to - row_bytes, static_cast<std::size_t>(bytes));
        } else {
          const std::int64_t twin = row + 1 < end && down.source_of(row + 1) == from ? row_bytes : 0;
          if (write(to, source_ + (from_plane * down.source_extent + from) * source_row_bytes, twin)) {
            ++row;
            to += row_bytes;
          }
        }
        previous = from;
      }
    }
  }

  /// A plane spans the two innermost axes. Gives -1 for the fill.
  [[nodiscard]] std::int64_t source_plane(std::int64_t plane) const {
    std::int64_t found = 0;
    std::int64_t stride = 1;
    for (int axis = 2; axis < plan_.rank; ++axis) {
      const axis_map& map = plan_.axes[axis];
      const std::int64_t own = map.source_of(plane % map.extent);
      if (own < 0) return -1;
      plane /= map.extent;
      found += own * stride;
      stride *= map.source_extent;
    }
    return found;
  }

  void copy_items(std::int64_t begin, std::int64_t end, std::byte* to, const std::byte* from) const {
    if (along_.rule == map_rule::fill) return fill_bytes(to, (end - begin) * item_bytes_);
    for (std::int64_t column = begin; column < end; ++column, to += item_bytes_) {
      std::memcpy(to, from + along_.source_of(column) * item_bytes_, static_cast<std::size_t>(item_bytes_));
    }
  }

  void fill_bytes(std::byte* to, std::int64_t bytes) const {
    constexpr std::int64_t block = sizeof(filler_);
    for (; bytes >= block; bytes -= block, to += block) std::memcpy(to, filler_, block);
    for (; bytes > 0; bytes -= size, to += size) std::memcpy(to, filler_, size);
  }

  const remap_plan& plan_;
  axis_map along_;
  std::int64_t item_bytes_;
  const std::byte* source_;
  std::byte* out_;
  Word filler_[32 / size];
};

}  // namespace host

/// `Word` has the size of an element.
template <class Word>
void run_remap(const char* /*op*/, const cpu& device, const remap_plan& plan, const std::byte* source, std::byte* out) {
  const host::remapper<Word> rows(plan, source, out);
  const std::int64_t most_words = rows.picks() ? layer_tuning::segment : layer_tuning::copied_segment;
  host::for_each_segment(device, plan.rows(), plan.axes[0].extent, most_words / plan.item_elements,
                         2 * plan.item_elements * std::int64_t{sizeof(Word)} * cpu_tuning::picoseconds_per_byte,
                         [&](const host::row_segment& part) { rows.run(part); });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
