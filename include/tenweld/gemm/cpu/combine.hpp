// Linear combinations of rows, which are all that Winograd's transforms need:
//   to[place.in_sums + i] = sum over the terms of factor * from[place.in_patch + source + i]
#pragma once

#include <cstdint>
#include <span>

#include "tenweld/backend/cpu/simd/full_pack.hpp"
#include "tenweld/gemm/cpu/microkernel.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

inline constexpr int most_terms = 7;

struct combination {
  int count = 0;
  std::int32_t sources[most_terms] = {};
  double factors[most_terms] = {};

  void add(std::int64_t source, double factor) {
    if (factor == 0) return;
    sources[count] = static_cast<std::int32_t>(source);
    factors[count++] = factor;
  }

  bool operator==(const combination&) const = default;
};

/// Rows of whole registers.
struct combined_rows {
  std::span<const place> places;
  std::int64_t length;
  std::int64_t source_pitch;  ///< from one source to the next
};

template <class S, int Terms>
struct row_combiner {
  using signature = bool(S*, const S*, const combination*, const combined_rows*);

  template <class Isa>
  TENWELD_INLINE static bool run(S* to, const S* from, const combination* terms, const combined_rows* rows) {
    return run_terms<Isa>(to, from, *terms, *rows, indices_below<Terms>{});
  }

 private:
  template <class Pack, int... Ts>
  TENWELD_INLINE static Pack sum_at(const S* const* sources, const Pack* factors, std::int64_t i,
                                    indices<Ts...> /*all*/) {
    Pack sum = S{0};
    ((sum = simd::fma(simd::load_pack<Pack>(sources[Ts] + i), factors[Ts], sum)), ...);
    return sum;
  }

  template <class Pack>
  TENWELD_INLINE static Pack nan_unless_finite(const Pack& x) {
    return simd::opaque(x) - x;
  }

  template <class Isa, int... Ts>
  TENWELD_INLINE static bool run_terms(S* to, const S* from, const combination& terms, const combined_rows rows,
                                       indices<Ts...> all) {
    using values = simd::full_pack<S, Isa>;
    constexpr std::int64_t lanes = Isa::bytes / sizeof(S);
    const values factors[] = {values(static_cast<S>(terms.factors[Ts]))...};
    const S* const sources[] = {from + terms.sources[Ts] * rows.source_pitch...};
    values spoiled = S{0};
    // With few terms, counting the registers would take as long as summing them.
    const std::int64_t unrolled = Terms == 2 || Terms == 3 ? rows.length & -(4 * lanes) : 0;
    if constexpr (Terms == 2 || Terms == 3) {
      for (const place at : unrolled != 0 ? rows.places : rows.places.first(0)) {
        S* target = to + at.in_sums;
        std::int64_t i = at.in_patch;
        do {
          const values sums[] = {sum_at(sources, factors, i, all), sum_at(sources, factors, i + lanes, all),
                                 sum_at(sources, factors, i + 2 * lanes, all),
                                 sum_at(sources, factors, i + 3 * lanes, all)};
          sums[0].value.store(target);
          sums[1].value.store(target + lanes);
          sums[2].value.store(target + 2 * lanes);
          sums[3].value.store(target + 3 * lanes);
          spoiled = spoiled | nan_unless_finite((sums[0] + sums[1]) + (sums[2] + sums[3]));
          target += 4 * lanes;
        } while ((i += 4 * lanes) != at.in_patch + unrolled);
      }
    }
    for (const place at : unrolled != rows.length ? rows.places : rows.places.first(0)) {
      for (std::int64_t i = unrolled; i != rows.length; i += lanes) {
        const values sum = sum_at(sources, factors, at.in_patch + i, all);
        sum.value.store(to + at.in_sums + i);
        spoiled = spoiled | nan_unless_finite(sum);
      }
    }
    return !simd::any_lane(simd::is_nan(spoiled));
  }
};

template <class S>
class combiner {
 public:
  combiner() { choose(indices_below<most_terms>{}); }

  /// Says whether all results are finite, or at times no if they are near the largest float. There is at least one
  /// term.
  bool operator()(S* to, const S* from, const combination& terms, const combined_rows& rows) const {
    return kernels_[terms.count - 1](to, from, &terms, &rows);
  }

 private:
  template <int... Is>
  void choose(indices<Is...> /*counts*/) {
    ((kernels_[Is] = simd::dispatch<row_combiner<S, Is + 1>>()), ...);
  }

  typename row_combiner<S, 1>::signature* kernels_[most_terms] = {};
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
