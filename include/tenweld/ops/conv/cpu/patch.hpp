// The patch: what a tile of steps reads of the input, copied to the cache in the compute type with zeros for padding.
// In it, a tap is one offset for all steps, whatever the caller's strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/gemm/cpu/packing.hpp"
#include "tenweld/gemm/cpu/prefetcher.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// Not inlined, or its buffers would lie on the stack beneath those of a conversion.
template <class S>
[[gnu::noinline]] void activate(S* values, std::int64_t count, const compiled_program& activation) {
  const shape_t<1> shape{count};
  const operand all = make_operand(values, sizeof(S), shape, shape_t<1>{1});
  operand both[] = {all, all};
  const loop nest(shape, both, 2, 1);
  buffered_loop(nest, activation).run_steps(0, nest.size());
}

/// A conv_tensor with its type erased.
struct input_tensor {
  const std::byte* data;
  std::int64_t element_size;
  const std::int64_t* strides;
  converter to_sums;
  const compiled_program* activation;  ///< null, or what turns each sum of the patch into the real input

  template <class T>
  explicit input_tensor(const conv_tensor<T>& x, const compiled_program* math = nullptr)
      : data(reinterpret_cast<const std::byte*>(x.data)),
        element_size(sizeof(T)),
        strides(x.strides),
        to_sums(&convert<compute_t<T>, T>),
        activation(math) {}

  [[nodiscard]] operand as_operand() const {
    operand x{const_cast<std::byte*>(data), element_size, {}, {}};
    for (int axis = 0; axis < conv_rank; ++axis) x.strides[axis] = strides[axis] * element_size;
    return x;
  }
};

/// An axis of the patch has segments, each of `length` inputs that are `spacing` apart. Tap k reads segment
/// `k % segments`. Taps whose inputs would leave gaps, as with a large stride or dilation, get segments of their own.
struct patch_axis {
  std::int64_t segments;
  std::int64_t spacing;
  std::int64_t advance;  ///< in a segment, for each step
  std::int64_t reach;    ///< from the nearest tap of a segment to the furthest

  [[nodiscard]] std::int64_t length(std::int64_t steps) const { return (steps - 1) * advance + reach + 1; }
  [[nodiscard]] std::int64_t size(std::int64_t steps) const { return segments * length(steps); }

  /// The shift of the first input of a segment.
  [[nodiscard]] std::int64_t start(const stepped_axis& axis, std::int64_t segment) const {
    return axis.shift(axis.transposed && segments == 1 ? axis.kernel - 1 : segment);
  }

  /// One segment, with every input from the first to the last.
  static patch_axis whole(const stepped_axis& axis) { return {1, 1, axis.in_stride, axis.shifts().size() - 1}; }

  /// The smallest that serves this many steps.
  static patch_axis of(const stepped_axis& axis, std::int64_t steps, bool steps_must_be_adjacent) {
    const std::int64_t common = std::gcd(axis.in_stride, axis.dilation);
    const std::int64_t period = axis.in_stride / common;
    const patch_axis by_phase{lesser(axis.kernel, period), axis.in_stride, 1,
                              (axis.kernel - 1) / period * (axis.dilation / common)};
    const patch_axis by_tap{axis.kernel, axis.in_stride, 1, 0};
    patch_axis best = axis.in_stride == 1 || !steps_must_be_adjacent ? whole(axis) : by_phase;
    for (const patch_axis& other : {by_phase, by_tap}) {
      if (other.size(steps) < best.size(steps)) best = other;
    }
    return best;
  }
};

/// In elements. Planar is [channel][segments][positions]; otherwise it is [segments][positions][channel].
template <class S>
struct patch_layout {
  bool planar;
  per_position_axis<patch_axis> axes{};
  counts segments{};
  counts pitches{};  ///< from one input to the next
  counts segment_pitches{};
  std::int64_t segment_size;
  std::int64_t channel_pitch;
  std::int64_t size;

  /// For tiles of at most `steps`. A whole one is dense, and has one segment.
  patch_layout(const stepped_axes& source, const counts& steps, std::int64_t channels, bool is_planar,
               bool is_whole = false)
      : planar(is_planar) {
    std::int64_t pitch = planar ? 1 : is_whole ? channels : spread(channels);
    for (int i = 0; i < position_axes; ++i) {
      axes[i] = is_whole ? patch_axis::whole(source[i]) : patch_axis::of(source[i], steps[i], planar);
      pitches[i] = std::exchange(pitch, pitch * axes[i].length(steps[i]));
    }
    segment_size = pitch;
    for (int i = 0; i < position_axes; ++i) {
      segments[i] = axes[i].segments;
      segment_pitches[i] = std::exchange(pitch, pitch * segments[i]);
    }
    channel_pitch = planar ? spread(pitch) : 1;
    size = (planar ? channel_pitch * channels : pitch) + line;  // the last register may reach past the end
  }

