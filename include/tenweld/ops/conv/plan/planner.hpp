// The planner of convolutions on a GPU. See gemm/planning.hpp.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenweld/gemm/planning.hpp"
#include "tenweld/ops/conv/plan/candidates.hpp"
#include "tenweld/ops/conv/plan/rewrites.hpp"

namespace tenweld::inline v1::detail {

inline constexpr conv_rewrite conv_rewrites[] = {
    conv_rewrite::none,    conv_rewrite::space_to_depth, conv_rewrite::split_filter, conv_rewrite::swap_ab,
    conv_rewrite::split_n, conv_rewrite::im2col,         conv_rewrite::col2im};

struct conv_choice {
  conv_rewrite rewrite = conv_rewrite::none;
  std::optional<kernel_choice> kernel{};  ///< if there is none, the best
};

/// With no kernels, it asks for the activated input in a temporary.
struct gpu_conv_plan : rewritten_call {
  std::vector<kernel_plan> kernels{};  ///< one for each piece, in the order of their channels

  /// Packed weights do not count.
  [[nodiscard]] std::int64_t scratch_bytes() const {
    std::int64_t most = 0;
    for (const kernel_plan& kernel : kernels) most = greater(most, kernel.workspace_bytes);
    return workspace_bytes + most;
  }

  /// Whether the input goes through a copy in chunks. After `swap_ab`, a kernel's input is the weights.
  [[nodiscard]] bool has_input_copy() const {
    return copies_input ||
           (rewrite != conv_rewrite::swap_ab && !kernels.empty() && kernels.front().input == input_path::copied);
  }

