// The phase groups and pieces of a convolution's axis, against the definition of its taps.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "support/tensors.hpp"
#include "tenweld/ops/conv/plan/phase_groups.hpp"
#include "tenweld/ops/conv/plan/pieces.hpp"

namespace {

namespace detail = tw::detail;

/// An output, an input and the weight between them. One more with input -1 says that the output is written.
using joins = std::vector<std::array<std::int64_t, 3>>;

joins defined_joins(const detail::conv_axis& axis, bool transposed) {
  joins all;
  for (std::int64_t out = 0; out < axis.out; ++out) {
    all.push_back({out, -1, 0});
    for (std::int64_t in = 0; in < axis.in; ++in) {
      for (std::int64_t k = 0; k < axis.kernel; ++k) {
        const std::int64_t reached = (transposed ? in : out) * axis.stride + k * axis.dilation - axis.pad;
        if (reached == (transposed ? out : in)) all.push_back({out, in, k});
      }
    }
  }
  return all;
}

void add_joins(joins& all, const detail::conv_piece& piece, const detail::phase_group& phase_group) {
  const detail::conv_axis& axis = piece.problem.axes[0];
  for (int place = 0; place < phase_group.positions * phase_group.phases; ++place) {
    const int position = place / phase_group.phases;
    const int phase = place % phase_group.phases;
    const int out = phase_group.out_first + position * phase_group.out_step + phase * phase_group.phase_step;
    if (out < 0 || out >= axis.out) continue;
    all.push_back({piece.out_start[0] + out, -1, 0});
    for (int tap = 0; tap < phase_group.taps; ++tap) {
      const int in = phase_group.in_first + position * phase_group.in_step + tap * phase_group.tap_step;
      if (in < 0 || in >= axis.in) continue;
      all.push_back({piece.out_start[0] + out, piece.in_start[0] + in,
                     phase_group.kernel_first + tap * phase_group.kernel_step + phase});
    }
  }
}

}  // namespace

TEST_CASE("the bands of the pieces write each output once, with exactly its taps", "[conv]") {
  test::random_engine random(1);
  const auto up_to = [&](std::int64_t most) { return 1 + test::random_below(random, most); };
  for (int trial = 0; trial < 2000; ++trial) {
    detail::conv_problem problem;
    problem.transposed = trial % 3 != 0;
    detail::conv_axis& axis = problem.axes[0];
    axis = {up_to(20), up_to(70), up_to(9), test::one_of(random, {1, 2, 2, 3, 4, 6, 64}), up_to(6), up_to(12) - 1};
    const std::int64_t limit = test::one_of(random, {1, 7, 40, 1 << 20});

    joins found;
    detail::for_each_conv_piece({problem}, limit, [&](const detail::conv_piece& piece) {
      REQUIRE(piece.problem.axes[0].out <= limit);
      for (const detail::phase_group& phase_group :
           phase_groups_of(piece.problem.axes[0], problem.transposed, trial % 2 == 0)) {
        add_joins(found, piece, phase_group);
      }
    });
    std::ranges::sort(found);
    INFO("trial " << trial);
    REQUIRE(found == defined_joins(axis, problem.transposed));
  }
}
