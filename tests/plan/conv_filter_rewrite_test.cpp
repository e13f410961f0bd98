// A rewritten convolution, summed by the definition, against the original one.
#include "tenweld/ops/conv/plan/filter_rewrite.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/tensors.hpp"

namespace {

namespace detail = tw::detail;
using test::longs;

/// Of two spatial axes and one sample. The result is [height][width][channel].
longs convolved(const detail::conv_problem& problem, const detail::conv_tensor<std::int64_t>& x,
                const detail::conv_weights<std::int64_t>& w) {
  const detail::conv_axis& wide = problem.axes[0];
  const detail::conv_axis& high = problem.axes[1];
  longs sums;
  for (std::int64_t place = 0; place < high.out * wide.out; ++place) {
    for (std::int64_t channel = 0; channel < problem.out_channels; ++channel) {
      std::int64_t& sum = sums.emplace_back();
      for (std::int64_t term = 0; term < problem.taps() * problem.in_channels; ++term) {
        const std::int64_t across = term % wide.kernel;
        const std::int64_t down = term / wide.kernel % high.kernel;
        const std::int64_t source = term / problem.taps();
        const std::int64_t column = place % wide.out * wide.stride + across * wide.dilation - wide.pad;
        const std::int64_t row = place / wide.out * high.stride + down * high.dilation - high.pad;
        if (column < 0 || column >= wide.in || row < 0 || row >= high.in) continue;
        sum +=
            x.data[column * x.strides[0] + row * x.strides[1] + source] *
            w.data[across * w.tap_strides[0] + down * w.tap_strides[1] + source * w.in_stride + channel * w.out_stride];
      }
    }
  }
  return sums;
}

detail::conv_axis ordinary_axis(test::random_engine& random) {
  const std::int64_t chunk = test::one_of(random, {1, 2, 3});
  detail::conv_axis axis{.kernel = chunk * test::one_of(random, {1, 2, 3, 4}),
                         .stride = chunk * test::one_of(random, {1, 2}),
                         .dilation = test::one_of(random, {1, 1, 1, 2}),
                         .pad = test::one_of(random, {0, 1, 2, 3, 6})};
  axis.in = axis.dilated_kernel() + test::one_of(random, {0, 1, 6, 12});
  axis.out = (axis.in + 2 * axis.pad - axis.dilated_kernel()) / axis.stride + 1;
  return axis;
}

longs drawn(test::random_engine& random, std::int64_t count) {
  longs values(static_cast<std::size_t>(count));
  for (std::int64_t& value : values) value = test::random_below(random, 1000);
  return values;
}

longs rewritten_weights(const detail::filter_rewrite& form, const detail::conv_weights<std::int64_t>& w) {
  longs values;
  for (std::int64_t index = 0; index < form.problem.weight_count(); ++index) {
    std::int64_t offset = 0;
    std::int64_t rest = index;
    for (const auto& [extent, stride] : form.weight_axes(w)) {
      offset += rest % extent * stride;
      rest /= extent;
    }
    values.push_back(w.data[offset]);
  }
  return values;
}

}  // namespace

TEST_CASE("a restated convolution has the sums of the original", "[plan]") {
  test::random_engine random(1);
  std::array<int, 2> both_on_axis{};
  for (int round = 0; round < 200; ++round) {
    const detail::conv_problem problem{.transposed = false,
                                       .in_channels = 3,
                                       .out_channels = 2,
                                       .axes = {ordinary_axis(random), ordinary_axis(random), {}}};
    const longs inputs = drawn(random, detail::element_count(problem.input_shape()));
    const longs weights = drawn(random, problem.weight_count());
    const detail::conv_tensor<std::int64_t> x{inputs.data(), {3, 3 * problem.axes[0].in, 0, 1, 0}};
    const auto w = detail::row_major_weights(problem, weights.data());

    detail::filter_rewrite form{problem};
    form.space_to_depth();
    form.split_filter(6);
    CHECK(form.problem.out_channels <= 6);
    if (form.joined > 1 && form.segments > 1) ++both_on_axis.at(static_cast<std::size_t>(form.segment_axis));
    const longs copy = rewritten_weights(form, w);
    const longs partials = convolved(form.problem, form.input(x), detail::row_major_weights(form.problem, copy.data()));

    const std::int64_t pixel = form.problem.out_channels;
    const std::int64_t strides[] = {pixel, pixel * form.problem.axes[0].out, 0, 1, 0};
    longs sums;
    for (std::int64_t i = 0; i < detail::element_count(problem.output_shape()); ++i) {
      const std::int64_t first = i % 2 + i / 2 % problem.axes[0].out * pixel + i / 2 / problem.axes[0].out * strides[1];
      std::int64_t& sum = sums.emplace_back();
      for (std::int64_t segment = 0; segment < form.segments; ++segment) {
        sum += partials.at(static_cast<std::size_t>(first + segment * form.segment_stride(strides)));
      }
    }
    REQUIRE(test::difference(sums, convolved(problem, x, w)) == test::same);
  }
  CHECK(both_on_axis[0] > 0);
  CHECK(both_on_axis[1] > 0);
}
