// cuBLAS's GEMM with float sums, and its GEMV for one row of floats. The faster counts.
#if __has_include(<cublas_v2.h>)  // The linter reads this file even where cuBLAS is absent.

#include <cublas_v2.h>

#include <cstdint>

#include "families/matmul.hpp"
#include "gpu/peers/cublas/handle.hpp"

namespace bench::cublas {
namespace {

constexpr float one = 1;
constexpr float zero = 0;

int narrow(std::int64_t count) { return static_cast<int>(count); }

// cuBLAS sees each matrix transposed, so the operands change places.
struct gemm {
  static output run(const matrix_product& w) {
    const cudaDataType type = w.math == conv_math::f16 ? CUDA_R_16F : CUDA_R_32F;
    const cublasComputeType_t sums = w.math == conv_math::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const cublasOperation_t of_b = w.transposes_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    const int m = narrow(w.m);
    const int n = narrow(w.n);
    const int k = narrow(w.k);
    check(w.batch == 1
              ? cublasGemmEx(handle(), of_b, CUBLAS_OP_N, n, m, k, &one, w.b, type, narrow(w.b_pitch()), w.a, type, k,
                             &zero, w.out, type, n, sums, CUBLAS_GEMM_DEFAULT)
              : cublasGemmStridedBatchedEx(handle(), of_b, CUBLAS_OP_N, n, m, k, &one, w.b, type, narrow(w.b_pitch()),
                                           w.n * w.k, w.a, type, k, w.m * w.k, &zero, w.out, type, n, w.m * w.n,
                                           narrow(w.batch), sums, CUBLAS_GEMM_DEFAULT));
    return w.finish();
  }
};

struct gemv {
  static bool serves(const matrix_product& w) { return w.batch * w.m == 1 && w.math != conv_math::f16; }

  static output run(const matrix_product& w) {
    const int pitch = narrow(w.b_pitch());
    check(cublasSgemv(handle(), w.transposes_b ? CUBLAS_OP_T : CUBLAS_OP_N, pitch, narrow(w.n * w.k / pitch), &one,
                      static_cast<const float*>(w.b), pitch, static_cast<const float*>(w.a), 1, &zero,
                      static_cast<float*>(w.out), 1));
    return w.finish();
  }
};

const peer<gemm, matrix_product> gemm_peer("cublas");
const peer<gemv, matrix_product> gemv_peer("cublas_gemv");

}  // namespace
}  // namespace bench::cublas

#endif
