// Sorts rows of keys on the CPU. Threads take whole rows, or share each row where there are few.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/sort/cpu/least_keys.hpp"
#include "tenweld/ops/sort/plan/sort.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Calls `body(part, begin, end)` for `parts` even pieces of [0, count), each on a thread of its own if there is one.
template <class Body>
void for_each_part(std::int64_t count, int parts, const Body& body) {
  if (parts == 1) return body(std::int64_t{0}, std::int64_t{0}, count);
  const auto task = [&](std::int64_t part) { body(part, count * part / parts, count * (part + 1) / parts); };
  job work(parts, task);
  thread_pool::instance().run(work, parts - 1);
}

/// Sorts one row after another, each with `parts` threads. `scratch` has room for two rows of entries.
template <sort_key Key>
class row_sorter {
 public:
  using entry = sort_entry<Key>;

  row_sorter(const key_rows<Key>& rows, const sorted_positions& out, entry* scratch, int parts)
      : rows_(rows), out_(out), scratch_(scratch), parts_(parts), tallies_(static_cast<std::size_t>(parts)) {}

  void sort(std::int64_t row) {
    const Key* keys = rows_.row(row);
    std::int64_t* results = out_.row(row);
    const bool selects =
        rows_.length >= cpu_tuning::shortest_selected_row && out_.kept * cpu_tuning::selection_ratio <= rows_.length;
    if (!selects && rows_.length <= cpu_tuning::longest_counted_row) return count_smaller(keys, results);
    const entry* sorted = selects ? select(keys) : radix_sort(keys);
    for_each_part(out_.kept, parts_, [&](std::int64_t /*part*/, std::int64_t begin, std::int64_t end) {
      for (std::int64_t rank = begin; rank < end; ++rank) results[rank * out_.spacing] = sorted[rank].position;
    });
  }

 private:
  static constexpr int digit_bits = 8;
  static constexpr std::size_t digits = 1 << digit_bits;
  using tally = std::array<std::uint32_t, digits>;

  /// A key's rank is how many are smaller, plus its earlier equals. Quadratic, but it vectorises and never branches.
  void count_smaller(const Key* keys, std::int64_t* results) const {
    constexpr int chunk = 4;
    const auto length = static_cast<int>(rows_.length);
    Key padded[cpu_tuning::longest_counted_row + chunk];
    std::uint8_t equals_seen[cpu_tuning::longest_counted_row] = {};
    for (int i = 0; i < length; ++i) padded[i] = keys[i];
    for (int k = 0; k < chunk; ++k) padded[length + k] = highest<Key>;
    for (int i = 0; i < length; ++i) {
      int counts[chunk] = {};
      for (int first = 0; first < length; first += chunk) {
        for (int k = 0; k < chunk; ++k) counts[k] += padded[first + k] < padded[i] ? 1 : 0;
      }
      int smaller = 0;
      for (const int count : counts) smaller += count;
      const int rank = smaller + equals_seen[smaller]++;
      if (rank < out_.kept) results[rank * out_.spacing] = i;
    }
  }

  /// Each part nominates its least entries, and the least of those are sorted.
  const entry* select(const Key* keys) {
    const least_keys<Key> least{keys, out_.kept};
    entry* const nominees = scratch_ + rows_.length;
    std::atomic<std::int64_t> total = 0;
    for_each_part(rows_.length, parts_, [&](std::int64_t /*part*/, std::int64_t begin, std::int64_t end) {
      const std::int64_t count = least.nominate(begin, end, scratch_ + begin);
      std::copy_n(scratch_ + begin, count, nominees + total.fetch_add(count));
    });
    least.sort(nominees, total);
    return nominees;
  }

  /// Least significant digit first.
  const entry* radix_sort(const Key* keys) {
    entry* from = scratch_;
    entry* to = scratch_ + rows_.length;
    for_each_part(rows_.length, parts_, [&](std::int64_t /*part*/, std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) from[i] = {keys[i], static_cast<std::uint32_t>(i)};
    });
    for (int shift = 0; shift < rows_.bits; shift += digit_bits) {
      if (sort_by_digit(from, to, shift)) std::swap(from, to);
    }
    return from;
  }

  /// Returns false, and moves nothing, if all the keys have the same digit.
  bool sort_by_digit(const entry* from, entry* to, int shift) {
    const auto digit_of = [shift](entry x) { return static_cast<std::size_t>(x.key >> shift) % digits; };
    for_each_part(rows_.length, parts_, [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
      tally counts{};
      for (std::int64_t i = begin; i < end; ++i) ++counts[digit_of(from[i])];
      tallies_[static_cast<std::size_t>(part)] = counts;
    });
    std::uint32_t placed = 0;
    for (std::size_t digit = 0; digit < digits; ++digit) {
      const std::uint32_t before = placed;
      for (tally& counts : tallies_) placed += std::exchange(counts[digit], placed);
      if (placed - before == rows_.length) return false;
    }
    for_each_part(rows_.length, parts_, [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
      tally next = tallies_[static_cast<std::size_t>(part)];
      for (std::int64_t i = begin; i < end; ++i) to[next[digit_of(from[i])]++] = from[i];
    });
    return true;
  }

  key_rows<Key> rows_;
  sorted_positions out_;
  entry* scratch_;
  int parts_;
  std::vector<tally> tallies_;  // of each part
};

template <sort_key Key>
void sort_rows(const char* /*op*/, const cpu& device, const key_rows<Key>& rows, const sorted_positions& out) {
  using entry = sort_entry<Key>;
  constexpr std::int64_t cost = cpu_tuning::picoseconds_per_sorted_key;
  const int row_threads = threads_for(device, rows.count, rows.length * cost);
  // Threads that share a row meet twice for each digit, so they repay only much more work.
  const int shared_threads = threads_for(device, rows.length, cost / 8);
  const int parts = shared_threads > row_threads ? shared_threads : 1;
  const int sorters = parts > 1 ? 1 : row_threads;

  const auto scratch = allocate(device, static_cast<std::size_t>(2 * rows.length * sorters) * sizeof(entry));
  for_each_part(rows.count, sorters, [&](std::int64_t part, std::int64_t begin, std::int64_t end) {
    row_sorter<Key> sorter(rows, out, static_cast<entry*>(scratch->data()) + 2 * rows.length * part, parts);
    for (std::int64_t row = begin; row < end; ++row) sorter.sort(row);
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
