// The matrix product workload.
#pragma once

#include <cstdint>
#include <functional>

#include "families/conv.hpp"
#include "support/peer.hpp"

namespace bench {

/// Row-major [batch, m, k] by [batch, k, n], or by the transpose of [batch, n, k].
struct matrix_product {
  std::int64_t batch;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  bool transposes_b = false;
  conv_math math = conv_math::f32;
  int threads = 1;
  const void* a = nullptr;
  const void* b = nullptr;
  void* out = nullptr;
  /// What a peer runs on its product, as a pass of its own. It may be empty.
  std::function<void()> pass = nullptr;

  [[nodiscard]] std::int64_t b_pitch() const { return transposes_b ? k : n; }

  [[nodiscard]] output finish() const {
    if (pass) pass();
    return {.data = out, .size = batch * m * n};
  }
};

}  // namespace bench
