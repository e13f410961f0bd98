// Fused reductions on the CPU. A thread runs every stage on a *tile* of whole lines, which stays in its cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/ops/elementwise/cpu/elementwise.hpp"
#include "tenweld/ops/reduce/cpu/reduce.hpp"
#include "tenweld/ops/reduce/cpu/stage_kernel.hpp"
#include "tenweld/ops/reduce/stages.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// The steps of the smallest tile worth taking. Where other lines lie between a line's elements, it has several.
inline std::int64_t least_tile_steps(const stage_table& work) {
  const lines& shape = work.shape;
  const operand& guide = largest_input(work.nest);
  const bool interleaved =
      shape.count > 1 && magnitude(guide.strides[shape.axes]) < magnitude(guide.strides[shape.axes - 1]);
  const std::int64_t run = shape.across ? 1 : work.nest.extents[0];
  return shape.length * (interleaved ? lesser(divide_up(cpu_tuning::fused_run_steps, run), shape.count) : 1);
}

/// A stage with its types erased.
struct compiled_stage {
  using row_function = void(const void*, const plane*, std::int64_t, std::int64_t, const far_memory*);

  compiled_program values;  ///< for any layout
  void (*reduce)(const loop& nest, const lines& shape, const compiled_program& values, void* totals);
  row_function* on_rows;  ///< null if it gathers
  const slot_source* sources;
};

template <class Stage>
compiled_stage compile_stage(const stage_table& work) {
  using Reducer = typename Stage::reducer;
  using Code = typename Stage::code;
  compiled_stage compiled{compile(work.code_of<Stage>()), nullptr, nullptr, Stage::sources};
  if constexpr (!std::is_void_v<Reducer>) {
    compiled.reduce = [](const loop& nest, const lines& shape, const compiled_program& values, void* totals) {
      reduction<Reducer>(nest, shape, values).run(cpu{1}, static_cast<typename Reducer::result*>(totals));
    };
  }
  if constexpr (!gathers(typename Code::inputs{})) {
    compiled.on_rows = simd::dispatch<stage_kernel<Reducer, Code, Stage::total_slots>>();
  }
  return compiled;
}

/// The last stage, in a form that recalls the values of the stage before it.
struct recalling_stage {
  compiled_stage::row_function* on_rows = nullptr;
  const void* code = nullptr;
};

class tiled_stages {
 public:
  tiled_stages(const stage_table& work, const compiled_stage* stages, int count, const recalling_stage& recalling)
      : work_(work), stages_(stages), last_(count - 1), recalling_(recalling), tiles_(work.nest) {
    const std::int64_t most = greater(cpu_tuning::fused_tile_steps, least_tile_steps(work));
    for (; cut_ + 1 < tiles_.rank && (cut_ < work.shape.axes || steps_ * tiles_.extents[cut_] <= most); ++cut_) {
      steps_ *= std::exchange(tiles_.extents[cut_], 1);
    }
    stretch_ = cut_ < work.shape.axes ? tiles_.extents[cut_] : lesser(most / steps_, tiles_.extents[cut_]);
    steps_ *= stretch_;
    tiles_.extents[cut_] = divide_up(tiles_.extents[cut_], stretch_);
    totals_bytes_ = divide_up(steps_ / work.shape.length * 8, pack_bytes) * pack_bytes;
  }

  void run(const cpu& device) const {
    std::int64_t picoseconds = 0;
    for (int k = 0; k <= last_; ++k) picoseconds += work_.runs(k) ? stages_[k].values.picoseconds : 0;
    const std::int64_t kept_bytes = recalling_.on_rows != nullptr ? steps_ * kept_size() : 0;
    const bool streams = !work_.writes_once && streaming_pays(work_.nest.size(), work_.operands[0].element_size);
    parallel_for(device, tiles_.size(), steps_ * picoseconds, 1, [&](std::int64_t begin, std::int64_t end) {
      const auto scratch = allocate(device, static_cast<std::size_t>(last_ * totals_bytes_ + kept_bytes));
      far_memory hints(streams);
      for (std::int64_t tile = begin; tile < end; ++tile)
        run_tile(tile, static_cast<std::byte*>(scratch->data()), hints);
    });
  }

 private:
  [[nodiscard]] std::int64_t kept_size() const { return stages_[last_ - 1].values.sizes[0]; }

