// Convolutions on the GPU.
#pragma once

#include "tenweld/ops/conv/gpu/col2im/kernel.hpp"
#include "tenweld/ops/conv/gpu/direct/kernel.hpp"
#include "tenweld/ops/conv/gpu/direct/upsampling.hpp"
#include "tenweld/ops/conv/gpu/filter_rewrite.hpp"
#include "tenweld/ops/conv/gpu/halves.hpp"
#include "tenweld/ops/conv/gpu/multistage/kernel.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/kernel.hpp"
#include "tenweld/ops/conv/gpu/swap_ab.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// Returns `attempt(mma)` for the problem's mma_policy, or false if its sums are doubles.
template <class T, class Attempt>
bool try_with_float_sums(const conv_problem& problem, const Attempt& attempt) {
  if constexpr (std::same_as<T, float>) {
    if (problem.tf32) return attempt(mma_policy<T, true, true>{});
  }
  if constexpr (sizeof(T) < 8) return attempt(mma_policy<T, false, true>{});
  return false;
}

/// Queues a piece with a kernel that suits it better than the tiled and the direct one, or returns false.
template <class Mma, class T, class Epilogue>
bool try_specialised(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& x,
                     const conv_weights<T>& w, kernel_weights<T>& weights, const Epilogue& epilogue) {
  const conv_problem& problem = piece.problem;
  if constexpr (Epilogue::length == 4) {
    if (!weights.tiles) return try_upsampling(op, device, piece, x, weights.data(), epilogue);
    tma_conv_launcher<Mma, Epilogue> tma(op, device, piece, x, epilogue, weights.spare_bytes);
    if (!weights.is_packed() && tma.try_over_im2col(w)) return true;
    if (weights.has_plain_chunks() && has_tma_channels(problem)) return tma.try_run(weights.data());
  }
  return weights.has_plain_chunks() && problem.transposed &&
         try_spreading<Mma>(op, device, problem, chunk_source::of(x, piece.in_start, problem.in_channels),
                            weights.data(), epilogue);
}

/// Chooses a kernel for each piece of `whole`.
template <class T, class Fused>
void queue_conv(const char* op, const gpu& device, conv_piece whole, const conv_tensor<T>& x, const conv_weights<T>& w,
                const Fused& fused) {
  using epilogue_for = gpu_backend::epilogue_for<compute_t<T>, Fused>;
  const conv_problem problem = whole.problem;
  kernel_weights<T> weights(op, device, problem, x, w);
  if (weights.tiles) whole.problem = without_idle_taps(problem);
  for_each_conv_piece(whole, max_conv_piece, [&](const conv_piece& piece) {
    const epilogue_for epilogue(fused, piece);
    const auto specialised = [&]<class Mma>(Mma /*mma*/) {
      return try_specialised<Mma>(op, device, piece, x, w, weights, epilogue);
    };
    if (try_with_float_sums<T>(problem, specialised)) return;
    if (!weights.tiles) return launch_direct_conv(op, device, piece, x, weights.data(), epilogue);
    tiled_conv_launcher<T, epilogue_for>(op, device, piece, weights.by_im2col, epilogue)
        .run(x, weights.data(), weights.spare_bytes);
  });
}

}  // namespace gpu_backend

/// The form of `w`, which is not empty, that `run_conv` reads.
template <class T>
storage_ptr<gpu> pack_conv_weights(const char* op, const gpu& device, const conv_problem& problem,
                                   const conv_weights<T>& w) {
  gpu_backend::check_weight_count(op, problem);
  return gpu_backend::pack_for(op, device, problem, w, gpu_backend::suits_tiles(problem, w));
}

/// Queues a convolution of which nothing is empty. The epilogue's outputs overlap neither `x` nor `w`.
template <class T, class Fused>
void run_conv(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
              const conv_weights<T>& w, const Fused& fused) {
  const auto queue = [&](const conv_piece& piece, const conv_tensor<T>& input, const conv_weights<T>& weights,
                         const auto& finish) { gpu_backend::queue_conv(op, device, piece, input, weights, finish); };
  if (gpu_backend::try_restated(op, device, problem, x, w, fused, queue)) return;
  const auto swapped = [&]<class Mma>(Mma /*mma*/) {
    return gpu_backend::try_swapped<Mma>(op, device, problem, x, w, fused, queue);
  };
  if (gpu_backend::try_with_float_sums<T>(problem, swapped)) return;
  if (gpu_backend::try_in_halves(op, device, problem, x, w, fused, queue)) return;
  queue({problem}, x, w, fused);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
