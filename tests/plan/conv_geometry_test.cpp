// The shapes of convolutions, and every geometry that is refused.
#include <array>
#include <cstddef>
#include <cstdint>

#include "support/conv_operands.hpp"

namespace {

using three = tw::shape_t<3>;
using four = tw::shape_t<4>;

std::int64_t length(std::int64_t in, std::int64_t kernel, const tw::conv_options<1>& options) {
  return tw::conv_transpose_shape({1, 1, in}, {1, 1, kernel}, options)[2];
}

tw::detail::conv_axis ordinary(std::int64_t in, std::int64_t kernel, const tw::conv_options<1>& options) {
  return tw::detail::plan_conv("conv", three{1, 1, in}, three{1, 1, kernel}, options, false).axes[0];
}

}  // namespace

TEST_CASE("the shape follows the layout and the options of each axis", "[conv_geometry]") {
  CHECK(tw::conv_transpose_shape({2, 6, 5, 7}, {6, 4, 3, 2}) == four{2, 4, 7, 8});
  CHECK(tw::conv_transpose_shape({2, 6, 5, 7}, {6, 4, 3, 2}, {.stride = {2, 3}, .padding = {1, 0}, .groups = 3}) ==
        four{2, 12, 9, 20});
  CHECK(tw::conv_transpose_shape(four{2, 5, 7, 6}, four{6, 4, 3, 2},
                                 {.stride = std::array{2, 3}, .layout = tw::channels_last}) == four{2, 11, 20, 4});
  CHECK(tw::conv_transpose_shape({0, 0, 2, 3, 4}, {0, 5, 2, 2, 2}, {.stride = 2}) == tw::shape_t<5>{0, 5, 4, 6, 8});

  CHECK(length(5, 3, {.stride = 2, .padding = 1, .output_padding = 1}) == 10);
  CHECK(length(5, 3, {.padding = tw::pads<1>{2, 1}, .output_padding = 2, .dilation = 3}) == 10);
  CHECK(length(5, 3, {.padding = tw::pads<1>{-1, -2}}) == 10);
  CHECK(length(0, 3, {}) == 0);
  CHECK(length(5, 1, {.stride = 4, .padding = tw::same}) == 20);
  CHECK(length(5, 3, {.stride = 4, .padding = tw::same_lower, .output_size = 17}) == 17);
  CHECK(length(5, 3, {.stride = 2, .padding = 1, .output_size = 10}) == 10);
  CHECK(length(std::int64_t{1} << 40, 2, {.stride = 2}) == std::int64_t{1} << 41);
}

TEST_CASE("random geometries have the reference's lengths and padding", "[conv_geometry]") {
  test::random_engine random(21);
  for (int round = 0; round < 1000; ++round) {
    const test::conv_case c = test::random_case(random);
    INFO(describe(c));
    const test::placement x(random, c, test::role::activations, c.x_shape(), true);
    const test::placement w(random, c, test::role::weights, c.w_shape(), true);
    test::with_options(c, tw::exact, [&]<int Dims>(const tw::conv_options<Dims>& options) {
      const auto x_shape = x.for_caller<Dims>(c.x_shape());
      const auto w_shape = w.for_caller<Dims>(c.w_shape());
      REQUIRE(tw::conv_transpose_shape(x_shape, w_shape, options) == x.for_caller<Dims>(c.y_shape()));
      const auto problem = tw::detail::plan_conv("test", x_shape, w_shape, options, true);
      for (std::size_t axis = 0; axis < 3; ++axis) REQUIRE(problem.axes[axis].pad == c.axes[2 - axis].pad_begin);
    });
  }
}

TEST_CASE("an ordinary convolution has PyTorch's length, or TensorFlow's with `same`", "[conv_geometry]") {
  CHECK(ordinary(10, 3, {.stride = 2}).out == 4);
  CHECK(ordinary(10, 3, {.stride = 2, .padding = 1, .dilation = 2}).out == 4);
  CHECK(ordinary(7, 4, {.stride = 2, .padding = tw::same}).out == 4);
  CHECK(ordinary(7, 4, {.stride = 2, .padding = tw::same}).pad == 1);
  CHECK(ordinary(7, 4, {.stride = 2, .padding = tw::same_lower}).pad == 2);
  CHECK(ordinary(10, 3, {.padding = tw::pads<1>{2, 1}, .output_padding = 2, .dilation = 3}).out == 5);
  CHECK_FAILS(tw::shape_error, "has length 2, and this kernel, dilation and padding need at least 3",
              ordinary(2, 3, {}));
  CHECK_FAILS(tw::shape_error, "output_size is [8], but it names the size of a transposed",
              ordinary(10, 3, {.output_size = 8}));
  CHECK_FAILS(tw::shape_error, "takes 3; w is [out, in / groups, kernel...]",
              tw::detail::plan_conv("conv", three{1, 2, 5}, three{2, 3, 1}, tw::conv_options<1>{}, false));
}

