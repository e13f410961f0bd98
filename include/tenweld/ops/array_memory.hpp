// Moving the elements of a tensor array. The caller holds its lock.
#pragma once

#include <cstdint>

#include "tenweld/memory/array_state.hpp"
#include "tenweld/ops/assignment_batch.hpp"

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

/// Moves every element to a new slab of `capacity` slots. Snapshots keep the old memory.
template <class T, int Rank, class Device>
void move_slab(const char* op, array_state<T, Rank, Device>& array, std::int64_t capacity, const shape_t<Rank>& shape) {
  auto slab = array_memory<T, Rank + 1>(op, with_first(capacity, shape), array.device);
  const std::int64_t elements = element_count(shape);
  stretch_mover<T, Device> mover(op, array.device);
  for (std::int64_t slot = 0; slot < array.ledger.covered(); ++slot) {
    if (array.ledger[slot] != slot_state::written) continue;
    mover.add(slab.data() + slot * elements, array.address_at(slot, elements), elements);
  }
  mover.run();
  array.slab = slab.owner();
  array.slab_elements = slab.size();
  array.stacked_slots = 0;
  array.pieces.clear();
  array.elements_in_pieces = 0;
}

/// Sees that the slab has `slots` slots. With `whole` it also takes in the pieces.
template <class T, int Rank, class Device>
void prepare_slab(const char* op, array_state<T, Rank, Device>& array, std::int64_t slots, const shape_t<Rank>& shape,
                  bool whole) {
  const std::int64_t elements = element_count(shape);
  if (elements == 0) return;
  const std::int64_t capacity = array.slab_elements / elements;
  if (slots > capacity) return move_slab(op, array, greater(slots, 2 * capacity), shape);
  if (whole && !array.pieces.empty()) move_slab(op, array, capacity, shape);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
