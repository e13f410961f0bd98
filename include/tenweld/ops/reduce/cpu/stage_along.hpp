// The loop of one stage along contiguous rows. If it reduces, each row is a line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/backend/cpu/simd/full_pack.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/reduce/cpu/stage_operands.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Walks along a row of both fetched planes.
struct prefetch_cursor {
  std::int64_t places[2];
  std::int64_t paces[2];

  TENWELD_INLINE prefetch_cursor(const stage_hints& hints, std::int64_t row)
      : places{hints.fetched[0].first + row * hints.fetched[0].row_stride,
               hints.fetched[1].first + row * hints.fetched[1].row_stride},
        paces{hints.fetched[0].pack_stride, hints.fetched[1].pack_stride} {}

  TENWELD_INLINE void fetch(std::int64_t packs) {
    simd::prefetch(nullptr, std::exchange(places[0], places[0] + packs * paces[0]));
    simd::prefetch(nullptr, std::exchange(places[1], places[1] + packs * paces[1]));
  }
};

/// The slots in `Totals` repeat along a row. With a Reducer, the only output is a total for each row.
template <class Reducer, class Program, std::uint64_t Totals, class Inputs = typename Program::inputs,
          class All = indices_below<Inputs::size>>
struct stage_along;

template <class Reducer, class Program, std::uint64_t Totals, class... Ts, int... Slots>
struct stage_along<Reducer, Program, Totals, type_list<Ts...>, indices<Slots...>> : repeater {
  using signature = stage_signature;

  template <class Isa>
  TENWELD_INLINE static void run(const void* erased, const plane* planes, std::int64_t rows, std::int64_t columns,
                                 const stage_hints& hints) {
    using L = simd::lanes<Isa, Isa::bytes / Program::widest>;
    local_program<Program> program = *static_cast<const Program*>(erased);
    const plane inputs[] = {planes[first_input + Slots]...};
    const plane kept = planes[Program::operand_count];
    const std::int64_t last = columns - L::count;
    alignas(pack_bytes) std::byte repeated[sizeof...(Ts)][pack_bytes];
    for (std::int64_t i = 0; i < rows; ++i) {
      const source<L> first{{{total_at<Slots, Ts, L>(inputs[Slots].at(i, 0))}...},
                            {source<L>::template is_total<Slots> || inputs[Slots].column_stride != 0
                                 ? inputs[Slots].at(i, 0)
                                 : repeat<L, sizeof(Ts)>(inputs[Slots].at(i, 0), repeated[Slots])...},
                            {inputs[Slots].column_stride * L::count...},
                            kept.at(i, 0),
                            kept.column_stride * L::count};
      source<L> tail = first;
      ((tail.at[Slots] += last * inputs[Slots].column_stride), ...);
      tail.kept += last * kept.column_stride;
      if constexpr (std::is_void_v<Reducer>) {
        write_row(program, first, tail, planes, i, last, {hints, i}, hints.streams);
      } else {
        const auto total = fold_row(item_at<0>(program.terms), first, tail, last, {hints, i});
        __builtin_memcpy(planes[0].at(i, 0), &total, sizeof(total));
      }
    }
  }

 private:
  static constexpr int first_input = Program::outputs::size;
  using all = indices<Slots...>;
  template <class L>
  using source = stage_source<L, Totals, Ts...>;

  template <int Slot, class T, class L>
  TENWELD_INLINE static simd::pack<compute_t<T>, L> total_at([[maybe_unused]] const std::byte* place) {
    compute_t<T> total{};
    if constexpr (source<L>::template is_total<Slot>) __builtin_memcpy(&total, place, sizeof(total));
    return total;
  }

  /// Holds the outputs of one pack.
  template <class L, class Outputs = typename Program::outputs, class Os = indices_below<first_input>>
  struct results;
  template <class L, class... Outputs, int... Os>
  struct results<L, type_list<Outputs...>, indices<Os...>> {
    tuple<simd::pack<compute_t<Outputs>, L>...> packs;

