// A sort as the back ends see it: rows of unsigned keys, to be put in rising order with equals left as they were.
#pragma once

#include <concepts>
#include <cstdint>

#include "tenweld/base/errors.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

/// Positions within a row travel in 32 bits.
inline constexpr std::int64_t max_sorted_length = highest<std::int32_t>;

template <class T>
concept sort_key = std::same_as<T, std::uint32_t> || std::same_as<T, std::uint64_t>;

/// Row-major keys. No extent is 0.
template <sort_key Key>
struct key_rows {
  const Key* keys;
  std::int64_t count;
  std::int64_t length;
  int bits;  ///< only this many low bits of a key may be set; at least 1

  [[nodiscard]] TENWELD_GENERIC const Key* row(std::int64_t index) const { return keys + index * length; }
};

/// Receives the positions of each row's `kept` least keys, as the middle axis of a row-major [any, kept, spacing].
struct sorted_positions {
  std::int64_t* data;
  std::int64_t kept;
  std::int64_t spacing;

  /// The row's first result. The others follow at intervals of `spacing`.
  [[nodiscard]] TENWELD_GENERIC std::int64_t* row(std::int64_t index) const {
    return spacing == 1 ? data + index * kept : data + index / spacing * kept * spacing + index % spacing;
  }
};

/// How many bits the numbers from 0 to `most` need.
inline int bits_for(std::int64_t most) { return 64 - __builtin_clzll(static_cast<std::uint64_t>(most) | 1U); }

/// Throws shape_error if the axis is too long to sort.
inline void check_sortable(const char* op, int_list shape, int axis) {
  if (shape[axis] > max_sorted_length) {
    fail<shape_error>(op, "axis ", axis, " of shape ", shape, " is longer than ", max_sorted_length,
                      "; sort it in pieces");
  }
}

}  // namespace tenweld::inline v1::detail
