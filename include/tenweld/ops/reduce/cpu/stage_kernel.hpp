// The loop of one stage over contiguous rows. A row's totals are in registers, so what is computed from them alone
// leaves the loop.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/reduce/cpu/folds.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// A subterm whose values an earlier stage has kept.
template <class Term>
struct recalled : Term {
  static constexpr int cost = 1;

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_INLINE auto evaluate(const Source& source) const {
    return source.template recall<compute_t<typename Term::value_type>>();
  }
};

/// Each operand comes as a plane whose rows are contiguous, or repeat one element. The slots in `Totals` repeat. One
/// more plane follows, for values that are kept or recalled; it is null if there are none. With a Reducer, the only
/// output is a total for each row. Rows are at least a pack long.
template <class Reducer, class Program, std::uint64_t Totals>
struct stage_kernel {
  using signature = void(const void*, const plane*, std::int64_t, std::int64_t, const far_memory*);
  static constexpr int first_input = Program::outputs::size;
  static constexpr int kept = Program::operand_count;

  template <class Isa>
  TENWELD_INLINE static void run(const void* erased, const plane* planes, std::int64_t rows, std::int64_t columns,
                                 const far_memory* hints) {
    using L = simd::lanes<Isa, Isa::bytes / Program::widest>;
    run<L>(*static_cast<const Program*>(erased), planes, rows, columns, *hints, typename Program::inputs{},
           indices_below<Program::inputs::size>{});
  }

 private:
  template <int Slot>
  static constexpr bool is_total = (Totals >> Slot & 1) != 0;

  template <class L, class... Ts>
  struct row {
    template <class T>
    using value = simd::pack<T, L>;

    tuple<value<compute_t<Ts>>...> totals;
    const std::byte* starts[sizeof...(Ts)];
    std::int64_t masks[sizeof...(Ts)];  // of the column: 0 where an input repeats
    std::byte* kept_values;
    std::int64_t column;

    template <int Slot, class T>
    [[nodiscard]] TENWELD_INLINE const std::byte* address() const {
      return starts[Slot] + (column & masks[Slot]) * std::int64_t{sizeof(T)};
    }
    template <int Slot, class T>
    [[nodiscard]] TENWELD_INLINE auto read() const {
      if constexpr (is_total<Slot>) {
        return item_at<Slot>(totals);
      } else {
        return simd::load_elements<T, L>(address<Slot, T>());
      }
    }
    template <class T>
    [[nodiscard]] TENWELD_INLINE auto recall() const {
      return simd::load_elements<T, L>(kept_values + column * std::int64_t{sizeof(T)});
    }
  };

  template <class L, class... Ts, int... Slots>
  TENWELD_INLINE static void run(const Program& shared, const plane* planes, std::int64_t rows, std::int64_t columns,
                                 const far_memory& hints, type_list<Ts...> /*inputs*/, indices<Slots...> /*all*/) {
    const std::conditional_t<std::is_trivially_copyable_v<Program> && sizeof(Program) <= 512, Program, const Program&>
        program = shared;
    const plane* const inputs = planes + first_input;
    const std::int64_t ahead[] = {hints.ahead[first_input + Slots]...};
    alignas(pack_bytes) std::byte repeated[sizeof...(Ts)][pack_bytes];
    for (std::int64_t i = 0; i < rows; ++i) {
      row<L, Ts...> here{
          {{total_at<Slots, Ts, L>(inputs[Slots].at(i, 0))}...},
          {is_total<Slots> || inputs[Slots].column_stride != 0
               ? inputs[Slots].at(i, 0)
               : line_kernel<Program>::template repeat<L, sizeof(Ts)>(inputs[Slots].at(i, 0), repeated[Slots])...},
          {inputs[Slots].column_stride != 0 ? -1 : 0 ...},
          planes[kept].data != nullptr ? planes[kept].at(i, 0) : nullptr,
          0};
      const auto prefetch = [&] {
        ((is_total<Slots> ? void() : simd::prefetch(here.template address<Slots, Ts>(), ahead[Slots])), ...);
      };
      if constexpr (std::is_void_v<Reducer>) {
        write_row<L>(program, here, planes, i, columns, hints, prefetch);
      } else {
        const auto total = fold_row<L>(item_at<0>(program.terms), here, columns, hints.ahead[kept], prefetch);
        __builtin_memcpy(planes[0].at(i, 0), &total, sizeof(total));
      }
    }
  }

  template <int Slot, class T, class L>
  TENWELD_INLINE static simd::pack<compute_t<T>, L> total_at([[maybe_unused]] const std::byte* place) {
    compute_t<T> total{};
    if constexpr (is_total<Slot>) __builtin_memcpy(&total, place, sizeof(total));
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

  /// The last pack may overlap the one before. It is computed first, since an output may be an input.
  template <class L, class Row, class Prefetch>
  TENWELD_INLINE static void write_row(const Program& program, Row& here, const plane* planes, std::int64_t i,
                                       std::int64_t columns, const far_memory& hints, const Prefetch& prefetch) {
    std::byte* starts[first_input];
    for (int k = 0; k < first_input; ++k) starts[k] = planes[k].at(i, 0);
    const bool streams = hints.streams;
    const std::int64_t last = columns - L::count;
    results<L> tail;
    here.column = last;
    program.run(here, tail);
    for (here.column = 0; here.column < last; here.column += L::count) {
      results<L> values;
      program.run(here, values);
      values.store(starts, here.column, streams);
      if (!streams)
        simd::prefetch(starts[0], here.column * line_kernel<Program>::output_size + cpu_tuning::prefetch_bytes);
      prefetch();
    }
    tail.store(starts, last, streams);
  }

  template <class L, class Term, class Row, class Prefetch>
  TENWELD_INLINE static auto fold_row(const Term& term, Row& here, std::int64_t columns, std::int64_t kept_ahead,
                                      const Prefetch& prefetch) {
    using T = typename Term::value_type;
    using pack = simd::pack<T, L>;
    using place = typename L::mask_lane;
    constexpr bool is_costly = Term::cost >= cpu_tuning::kept_cost;
    constexpr int chains = is_costly ? 1 : fold_chains;  // other work hides the delay of a join
    const pack identity = static_cast<T>(Reducer::identity());
    const auto value_at = [&](std::int64_t column) {
      here.column = column;
      pack values = term.template evaluate<0>(here);
      if constexpr (is_costly) {
        if (here.kept_values != nullptr) {
          std::byte* const place_kept = here.kept_values + column * std::int64_t{sizeof(T)};
          values.value.store(place_kept);
          simd::prefetch(place_kept, kept_ahead);
        }
      }
      prefetch();
      return values;
    };

    // The last pack overlaps the one before, unless it is whole.
    const std::int64_t last = columns - L::count;
    pack total = value_at(last);
    if (const auto overlap = static_cast<place>(-columns & (L::count - 1))) {
      total = select(numbered<L>(indices_below<L::count>{}) < overlap, identity, total);
    }
    for (std::int64_t i = 0; i < last;) {
      const std::int64_t end = lesser(last, i + cpu_tuning::fused_block_packs * L::count);
      pack block = identity;
      if constexpr (chains > 1) {
        for (; i + (chains - 1) * L::count < end; i += chains * L::count) {
          block = join(block, join(join(value_at(i), value_at(i + L::count)),
                                   join(value_at(i + 2 * L::count), value_at(i + 3 * L::count))));
        }
      }
      for (; i < end; i += L::count) block = join(block, value_at(i));
      total = join(total, block);
    }
    return join_lanes(total);
  }

  template <class L, int... Lanes>
  TENWELD_INLINE static auto numbered(indices<Lanes...> /*all*/) {
    static constexpr typename L::mask_lane numbers[] = {Lanes...};
    return simd::load_elements<typename L::mask_lane, L>(numbers);
  }

  /// A lane of all ones is NaN.
  template <class T, class L>
  TENWELD_INLINE static simd::pack<T, L> join(const simd::pack<T, L>& a, const simd::pack<T, L>& b) {
    if constexpr (std::floating_point<T> && std::same_as<typename Reducer::op, maximum_op> && !TENWELD_FAST_MATH) {
      using bits = signed_of_size<sizeof(T)>;
      const simd::pack<bits, L> unordered(L::isa::template resize<bits>(is_nan(b).value));
      return simd::limit<simd::side::lower>(a, b) | simd::reinterpret<T>(unordered);
    } else {
      return typename Reducer::op{}(a, b);
    }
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
