// Fused reductions on a GPU, as one kernel. Each thread copies its vecs of a line to shared memory, all at once, and
// runs every stage on that copy. An operand that does not fit is read again by each stage, mostly from L2.
#pragma once

#include "tenweld/backend/gpu/footprint.hpp"
#include "tenweld/ops/reduce/gpu/hoist.hpp"
#include "tenweld/ops/reduce/gpu/line_cursor.hpp"
#include "tenweld/ops/reduce/gpu/staging.hpp"
#include "tenweld/ops/reduce/stages.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

template <class Stage, class Inputs = typename Stage::code::inputs, class Slots = indices_below<Inputs::size>>
struct memory_inputs;

/// What a stage reads from memory.
template <class Stage, class... Inputs, int... Slots>
struct memory_inputs<Stage, type_list<Inputs...>, indices<Slots...>> {
  static constexpr int count = (0 + ... + (Stage::template reads_total<Slots> ? 0 : 1));
  static constexpr int widest = largest(1, (Stage::template reads_total<Slots> ? 0 : int{sizeof(Inputs)})...);
  template <class Moved>
  static constexpr bool has = ((!Stage::template reads_total<Slots> && std::same_as<moved_t<Inputs>, Moved>) || ...);
};

template <class... Ts>
constexpr int widest_of(type_list<Ts...> /*types*/) {
  return largest(1, int{sizeof(Ts)}...);
}

template <bool Across, class... Stages>
struct fused_job {
  using last = typename stage_at<sizeof...(Stages) - 1, Stages...>::code;
  static constexpr int operand_count = program_size<last>.operands;
  /// The steps in a vec. Across lines each has totals of its own, which must fit the registers.
  static constexpr int length =
      16 / largest(Across ? 4 : 2, widest_of(typename last::outputs{}), memory_inputs<Stages>::widest...);

  tuple<typename Stages::code...> codes;
  line_geometry shape;
  divider folds;
  std::int32_t written;         ///< steps of a line
  std::uint32_t scratch_bytes;  ///< of one join; two of these start the shared memory
  std::uint32_t copy_count;
  bool is_regular;  ///< whether all operands are plain, but for inputs that repeat across lines
  std::uint8_t same_as[sizeof...(Stages)];
  staged_copy copies[operand_count];
  line_operand operands[operand_count];
};

/// A stage's total for each line of a thread.
template <class T, int Lines>
struct alignas(largest(4, int{sizeof(T)})) line_totals {
  T of[Lines];
};

template <class Reducer, class T>
TENWELD_DEVICE T join_items(T a, T b) {
  if constexpr (std::same_as<T, float> && std::same_as<typename Reducer::op, maximum_op>) {
    return float_math::max_nan(a, b);
  } else {
    return typename Reducer::op{}(lane<T>(a), lane<T>(b)).value;
  }
}

/// The last stage has no total.
template <class Reducer>
struct total_type {
  using type = typename Reducer::result;
};
template <>
struct total_type<void> {
  using type = char;
};

/// One thread's part in all the stages, for one line or vec of lines.
template <bool Across, class... Stages>
class fused_thread {
  using job_type = fused_job<Across, Stages...>;
  static constexpr int length = job_type::length;
  static constexpr int lines = Across ? length : 1;

 public:
  template <class Stage>
  using totals_of = line_totals<typename total_type<typename Stage::reducer>::type, lines>;

  TENWELD_DEVICE fused_thread(const job_type& job, std::byte* shared, std::uint32_t round, team_joiner& joiner)
      : job_(job), way_(job.shape, shared, round), joiner_(joiner) {}

  TENWELD_DEVICE void start_copies() const {
#pragma unroll 1
    for (std::uint32_t i = 0; i < job_.copy_count; ++i) {
      start_copy(job_.copies[i], type_list<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, address_input>{});
    }
  }

  TENWELD_DEVICE void run() {
    (run_stage<Stages>(typename Stages::code::inputs{}, indices_below<Stages::code::inputs::size>{}), ...);
  }

 private:
  /// One step of a stage's vecs, as a program's Source.
  template <class Stage, class Vecs>
  struct step_of {
    template <class T>
    using value = lane<T>;

    const tuple<totals_of<Stages>...>& totals;
    const Vecs& vecs;
    int i;

    [[nodiscard]] TENWELD_DEVICE step_of at(int step) const { return {totals, vecs, step}; }

    template <int Slot, class T>
    TENWELD_NODISCARD TENWELD_DEVICE auto read() const {
      if constexpr (Stage::template reads_total<Slot>) {
        return lane<T>(item_at<Stage::template source<Slot>>(totals).of[i % lines]);
      } else {
        return from_bits<T>(item_at<Slot>(vecs).get(i));
      }
    }
  };

