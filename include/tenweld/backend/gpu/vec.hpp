// How kernels reach strided operands. A thread handles a vec: consecutive steps of the loop that span 16 bytes of its
// widest operand. Wherever the memory allows, a vec moves in one access.
#pragma once

#include "tenweld/backend/gpu/lane.hpp"
#include "tenweld/backend/gpu/ptx/memory.hpp"
#include "tenweld/layout/divider.hpp"
#include "tenweld/layout/loop.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A vec's place in the loop.
struct location {
  std::uint32_t step;
  std::uint32_t length;  ///< 0 past the end, and short at an edge
  std::uint32_t column;  ///< on axis 0
  std::uint32_t row;     ///< on axis 1
  std::uint32_t outer;   ///< on the other axes, flattened
  std::uint32_t room;    ///< steps from here to the end of the row
  bool in_plane;         ///< no step of the vec changes `outer`
};

/// The extents of a loop of at most max_kernel_steps.
struct geometry {
  int rank = 0;
  divider extents[max_rank];
  std::uint32_t plane = 0;
  std::uint32_t size = 0;

  geometry() = default;
  explicit geometry(const loop& nest)
      : rank(nest.rank),
        plane(static_cast<std::uint32_t>(nest.extents[0] * nest.extents[1])),
        size(static_cast<std::uint32_t>(nest.size())) {
    for (int axis = 0; axis < rank; ++axis) extents[axis] = divider(nest.extents[axis]);
  }

  [[nodiscard]] TENWELD_DEVICE location locate(std::uint32_t step, std::uint32_t length) const {
    std::uint32_t outer = step;
    const std::uint32_t column = extents[0].split(outer);
    const std::uint32_t row = extents[1].split(outer);
    return {step, length, column, row, outer, extents[0].divisor() - column, step + length <= (outer + 1) * plane};
  }
};

/// How an operand moves along a row.
enum class pattern : std::uint32_t {
  dense,  ///< contiguous across rows too
  contiguous,
  repeated,
  scattered,
};

struct device_operand {
  std::byte* data = nullptr;
  pattern along_row = pattern::scattered;
  // Three axes with 32-bit strides, which is the usual case, take one instruction each.
  std::uint32_t is_near = 0;
  std::int32_t near_strides[3] = {};
  std::int64_t strides[max_rank] = {};
  std::int64_t row_jump = 0;  ///< from a row's last element to the next row's first

  device_operand() = default;
  device_operand(const operand& x, const loop& nest)
      : data(x.data),
        along_row(is_dense(x, nest)                ? pattern::dense
                  : x.strides[0] == x.element_size ? pattern::contiguous
                  : x.strides[0] == 0              ? pattern::repeated
                                                   : pattern::scattered),
        is_near(nest.rank <= 3 ? 1 : 0),
        row_jump(x.strides[1] - (nest.extents[0] - 1) * x.strides[0]) {
    for (int axis = 0; axis < nest.rank; ++axis) {
      strides[axis] = x.strides[axis];
      if (axis < 3) near_strides[axis] = static_cast<std::int32_t>(x.strides[axis]);
      if (magnitude(x.strides[axis]) > highest<std::int32_t>) is_near = 0;
    }
  }

  [[nodiscard]] TENWELD_DEVICE std::byte* address(const geometry& shape, const location& at) const {
    const auto times = [](std::uint32_t index, std::int32_t stride) {
      return std::int64_t{static_cast<std::int32_t>(index)} * stride;
    };
    if (is_near != 0) {
      return data + times(at.column, near_strides[0]) + times(at.row, near_strides[1]) +
             times(at.outer, near_strides[2]);
    }
    std::byte* result = data + at.column * strides[0] + at.row * strides[1];
    std::uint32_t rest = at.outer;
#pragma unroll 1
    for (int axis = 2; axis < shape.rank; ++axis) result += shape.extents[axis].split(rest) * strides[axis];
    return result;
  }
};

/// Reads and writes through a pointer that is known to be in global memory.
template <class T>
TENWELD_DEVICE T& global(std::byte* address) {
  __builtin_assume(__isGlobal(address));
  return *reinterpret_cast<T*>(address);
}

