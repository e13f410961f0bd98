// Cuts the output's positions into tiles whose buffers stay in the cache.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/conv/cpu/patch.hpp"
#include "tenweld/ops/conv/cpu/steps.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// The bytes that a tile's buffers take for each of these.
struct tile_costs {
  double input;
  double step;
  double output;
  bool planar;
  std::int64_t row_start;  ///< starting a row along axis 0 takes as long as reading this many positions
};

/// A tile has whole steps, unless the outputs of one step are too many.
class tiling {
 public:
  tiling(const stepped_axes& axes, const tile_costs& costs, std::int64_t budget) : axes_(axes), costs_(costs) {
    for (int i = 0; i < position_axes; ++i) length_[i] = all_steps(i) * axes[i].out_stride;
    while (bytes() > static_cast<double>(budget) && (take_fewer_steps() || split_step())) {
    }
    for (int i = 0; i < position_axes; ++i) {
      lead_[i] = has_whole_steps(i) ? axes[i].crop % axes[i].out_stride : 0;
      tiles_[i] = divide_up(axes[i].out + lead_[i], length_[i]);
    }
  }

  [[nodiscard]] std::int64_t count() const { return product(tiles_); }

  [[nodiscard]] box outputs_of(std::int64_t tile) const {
    box outputs{};
    for (int i = 0; i < position_axes; tile /= tiles_[i++]) {
      const std::int64_t begin = tile % tiles_[i] * length_[i] - lead_[i];
      outputs[i] = {greater<std::int64_t>(begin, 0), lesser(begin + length_[i], axes_[i].out)};
    }
    return outputs;
  }

  [[nodiscard]] counts most_steps() const {
    counts steps{};
    for (int i = 0; i < position_axes; ++i) steps[i] = has_whole_steps(i) ? length_[i] / axes_[i].out_stride : 2;
    return steps;
  }

  /// With the margins that adjacent phases may need.
  [[nodiscard]] counts most_outputs() const {
    counts outputs{};
    for (int i = 0; i < position_axes; ++i) {
      outputs[i] = lesser(length_[i], axes_[i].out) + 2 * (axes_[i].adjacent_phases() - 1);
      if (has_whole_steps(i)) outputs[i] = lesser(outputs[i], length_[i]);
    }
    return outputs;
  }

  [[nodiscard]] double bytes() const {
    const counts steps = most_steps();
    const counts outputs = most_outputs();
    tile_costs total = costs_;
    for (int i = 0; i < position_axes; ++i) {
      total.input *= inputs_read(i, steps[i]);
      total.step *= static_cast<double>(patch_axis::of(axes_[i], steps[i], costs_.planar).length(steps[i]));
      total.output *= static_cast<double>(outputs[i]);
    }
    return total.input + total.step + total.output;
  }

 private:
  [[nodiscard]] bool has_whole_steps(int axis) const { return length_[axis] >= axes_[axis].out_stride; }
  [[nodiscard]] std::int64_t all_steps(int axis) const { return axes_[axis].steps({0, axes_[axis].out}).size(); }

  [[nodiscard]] double inputs_read(int axis, std::int64_t steps) const {
    return static_cast<double>(patch_axis::of(axes_[axis], steps, costs_.planar).size(steps));
  }

  /// Shortens the axis where that adds least to the inputs that neighbouring tiles both read.
  bool take_fewer_steps() {
    int best = -1;
    std::int64_t best_steps = 0;
    double least_loss = 0;
    for (int i = position_axes - 1; i >= 0; --i) {
      const std::int64_t steps = length_[i] / axes_[i].out_stride;
      if (steps < 2) continue;
      const auto time_for_each = [&](std::int64_t count) {
        return (inputs_read(i, count) + static_cast<double>(i == 0 ? costs_.row_start : 0)) /
               static_cast<double>(count);
      };
      const std::int64_t fewer = divide_up(all_steps(i), divide_up(all_steps(i), steps - divide_up(steps, 6)));
      const double loss = (time_for_each(fewer) / time_for_each(steps) - 1) / static_cast<double>(steps - fewer) *
                          static_cast<double>(fewer);
      if (best >= 0 && loss >= least_loss) continue;
      best = i;
      best_steps = fewer;
      least_loss = loss;
    }
    if (best >= 0) length_[best] = best_steps * axes_[best].out_stride;
    return best >= 0;
  }

  /// For a stride far beyond the kernel, where most outputs are zeros.
  bool split_step() {
    for (int i = position_axes - 1; i >= 0; --i) {
      const std::int64_t length = lesser(length_[i], axes_[i].out);
      if (length < cpu_tuning::shortest_split_step * axes_[i].live_phases()) continue;
      length_[i] = length / 2;
      return true;
    }
    return false;
  }

  stepped_axes axes_;
  tile_costs costs_;
  counts length_{};  // in outputs
  counts lead_{};    // cropped outputs before the first tile's own
  counts tiles_{};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
