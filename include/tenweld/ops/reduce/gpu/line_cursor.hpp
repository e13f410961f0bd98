// How a thread of the fused kernel walks its line, and finds the vecs of each operand.
#pragma once

#include "tenweld/backend/gpu/ptx/cp_async.hpp"
#include "tenweld/ops/reduce/gpu/teams.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// An operand of an arranged loop, as the threads of teams meet it.
struct line_operand {
  enum kind : std::uint32_t {
    whole,     ///< each vec is one access
    aligned,   ///< each vec that a line's end does not cut is
    shifted,   ///< contiguous along a line, but not aligned
    repeated,  ///< each vec repeats one element
    stepped,   ///< likewise, but along a line it moves only with the second axis, by `step`
    irregular,
  };

  kind vecs = irregular;
  std::uint32_t staged_at = 0;  ///< in shared memory; 0 if it is not there
  std::int64_t advance = 0;     ///< from one of a thread's vecs to the next, where the stages read it
  // Unless it is irregular, it has one stride along a line, and two between lines.
  std::int64_t stride = 0;
  std::int64_t between[2] = {};
  std::int64_t step = 0;
  device_operand general;  ///< over the loop's `line_walk`

  line_operand() = default;
  line_operand(const operand& x, const loop& nest, const lines& shape, std::int64_t length) : stride(x.strides[0]) {
    const int first = shape.axes;
    bool is_even = !x.reach.indirect;
    const bool steps =
        !shape.across && first == 2 && x.strides[0] == 0 && x.strides[1] != 0 && nest.extents[0] % length == 0;
    for (int axis = 1; axis < nest.rank; ++axis) {
      if (axis == first || axis == first + 1) {
        between[axis - first] = x.strides[axis];
      } else if (axis == 1 && steps) {
        step = x.strides[1];
      } else {
        is_even = is_even && x.strides[axis] == x.strides[axis - 1] * nest.extents[axis - 1];
      }
    }
    // Vecs run along one axis. Those of a dense operand may run on into the next.
    const int inner = shape.across ? first : 0;
    const bool are_whole = (shape.across ? nest.extents[first] : shape.length) % length == 0;
    auto starts = reinterpret_cast<std::intptr_t>(x.data);
    const bool runs_on = !shape.across && is_dense(x, nest);
    if (!runs_on) starts |= between[1] | (shape.across ? stride : between[0]);
    if (is_even && x.strides[inner] == 0 && (are_whole || !shape.across)) vecs = steps ? stepped : repeated;
    if (is_even && x.strides[inner] == x.element_size) {
      const bool is_aligned = starts % (length * x.element_size) == 0 && (are_whole || runs_on);
      vecs = is_aligned ? (are_whole ? whole : aligned) : shape.across ? irregular : shifted;
    }
  }

  /// Whether a stage finds each vec by adding `advance` to a pointer.
  [[nodiscard]] TENWELD_GENERIC bool is_plain() const { return staged_at != 0 || vecs == whole; }
  [[nodiscard]] TENWELD_GENERIC bool repeats() const { return vecs == repeated || vecs == stepped; }
};

/// What all the operands of a launch share.
struct line_geometry {
  team_layout team;
  geometry walk;
  divider inner_lines;  ///< the extent of the innermost axis between lines
  divider inner_steps;  ///< and of that within a line
};

// The rare ways to memory are calls, which keeps the kernel short.

template <class T, int Length>
__device__ __noinline__ vec<sizeof(T), Length> load_anywhere(const device_operand& x, const geometry& shape,
                                                             std::uint32_t step, std::uint32_t steps) {
  return load_input<access::strided, T, Length>(x, shape, shape.locate(step, steps));
}

template <int Size, int Length>
__device__ __noinline__ void store_anywhere(const device_operand& x, const geometry& shape, std::uint32_t step,
                                            std::uint32_t steps, vec<Size, Length> values) {
  store<access::strided>(x, shape, shape.locate(step, steps), values);
}

/// The first `steps` of a contiguous vec. The spare items repeat the last.
template <int Size, int Length>
__device__ __noinline__ vec<Size, Length> load_edge(std::byte* first, std::uint32_t steps) {
  vec<Size, Length> values;
#pragma unroll
  for (std::uint32_t i = 0; i < Length; ++i)
    values.put(i, global<unsigned_of_size<Size>>(first + lesser(i, steps - 1) * Size));
  return values;
}

