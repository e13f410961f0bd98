// A loop over several strided operands: what every back end is handed. Types and ranks are erased, and axes run from
// the innermost outward, so that operands of any rank line up for broadcasting.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/layout/shapes.hpp"

namespace tenweld::inline v1::detail {

inline constexpr int max_operands = 64;

/// An indirect operand hands its program addresses, not elements. The program reads up to this many bytes from them.
struct indirection {
  bool indirect;
  std::int64_t below;
  std::int64_t above;
};

/// The type of an indirect operand among a program's inputs. It is read as an int64.
enum class address_input : std::int64_t {};

template <class... Inputs>
constexpr bool gathers(type_list<Inputs...> /*inputs*/) {
  return (std::same_as<Inputs, address_input> || ...);
}

struct operand {
  std::byte* data;
  std::int64_t element_size;
  std::int64_t strides[max_rank];  ///< in bytes; 0 where the operand repeats
  indirection reach;

  /// The bytes of what the program is handed.
  [[nodiscard]] std::int64_t value_size() const { return reach.indirect ? 8 : element_size; }

  /// In place, because copying a struct that was just written stalls a small op for longer than its arithmetic takes.
  [[gnu::always_inline]] void set(const void* first, std::size_t size, int_list shape, int_list steps,
                                  const indirection& beyond = {}) {
    data =
        static_cast<std::byte*>(const_cast<void*>(first));  // inputs share the type of outputs, and are never written
    element_size = static_cast<std::int64_t>(size);
    reach = {beyond.indirect, beyond.below, beyond.above};
    for (std::int64_t& stride : strides) stride = 0;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1) strides[shape.size() - 1 - axis] = steps[axis] * element_size;
    }
  }
};

inline operand make_operand(const void* data, std::size_t element_size, int_list shape, int_list strides) {
  operand result;
  result.set(data, element_size, shape, strides);
  return result;
}

/// Borrows its operands: outputs first, then inputs. Axes past `rank` have extent 1 and stride 0.
struct loop {
  int rank;
  std::int64_t extents[max_rank];
  operand* operands;
  int operand_count;
  int output_count;

  loop(int_list shape, operand* table, int count, int outputs)
      : rank(shape.size()), operands(table), operand_count(count), output_count(outputs) {
    for (int axis = 0; axis < max_rank; ++axis) extents[axis] = axis < rank ? shape[rank - 1 - axis] : 1;
  }

  [[nodiscard]] std::int64_t size() const { return element_count({extents, rank}); }
  [[nodiscard]] operand* begin() const { return operands; }
  [[nodiscard]] operand* end() const { return operands + operand_count; }
};

/// An operand whose elements follow each other in the loop's order.
inline operand dense_operand(void* data, std::int64_t element_size, const loop& nest) {
  operand result{static_cast<std::byte*>(data), element_size, {}, {}};
  for (int axis = 0; axis < nest.rank; ++axis) {
    result.strides[axis] = nest.extents[axis] == 1 ? 0 : element_size;
    element_size *= nest.extents[axis];
  }
  return result;
}

inline bool is_dense(const operand& x, const loop& nest) {
  std::int64_t expected = x.element_size;
  for (int axis = 0; axis < nest.rank; ++axis) {
    if (nest.extents[axis] != 1 && x.strides[axis] != expected) return false;
    expected *= nest.extents[axis];
  }
  return !x.reach.indirect;
}

/// Whether the two give the same element at every step.
inline bool same_elements(const operand& a, const operand& b) {
  return !a.reach.indirect && !b.reach.indirect && a.data == b.data && a.element_size == b.element_size &&
         same_values({a.strides, max_rank}, {b.strides, max_rank});
}

/// Addresses from an operand's lowest byte to just past its highest.
struct byte_span {
  std::int64_t begin;
  std::int64_t end;
};

/// An address as a span holds it, and back.
inline std::int64_t place_of(const void* address) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address));
}
inline const void* address_of(std::int64_t place) {
  return reinterpret_cast<const void*>(static_cast<std::uintptr_t>(place));  // NOLINT(performance-no-int-to-ptr)
}

inline byte_span span_at(const void* first, std::size_t bytes) {
  return {place_of(first), place_of(first) + static_cast<std::int64_t>(bytes)};
}

