// A layer's kernel counts in 32 bits where it can, and has a slower form in 64.
#pragma once

#include "tenweld/layout/divider.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Below this, twice a position still fits.
inline constexpr std::int64_t narrow_limit = std::int64_t{1} << 30;

/// Takes one axis off a flat position.
template <class Index>
class axis_splitter {
 public:
  axis_splitter() = default;
  explicit axis_splitter(std::int64_t extent) : extent_(extent) {}

  /// Returns the position on the axis, and leaves the rest in `n`.
  TENWELD_DEVICE Index split(Index& n) const {
    if constexpr (sizeof(Index) == 4) {
      auto rest = static_cast<std::uint32_t>(n);
      const std::uint32_t own = extent_.split(rest);
      n = static_cast<Index>(rest);
      return static_cast<Index>(own);
    } else {
      const Index own = n % extent_;
      n /= extent_;
      return own;
    }
  }

 private:
  std::conditional_t<sizeof(Index) == 4, divider, std::int64_t> extent_{1};
};

template <class Index>
TENWELD_DEVICE Index thread_number() {
  return static_cast<Index>(blockIdx.x) * static_cast<Index>(blockDim.x) + static_cast<Index>(threadIdx.x);
}

inline bool are_vec_aligned(const void* a, const void* b) {
  return (reinterpret_cast<std::uintptr_t>(a) | reinterpret_cast<std::uintptr_t>(b)) % 16 == 0;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