  [[nodiscard]] std::int64_t step_pitch(int axis) const { return pitches[axis] * axes[axis].advance; }
  [[nodiscard]] counts step_pitches() const { return {{step_pitch(0), step_pitch(1), step_pitch(2), step_pitch(3)}}; }

  [[nodiscard]] std::int64_t offset_of(const stepped_axes& source, const counts& tap) const {
    std::int64_t offset = 0;
    for (int i = 0; i < spatial_axes; ++i) {
      const std::int64_t segment = tap[i] % segments[i];
      const std::int64_t inputs = (source[i].shift(tap[i]) - axes[i].start(source[i], segment)) / axes[i].spacing;
      offset += segment * segment_pitches[i] + inputs * pitches[i];
    }
    return offset;
  }

  /// Copies what `steps` read of `channels`.
  void fill(S* patch, const stepped_axes& source, const input_tensor& x, const box& steps, interval channels) const {
    for_each_index(segments, [&](const counts& segment) {
      S* target = patch;
      std::int64_t first = channels.begin * x.strides[channel_axis];
      counts extents{};
      box inside{};
      for (int i = 0; i < position_axes; ++i) {
        const std::int64_t start = steps[i].begin * source[i].in_stride + axes[i].start(source[i], segment[i]);
        extents[i] = axes[i].length(steps[i].size());
        const auto count_below = [&](std::int64_t input) {
          return lesser(divide_up(greater<std::int64_t>(input - start, 0), axes[i].spacing), extents[i]);
        };
        inside[i] = {count_below(0), count_below(source[i].in)};
        target += segment[i] * segment_pitches[i];
        if (inside[i].size() > 0) first += (start + inside[i].begin * axes[i].spacing) * x.strides[tensor_axis(i)];
      }
      for (int i = position_axes - 1; i >= 0; --i) {
        const std::int64_t length = extents[i];
        extents[i] = inside[i].begin;
        clear(target, extents, channels.size());
        extents[i] = length - inside[i].end;
        clear(target + inside[i].end * pitches[i], extents, channels.size());
        extents[i] = inside[i].size();
        target += inside[i].begin * pitches[i];
      }
      box_copy copy(target, sizeof(S), x.data + first * x.element_size, static_cast<std::size_t>(x.element_size));
      for (int i = 0; i < position_axes; ++i) {
        if (extents[i] != 1) copy.axis(extents[i], pitches[i], axes[i].spacing * x.strides[tensor_axis(i)]);
      }
      copy.axis(channels.size(), channel_pitch, x.strides[channel_axis]).run(x.to_sums);
    });
    if (x.activation != nullptr) activate(patch, planar ? channel_pitch * channels.size() : size - line, *x.activation);
  }

  /// Lists what `fill` will read, unless that has gaps.
  void fetch_with(prefetcher& ahead, const stepped_axes& source, const input_tensor& x, const box& steps,
                  interval channels) const {
    box inputs{};
    for (int i = 0; i < position_axes; ++i) {
      const stepped_axis& axis = source[i];
      const std::int64_t begin = steps[i].begin * axis.in_stride + axis.shifts().begin;
      const std::int64_t end = (steps[i].end - 1) * axis.in_stride + axis.shifts().end;
      inputs[i] = {greater<std::int64_t>(begin, 0), lesser(end, axis.in)};
      if (inputs[i].size() <= 0 || inputs[i].size() > axes[i].size(steps[i].size())) return;
    }
    ahead.add(x.as_operand(), inputs, channels);
  }

  /// A pitch for rows of `count`: whole cache lines, and an odd number where rows would crowd into few cache sets.
  static std::int64_t spread(std::int64_t count) {
    if (count < line) return count;
    const std::int64_t lines = divide_up(count, line);
    return (lines % 8 == 0 ? lines + 1 : lines) * line;
  }

 private:
  static constexpr std::int64_t line = line_bytes / sizeof(S);

  void clear(S* target, const counts& extents, std::int64_t channels) const {
    if (product(extents) == 0) return;
    const S zero = 0;
    box_copy copy(target, sizeof(S), &zero, sizeof(S));
    for (int i = 0; i < position_axes; ++i) copy.axis(extents[i], pitches[i], 0);
    copy.axis(channels, channel_pitch, 0).run(&convert<S>);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