/// The bits of Length elements of Size bytes, packed as in memory.
template <int Size, int Length>
struct alignas(Size* Length) vec {
  static constexpr int bytes = Size * Length;
  using item = unsigned_of_size<Size>;
  using word = unsigned_of_size<(Size == 8 ? 8 : bytes < 4 ? bytes : 4)>;
  static constexpr int word_count = bytes / sizeof(word);
  static constexpr int per_word = sizeof(word) / Size;

  word words[word_count];

  // These are one access each. Left to itself, the compiler splits some into words.
  TENWELD_DEVICE static vec read(std::byte* aligned) {
    std::uint32_t w[4] = {};
    if constexpr (bytes >= 8) ld_global<bytes>(w, aligned);
    vec result;
    if constexpr (bytes >= 8) memcpy(result.words, w, bytes);
    if constexpr (bytes < 8) result.words[0] = global<word>(aligned);
    return result;
  }
  /// From global or shared memory.
  TENWELD_DEVICE static vec read_anywhere(const std::byte* aligned) {
    std::uint32_t w[4] = {};
    if constexpr (bytes >= 8) ld_generic<bytes>(w, aligned);
    vec result;
    if constexpr (bytes >= 8) memcpy(result.words, w, bytes);
    if constexpr (bytes < 8) result.words[0] = *reinterpret_cast<const word*>(aligned);
    return result;
  }
  TENWELD_DEVICE void write(std::byte* aligned) const {
    std::uint32_t w[4] = {};
    memcpy(w, words, bytes);
    if constexpr (bytes >= 8) st_global<bytes>(aligned, w);
    if constexpr (bytes < 8) global<word>(aligned) = words[0];
  }

  // `i` must be known at compile time once loops are unrolled, or the vec leaves the registers.
  [[nodiscard]] TENWELD_DEVICE item get(int i) const {
    return static_cast<item>(words[i / per_word] >> (8 * Size * (i % per_word)));
  }
  /// Items must be put in rising order.
  TENWELD_DEVICE void put(int i, item bits) {
    const auto shifted = static_cast<word>(word{bits} << (8 * Size * (i % per_word)));
    words[i / per_word] = i % per_word == 0 ? shifted : static_cast<word>(words[i / per_word] | shifted);
  }

  /// Drops the first item and appends one. A loop that is not unrolled can go through a vec this way.
  TENWELD_DEVICE void push(item bits) {
    vec shifted;
#pragma unroll
    for (int i = 0; i < Length; ++i) shifted.put(i, i + 1 < Length ? get((i + 1) % Length) : bits);
    *this = shifted;
  }

  TENWELD_DEVICE static vec repeating(item bits) {
    vec result;
#pragma unroll
    for (word& each : result.words) each = static_cast<word>(bits * (highest<word> / highest<item>));
    return result;
  }

  /// The vec that starts `offset` bytes into two aligned ones.
  TENWELD_DEVICE static vec straddling(const vec& low, const vec& high, unsigned offset) {
    word both[2 * word_count];
#pragma unroll
    for (int i = 0; i < 2 * word_count; ++i) {
      both[i] = i < word_count ? low.words[i % word_count] : high.words[i % word_count];
    }
#pragma unroll
    for (int hop = word_count / 2; hop > 0; hop /= 2) {
#pragma unroll
      for (int i = 0; i < word_count + hop; ++i) both[i] = (offset & hop * sizeof(word)) != 0 ? both[i + hop] : both[i];
    }
    vec result;
#pragma unroll
    for (int i = 0; i < word_count; ++i) {
      if constexpr (Size < 4 && sizeof(word) == 4) {
        result.words[i] = __funnelshift_r(both[i], both[i + 1], 8 * offset);
      } else {
        result.words[i] = both[i];
      }
    }
    return result;
  }
};

template <class Vec>
TENWELD_DEVICE unsigned misalignment(const std::byte* address) {
  return static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(address)) % Vec::bytes;
}

/// Writes side by side as many items of a vec as there is `room` for.
template <int Size, int Length, class Index>
TENWELD_DEVICE void store_up_to(std::byte* first, const vec<Size, Length>& values, Index room) {
  if (room >= Length && misalignment<vec<Size, Length>>(first) == 0) return values.write(first);
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    if (static_cast<Index>(i) < room) global<unsigned_of_size<Size>>(first + i * Size) = values.get(i);
  }
}

