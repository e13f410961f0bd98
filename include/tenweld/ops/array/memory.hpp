// Moving the elements of a tensor array. The caller holds its lock.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/ops/array/slab_storage.hpp"
#include "tenweld/ops/array/state.hpp"
#include "tenweld/ops/elementwise/assignment_batch.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Copies and clears stretches of memory, with one launch for each of the two. Neighbouring stretches are joined.
template <element T, class Device>
class stretch_mover {
 public:
  stretch_mover(const char* op, const Device& device) : device_(device), copies_(op), clearings_(op) {}

  /// Null stands for zeros. The memory must last until `run`.
  void add(T* target, const T* source, std::int64_t length) {
    if (length == 0) return;
    const bool continues =
        length_ != 0 && target == target_ + length_ && source == (source_ != nullptr ? source_ + length_ : nullptr);
    if (!continues) {
      close_stretch();
      target_ = target;
      source_ = source;
    }
    length_ += length;
  }

  void run() {
    close_stretch();
    copies_.run(device_);
    clearings_.run(device_);
  }

 private:
  using bits = unsigned_of_size<sizeof(T)>;
  using zeros = expression<constant<bits>, 1, Device>;

  void close_stretch() {
    auto* const target = reinterpret_cast<bits*>(target_);
    if (source_ != nullptr) {
      copies_.add(target, {reinterpret_cast<const bits*>(source_), {length_}, {1}, device_});
    } else {
      clearings_.add(target, zeros({0}, {}, {length_}, device_));
    }
    length_ = 0;
  }

  Device device_;
  assignment_batch<bits, view<const bits, 1, Device>> copies_;
  assignment_batch<bits, zeros> clearings_;
  T* target_ = nullptr;
  const T* source_ = nullptr;
  std::int64_t length_ = 0;
};

/// Memory for elements. Where the stream is cudaStreamPerThread, any thread's may come to use it.
template <element T, int Rank, class Device>
tensor<T, Rank, Device> array_memory(const char* op, const shape_t<Rank>& shape, const Device& device) {
  auto memory = uninitialized<T, Rank>(op, shape, device);
  if (memory.owner()) memory.owner()->share_with(device);
  return memory;
}

/// A slab is written outside a graph too, so it cannot be memory that the graph also uses as scratch.
template <element T, int Rank, class Device>
tensor<T, Rank, Device> slab_memory(const char* op, const shape_t<Rank>& shape, const Device& device) {
  if constexpr (std::same_as<Device, gpu>) {
    check_shape(op, shape, sizeof(T));
    const auto memory = allocate_exclusive(device, static_cast<std::size_t>(element_count(shape)) * sizeof(T));
    if (memory) memory->share_with(device);
    return {memory, shape, device};
  } else {
    return array_memory<T, Rank>(op, shape, device);
  }
}

/// Moves every element to a new slab of `capacity` slots. Snapshots keep the old memory.
template <class T, int Rank, class Device>
void move_slab(const char* op, array_state<T, Rank, Device>& array, std::int64_t capacity, const shape_t<Rank>& shape) {
  auto slab = slab_memory<T, Rank + 1>(op, with_first(capacity, shape), array.device);
  const std::int64_t elements = element_count(shape);
  stretch_mover<T, Device> mover(op, array.device);
  for (std::int64_t slot = 0; slot < array.ledger.covered(); ++slot) {
    if (array.ledger[slot] != slot_state::written) continue;
    mover.add(slab.data() + slot * elements, array.address_at(slot, elements), elements);
  }
  mover.run();
  array.slab = as_slab(slab.owner(), array.device);
  array.slab_elements = slab.size();
  array.stacked_slots = 0;
  array.spare = {};
  array.pieces.clear();
}

/// Sees that the slab has `slot_count` slots.
template <class T, int Rank, class Device>
void grow_slab(const char* op, array_state<T, Rank, Device>& array, std::int64_t slot_count,
               const shape_t<Rank>& shape) {
  const std::int64_t elements = element_count(shape);
  if (elements == 0) return;
  const std::int64_t capacity = array.slab_elements / elements;
  if (slot_count > capacity) move_slab(op, array, greater(slot_count, 2 * capacity), shape);
}

