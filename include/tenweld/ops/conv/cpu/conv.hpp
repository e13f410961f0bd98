// Convolutions on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/expr/functors.hpp"
#include "tenweld/ops/conv/cpu/chunk.hpp"
#include "tenweld/ops/conv/cpu/regions.hpp"
#include "tenweld/ops/conv/cpu/weight_packer.hpp"
#include "tenweld/ops/conv/cpu/winograd/conv.hpp"
#include "tenweld/ops/conv/cpu/worker.hpp"
#include "tenweld/ops/conv/job.hpp"
#include "tenweld/ops/conv/plan/problem.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host::conv {

inline constexpr std::int64_t offset_bytes = sizeof(std::int64_t);

/// Writes where each row of each pass's panels finds its input, counted from a step's place in the patch.
/// Where the input channels come in slices, each slice uses the rows of the first.
template <class S>
void write_offsets(const schedule<S>& plan, std::int64_t* offsets) {
  for (const pass& p : plan.weights.passes) {
    p.for_each_tap(plan.axes, [&](const counts& tap) { *offsets++ = plan.patch.offset_of(plan.axes, tap); });
    const std::int64_t taps = product(p.taps);
    for (std::int64_t k = taps; k < plan.weights.depth_of(p); ++k, ++offsets) {
      *offsets = offsets[-taps] + plan.patch.channel_pitch;
    }
  }
}

/// Whether one thread's buffers fit. More threads then change only the tiles, and so no bits.
template <class S>
bool fits_budget(convolution<S> given, const channel_range& channels) {
  given.threads = 1;
  return schedule<S>::fitted(given, channels).fits();
}

/// `packed` has the weights of `channels`. The budget is what the offsets leave.
template <class S>
void run_channels(const cpu& device, convolution<S> given, const channel_range& channels, const S* packed) {
  const schedule<S> plan = schedule<S>::fitted(given, channels);
  if (!plan.fits() && given.threads > 1) {
    given.threads = 1;
    return run_channels(device, given, channels, packed);
  }
  workspace table(device, given.weights.depth() * offset_bytes);
  auto* offsets = reinterpret_cast<std::int64_t*>(table.data());
  write_offsets(plan, offsets);
  share_tasks(device, plan.threads, plan.task_count(), plan.buffers.bytes(), plan.budget,
              [&](std::byte* scratch, std::int64_t begin, std::int64_t end) {
                worker<S> own(plan, packed, offsets, scratch);
                task next = plan.task_at(begin);
                for (std::int64_t index = begin + 1; index < end; ++index) {
                  const task current = std::exchange(next, plan.task_at(index));
                  own.run(current, &next);
                }
                own.run(next, nullptr);
              });
}

/// Packs and uses the weights a part at a time, if all at once would take too much memory. Says whether that fits
/// the budget, and otherwise does nothing.
template <class T>
bool pack_and_run(const cpu& device, convolution<compute_t<T>> given, const conv_weights<T>& w, std::int64_t room) {
  using sum = compute_t<T>;
  const weight_layout<sum>& layout = given.weights;
  const interval all_blocks{0, layout.blocks()};
  const bool by_groups = layout.groups > 1;
  const std::int64_t units = by_groups ? layout.groups : layout.blocks();
  const std::int64_t unit_bytes = layout.size_of(by_groups ? all_blocks : interval{0, 1}) * std::int64_t{sizeof(sum)};
  const std::int64_t parts = divide_up(units, greater<std::int64_t>(room / unit_bytes, 1));
  const std::int64_t length = divide_up(units, parts);

  const auto channels_of = [&](std::int64_t part) {
    const interval own = piece_of(units, length, part);
    return by_groups ? channel_range{own, all_blocks} : channel_range{{0, 1}, own};
  };
  given.budget -= length * unit_bytes + weight_packer<T>::offset_count(layout) * offset_bytes;
  if (!fits_budget(given, channels_of(0)) || (parts > 1 && !fits_budget(given, channels_of(parts - 1)))) return false;

  workspace memory(device, length * unit_bytes);
  auto* packed = reinterpret_cast<sum*>(memory.data());
  const weight_packer<T> packer(layout, given.axes, w);
  for (std::int64_t part = 0; part < parts; ++part) {
    packer.pack(device, channels_of(part), packed);
    run_channels(device, given, channels_of(part), packed);
  }
  return true;
}

/// Along an axis with a single input the stride makes no difference, and with one that spans the kernel no tap reads
/// padding. Changes such strides if that saves more than packing the weights for them costs.
inline bool widen_free_strides(conv_problem& problem, bool is_packed) {
  if (!problem.transposed) return false;
  conv_problem widened = problem;
  std::int64_t positions = problem.batch;
  std::int64_t taps_per_phase = 1;
  for (conv_axis& axis : widened.axes) {
    positions *= axis.in;
    if (axis.in != 1 || axis.stride >= axis.dilated_kernel()) continue;
    taps_per_phase *= divide_up(axis.kernel, axis.stride);
    axis.stride = axis.dilated_kernel();
  }
  if (taps_per_phase == 1 || (is_packed && positions < cpu_tuning::products_to_pack_weight / (taps_per_phase - 1))) {
    return false;
  }
  problem = widened;
  return true;
}

