// The transforms of all axes of a layer, and its weights as they make them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tenweld/gemm/cpu/dense_kernel.hpp"
#include "tenweld/gemm/cpu/packing.hpp"
#include "tenweld/ops/conv/cpu/budget.hpp"
#include "tenweld/ops/conv/cpu/weights.hpp"
#include "tenweld/ops/conv/cpu/winograd/transforms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd {

template <class T>
const T& nth(const std::vector<T>& list, std::int64_t index) {
  return list[static_cast<std::size_t>(index)];
}

/// The weights are [group][block of output channels][point][product][slice of input channels][panel][depth][column].
/// That depends on the kernel and each axis's tile alone.
template <class S>
struct form {
  static constexpr std::int64_t line = line_bytes / sizeof(S);

  int tile;
  std::vector<axis_transform> axes;
  microkernel<S> multiply{lanes_along::columns};
  dense_kernel<S> multiply_dense;
  combiner<S> combine;
  std::int64_t groups;
  std::int64_t in_channels;
  std::int64_t out_channels;
  std::int64_t slice_channels;  ///< are summed by themselves; 0 if no number would be accurate enough
  std::int64_t block_channels;
  int tiled_axes = 0;
  int outermost = 0;  ///< of the axes that are not plain
  // Of all axes together.
  std::int64_t inputs = 1;
  std::int64_t products = 1;
  std::int64_t points = 1;

  [[gnu::cold]] form(const conv_problem& problem, const stepped_axes& steps, int most_tile, bool skips_crop)
      : tile(most_tile),
        groups(problem.groups),
        in_channels(problem.in_channels),
        out_channels(problem.out_channels),
        block_channels(
            multiply.padded(evened(out_channels, cpu_tuning::channel_block_bytes / std::int64_t{sizeof(S)}))) {
    axes.reserve(position_axes);
    for (int i = 0; i < position_axes; ++i) {
      const axis_transform& own = axes.emplace_back(steps[i], tile, skips_crop);
      if (!own.is_plain()) outermost = i;
      tiled_axes += own.tile > 1 ? 1 : 0;
      inputs *= std::ssize(own.inputs);
      products *= std::ssize(own.products);
      points *= std::ssize(own.points);
    }
    axes[static_cast<std::size_t>(outermost)].rescale(headroom);
    const std::int64_t longest = problem.fast ? in_channels : longest_accurate_sum(problem);
    const std::int64_t lines = lesser(divide_up(in_channels, line), cpu_tuning::winograd_depth / line);
    const std::int64_t most = longest >= in_channels ? lines : lesser(lines, longest / line);
    slice_channels = most < 1 ? 0 : evened(divide_up(in_channels, line), most) * line;
  }

  [[nodiscard]] const axis_transform& axis(int i) const { return nth(axes, i); }
  [[nodiscard]] std::int64_t slices() const { return divide_up(in_channels, slice_channels); }
  [[nodiscard]] interval slice(std::int64_t index) const { return piece_of(in_channels, slice_channels, index); }
  [[nodiscard]] std::int64_t blocks() const { return divide_up(out_channels, block_channels); }
  [[nodiscard]] interval channels_of(std::int64_t block) const { return piece_of(out_channels, block_channels, block); }
  [[nodiscard]] std::int64_t block_size() const { return products * in_channels * block_channels; }
  [[nodiscard]] std::int64_t bytes() const { return groups * blocks() * block_size() * std::int64_t{sizeof(S)}; }

  /// Where the products of a point start among those of a block.
  [[nodiscard]] std::int64_t first_product(const box& point) const {
    std::int64_t first = 0;
    std::int64_t inner = 1;
    for (int i = 0; i < spatial_axes; inner *= std::ssize(axis(i++).products)) {
      first = point[i].begin * inner + point[i].size() * first;
    }
    return first;
  }

 private:
  /// Makes an input or a sum overflow if it is near the largest float, so that its results are summed directly.
  static constexpr double headroom = 0x1p28;

  /// The variance of a sum's error grows with its length. Each tiled axis at most doubles it, and its transforms round
  /// about as much as four more terms do. That must not come to more than a chain of all terms has.
  [[nodiscard]] std::int64_t longest_accurate_sum(const conv_problem& problem) const {
    return (problem.terms() >> tiled_axes) - 4 * tiled_axes - 2;
  }
};

/// Plain weights with their type erased.
struct plain_weights {
  conv_weights<void> layout;
  std::int64_t element_size;
  converter to_sums;

  template <class T>
  explicit plain_weights(const conv_weights<T>& w)
      : layout(w.erased()), element_size(sizeof(T)), to_sums(&convert<compute_t<T>, T>) {}

