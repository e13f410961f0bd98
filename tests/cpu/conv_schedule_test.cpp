// How a convolution on the CPU is divided: among many threads, and into regions that skip the padding.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "support/conv_operands.hpp"

namespace {

namespace conv = tw::impl::host::conv;
using test::case_axis;
using test::conv_case;
using test::reals;
using test::role;
using tw::detail::conv_problem;

/// A square layer that keeps, halves or doubles its size.
conv_problem square_layer(bool transposed, std::int64_t batch, std::int64_t in, std::int64_t out, std::int64_t side,
                          std::int64_t kernel, std::int64_t stride, std::int64_t groups = 1) {
  conv_problem problem;
  problem.transposed = transposed;
  problem.batch = batch;
  problem.groups = groups;
  problem.in_channels = in / groups;
  problem.out_channels = out / groups;
  problem.axes[0] =
      problem.axes[1] = {side, transposed ? side * stride : side / stride, kernel, stride, 1, (kernel - 1) / 2};
  return problem;
}

/// The share of the time that `threads` are busy, if each takes the next range of tasks as soon as it is free.
template <class Work>
double busy_share(int threads, std::int64_t count, std::int64_t bytes, std::int64_t budget, const Work& work_of) {
  const conv::task_sharing sharing(threads, count, bytes, budget);
  std::vector<std::int64_t> done(static_cast<std::size_t>(sharing.threads));
  std::int64_t total = 0;
  for (std::int64_t first = 0; first < count; first += sharing.range) {
    std::int64_t work = 0;
    for (std::int64_t i = first; i < std::min(first + sharing.range, count); ++i) work += work_of(i);
    *std::ranges::min_element(done) += work;
    total += work;
  }
  return static_cast<double>(total) / static_cast<double>(threads * std::ranges::max(done));
}

}  // namespace

TEST_CASE("a convolution's tasks keep 2 threads busy, and 64", "[conv_schedule]") {
  const conv_problem layers[] = {
      square_layer(false, 16, 3, 64, 224, 3, 1),   square_layer(false, 1, 64, 64, 224, 3, 1),
      square_layer(false, 32, 512, 512, 14, 3, 1), square_layer(false, 32, 1152, 192, 7, 1, 1),
      square_layer(false, 8, 64, 128, 160, 3, 2),  square_layer(false, 32, 240, 240, 28, 5, 1, 240),
      square_layer(true, 64, 128, 64, 16, 4, 2),   square_layer(true, 1, 1024, 512, 28, 2, 2),
      square_layer(true, 1, 128, 3, 300, 5, 2)};
  for (const conv_problem& problem : layers) {
    using storing = tw::impl::program<tw::impl::input<float>>;
    const storing code{};
    const std::int64_t in = problem.groups * problem.in_channels;
    const std::int64_t side = problem.axes[0].in;
    const tw::detail::conv_tensor<float> x{nullptr, {in, in * side, 0, 1, in * side * side}};
    tw::detail::operand operands[2] = {};
    operands[0].strides[tw::detail::channel_axis] = sizeof(float);
    const conv::erased_epilogue epilogue(tw::detail::fused_program<storing, 1>{code, operands});
    const conv::stepped_axes axes = conv::axes_of(problem);
    const conv::weight_layout<float> weights(problem, axes, conv::depthwise_block_bytes(problem, operands[0], 8));
    const std::int64_t budget = conv::workspace_budget(problem, sizeof(float));

    for (const int threads : {2, 12, 64}) {
      INFO(in << " channels on a side of " << side << ", on " << threads << " threads");
      const auto direct =
          conv::schedule<float>::fitted({axes, weights, conv::input_tensor(x), epilogue, threads, budget},
                                        {{0, weights.groups}, {0, weights.blocks()}});
      CHECK(busy_share(threads, direct.task_count(), direct.buffers.bytes(), budget, [&](std::int64_t i) {
              const conv::task own = direct.task_at(i);
              return product(extents_of(own.outputs)) * own.channels.groups.size() * own.channels.blocks.size();
            }) >= 0.7);

      if (problem.in_channels < 64 || problem.out_channels < 64 || !conv::winograd::has_transforms(axes)) continue;
      const conv::winograd::form<float> form(problem, axes, 2, true);
      const auto tiled = conv::winograd::schedule<float>::best({axes, form, true, true}, threads, budget);
      const conv::channel_range all{{0, 1}, {0, form.blocks()}};
      CHECK(busy_share(threads, tiled.task_count(all), tiled.buffers.bytes(), budget, [&](std::int64_t i) {
              const conv::winograd::task own = tiled.task_at(i, all);
              return product(extents_of(own.steps)) * own.blocks.size();
            }) >= 0.7);
    }
  }
}

TEST_CASE("a dilated convolution skips the taps in the padding, and fuses", "[conv_schedule]") {
  const auto dilated = [](std::int64_t out, std::int64_t dilation, std::int64_t stride, std::int64_t pad) {
    return case_axis{out, 3, stride, pad, pad, 0, dilation};
  };
  const std::vector<conv_case> cases = {
      {2, 2, 1, 32, 40, {case_axis{}, dilated(11, 12, 1, 12), dilated(33, 12, 1, 12)}},
      {2, 1, 2, 33, 32, {case_axis{}, dilated(17, 6, 1, 6), dilated(9, 6, 1, 6)}, tw::channels_last},
      {2, 3, 1, 32, 32, {case_axis{}, dilated(30, 4, 1, 15), dilated(12, 9, 2, 9)}}};
  test::random_engine random(51);
  for (const conv_case& c : cases) {
    INFO(describe(c));
    const reals xs = test::small_integers(random, c.y_shape());
    const reals ws = test::small_integers(random, c.w_shape());
    const reals once = test::reference_grad_input(c, xs, ws);
    reals twice = once;
    for (double& each : twice) each *= 2;
    test::placed<float> x(random, c, role::activations, c.y_shape(), xs);
    test::placed<float> w(random, c, role::weights, c.w_shape(), ws);
    test::placed<float> y(random, c, role::activations, c.x_shape(), reals{});
    const auto options = test::options_of<3>(c);
    const auto input = x.view(options);
    REQUIRE(!conv::regions(tw::detail::plan_conv("conv", input.shape(), w.view(options).shape(), options, false))
                 .is_whole());
    tw::assign(y.view(options), tw::conv(input, w.view(options), options));
    CHECK(y.difference_from(once) == test::same);
    tw::assign(y.view(options), tw::conv(input, tw::pack_weights(w.view(options), options), options) + y.view(options));
    CHECK(y.difference_from(twice) == test::same);
  }
}