/// The loop is not empty.
inline byte_span span_of(const operand& x, const loop& nest) {
  const std::int64_t first = place_of(x.data);
  byte_span span{first - x.reach.below, first + x.reach.above + x.element_size};
  for (int axis = 0; axis < nest.rank; ++axis) {
    (x.strides[axis] < 0 ? span.begin : span.end) += x.strides[axis] * (nest.extents[axis] - 1);
  }
  return span;
}

/// Of elements with any strides, or of none.
inline byte_span span_of(const void* first, std::size_t element_size, int_list shape, int_list strides) {
  if (element_count(shape) == 0) return {};
  operand all = make_operand(first, element_size, shape, strides);
  return span_of(all, loop(shape, &all, 1, 0));
}

inline void swap_axes(loop& nest, int a, int b) {
  std::swap(nest.extents[a], nest.extents[b]);
  for (operand& x : nest) std::swap(x.strides[a], x.strides[b]);
}

/// Reverses and sorts axes so that the loop walks `guide`, one of its operands, forward through memory.
inline void follow_memory_order(loop& nest, const operand& guide) {
  for (int axis = 0; axis < nest.rank; ++axis) {
    if (guide.strides[axis] < 0) {
      for (operand& x : nest) {
        x.data += x.strides[axis] * (nest.extents[axis] - 1);
        x.strides[axis] = -x.strides[axis];
      }
    }
    for (int i = axis; i > 0 && guide.strides[i] < guide.strides[i - 1]; --i) swap_axes(nest, i, i - 1);
  }
}

/// Drops axes of extent 1, and joins neighbours that every operand walks as one. The order of the steps stays.
inline void merge_axes(loop& nest) {
  int rank = 0;
  for (int axis = 0; axis < nest.rank; ++axis) {
    if (nest.extents[axis] == 1) continue;
    const int last = greater(rank - 1, 0);
    bool joins = rank > 0;
    for (const operand& x : nest) joins = joins && x.strides[axis] == x.strides[last] * nest.extents[last];
    if (joins) {
      nest.extents[last] *= std::exchange(nest.extents[axis], 1);
      for (operand& x : nest) x.strides[axis] = 0;
    } else {
      if (rank != axis) swap_axes(nest, rank, axis);
      ++rank;
    }
  }
  nest.rank = greater(rank, 1);
}

/// Whether `x` moves through memory faster along axis 1 than along axis 0.
inline bool is_transposed(const operand& x) {
  return !x.reach.indirect && magnitude(x.strides[1]) == x.element_size && magnitude(x.strides[0]) > x.element_size;
}

/// If an input is contiguous along an outer axis of at least `least` steps, makes that axis 1, and returns true: tiles
/// over axes 0 and 1 then suit both it and the output. Changes the order of the steps.
inline bool pair_transposed_axis(loop& nest, std::int64_t least) {
  for (int k = nest.output_count; k < nest.operand_count; ++k) {
    const operand& x = nest.operands[k];
    for (int axis = 1; axis < nest.rank && !x.reach.indirect && magnitude(x.strides[0]) > x.element_size; ++axis) {
      if (magnitude(x.strides[axis]) != x.element_size || nest.extents[axis] < least) continue;
      for (int i = axis; i > 1; --i) swap_axes(nest, i, i - 1);
      return true;
    }
  }
  return false;
}

/// Calls `visit(first_step)` for consecutive pieces of at most `limit` steps, in order, with `nest` cut down to each.
template <class Visit>
void for_each_piece(loop& nest, std::int64_t limit, const Visit& visit, std::int64_t first_step = 0) {
  const std::int64_t size = nest.size();
  if (size <= limit) return visit(first_step);
  int axis = nest.rank - 1;
  while (nest.extents[axis] == 1) --axis;
  const std::int64_t extent = nest.extents[axis];
  const std::int64_t inner_size = size / extent;
  const auto stretch = greater<std::int64_t>(limit / inner_size, 1);
  for (std::int64_t start = 0; start < extent; start += stretch) {
    nest.extents[axis] = lesser(stretch, extent - start);
    for (operand& x : nest) x.data += start * x.strides[axis];
    for_each_piece(nest, limit, visit, first_step + start * inner_size);
    for (operand& x : nest) x.data -= start * x.strides[axis];
  }
  nest.extents[axis] = extent;
}

}  // namespace tenweld::inline v1::detail
