// Reads the operands of mma.sync from a stage of the warp-specialised mainloop.
#pragma once

#include "tenweld/backend/gpu/ptx/mma.hpp"
#include "tenweld/gemm/gpu/sm90/layouts.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Where a lane's `ldmatrix` finds a warp's rows of A, or its columns of B. Only 16-bit elements can be MN-major.
template <class T, operand_layout Layout, bool IsA>
  requires(Layout != operand_layout::mn_major || sizeof(T) == 2)
class fragment_reader {
 public:
  /// The operand starts `start` bytes into a stage, and the warp at its line `first`, a multiple of the lines that it
  /// takes, of `lines`.
  TENWELD_DEVICE fragment_reader(int start, int first, int lines, int lane) : pitch_(lines * chunk_bytes) {
    // The four matrices differ first in the rows for A, and first in K for B.
    const int line = first + (IsA ? lane / 8 % 2 : lane / 16) * 8;
    const int chunk = IsA ? lane / 16 : lane / 8 % 2;
    if constexpr (Layout == operand_layout::interleaved) {
      offset_ = start + chunk * pitch_ + (line + lane % 8) * chunk_bytes;
    } else if constexpr (Layout == operand_layout::k_major) {
      offset_ = swizzle(start + (line + lane % 8) * swizzle_bytes + chunk * chunk_bytes, plane_chunk_bits);
    } else {
      const int in_plane = (8 * chunk + lane % 8) * swizzle_bytes + line % plane_side<T> * int{sizeof(T)};
      offset_ = swizzle(start + line / plane_side<T> * plane_bytes<T> + in_plane, plane_chunk_bits);
    }
  }

  /// A `block` of 16 lines, at two chunks of K.
  TENWELD_DEVICE operand_fragment load(const std::byte* stage, int chunk, int block) const {
    if constexpr (Layout == operand_layout::interleaved) {
      return ldmatrix(stage + offset_ + chunk * pitch_ + block * 16 * chunk_bytes);
    } else if constexpr (Layout == operand_layout::k_major) {
      return ldmatrix(stage + (offset_ ^ chunk * chunk_bytes) + block * 16 * swizzle_bytes);
    } else {
      return ldmatrix<true>(stage + (offset_ ^ block * 2 * chunk_bytes) + chunk * 8 * swizzle_bytes);
    }
  }

 private:
  int pitch_;
  int offset_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
