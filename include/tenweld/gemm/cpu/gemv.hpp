// Microkernels for a vector by a matrix, which is read once and in place, a few contiguous *lines* at a time.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/simd/dispatch.hpp"
#include "tenweld/backend/cpu/simd/matrix.hpp"
#include "tenweld/base/tuple.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm {

inline constexpr int gemv_lines = 8;

template <class S>
struct gemv_work {
  const S* matrix;
  std::int64_t pitch;
  std::int64_t lines;  ///< at most gemv_lines
  std::int64_t length;
  const S* vector;
  S* sums;
};

/// Adds to the sums. If the matrix is KMajor, each line has a sum, and else each line has an element of the vector.
template <class S, bool KMajor>
struct gemv_kernel {
  using signature = void(const gemv_work<S>*);

  template <class Isa>
  TENWELD_INLINE static void run(const gemv_work<S>* work) {
    if (work->lines == gemv_lines) return add<Isa>(*work, 0, indices_below<gemv_lines>{});
    for (std::int64_t line = 0; line < work->lines; ++line) add<Isa>(*work, line, indices_below<1>{});
  }

 private:
  template <class Isa, int... Is>
  TENWELD_INLINE static void add(const gemv_work<S>& work, std::int64_t first, indices<Is...> /*all*/) {
    using values = simd::full_reg<S, Isa>;
    constexpr int lanes = Isa::bytes / sizeof(S);
    const S* const lines[] = {work.matrix + (first + Is) * work.pitch...};
    const std::int64_t whole = work.length / lanes * lanes;
    S* const sums = work.sums;
    if constexpr (KMajor) {
      values dots[] = {Isa::template splat<lanes>(S{0 * Is})...};
      for (std::int64_t k = 0; k < whole; k += lanes) {
        const values factor = values::load(work.vector + k);
        (simd::add_product(Isa{}, dots[Is], factor, values::load(lines[Is] + k)), ...);
      }
      ((sums[first + Is] += total(dots[Is])), ...);
      for (std::int64_t k = whole; k < work.length; ++k) ((sums[first + Is] += work.vector[k] * lines[Is][k]), ...);
    } else {
      const values factors[] = {Isa::template splat<lanes>(work.vector[first + Is])...};
      for (std::int64_t n = 0; n < whole; n += lanes) {
        values sum = values::load(sums + n);
        (simd::add_product(Isa{}, sum, factors[Is], values::load(lines[Is] + n)), ...);
        sum.store(sums + n);
      }
      for (std::int64_t n = whole; n < work.length; ++n) ((sums[n] += work.vector[first + Is] * lines[Is][n]), ...);
    }
  }

  template <int Lanes>
  TENWELD_INLINE static S total(const simd::reg<S, Lanes>& all) {
    if constexpr (Lanes * sizeof(S) > 16) {
      using half = simd::reg<S, Lanes / 2>;
      return total(half(*half::load(all.lane) + *half::load(all.lane + Lanes / 2)));
    } else {
      S sum = 0;
      for (const S each : all.lane) sum += each;
      return sum;
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::host::gemm
