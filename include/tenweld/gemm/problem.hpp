// The operands and the epilogue of a GEMM, C[m, n] = sum over k of A[m, k] * B[k, n], as both devices get them.
// *Rows* run along M and *columns* along N.
#pragma once

#include <cstdint>

#include "tenweld/layout/loop.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

// A tensor has five axes, numbered as in a `loop`. Its *channels* are the columns of an output, and whichever of K, M
// and N an operand is loaded along. The other axes make up the rows and the batch.
inline constexpr int channel_axis = 3;
inline constexpr int batch_axis = 4;
inline constexpr int gemm_rank = 5;

/// Strides count elements, and may be anything. A plan takes T as void.
template <class T>
struct gemm_tensor {
  const T* data;
  std::int64_t strides[gemm_rank];

  bool operator==(const gemm_tensor&) const = default;
  [[nodiscard]] gemm_tensor<void> erased() const {
    return {data, {strides[0], strides[1], strides[2], strides[3], strides[4]}};
  }
};

inline std::int64_t offset_of(const std::int64_t (&start)[gemm_rank], const std::int64_t* strides) {
  std::int64_t offset = 0;
  for (int axis = 0; axis < gemm_rank; ++axis) offset += start[axis] * strides[axis];
  return offset;
}

/// Whether the channels lie closer together in memory than the positions do.
inline bool has_channels_innermost(const std::int64_t* strides) {
  for (int axis = 0; axis < channel_axis; ++axis) {
    if (strides[axis] != 0 && magnitude(strides[axis]) <= magnitude(strides[channel_axis])) return false;
  }
  return strides[channel_axis] != 0;
}

/// An epilogue with more tensors than this runs after the GEMM, and not inside it.
inline constexpr int max_fused_tensors = 12;

/// What becomes of each sum: a program runs on it. `operands` has the outputs and then the inputs of that program, with
/// gemm_rank axes. An input whose bit is set in SumSlots is the sum itself, and its operand means nothing.
template <class Program, std::uint64_t SumSlots>
struct fused_program {
  using program_type = Program;
  static constexpr std::uint64_t sum_slots = SumSlots;
  static constexpr int tensor_count = Program::operand_count - __builtin_popcountll(SumSlots);

  const Program& program;
  operand* operands;
};

}  // namespace tenweld::inline v1::detail