  void run_tile(std::int64_t tile, std::byte* scratch, far_memory& hints) const {
    position at(tiles_, tile);
    at.index[cut_] *= stretch_;
    loop box = work_.nest;
    box.rank = cut_ + 1;
    box.extents[cut_] = lesser(stretch_, box.extents[cut_] - at.index[cut_]);
    for (int axis = box.rank; axis < max_rank; ++axis) box.extents[axis] = 1;
    const auto operand_for = [&](slot_source source) {
      if (source.is_total) return totals_of(work_.stages[source.index].same_as, box, scratch);
      operand x = work_.operands[source.index];
      x.data = at.plane_of(x, work_.nest).data;
      for (int axis = box.rank; axis < max_rank; ++axis) x.strides[axis] = 0;
      return x;
    };

    operand kept{nullptr, 1, {}, {}};
    for (int k = 0; k <= last_; ++k) {
      if (!work_.runs(k)) continue;
      const compiled_program& values = stages_[k].values;
      operand table[max_operands + 1];
      loop nest = box;
      nest.operands = table;
      nest.operand_count = values.operand_count;
      nest.output_count = values.output_count;
      for (int i = 0; i < nest.output_count; ++i) table[i] = operand_for({k != last_, k != last_ ? k : i});
      for (int i = nest.output_count; i < nest.operand_count; ++i) {
        table[i] = operand_for(stages_[k].sources[i - nest.output_count]);
      }
      if (k == last_ - 1 && recalling_.on_rows != nullptr) {
        kept = dense_operand(scratch + last_ * totals_bytes_, kept_size(), box);
      }
      table[nest.operand_count] = kept;
      // The stage that computes most has the time to fetch the next tile.
      const bool fetches =
          k == (kept.data != nullptr ? last_ - 1 : last_) && steps_ <= cpu_tuning::most_prefetched_steps;
      for (int i = 0; i <= nest.operand_count; ++i) {
        hints.ahead[i] = fetches ? stretch_ * table[i].strides[cut_] : k == 0 ? cpu_tuning::prefetch_bytes : 0;
      }
      if (fetches && k != last_) {
        // As it walks the values that it keeps, it also fetches where they will be written.
        const operand out = operand_for({false, 0});
        const bool alike = !hints.may_stream && out.element_size == kept.element_size && is_dense(out, box);
        hints.ahead[nest.operand_count] =
            alike ? reinterpret_cast<std::intptr_t>(out.data) - reinterpret_cast<std::intptr_t>(kept.data) : 0;
      }
      if (k == last_) return write(nest, hints);
      if (!reduce(stages_[k], nest, hints)) kept = {nullptr, 1, {}, {}};
    }
  }

  [[nodiscard]] operand totals_of(int stage, const loop& box, std::byte* scratch) const {
    operand totals{scratch + stage * totals_bytes_, stages_[stage].values.sizes[0], {}, {}};
    std::int64_t stride = totals.element_size;
    for (int axis = work_.shape.axes; axis < box.rank; stride *= box.extents[axis++]) totals.strides[axis] = stride;
    return totals;
  }

  /// Says whether it ran on rows, and so kept its values.
  bool reduce(const compiled_stage& own, loop& nest, far_memory& hints) const {
    const std::int64_t length = work_.shape.length;
    const lines shape{length, nest.size() / length, work_.shape.axes, work_.shape.across && nest.size() > length};
    if (!shape.across) merge_with_kept(nest);
    if (!shape.across && nest.extents[0] == length && suits_rows(own, nest)) {
      run_on_rows(own.on_rows, own.values.program, nest, hints);
      return true;
    }
    void* const totals = std::exchange(nest.operands[0], {nullptr, own.values.sizes[0], {}, {}}).data;
    line_walk walk(nest, shape);
    walk.nest.operands[0] = dense_operand(nullptr, own.values.sizes[0], walk.nest);
    own.reduce(walk.nest, shape, own.values, totals);
    return false;
  }

  void write(loop& nest, far_memory& hints) const {
    const compiled_stage& own = stages_[last_];
    for (int axis = 0; work_.writes_once && axis < work_.shape.axes; ++axis) nest.extents[axis] = 1;
    merge_with_kept(nest);
    if (!suits_rows(own, nest)) {
      follow_memory_order(nest, nest.operands[0]);
      merge_axes(nest);
      return run_loop(cpu{1}, nest, own.values);
    }
    const operand& out = nest.operands[0];
    const std::int64_t starts = reinterpret_cast<std::intptr_t>(out.data) | nest.extents[0] * out.element_size;
    hints.streams = hints.may_stream && is_dense(out, nest) && starts % (own.values.lanes * out.element_size) == 0;
    const bool recalls = nest.operands[nest.operand_count].data != nullptr;
    run_on_rows(recalls ? recalling_.on_rows : own.on_rows, recalls ? recalling_.code : own.values.program, nest,
                hints);
  }

