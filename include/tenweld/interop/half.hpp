// CUDA's __half and __nv_bfloat16, whose bits are those of float16 and bfloat16. Needs CUDA's headers, but not nvcc.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <concepts>
#include <type_traits>
#include <utility>

#include "tenweld/tensor.hpp"

namespace tenweld::inline v1 {

TENWELD_HOST_DEVICE inline float16 from_cuda(__half x) { return float16::from_bits(static_cast<__half_raw>(x).x); }
TENWELD_HOST_DEVICE inline bfloat16 from_cuda(__nv_bfloat16 x) {
  return bfloat16::from_bits(static_cast<__nv_bfloat16_raw>(x).x);
}

TENWELD_HOST_DEVICE inline __half to_cuda(float16 x) { return __half_raw{x.bits()}; }
TENWELD_HOST_DEVICE inline __nv_bfloat16 to_cuda(bfloat16 x) { return __nv_bfloat16_raw{x.bits()}; }

namespace detail {

template <class T>
concept cuda_short_floating = std::same_as<const T, const __half> || std::same_as<const T, const __nv_bfloat16>;

template <class To, class From>
using as_const_as = std::conditional_t<std::is_const_v<From>, const To, To>;

/// So `wrap` gives a view of float16 or bfloat16.
template <cuda_short_floating T>
struct wrapped_as<T> {
  using type = as_const_as<decltype(from_cuda(std::declval<T>())), T>;
};

}  // namespace detail

/// The same address, as a pointer to our type.
template <detail::cuda_short_floating T>
TENWELD_HOST_DEVICE auto* from_cuda(T* pointer) {
  return reinterpret_cast<detail::as_const_as<decltype(from_cuda(*pointer)), T>*>(pointer);
}

/// The same address, as a pointer to CUDA's type.
template <class T>
  requires detail::short_floating<std::remove_const_t<T>>
TENWELD_HOST_DEVICE auto* to_cuda(T* pointer) {
  return reinterpret_cast<detail::as_const_as<decltype(to_cuda(*pointer)), T>*>(pointer);
}

}  // namespace tenweld::inline v1
