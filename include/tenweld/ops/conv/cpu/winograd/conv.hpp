// Runs a convolution by Winograd's transforms, where those take less time than direct sums.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "tenweld/gemm/planning.hpp"
#include "tenweld/ops/conv/cpu/winograd/worker.hpp"
#include "tenweld/ops/conv/weight_forms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd {

/// Names a candidate.
struct choice {
  int tile;  ///< 2, 4 or 6
  bool skips_crop = false;
};

/// A convolution whose sums are S.
template <class S>
struct request {
  const conv_problem& problem;
  stepped_axes axes;
  const input_tensor& x;
  plain_weights w;
  weight_forms<cpu>* forms;  ///< null for plain weights
  form_key key;              ///< of the direct form
  const erased_epilogue& epilogue;
  std::int64_t budget;
};

/// Whether the transforms can be built, with tables and patches of a modest size.
inline bool has_transforms(const stepped_axes& axes) {
  constexpr std::int64_t most_taps = 128;
  constexpr std::int64_t most_span = 1024;
  bool has_run_of_taps = false;
  for (const stepped_axis& axis : axes.values) {
    const std::int64_t stride = axis.in_stride * axis.out_stride;
    if (axis.live_phases() < axis.out_stride || axis.kernel > most_taps || stride > most_taps ||
        axis.kernel * axis.dilation > most_span) {
      return false;
    }
    has_run_of_taps = has_run_of_taps || axis.kernel > stride / std::gcd(stride, axis.dilation);
  }
  return has_run_of_taps;
}

/// One form of a layer, and how it runs on one thread.
template <class S>
class candidate {
 public:
  [[gnu::cold]] candidate(const request<S>& given, const choice& own)
      : given_(given),
        form_(given.problem, given.axes, own.tile, own.skips_crop),
        layer_{given.axes, form_, has_channels_innermost(given.x.strides),
               has_channels_innermost(given.epilogue.operands[0].strides)},
        budget_(given.budget) {
    if (form_.tiled_axes == 0 || form_.slice_channels == 0) return;
    const std::int64_t block_bytes = form_.block_size() * std::int64_t{sizeof(S)};
    blocks_together_ = form_.groups * form_.blocks();
    if (given.forms == nullptr) {
      if (block_bytes > budget_ / 2) return;
      blocks_together_ = evened(form_.blocks(), budget_ / 2 / block_bytes);
      budget_ -= blocks_together_ * block_bytes;
    }
    if (weight_transformer<S>(form_, given.axes, given.w).scratch_bytes() > budget_) return;
    alone_.emplace(schedule<S>::best(layer_, 1, budget_));
    if (alone_->threads_within(budget_, 1) == 0) alone_.reset();
  }
  candidate(const candidate&) = delete;
  candidate& operator=(const candidate&) = delete;
  ~candidate() = default;

  [[nodiscard]] bool fits() const { return alone_.has_value(); }

  /// On one thread, so that their number changes no choice. It must fit.
  [[nodiscard]] double cycles() const {
    schedule<S> plan = alone_.value();  // NOLINT(bugprone-unchecked-optional-access)
    if (given_.forms != nullptr) return plan.cycles(1);
    plan.blocks_per_task = blocks_together_;
    return plan.cycles(1) +
           static_cast<double>(form_.bytes()) / simd::vector_bytes() * cpu_tuning::winograd_cycles::packed_register;
  }

  /// It must fit.
  [[nodiscard]] schedule<S> schedule_for(int threads) const {
    return threads == 1 ? alone_.value()  // NOLINT(bugprone-unchecked-optional-access)
                        : schedule<S>::best(layer_, threads, budget_);
  }

  [[nodiscard, gnu::cold]] std::string describe() const {
    const schedule<S> plan = schedule_for(1);
    return "winograd tile=" + std::to_string(form_.tile) +
           " tiles_per_task=" + std::to_string(product(plan.largest.tiles)) +
           " scratch_per_thread=" + std::to_string(plan.buffers.bytes());
  }

  void run(const cpu& device) const {
    const int threads = threads_for_products(device, given_.problem);
    const schedule<S> plan = schedule_for(threads);
    const weight_transformer<S> transformer(form_, given_.axes, given_.w);
    if (given_.forms != nullptr) {
      form_key key = given_.key;
      for (const axis_transform& axis : form_.axes) key[1] = key[1] * (largest_tile + 1) + axis.tile;
      const auto packed = given_.forms->get(key, [&](bool& /*is_kept*/) {
        auto memory = allocate(given_.forms->device(), static_cast<std::size_t>(form_.bytes() + line_bytes));
        transformer.pack(device, {0, blocks_together_}, reinterpret_cast<S*>(first_line(memory->data())), budget_);
        return memory;
      });
      return run_blocks(device, plan, threads, {{0, form_.groups}, {0, form_.blocks()}},
                        reinterpret_cast<const S*>(first_line(packed->data())));
    }
    workspace memory(device, blocks_together_ * form_.block_size() * std::int64_t{sizeof(S)});
    auto* const packed = reinterpret_cast<S*>(memory.data());
    for (std::int64_t group = 0; group < form_.groups; ++group) {
      for (std::int64_t part = 0; part * blocks_together_ < form_.blocks(); ++part) {
        const interval blocks = piece_of(form_.blocks(), blocks_together_, part);
        const std::int64_t before = group * form_.blocks();
        transformer.pack(device, {before + blocks.begin, before + blocks.end}, packed, budget_);
        run_blocks(device, plan, threads, {{group, group + 1}, blocks}, packed);
      }
    }
  }

