// Writing slots of a tensor array. The caller holds its lock. Everything that can fail comes before the first change
// that a reader could see.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tenweld/expr/apply.hpp"
#include "tenweld/ops/array/memory.hpp"
#include "tenweld/ops/elementwise/views.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// One call's writes. The source's elements, in row-major order, go to the slots in turn.
template <class T, int Rank, class Device>
class array_write {
 public:
  /// Each element has `shape`, but for a first extent from `lengths` where that is not null.
  /// Throws index_error, state_error or shape_error if any of the writes is not allowed.
  array_write(const char* op, array_state<T, Rank, Device>& array, const slot_list& slot_ids,
              const shape_t<Rank>& shape, const std::int64_t* lengths = nullptr)
      : op_(op),
        array_(array),
        slots_(slot_ids),
        shape_(shape),
        lengths_(lengths),
        plan_(array.ledger.plan_write(op, slot_ids, array.root.size, array.options.dynamic_size,
                                      array.options.on_rewrite)),
        size_(greater(array.root.size, plan_.end)) {
    check_shapes();
  }

  /// The array's stream does the work, between what the source's stream has queued and what it queues next.
  template <lazy Source>
  void run(const Source& source) {
    Device device = array_.device;
    if constexpr (std::same_as<Device, cpu>) {
      device = common_device(op_, device, source.device());
    } else {
      common_device(op_, device, gpu{source.device().ordinal, device.stream});
    }
    const Source here(source.term(), typename Source::leaf_table(source.leaves()), source.shape(), device);
    const bool into_slab = make_room(has_pending_inputs<Source>);
    const auto apart = into_slab ? nullptr : array_memory<T, 1>(op_, {source.size()}, array_.device).owner();
    T* const first = apart ? static_cast<T*>(apart->data()) : nullptr;

    order_after(op_, device, source.device());
    into_slab ? evaluate_in_slab(here) : evaluate(first, here);
    order_after(op_, source.device(), device);
    if (plan_.rewrites && array_.options.on_rewrite == rewrite::accumulate) add_old_values(first, device);
    into_slab ? commit() : commit_pieces(apart);
  }

 private:
  using state = array_state<T, Rank, Device>;

  [[nodiscard]] shape_t<Rank> shape_of(std::int64_t k) const {
    shape_t<Rank> shape = shape_;
    if constexpr (Rank > 0) shape[0] = lengths_ != nullptr ? lengths_[k] : shape[0];
    return shape;
  }

  void check_shapes() const {
    const auto expect = [&](std::int64_t k, const shape_t<Rank>& known, const char* whose, const char* advice) {
      if (shape_of(k) == known) return;
      fail<shape_error>(op_, "slot ", slots_[k], " is given shape ", shape_of(k), ", but ", whose, known, advice);
    };
    if (!array_.options.ragged) {
      const shape_t<Rank> known = array_.element_shape().value_or(shape_of(0));
      for (std::int64_t k = 0; k < (lengths_ != nullptr ? slots_.count : 1); ++k) {
        expect(k, known, "the elements have ", "; give that shape, or set ragged");
      }
    } else if (array_.options.on_rewrite == rewrite::accumulate) {
      for (std::int64_t k = 0; k < slots_.count; ++k) {
        // A gradient takes its shapes from its array, so it has no first write that may choose one.
        if (!array_.primary && !array_.has_own_shape(slots_[k])) continue;
        expect(k, array_.shape_at(op_, slots_[k]), "it has ", "; only equal shapes add up");
      }
    }
  }

  /// Returns whether the elements go straight into the slab. It may move, which no reader can tell.
  bool make_room(bool only_in_one_stretch) {
    const bool is_uniform = !array_.options.ragged && slots_.count != 0;
    const bool has_slab = is_uniform && !array_.root.options.clear_after_read;
    if (has_slab) grow_slab(op_, array_, size_, shape_of(0));
    const std::int64_t never_shown = greater(array_.stacked_slots, array_.spare.stacked_slots);
    const bool into_slab =
        (is_uniform && element_count(shape_of(0)) == 0) ||
        (has_slab && !plan_.rewrites && plan_.lowest >= never_shown && (plan_.consecutive || !only_in_one_stretch));
    if (array_.options.ragged) cover_slots(op_, array_.shapes, plan_.end);
    array_.ledger.cover(op_, plan_.lowest, plan_.end);
    return into_slab;
  }

