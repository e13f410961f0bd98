// Batched products with random strides, checked against three plain loops.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "support/layouts.hpp"
#include "tenweld/matmul.hpp"

namespace test {

struct matmul_case {
  std::int64_t batch;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
};

/// Its extents are near the sizes of chunks, tiles and blocks.
inline matmul_case random_matmul(random_engine& random, std::int64_t most_products) {
  while (true) {
    const auto side = [&] {
      return one_of(random, {1, 1, 2, 4, 5, 8, 13, 24, 64, 72, 129, 136, 264, 300, 1100, 4200});
    };
    const matmul_case c{one_of(random, {1, 1, 1, 2, 7}), side(), side(), side()};
    if (c.batch * c.m * c.n * c.k <= most_products) return c;
  }
}

/// Small whole numbers, so that any order of adding gives one result.
template <class T>
class matmul_trial {
 public:
  [[gnu::noinline]] matmul_trial(random_engine& random, const matmul_case& c)
      : a(random, {c.batch, c.m, c.k}, 4),
        b(random, {c.batch, c.k, c.n}, 4),
        out_(random, {c.batch, c.m, c.n}, false),
        blank_(random_values<T>(random, out_.end)),
        expected_(blank_) {
    const std::vector<std::size_t> places = out_.places();
    const auto n = static_cast<std::size_t>(c.n);
    const auto k = static_cast<std::size_t>(c.k);
    std::vector<float> right(b.values.size());
    for (std::size_t i = 0; i < right.size(); ++i) right[i] = static_cast<float>(b.values[i]);
    for (std::size_t row = 0; row < places.size() / n; ++row) {
      std::vector<float> sums(n);
      for (std::size_t i = 0; i < k; ++i) {
        const auto factor = static_cast<float>(a.values[row * k + i]);
        const float* const line = &right[(row / static_cast<std::size_t>(c.m) * k + i) * n];
        float* const sum = sums.data();
        for (std::size_t j = 0; j < n; ++j) sum[j] += factor * line[j];
      }
      for (std::size_t j = 0; j < n; ++j) expected_[places[row * n + j]] = static_cast<T>(sums[j]);
    }
  }

  /// Where the destination's whole buffer first differs from what it should hold.
  [[nodiscard, gnu::noinline]] std::string run(tw::gemm_precision precision) const {
    auto buffer = upload(blank_);
    tw::assign(out_.over(buffer), tw::matmul(a.view, b.view, precision));
    const std::string text = difference(tw::to_vector(buffer), expected_);
    return text.empty() ? text
                        : text + " of " + describe(a.place) + " by " + describe(b.place) + " into " + describe(out_);
  }

  /// tf32 concerns only float.
  static std::vector<tw::gemm_precision> precisions() {
    return std::is_same_v<T, float> ? std::vector{tw::exact, tw::tf32} : std::vector{tw::exact};
  }

  random_view<T, 3> a;
  random_view<T, 3> b;

 private:
  layout<3> out_;
  std::vector<T> blank_;
  std::vector<T> expected_;
};

}  // namespace test