  template <class... Ts>
  TENWELD_DEVICE void start_copy(staged_copy copy, type_list<Ts...> /*all*/) const {
    (start_copy_of<Ts>(copy), ...);
  }

  template <class T>
  TENWELD_DEVICE void start_copy_of([[maybe_unused]] staged_copy copy) const {
    if constexpr ((memory_inputs<Stages>::template has<T> || ...)) {
      if (copy.size == (std::same_as<T, address_input> ? 0 : sizeof(T)))
        way_.template stage<T>(job_.operands[copy.operand]);
    }
  }

  template <class Stage, int Slot, class T>
  [[nodiscard]] TENWELD_DEVICE std::byte* source_of() const {
    if constexpr (Stage::template reads_total<Slot>) {
      return nullptr;
    } else {
      return way_.template source<T>(job_.operands[Stage::template source<Slot>]);
    }
  }

  /// The vec at `next`, which it advances. All that a reduction reads is plain.
  template <class Stage, bool Regular, int Slot, class T>
  TENWELD_NODISCARD TENWELD_DEVICE auto fetch([[maybe_unused]] std::byte*& next,
                                              [[maybe_unused]] std::int32_t index) const {
    if constexpr (Stage::template reads_total<Slot>) {
      return type_list<>{};
    } else {
      const line_operand& x = job_.operands[Stage::template source<Slot>];
      std::byte* const address = next;
      next += x.advance;
      if (std::is_void_v<typename Stage::reducer> && (Across || !Regular) && !x.is_plain()) {
        return Regular ? way_.template repeated<T>(x, address, index)
                       : way_.template gather<T>(x, address, index, job_.written);
      }
      return vec<sizeof(T), length>::read_anywhere(address);
    }
  }

  template <class Stage, class... Inputs, int... Slots>
  TENWELD_DEVICE void run_stage(type_list<Inputs...> /*inputs*/, indices<Slots...> /*all*/) {
    if constexpr (!std::is_void_v<typename Stage::reducer>) {
      if (job_.same_as[Stage::index] != Stage::index) return (take_totals<Stage, Stages>(), ...);
    }
    std::byte* next[] = {source_of<Stage, Slots, Inputs>()..., nullptr};
    const auto next_vecs = [&]<bool Regular>(std::bool_constant<Regular> /*kind*/, std::int32_t index) {
      return tuple<decltype(fetch<Stage, Regular, Slots, Inputs>(next[0], 0))...>{
          {fetch<Stage, Regular, Slots, Inputs>(next[Slots], index)}...};
    };
    if constexpr (std::is_void_v<typename Stage::reducer>) {
      using outputs = typename Stage::code::outputs;
      // The calls for irregular vecs would make the others spill, so several inputs repay a loop without them.
      if constexpr (memory_inputs<Stage>::count > 1) {
        if (job_.is_regular) return write<Stage, true>(next_vecs, outputs{}, indices_below<outputs::size>{});
      }
      write<Stage, false>(next_vecs, outputs{}, indices_below<outputs::size>{});
    } else {
      reduce<Stage>(next_vecs);
    }
  }

  /// Only for a thread that has a vec, so that a caller's functor sees no stray value.
  template <class Stage>
  TENWELD_NODISCARD TENWELD_DEVICE auto code_for_line() const {
    const type_list<> no_vecs;
    return hoist<Stage::total_slots, lines>(item_at<Stage::index>(job_.codes),
                                            step_of<Stage, type_list<>>{totals_, no_vecs, 0},
                                            indices_below<Stage::code::outputs::size>{});
  }

  template <class Stage, class Earlier>
  TENWELD_DEVICE void take_totals() {
    if constexpr (Earlier::index < Stage::index && std::same_as<typename Earlier::code, typename Stage::code> &&
                  std::same_as<typename Earlier::reducer, typename Stage::reducer>) {
      if (job_.same_as[Stage::index] == Earlier::index)
        item_at<Stage::index>(totals_) = item_at<Earlier::index>(totals_);
    }
  }

  template <class Stage, class NextVecs>
  TENWELD_DEVICE void reduce(const NextVecs& next_vecs) {
    using Reducer = typename Stage::reducer;
    using T = typename Reducer::result;
    using totals = totals_of<Stage>;
    const auto join = [](totals a, const totals& b) {
#pragma unroll
      for (int i = 0; i < lines; ++i) a.of[i] = join_items<Reducer>(a.of[i], b.of[i]);
      return a;
    };
    totals own;
#pragma unroll
    for (T& total : own.of) total = static_cast<T>(Reducer::identity());
    if (way_.has_vec(job_.shape.team.length)) fold<Stage>(own, next_vecs);
    own = joiner_(own, join);
    item_at<Stage::index>(totals_) = Across && job_.shape.team.fold > 1 ? join_parts<Reducer>(own) : own;
  }