/// Calls `visit(i, address)` for a whole vec within one plane.
template <int Length, class Visit>
TENWELD_DEVICE void walk(const device_operand& x, const geometry& shape, const location& at, std::byte* address,
                         const Visit& visit) {
  if (at.room >= Length) {
#pragma unroll
    for (int i = 0; i < Length; ++i) visit(i, address + i * x.strides[0]);
    return;
  }
  std::uint32_t row_end = at.room;
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    visit(i, address);
    const bool wraps = row_end == i + 1U;
    address += wraps ? x.row_jump : x.strides[0];
    row_end += wraps ? shape.extents[0].divisor() : 0;
  }
}

/// What the host has found out about all of a kernel's operands.
enum class access : std::uint8_t {
  strided,  ///< nothing
  dense,    ///< each is dense, and every vec starts aligned
  single,   ///< dense, and all inputs are the same operand
};

/// Of step `i` of the vec that starts at `first`. For the rare vecs at an edge, so it is short rather than fast.
template <access Access, int Size>
TENWELD_DEVICE std::byte* edge_address(const device_operand& x, const geometry& shape, const location& at,
                                       std::byte* first, std::uint32_t i) {
  if constexpr (Access != access::strided) {
    return first + i * Size;
  } else {
    return i < at.room ? first + i * x.strides[0] : x.address(shape, shape.locate(at.step + i, 1));
  }
}

/// The vec is not empty. The spare items of a short one repeat its last, so that a caller's functor sees no stray
/// value.
template <access Access, int Size, int Length>
TENWELD_DEVICE vec<Size, Length> load(const device_operand& x, const geometry& shape, const location& at) {
  using result = vec<Size, Length>;
  using item = typename result::item;
  const bool whole = at.length == Length;
  std::byte* first = x.data + std::size_t{at.step} * Size;
  if constexpr (Access != access::strided) {
    if (whole) return result::read(first);
  } else {
    bool contiguous = whole;
    if (x.along_row != pattern::dense) {
      first = x.address(shape, at);
      if (x.along_row == pattern::repeated && at.room >= at.length) return result::repeating(global<item>(first));
      contiguous = whole && x.along_row == pattern::contiguous && at.room >= Length;
    }
    if (contiguous) {
      const unsigned offset = misalignment<result>(first);
      if (offset == 0) return result::read(first);
      // The two aligned vecs must hold nothing but the operand's own elements.
      const bool dense = x.along_row == pattern::dense;
      const std::uint32_t behind = dense ? at.step : at.column;
      const std::uint32_t ahead = dense ? shape.size - at.step : at.room;
      if (result::bytes >= 4 && behind >= offset / Size && ahead + offset / Size >= 2 * Length) {
        return result::straddling(result::read(first - offset), result::read(first - offset + result::bytes), offset);
      }
    }
    if (whole && at.in_plane) {
      result values;
      walk<Length>(x, shape, at, first, [&](int i, std::byte* address) { values.put(i, global<item>(address)); });
      return values;
    }
  }
  result values{};
#pragma unroll 1
  for (std::uint32_t i = 0; i < Length; ++i) {
    values.push(global<item>(edge_address<Access, Size>(x, shape, at, first, lesser(i, at.length - 1))));
  }
  return values;
}

template <access Access, int Size, int Length>
TENWELD_DEVICE void store(const device_operand& x, const geometry& shape, const location& at,
                          const vec<Size, Length>& values) {
  using stored = vec<Size, Length>;
  const bool whole = at.length == Length;
  std::byte* first = x.data + std::size_t{at.step} * Size;
  bool contiguous = whole;
  if (Access == access::strided && x.along_row != pattern::dense) {
    first = x.address(shape, at);
    contiguous = whole && x.along_row == pattern::contiguous && at.room >= Length;
  }
  if (contiguous && (Access != access::strided || misalignment<stored>(first) == 0)) {
    values.write(first);
  } else if (Access == access::strided && whole && at.in_plane) {
    walk<Length>(x, shape, at, first,
                 [&](int i, std::byte* address) { global<typename stored::item>(address) = values.get(i); });
  } else {
    stored rest = values;
#pragma unroll 1
    for (std::uint32_t i = 0; i < at.length; ++i, rest.push(0)) {
      global<typename stored::item>(edge_address<Access, Size>(x, shape, at, first, i)) = rest.get(0);
    }
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
