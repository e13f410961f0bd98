// Convolutions on the GPU.
#pragma once

#include "tenweld/ops/conv/gpu/direct.hpp"
#include "tenweld/ops/conv/gpu/halves.hpp"
#include "tenweld/ops/conv/gpu/hopper/conv.hpp"
#include "tenweld/ops/conv/gpu/restated.hpp"
#include "tenweld/ops/conv/gpu/spread.hpp"
#include "tenweld/ops/conv/gpu/swapped.hpp"
#include "tenweld/ops/conv/gpu/tiled.hpp"
#include "tenweld/ops/conv/gpu/upsampling.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace simt {

/// Returns `attempt(kind)` for the problem's product_kind, or false if its sums are doubles.
template <class T, class Attempt>
bool try_with_float_sums(const conv_problem& problem, const Attempt& attempt) {
  if constexpr (std::same_as<T, float>) {
    if (problem.tf32) return attempt(product_kind<T, true, true>{});
  }
  if constexpr (sizeof(T) < 8) return attempt(product_kind<T, false, true>{});
  return false;
}

/// Queues a piece with a kernel that suits it better than the tiled and the direct one, or returns false.
template <class Kind, class T, class Finisher>
bool try_specialised(const char* op, const gpu& device, const conv_piece& piece, const conv_tensor<T>& x,
                     const conv_weights<T>& w, kernel_weights<T>& weights, const Finisher& results) {
  const conv_problem& problem = piece.problem;
  if constexpr (Finisher::length == 4) {
    if (!weights.tiles) return try_upsampling(op, device, piece, x, weights.data(), results);
    streamed_conv_launcher<Kind, Finisher> streamed(op, device, piece, x, results, weights.spare_bytes);
    if (!weights.is_packed() && streamed.try_over_windows(w)) return true;
    if (weights.has_plain_cells() && may_stream(problem)) return streamed.try_run(weights.data());
  }
  return weights.has_plain_cells() && problem.transposed &&
         try_spreading<Kind>(op, device, problem, cell_source::of(x, piece.in_start, problem.in_channels),
                             weights.data(), results);
}

/// Chooses a kernel for each piece of `whole`.
template <class T, class Epilogue>
void queue_conv(const char* op, const gpu& device, conv_piece whole, const conv_tensor<T>& x, const conv_weights<T>& w,
                const Epilogue& epilogue) {
  using finisher = simt::finisher<compute_t<T>, Epilogue>;
  const conv_problem problem = whole.problem;
  kernel_weights<T> weights(op, device, problem, x, w);
  if (weights.tiles) whole.problem = without_idle_taps(problem);
  for_each_conv_piece(whole, max_conv_piece, [&](const conv_piece& piece) {
    const finisher results(epilogue, piece);
    const auto specialised = [&]<class Kind>(Kind /*kind*/) {
      return try_specialised<Kind>(op, device, piece, x, w, weights, results);
    };
    if (try_with_float_sums<T>(problem, specialised)) return;
    if (!weights.tiles) return launch_direct_conv(op, device, piece, x, weights.data(), results);
    tiled_conv_launcher<T, finisher>(op, device, piece, weights.by_windows, results)
        .run(x, weights.data(), weights.spare_bytes);
  });
}

}  // namespace simt

/// The form of `w`, which is not empty, that `run_conv` reads.
template <class T>
storage_ptr<gpu> pack_conv_weights(const char* op, const gpu& device, const conv_problem& problem,
                                   const conv_weights<T>& w) {
  simt::check_weight_count(op, problem);
  return simt::pack_for(op, device, problem, w, simt::suits_tiles(problem, w));
}

/// Queues a convolution of which nothing is empty. The epilogue's outputs overlap neither `x` nor `w`.
template <class T, class Epilogue>
void run_conv(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
              const conv_weights<T>& w, const Epilogue& epilogue) {
  const auto queue = [&](const conv_piece& piece, const conv_tensor<T>& input, const conv_weights<T>& weights,
                         const auto& finish) { simt::queue_conv(op, device, piece, input, weights, finish); };
  if (simt::try_restated(op, device, problem, x, w, epilogue, queue)) return;
  const auto swapped = [&]<class Kind>(Kind /*kind*/) {
    return simt::try_swapped<Kind>(op, device, problem, x, w, epilogue, queue);
  };
  if (simt::try_with_float_sums<T>(problem, swapped)) return;
  if (simt::try_in_halves(op, device, problem, x, w, epilogue, queue)) return;
  queue({problem}, x, w, epilogue);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
