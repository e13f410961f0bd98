// Winograd's minimal filtering along one axis (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").
//
// F(m, r) gives a *tile* of m outputs of a filter of r taps from m + r - 1 products, each of a combination of inputs
// and a combination of taps, at one *point*. Any axis is made of such filters: the taps of each phase that read evenly
// spaced inputs are cut into short *pieces*. A shorter piece takes some of a longer one's points, so all pieces of a
// phase add to the same sums, and share one transform of the outputs.
//
// With m = 2, each output is a combination of its own window alone, and all factors are 1, -1 or a half.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "tenweld/gemm/cpu/combine.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd {

inline constexpr int largest_tile = 6;
inline constexpr double finite_points[most_terms] = {0, 1, -1, 2, -2, 0.5, -0.5};
inline constexpr int at_infinity = most_terms;  ///< the number of the point that every piece ends with

constexpr std::int64_t longest_piece(int tile) { return tile == 1 ? 1 : tile == 2 ? 3 : most_terms + 2 - tile; }

/// The taps `first + i * period`, which read inputs a tile's gap apart.
struct tap_run {
  std::int64_t first;
  std::int64_t period;
  std::int64_t count;
};

class axis_transform {
 public:
  struct product {
    std::int64_t input;  ///< among `inputs`
    combination taps;
  };

  struct phase {
    interval points;
    tap_run taps;
    std::int64_t output;                ///< among those of a step
    std::int64_t delay;                 ///< in steps of the patch
    combination outputs[largest_tile];  ///< of its points
  };

  int tile;
  std::int64_t gap;                 ///< in steps, between the outputs of a tile
  std::int64_t lead;                ///< how many outputs of the first step are cropped
  std::int64_t most_points = 0;     ///< of a phase
  std::vector<combination> inputs;  ///< of the patch, from the start of a tile
  std::vector<product> products;
  std::vector<interval> points;  ///< the products that each adds up
  std::vector<phase> phases;

  /// Every phase has taps. Cropping splits the first step; `skips_crop` delays the phases that it hits by a step, which
  /// saves a tile at times, but leaves the phases fewer inputs in common.
  [[gnu::cold]] axis_transform(const stepped_axis& axis, int most_tile, bool skips_crop)
      : tile(tile_for(axis, most_tile)),
        gap(tile == 1 ? 1 : gap_of(axis)),
        lead(skips_crop ? 0 : axis.crop % axis.out_stride) {
    const std::int64_t skipped = axis.crop % axis.out_stride - lead;
    for (std::int64_t first = 0; first < axis.out_stride; ++first) {
      const std::int64_t delay = axis.phase(first) < skipped ? 1 : 0;
      phase own{{std::ssize(points), std::ssize(points)},
                {first, axis.phase_period, divide_up(axis.kernel - first, axis.phase_period)},
                axis.phase(first) + delay * axis.out_stride - skipped,
                delay,
                {}};
      for (int point = 0; point <= at_infinity; ++point) add_point(axis, own, point);
      most_points = greater(most_points, own.points.size());
      phases.push_back(own);
    }
  }

  /// Whether the axis has one tap and no stride, and so is left as it is.
  [[nodiscard]] bool is_plain() const { return is_plain_; }

  /// Tiles interleave: `gap` of them cover `tile * gap` steps.
  [[nodiscard]] std::int64_t tiles_in(std::int64_t steps) const {
    return steps / (tile * gap) * gap + lesser(steps % (tile * gap), gap);
  }
  [[nodiscard]] std::int64_t first_step(std::int64_t index) const { return index / gap * tile * gap + index % gap; }
  [[nodiscard]] std::int64_t steps_of(std::int64_t tiles) const { return first_step(tiles - 1) + (tile - 1) * gap + 1; }

  /// Multiplies the inputs by `scale`, and divides the outputs by it.
  void rescale(double scale) {
    for (combination& each : inputs) {
      for (double& factor : each.factors) factor *= scale;
    }
    for (phase& own : phases) {
      for (combination& each : own.outputs) {
        for (double& factor : each.factors) factor /= scale;
      }
    }
  }

 private:
  static std::int64_t period_of(const stepped_axis& axis) {
    const std::int64_t stride = axis.in_stride * axis.out_stride;
    return stride / std::gcd(stride, axis.dilation);
  }

  static std::int64_t gap_of(const stepped_axis& axis) {
    return axis.dilation / std::gcd(axis.in_stride * axis.out_stride, axis.dilation);
  }

  /// No longer than the axis has room for.
  static int tile_for(const stepped_axis& axis, int most) {
    const std::int64_t room = divide_up(axis.out, axis.out_stride * gap_of(axis));
    return axis.kernel <= period_of(axis) || room == 1 ? 1
                                                       : static_cast<int>(lesser<std::int64_t>(room + room % 2, most));
  }

  [[gnu::cold]] void add_point(const stepped_axis& axis, phase& own, int point) {
    is_plain_ = axis.kernel * axis.in_stride == 1;
    const std::int64_t first_product = std::ssize(products);
    const std::int64_t period = period_of(axis);
    const std::int64_t runs = axis.transposed ? 1 : lesser(axis.kernel, period);
    for (std::int64_t first = own.taps.first; first < own.taps.first + runs; ++first) {
      const std::int64_t count = divide_up(axis.kernel - first, period);
      // In the order of their inputs.
      tap_run piece = axis.transposed ? tap_run{first + (count - 1) * period, -period, 0} : tap_run{first, period, 0};
      for (std::int64_t left = count; left > 0; left -= piece.count, piece.first += piece.count * piece.period) {
        piece.count = evened(left, longest_piece(tile));
        if (point == at_infinity || point < tile + piece.count - 2) add_product(axis, piece, own.delay, point);
      }
    }
    if (std::ssize(products) == first_product) return;
    double power = 1;
    for (int i = 0; i < tile; ++i) {
      own.outputs[i].add(own.points.size(), point != at_infinity ? power : i + 1 == tile ? 1 : 0);
      if (point != at_infinity) power *= finite_points[point];
    }
    points.push_back({first_product, std::ssize(products)});
    ++own.points.end;
  }

  /// Toom and Cook's: the inputs' factors are those of the polynomial whose roots are the other finite points.
  [[gnu::cold]] void add_product(const stepped_axis& axis, const tap_run& piece, std::int64_t delay, int point) {
    const bool is_finite = point != at_infinity;
    double polynomial[most_terms + 1] = {1};
    double at_point = 1;
    for (int other = 0; other < tile + piece.count - 2; ++other) {
      if (other == point) continue;
      for (int i = most_terms; i >= 0; --i) {
        polynomial[i] = (i == 0 ? 0 : polynomial[i - 1]) - finite_points[other] * polynomial[i];
      }
      if (is_finite) at_point *= finite_points[point] - finite_points[other];
    }
    const std::int64_t start = axis.shift(piece.first) - axis.shifts().begin + delay;
    combination input;
    for (int i = 0; i <= most_terms; ++i) input.add(start + i * gap * axis.in_stride, polynomial[i]);

    product added{0, {}};
    while (added.input < std::ssize(inputs) && inputs[static_cast<std::size_t>(added.input)] != input) ++added.input;
    if (added.input == std::ssize(inputs)) inputs.push_back(input);
    double factor = 1 / at_point;
    for (std::int64_t i = is_finite ? 0 : piece.count - 1; i < piece.count; ++i) {
      added.taps.add(piece.first + i * piece.period, factor);
      if (is_finite) factor *= finite_points[point];
    }
    products.push_back(added);
  }

  bool is_plain_ = false;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd
