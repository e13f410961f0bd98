// What a tensor array holds.
//
// Elements of one shape lie side by side in a *slab*. Memory that may have been handed out is never written again,
// which makes every read a snapshot: an element that replaces another is a *piece* in memory of its own, until the slab
// is next moved. The elements of a ragged array are all pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "tenweld/core/array_options.hpp"
#include "tenweld/memory/storage.hpp"
#include "tenweld/plan/shapes.hpp"
#include "tenweld/plan/slot_ledger.hpp"

namespace tenweld::inline v1::detail {

template <class T, int Rank, class Device>
struct array_state {
  struct piece {
    storage_ptr<Device> owner;
    const T* data = nullptr;
    std::optional<shape_t<Rank>> shape;  ///< outlasts a clearing, for the gradient's sake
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
  std::int64_t stacked_slots = 0;       ///< these have been handed out, gaps too
  std::vector<piece> pieces;            ///< by slot
  std::int64_t elements_in_pieces = 0;  ///< that were allocated for several at once, since the slab last moved

  array_state(std::int64_t slots, const array_options<Rank>& chosen, const Device& home,
              std::shared_ptr<array_state> of = nullptr)
      : primary(std::move(of)), root(primary ? primary->root : *this), options(chosen), device(home), size(slots) {
    if constexpr (Rank == 0) options.element_shape = shape_t<0>{};
  }

  [[nodiscard]] std::optional<shape_t<Rank>>& element_shape() const { return root.options.element_shape.value; }

  [[nodiscard]] const piece* piece_at(std::int64_t slot) const {
    const piece* found = slot < std::ssize(pieces) ? &pieces[static_cast<std::size_t>(slot)] : nullptr;
    return found != nullptr && found->shape ? found : nullptr;
  }

  /// Throws state_error if nothing has told it.
  [[nodiscard]] shape_t<Rank> shape_at(const char* op, std::int64_t slot) const {
    const piece* own = !options.ragged ? nullptr : piece_at(slot) != nullptr ? piece_at(slot) : root.piece_at(slot);
    if (const auto& known = own != nullptr ? own->shape : element_shape()) return *known;
    if (slot >= root.size) fail<state_error>(op, "no slot tells the shape of an element; set element_shape");
    fail<state_error>(op, "slot ", slot, " is unwritten, and its shape is unknown; write it, or set element_shape");
  }

  /// Of a written slot whose element has `elements` of them.
  [[nodiscard]] const T* address_at(std::int64_t slot, std::int64_t elements) const {
    const piece* own = piece_at(slot);
    return own != nullptr ? own->data : slab_data() + slot * elements;
  }

  [[nodiscard]] T* slab_data() const { return slab ? static_cast<T*>(slab->data()) : nullptr; }
};

}  // namespace tenweld::inline v1::detail
