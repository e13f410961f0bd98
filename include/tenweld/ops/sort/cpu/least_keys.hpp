// Finds the few least keys of a row without sorting it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/sort/plan/sort.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <sort_key Key>
struct sort_entry {
  Key key;
  std::uint32_t position;

  friend bool operator<(sort_entry a, sort_entry b) {
    if constexpr (sizeof(Key) == 4) {
      return (std::uint64_t{a.key} << 32 | a.position) < (std::uint64_t{b.key} << 32 | b.position);
    } else {
      return a.key == b.key ? a.position < b.position : a.key < b.key;
    }
  }
};

/// Selects the `wanted` least keys, and of equal ones the first.
template <sort_key Key>
struct least_keys {
  using entry = sort_entry<Key>;

  const Key* keys;
  std::int64_t wanted;  // at least 1

  /// Writes some entries of [begin, end) that include its least, and returns how many. `found` has room for them all.
  std::int64_t nominate(std::int64_t begin, std::int64_t end, entry* found) const {
    Key bar = first_bar(begin, end, found);
    std::int64_t count = 0;
    for (std::int64_t first = begin; first < end; first += chunk) {
      if (first + chunk <= end && !any_within(keys + first, bar)) continue;
      for (std::int64_t i = first, last = lesser(first + chunk, end); i < last; ++i) {
        found[count] = {keys[i], static_cast<std::uint32_t>(i)};
        count += keys[i] <= bar ? 1 : 0;
      }
      if (count < 2 * wanted + chunk) continue;
      const Key last_kept = move_to_front(found, count);
      count = wanted;
      if (last_kept == 0) break;
      bar = last_kept - 1;  // a later key that only equals it has lost
    }
    return count;
  }

  /// Puts the least of at least `wanted` entries first, in order.
  void sort(entry* entries, std::int64_t count) const {
    move_to_front(entries, count);
    if (count > cpu_tuning::most_counted_entries) std::sort(entries, entries + wanted);
  }

 private:
  static constexpr std::int64_t chunk = 16;  // loops of this length vectorise

  static bool any_within(const Key* some, Key bar) {
    Key hits = 0;
    for (int k = 0; k < chunk; ++k) hits |= some[k] <= bar ? ~Key{0} : 0;
    return hits != 0;
  }

  /// A key that at least `wanted` do not exceed, and few more. It is one of the minima of twice as many groups.
  Key first_bar(std::int64_t begin, std::int64_t end, entry* minima) const {
    const std::int64_t groups = divide_up(2 * wanted, chunk) * chunk;
    if (end - begin < groups) return highest<Key>;
    const std::int64_t group_size = lesser((end - begin) / groups, cpu_tuning::largest_sampled_group);
    const Key* next = keys + begin;
    for (std::int64_t first = 0; first < groups; first += chunk) {
      Key least[chunk];
      std::fill_n(least, chunk, highest<Key>);
      for (std::int64_t i = 0; i < group_size; ++i, next += chunk) {
        for (int k = 0; k < chunk; ++k) least[k] = lesser(least[k], next[k]);
      }
      for (int k = 0; k < chunk; ++k) minima[first + k] = {least[k], static_cast<std::uint32_t>(first + k)};
    }
    return move_to_front(minima, groups);
  }

  /// Moves the least entries first, and returns the greatest key of those. A few are sorted, with no branch.
  Key move_to_front(entry* entries, std::int64_t count) const {
    if (count > cpu_tuning::most_counted_entries) {
      std::nth_element(entries, entries + wanted - 1, entries + count);
    } else {
      entry unsorted[cpu_tuning::most_counted_entries];
      std::copy_n(entries, count, unsorted);
      for (std::int64_t i = 0; i < count; ++i) {
        std::int64_t rank = 0;
        for (std::int64_t j = 0; j < count; ++j) rank += unsorted[j] < unsorted[i] ? 1 : 0;
        entries[rank] = unsorted[i];
      }
    }
    return entries[wanted - 1].key;
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