template <int Size, int Length>
__device__ __noinline__ void store_edge(std::byte* first, std::uint32_t steps, vec<Size, Length> values) {
#pragma unroll
  for (std::uint32_t i = 0; i < Length; ++i) {
    if (i < steps) global<unsigned_of_size<Size>>(first + i * Size) = values.get(i);
  }
}

/// The type as which elements of T are moved.
template <class T>
using moved_t = std::conditional_t<std::same_as<T, address_input>, T, unsigned_of_size<sizeof(T)>>;

/// One thread's way down a line, or down a vec of lines if `Across`. A vec is named by its index in the line. Along a
/// line the first may start before it, and is then cut to start with it.
template <int Length, bool Across>
class line_cursor {
 public:
  TENWELD_DEVICE line_cursor(const line_geometry& shape, std::byte* shared, std::uint32_t round)
      : shape_(shape), shared_(shared) {
    const team_layout& team = shape.team;
    const auto thread = static_cast<std::uint32_t>(fresh_thread_index());
    const std::uint32_t in_grid = fresh_block_index();
    const std::uint32_t own = thread & (team.size - 1);
    const std::uint32_t place = (in_grid & (team.cluster - 1)) * team.size + own;
    const std::uint32_t block = (in_grid >> team.cluster_shift) * team.rounds + round;
    const std::uint32_t index = block * (team.threads >> team.size_shift) + (thread >> team.size_shift);
    const std::uint32_t offset = (own & (team.width - 1)) * Length;
    line_ = Across ? index * team.span + offset : index;
    // Along a line the members take their vecs so that each warp's fill whole cache lines.
    const std::uint32_t skew = line_ * team.length % (Length * warp_size);
    const std::uint32_t first =
        Across ? place >> team.width_shift : ((place - skew / Length) & (team.members - 1)) * Length - skew % Length;
    const bool exists = line_ < team.count && (!Across || offset < team.span);
    first_ = pinned(exists ? static_cast<std::int32_t>(first) : team.length);
    first_staged_ = pinned(round * team.visits * team.threads + thread);
  }

  [[nodiscard]] TENWELD_DEVICE bool has_vec(std::int32_t length) const { return first_ < length; }

  /// Calls `body(index)` for each of its vecs among the first `length` steps of the line.
  template <class Body>
  TENWELD_DEVICE void for_each(std::int32_t length, const Body& body) const {
    const auto stride = static_cast<std::int32_t>(shape_.team.members * (Across ? 1 : Length));
#pragma unroll 1
    for (std::int32_t index = first_; index < length; index += stride) body(index);
  }

  /// Whether a vec lies within the first `length` steps of the line.
  [[nodiscard]] TENWELD_DEVICE static bool is_within(std::int32_t index, std::int32_t length) {
    return Across || static_cast<std::uint32_t>(index) < static_cast<std::uint32_t>(greater(length - Length + 1, 0));
  }

  [[nodiscard]] TENWELD_DEVICE std::uint32_t steps_of(std::int32_t index, std::int32_t length) const {
    return Across ? lesser<std::uint32_t>(shape_.team.count - line_, Length)
                  : lesser(index + Length, length) - greater(index, 0);
  }

  /// Of its first vec, in global memory.
  [[nodiscard]] TENWELD_DEVICE std::byte* address(const line_operand& x) const {
    std::uint32_t outer = line_;
    const std::uint32_t inner = shape_.inner_lines.split(outer);
    return x.general.data + inner * x.between[0] + outer * x.between[1] + first_ * x.stride;
  }

  /// Of its first vec, where the stages read it.
  template <class T>
  [[nodiscard]] TENWELD_DEVICE std::byte* source(const line_operand& x) const {
    return x.staged_at != 0 ? staged<T>(x) : address(x);
  }

  /// Of an operand that `repeats`.
  template <class T>
  [[nodiscard]] TENWELD_DEVICE vec<sizeof(T), Length> repeated(const line_operand& x, std::byte* address,
                                                               std::int32_t index) const {
    if (!Across) address += shape_.inner_steps.quotient(greater(index, 0)) * x.step;
    return vec<sizeof(T), Length>::repeating(global<unsigned_of_size<sizeof(T)>>(address));
  }

