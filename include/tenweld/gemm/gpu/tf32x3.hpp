// 3xTF32: a product of floats as three on the tensor cores, a b = a_big b_big + a_big b_small + a_small b_big, after
// Ootomo and Yokota (2022). Tensor cores round their accumulator toward zero, so each short sum starts from zero, takes
// the small products first, and is added to the total outside them.
//
// A *wild* operand cannot be split: an infinity would meet a zero remainder, a huge one might overflow, and a tiny
// one's remainder would lose its bits. Its products are added by FMA, and the tensor cores get a zero in its place.
#pragma once

#include "tenweld/backend/gpu/ptx/mma.hpp"
#include "tenweld/backend/gpu/warp.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

inline constexpr float largest_tame = 0x1p60F;
inline constexpr float smallest_tame = 0x1p-100F;

TENWELD_DEVICE bool is_wild(float x) { return fabsf(x) > largest_tame || (fabsf(x) < smallest_tame && x != 0); }

TENWELD_DEVICE std::uint32_t tamed(std::uint32_t bits) { return is_wild(__uint_as_float(bits)) ? 0 : bits; }

TENWELD_DEVICE void add_if_wild(float& sum, float a, float b) {
  if (is_wild(a) || is_wild(b)) sum = ::fmaf(a, b, sum);
}

/// Whether any of many operands `is_wild`, in fewer instructions. A NaN passes through the split.
class wild_finder {
 public:
  TENWELD_DEVICE void see(std::uint32_t bits) {
    largest_ = fmaxf(largest_, fabsf(__uint_as_float(bits)));
    least_rank_ = ::min(least_rank_, rank_of(bits));
  }
  TENWELD_DEVICE void see(const operand_fragment& f) {
#pragma unroll
    for (const std::uint32_t word : f.words) see(word);
  }
  [[nodiscard]] TENWELD_DEVICE bool has_found() const {
    return largest_ > largest_tame || least_rank_ < rank_of(__float_as_uint(smallest_tame));
  }

 private:
  /// Orders by magnitude, with zeros last.
  TENWELD_DEVICE static std::uint32_t rank_of(std::uint32_t bits) { return 2 * bits - 1; }

  float largest_ = 0;
  std::uint32_t least_rank_ = ~0U;
};

inline constexpr std::uint32_t tf32_mask = ~0x1fffU;
inline constexpr std::uint32_t tf32_half_ulp = 0x1000;

/// What the tensor cores leave out of a float.
TENWELD_DEVICE std::uint32_t tf32_remainder(std::uint32_t bits, std::uint32_t big) {
  return __float_as_uint(__uint_as_float(bits) - __uint_as_float(big & tf32_mask));
}

struct split_fragment {
  operand_fragment big;
  operand_fragment rest;

  split_fragment() = default;
  TENWELD_DEVICE explicit split_fragment(const operand_fragment& f) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      big.words[i] = f.words[i] + tf32_half_ulp;
      rest.words[i] = tf32_remainder(f.words[i], big.words[i]);
    }
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
