// The register-blocked microkernel under every GEMM. A is a *patch* whose rows are *places*, and B a packed *panel*:
//   sum[place][column] += patch[place + offset[k]] * panel[k][column]
// Each sum takes its terms in the order of k, so its bits do not depend on how the work is cut up.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/simd/matrix.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/gemm/cpu/prefetcher.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

/// What the lanes of a register run along.
enum class lanes_along : std::uint8_t {
  columns,  ///< the panel; an element of the patch is broadcast
  patch,    ///< the patch; an element of the panel is broadcast
  both,     ///< the two side by side: each column has its own input
};

inline constexpr int most_places = 6;
inline constexpr int most_vectors = 4;  ///< in a row of a panel
inline constexpr int most_width = 9;

/// The most registers of sums for one place. Loads from the patch straddle cache lines, so each should serve many.
constexpr int widest_block(lanes_along form, int vector_bytes) {
  if (simd::register_count(vector_bytes) == 32) return form == lanes_along::patch ? most_width : most_vectors;
  return form == lanes_along::patch ? 4 : form == lanes_along::columns && vector_bytes == 32 ? 3 : 2;
}

/// How many places' sums fit in the registers, beside the factors.
constexpr int places_in_block(int width, int vector_bytes) {
  return lesser((simd::register_count(vector_bytes) == 32 ? 27 : 12) / width, most_places);
}

/// With few registers a step is short, and counting steps or turns would take a fifth of the instructions.
constexpr bool is_unrolled(lanes_along form, int vector_bytes) {
  return form == lanes_along::columns && vector_bytes == 32;
}

/// A depthwise step waits for memory more than for arithmetic, so fetches in bursts would hold it up.
constexpr std::int64_t steps_between_turns(lanes_along form, int vector_bytes) {
  if (is_unrolled(form, vector_bytes)) return highest<std::int32_t>;
  return form == lanes_along::both ? cpu_tuning::depthwise_steps_between_fetches : cpu_tuning::steps_between_fetches;
}

struct place {
  std::int64_t in_patch;
  std::int64_t in_sums;
};

/// Repeats the last place, so that the last block is whole. The list needs room for most_places more.
inline std::int64_t finish_places(place* first, place* end) {
  for (int i = 0; end != first && i < most_places; ++i) end[i] = end[-1];
  return end - first;
}

template <class S>
struct microkernel_work {
  const S* patch = nullptr;  ///< or the input itself, where that needs no copy
  const place* places = nullptr;
  std::int64_t place_count = 0;
  const std::int64_t* offsets = nullptr;
  std::int64_t depth = 0;
  const S* panel = nullptr;  ///< [depth, columns], with each row filled up to whole registers if the lanes run along it
  std::int64_t columns = 0;
  S* sums = nullptr;
  std::int64_t column_offsets[most_width] = {};  ///< in the sums, if the lanes run along the patch
  bool resumes = false;                          ///< else the sums start from zero
  bool adds = false;  ///< whether they are added to the old ones in the end, which loses less over a long K
  prefetcher* operands_ahead = nullptr;  ///< gets a turn after each few steps of k
  std::int64_t panel_lines_ahead = 0;    ///< of what follows the panel, fetched at each turn
};

template <class S, lanes_along Form, int Width>
struct register_block {
  using signature = void(const microkernel_work<S>*);

  template <class Isa>
  TENWELD_INLINE static void run([[maybe_unused]] const microkernel_work<S>* work) {
    if constexpr (Width <= widest_block(Form, Isa::bytes)) {
      run_blocks<Isa>(*work, indices_below<places_in_block(Width, Isa::bytes)>{}, indices_below<Width>{});
    }
  }

 protected:
  template <class Isa>
  static constexpr int lanes = Isa::bytes / sizeof(S);

  template <class Isa, int Count = Width>
  struct registers {
    simd::full_reg<S, Isa> at[static_cast<std::size_t>(Count)];
  };

  /// Opaque, or g++ loads a factor again for each use.
  template <class Isa, bool IsVector>
  TENWELD_INLINE static simd::full_reg<S, Isa> load(const S* values, int index) {
    if constexpr (IsVector) {
      return Isa::opaque(simd::full_reg<S, Isa>::load(values + index * lanes<Isa>));
    } else {
      return Isa::template splat<lanes<Isa>>(values[index]);
    }
  }

  template <class Isa, int... Vs>
  TENWELD_INLINE static void add_to_place(registers<Isa>& sums, const S* patch, const registers<Isa>& panel,
                                          indices<Vs...> /*all*/) {
    if constexpr (Form == lanes_along::both) {
      (simd::add_product(Isa{}, sums.at[Vs], load<Isa, true>(patch, Vs), panel.at[Vs]), ...);
    } else {
      const auto shared = load < Isa, Form == lanes_along::patch > (patch, 0);
      (simd::add_product(Isa{}, sums.at[Vs], shared, panel.at[Vs]), ...);
    }
  }

