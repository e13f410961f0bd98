// The GPU's planners of convolutions, for each architecture and without a GPU.
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

#include "support/plan_choices.hpp"
#include "support/tensors.hpp"

namespace {

using namespace tw::detail;

constexpr gpu_caps hopper = test::known_gpus[5];
constexpr gpu_caps ampere = test::known_gpus[1];

conv_axis axis_of(bool transposed, std::int64_t short_side, std::int64_t kernel, std::int64_t stride,
                  std::int64_t pad) {
  const std::int64_t long_side = (short_side - 1) * stride + kernel - 2 * pad;
  return {transposed ? short_side : long_side, transposed ? long_side : short_side, kernel, stride, 1, pad};
}

conv_tensor<void> dense(const tw::shape_t<conv_rank>& shape, bool channels_last) {
  const auto [batch, channels, depth, height, width] = shape;
  const std::int64_t pixel = channels_last ? channels : 1;
  const std::int64_t pixels = depth * height * width;
  return {nullptr, {pixel, pixel * width, pixel * width * height, channels_last ? 1 : pixels, channels * pixels}};
}

conv_call call_of(const conv_problem& problem, int size, bool channels_last) {
  return {problem,
          {size, problem.tf32},
          dense(problem.input_shape(), channels_last),
          row_major_weights<void>(problem, nullptr),
          {channels_last, 1, size == 8 ? 2 : 4, true}};
}

conv_call random_call(test::random_engine& random) {
  const auto channels = [&] { return test::one_of(random, {1, 3, 4, 16, 21, 64, 100, 256, 1024}); };
  const auto size = static_cast<int>(test::one_of(random, {2, 4, 8}));
  conv_problem problem{.transposed = random() % 2 == 0,
                       .tf32 = size == 4 && random() % 2 == 0,
                       .batch = test::one_of(random, {1, 2, 64}),
                       .groups = test::one_of(random, {1, 1, 1, 4}),
                       .in_channels = channels(),
                       .out_channels = channels(),
                       .axes = {}};
  const std::int64_t dims = test::one_of(random, {1, 2, 2, 3});
  for (std::int64_t i = 0; i < dims; ++i) {
    const std::int64_t kernel = test::one_of(random, {1, 2, 3, 4, 8});
    problem.axes[i] = axis_of(problem.transposed, test::one_of(random, {1, 4, 14, dims == 3 ? 8 : 200}), kernel,
                              test::one_of(random, {1, 2, 4, dims == 1 ? 100 : 2}), (kernel - 1) / 2);
  }
  return call_of(problem, size, random() % 2 == 0);
}

void check_limits(const gpu_conv_plan& plan, const conv_call& call, const gpu_caps& caps) {
  std::int64_t outputs = 0;
  bool fits = plan.scratch_bytes() <= call.budget_bytes();
  for (const kernel_plan& kernel : plan.kernels) {
    outputs += plan.pieces.empty() ? element_count(kernel.piece.problem.output_shape()) : 0;
    fits = fits && greater(kernel.col2im.shared_bytes(), kernel.depthwise.shared_bytes) <= caps.shared_bytes;
    for (const multistage_gemm& gemm : kernel.multistage.gemms) fits = fits && gemm.shared_bytes <= caps.shared_bytes;
    if (kernel.kernel == conv_kernel::sm80_cp_async)
      fits = fits && 3 * kernel.tile.stage_bytes(kernel.tf32x3) + beside_ring_bytes <= caps.shared_bytes;
    fits = fits && (kernel.has_partials || kernel.splits <= greater(caps.cluster_blocks, 1)) &&
           (caps.has_fast_tf32 || !kernel.tf32x3);
  }
  for (const conv_piece& piece : plan.pieces) outputs += element_count(piece.problem.output_shape());
  if (!fits || outputs != element_count(plan.call.problem.output_shape())) FAIL(describe(plan));
}

void check_limits(const gradient_plan& plan, const gradient_call& call, const gpu_caps& caps) {
  std::int64_t pixels = 0;
  for (const gradient_step& step : plan.steps) pixels += step.piece.problem.positions();
  const bool fits = plan.workspace_bytes <= call.problem.workspace() * call.element.size &&
                    greater(plan.multistage.shared_bytes, plan.shallow.shared_bytes) <= caps.shared_bytes &&
                    (caps.has_wgmma || plan.kernel != gradient_kernel::sm90_tma);
  if (!fits || pixels != call.problem.positions()) FAIL(describe(plan));
}

std::string plan_text(bool transposed, std::int64_t batch, std::int64_t groups, std::int64_t in, std::int64_t out,
                      const conv_axis& axis, const gpu_caps& caps, int size = 2) {
  const conv_problem problem{transposed, false, false, batch, groups, in, out, {axis, axis, {}}};
  return describe(plan_for(call_of(problem, size, true), caps));
}

}  // namespace

