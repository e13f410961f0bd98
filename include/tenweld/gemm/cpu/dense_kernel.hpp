// The microkernel for short sums of a dense A, where following tables of places and offsets would take a tenth of the
// time:
//   sums[row][column] (+)= sum over k of a[row][k] * panels[column / width][k][column % width]
#pragma once

#include <cstdint>

#include "tenweld/gemm/cpu/microkernel.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

/// Fewer than most_places rows past the last are read and written too.
template <class S>
struct dense_work {
  const S* a = nullptr;
  std::int64_t rows = 0;
  std::int64_t a_pitch = 0;
  std::int64_t depth = 0;
  const S* panels = nullptr;
  std::int64_t columns = 0;  ///< whole registers, and the pitch of the sums
  S* sums = nullptr;
  bool adds = false;
  prefetcher* operands_ahead = nullptr;  ///< gets a turn for each block of rows
  std::uintptr_t pace = 0;               ///< the bytes of what follows a panel that are fetched in a step
};

template <class S, int Width>
struct dense_block : register_block<S, lanes_along::columns, Width> {
  using signature = void(const dense_work<S>*, std::int64_t, std::int64_t);

  /// The panels from column `first` to `end`.
  template <class Isa>
  TENWELD_INLINE static void run([[maybe_unused]] const dense_work<S>* given, [[maybe_unused]] std::int64_t first,
                                 [[maybe_unused]] std::int64_t end) {
    if constexpr (Width <= widest_block(lanes_along::columns, Isa::bytes)) {
      constexpr int tall = places_in_block(Width, Isa::bytes);
      constexpr int low =
          Width == widest_block(lanes_along::columns, Isa::bytes) || Width == 2 ? 4 : tall;  // for the usual panels
      constexpr std::int64_t width = Width * Isa::bytes / sizeof(S);
      const dense_work<S> work = *given;
      for (; first < end; first += width) {
        const S* const panel = work.panels + first * work.depth;
        auto ahead = reinterpret_cast<std::uintptr_t>(panel + width * work.depth);
        std::int64_t row = 0;
        for (; row < work.rows && (tall == low || takes_tall_block(work.rows - row)); row += tall) {
          run_block<Isa>(work, row, first, ahead, indices_below<tall>{}, indices_below<Width>{});
        }
        if constexpr (tall != low) {
          for (; row < work.rows; row += low)
            run_block<Isa>(work, row, first, ahead, indices_below<low>{}, indices_below<Width>{});
        }
      }
    }
  }

 private:
  using base = register_block<S, lanes_along::columns, Width>;

  /// Blocks of six and four leave at most one row idle, from three rows on.
  static constexpr bool takes_tall_block(std::int64_t rows) { return rows > 8 || rows == 5 || rows == 6; }

  template <class Isa, int... Ms, int... Vs>
  TENWELD_INLINE static void run_block(const dense_work<S>& work, std::int64_t row, std::int64_t column,
                                       std::uintptr_t& ahead, indices<Ms...> rows, indices<Vs...> all) {
    constexpr std::int64_t lanes = Isa::bytes / sizeof(S);
    constexpr std::int64_t pitch = Width * lanes;
    work.operands_ahead->take_turn();
    typename base::template registers<Isa> sums[sizeof...(Ms)];
    (base::clear(sums[Ms], all), ...);
    const S* const a[] = {work.a + (row + Ms) * work.a_pitch...};
    const S* panel = work.panels + column * work.depth;
    std::int64_t k = 0;
    if constexpr (is_unrolled(lanes_along::columns, Isa::bytes) && Width > 1) {
      for (; k + 4 <= work.depth; k += 4, panel += 4 * pitch, ahead += 4 * work.pace) {
        prefetch(ahead);
        base::template add_step<Isa>(sums, a, k, panel, rows, all);
        base::template add_step<Isa>(sums, a, k + 1, panel + pitch, rows, all);
        base::template add_step<Isa>(sums, a, k + 2, panel + 2 * pitch, rows, all);
        base::template add_step<Isa>(sums, a, k + 3, panel + 3 * pitch, rows, all);
      }
    }
    for (; k < work.depth; ++k, panel += pitch, ahead += work.pace) {
      prefetch(ahead);
      base::template add_step<Isa>(sums, a, k, panel, rows, all);
    }
    S* const first = work.sums + row * work.columns + column;
    if (work.adds) (base::add_old(sums[Ms], first + Ms * work.columns, all), ...);
    (store<Isa>(sums[Ms], first + Ms * work.columns, all), ...);
  }

  template <class Isa, class Registers, int... Vs>
  TENWELD_INLINE static void store(const Registers& sums, S* target, indices<Vs...> /*all*/) {
    (sums.at[Vs].store(target + Vs * (Isa::bytes / sizeof(S))), ...);
  }
};

template <class S>
class dense_kernel {
 public:
  dense_kernel() { choose(indices_below<most_vectors>{}); }

  /// The `pace` that fetches a panel of this width while so many rows use the one before it.
  static std::uintptr_t pace_for(std::int64_t width, std::int64_t rows) {
    const std::int64_t most = is_unrolled(lanes_along::columns, simd::vector_bytes()) ? line_bytes / 4 : line_bytes;
    return static_cast<std::uintptr_t>(
        lesser(divide_up(width * std::int64_t{sizeof(S)}, divide_up(rows, most_places)), most));
  }

  /// Each panel but the last has `width` columns.
  void operator()(const dense_work<S>& work, std::int64_t width) const {
    std::int64_t whole = width;
    while (whole + width <= work.columns) whole += width;
    kernels_[(width >> lane_bits_) - 1](&work, 0, whole);
    if (whole != work.columns) kernels_[((work.columns - whole) >> lane_bits_) - 1](&work, whole, work.columns);
  }

 private:
  template <int... Is>
  void choose(indices<Is...> /*widths*/) {
    ((kernels_[Is] = simd::dispatch<dense_block<S, Is + 1>>()), ...);
  }

  int lane_bits_ = __builtin_ctz(static_cast<unsigned>(simd::vector_bytes()) / unsigned{sizeof(S)});
  typename dense_block<S, 1>::signature* kernels_[most_vectors] = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
