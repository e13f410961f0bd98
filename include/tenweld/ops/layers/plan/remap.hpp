// Padding, repeating and nearest resizing are one op, a *remap*: along each axis, every position of the result copies
// one of the source, or is filled.
#pragma once

#include <cstdint>

#include "tenweld/base/config.hpp"
#include "tenweld/layout/divider.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

enum class map_rule : std::uint8_t { identity, fill, edge, reflect, circular, repeat, nearest };

struct axis_map {
  map_rule rule = map_rule::identity;
  std::int64_t source_extent = 1;
  std::int64_t extent = 1;
  std::int64_t amount = 0;      ///< the padding before, or the count of repeats
  std::uint64_t fill_bits = 0;  ///< of one element
  float scale = 1;              ///< of `nearest`
  divider repeats{};            ///< `amount`, for extents that a divider takes

  [[nodiscard]] bool pads() const { return rule >= map_rule::fill && rule <= map_rule::circular; }

  /// The position that `index` copies, or -1 for the fill. `Index` holds twice the extents.
  template <class Index>
  [[nodiscard]] TENWELD_GENERIC Index source_of(Index index) const {
    const auto size = static_cast<Index>(source_extent);
    if (rule == map_rule::repeat) {
      if (sizeof(Index) == 8 && extent > max_kernel_steps) return index / static_cast<Index>(amount);
      return static_cast<Index>(repeats.quotient(static_cast<std::uint32_t>(index)));
    }
    if (rule == map_rule::nearest)
      return lesser<Index>(static_cast<Index>(static_cast<float>(index) * scale), size - 1);
    const Index place = index - static_cast<Index>(amount);
    if (place >= 0 && place < size) return place;
    if (rule == map_rule::fill) return -1;
    if (rule == map_rule::edge) return place < 0 ? 0 : size - 1;
    if (rule == map_rule::circular)
      return place < 0 ? size - 1 - wrapped<Index>(-1 - place, size) : wrapped(place, size);
    const Index phase = wrapped(magnitude(place), 2 * size - 2);
    return phase < size ? phase : 2 * size - 2 - phase;
  }

 private:
  /// Padding is seldom wider than the source, so this seldom divides.
  template <class Index>
  TENWELD_GENERIC static Index wrapped(Index place, Index period) {
    return place < period ? place : place - period < period ? place - period : place % period;
  }
};

inline axis_map identity_map(std::int64_t extent) { return {.source_extent = extent, .extent = extent}; }

inline axis_map repeat_map(std::int64_t extent, std::int64_t count) {
  if (count == 1) return identity_map(extent);
  const divider repeats(lesser(greater<std::int64_t>(count, 1), max_kernel_steps));
  return {
      .rule = map_rule::repeat, .source_extent = extent, .extent = extent * count, .amount = count, .repeats = repeats};
}

/// PyTorch's rule, which works in float but for the two commonest scales.
inline axis_map nearest_map(std::int64_t from, std::int64_t to) {
  if (to == from) return identity_map(from);
  if (to - from == from) return repeat_map(from, 2);
  const float scale = static_cast<float>(from) / static_cast<float>(greater<std::int64_t>(to, 1));
  return {.rule = map_rule::nearest, .source_extent = from, .extent = to, .scale = scale};
}

/// Between two row-major tensors. Axes run from the innermost outward. An *item* is what moves as one: an element, or
/// all those of the inner axes that do not change.
struct remap_plan {
  int rank = 0;
  axis_map axes[max_rank];
  std::int64_t item_elements = 1;
  std::uint64_t fill_bits = 0;

  /// All of `maps`, outermost first, that fill have one value. The result is not empty.
  remap_plan(const axis_map* maps, int count) {
    for (int axis = count; axis-- > 0;) {
      const axis_map& map = maps[axis];
      if (map.rule == map_rule::fill) fill_bits = map.fill_bits;
      if (map.rule == map_rule::identity && rank == 0 && axis > 0) {
        item_elements *= map.extent;
      } else if (map.rule == map_rule::identity && rank > 0 && axes[rank - 1].rule == map_rule::identity) {
        axes[rank - 1] = identity_map(axes[rank - 1].extent * map.extent);
      } else {
        axes[rank++] = map;
      }
    }
  }

  /// Along all axes but the innermost.
  [[nodiscard]] std::int64_t rows() const {
    std::int64_t count = 1;
    for (int axis = 1; axis < rank; ++axis) count *= axes[axis].extent;
    return count;
  }
};

}  // namespace tenweld::inline v1::detail
