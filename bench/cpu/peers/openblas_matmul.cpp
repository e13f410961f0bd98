// OpenBLAS's GEMM for each matrix of a batch, or its GEMV for one row.
#include <cblas.h>

#include <cstdint>

#include "families/matmul.hpp"

extern "C" [[gnu::weak]] void omp_set_num_threads(int);

namespace bench {
namespace {

struct openblas {
  static output run(const matrix_product& w) {
    // An OpenMP build hangs if OpenMP's count, which oneDNN's rows set too, differs from its own.
    if (omp_set_num_threads != nullptr) omp_set_num_threads(w.threads);
    openblas_set_num_threads(w.threads);
    const auto m = static_cast<int>(w.m);
    const auto n = static_cast<int>(w.n);
    const auto k = static_cast<int>(w.k);
    const auto pitch = static_cast<int>(w.b_pitch());
    for (std::int64_t i = 0; i < w.batch; ++i) {
      const float* a = static_cast<const float*>(w.a) + i * w.m * w.k;
      const float* b = static_cast<const float*>(w.b) + i * w.k * w.n;
      float* out = static_cast<float*>(w.out) + i * w.m * w.n;
      if (m == 1) {
        cblas_sgemv(CblasRowMajor, w.transposes_b ? CblasNoTrans : CblasTrans, w.transposes_b ? n : k, pitch, 1, b,
                    pitch, a, 1, 0, out, 1);
      } else {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, w.transposes_b ? CblasTrans : CblasNoTrans, m, n, k, 1, a, k, b, pitch,
                    0, out, n);
      }
    }
    return w.finish();
  }
};

const peer<openblas, matrix_product> matmul_peer("openblas");

}  // namespace
}  // namespace bench