  /// Gives each line the total of the `fold` neighbours that are parts of one with it.
  template <class Reducer, class T>
  TENWELD_NODISCARD TENWELD_DEVICE auto join_parts(const line_totals<T, lines>& parts) const {
    const team_layout& team = job_.shape.team;
    const std::uint32_t column = threadIdx.x & (team.width - 1);
    line_totals<T, lines> joined;
    std::uint32_t firsts[lines];
#pragma unroll
    for (int i = 0; i < lines; ++i) {
      joined.of[i] = static_cast<T>(Reducer::identity());
      firsts[i] = job_.folds.quotient(column * lines + i) * team.fold;
    }
#pragma unroll 1
    for (std::uint32_t other = 0; other * lines < team.span; ++other) {
      const auto theirs = exchange(parts, column ^ other);
#pragma unroll
      for (int i = 0; i < lines * lines; ++i) {
        T& total = joined.of[i % lines];
        if (other * lines + i / lines - firsts[i % lines] < team.fold)
          total = join_items<Reducer>(total, theirs.of[i / lines]);
      }
    }
    return joined;
  }

  template <class Stage, class NextVecs>
  TENWELD_DEVICE void fold(totals_of<Stage>& own, const NextVecs& next_vecs) const {
    using Reducer = typename Stage::reducer;
    using T = typename Reducer::result;
    // The spare steps of a short vec repeat a real one, which changes no extreme.
    constexpr bool counts_each = !std::is_base_of_v<bounding, typename Reducer::op>;
    const std::int32_t steps = job_.shape.team.length;
    const auto code = code_for_line<Stage>();
    way_.for_each(steps, [&](std::int32_t index) {
      const auto vecs = next_vecs(std::true_type{}, index);
      T items[length];
#pragma unroll
      for (int i = 0; i < length; ++i) {
        items[i] = item_at<0>(code.terms).template evaluate<0>(step_of<Stage, decltype(vecs)>{totals_, vecs, i}).value;
      }
      if (counts_each && __builtin_expect(!way_.is_within(index, steps), 0)) {
#pragma unroll
        for (int i = 1; i < length; ++i) {
          if (i >= way_.steps_of(index, steps)) items[i] = static_cast<T>(Reducer::identity());
        }
        stay_a_branch();
      }
#pragma unroll
      for (int half = length / 2; half >= lines; half /= 2) {
#pragma unroll
        for (int i = 0; i < half; ++i) items[i] = join_items<Reducer>(items[i], items[i + half]);
      }
#pragma unroll
      for (int i = 0; i < lines; ++i) own.of[i] = join_items<Reducer>(own.of[i], items[i]);
    });
  }

  template <class Stage, bool Regular, class NextVecs, class... Outputs, int... Os>
  TENWELD_DEVICE void write(const NextVecs& next_vecs, type_list<Outputs...> /*outputs*/,
                            indices<Os...> /*all*/) const {
    if (!way_.has_vec(job_.written)) return;
    const auto code = code_for_line<Stage>();
    std::byte* next[] = {way_.address(job_.operands[Os])...};
    way_.for_each(job_.written, [&](std::int32_t index) {
      const auto vecs = next_vecs(std::bool_constant<Regular>{}, index);
      tuple<vec<sizeof(Outputs), length>...> results;
#pragma unroll
      for (int i = 0; i < length; ++i) {
        vec_sink<decltype(results)> sink{results, i};
        code.run(step_of<Stage, decltype(vecs)>{totals_, vecs, i}, sink);
      }
      if constexpr (Regular) (item_at<Os>(results).write(next[Os]), ...);
      if constexpr (!Regular) (way_.store(job_.operands[Os], next[Os], index, job_.written, item_at<Os>(results)), ...);
      ((next[Os] += job_.operands[Os].advance), ...);
    });
  }

  const job_type& job_;
  line_cursor<length, Across> way_;
  team_joiner& joiner_;
  tuple<totals_of<Stages>...> totals_{};
};

template <bool Across, class... Stages>
__global__ void __launch_bounds__(most_block_threads)
    fused_kernel(const __grid_constant__ fused_job<Across, Stages...> job) {
  extern __shared__ uint4 fused_memory[];
  auto* const shared = reinterpret_cast<std::byte*>(fused_memory);
  const team_layout& team = job.shape.team;
  team_joiner joiner(team, shared, job.scratch_bytes);
#pragma unroll 1
  for (std::uint32_t round = 0; round < team.rounds; ++round) {
    fused_thread<Across, Stages...>(job, shared, round, joiner).start_copies();
  }
  cp_async_commit();
  joiner.await_others();
  cp_async_wait<0>();
#pragma unroll 1
  for (std::uint32_t round = 0; round < team.rounds; ++round) {
    fused_thread<Across, Stages...>(job, shared, round, joiner).run();
  }
}