  template <int Column, class Isa, int Places, int... Ms>
  TENWELD_INLINE static void add_to_column(registers<Isa>* sums, const registers<Isa, Places>& patch, const S* panel,
                                           indices<Ms...> /*all*/) {
    const auto shared = load<Isa, false>(panel, Column);
    (simd::add_product(Isa{}, sums[Ms].at[Column], patch.at[Ms], shared), ...);
  }

  /// Holds whichever factors are fewer, and passes the others through one register.
  template <class Isa, int... Ms, int... Vs>
  TENWELD_INLINE static void add_step(registers<Isa>* sums, const S* const* patch, std::int64_t offset, const S* panel,
                                      [[maybe_unused]] indices<Ms...> places, [[maybe_unused]] indices<Vs...> all) {
    if constexpr (Form == lanes_along::patch && sizeof...(Ms) < Width) {
      const registers<Isa, sizeof...(Ms)> held{{load<Isa, true>(patch[Ms] + offset, 0)...}};
      (add_to_column<Vs>(sums, held, panel, places), ...);
    } else {
      const registers<Isa> held{{load < Isa, Form != lanes_along::patch > (panel, Vs)...}};
      (add_to_place(sums[Ms], patch[Ms] + offset, held, all), ...);
    }
  }

  template <class Isa>
  TENWELD_INLINE static S* sums_at(const microkernel_work<S>& work, S* of_place, int index) {
    return of_place + (Form == lanes_along::patch ? work.column_offsets[index] : index * lanes<Isa>);
  }

  template <class Isa, int... Vs>
  TENWELD_INLINE static void resume(registers<Isa>& sums, const microkernel_work<S>& work, S* of_place,
                                    indices<Vs...> /*all*/) {
    ((sums.at[Vs] = simd::full_reg<S, Isa>::load(sums_at<Isa>(work, of_place, Vs))), ...);
  }

  template <class Isa, int... Vs>
  TENWELD_INLINE static void add_old(registers<Isa>& sums, const S* of_place, indices<Vs...> /*all*/) {
    ((sums.at[Vs] = simd::full_reg<S, Isa>(*sums.at[Vs] + *load<Isa, true>(of_place, Vs))), ...);
  }

  template <class Isa, int... Vs>
  TENWELD_INLINE static void clear(registers<Isa>& sums, indices<Vs...> /*all*/) {
    ((sums.at[Vs] = Isa::template splat<lanes<Isa>>(S{0})), ...);
  }

  template <class Isa, int... Vs>
  TENWELD_INLINE static void store(const registers<Isa>& sums, const microkernel_work<S>& work, S* of_place,
                                   indices<Vs...> /*all*/) {
    (sums.at[Vs].store(sums_at<Isa>(work, of_place, Vs)), ...);
  }

  /// The lanes past the last column lie on another place's sums, which must stay.
  template <class Isa, int... Vs>
  TENWELD_INLINE static void store_short(registers<Isa>& sums, const microkernel_work<S>& work, S* of_place,
                                         indices<Vs...> all) {
    using mask_lane = signed_of_size<sizeof(S)>;
    static constexpr mask_lane ones_then_zeros[32] = {-1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};
    const auto own = simd::full_reg<mask_lane, Isa>::load(ones_then_zeros + 16 - work.columns % lanes<Isa>);
    sums.at[Width - 1] = Isa::select(own, sums.at[Width - 1], load<Isa, true>(of_place, Width - 1));
    store(sums, work, of_place, all);
  }

