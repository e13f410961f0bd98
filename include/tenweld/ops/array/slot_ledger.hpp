// Which slots of a tensor array are written or cleared, and what that allows.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <utility>
#include <vector>

#include "tenweld/base/errors.hpp"
#include "tenweld/ops/array/options.hpp"

namespace tenweld::inline v1::detail {

/// The slots that one call names: `count` of them, listed, or else counted from `first`.
struct slot_list {
  std::int64_t count;
  std::int64_t first = 0;
  const std::int64_t* listed = nullptr;

  std::int64_t operator[](std::int64_t k) const { return listed != nullptr ? listed[k] : first + k; }
};

inline slot_list listed_slots(const std::vector<std::int64_t>& indices) {
  return {std::ssize(indices), 0, indices.data()};
}

/// Sorts `slot_ids` and removes repeats.
inline const std::vector<std::int64_t>& sorted_once(std::vector<std::int64_t>& slot_ids) {
  // NOLINTBEGIN(modernize-use-ranges): those cost more to compile
  std::sort(slot_ids.begin(), slot_ids.end());
  slot_ids.erase(std::unique(slot_ids.begin(), slot_ids.end()), slot_ids.end());
  // NOLINTEND(modernize-use-ranges)
  return slot_ids;
}

/// Lengthens a table with an entry for each slot. Throws out_of_memory.
template <class Entry>
void cover_slots(const char* op, std::vector<Entry>& table, std::int64_t slot_count) {
  if (slot_count <= std::ssize(table)) return;
  TENWELD_TRY { table.resize(static_cast<std::size_t>(slot_count)); }
  TENWELD_CATCH(const std::exception&) {
    fail<out_of_memory>(op, "the cpu has no room to keep track of ", slot_count, " slots; use a smaller size or index");
  }
}

/// Throws shape_error unless `lengths` cut `total` rows into a piece for each of at least `slot_count` slots.
inline void check_split(const char* op, const std::vector<std::int64_t>& lengths, std::int64_t total,
                        std::int64_t slot_count) {
  std::int64_t left = total;
  for (std::size_t k = 0; k < lengths.size(); ++k) {
    if (lengths[k] < 0 || lengths[k] > left) {
      fail<shape_error>(op, "length ", k, " is ", lengths[k], ", with ", left, " of ", total,
                        " rows left; the lengths must be 0 or more, and add up to the rows");
    }
    left -= lengths[k];
  }
  if (left != 0) {
    fail<shape_error>(op, "the lengths add up to ", total - left, " and there are ", total, " rows; they must agree");
  }
  if (std::ssize(lengths) < slot_count) {
    fail<shape_error>(op, "there are ", lengths.size(), " lengths for ", slot_count, " slots; give a piece for each");
  }
}

enum class slot_state : std::uint8_t { unwritten, written, cleared };

struct write_plan {
  std::int64_t lowest = highest<std::int64_t>;  ///< of the slots
  std::int64_t end = 0;                         ///< one past the highest
  bool rewrites = false;
  bool consecutive = true;
  /// For each entry of the list, the last before it that names the same slot, or -1. Empty if the slots rise.
  std::vector<std::int64_t> earlier;

  [[nodiscard]] std::int64_t earlier_than(std::int64_t k) const {
    return earlier.empty() ? -1 : earlier[static_cast<std::size_t>(k)];
  }
};

class slot_ledger {
 public:
  slot_state operator[](std::int64_t slot) const {
    if (slot < first_) return slot_state::cleared;
    return slot < covered() ? states_[static_cast<std::size_t>(slot - first_)] : slot_state::unwritten;
  }

  /// Slots from here on are unwritten.
  [[nodiscard]] std::int64_t covered() const { return first_ + std::ssize(states_); }

  [[nodiscard]] std::int64_t count(slot_state state) const { return counts_[static_cast<int>(state)]; }

  /// Prepares to set slots in [lowest, end). Throws out_of_memory.
  void cover(const char* op, std::int64_t lowest, std::int64_t end) {
    if (lowest < cleared_prefix_) {
      if (first_ != 0) recall_prefix(op);
      cleared_prefix_ = 0;
      reuses_slots_ = true;
    }
    cover_slots(op, states_, end - first_);
  }

  /// `slot` is covered.
  void set(std::int64_t slot, slot_state state) {
    --counts_[static_cast<int>(std::exchange(states_[static_cast<std::size_t>(slot - first_)], state))];
    ++counts_[static_cast<int>(state)];
  }

