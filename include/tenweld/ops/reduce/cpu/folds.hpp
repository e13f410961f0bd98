// The loops that fold items in memory into a reducer's states. The order of a sum is the same for every instruction
// set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/ops/reduce/reducers.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host {

/// Loops of this fixed length over memory that cannot alias are ones that g++ and clang vectorise at -O2.
inline constexpr int lane_loop = 32;

/// Calls `step(i)` for each i below `count`, as vectors. No step may touch what another writes.
template <class Step>
TENWELD_INLINE void for_each_lane(std::int64_t count, const Step& step) {
  std::int64_t i = 0;
  for (; i + lane_loop <= count; i += lane_loop) {
#if defined(__GNUC__) && !defined(__clang__) && !TENWELD_HAS_CUDA
#pragma GCC ivdep
#endif
    for (int j = 0; j < lane_loop; ++j) step(i + j);
  }
  for (; i < count; ++i) step(i);
}

// A reducer's `beats` and `join`, for packs.
template <class T, extreme Which, class P>
TENWELD_INLINE auto lanes_beat(finding<T, Which> /*reducer*/, const P& x, const P& best) {
  return (!(Which == extreme::greatest ? x <= best : x >= best)) & (best == best);  // NOLINT(misc-redundant-expression)
}
template <class T, extreme Which, class P>
TENWELD_INLINE P join_packs(finding<T, Which> reducer, const P& a, const P& b) {
  return select(lanes_beat(reducer, b, a), b, a);
}
template <class T, class State, class P>
TENWELD_INLINE P join_packs(summing<T, State> /*reducer*/, const P& a, const P& b) {
  return a + b;
}
template <class T, class P>
TENWELD_INLINE P join_packs(multiplying<T> /*reducer*/, const P& a, const P& b) {
  return a * b;
}

template <class Reducer>
inline constexpr bool sums_floats = false;
template <class T>
inline constexpr bool sums_floats<summing<T>> = std::same_as<item_t<T>, float>;
template <class T>
inline constexpr bool sums_floats<averaging<T>> = sums_floats<summing<T>>;

/// So many sums run at once, to hide the delay of an addition.
inline constexpr int fold_chains = 4;

/// The states that fill the widest pack.
template <class Reducer>
inline constexpr std::int64_t fold_lanes = pack_bytes / std::int64_t{sizeof(typename Reducer::state)};

/// Folds packs of items, for a reducer that is not ordered.
template <class Reducer, class Isa>
struct pack_folder {
  using item = typename Reducer::item;
  using state = typename Reducer::state;
  using lanes = simd::lanes<Isa, Isa::bytes / sizeof(state)>;
  using pack = simd::pack<state, lanes>;
  static constexpr std::int64_t count = lanes::count;
  static constexpr std::int64_t group = fold_lanes<Reducer>;

  TENWELD_INLINE static pack read(const item* items) {
    return simd::convert<state>(simd::load_elements<item, lanes>(items));
  }

  /// Folds the pack `Offset` items along. Of the packs in a cache line, the first prefetches.
  template <std::int64_t Offset>
  TENWELD_INLINE static void step(pack& total, const item* items, std::int64_t ahead) {
    items += Offset;
    if constexpr (Offset * sizeof(item) % pack_bytes == 0) simd::prefetch(items, ahead);
    if constexpr (sums_floats<Reducer> && Isa::bytes >= 32) {
      total = fma(total, pack(1.0), read(items));  // the same sum, in a unit that converting leaves free
    } else {
      total = join_packs(Reducer{}, total, read(items));
    }
  }

  /// Folds some packs of neighbouring columns, from the states `before` to those `after`.
  template <int... Packs>
  TENWELD_INLINE static void fold_strip(const state* before, state* after, const item* items, std::int64_t rows,
                                        std::int64_t pitch, std::int64_t ahead, indices<Packs...> /*all*/) {
    pack totals[] = {simd::load_elements<state, lanes>(before + Packs * count)...};
    for (; rows > 0; --rows, items += pitch) (step<Packs * count>(totals[Packs], items, ahead), ...);
    (totals[Packs].value.store(after + Packs * count), ...);
  }