 private:
  template <class Isa, int... Ms, int... Vs>
  TENWELD_INLINE static void run_blocks(const microkernel_work<S>& work, indices<Ms...> places, indices<Vs...> all) {
    constexpr std::int64_t panel_pitch = Width * (Form == lanes_along::patch ? 1 : lanes<Isa>);
    auto ahead = reinterpret_cast<std::uintptr_t>(work.panel + work.depth * panel_pitch);
    [[maybe_unused]] const auto pace = static_cast<std::uintptr_t>(
        work.panel_lines_ahead == 0
            ? 0
            : lesser(divide_up(4 * line_bytes * work.panel_lines_ahead, work.depth), line_bytes));
    for (const place* at = work.places; at < work.places + work.place_count; at += sizeof...(Ms)) {
      if constexpr (is_unrolled(Form, Isa::bytes)) work.operands_ahead->take_turn();
      registers<Isa> sums[sizeof...(Ms)];
      if (work.resumes) {
        (resume(sums[Ms], work, work.sums + at[Ms].in_sums, all), ...);
      } else {
        (clear(sums[Ms], all), ...);
      }
      const S* const patch[] = {work.patch + at[Ms].in_patch...};
      const S* panel = work.panel;
      const std::int64_t* offset = work.offsets;
      if constexpr (is_unrolled(Form, Isa::bytes)) {
        for (const std::int64_t* const end = offset + (work.depth & 3); offset != end; ++offset, panel += panel_pitch) {
          add_step<Isa>(sums, patch, *offset, panel, places, all);
        }
        for (const std::int64_t* const end = work.offsets + work.depth; offset != end;
             offset += 4, panel += 4 * panel_pitch, ahead += pace) {
          prefetch(ahead);
          add_step<Isa>(sums, patch, offset[0], panel, places, all);
          add_step<Isa>(sums, patch, offset[1], panel + panel_pitch, places, all);
          add_step<Isa>(sums, patch, offset[2], panel + 2 * panel_pitch, places, all);
          add_step<Isa>(sums, patch, offset[3], panel + 3 * panel_pitch, places, all);
        }
      } else {
        std::int64_t left = work.depth;
        do {
          work.operands_ahead->take_turn();
          for (std::int64_t i = work.panel_lines_ahead; i > 0; --i, ahead += line_bytes) prefetch(ahead);
          const std::int64_t steps = lesser(left, steps_between_turns(Form, Isa::bytes));
          left -= steps;
          for (const std::int64_t* const end = offset + steps; offset != end; ++offset, panel += panel_pitch) {
            add_step<Isa>(sums, patch, *offset, panel, places, all);
          }
        } while (left > 0);
      }
      if constexpr (Form == lanes_along::columns) {
        if (work.adds) (add_old(sums[Ms], work.sums + at[Ms].in_sums, all), ...);
      }
      if (Form != lanes_along::patch && work.columns != panel_pitch) {
        (store_short(sums[Ms], work, work.sums + at[Ms].in_sums, all), ...);
      } else {
        (store(sums[Ms], work, work.sums + at[Ms].in_sums, all), ...);
      }
    }
  }
};

/// The kernels of one form, and how they want columns cut into panels.
template <class S>
class microkernel {
 public:
  explicit microkernel(lanes_along form)
      : unit_(form == lanes_along::patch ? 1 : simd::vector_bytes() / int{sizeof(S)}),
        widest_(widest_block(form, simd::vector_bytes())),
        steps_between_turns_(steps_between_turns(form, simd::vector_bytes())) {
    if (form == lanes_along::columns) choose<lanes_along::columns>(indices_below<most_vectors>{});
    if (form == lanes_along::patch) choose<lanes_along::patch>(indices_below<most_width>{});
    if (form == lanes_along::both) choose<lanes_along::both>(indices_below<most_vectors>{});
  }

  /// The elements that a panel of this many columns has in a row.
  [[nodiscard]] std::int64_t padded(std::int64_t columns) const { return (columns + unit_ - 1) & -unit_; }
  [[nodiscard]] bool fills_registers(std::int64_t columns) const { return padded(columns) == columns; }

  /// Of each panel but the last: the fewest panels, as even as can be. In 16 registers, six places by two are fastest.
  [[nodiscard]] std::int64_t panel_width(std::int64_t columns) const {
    const std::int64_t registers = registers_for(columns);
    if (widest_ == 3 && registers % 2 == 0) return std::int64_t{2} * unit_;
    return (registers <= widest_ ? registers : divide_up(registers, divide_up<std::int64_t>(registers, widest_))) *
           unit_;
  }

  /// How often a panel of this many columns gives the prefetcher a turn.
  [[nodiscard]] std::int64_t turns(std::int64_t columns, std::int64_t places, std::int64_t depth) const {
    const int in_block = places_in_block(static_cast<int>(registers_for(columns)), simd::vector_bytes());
    return divide_up(places, in_block) * divide_up(depth, steps_between_turns_);
  }

  void operator()(const microkernel_work<S>& work) const { kernels_[registers_for(work.columns) - 1](&work); }

 private:
  [[nodiscard]] std::int64_t registers_for(std::int64_t columns) const {
    return padded(columns) >> __builtin_ctz(static_cast<unsigned>(unit_));
  }

  template <lanes_along Form, int... Is>
  void choose(indices<Is...> /*widths*/) {
    ((kernels_[Is] = simd::dispatch<register_block<S, Form, Is + 1>>()), ...);
  }

  int unit_;
  int widest_;
  std::int64_t steps_between_turns_;
  void (*kernels_[most_width])(const microkernel_work<S>*) = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
