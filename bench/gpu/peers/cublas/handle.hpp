#pragma once

#include <cublas_v2.h>

#include <stdexcept>

namespace bench::cublas {

inline void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

inline cublasHandle_t handle() {
  static cublasHandle_t made = nullptr;
  if (made == nullptr) check(cublasCreate(&made));
  return made;
}

}  // namespace bench::cublas
