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

/// Walks along the rows of both fetched planes.
class prefetch_cursor {
 public:
  TENWELD_INLINE prefetch_cursor(const fetched_plane* planes, std::int64_t packs_in_row)
      : places_{planes[0].first, planes[1].first},
        paces_{planes[0].pack_stride, planes[1].pack_stride},
        to_next_row_{planes[0].row_stride - (packs_in_row - 1) * paces_[0],
                     planes[1].row_stride - (packs_in_row - 1) * paces_[1]} {}

  TENWELD_INLINE void fetch(std::int64_t packs) { fetch_and_move(packs * paces_[0], packs * paces_[1]); }
  TENWELD_INLINE void fetch_last_of_row() { fetch_and_move(to_next_row_[0], to_next_row_[1]); }

 private:
  TENWELD_INLINE void fetch_and_move(std::int64_t first, std::int64_t second) {
    simd::prefetch(nullptr, std::exchange(places_[0], places_[0] + first));
    simd::prefetch(nullptr, std::exchange(places_[1], places_[1] + second));
    // Or g++ works out again, after each loop, where they are.
    simd::make_opaque(places_[0]);
    simd::make_opaque(places_[1]);
  }

  std::int64_t places_[2] = {};
  std::int64_t paces_[2] = {};
  std::int64_t to_next_row_[2] = {};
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
    const plane first_output = planes[0];
    const bool streams = hints.streams;
    prefetch_cursor ahead(hints.fetched, divide_up(columns, L::count));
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
        write_row(program, first, tail, planes, i, last, ahead, streams);
      } else {
        const auto total = fold_row(item_at<0>(program.terms), first, tail, last, ahead);
        __builtin_memcpy(first_output.at(i, 0), &total, sizeof(total));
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
                                       const plane* planes, std::int64_t i, std::int64_t last, prefetch_cursor& ahead,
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
    ahead.fetch_last_of_row();
  }

  template <class L, class Term>
  TENWELD_INLINE static auto fold_row(const Term& term, source<L> here, const source<L>& tail, std::int64_t last,
                                      prefetch_cursor& ahead) {
    using T = typename Term::value_type;
    using pack = simd::pack<T, L>;
    using place = typename L::mask_lane;
    const pack identity = static_cast<T>(Reducer::identity());
    const auto next = [&] {
      pack values = here.evaluate_and_keep(term);
      here.advance(all{});
      return values;
    };

    pack total = tail.evaluate_and_keep(term);
    if (const auto overlap = static_cast<place>(-last & (L::count - 1))) {
      total = select(simd::counting_pack<simd::pack<place, L>>() < overlap, identity, total);
    }
    std::int64_t left = divide_up(last, L::count);
    // Four packs at a time hide the delay of a join. A costly term does that by itself.
    constexpr std::int64_t together = Term::cost < cpu_tuning::kept_cost ? 4 : 1;
    while (left >= together) {
      const std::int64_t end = greater(left - cpu_tuning::fused_block_packs, together - 1);
      pack block = identity;
      do {
        if constexpr (together == 1) {
          block = join(block, next());
        } else {
          const pack four[] = {next(), next(), next(), next()};
          block = join(block, join(join(four[0], four[1]), join(four[2], four[3])));
        }
        constexpr bool fetches_twice = together * L::isa::bytes > 128;  // a prefetch brings two cache lines at most
        if constexpr (fetches_twice) ahead.fetch(together / 2);
        ahead.fetch(fetches_twice ? together / 2 : together);
        left -= together;
        simd::make_opaque(left);  // or g++ works it out again after the loop
      } while (left > end);
      total = join(total, block);
    }
    for (; left > 0; --left) {
      total = join(total, next());
      ahead.fetch(1);
    }
    ahead.fetch_last_of_row();
    return join_lanes(total);
  }

  template <class P>
  TENWELD_INLINE static P join(const P& a, const P& b) {
    return join_totals<Reducer>(a, b);
  }

  template <class T, class L>
  TENWELD_INLINE static T join_lanes(const simd::pack<T, L>& total) {
    if constexpr (L::count * sizeof(T) > 16) {
      return join_parts(total, indices_below<16 / sizeof(T)>{}, indices_below<L::count * sizeof(T) / 16 - 1>{});
    } else {
      return join_at<L::count / 2>(total, indices_below<L::count>{});
    }
  }

  /// As the packs of 16 bytes that every processor has.
  template <class T, class L, int... Lanes, int... Later>
  TENWELD_INLINE static T join_parts(const simd::pack<T, L>& total, indices<Lanes...> /*of a part*/,
                                     indices<Later...> /*parts*/) {
    using part = simd::pack<T, simd::lanes<simd::baseline, sizeof...(Lanes)>>;
    using reg = typename part::reg_type;
    const auto part_at = [&](int first) { return part(reg(typename reg::vector{(*total.value)[first + Lanes]...})); };
    part joined = part_at(0);
    ((joined = typename Reducer::op{}(joined, part_at((Later + 1) * int{sizeof...(Lanes)}))), ...);
    return join_lanes(joined);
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
