// Sums as cuBLAS's product of a matrix with a vector of ones.
#if __has_include(<cublas_v2.h>)  // The linter reads this file even where cuBLAS is absent.

#include <cublas_v2.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "families/axes.hpp"
#include "gpu/device.hpp"
#include "gpu/peers/cublas/handle.hpp"
#include "support/autotune.hpp"

namespace bench::cublas {
namespace {

using buffer = std::shared_ptr<float>;

buffer filled(std::int64_t size, float value) {
  const std::vector<float> values(static_cast<std::size_t>(size), value);
  const std::int64_t bytes = size * std::int64_t{sizeof(float)};
  buffer made(static_cast<float*>(allocate(bytes)), cudaFree);
  copy(made.get(), values.data(), bytes);
  return made;
}

/// Row-major, which cuBLAS sees transposed.
struct matrix {
  const float* x;
  std::int64_t rows;
  std::int64_t columns;

  void sum_rows(const buffer& ones, float* out) const { multiply(CUBLAS_OP_T, ones, 0, out); }
  /// `kept` times the old contents of `out` are added.
  void sum_columns(const buffer& ones, float* out, float kept = 0) const { multiply(CUBLAS_OP_N, ones, kept, out); }

  void multiply(cublasOperation_t operation, const buffer& ones, float beta, float* out) const {
    const float alpha = 1;
    const auto width = static_cast<int>(columns);
    check(cublasSgemv(handle(), operation, width, static_cast<int>(rows), &alpha, x, width, ones.get(), 1, &beta, out,
                      1));
  }
};

/// Reads `fold` rows as one, since a narrow matrix leaves most of the gpu idle, and then sums the partial sums.
implementation folded_column_sums(const column_sums& w, std::int64_t fold, const buffer& ones) {
  return {"fold_" + std::to_string(fold), [=, partial = filled(fold * w.columns, 0)] {
            const std::int64_t left_over = w.rows % fold;
            matrix{w.x, w.rows / fold, fold * w.columns}.sum_columns(ones, fold == 1 ? w.out : partial.get());
            if (fold > 1) matrix{partial.get(), fold, w.columns}.sum_columns(ones, w.out);
            if (left_over > 0) {
              matrix{w.x + (w.rows - left_over) * w.columns, left_over, w.columns}.sum_columns(ones, w.out, 1);
            }
            return output{.data = w.out, .size = w.size};
          }};
}

std::function<output()> prepare_column_sums(const column_sums& w) {
  const buffer ones = filled(w.rows, 1);
  std::vector<implementation> ways;
  for (std::int64_t fold = 1; fold <= w.rows && fold <= 1 << 16; fold *= 4) {
    ways.push_back(folded_column_sums(w, fold, ones));
  }
  return
      [best = fastest("Sums of " + std::to_string(w.columns) + " columns", ways, device_time)] { return best.run(); };
}

std::function<output()> prepare_row_sums(const row_sums& w) {
  if (w.rows == 1) return prepare_column_sums({{w.out, w.size, w.threads, w.x, w.columns, 1}});
  return [w, ones = filled(w.columns, 1)] {
    matrix{w.x, w.rows, w.columns}.sum_rows(ones, w.out);
    return output{.data = w.out, .size = w.size};
  };
}

std::function<output()> prepare_channel_sums(const channel_sums& w) {
  return [w, ones = filled(w.columns + w.images, 1), partial = filled(w.images * w.rows, 0)] {
    matrix{w.x, w.images * w.rows, w.columns}.sum_rows(ones, partial.get());
    matrix{partial.get(), w.images, w.rows}.sum_columns(ones, w.out);
    return output{.data = w.out, .size = w.size};
  };
}

const prepared_peer<row_sums> row_sums_peer("cublas", prepare_row_sums);
const prepared_peer<column_sums> column_sums_peer("cublas", prepare_column_sums);
const prepared_peer<channel_sums> channel_sums_peer("cublas", prepare_channel_sums);

}  // namespace
}  // namespace bench::cublas

#endif