  /// Keeps the ledger of a queue in proportion to what is in it.
  void forget_cleared_prefix() noexcept {
    if (reuses_slots_) return;
    while ((*this)[cleared_prefix_] == slot_state::cleared) ++cleared_prefix_;
    if (2 * (cleared_prefix_ - first_) < std::ssize(states_)) return;
    states_.erase(states_.begin(), states_.begin() + static_cast<std::ptrdiff_t>(cleared_prefix_ - first_));
    first_ = cleared_prefix_;
  }

  /// Throws index_error outside [0, size), and state_error for a cleared slot.
  void check_readable(const char* op, std::int64_t slot, std::int64_t size) const {
    check_not_negative(op, slot);
    if (slot >= size) fail<index_error>(op, "index ", slot, " is past the end of ", size, " slots; check size()");
    if ((*this)[slot] == slot_state::cleared) {
      fail<state_error>(op, "slot ", slot, " was cleared by an earlier read; keep what that gave, or turn off ",
                        "clear_after_read");
    }
  }

  /// Throws index_error or state_error if any of the writes is not allowed.
  [[nodiscard]] write_plan plan_write(const char* op, const slot_list& slot_ids, std::int64_t size, bool grows,
                                      rewrite rule) const {
    write_plan plan;
    bool rising = true;
    for (std::int64_t k = 0; k < slot_ids.count; ++k) {
      const std::int64_t slot = slot_ids[k];
      check_not_negative(op, slot);
      if (slot >= size && (!grows || slot == highest<std::int64_t>)) {
        fail<index_error>(op, "index ", slot, " is past the end of ", size,
                          " slots; make the array larger, or set dynamic_size");
      }
      check_rewrite(op, slot, (*this)[slot], rule);
      plan.rewrites = plan.rewrites || (*this)[slot] != slot_state::unwritten;
      plan.consecutive = plan.consecutive && (k == 0 || slot == plan.end);
      rising = rising && slot >= plan.end;
      plan.lowest = lesser(plan.lowest, slot);
      plan.end = greater(plan.end, slot + 1);
    }
    if (!rising) find_repeats(op, slot_ids, rule, plan);
    return plan;
  }

 private:
  [[gnu::cold]] void recall_prefix(const char* op) {
    std::vector<slot_state> all;
    cover_slots(op, all, covered());
    for (std::int64_t slot = 0; slot < covered(); ++slot) all[static_cast<std::size_t>(slot)] = (*this)[slot];
    states_ = std::move(all);
    first_ = 0;
  }

  static void check_not_negative(const char* op, std::int64_t slot) {
    if (slot < 0)
      fail<index_error>(op, "index ", slot, " is negative; slots count from 0, so use size() - 1 for the last");
  }

  static void check_rewrite(const char* op, std::int64_t slot, slot_state state, rewrite rule) {
    if (state == slot_state::cleared && rule != rewrite::overwrite) {
      fail<state_error>(op, "slot ", slot, " was cleared by an earlier read; to use it again, set on_rewrite to ",
                        "rewrite::overwrite");
    }
    if (state == slot_state::written && rule == rewrite::error) {
      fail<state_error>(op, "slot ", slot, " is already written; to write it twice, set on_rewrite to ",
                        "rewrite::overwrite or rewrite::accumulate");
    }
  }

  static void find_repeats(const char* op, const slot_list& slot_ids, rewrite rule, write_plan& plan) {
    std::vector<std::pair<std::int64_t, std::int64_t>> by_slot;
    by_slot.reserve(static_cast<std::size_t>(slot_ids.count));
    for (std::int64_t k = 0; k < slot_ids.count; ++k) by_slot.emplace_back(slot_ids[k], k);
    std::sort(by_slot.begin(), by_slot.end());  // NOLINT(modernize-use-ranges): those cost more to compile
    plan.earlier.assign(by_slot.size(), -1);
    for (std::size_t i = 1; i < by_slot.size(); ++i) {
      if (by_slot[i].first != by_slot[i - 1].first) continue;
      check_rewrite(op, by_slot[i].first, slot_state::written, rule);
      plan.rewrites = true;
      plan.earlier[static_cast<std::size_t>(by_slot[i].second)] = by_slot[i - 1].second;
    }
  }

  std::vector<slot_state> states_;  // from `first_` on
  std::int64_t first_ = 0;
  std::int64_t cleared_prefix_ = 0;  // the slots below are cleared; it is at least `first_`
  bool reuses_slots_ = false;
  std::int64_t counts_[3] = {};  // by state; that of the unwritten means nothing
};

}  // namespace tenweld::inline v1::detail