TEST_CASE("every plan of a convolution covers the output within the GPU's limits", "[plan]") {
  test::random_engine random(1);
  int forced = 0;
  for (int round = 0; round < test::rounds(60); ++round) {
    const conv_call call = random_call(random);
    for (const gpu_caps& caps : test::known_gpus) check_limits(plan_for(call, caps), call, caps);
    const gpu_caps& caps = test::known_gpus[static_cast<std::size_t>(round) % std::size(test::known_gpus)];
    const double least = plan_for(call, caps).all_cycles();
    for (const conv_choice& choice : test::conv_choices()) {
      const auto plan = plan_for(call, caps, choice);
      if (plan) check_limits(*plan, call, caps);
      if (plan && plan->all_cycles() < least) FAIL("cheaper than the planner's choice: " << describe(*plan));
      forced += plan ? 1 : 0;
    }
  }
  CHECK(forced > test::rounds(60) * 2);
}

TEST_CASE("a remembered plan serves only calls that would get it anew", "[plan]") {
  const conv_axis axis = axis_of(false, 56, 3, 1, 1);
  const conv_call first = call_of({false, false, false, 8, 1, 64, 64, {axis, axis, {}}}, 2, true);
  std::vector<conv_call> calls(5, first);
  calls[1].x.data = address_of(4096);
  calls[2].x.data = address_of(4098);
  calls[3].problem.set_workspace(0);
  calls[4].activates_input = true;
  for (int round = 0; round < 2; ++round) {
    for (const gpu_caps& caps : test::known_gpus) {
      for (const conv_call& call : calls) CHECK(describe(plan_for(call, caps)) == describe(fastest_plan(call, caps)));
    }
  }
  CHECK(describe(plan_for(calls[2], hopper)) != describe(plan_for(first, hopper)));
  CHECK(describe(plan_for(calls[3], hopper)) != describe(plan_for(first, hopper)));
}

TEST_CASE("every plan of the weights' gradient covers the pixels within the GPU's limits", "[plan]") {
  test::random_engine random(2);
  int forced = 0;
  for (int round = 0; round < test::rounds(300); ++round) {
    const conv_call forward = random_call(random);
    const conv_problem problem = forward.problem.transposed ? forward.problem.adjoint() : forward.problem;
    const bool last = forward.output.channels_inner;
    const gradient_call call{problem, forward.element, dense(problem.input_shape(), last),
                             dense(problem.output_shape(), last)};
    for (const gpu_caps& caps : test::known_gpus) {
      check_limits(plan_for(call, caps), call, caps);
      for (const gradient_choice& choice : gradient_choices(call.element)) {
        const auto plan = plan_for(call, caps, choice);
        if (plan) check_limits(*plan, call, caps);
        forced += plan ? 1 : 0;
      }
    }
  }
  CHECK(forced > test::rounds(300) * 20);
}

TEST_CASE("layers get the kernels that were made for them", "[plan]") {
  using test::contains;
  const conv_axis up = axis_of(true, 32, 4, 2, 1);
  CHECK_THAT(plan_text(true, 64, 1, 256, 128, up, hopper),
             contains("channels=256>128 in=1x32x32 kernel=1x4x4 stride=1x2x2: sm90_tma"));
  CHECK_THAT(plan_text(true, 64, 1, 256, 128, up, ampere), contains(": sm80_cp_async"));
  CHECK_THAT(plan_text(true, 64, 1, 256, 128, up, test::known_gpus[2]), contains(": multistage"));
  CHECK_THAT(plan_text(true, 64, 1, 64, 3, up, hopper), contains(": gemm_col2im"));
  CHECK_THAT(plan_text(true, 64, 64, 1, 1, up, hopper), contains(": upsampling"));
  CHECK_THAT(plan_text(false, 64, 64, 1, 1, axis_of(false, 32, 3, 1, 1), hopper), contains(": depthwise"));
  CHECK_THAT(plan_text(true, 64, 1, 256, 128, up, ampere, 4), contains("3xtf32"));
  CHECK_THAT(plan_text(true, 64, 1, 256, 128, up, test::known_gpus[2], 4), !contains("3xtf32"));
  CHECK_THAT(plan_text(true, 1, 1, 512, 1, axis_of(true, 30, 100, 80, 0), ampere), contains("before col2im"));
  CHECK_THAT(plan_text(false, 1, 1, 1, 512, axis_of(false, 30, 100, 80, 0), ampere), contains("after im2col"));
  CHECK_THAT(plan_text(false, 64, 1, 3, 64, axis_of(false, 112, 7, 2, 3), ampere), contains("input=im2col"));
  CHECK_THAT(plan_text(true, 1, 1, 1024, 64, axis_of(true, 4, 3, 1, 1), hopper), contains("split_k="));
  CHECK_THAT(plan_text(false, 1, 1, 1024, 1024, axis_of(false, 4, 3, 1, 1), hopper), contains("after swap_ab"));
  CHECK_THAT(plan_text(false, 8, 1, 21, 21, axis_of(false, 64, 16, 8, 4), hopper), contains("after split_filter"));
}

TEST_CASE("packed weights are as large as a plan reads, though its rewrite pads K", "[plan]") {
  const conv_problem problem{false, false, false, 1, 1, 2, 47, {axis_of(false, 1124, 7, 2, 0), {}, {}}};
  const auto plan =
      plan_for(call_of(problem, 2, false), hopper,
               {conv_rewrite::im2col, kernel_choice{conv_kernel::sm90_tma, input_path::in_place, {128, 64}}});
  const auto read = plan ? weight_chunk_bytes(plan->kernels.at(0).piece.problem, {2}) : 0;
  CHECK(weight_chunk_bytes(over_im2col(problem), {2}) == read);
}