  /// Folds a row into `group` states, by position. The group that ends with the row must be readable.
  template <int... Packs, int... Chains>
  TENWELD_INLINE static void fold_row(state* totals, const item* items, std::int64_t length,
                                      indices<Packs...> /*of a group*/, indices<Chains...> /*of fold_chains groups*/) {
    constexpr std::int64_t ahead = cpu_tuning::prefetch_bytes;
    constexpr int packs = sizeof...(Packs);
    const pack identity = Reducer::identity();
    const std::int64_t whole = length & -group;
    pack total[] = {whole == length ? identity : read_tail(items + (length - group), length - whole, Packs * count)...};
    std::int64_t i = 0;
    if (length >= 2 * fold_chains * group) {
      pack chains[] = {(Chains < packs ? total[Chains % packs] : identity)...};
      for (; i + fold_chains * group <= whole; i += fold_chains * group) {
        (step<Chains * count>(chains[Chains], items + i, ahead), ...);
      }
      ((total[Chains % packs] =
            Chains < packs ? chains[Chains] : join_packs(Reducer{}, total[Chains % packs], chains[Chains])),
       ...);
    }
    for (; i < whole; i += group) (step<Packs * count>(total[Packs], items + i, ahead), ...);
    (total[Packs].value.store(totals + Packs * count), ...);
  }

 private:
  using mask = typename lanes::mask_lane;

  /// From `marks + n` on, the last n of a group are marked.
  struct tail_table {
    mask marks[2 * group] = {};

    constexpr tail_table() {
      for (std::int64_t i = group; i < 2 * group; ++i) marks[i] = -1;
    }
  };
  static constexpr tail_table tails{};

  /// The pack at `lane` of a group, of which only the last `kept` items count.
  TENWELD_INLINE static pack read_tail(const item* items, std::int64_t kept, std::int64_t lane) {
    const auto is_kept = simd::load_elements<mask, lanes>(tails.marks + kept + lane) != 0;
    return select(is_kept, read(items + lane), pack(Reducer::identity()));
  }
};