TEST_CASE("channels and groups must fit", "[conv_geometry]") {
  CHECK_FAILS(tw::shape_error,
              "conv_transpose_shape: x [1, 3, 5] has 3 channels on axis 1, but w [4, 2, 3] with groups 1 takes 4",
              tw::conv_transpose_shape({1, 3, 5}, {4, 2, 3}));
  CHECK_FAILS(tw::shape_error, "has 5 channels on axis 2",
              tw::conv_transpose_shape({1, 4, 5}, {4, 2, 3}, {.layout = tw::channels_last}));
  CHECK_FAILS(tw::shape_error, "groups is 3; it must be a positive divisor of 4",
              tw::conv_transpose_shape({1, 4, 5}, {4, 2, 3}, {.groups = 3}));
  CHECK_FAILS(tw::shape_error, "groups is 9223372036854775807", length(5, 3, {.groups = ~std::size_t{0}}));
  CHECK_FAILS(tw::shape_error, "groups is 0", length(5, 3, {.groups = 0}));
  CHECK_FAILS(tw::shape_error, "too many channels",
              tw::conv_transpose_shape({1, 0, 5}, {0, 4, 3}, {.groups = std::int64_t{1} << 62}));
}

TEST_CASE("each option has its range", "[conv_geometry]") {
  CHECK_FAILS(tw::shape_error, "stride is [0]; each must be from 1 to 268435456", length(5, 3, {.stride = 0}));
  CHECK_FAILS(tw::shape_error, "stride is [268435457]", length(5, 3, {.stride = (1 << 28) + 1}));
  CHECK_FAILS(tw::shape_error, "dilation is [-1]; each must be from 1", length(5, 3, {.dilation = -1}));
  CHECK_FAILS(tw::shape_error, "padding is [-1]; each must be from 0",
              tw::conv_shape({1, 1, 5}, {1, 1, 3}, {.padding = -1}));
  CHECK_FAILS(tw::shape_error, "output_padding is [2]; on spatial axis 0 it must be from 0 to 1",
              length(5, 3, {.stride = 2, .output_padding = 2}));
  CHECK_FAILS(tw::shape_error, "output_padding is [-1]", length(5, 3, {.output_padding = -1}));
  CHECK_FAILS(tw::shape_error, "but `same` padding already fixes the size",
              length(5, 3, {.stride = 2, .padding = tw::same, .output_padding = 1}));
  CHECK_FAILS(tw::shape_error, "but output_size already fixes the size",
              length(5, 3, {.stride = 2, .output_padding = 1, .output_size = 12}));
}

TEST_CASE("a size that is negative, unreachable or too large is refused", "[conv_geometry]") {
  CHECK_FAILS(tw::shape_error, "negative extent", length(-5, 3, {}));
  CHECK_FAILS(tw::shape_error, "negative extent", length(5, -3, {}));
  CHECK_FAILS(tw::shape_error, "w is [1, 1, 0]; at dilation 1 its extent on axis 2 must be from 1", length(5, 0, {}));
  CHECK_FAILS(tw::shape_error, "must be from 1 to 2", length(5, 3, {.dilation = 1 << 27}));
  CHECK_FAILS(tw::shape_error, "padding 3 and 3 leaves spatial axis 0 with length -2; the two may add up to at most 3",
              length(2, 3, {.padding = 3}));
  CHECK_FAILS(tw::shape_error, "leaves spatial axis 0 with length -2", length(2, 3, {.padding = 3, .output_size = 1}));
  CHECK_FAILS(tw::shape_error, "output_size is [13]; on spatial axis 0, length 5 can reach only 11 to 12",
              length(5, 3, {.stride = 2, .output_size = 13}));
  CHECK_FAILS(tw::shape_error, "can reach only 9 to 10",
              length(5, 3, {.stride = 2, .padding = tw::same, .output_size = 8}));
  CHECK_FAILS(tw::shape_error, "stride 8 stretches length", length(std::int64_t{1} << 60, 1, {.stride = 8}));
  CHECK_FAILS(tw::shape_error, "is too large",
              tw::conv_transpose_shape({1, 1, 1 << 20, 1 << 20}, {1, 1, 1, 1}, {.stride = 1 << 20}));
}