/// Takes the pieces into a slab that no view reads: this one, else the spare, else a new one. Only the last costs more
/// than what was written since the stack before. The slab has room for all slots.
template <class T, int Rank, class Device>
void absorb_pieces(const char* op, array_state<T, Rank, Device>& array, const shape_t<Rank>& shape) {
  if (array.pieces.empty()) return;
  const std::int64_t elements = element_count(shape);
  const std::int64_t capacity = array.slab_elements / elements;
  const bool in_place = is_unshared(array.slab);
  const bool into_spare = !in_place && is_unshared(array.spare.memory);
  std::vector<std::int64_t> changed;
  for (const auto& entry : array.pieces) changed.push_back(entry.first);

  if (!in_place && !into_spare) {
    // One held snapshot does not repay keeping a second slab.
    storage_ptr<Device> left = array.is_contested ? array.slab : nullptr;
    const std::int64_t stacked_slots = array.stacked_slots;
    move_slab(op, array, capacity, shape);
    array.spare = {std::move(left), stacked_slots, std::move(changed)};
    array.is_contested = true;
    return;
  }

  auto& spare = array.spare;
  T* const target = in_place ? array.slab_data() : static_cast<T*>(spare.memory->data());
  stretch_mover<T, Device> mover(op, array.device);
  const auto bring = [&](std::int64_t slot) {
    mover.add(target + slot * elements, array.address_at(slot, elements), elements);
  };
  for (const std::int64_t slot : changed) bring(slot);
  if (into_spare) {
    for (const std::int64_t slot : sorted_once(spare.stale)) {
      if (slot < spare.stacked_slots && array.piece_at(slot) == nullptr) bring(slot);
    }
    for (std::int64_t slot = spare.stacked_slots; slot < array.ledger.covered(); ++slot) {
      if (array.ledger[slot] == slot_state::written && array.piece_at(slot) == nullptr) bring(slot);
    }
  } else if (spare.memory) {
    spare.stale.insert(spare.stale.end(), changed.begin(), changed.end());
    if (std::ssize(spare.stale) > capacity) spare = {};  // a new slab now costs no more
  }
  mover.run();
  if (into_spare) {
    std::swap(array.slab, spare.memory);
    std::swap(array.stacked_slots, spare.stacked_slots);
    spare.stale = std::move(changed);
  }
  array.pieces.clear();
}

/// Pieces for the elements of `slot_ids`, which lie in turn in `memory`. The k-th has `elements_of(k)` of them.
/// Of a slot that is named twice, the last counts.
template <class Array, class Device, class Count>
typename Array::piece_map cut_pieces(const storage_ptr<Device>& memory, const slot_list& slot_ids,
                                     const Count& elements_of) {
  typename Array::piece_map fresh;
  const auto bundle = slot_ids.count > 1 ? detail::new_shared<typename Array::bundle>() : nullptr;
  auto next = static_cast<decltype(Array::piece::data)>(memory ? memory->data() : nullptr);
  for (std::int64_t k = 0; k < slot_ids.count; ++k) {
    const std::int64_t elements = elements_of(k);
    auto& own = fresh.try_emplace(fresh.end(), slot_ids[k])->second;
    if (bundle) {
      bundle->slot_ids.push_back(slot_ids[k]);
      bundle->elements += elements;
      bundle->live_elements += elements - own.elements;
    }
    own = {elements != 0 ? memory : nullptr, next, elements, bundle};
    next += elements;
  }
  return fresh;
}

/// Moves the elements of `slot_ids`, which are written, to pieces in new memory.
template <class T, int Rank, class Device>
void move_to_pieces(const char* op, array_state<T, Rank, Device>& array, const std::vector<std::int64_t>& slot_ids) {
  const slot_list list = listed_slots(slot_ids);
  const auto elements_of = [&](std::int64_t k) { return element_count(array.shape_at(op, list[k])); };
  std::int64_t total = 0;
  for (std::int64_t k = 0; k < list.count; ++k) total += elements_of(k);
  auto memory = array_memory<T, 1>(op, {total}, array.device);
  auto fresh = cut_pieces<array_state<T, Rank, Device>>(memory.owner(), list, elements_of);
  stretch_mover<T, Device> mover(op, array.device);
  T* next = memory.data();
  for (std::int64_t k = 0; k < list.count; next += elements_of(k++)) {
    mover.add(next, array.address_at(list[k], elements_of(k)), elements_of(k));
  }
  mover.run();
  array.take_pieces(fresh);
}

// These two free memory of which at most a quarter is live, by moving that out. They come after a call's change, so
// they stay quiet: a failure only leaves the memory held, and a later op meets any error that lasts.

template <class T, int Rank, class Device, class Bundle>
void free_sparse_bundle(const char* op, array_state<T, Rank, Device>& array,
                        const std::shared_ptr<Bundle>& bundle) noexcept {
  if (!bundle || bundle->live_elements == 0 || bundle->live_elements > bundle->elements / 4) return;
  TENWELD_TRY {
    std::vector<std::int64_t> live;
    for (const std::int64_t slot : sorted_once(bundle->slot_ids)) {
      if (const auto* own = array.piece_at(slot); own != nullptr && own->allocated_with == bundle) live.push_back(slot);
    }
    move_to_pieces(op, array, live);
  }
  TENWELD_CATCH(...) {}  // NOLINT(bugprone-empty-catch)
}

template <class T, int Rank, class Device>
void free_sparse_slab(const char* op, array_state<T, Rank, Device>& array) noexcept {
  const std::int64_t in_slab = array.ledger.count(slot_state::written) - std::ssize(array.pieces);
  if (!array.slab || in_slab > array.ledger.count(slot_state::cleared) / 3) return;
  TENWELD_TRY {
    std::vector<std::int64_t> live;
    for (std::int64_t slot = 0; std::ssize(live) < in_slab; ++slot) {
      if (array.ledger[slot] == slot_state::written && array.piece_at(slot) == nullptr) live.push_back(slot);
    }
    move_to_pieces(op, array, live);
    array.slab = nullptr;
    array.slab_elements = 0;
    array.stacked_slots = 0;
    array.spare = {};
  }
  TENWELD_CATCH(...) {}  // NOLINT(bugprone-empty-catch)
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
