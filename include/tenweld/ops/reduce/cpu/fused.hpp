// Fused reductions on the CPU: compiles each stage's kernels, and erases their types.
#pragma once

#include <cstdint>
#include <type_traits>

#include "tenweld/ops/reduce/cpu/hoist.hpp"
#include "tenweld/ops/reduce/cpu/reduce.hpp"
#include "tenweld/ops/reduce/cpu/stage_across.hpp"
#include "tenweld/ops/reduce/cpu/stage_along.hpp"
#include "tenweld/ops/reduce/cpu/tiled_stages.hpp"
#include "tenweld/ops/reduce/stages.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// nvcc 12.4 mistakes a member type of a `decltype` for that of another.
template <class Program>
inline constexpr bool has_gathers = gathers(typename Program::inputs{});

template <class Reducer, std::uint64_t Totals, class Program, class All>
row_kernels compile_rows(const hoisted_program<Totals, Program, All>& own) {
  using code = decltype(own.code);
  if constexpr (has_gathers<code>) {
    return {};
  } else {
    // Across lines, the last stage reads rows of totals as it does any other input.
    using across =
        std::conditional_t<std::is_void_v<Reducer>, stage_along<void, code, 0>, stage_across<Reducer, code, Totals>>;
    return {simd::dispatch<stage_along<Reducer, code, Totals>>(), simd::dispatch<across>(), &own.code, &own.hoists};
  }
}

template <class Stage>
using hoisted_stage = hoisted_program<Stage::total_slots, typename Stage::code>;

/// A tile's totals of one stage, before and after it runs.
template <class Reducer>
struct column_totals {
  using T = typename Reducer::result;

  static void clear(void* totals, std::int64_t columns) {
    for_each_lane(columns, [=](std::int64_t i) { static_cast<T*>(totals)[i] = static_cast<T>(Reducer::identity()); });
  }

  static void join(void* totals, const void* more, std::int64_t columns) {
    for_each_lane(columns, [=](std::int64_t i) {
      T& own = static_cast<T*>(totals)[i];
      own = Reducer::finish(Reducer::step(static_cast<typename Reducer::state>(own), static_cast<const T*>(more)[i], i),
                            1);
    });
  }

  /// Gives each of a line's `piece` neighbouring columns the total of them all. Then it fills the last pack with a
  /// total, so that hoisted terms run on whole packs and see no stray value.
  static void finish(void* totals, std::int64_t columns, std::int64_t piece) {
    T* const all = static_cast<T*>(totals);
    for (T* own = all; piece > 1 && own != all + columns; own += piece) {
      typename Reducer::state total = Reducer::identity();
      for (std::int64_t i = 0; i < piece; ++i) total = Reducer::step(total, own[i], i);
      for (std::int64_t i = 0; i < piece; ++i) own[i] = Reducer::finish(total, piece);
    }
    const T first = *all;
    for_each_lane(pack_bytes / sizeof(T), [=](std::int64_t i) { all[columns + i] = first; });
  }
};

/// Borrows both arguments.
template <class Stage>
compiled_stage compile_stage(const stage_table& work, const hoisted_stage<Stage>& for_rows) {
  using Reducer = typename Stage::reducer;
  compiled_stage compiled{compile(work.code_of<Stage>()), compile_rows<Reducer>(for_rows), Stage::sources};
  if constexpr (!std::is_void_v<Reducer>) {
    compiled.reduce = [](const loop& nest, const lines& shape, const compiled_program& values, void* totals) {
      reduction<Reducer>(nest, shape, values).run(cpu{1}, static_cast<typename Reducer::result*>(totals));
    };
    if constexpr (Stage::code::cost >= cpu_tuning::kept_cost) compiled.share = cpu_tuning::costly_stage_share;
    compiled.clear = &column_totals<Reducer>::clear;
    compiled.join = &column_totals<Reducer>::join;
    compiled.finish = &column_totals<Reducer>::finish;
  }
  return compiled;
}

/// Whether `stage_across` serves a stage, or need not. Packs of narrower values would outgrow a tile's rows.
template <class Stage>
inline constexpr bool suits_columns =
    std::is_void_v<typename Stage::reducer> || (!gathers(typename Stage::code::inputs{}) && Stage::code::widest >= 4);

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
void run_tiles_of(const cpu& device, const stage_table& work, const tile_plan& tiles, const compiled_stage* stages) {
  using Kept = typename only_term<typename Before::code>::type;
  using Term = typename only_term<typename Last::code>::type;
  // What reads only totals is hoisted instead.
  constexpr bool reads_memory = Before::total_slots + 1 != std::uint64_t{1} << Kept::inputs::size;
  if constexpr (Kept::cost >= cpu_tuning::kept_cost && reads_memory && contains<Kept, Term> &&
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
      const hoisted_program<Last::total_slots, code> recalling(code{{{shorter}}});
      return tiled_stages(work, tiles, stages, Last::index + 1, compile_rows<void>(recalling)).run(device);
    }
  }
  tiled_stages(work, tiles, stages, Last::index + 1, {}).run(device);
}

template <class... Stages>
void run_tiles(const cpu& device, const stage_table& work, const tile_plan& tiles,
               const hoisted_stage<Stages>&... for_rows) {
  const compiled_stage stages[] = {compile_stage<Stages>(work, for_rows)...};
  constexpr int last = sizeof...(Stages) - 1;
  run_tiles_of<stage_at<last - 1, Stages...>, stage_at<last, Stages...>>(device, work, tiles, stages);
}

}  // namespace host

/// Runs the stages, unless their lines are too long to stay in a cache. `prepare()` comes first.
template <class... Stages, class Prepare>
bool run_stages(const char* /*op*/, const cpu& device, stage_table& work, type_list<Stages...> /*stages*/,
                const Prepare& prepare) {
  constexpr bool may_go_across = (host::suits_columns<Stages> && ...);
  const host::tile_plan tiles(work, may_go_across);
  if (!tiles.fit_in_cache()) return false;
  prepare();
  host::run_tiles<Stages...>(device, work, tiles, host::hoisted_stage<Stages>(work.code_of<Stages>())...);
  return true;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
