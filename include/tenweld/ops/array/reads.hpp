// The snapshots that a tensor array hands out. The caller holds its lock.
#pragma once

#include <cstdint>
#include <utility>

#include "tenweld/ops/array/memory.hpp"
#include "tenweld/ops/elementwise/create.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class T, int Rank, class Device>
view<const T, Rank, Device> read_slot(const char* op, array_state<T, Rank, Device>& array, std::int64_t slot) {
  array.ledger.check_readable(op, slot, array.root.size);
  const shape_t<Rank> shape = array.shape_at(op, slot);
  const auto* own = array.piece_at(slot);
  view<const T, Rank, Device> element;
  const bool is_written = array.ledger[slot] == slot_state::written;
  const T* const address = is_written ? array.address_at(slot, element_count(shape)) : nullptr;
  // Where views have stood in a stack's way, a copy of one element spares the next stack a copy of all.
  if (is_written && (own != nullptr || !array.is_contested)) {
    element.rebind({address, shape, row_major_strides(shape), array.device, own != nullptr ? own->owner : array.slab});
  } else {
    auto copy = uninitialized<T, Rank>(op, shape, array.device);
    stretch_mover<T, Device> mover(op, array.device);
    mover.add(copy.data(), address, copy.size());
    mover.run();
    element.rebind(std::as_const(copy));
  }
  if (array.options.clear_after_read) {
    array.ledger.cover(op, slot, slot + 1);
    array.ledger.set(slot, slot_state::cleared);
    array.ledger.forget_cleared_prefix();
    free_sparse_bundle(op, array, array.drop_piece(slot));
    free_sparse_slab(op, array);
  }
  return element;
}

/// The elements of `slot_ids`, which are readable, one after another in a new tensor of `shape`.
template <int ResultRank, class T, int Rank, class Device>
view<const T, ResultRank, Device> join_slots(const char* op, const array_state<T, Rank, Device>& array,
                                             const slot_list& slot_ids, const shape_t<ResultRank>& shape) {
  auto result = uninitialized<T, ResultRank>(op, shape, array.device);
  stretch_mover<T, Device> mover(op, array.device);
  T* next = result.data();
  for (std::int64_t k = 0; k < slot_ids.count; ++k) {
    const std::int64_t elements = element_count(array.shape_at(op, slot_ids[k]));
    const bool is_written = array.ledger[slot_ids[k]] == slot_state::written;
    mover.add(next, is_written ? array.address_at(slot_ids[k], elements) : nullptr, elements);
    next += elements;
  }
  mover.run();
  return std::as_const(result);
}

template <class T, int Rank, class Device>
view<const T, Rank + 1, Device> gather_slots(const char* op, const array_state<T, Rank, Device>& array,
                                             const slot_list& slot_ids) {
  for (std::int64_t k = 0; k < slot_ids.count; ++k) array.ledger.check_readable(op, slot_ids[k], array.root.size);
  const shape_t<Rank> shape = array.shape_at(op, slot_ids.count > 0 ? slot_ids[0] : array.root.size);
  for (std::int64_t k = 1; array.options.ragged && k < slot_ids.count; ++k) {
    if (const shape_t<Rank> other = array.shape_at(op, slot_ids[k]); other != shape) {
      fail<shape_error>(op, "slot ", slot_ids[k], " has shape ", other, " and slot ", slot_ids[0], " has ", shape,
                        "; only equal shapes stack, so use concat() or read()");
    }
  }
  return join_slots<Rank + 1>(op, array, slot_ids, with_first(slot_ids.count, shape));
}

/// Unless the array is ragged, this is the slab itself.
template <class T, int Rank, class Device>
view<const T, Rank + 1, Device> stack_slots(const char* op, array_state<T, Rank, Device>& array) {
  const std::int64_t size = array.root.size;
  if (array.options.ragged) return gather_slots(op, array, {size});
  for (std::int64_t slot = 0; array.ledger.count(slot_state::cleared) != 0; ++slot) {
    array.ledger.check_readable(op, slot, size);
  }
  const shape_t<Rank> shape = array.shape_at(op, 0);
  const shape_t<Rank + 1> whole = with_first(size, shape);
  check_shape(op, whole, sizeof(T));
  grow_slab(op, array, size, shape);
  absorb_pieces(op, array, shape);
  if (const std::int64_t elements = element_count(shape);
      elements != 0 && array.ledger.count(slot_state::written) != size) {
    stretch_mover<T, Device> gaps(op, array.device);
    for (std::int64_t slot = array.stacked_slots; slot < size; ++slot) {
      if (array.ledger[slot] == slot_state::unwritten) gaps.add(array.slab_data() + slot * elements, nullptr, elements);
    }
    gaps.run();
  }
  array.stacked_slots = size;
  return {array.slab_data(), whole, row_major_strides(whole), array.device, array.slab};
}

template <class T, int Rank, class Device>
view<const T, Rank, Device> concat_slots(const char* op, array_state<T, Rank, Device>& array) {
  const std::int64_t size = array.root.size;
  if (!array.options.ragged) {
    const auto stacked = stack_slots(op, array);
    shape_t<Rank> shape = without_first(stacked.shape());
    shape[0] *= size;
    return {stacked.data(), shape, row_major_strides(shape), array.device, stacked.owner()};
  }
  for (std::int64_t slot = 0; slot < size; ++slot) array.ledger.check_readable(op, slot, size);
  const shape_t<Rank> first = array.shape_at(op, 0);
  shape_t<Rank> shape = with_first(0, without_first(first));
  for (std::int64_t slot = 0; slot < size; ++slot) {
    const shape_t<Rank> own = array.shape_at(op, slot);
    if (without_first(own) != without_first(first) || __builtin_add_overflow(shape[0], own[0], shape.data())) {
      fail<shape_error>(op, "slot ", slot, " has shape ", own, " and slot 0 has ", first,
                        "; all but the first extent must be equal, and the total must fit");
    }
  }
  return join_slots<Rank>(op, array, {size}, shape);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