/// The bytes of a block, if the layer is depthwise and its lanes should run along its channels, and otherwise 0. Where
/// the channels are outermost each is a stream of its own in memory, so a block has few.
inline std::int64_t depthwise_block_bytes(const conv_problem& problem, const operand& output, std::int64_t lanes) {
  if (!is_depthwise(problem) || 2 * problem.groups < lanes) return 0;
  if (has_channels_innermost(output.strides)) return cpu_tuning::depthwise_block_bytes;
  const bool short_rows = lesser(problem.axes[0].in, problem.axes[0].out) < 2 * lanes;
  return short_rows || problem.groups >= 2 * lanes ? line_bytes : 0;
}

/// Says whether its scratch fits the budget, and otherwise does nothing.
template <class T>
bool run_within(const cpu& device, conv_problem problem, const input_tensor& x, conv_weights<T> w,
                const erased_epilogue& epilogue, std::int64_t budget) {
  using sum = compute_t<T>;
  if (widen_free_strides(problem, w.packed != nullptr)) w.packed = nullptr;
  const std::int64_t lanes = simd::vector_bytes() / int{sizeof(sum)};
  const stepped_axes axes = axes_of(problem);
  constexpr std::int64_t pass_bytes = sizeof(pass);
  if (axes[0].live_phases() * axes[1].live_phases() * axes[2].live_phases() > budget / 4 / pass_bytes) return false;
  weight_layout<sum> layout(problem, axes, depthwise_block_bytes(problem, epilogue.operands[0], lanes));
  const std::int64_t room_for_weights = budget / 2;
  if (w.packed == nullptr) layout.fit_block_in(room_for_weights);
  budget -= layout.depth() * offset_bytes + static_cast<std::int64_t>(layout.passes.capacity()) * pass_bytes;
  const convolution<sum> given{axes, layout, x, epilogue, threads_for_products(device, problem), budget};
  if (w.packed == nullptr) return pack_and_run(device, given, w, room_for_weights);
  const channel_range all{{0, layout.groups}, {0, layout.blocks()}};
  if (!fits_budget(given, all)) return false;
  run_channels(device, given, all, reinterpret_cast<const sum*>(first_line(w.packed)));
  return true;
}

/// Adds up the chunks of the weights in a buffer of sums, for one box of the results at a time.
template <class T>
struct chunked_convolution {
  using sum = compute_t<T>;
  static constexpr std::int64_t size = sizeof(sum);

  const cpu& device;
  const conv_problem& whole;
  const conv_tensor<T>& x;
  const conv_weights<T>& w;
  const erased_epilogue& epilogue;
  std::int64_t budget;

  void run() const {
    const chunk all(whole);
    const std::int64_t capacity = lesser(all.result_count(), budget / 4 / size);
    workspace memory(device, capacity * size);
    finish(all, reinterpret_cast<sum*>(memory.data()), capacity);
  }

 private:
  void finish(chunk own, sum* buffer, std::int64_t capacity) const {
    if (own.result_count() > capacity) {
      const chunk second = own.halve_results();
      finish(own, buffer, capacity);
      return finish(second, buffer, capacity);
    }
    const interval channels = own.output_channels(whole);
    const bool channels_innermost = has_channels_innermost(epilogue.operands[0].strides);
    const auto sums = sums_view<sum>::dense(buffer, own.positions, channels.size(), channels_innermost);
    clear_sums(buffer, own.positions, channels.size());
    add(own, sums, channels.begin, budget - capacity * size);
    epilogue.run(sums, own.positions, channels);
  }

  /// A single weight always fits.
  void add(chunk own, const sums_view<sum>& sums, std::int64_t first_channel, std::int64_t room) const {
    if (!own.trim(whole)) return;
    const conv_problem part = own.part_of(whole);
    conv_weights<T> weights = w;
    weights.data += own.offset_in(w);
    weights.packed = nullptr;

    using adding = program<call<sum, add_op, input<sum>, input<sum>>>;
    const adding code{};
    operand operands[3] = {};
    operands[0] = operands[1] = sums.operand_at(own.positions, part.output_shape());
    const std::int64_t skipped = own.output_channels(whole).begin - first_channel;
    operands[0].data = operands[1].data += skipped * sums.channel_pitch * size;
    const erased_epilogue onto_sums(fused_program<adding, 2>{code, operands});
    if (run_within(device, part, input_tensor(own.input_in(whole, x)), weights, onto_sums, room)) return;

    const chunk second = own.halve_weights();
    add(own, sums, first_channel, room);
    add(second, sums, first_channel, room);
  }
};

