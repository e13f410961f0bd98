// Runs the stages of fused reductions. A thread takes a tile through all of them, while it stays in the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "tenweld/backend/cpu/memory.hpp"
#include "tenweld/ops/elementwise/cpu/elementwise.hpp"
#include "tenweld/ops/reduce/cpu/hoist.hpp"
#include "tenweld/ops/reduce/cpu/stage_operands.hpp"
#include "tenweld/ops/reduce/cpu/tile_plan.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// A program's kernels for contiguous rows. They are null if it gathers.
struct row_kernels {
  stage_signature* along = nullptr;
  stage_signature* across = nullptr;
  const void* code = nullptr;
  const hoist_list* hoists = nullptr;
};

/// A stage with its types erased. The last has no functions of a reducer.
struct compiled_stage {
  compiled_program values;  ///< for any layout
  row_kernels on_rows;
  const slot_source* sources;
  std::int64_t share = 1;  ///< of a tile's time, roughly
  void (*reduce)(const loop& nest, const lines& shape, const compiled_program& values, void* totals) = nullptr;
  void (*clear)(void* totals, std::int64_t columns) = nullptr;
  void (*join)(void* totals, const void* more, std::int64_t columns) = nullptr;
  void (*finish)(void* totals, std::int64_t columns, std::int64_t piece) = nullptr;
};

/// Each stage's loop has one operand past its end: the kept values, which are null if there are none.
class tiled_stages {
 public:
  /// `recalling` is the last stage in a form that recalls the values of the stage before it, if it has one.
  /// That form has no more hoists than the other.
  tiled_stages(const stage_table& work, const tile_plan& tiles, const compiled_stage* stages, int count,
               const row_kernels& recalling)
      : work_(work),
        tiles_(tiles),
        stages_(stages),
        last_(count - 1),
        recalling_(recalling),
        totals_bytes_((divide_up(columns_of(tiles.steps()) * widest_total, pack_bytes) + 1) * pack_bytes),
        streams_(!work.writes_once && !goes_across() &&
                 streaming_pays(work.nest.size(), work.operands[0].element_size)),
        fetched_{&largest_input(work.nest), streams_ ? &largest_input(work.nest) : work.operands} {
    for (int k = 0; k <= last_; ++k) {
      shares_ += work.runs(k) ? stages[k].share : 0;
      if (const hoist_list* own = stages[k].on_rows.hoists) most_hoists_ = greater(most_hoists_, own->count);
    }
  }

  void run(const cpu& device) const {
    std::int64_t picoseconds = 0;
    for (int k = 0; k <= last_; ++k) picoseconds += work_.runs(k) ? stages_[k].values.picoseconds : 0;
    const std::int64_t kept_bytes = recalling_.code != nullptr ? tiles_.steps() * kept_size() : 0;
    parallel_for(device, tiles_.count(), tiles_.steps() * picoseconds, 1, [&](std::int64_t begin, std::int64_t end) {
      const auto scratch = allocate(device, static_cast<std::size_t>(kept_offset() + kept_bytes));
      const far_memory fence(streams_);
      for (std::int64_t i = begin; i < end; ++i) run_tile(i, static_cast<std::byte*>(scratch->data()));
    });
  }

 private:
  static constexpr std::int64_t widest_total = sizeof(double);

  /// Where a thread is in its tile.
  struct progress {
    std::byte* scratch;
    std::int64_t columns;  ///< the totals of each stage
    bool fetches_next_tile;
    std::int64_t next_fetched[2];
    int stage = 0;
  };

  [[nodiscard]] bool goes_across() const { return tiles_.piece() != 0; }
  [[nodiscard]] std::int64_t kept_size() const { return stages_[last_ - 1].values.sizes[0]; }

  /// A thread's scratch memory has each stage's totals, then one stage's hoisted values and partial totals, and then
  /// the kept values.
  [[nodiscard]] std::int64_t kept_offset() const { return (last_ + most_hoists_ + 1) * totals_bytes_; }

