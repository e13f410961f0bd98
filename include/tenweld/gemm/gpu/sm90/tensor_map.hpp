// Describes operands to TMA. These need the device's context to be current, and throw device_error.
#pragma once

#include "tenweld/backend/gpu/ptx/sm90.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/gemm/config.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// A tensor in global memory, innermost axis first.
struct tma_tensor {
  CUtensorMapDataType type;
  const void* data;
  cuuint64_t extents[gemm_rank];
  cuuint64_t strides[gemm_rank - 1];  ///< in bytes, from axis 1 on

  tma_tensor(CUtensorMapDataType element, const void* first, const std::int64_t (&shape)[gemm_rank],
             const std::int64_t (&steps)[gemm_rank - 1])
      : type(element), data(first) {
    for (int axis = 0; axis < gemm_rank; ++axis) extents[axis] = static_cast<cuuint64_t>(shape[axis]);
    for (int axis = 1; axis < gemm_rank; ++axis) strides[axis - 1] = static_cast<cuuint64_t>(steps[axis - 1]);
  }
};

/// TMA rounds to tf32 as it copies.
inline CUtensorMapDataType tma_type_of(const gemm_element& element) {
  if (element.tf32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  return element.size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

/// What lies outside the tensor is read as zeros.
template <class Encode, class... Box>
CUtensorMap encode_map(const char* op, const char* name, const tma_tensor& x, CUtensorMapSwizzle swizzle, Box... box) {
  static std::atomic<void*> known = nullptr;
  auto* const encode = reinterpret_cast<Encode*>(driver_entry(name, known));
  if (encode == nullptr) fail_call(op, name, cudaErrorSymbolNotFound);
  CUtensorMap map{};
  check(op, name,
        static_cast<cudaError_t>(encode(&map, x.type, gemm_rank, const_cast<void*>(x.data), x.extents, x.strides,
                                        box..., CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
  return map;
}

/// A copy takes a `box`.
inline CUtensorMap tiled_map(const char* op, const tma_tensor& x, const int (&box)[gemm_rank],
                             CUtensorMapSwizzle swizzle) {
  const cuuint32_t steps[gemm_rank] = {1, 1, 1, 1, 1};
  cuuint32_t extents[gemm_rank];
  for (int axis = 0; axis < gemm_rank; ++axis) extents[axis] = static_cast<cuuint32_t>(box[axis]);
  return encode_map<decltype(cuTensorMapEncodeTiled)>(op, "cuTensorMapEncodeTiled", x, swizzle, +extents, +steps);
}

/// A copy takes so many `channels` of so many `pixels`, and swizzles them. Pixels go by `steps` through axes 1 to 3,
/// from `before` the tensor's start to `after` its end.
inline CUtensorMap im2col_map(const char* op, const tma_tensor& x, const int (&before)[3], const int (&after)[3],
                              const cuuint32_t (&steps)[gemm_rank], int channels, int pixels) {
  return encode_map<decltype(cuTensorMapEncodeIm2col)>(op, "cuTensorMapEncodeIm2col", x, CU_TENSOR_MAP_SWIZZLE_128B,
                                                       +before, +after, static_cast<cuuint32_t>(channels),
                                                       static_cast<cuuint32_t>(pixels), +steps);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