template <bool Across, class... Stages, class Prepare>
bool launch_fused(const char* op, const gpu& device, stage_table& work, std::int64_t fold, const Prepare& prepare) {
  using job_type = fused_job<Across, Stages...>;
  constexpr auto kernel = &fused_kernel<Across, Stages...>;
  constexpr int length = job_type::length;
  constexpr int total_bytes = widest_of(type_list<typename total_type<typename Stages::reducer>::type...>{});
  const lines& shape = work.shape;
  line_operand operands[job_type::operand_count];
  staging staged(work, operands);
  for (int k = 0; k < job_type::operand_count; ++k)
    operands[k] = line_operand(work.operands[k], work.nest, shape, length);
  (staged.add_stage(Stages::index, !std::is_void_v<typename Stages::reducer>, Stages::sources,
                    Stages::code::inputs::size),
   ...);
  const team_layout team(op, device, shape, fold, length, length * staged.bytes_per_step(),
                         [&] { return cluster_limit(op, device, reinterpret_cast<const void*>(kernel)); });
  const auto scratch_bytes = team_joiner::barrier_bytes +
                             divide_up(team.exchanged() * largest(4, total_bytes * (Across ? length : 1)), 16U) * 16U;
  staged_copy copies[job_type::operand_count] = {};
  std::uint32_t copy_count = 0;
  const std::int64_t shared_bytes =
      staged.place(team, length, 2 * scratch_bytes, shared_memory_limit(op, device), copies, copy_count);
  if (shared_bytes == 0 || !team.repays(op, device)) return false;
  prepare();

  footprint<gpu> used(op, device);
  const line_walk walk(work.nest, shape);
  job_type job{{{used.bind(work.code_of<Stages>())}...},
               {team, geometry(walk.nest), divider(shape.count > 1 ? work.nest.extents[shape.axes] : 1),
                divider(work.nest.extents[0])},
               divider(fold),
               work.writes_once ? 1 : team.length,
               scratch_bytes,
               copy_count,
               true,
               {static_cast<std::uint8_t>(work.stages[Stages::index].same_as)...},
               {},
               {}};
  for (int k = 0; k < job_type::operand_count; ++k) {
    job.copies[k] = copies[k];
    job.operands[k] = operands[k];
    job.is_regular =
        job.is_regular && (operands[k].is_plain() || (Across && k >= work.nest.output_count && operands[k].repeats()));
    job.operands[k].general = device_operand(walk.nest.operands[k], walk.nest);
  }
  used.reads_inputs(work.nest);
  loop written = work.nest;
  for (int axis = 0; work.writes_once && axis < shape.axes; ++axis) written.extents[axis] = 1;
  used.writes_outputs(written);
  launch(op, device, kernel,
         {team.blocks, static_cast<int>(team.threads), static_cast<std::size_t>(shared_bytes), false,
          static_cast<int>(team.cluster)},
         job);
  return true;
}

/// Where a line is many short pieces, with those of other lines between them, makes each step of a piece a line of its
/// own, to be walked across. Returns how many such lines make up one; 1 if it has changed nothing.
inline std::int64_t split_interleaved(stage_table& work, std::int64_t vec_length) {
  lines& shape = work.shape;
  const std::int64_t fold = work.nest.extents[0];
  const operand& guide = largest_input(work.nest);
  if (shape.across || work.writes_once || shape.axes < 2 || shape.count == 1 ||
      guide.strides[shape.axes] != fold * guide.element_size || least_span(fold, vec_length) > warp_size * vec_length ||
      shape.count * fold % vec_length != 0) {
    return 1;
  }
  for (int axis = 0; axis + 1 < shape.axes; ++axis) swap_axes(work.nest, axis, axis + 1);
  shape = {shape.length / fold, shape.count * fold, shape.axes - 1, true};
  work.merge();
  return fold;
}

}  // namespace gpu_backend

/// Queues the stages as one kernel, unless their lines are too long for that. `prepare()` comes first.
template <class... Stages, class Prepare>
bool run_stages(const char* op, const gpu& device, stage_table& work, type_list<Stages...> /*stages*/,
                const Prepare& prepare) {
  if (work.nest.size() > max_kernel_steps || work.shape.length > gpu_backend::longest_fused_line) return false;
  const std::int64_t fold = gpu_backend::split_interleaved(work, gpu_backend::fused_job<true, Stages...>::length);
  return work.shape.across ? gpu_backend::launch_fused<true, Stages...>(op, device, work, fold, prepare)
                           : gpu_backend::launch_fused<false, Stages...>(op, device, work, fold, prepare);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