 private:
  /// `packed` has the weights of `range`.
  void run_blocks(const cpu& device, const schedule<S>& plan, int threads, const channel_range& range,
                  const S* packed) const {
    share_tasks(device, threads, plan.task_count(range), plan.buffers.bytes(), budget_,
                [&](std::byte* scratch, std::int64_t begin, std::int64_t end) {
                  worker<S> own(plan, given_.x, given_.w, given_.epilogue, scratch);
                  task next = plan.task_at(begin, range);
                  for (std::int64_t index = begin + 1; index <= end; ++index) {
                    const task current = std::exchange(next, plan.task_at(index, range));
                    const std::int64_t block = (current.group - range.groups.begin) * range.blocks.size() +
                                               current.blocks.begin - range.blocks.begin;
                    own.run(current, packed + block * form_.block_size(), index < end ? &next : nullptr);
                  }
                });
  }

  const request<S>& given_;
  form<S> form_;
  layer<S> layer_;
  std::int64_t budget_;               // what the weights leave
  std::int64_t blocks_together_ = 0;  // that are packed
  std::optional<schedule<S>> alone_;
};

template <class S>
double direct_cycles(const request<S>& given) {
  namespace rates = cpu_tuning::winograd_cycles;
  const conv_problem& problem = given.problem;
  const double lanes = simd::vector_bytes() / double{sizeof(S)};
  const std::int64_t weight_bytes = problem.weight_count() * std::int64_t{sizeof(S)};
  const double streaming = static_cast<double>(weight_bytes) * cycles_to_stream(weight_bytes);
  const auto weights = static_cast<double>(problem.weight_count());
  const auto moved = static_cast<double>(problem.element_total()) - weights;
  return greater(problem.products() * rates::direct_product / lanes, streaming) + moved * rates::copy / lanes +
         (given.forms != nullptr ? 0 : weights * rates::packed_register / lanes);
}

/// Whether some weight of a tap is of an ordinary size. It mostly reads only the first few.
template <class S>
bool has_weight(const request<S>& given, const per_position_axis<tap_run>& tap) {
  const conv_problem& problem = given.problem;
  for (std::int64_t row = 0; row < problem.groups * problem.in_channels; ++row) {
    for (std::int64_t first = 0; first < problem.out_channels; first += form<S>::line) {
      S some[form<S>::line];
      const std::int64_t in = row % problem.in_channels;
      given.w.copy_to(some, form<S>::line, row / problem.in_channels, interval{in, in + 1},
                      interval{first, lesser(first + form<S>::line, problem.out_channels)}, tap);
      for (const S weight : some) {
        if (magnitude(weight) >= static_cast<S>(0x1p-100)) return true;
      }
    }
  }
  return false;
}

/// A tile adds inputs before it multiplies, so one that a mask or the padding should leave out would cancel only up to
/// rounding. Halving would also cost subnormal weights their last bit.
template <class S>
[[gnu::cold]] bool tiles_are_exact(const request<S>& given) {
  const auto& [wide, high, deep] = given.problem.axes;
  bool suits = true;
  for (const conv_axis& axis : given.problem.axes) suits = suits && (axis.kernel == 1 || axis.in >= 4);
  for_each_index(counts{{wide.kernel, high.kernel, deep.kernel, 1}}, [&](const counts& at) {
    per_position_axis<tap_run> tap{};
    for (int i = 0; i < spatial_axes; ++i) tap[i] = {at[i], 1, 1};
    suits = suits && has_weight(given, tap);
  });
  return suits;
}

/// Null for direct sums.
template <class S>
using plan = std::unique_ptr<const candidate<S>>;

template <class S>
std::string describe(const plan<S>& chosen) {
  return chosen ? chosen->describe() : "direct";
}

template <class S>
std::optional<plan<S>> plan_for(const request<S>& given, const cpu& /*device*/, const choice& wanted) {
  if (!has_transforms(given.axes)) return std::nullopt;
  plan<S> own = std::make_unique<const candidate<S>>(given, wanted);
  return own->fits() ? std::optional(std::move(own)) : std::nullopt;
}

template <class S>
plan<S> plan_for(const request<S>& given, const cpu& device) {
  const conv_problem& problem = given.problem;
  if (problem.products() < cpu_tuning::fewest_winograd_products || problem.in_channels < form<S>::line ||
      problem.out_channels * std::int64_t{sizeof(S)} < simd::vector_bytes()) {
    return nullptr;
  }
  bool is_cropped = false;
  for (const stepped_axis& axis : given.axes.values) is_cropped = is_cropped || axis.crop % axis.out_stride != 0;

  plan<S> best;
  double least = direct_cycles(given) / cpu_tuning::winograd_cycles::least_gain;
  for (int tile = 2; tile <= (problem.fast ? largest_tile : 2); tile += 2) {
    for (int skips_crop = 0; skips_crop <= (is_cropped ? 1 : 0); ++skips_crop) {
      std::optional<plan<S>> own = plan_for(given, device, {tile, skips_crop != 0});
      if (!own || (*own)->cycles() >= least) continue;
      best = std::move(*own);
      least = best->cycles();
    }
  }
  if (best && !problem.fast && !tiles_are_exact(given)) return nullptr;
  return best;
}

/// Says whether it ran.
template <class S>
[[gnu::noinline]] bool run_if_faster(const char* op, const cpu& device, const request<S>& given) {
  const plan<S> chosen = planned<choice>(op, given, device);
  if (chosen) chosen->run(device);
  return chosen != nullptr;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv::winograd
