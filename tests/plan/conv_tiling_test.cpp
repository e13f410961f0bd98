// The tiles of the sm90_tma and gemm_col2im kernels, against what those kernels rely on.
#include <algorithm>
#include <cstdint>
#include <iterator>

#include "support/tensors.hpp"
#include "tenweld/ops/conv/plan/col2im.hpp"
#include "tenweld/ops/conv/plan/tma_tiling.hpp"

namespace {

namespace detail = tw::detail;

detail::conv_axis transposed_axis(test::random_engine& random, std::int64_t longest) {
  detail::conv_axis axis{.in = 1 + test::random_below(random, longest),
                         .stride = test::one_of(random, {1, 2, 2, 3, 4, 8})};
  axis.kernel = axis.stride + test::random_below(random, 5);
  axis.pad = test::random_below(random, (axis.kernel + 1) / 2);
  axis.out = (axis.in - 1) * axis.stride + axis.kernel - 2 * axis.pad;
  return axis;
}

detail::tma_tiling tma(const detail::conv_problem& problem, bool channels_inner, bool gathers = false,
                       const detail::tile_shape& tile = {128, 64}) {
  return detail::tile_for_tma(problem, {2}, tile, {channels_inner}, gathers, {132, 227 << 10, 1});
}

}  // namespace

TEST_CASE("TMA tiles have every channel of every phase", "[plan]") {
  test::random_engine random(1);
  for (int round = 0; round < 300; ++round) {
    const detail::conv_problem problem{.batch = 1 + test::random_below(random, 40),
                                       .out_channels = 16 + test::random_below(random, 300),
                                       .axes = {transposed_axis(random, 70), transposed_axis(random, 70), {}}};
    const bool channels_inner = round % 2 == 0;
    const auto plan =
        tma(problem, channels_inner, false, detail::tma_tile_shapes[random() % std::size(detail::tma_tile_shapes)]);
    std::int64_t positions = 0;
    for (const detail::tma_gemm& gemm : plan.gemms) {
      const detail::column_bits& bits = gemm.bits;
      CHECK(1 << (bits.of_channel() + bits.wide + bits.high) == plan.tile.columns);
      CHECK((channels_inner || 1 << (bits.near_channel + bits.wide) == detail::fragment_columns));
      const std::int64_t phases = std::int64_t{gemm.axes[0].phases} * gemm.axes[1].phases;
      CHECK(phases % (1 << (bits.wide + bits.high)) == 0);
      CHECK(std::int64_t{gemm.column_tiles} * plan.tile.columns >= phases * problem.out_channels);
      const int row_tiles = detail::divide_up(gemm.rows, plan.tile.rows);
      CHECK((gemm.tile_rows % 4 == 0 && gemm.tile_rows <= plan.tile.rows));
      CHECK((row_tiles * gemm.tile_rows >= gemm.rows && row_tiles * (gemm.tile_rows - 4) < gemm.rows));
      positions += phases * gemm.rows;
    }
    CHECK(positions >= problem.batch * problem.axes[0].out * problem.axes[1].out);
  }
}

TEST_CASE("a layer has no TMA tiling if TMA cannot walk it", "[plan]") {
  const auto gemms = [](const detail::conv_axis& axis, bool gathers = false) {
    const detail::conv_problem problem{.transposed = false, .out_channels = 64, .axes = {axis, {}, {}}};
    return tma(problem, true, gathers).gemms.size();
  };
  CHECK(gemms({.in = 100, .out = 100, .kernel = 3, .dilation = 15, .pad = 15}) == 1);
  CHECK(gemms({.in = 100, .out = 100, .kernel = 3, .dilation = 17, .pad = 17}) == 0);
  CHECK(gemms({.in = 81, .out = 11, .stride = 8}) == 1);
  CHECK(gemms({.in = 91, .out = 11, .stride = 9}) == 0);
  CHECK(gemms({.in = 91, .out = 11, .stride = 9}, true) == 1);
}

TEST_CASE("a layer has no TMA tiling if its rows do not fit an int", "[plan]") {
  // One output of each sample, but 512 positions.
  const detail::conv_axis cropped{.kernel = 2, .stride = 2, .dilation = 15};
  const auto gemms = [&](std::int64_t batch) {
    const detail::conv_problem problem{.batch = batch, .out_channels = 16, .axes = {cropped, cropped, cropped}};
    return tma(problem, true).gemms.size();
  };
  CHECK(gemms(1 << 10) == 1);
  CHECK(gemms(1 << 22) == 0);
  CHECK(gemms((1 << 23) + 1) == 0);
}

TEST_CASE("col2im tiles fit their room, and have the pixels of their positions", "[plan]") {
  test::random_engine random(2);
  int cut = 0;
  for (int round = 0; round < 300; ++round) {
    detail::col2im_axis axes[] = {detail::col2im_axis(transposed_axis(random, 700)),
                                  detail::col2im_axis(transposed_axis(random, 100)),
                                  detail::col2im_axis(detail::conv_axis{})};
    const int room = 32 * static_cast<int>(2 + test::random_below(random, 50));
    if (!detail::cut_for_col2im(axes, {room, 256, 16, 4, 132})) continue;
    ++cut;
    std::int64_t pixels = 1;
    for (const detail::col2im_axis& axis : axes) {
      CHECK(std::int64_t{axis.tiles.divisor()} * axis.tile_positions >= axis.positions);
      CHECK(std::int64_t{axis.pixels.divisor()} == std::min(axis.tile_positions + axis.halo, axis.in));
      pixels *= axis.pixels.divisor();
    }
    CHECK(pixels <= room);
  }
  CHECK(cut > 250);
}