  template <lazy Source>
  void evaluate(T* target, const Source& source) const {
    if (source.size() == 0) return;
    const view<T, Source::rank, Device> all(target, source.shape(), row_major_strides(source.shape()), source.device());
    initialize(op_, all, source);
  }

  template <lazy Source>
  void evaluate_in_slab(const Source& source) const {
    const std::int64_t elements = element_count(shape_of(0));
    if (plan_.consecutive) return evaluate(array_.slab_data() + plan_.lowest * elements, source);
    if constexpr (Source::rank > Rank && !has_pending_inputs<Source>) {
      assignment_batch<T, decltype(slice(source, 0))> rows(op_);
      for (std::int64_t k = 0; k < slots_.count; ++k)
        rows.add(array_.slab_data() + slots_[k] * elements, slice(source, k));
      rows.run(source.device());
    }
  }

  /// Adds to each new element what its slot held. A slot that the list names again takes another round.
  void add_old_values(T* first, const Device& device) const {
    using stretch = view<const T, 1, Device>;
    const auto sum = [&](const T* a, const T* b, std::int64_t length) {
      return apply<add_op>(op_, stretch(a, {length}, {1}, device), stretch(b, {length}, {1}, device));
    };
    std::vector<assignment_batch<T, decltype(sum(first, first, 0))>> rounds;
    std::vector<std::size_t> round_of(plan_.earlier.size());
    for (std::int64_t k = 0; k < slots_.count; first += element_count(shape_of(k++))) {
      const std::int64_t elements = element_count(shape_of(k));
      const std::int64_t earlier = plan_.earlier_than(k);
      if (elements == 0 || (earlier < 0 && array_.ledger[slots_[k]] != slot_state::written)) continue;
      std::size_t round = 0;
      if (earlier >= 0) round = round_of[static_cast<std::size_t>(k)] = round_of[static_cast<std::size_t>(earlier)] + 1;
      while (rounds.size() <= round) rounds.emplace_back(op_);
      const T* old = earlier >= 0 ? first - (k - earlier) * elements : array_.address_at(slots_[k], elements);
      rounds[round].add(first, sum(old, first, elements));
    }
    for (auto& round : rounds) round.run(device);
  }

  void commit_pieces(const storage_ptr<Device>& apart) {
    auto fresh = cut_pieces<state>(apart, slots_, [this](std::int64_t k) { return element_count(shape_of(k)); });
    std::vector<std::shared_ptr<typename state::bundle>> thinned;
    for (const auto& [slot, own] : fresh) {
      const auto* old = array_.piece_at(slot);
      if (old != nullptr && old->allocated_with) thinned.push_back(old->allocated_with);
    }
    if (!plan_.earlier.empty()) thinned.push_back(fresh.begin()->second.allocated_with);  // slots may repeat
    array_.take_pieces(fresh);
    for (std::int64_t k = 0; array_.options.ragged && k < slots_.count; ++k) {
      array_.shapes[static_cast<std::size_t>(slots_[k])] = shape_of(k);
    }
    commit();
    for (const auto& bundle : thinned) free_sparse_bundle(op_, array_, bundle);
  }

  void commit() noexcept {
    for (std::int64_t k = 0; k < slots_.count; ++k) array_.ledger.set(slots_[k], slot_state::written);
    if (!array_.options.ragged && (lengths_ == nullptr || slots_.count != 0)) array_.element_shape() = shape_of(0);
    array_.root.size = size_;
  }

  const char* op_;
  array_state<T, Rank, Device>& array_;
  slot_list slots_;
  shape_t<Rank> shape_;
  const std::int64_t* lengths_;
  write_plan plan_;
  std::int64_t size_;  // of the array, afterwards
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