  /// How many totals a stage has for so many steps.
  [[nodiscard]] std::int64_t columns_of(std::int64_t steps) const {
    return steps / work_.shape.length * greater<std::int64_t>(tiles_.piece(), 1);
  }

  void run_tile(std::int64_t tile, std::byte* scratch) const {
    const position at = tiles_.start_of(tile);
    const loop box = tiles_.box_at(at);
    const auto operand_for = [&](slot_source source) {
      if (source.is_total) return totals_of(work_.stages[source.index].same_as, box, scratch);
      operand x = work_.operands[source.index];
      x.data = at.plane_of(x, work_.nest).data;
      for (int axis = box.rank; axis < max_rank; ++axis) x.strides[axis] = 0;
      return x;
    };
    // Asking for an untouched page past the end is very slow.
    const bool fetches = tile + 1 < tiles_.count() && tiles_.steps() <= cpu_tuning::most_prefetched_steps;
    const auto in_next_tile = [&](const operand* x) {
      return place_of(at.plane_of(*x, work_.nest).data) + (fetches ? tiles_.distance_to_next(*x) : 0);
    };

    progress now{scratch, columns_of(box.size()), fetches, {in_next_tile(fetched_[0]), in_next_tile(fetched_[1])}};
    operand kept{nullptr, 1, {}, {}};
    for (int k = 0; k <= last_; ++k) {
      if (!work_.runs(k)) continue;
      now.stage = k;
      const compiled_program& values = stages_[k].values;
      operand table[max_operands + 1];
      loop nest = box;
      nest.operands = table;
      nest.operand_count = values.operand_count;
      nest.output_count = values.output_count;
      for (int i = 0; i < nest.output_count; ++i) {
        table[i] = operand_for(k == last_ ? slot_source{false, i} : slot_source{true, k});
      }
      for (int i = nest.output_count; i < nest.operand_count; ++i) {
        table[i] = operand_for(stages_[k].sources[i - nest.output_count]);
      }
      if (k == last_ - 1 && recalling_.code != nullptr) kept = kept_in(scratch + kept_offset(), box);
      table[nest.operand_count] = kept;
      if (k == last_) return write(nest, now);
      if (!reduce(nest, now)) kept = {nullptr, 1, {}, {}};
      stages_[k].finish(scratch + k * totals_bytes_, now.columns, tiles_.piece());
    }
  }

  [[nodiscard]] operand totals_of(int stage, const loop& box, std::byte* scratch) const {
    operand totals{scratch + stage * totals_bytes_, stages_[stage].values.sizes[0], {}, {}};
    std::int64_t stride = totals.element_size;
    if (tiles_.piece() > 1) totals.strides[0] = std::exchange(stride, stride * tiles_.piece());
    for (int axis = work_.shape.axes; axis < box.rank; stride *= box.extents[axis++]) totals.strides[axis] = stride;
    return totals;
  }

  /// Dense in the order in which the kernels walk.
  [[nodiscard]] operand kept_in(std::byte* scratch, const loop& box) const {
    if (!goes_across()) return dense_operand(scratch, kept_size(), box);
    operand kept{scratch, kept_size(), {}, {}};
    std::int64_t stride = kept.element_size;
    const auto walk = [&](int axis) { kept.strides[axis] = std::exchange(stride, stride * box.extents[axis]); };
    if (tiles_.piece() > 1) walk(0);
    walk(work_.shape.axes);
    for (int axis = 0; axis < box.rank; ++axis) {
      if (kept.strides[axis] == 0) walk(axis);
    }
    return kept;
  }

  /// Makes the lines that lie side by side the rows of the loop.
  void turn(loop& nest) const {
    ++nest.operand_count;
    for (int axis = work_.shape.axes; axis > (tiles_.piece() > 1 ? 1 : 0); --axis) swap_axes(nest, axis, axis - 1);
    --nest.operand_count;
  }