  static void merge_with_kept(loop& nest) {
    ++nest.operand_count;
    merge_axes(nest);
    --nest.operand_count;
  }

  static bool suits_rows(const compiled_stage& own, const loop& nest) {
    bool suits = own.on_rows != nullptr && nest.extents[0] >= own.values.lanes;
    for (int k = 0; k < nest.operand_count; ++k) {
      const bool is_input = k >= nest.output_count;
      const bool is_total = is_input ? own.sources[k - nest.output_count].is_total : own.reduce != nullptr;
      const operand& x = nest.operands[k];
      suits = suits && (x.strides[0] == 0 ? is_input || is_total : x.strides[0] == x.element_size && !is_total);
    }
    return suits;
  }

  static void run_on_rows(compiled_stage::row_function* kernel, const void* code, const loop& nest,
                          const far_memory& hints) {
    for_each_block(nest, 0, nest.size(),
                   [&](std::int64_t, const position& at, std::int64_t rows, std::int64_t columns) {
                     plane planes[max_operands + 1];
                     for (int k = 0; k <= nest.operand_count; ++k) planes[k] = at.plane_of(nest.operands[k], nest);
                     kernel(code, planes, rows, columns, &hints);
                   });
  }

  const stage_table& work_;
  const compiled_stage* stages_;
  int last_;
  recalling_stage recalling_;
  loop tiles_;
  int cut_ = 0;  // a tile has all of the axes within this one, and a stretch of it
  std::int64_t stretch_;
  std::int64_t steps_ = 1;
  std::int64_t totals_bytes_;  // of one stage
};

/// The only term of a program; void if it has several.
template <class Program>
struct only_term {
  using type = void;
};
template <class Term>
struct only_term<program<Term>> {
  using type = Term;
};

/// Where the last stage names again what the one before it reduces, as a softmax does, that is computed once.
template <class Before, class Last>
void run_tiles_of(const cpu& device, const stage_table& work, const compiled_stage* stages) {
  using Kept = typename only_term<typename Before::code>::type;
  using Term = typename only_term<typename Last::code>::type;
  if constexpr (Kept::cost >= cpu_tuning::kept_cost && contains<Kept, Term> &&
                !gathers(typename Last::code::inputs{})) {
    const auto is_kept = [&](const Kept& term, int first) {
      bool same = same_function(term, item_at<0>(work.code_of<Before>().terms));
      for (int slot = 0; slot < Kept::inputs::size; ++slot) {
        same = same && work.read_the_same(Before::sources[slot], Last::sources[first + slot]);
      }
      return same;
    };
    const Term& term = item_at<0>(work.code_of<Last>().terms);
    if (work.runs(Before::index) && !work.writes_once && holds_for_each<Kept>(term, 0, is_kept)) {
      const auto shorter = replaced<Kept>(term, [](const Kept& own) { return recalled<Kept>{own}; });
      using code = program<std::remove_const_t<decltype(shorter)>>;
      const code recalling{{{shorter}}};
      const auto on_rows = simd::dispatch<stage_kernel<void, code, Last::total_slots>>();
      return tiled_stages(work, stages, Last::index + 1, {on_rows, &recalling}).run(device);
    }
  }
  tiled_stages(work, stages, Last::index + 1, {}).run(device);
}

}  // namespace host

/// Runs the stages, unless their lines are too long to stay in a cache. `prepare()` comes first.
template <class... Stages, class Prepare>
bool run_stages(const char* /*op*/, const cpu& device, stage_table& work, type_list<Stages...> /*stages*/,
                const Prepare& prepare) {
  if (host::least_tile_steps(work) > cpu_tuning::most_fused_tile_steps) return false;
  prepare();
  const host::compiled_stage stages[] = {host::compile_stage<Stages>(work)...};
  constexpr int last = sizeof...(Stages) - 1;
  host::run_tiles_of<stage_at<last - 1, Stages...>, stage_at<last, Stages...>>(device, work, stages);
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
