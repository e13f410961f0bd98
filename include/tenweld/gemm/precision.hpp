// How exactly a product of matrices is computed.
#pragma once

#include <cstdint>

namespace tenweld::inline v1 {

enum class gemm_precision : std::uint8_t {
  exact,
  tf32,  ///< float operands may be rounded to 11 bits, so that tensor cores can multiply them
  fast,  ///< the fastest way that is about as accurate as tf32
};
inline constexpr gemm_precision exact = gemm_precision::exact;
inline constexpr gemm_precision tf32 = gemm_precision::tf32;
inline constexpr gemm_precision fast = gemm_precision::fast;

}  // namespace tenweld::inline v1