  /// Says whether it ran on rows, and so kept its values.
  bool reduce(loop& nest, progress& now) const {
    const compiled_stage& own = stages_[now.stage];
    if (goes_across()) {
      reduce_across(nest, now);
      return true;
    }
    const std::int64_t length = work_.shape.length;
    const lines shape{length, nest.size() / length, work_.shape.axes, work_.shape.across && nest.size() > length};
    if (!shape.across) merge_with_kept(nest);
    if (!shape.across && nest.extents[0] == length && suits_rows(own, nest, false)) {
      run_hoisted(own.on_rows, nest, now);
      run_along(own.on_rows, nest, now, false);
      return true;
    }
    void* const totals = std::exchange(nest.operands[0], {nullptr, own.values.sizes[0], {}, {}}).data;
    line_walk walk(nest, shape);
    walk.nest.operands[0] = dense_operand(nullptr, own.values.sizes[0], walk.nest);
    own.reduce(walk.nest, shape, own.values, totals);
    return false;
  }

  /// Each block of rows after the first is folded by itself, to keep a sum accurate.
  void reduce_across(loop& nest, const progress& now) const {
    const compiled_stage& own = stages_[now.stage];
    turn(nest);
    merge_with_kept(nest);
    run_hoisted(own.on_rows, nest, now);
    std::byte* const totals = nest.operands[0].data;
    std::byte* const partials = now.scratch + kept_offset() - totals_bytes_;
    const std::int64_t block = cpu_tuning::fused_block_packs * now.columns;
    for (std::int64_t begin = 0; begin < nest.size(); begin += block) {
      nest.operands[0].data = begin == 0 ? totals : partials;
      own.clear(nest.operands[0].data, now.columns);
      run_across(own.on_rows, nest, begin, lesser(begin + block, nest.size()), now);
      if (begin != 0) own.join(totals, partials, now.columns);
    }
  }

  void write(loop& nest, progress& now) const {
    const compiled_stage& own = stages_[last_];
    for (int axis = 0; work_.writes_once && axis < work_.shape.axes; ++axis) nest.extents[axis] = 1;
    const bool turns = goes_across() && !work_.writes_once;
    if (turns) turn(nest);
    merge_with_kept(nest);
    if (!suits_rows(own, nest, turns)) {
      follow_memory_order(nest, nest.operands[0]);
      merge_axes(nest);
      return run_loop(cpu{1}, nest, own.values);
    }
    const row_kernels& kernels = nest.end()->data != nullptr ? recalling_ : own.on_rows;
    run_hoisted(kernels, nest, now);
    if (turns) return run_across(kernels, nest, 0, nest.size(), now);
    const operand& out = nest.operands[0];
    const std::int64_t starts = place_of(out.data) | nest.extents[0] * out.element_size;
    run_along(kernels, nest, now,
              streams_ && is_dense(out, nest) && starts % (own.values.lanes * out.element_size) == 0);
  }

  static void merge_with_kept(loop& nest) {
    ++nest.operand_count;
    merge_axes(nest);
    --nest.operand_count;
  }

  static bool suits_rows(const compiled_stage& own, const loop& nest, bool across) {
    bool suits = own.on_rows.code != nullptr && nest.extents[0] >= own.values.lanes;
    for (int k = 0; k < nest.operand_count; ++k) {
      const bool is_input = k >= nest.output_count;
      const bool is_total = is_input ? own.sources[k - nest.output_count].is_total : own.reduce != nullptr;
      const operand& x = nest.operands[k];
      const bool is_row = x.strides[0] == x.element_size || (is_input && x.strides[0] == 0);
      suits = suits && (!is_total ? is_row : across || x.strides[0] == 0);
    }
    return suits;
  }