/// Folds each of some rows of items into its own state. A row's first item has `first_index`.
template <class Reducer>
struct fold_along {
  using item = typename Reducer::item;
  using state = typename Reducer::state;
  using signature = void(state*, const item*, std::int64_t, std::int64_t, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static void run(state* states, const item* items, std::int64_t rows, std::int64_t length,
                                 [[maybe_unused]] std::int64_t first_index) {
    for (std::int64_t row = 0; row < rows; ++row, items += length) {
      if constexpr (Reducer::ordered) {
        using values = typename Reducer::values;
        const item best = fold_along<values>::template fold<Isa>(items, length, row * length);
        if (values::beats(best, states[row].value)) states[row] = {first_index + find<Isa>(best, items, length), best};
      } else {
        states[row] = Reducer::join(states[row], fold<Isa>(items, length, row * length));
      }
    }
  }

  /// `before` items may be read before the row.
  template <class Isa>
  TENWELD_INLINE static state fold(const item* items, std::int64_t length, std::int64_t before) {
    constexpr std::int64_t group = fold_lanes<Reducer>;
    if (before + length < group) {
      state total = Reducer::identity();
      for (std::int64_t i = 0; i < length; ++i) total = Reducer::step(total, items[i], 0);
      return total;
    }
    alignas(pack_bytes) state totals[group];
    constexpr int packs = pack_bytes / Isa::bytes;
    pack_folder<Reducer, Isa>::fold_row(totals, items, length, indices_below<packs>{},
                                        indices_below<fold_chains * packs>{});
    return join_group(totals);
  }

 private:
  /// Halves it twice as the packs of 16 bytes that every processor has.
  TENWELD_INLINE static state join_group(state* totals) {
    using narrow = pack_folder<Reducer, simd::baseline>;
    const auto quarter = [totals](int i) {
      return simd::load_elements<state, typename narrow::lanes>(totals + i * narrow::count);
    };
    join_packs(Reducer{}, join_packs(Reducer{}, quarter(0), quarter(2)), join_packs(Reducer{}, quarter(1), quarter(3)))
        .value.store(totals);
    return join_halves<narrow::count>(totals);
  }

  template <std::int64_t Count>
  TENWELD_INLINE static state join_halves(const state* totals) {
    if constexpr (Count == 1) {
      return totals[0];
    } else {
      state halved[Count / 2];
      for (std::int64_t i = 0; i < Count / 2; ++i) halved[i] = Reducer::join(totals[i], totals[i + Count / 2]);
      return join_halves<Count / 2>(halved);
    }
  }

  /// The first place of a row's `best` item.
  template <class Isa>
  TENWELD_INLINE static std::int64_t find(item best, const item* items, std::int64_t length) {
    using values = typename Reducer::values;
    using folder = pack_folder<values, Isa>;
    const typename folder::pack wanted = best;
    std::int64_t i = 0;
    while (i + folder::count < length && !any_lane(!lanes_beat(values{}, wanted, folder::read(items + i)))) {
      i += folder::count;
    }
    while (values::beats(best, items[i])) ++i;
    return i;
  }
};

/// Folds each column of some rows, `pitch` items apart, into its own state. The first row has `first_index`.
template <class Reducer>
struct fold_across {
  using item = typename Reducer::item;
  using state = typename Reducer::state;
  using signature = void(state*, const item*, std::int64_t, std::int64_t, std::int64_t, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static void run(state* states, const item* items, std::int64_t rows, std::int64_t columns,
                                 std::int64_t pitch, std::int64_t first_index) {
    if constexpr (!Reducer::ordered) {
      if (columns >= pack_folder<Reducer, Isa>::count) return fold_packs<Isa>(states, items, rows, columns, pitch);
    } else if (rows > 1 && columns >= pack_folder<typename Reducer::values, Isa>::count) {
      return locate_in_packs<Isa>(states, items, rows, columns, pitch, first_index);
    }
    for (std::int64_t row = 0; row < rows; ++row, items += pitch) {
      for (std::int64_t i = 0; i < columns; ++i) states[i] = Reducer::step(states[i], items[i], first_index + row);
    }
  }

 private:
  /// Some rows at a time, so few that any lane can count them. Packs may overlap, since an item does not beat itself.
  template <class Isa>
  TENWELD_INLINE static void locate_in_packs(state* states, const item* items, std::int64_t rows, std::int64_t columns,
                                             std::int64_t pitch, std::int64_t first_index) {
    using values = typename Reducer::values;
    using folder = pack_folder<values, Isa>;
    using place = typename folder::lanes::mask_lane;
    using place_pack = simd::pack<place, typename folder::lanes>;
    const bool near_rows = pitch * std::int64_t{sizeof(item)} <= cpu_tuning::prefetch_bytes;
    const std::int64_t batch = near_rows ? cpu_tuning::near_rows_located_together : cpu_tuning::rows_located_together;
    for (std::int64_t first = 0; first < rows; first += batch) {
      for (std::int64_t i = 0; i < columns; i += folder::count) {
        const std::int64_t at = lesser(i, columns - folder::count);
        const item* const top = items + first * pitch + at;
        typename folder::pack best = values::identity();
        place_pack found = place{0};
        for (std::int64_t row = 0; row < lesser(batch, rows - first); ++row) {
          simd::prefetch(top + row * pitch, cpu_tuning::folded_row_ahead);
          const auto x = folder::read(top + row * pitch);
          const auto wins = lanes_beat(values{}, x, best);
          best = select(wins, x, best);
          found = select(wins, place_pack(static_cast<place>(row)), found);
        }
        item bests[folder::count];
        place places[folder::count];
        best.value.store(bests);
        found.value.store(places);
        for (std::int64_t lane = 0; lane < folder::count; ++lane) {
          states[at + lane] = Reducer::step(states[at + lane], bests[lane], first_index + first + places[lane]);
        }
      }
    }
  }

  /// A few rows at a time, whose sums stay in registers.
  template <class Isa>
  TENWELD_INLINE static void fold_packs(state* states, const item* items, std::int64_t rows, std::int64_t columns,
                                        std::int64_t pitch) {
    using folder = pack_folder<Reducer, Isa>;
    constexpr std::int64_t batch = cpu_tuning::rows_folded_together;
    constexpr std::int64_t strip = fold_chains * folder::count;
    const std::int64_t row_bytes = pitch * std::int64_t{sizeof(item)};
    const std::int64_t ahead =
        row_bytes <= cpu_tuning::prefetch_bytes ? batch * row_bytes : cpu_tuning::folded_row_ahead;
    const std::int64_t last = columns - folder::count;
    for (std::int64_t first = 0; first < rows; first += batch) {
      const std::int64_t depth = lesser(batch, rows - first);
      const item* const top = items + first * pitch;
      // The last pack may overlap the one before, so it starts from states that nothing has changed yet.
      state last_states[folder::count];
      folder::pack::reg_type::load(states + last).store(last_states);
      std::int64_t i = 0;
      for (; i + strip <= columns; i += strip) {
        folder::fold_strip(states + i, states + i, top + i, depth, pitch, ahead, indices_below<fold_chains>{});
      }
      for (; i < columns; i += folder::count) {
        const std::int64_t at = lesser(i, last);
        folder::fold_strip(i > last ? last_states : states + at, states + at, top + at, depth, pitch, ahead,
                           indices<0>{});
      }
    }
  }
};

/// Turns the states of some lines of `length` steps into their results.
template <class Reducer>
struct finish_lines {
  using state = typename Reducer::state;
  using result = typename Reducer::result;
  using signature = void(const state*, result*, std::int64_t, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static void run(const state* states, result* results, std::int64_t count, std::int64_t length) {
    for_each_lane(count, [&](std::int64_t i) { results[i] = Reducer::finish(states[i], length); });
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host
