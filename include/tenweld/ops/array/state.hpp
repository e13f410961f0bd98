// What a tensor array holds.
//
// Elements of one shape lie side by side in a *slab*. Memory that a view may still read is never written, which makes
// every read a snapshot: an element that replaces another is a *piece* in memory of its own, until the next stack takes
// it into a slab. The elements of a ragged array are all pieces. Those of an array that clears start as pieces, since
// part of a slab cannot be freed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "tenweld/layout/shapes.hpp"
#include "tenweld/ops/array/options.hpp"
#include "tenweld/ops/array/slot_ledger.hpp"
#include "tenweld/tensor/storage.hpp"

namespace tenweld::inline v1::detail {

template <class T, int Rank, class Device>
struct array_state {
  /// Pieces that were allocated together, so that any of them keeps the memory of all.
  struct bundle {
    std::vector<std::int64_t> slot_ids;
    std::int64_t elements = 0;
    std::int64_t live_elements = 0;
  };

  struct piece {
    storage_ptr<Device> owner;
    const T* data = nullptr;
    std::int64_t elements = 0;
    std::shared_ptr<bundle> allocated_with;  ///< null if it is alone
  };
  using piece_map = std::map<std::int64_t, piece>;  ///< by slot

  /// The slab before this one. A caller who holds each stack until the next gets the two in turn.
  struct spare_slab {
    storage_ptr<Device> memory;
    std::int64_t stacked_slots = 0;
    std::vector<std::int64_t> stale;  ///< those of them that have changed since
  };

  std::shared_ptr<array_state> primary;  ///< the array whose gradient this is, if any
  array_state& root;                     ///< the first of that chain, whose lock, size and element shape serve them all
  array_options<Rank> options;
  Device device;

  std::mutex lock;
  std::int64_t size = 0;

  slot_ledger ledger;
  storage_ptr<Device> slab;
  std::int64_t slab_elements = 0;
  std::int64_t stacked_slots = 0;  ///< these have been handed out, gaps too
  bool is_contested = false;       ///< a stack has had to leave a slab to its views
  spare_slab spare;
  piece_map pieces;
  std::vector<std::optional<shape_t<Rank>>> shapes;  ///< by slot, if ragged; they outlast a clearing, for the gradient

  array_state(std::int64_t slot_count, const array_options<Rank>& chosen, const Device& home,
              std::shared_ptr<array_state> of = nullptr)
      : primary(std::move(of)), root(primary ? primary->root : *this), options(chosen), device(home), size(slot_count) {
    if constexpr (Rank == 0) options.element_shape = shape_t<0>{};
  }

  [[nodiscard]] std::optional<shape_t<Rank>>& element_shape() const { return root.options.element_shape.value; }

  [[nodiscard]] const piece* piece_at(std::int64_t slot) const {
    const auto found = pieces.find(slot);
    return found != pieces.end() ? &found->second : nullptr;
  }

  /// Whether the array is ragged, and the slot has been written.
  [[nodiscard]] bool has_own_shape(std::int64_t slot) const {
    return slot < std::ssize(shapes) && shapes[static_cast<std::size_t>(slot)];
  }

  /// Throws state_error if nothing has told it.
  [[nodiscard]] shape_t<Rank> shape_at(const char* op, std::int64_t slot) const {
    const array_state& teller = has_own_shape(slot) ? *this : root;
    const auto& known = teller.has_own_shape(slot) ? teller.shapes[static_cast<std::size_t>(slot)] : element_shape();
    if (known) return *known;
    if (slot >= root.size) fail<state_error>(op, "no slot tells the shape of an element; set element_shape");
    fail<state_error>(op, "slot ", slot, " is unwritten, and its shape is unknown; write it, or set element_shape");
  }

  /// Of a written slot whose element has `elements` of them.
  [[nodiscard]] const T* address_at(std::int64_t slot, std::int64_t elements) const {
    const piece* own = piece_at(slot);
    return own != nullptr ? own->data : slab_data() + slot * elements;
  }

  [[nodiscard]] T* slab_data() const { return slab ? static_cast<T*>(slab->data()) : nullptr; }

  /// Drops the slot's piece, if any, and returns the bundle that it was in.
  std::shared_ptr<bundle> drop_piece(std::int64_t slot) noexcept {
    const auto dropped = pieces.extract(slot);
    if (dropped.empty() || !dropped.mapped().allocated_with) return nullptr;
    dropped.mapped().allocated_with->live_elements -= dropped.mapped().elements;
    return dropped.mapped().allocated_with;
  }

  /// Empties `fresh` into the array, in place of what its slots had.
  void take_pieces(piece_map& fresh) noexcept {
    for (const auto& entry : fresh) drop_piece(entry.first);
    pieces.merge(fresh);
  }
};

}  // namespace tenweld::inline v1::detail