  /// Each stage fetches its share of the next tile, so that memory is busy all the time.
  void run_along(const row_kernels& kernels, const loop& nest, progress& now, bool streams) const {
    const compiled_stage& own = stages_[now.stage];
    std::int64_t paces[2] = {};  // in bytes for each step, with `point` bits of fraction
    constexpr int point = 12;
    for (int i = 0; i < 2 && now.fetches_next_tile; ++i) {
      const std::int64_t bytes = tiles_.distance_to_next(*fetched_[i]);
      const bool has_few_gaps = bytes > 0 && bytes <= 2 * tiles_.steps() * fetched_[i]->element_size;
      if (has_few_gaps) paces[i] = (bytes * own.share << point) / (tiles_.steps() * shares_);
    }
    run_blocks(kernels.along, kernels.code, nest, 0, nest.size(), streams,
               [&](int i, const position&, std::int64_t rows) {
                 const std::int64_t row_bytes = (paces[i] * nest.extents[0] >> point) + 1;
                 const std::int64_t first = std::exchange(now.next_fetched[i], now.next_fetched[i] + rows * row_bytes);
                 return fetched_plane{first, row_bytes, (paces[i] * own.values.lanes >> point) + 1};
               });
  }

  /// In a large tile, each stage fetches some rows below its own. A small tile is in the cache already, so the stages
  /// fetch the next one: every stage its outputs, and the costliest stage its input.
  void run_across(const row_kernels& kernels, const loop& nest, std::int64_t begin, std::int64_t end,
                  const progress& now) const {
    const operand* const fetched[] = {&largest_input(nest), nest.operands};
    const bool is_small = tiles_.steps() <= cpu_tuning::fused_tile_steps;
    run_blocks(kernels.across, kernels.code, nest, begin, end, false,
               [&](int i, const position& at, std::int64_t /*rows*/) {
                 const plane x = at.plane_of(*fetched[i], nest);
                 const bool goes_on = is_small && now.fetches_next_tile &&
                                      (i == 1 || now.stage == (recalling_.code != nullptr ? last_ - 1 : last_));
                 const std::int64_t rows_below = is_small             ? 0
                                                 : now.stage == last_ ? cpu_tuning::prefetch_rows
                                                                      : cpu_tuning::fused_strip_rows;
                 return fetched_plane{
                     place_of(x.data) + (goes_on ? nest.extents[0] * x.column_stride : rows_below * x.row_stride),
                     x.row_stride, x.column_stride * stages_[now.stage].values.lanes};
               });
  }

  /// `fetched(i, position, rows)` gives a block's hints.
  template <class Fetched>
  static void run_blocks(stage_signature* kernel, const void* code, const loop& nest, std::int64_t begin,
                         std::int64_t end, bool streams, const Fetched& fetched) {
    for_each_block(nest, begin, end, [&](std::int64_t, const position& at, std::int64_t rows, std::int64_t columns) {
      plane planes[max_operands + 1];
      for (int k = 0; k <= nest.operand_count; ++k) planes[k] = at.plane_of(nest.operands[k], nest);
      kernel(code, planes, rows, columns, {{fetched(0, at, rows), fetched(1, at, rows)}, streams});
    });
  }

  /// Points their slots in the loop at the values.
  void run_hoisted(const row_kernels& kernels, loop& nest, const progress& now) const {
    const hoist_list& hoists = *kernels.hoists;
    for (int i = 0; i < hoists.count; ++i) {
      const compiled_program values = compile(hoists.entries[i].values);
      operand* const own = nest.operands + nest.output_count + hoists.entries[i].slot;
      plane planes[max_operands];
      planes[0] = {now.scratch + (last_ + i) * totals_bytes_, 0, values.sizes[0]};
      for (int k = 1; k < values.operand_count; ++k) planes[k] = {own[k - 1].data, 0, values.sizes[k]};
      values.run(values.program, planes, 1, now.columns + (-now.columns & (values.lanes - 1)), nullptr);
      own->data = planes[0].data;
    }
  }

  const stage_table& work_;
  const tile_plan& tiles_;
  const compiled_stage* stages_;
  int last_;
  row_kernels recalling_;
  std::int64_t totals_bytes_;  // of one stage, with a spare pack
  bool streams_;
  const operand* fetched_[2] = {};
  std::int64_t shares_ = 0;
  int most_hoists_ = 0;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
