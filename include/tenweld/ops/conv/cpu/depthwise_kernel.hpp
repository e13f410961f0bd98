// The microkernel of a depthwise layer that reads every input of a row, with lanes along the channels. It has so few
// products for each load that it goes through memory in order, all channels of a few places at a time, and loads an
// input once for several taps.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/simd/full_pack.hpp"
#include "tenweld/gemm/cpu/microkernel.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv {

/// One row of steps, or several. The weights are [register][tap][lane].
template <class S>
struct depthwise_work {
  const S* patch;
  S* sums;
  const gemm::place* rows;
  std::int64_t row_count;
  std::int64_t steps;   ///< of each row
  gemm::place advance;  ///< from one step to the next
  const std::int64_t* offsets;
  std::int64_t taps;
  std::int64_t run;  ///< so many taps in a row read what neighbouring steps do
  bool runs_backward;
  const S* weights;
  std::int64_t channels;  ///< whole registers
  gemm::prefetcher* operands_ahead;
};

template <class S>
struct depthwise_kernel {
  using signature = void(const depthwise_work<S>*);
  static constexpr int long_block = 8;
  static constexpr int short_block = 4;

  template <class Isa>
  TENWELD_INLINE static void run(const depthwise_work<S>* given) {
    const depthwise_work<S> work = *given;
    for (const gemm::place* row = work.rows; row != work.rows + work.row_count; ++row) {
      std::int64_t step = 0;
      for (; step + long_block <= work.steps; step += long_block) {
        run_block<Isa>(work, *row, step, indices_below<long_block>{});
      }
      // The last block overlaps the one before it.
      for (; step < work.steps && work.steps >= short_block; step += short_block) {
        run_block<Isa>(work, *row, lesser(step, work.steps - short_block), indices_below<short_block>{});
      }
      for (; step < work.steps; ++step) run_block<Isa>(work, *row, step, indices_below<1>{});
    }
  }

 private:
  template <class Isa>
  using values = simd::full_reg<S, Isa>;

  template <class Isa>
  TENWELD_INLINE static values<Isa> load(const S* from) {
    return Isa::opaque(values<Isa>::load(from));
  }

  /// Input I meets tap J at step I - J.
  template <int I, int Steps, class Isa, int... Js>
  TENWELD_INLINE static void add_input(values<Isa>* sums, const S*& input, std::int64_t pitch,
                                       const values<Isa>* weights, indices<Js...> /*taps*/) {
    const values<Isa> x = load<Isa>(input);
    input += pitch;
    ((I >= Js && I - Js < Steps ? simd::add_product(Isa{}, sums[I >= Js && I - Js < Steps ? I - Js : 0], x, weights[Js])
                                : void()),
     ...);
  }

  template <int Steps, class Isa, int... Js, int... Is>
  TENWELD_INLINE static void add_taps(values<Isa>* sums, const S* input, std::int64_t pitch, const S*& weights,
                                      std::int64_t weight_pitch, indices<Js...> taps, indices<Is...> /*inputs*/) {
    const values<Isa> held[] = {load<Isa>(weights + Js * weight_pitch)...};
    weights += std::int64_t{sizeof...(Js)} * weight_pitch;
    (add_input<Is, Steps, Isa>(sums, input, pitch, held, taps), ...);
  }

  template <int Taps, int Steps, class Isa>
  TENWELD_INLINE static void add_run(values<Isa>* sums, const S*& input, std::int64_t pitch, const S*& weights,
                                     std::int64_t weight_pitch) {
    add_taps<Steps, Isa>(sums, input, pitch, weights, weight_pitch, indices_below<Taps>{},
                         indices_below<Steps + Taps - 1>{});
    input += Taps * pitch;
  }

  template <class Isa, int... Ms>
  TENWELD_INLINE static void run_block(const depthwise_work<S>& work, gemm::place row, std::int64_t step,
                                       indices<Ms...> /*steps*/) {
    constexpr int steps = sizeof...(Ms);
    constexpr std::int64_t lanes = Isa::bytes / sizeof(S);
    const std::int64_t pitch = work.advance.in_patch;
    const std::int64_t first = work.runs_backward ? work.run - 1 : 0;
    const std::int64_t weight_pitch = work.runs_backward ? -lanes : lanes;
    for (std::int64_t channel = 0; channel < work.channels; channel += lanes) {
      values<Isa> sums[] = {Isa::template splat<lanes>(S{Ms * 0})...};
      const S* const patch = work.patch + row.in_patch + step * pitch + channel;
      for (std::int64_t tap = first; tap < work.taps; tap += work.run) {
        work.operands_ahead->take_turn();
        const S* input = patch + work.offsets[tap];
        const S* weights = work.weights + channel * work.taps + tap * lanes;
        std::int64_t left = work.run;
        if constexpr (steps == long_block) {
          for (; left > 4 || left == 3; left -= 3) add_run<3, steps, Isa>(sums, input, pitch, weights, weight_pitch);
        }
        if constexpr (steps > 1) {
          for (; left > 1; left -= 2) add_run<2, steps, Isa>(sums, input, pitch, weights, weight_pitch);
        }
        for (; left > 0; --left) add_run<1, steps, Isa>(sums, input, pitch, weights, weight_pitch);
      }
      S* const target = work.sums + row.in_sums + step * work.advance.in_sums + channel;
      (sums[Ms].store(target + Ms * work.advance.in_sums), ...);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::conv