  /// A vec that is not one access. It lies at `address`, unless the operand is irregular.
  template <class T>
  [[nodiscard]] TENWELD_DEVICE vec<sizeof(T), Length> gather(const line_operand& x, std::byte* address,
                                                             std::int32_t index, std::int32_t length) const {
    using result = vec<sizeof(T), Length>;
    if (x.repeats()) return repeated<T>(x, address, index);
    if (!Across && x.vecs <= line_operand::shifted) {
      // The two aligned vecs must hold nothing but the operand's own elements.
      if (result::bytes < 4 || !is_within(index - Length, length - 2 * Length)) return edge<T>(address, index, length);
      const unsigned offset = misalignment<result>(address);
      return result::straddling(result::read(address - offset), result::read(address - offset + result::bytes), offset);
    }
    return load_anywhere<moved_t<T>, Length>(x.general, shape_.walk, step_of(index), steps_of(index, length));
  }

  template <int Size>
  TENWELD_DEVICE void store(const line_operand& x, std::byte* address, std::int32_t index, std::int32_t length,
                            const vec<Size, Length>& values) const {
    if (x.vecs <= line_operand::aligned && is_within(index, length)) return values.write(address);
    if (!Across && x.vecs <= line_operand::shifted)
      return store_edge(address - lesser(index, 0) * Size, steps_of(index, length), values);
    store_anywhere(x.general, shape_.walk, step_of(index), steps_of(index, length), values);
  }

  /// Starts the copy of its vecs to shared memory, where only it will read them.
  template <class T>
  TENWELD_DEVICE void stage(const line_operand& x) const {
    using moved = vec<sizeof(T), Length>;
    const std::int32_t length = shape_.team.length;
    const std::int64_t advance = x.stride * (shape_.team.members * (Across ? 1 : Length));
    const bool is_copied = moved::bytes >= 4 && x.vecs <= line_operand::aligned;
    const auto for_each_place = [&](const auto& body) {
      std::byte* from = address(x);
      auto* to = reinterpret_cast<moved*>(staged<T>(x));
      for_each(length, [&](std::int32_t index) {
        body(to, from, index, is_copied && is_within(index, length));
        from += advance;
        to += shape_.team.threads;
      });
    };
    if constexpr (moved::bytes >= 4) {
      for_each_place([](moved* to, std::byte* from, std::int32_t /*index*/, bool is_whole) {
        cp_async<moved::bytes>(reinterpret_cast<std::byte*>(to), from, is_whole);
      });
    }
    // The rest wait for their loads, so they come last.
    const std::uint32_t to_last = (length - 1 - first_) / Length & (shape_.team.members - 1);
    if (is_copied && (x.vecs == line_operand::whole || (first_ >= 0 && to_last != 0))) return;
    for_each_place([&](moved* to, std::byte* from, std::int32_t index, bool is_whole) {
      if (is_whole) return;
      *to = Across && x.vecs == line_operand::whole ? moved::read(from) : gather<T>(x, from, index, length);
    });
  }

 private:
  template <class T>
  [[nodiscard]] TENWELD_DEVICE vec<sizeof(T), Length> edge(std::byte* address, std::int32_t index,
                                                           std::int32_t length) const {
    return load_edge<sizeof(T), Length>(address - lesser(index, 0) * int{sizeof(T)}, steps_of(index, length));
  }

  template <class T>
  [[nodiscard]] TENWELD_DEVICE std::byte* staged(const line_operand& x) const {
    return shared_ + (x.staged_at + first_staged_ * std::uint32_t{sizeof(T) * Length});
  }

  [[nodiscard]] TENWELD_DEVICE std::uint32_t step_of(std::int32_t index) const {
    return Across ? index * shape_.team.count + line_ : line_ * shape_.team.length + greater(index, 0);
  }

  const line_geometry& shape_;
  std::byte* shared_;
  std::uint32_t line_;
  std::int32_t first_;  // past the end, if there is no such line
  std::uint32_t first_staged_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