    template <int Index, class T>
    TENWELD_INLINE void write(const simd::pack<compute_t<T>, L>& values) {
      item_at<Index>(packs) = values;
    }
    TENWELD_INLINE void store(std::byte* const* starts, std::int64_t column, bool streams) const {
      typename line_kernel<Program>::template position<L> sink{{starts[Os] + column * std::int64_t{sizeof(Outputs)}...},
                                                               streams};
      (sink.template write<Os, Outputs>(item_at<Os>(packs)), ...);
    }
  };

  /// The pack at column `last` may overlap the one before. It is computed first, since an output may be an input.
  template <class L>
  TENWELD_INLINE static void write_row(const Program& program, source<L> here, const source<L>& tail,
                                       const plane* planes, std::int64_t i, std::int64_t last, prefetch_cursor ahead,
                                       bool streams) {
    std::byte* starts[first_input];
    for (int k = 0; k < first_input; ++k) starts[k] = planes[k].at(i, 0);
    results<L> tail_values;
    program.run(tail, tail_values);
    for (std::int64_t column = 0; column < last; column += L::count) {
      results<L> values;
      program.run(here, values);
      values.store(starts, column, streams);
      ahead.fetch(1);
      here.advance(all{});
    }
    tail_values.store(starts, last, streams);
    ahead.fetch(1);
  }

  template <class L, class Term>
  TENWELD_INLINE static auto fold_row(const Term& term, source<L> here, const source<L>& tail, std::int64_t last,
                                      prefetch_cursor ahead) {
    using T = typename Term::value_type;
    using pack = simd::pack<T, L>;
    using place = typename L::mask_lane;
    const pack identity = static_cast<T>(Reducer::identity());
    const auto next = [&] {
      const pack values = here.evaluate_and_keep(term);
      here.advance(all{});
      return values;
    };

    pack total = tail.evaluate_and_keep(term);
    if (const auto overlap = static_cast<place>(-last & (L::count - 1))) {
      total = select(simd::counting_pack<simd::pack<place, L>>() < overlap, identity, total);
    }
    for (std::int64_t i = 0; i < last;) {
      const std::int64_t end = lesser(last, i + cpu_tuning::fused_block_packs * L::count);
      pack block = identity;
      // Four at a time hide the delay of a join. A costly term does that by itself.
      if constexpr (Term::cost < cpu_tuning::kept_cost) {
        for (; i + 3 * L::count < end; i += 4 * L::count) {
          const pack four[] = {next(), next(), next(), next()};
          if constexpr (L::isa::bytes >= 64) ahead.fetch(2);
          ahead.fetch(L::isa::bytes >= 64 ? 2 : 4);
          block = join(block, join(join(four[0], four[1]), join(four[2], four[3])));
        }
      }
      for (; i < end; i += L::count) {
        block = join(block, next());
        ahead.fetch(1);
      }
      total = join(total, block);
    }
    ahead.fetch(1);
    return join_lanes(total);
  }

  template <class P>
  TENWELD_INLINE static P join(const P& a, const P& b) {
    return join_totals<Reducer>(a, b);
  }

  template <class T, class L>
  TENWELD_INLINE static T join_lanes(const simd::pack<T, L>& total) {
    if constexpr (L::count * sizeof(T) > 16) {
      using narrow = simd::lanes<simd::baseline, 16 / sizeof(T)>;
      auto joined = simd::load_elements<T, narrow>(total.value.lane);
      for (int lane = narrow::count; lane < L::count; lane += narrow::count) {
        joined = typename Reducer::op{}(joined, simd::load_elements<T, narrow>(total.value.lane + lane));
      }
      return join_lanes(joined);
    } else {
      return join_at<L::count / 2>(total, indices_below<L::count>{});
    }
  }

  template <int Distance, class T, class L, int... Lanes>
  TENWELD_INLINE static T join_at(const simd::pack<T, L>& total, [[maybe_unused]] indices<Lanes...> all) {
    if constexpr (Distance == 0) {
      return total[0];
    } else {
      using reg = typename simd::pack<T, L>::reg_type;
      const simd::pack<T, L> other(reg(typename reg::vector{(*total.value)[Lanes ^ Distance]...}));
      return join_at<Distance / 2>(typename Reducer::op{}(total, other), all);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