  [[nodiscard]] double all_cycles() const {
    double sum = cycles;
    int launches = cycles > 0 ? 1 : 0;
    for (const kernel_plan& kernel : kernels) {
      sum += kernel.cycles;
      launches += kernel.launches;
    }
    return with_queueing(sum, launches);
  }
};

/// Calls `visit(candidates)` for each piece that a rewrite leaves.
template <std::invocable<const kernel_candidates&> Visit>
void for_each_piece_of(const rewritten_call& whole, const gpu_caps& caps, const Visit& visit) {
  for (const conv_piece& outer : whole.pieces) {
    const unrolled_piece inner(whole.call, outer);
    visit(kernel_candidates(inner.call, caps, inner.piece));
  }
  if (!whole.pieces.empty()) return;
  const std::int64_t channels = whole.call.problem.out_channels;
  const std::int64_t step = whole.rewrite == conv_rewrite::split_n ? first_half_of(channels) : channels;
  for (std::int64_t first = 0; first < channels; first += step) {
    conv_call call = whole.call;
    call.problem.out_channels = lesser(step, channels - first);
    call.problem.set_workspace(whole.call.problem.workspace());
    conv_piece all{without_idle_taps(call.problem)};
    all.out_start[channel_axis] = first;
    for_each_conv_piece(all, max_conv_piece,
                        [&](const conv_piece& piece) { visit(kernel_candidates(call, caps, piece)); });
  }
}

inline std::optional<kernel_plan> fastest_of(const kernel_candidates& all) {
  kernel_choice best;
  double least = 0;
  all.for_each([&](const kernel_plan& own) {
    const double cycles = with_queueing(own.cycles, own.launches);
    if (least != 0 && cycles >= least) return;
    best = own;
    least = cycles;
  });
  return all.plan(best);
}

/// Gives nothing for a choice that cannot run the call, or not in `most_cycles`.
inline std::optional<gpu_conv_plan> plan_for(const conv_call& call, const gpu_caps& caps, const conv_choice& choice,
                                             double most_cycles = highest<double>) {
  std::optional<rewritten_call> whole = rewritten(call, caps, choice.rewrite);
  if (!whole || whole->cycles + gpu_tuning::launch_cycles >= most_cycles) return std::nullopt;
  gpu_conv_plan plan{std::move(*whole)};
  bool is_whole = true;
  for_each_piece_of(plan, caps, [&](const kernel_candidates& all) {
    std::optional<kernel_plan> kernel = !is_whole       ? std::nullopt
                                        : choice.kernel ? all.plan(*choice.kernel)
                                                        : fastest_of(all);
    if (kernel) plan.kernels.push_back(std::move(*kernel));
    is_whole = kernel && plan.all_cycles() < most_cycles;
  });
  if (!is_whole || plan.scratch_bytes() > call.budget_bytes()) return std::nullopt;
  return plan;
}

/// The direct kernel runs anything whose input needs no activation.
inline gpu_conv_plan fastest_plan(const conv_call& call, const gpu_caps& caps) {
  gpu_conv_plan best{{.rewrite = conv_rewrite::none, .call = call}};
  double least = highest<double>;
  if (call.activates_input) {
    conv_call plain = call;
    plain.activates_input = false;
    gpu_conv_plan apart = fastest_plan(plain, caps);
    apart.kernels.front().cycles +=
        planar_copy_cycles(element_count(call.problem.input_shape()) * call.element.size, caps);
    ++apart.kernels.front().launches;
    least = apart.all_cycles();
  }
  for (const conv_rewrite rewrite : conv_rewrites) {
    if (auto plan = plan_for(call, caps, {rewrite}, least)) {
      best = std::move(*plan);
      least = best.all_cycles();
    }
  }
  return best;
}

/// Of what most often tells calls apart.
inline std::uint64_t hash_of(const conv_call& call, const gpu_caps& caps) {
  std::uint64_t hash = 0;
  const auto mix = [&](auto... values) {
    ((hash = (hash ^ hash >> 29 ^ static_cast<std::uint64_t>(values)) * 0x9e3779b97f4a7c15 + 1), ...);
  };
  const conv_problem& problem = call.problem;
  mix(problem.transposed, problem.batch, problem.groups, problem.in_channels, problem.out_channels);
  for (const conv_axis& axis : problem.axes) mix(axis.in, axis.out, axis.kernel, axis.stride, axis.dilation, axis.pad);
  for (const std::int64_t stride : call.x.strides) mix(stride);
  mix(call.w.in_stride, reinterpret_cast<std::uintptr_t>(call.x.data), reinterpret_cast<std::uintptr_t>(call.w.data),
      call.element.size, call.element.tf32, call.output.channels_inner, call.output.tensors, call.output.vec_length,
      call.output.has_vecs, call.keeps_weights, call.activates_input, caps.multiprocessors, caps.cluster_blocks,
      caps.has_wgmma);
  return hash;
}

/// Planning takes longer than a small convolution does, so plans are remembered. They know only how the operands are
/// aligned, and not where they are.
inline gpu_conv_plan plan_for(conv_call call, const gpu_caps& caps) {
  struct answer {
    conv_call call;
    gpu_caps caps;
    gpu_conv_plan plan;
  };
  struct answers {
    std::mutex lock;
    std::map<std::uint64_t, answer> by_hash;
  };
  static answers& known = *new answers;  // never destroyed, since any destructor may convolve

  for (const void** data : {&call.x.data, &call.w.data})
    *data = address_of(reinterpret_cast<std::intptr_t>(*data) & (chunk_bytes - 1));
  const std::uint64_t hash = hash_of(call, caps);
  std::unique_lock guard(known.lock);
  const auto found = known.by_hash.find(hash);
  if (found != known.by_hash.end() && found->second.call == call && found->second.caps == caps)
    return found->second.plan;
  guard.unlock();
  gpu_conv_plan best = fastest_plan(call, caps);
  guard.lock();
  if (known.by_hash.size() >= gpu_tuning::remembered_plans) known.by_hash.clear();
  known.by_hash.insert_or_assign(hash, answer{call, caps, best});
  return best;
}

inline std::string describe(const conv_problem& problem) {
  const auto along = [&](std::int64_t conv_axis::* member) {
    std::string text;
    for (int i = spatial_axes; i-- > 0;) text += std::to_string(problem.axes[i].*member) + (i == 0 ? "" : "x");
    return text;
  };
  return "batch=" + std::to_string(problem.batch) + " groups=" + std::to_string(problem.groups) +
         " channels=" + std::to_string(problem.in_channels) + ">" + std::to_string(problem.out_channels) +
         " in=" + along(&conv_axis::in) + " kernel=" + along(&conv_axis::kernel) +
         " stride=" + along(&conv_axis::stride);
}

/// It has the problem as it is after any rewrite.
inline std::string describe(const gpu_conv_plan& plan) {
  constexpr const char* rewrites[] = {"",
                                      " after space_to_depth",
                                      " after split_filter",
                                      " after swap_ab",
                                      " with split_n",
                                      " after im2col",
                                      " before col2im"};
  constexpr const char* kernels[] = {"direct", "upsampling", "depthwise", "gemm_col2im",
                                     "thin",   "multistage", "sm90_tma",  "sm80_cp_async"};
  constexpr const char* inputs[] = {"", " input=copied", " input=gathered", " input=im2col"};
  std::string text =
      describe(plan.call.element) + " " + describe(plan.call.problem) + rewrites[static_cast<int>(plan.rewrite)] + ":";
  for (const kernel_plan& own : plan.kernels) {
    text.append(" ")
        .append(kernels[static_cast<int>(own.kernel)])
        .append(describe(own.tile, own.splits))
        .append(own.has_partials ? " in memory" : "")
        .append(own.tf32x3 ? " 3xtf32" : "")
        .append(inputs[static_cast<int>(own.input)])
        .append(",");
  }
  if (plan.kernels.empty()) return text + " the input goes through a temporary";
  return text + (plan.call.activates_input ? " input activated," : "") +
         " workspace=" + std::to_string(plan.scratch_bytes());
}

}  // namespace tenweld::inline v1::detail
