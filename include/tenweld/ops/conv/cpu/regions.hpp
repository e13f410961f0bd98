// A dilated kernel on a small input has many taps in the padding. Its output is then cut into *regions*, up to three
// along each axis, and each runs as a convolution of its own with only the taps that reach the input.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/conv/cpu/chunk.hpp"
#include "tenweld/ops/conv/weight_forms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

class regions {
 public:
  explicit regions(const conv_problem& whole) : whole_(whole) {
    const bool may_cut = !whole.transposed && whole.taps() <= cpu_tuning::most_taps_in_regions &&
                         whole.in_channels * whole.out_channels >= cpu_tuning::fewest_region_channel_pairs;
    for (int i = 0; i < spatial_axes; ++i) {
      const conv_axis& axis = whole.axes[i];
      if (may_cut && axis.kernel > 1 && try_to_cut(i)) {
        is_whole_ = false;
      } else {
        counts_[i] = 1;
        segments_[i][0] = {{0, axis.out}, {0, axis.kernel}};
      }
    }
  }

  [[nodiscard]] bool is_whole() const { return is_whole_; }

  template <class Visit>
  void for_each(const Visit& visit) const {
    for_each_index(counts_, [&](const counts& at) {
      chunk own(whole_);
      for (int i = 0; i < spatial_axes; ++i) {
        own.positions[i] = segments_[i][at[i]].outputs;
        own.taps[i] = segments_[i][at[i]].taps;
      }
      visit(own);
    });
  }

  /// Of a region's packed weights.
  [[nodiscard]] form_key key_of(const chunk& own) const {
    form_key key{};
    for (int i = 0; i < spatial_axes; ++i) {
      key[2] = key[2] * whole_.axes[i].kernel + own.taps[i].begin;
      key[3] = key[3] * whole_.axes[i].kernel + whole_.axes[i].kernel - own.taps[i].end;
    }
    return key;
  }

 private:
  struct segment {
    interval outputs;
    interval taps;
  };

  /// Where the first tap enters the input, and where the last leaves it. Says whether that saves enough.
  bool try_to_cut(int i) {
    const conv_axis& axis = whole_.axes[i];
    const auto first_output_at = [&](std::int64_t input) {
      return lesser(divide_up(greater<std::int64_t>(input + axis.pad, 0), axis.stride), axis.out);
    };
    const auto first_tap_at = [&](std::int64_t input, std::int64_t output) {
      return lesser(divide_up(greater<std::int64_t>(input + axis.pad - output * axis.stride, 0), axis.dilation),
                    axis.kernel);
    };
    const std::int64_t enters = first_output_at(0);
    const std::int64_t leaves = first_output_at(axis.in - axis.dilated_kernel() + 1);
    const std::int64_t cuts[] = {0, lesser(enters, leaves), greater(enters, leaves), axis.out};
    const auto cost_of = [&](const segment& own) {
      const std::int64_t positions = whole_.positions() / axis.out * own.outputs.size();
      return static_cast<double>(positions + cpu_tuning::positions_to_start_region) *
             static_cast<double>(own.taps.size());
    };
    double cost = 0;
    for (int k = 0; k < 3; ++k) {
      if (cuts[k] == cuts[k + 1]) continue;
      // Outputs that no tap reaches keep one, which sums their zeros.
      const std::int64_t first = lesser(first_tap_at(0, cuts[k + 1] - 1), axis.kernel - 1);
      const segment own{{cuts[k], cuts[k + 1]}, {first, greater(first_tap_at(axis.in, cuts[k]), first + 1)}};
      segments_[i][counts_[i]++] = own;
      cost += cost_of(own);
    }
    return cost <= cpu_tuning::most_cost_of_regions * cost_of({{0, axis.out}, {0, axis.kernel}});
  }

  const conv_problem& whole_;
  counts counts_{{0, 0, 0, 1}};
  segment segments_[spatial_axes][3] = {};
  bool is_whole_ = true;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