  /// Copies some taps of each axis to [input channel][taps][column], with zeros in the columns from `outputs` to
  /// `pitch`.
  template <class S>
  void copy_to(S* panel, std::int64_t pitch, std::int64_t group, interval inputs, interval outputs,
               const per_position_axis<tap_run>& taps) const {
    std::int64_t first =
        group * layout.group_stride + inputs.begin * layout.in_stride + outputs.begin * layout.out_stride;
    for (int i = 0; i < spatial_axes; ++i) first += taps[i].first * layout.tap_strides[i];
    box_copy copy(panel, sizeof(S), static_cast<const std::byte*>(layout.data) + first * element_size,
                  static_cast<std::size_t>(element_size));
    const bool has_spare_columns = pitch != outputs.size();
    for (int i = 0; i < spatial_axes; pitch *= taps[i++].count) {
      copy.axis(taps[i].count, pitch, taps[i].period * layout.tap_strides[i]);
    }
    if (has_spare_columns) std::memset(panel, 0, static_cast<std::size_t>(inputs.size() * pitch) * sizeof(S));
    copy.axis(inputs.size(), pitch, layout.in_stride).axis(outputs.size(), 1, layout.out_stride).run(to_sums);
  }
};

/// Transforms a few rows of one panel at a time, an axis after another.
template <class S>
class weight_transformer {
 public:
  weight_transformer(const form<S>& layout, const stepped_axes& axes, const plain_weights& w) : form_(layout), w_(w) {
    std::int64_t size = rows * most_vectors * layout.multiply.padded(1);
    for (int i = 0; i < spatial_axes; ++i) {
      taps_[i] = {0, 1, axes[i].kernel};
      stages_[i] = buffers_.add<S>(size *= axes[i].kernel);
    }
  }

  [[nodiscard]] std::int64_t scratch_bytes() const { return buffers_.bytes(); }

  /// `blocks` counts through all groups.
  void pack(const cpu& device, interval blocks, S* packed, std::int64_t budget) const {
    const int threads =
        threads_for(device, blocks.size() * form_.block_size(), cpu_tuning::picoseconds_per_packed_weight);
    share_tasks(device, threads, blocks.size() * form_.slices(), scratch_bytes(), budget,
                [&](std::byte* scratch, std::int64_t begin, std::int64_t end) {
                  for (std::int64_t i = begin; i < end; ++i) {
                    const std::int64_t block = i / form_.slices();
                    pack_slice(scratch, blocks.begin + block, form_.slice(i % form_.slices()),
                               packed + block * form_.block_size());
                  }
                });
  }

 private:
  static constexpr std::int64_t rows = cpu_tuning::winograd_rows_packed_together;

  struct strip {
    std::byte* scratch;
    S* target;  ///< for the first product
    std::int64_t product_pitch;
    std::int64_t rows;
    std::int64_t columns;
  };

  void pack_slice(std::byte* scratch, std::int64_t block, interval inputs, S* target) const {
    const interval outputs = form_.channels_of(block % form_.blocks());
    const std::int64_t pitch = form_.multiply.padded(outputs.size());
    const std::int64_t width = form_.multiply.panel_width(pitch);
    for (std::int64_t first = 0; first < pitch; first += width) {
      const std::int64_t columns = lesser(width, pitch - first);
      const interval own{outputs.begin + first, lesser(outputs.begin + first + width, outputs.end)};
      for (std::int64_t row = 0; row < inputs.size(); row += rows) {
        const interval some{inputs.begin + row, lesser(inputs.begin + row + rows, inputs.end)};
        S* const stage = stages_[spatial_axes - 1].in(scratch);
        w_.copy_to(stage, columns, block / form_.blocks(), some, own, taps_);
        transform({scratch, target + inputs.begin * pitch + first * inputs.size() + row * columns,
                   form_.in_channels * pitch, some.size(), columns},
                  spatial_axes - 1, stage, {}, 0);
      }
    }
  }

  /// `from` has the taps of `axis` and those inside it. `index` counts the products within `point`.
  [[gnu::noinline]] void transform(const strip& work, int axis, const S* from, box point, std::int64_t index) const {
    const axis_transform& own = form_.axis(axis);
    std::int64_t length = work.columns;
    for (int i = 0; i < axis; ++i) length *= taps_[i].count;
    place places[rows];
    for (std::int64_t row = 0; row < work.rows; ++row) places[row] = {row * length * taps_[axis].count, row * length};
    const combined_rows each{{places, static_cast<std::size_t>(work.rows)}, length, length};
    for (const interval products : own.points) {
      point[axis] = products;
      for (std::int64_t i = 0; i < products.size(); ++i) {
        const std::int64_t within = index * products.size() + i;
        S* const to = axis == 0 ? work.target + (form_.first_product(point) + within) * work.product_pitch
                                : stages_[axis - 1].in(work.scratch);
        const bool is_as_given = axis != 0 && own.is_plain();
        if (!is_as_given) form_.combine(to, from, nth(own.products, products.begin + i).taps, each);
        if (axis != 0) transform(work, axis - 1, is_as_given ? from : to, point, within);
      }
    }
  }

  const form<S>& form_;
  const plain_weights& w_;
  per_position_axis<tap_run> taps_{};
  buffer_list buffers_;
  per_position_axis<buffer_list::entry<S>> stages_{};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd
