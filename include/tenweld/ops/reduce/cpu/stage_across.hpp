// The loop of one reducing stage where lines lie side by side: each column of a plane belongs to one. It goes down a
// strip of a few rows at a time, whose totals stay in registers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/reduce/cpu/stage_operands.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// The slots in `Totals` repeat down a column. So does the output, to which this joins each column's values.
template <class Reducer, class Program, std::uint64_t Totals, class Inputs = typename Program::inputs,
          class All = indices_below<Inputs::size>>
struct stage_across;

template <class Reducer, class Term, std::uint64_t Totals, class... Ts, int... Slots>
struct stage_across<Reducer, program<Term>, Totals, type_list<Ts...>, indices<Slots...>> : repeater {
  using signature = stage_signature;

  template <class Isa>
  TENWELD_INLINE static void run(const void* erased, const plane* planes, std::int64_t rows, std::int64_t columns,
                                 const stage_hints& hints) {
    using L = simd::lanes<Isa, Isa::bytes / Term::widest>;
    local_program<program<Term>> code = *static_cast<const program<Term>*>(erased);
    const plane totals = planes[0];
    const std::int64_t last = columns - L::count;
    const fetched_plane fetched = hints.fetched[0];
    alignas(pack_bytes) std::byte repeated[sizeof...(Ts)][depth][pack_bytes];
    for (std::int64_t row = 0; row < rows; row += depth) {
      const std::int64_t count = lesser(depth, rows - row);
      const plane inputs[] = {as_packs<L, Ts>(planes[1 + Slots].from(row, 0), count, repeated[Slots])...};
      const plane kept = planes[1 + sizeof...(Ts)].from(row, 0);
      // The last strip may overlap the one before, so it starts from totals that nothing has changed yet.
      T last_totals[L::count];
      simd::load_elements<T, L>(totals.at(0, last)).value.store(last_totals);
      std::int64_t ahead = fetched.first + row * fetched.row_stride;
      for (std::int64_t next = 0; next < columns; next += L::count, ahead += fetched.pack_stride) {
        const std::int64_t column = lesser(next, last);
        source<L> here{{{totals_at<Slots, Ts, L>(inputs[Slots].at(0, column))}...},
                       {inputs[Slots].at(0, column)...},
                       {inputs[Slots].row_stride...},
                       kept.at(0, column),
                       kept.row_stride};
        simd::pack<T, L> total = static_cast<T>(Reducer::identity());
        for (std::int64_t i = 0; i < count; ++i, here.advance(indices<Slots...>{})) {
          total = join_totals<Reducer>(total, here.evaluate_and_keep(item_at<0>(code.terms)));
          simd::prefetch(nullptr, ahead + i * fetched.row_stride);
        }
        const void* const before = next > last ? static_cast<void*>(last_totals) : totals.at(0, column);
        join_totals<Reducer>(simd::load_elements<T, L>(before), total).value.store(totals.at(0, column));
      }
    }
  }

 private:
  using T = typename Term::value_type;
  template <class L>
  using source = stage_source<L, Totals, Ts...>;
  static constexpr std::int64_t depth = cpu_tuning::fused_strip_rows;

  template <int Slot, class Input, class L>
  TENWELD_INLINE static simd::pack<compute_t<Input>, L> totals_at([[maybe_unused]] const std::byte* place) {
    if constexpr (source<L>::template is_total<Slot>) return simd::load_elements<compute_t<Input>, L>(place);
    return compute_t<Input>{};
  }

  /// Where a row repeats one element, a pack of it takes the row's place.
  template <class L, class Input>
  TENWELD_INLINE static plane as_packs(const plane& x, std::int64_t rows, std::byte (*packs)[pack_bytes]) {
    if (x.column_stride != 0) return x;
    for (std::int64_t i = 0; i < rows; ++i) repeat<L, sizeof(Input)>(x.at(i, 0), packs[i]);
    return {reinterpret_cast<std::byte*>(packs), pack_bytes, 0};
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