/// The form of `w` that `run` reads fastest. Only what `plan_kernel` sets may be looked at. Null for a depthwise layer,
/// whose few weights take their form from the output's strides.
template <class T>
storage_ptr<cpu> pack(const cpu& device, const conv_problem& problem, const conv_weights<T>& w) {
  using sum = compute_t<T>;
  if (is_depthwise(problem)) return nullptr;
  const stepped_axes axes = axes_of(problem);
  const weight_layout<sum> layout(problem, axes);
  const channel_range all{{0, layout.groups}, {0, layout.blocks()}};
  const std::int64_t bytes = layout.groups * layout.size_of(all.blocks) * std::int64_t{sizeof(sum)};
  auto packed = allocate(device, static_cast<std::size_t>(bytes + line_bytes));
  weight_packer<T>(layout, axes, w).pack(device, all, reinterpret_cast<sum*>(first_line(packed->data())));
  return packed;
}

template <class T>
storage_ptr<cpu> kept_form(const cpu& device, const conv_problem& problem, const conv_weights<T>& w,
                           weight_forms<cpu>& forms, const form_key& key) {
  return forms.get(key, [&](bool& /*is_kept*/) { return pack(device, problem, w); });
}

/// Says whether it ran, which it may decline if the input has an activation. `key` is that of its direct form.
template <class T>
bool run_region(const conv_job<T, cpu>& job, const conv_problem& problem, conv_weights<T> w, const form_key& key,
                const input_tensor& x, const erased_epilogue& epilogue) {
  const std::int64_t budget = workspace_budget(job.problem, sizeof(T));
  const winograd::request<compute_t<T>> request{problem, axes_of(problem), x,     winograd::plain_weights(w), job.forms,
                                                key,     epilogue,         budget};
  if (winograd::run_if_faster(job.op, job.device, request)) return true;

  const auto packed = job.forms != nullptr ? kept_form(job.device, problem, w, *job.forms, key) : nullptr;
  if (packed) w.packed = packed->data();
  if (run_within(job.device, problem, x, w, epilogue, budget)) return true;
  if (x.activation != nullptr) return false;
  chunked_convolution<T>{job.device, problem, job.x, w, epilogue, budget}.run();
  return true;
}

template <class T>
bool run_on(const conv_job<T, cpu>& job, const input_tensor& x, const erased_epilogue& epilogue) {
  conv_problem whole = job.problem;
  whole.fast = whole.fast && std::same_as<T, float>;
  const regions cut(whole);
  if (cut.is_whole()) return run_region(job, whole, job.w, {whole.transposed ? 1 : 0}, x, epilogue);
  if (x.activation != nullptr) return false;
  cut.for_each([&](const chunk& own) {
    operand operands[max_operands];
    erased_epilogue of_region = epilogue;
    of_region.operands = operands;
    for (int k = 0; k < epilogue.operand_count; ++k) {
      operands[k] = epilogue.operands[k];
      if (!epilogue.is_sum(k)) cut_to(operands[k], own.positions, own.output_channels(whole));
    }
    conv_weights<T> w = job.w;
    w.data += own.offset_in(w);
    run_region(job, own.part_of(whole), w, cut.key_of(own), x, of_region);
  });
  return true;
}

/// Only the cheapest activations repay being applied to each patch, since patches overlap.
template <class T>
bool run(const conv_job<T, cpu>& job, const erased_epilogue& epilogue) {
  if constexpr (std::same_as<T, float>) {
    if (const chain_op op = job.on_input.op; op != chain_op::none) {
      if (is_depthwise(job.problem) || (op != chain_op::relu && op != chain_op::leaky_relu)) return false;
      const program<call<float, relu_op, input<float>>> relu{};
      const program<call<float, leaky_relu_op, input<float>, constant<float>>> leaky{
          {{make_call<float>(leaky_relu_op{}, input<float>{}, constant<float>{job.on_input.numbers[0]})}}};
      const compiled_program math = op == chain_op::relu ? compile(relu) : compile(leaky);
      return run_on(job, input_tensor(job.x, &math), epilogue);
    }
  }
  return run_on(job, input_tensor(job.x), epilogue);
}

}  // namespace host::conv

/// Has `forms` keep the form of `w`, which is not empty, that this problem needs.
template <class T>
storage_ptr<cpu> pack_conv_weights(const char* /*op*/, const cpu& device, const conv_problem& problem,
                                   const conv_weights<T>& w, weight_forms<cpu>& forms) {
  return host::conv::kept_form(device, problem, w, forms, {problem.transposed ? 1 : 0});
}

/// Nothing is empty, and the epilogue's outputs overlap neither `x` nor `w`.
template <class T, class Epilogue>
bool run_conv(const conv_job<T, cpu>& job, const Epilogue& epilogue) {
  return host::conv::run(job, host::conv::erased_epilogue(epilogue));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
