// Convolutions on the GPU.
#pragma once

#include "tenweld/gpu/conv/direct.hpp"
#include "tenweld/gpu/conv/hopper/conv.hpp"
#include "tenweld/gpu/conv/spread.hpp"
#include "tenweld/gpu/conv/tiled.hpp"

#if TENWELD_HAS_CUDA

#include <concepts>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace simt {

inline void check_weight_count(const char* op, const conv_problem& problem) {
  if (problem.weight_count() > max_kernel_steps) {
    fail<shape_error>(op, "w has ", problem.weight_count(), " elements, and a gpu takes at most ", max_kernel_steps,
                      "; split its channels over several calls");
  }
}

/// Whether the groups are large enough for a matrix product.
inline bool has_wide_groups(const conv_problem& problem) {
  return problem.groups == 1 || greater(problem.in_channels, problem.out_channels) > gpu_tuning::conv_thin_group;
}

template <class T>
bool suits_tiles(const conv_problem& problem, const conv_weights<T>& w) {
  bool suits = has_wide_groups(problem) && greater(problem.in_channels, problem.out_channels / 8) > 1;
  for (const conv_axis& axis : problem.axes) suits = suits && suits_bands(axis, problem.transposed);
  return suits && weight_cells(problem, w).size() <= max_kernel_steps;
}

/// Returns `attempt(kind)` for the problem's product_kind, or false if its sums are doubles.
template <class T, class Attempt>
bool try_with_float_sums(const conv_problem& problem, const Attempt& attempt) {
  if constexpr (std::same_as<T, float>) {
    if (problem.tf32) return attempt(product_kind<T, true, true>{});
  }
  if constexpr (sizeof(T) < 8) return attempt(product_kind<T, false, true>{});
  return false;
}

template <class T>
storage_ptr<gpu> pack_for(const char* op, const gpu& device, const conv_problem& problem, const conv_weights<T>& w,
                          bool tiles) {
  return tiles ? repack<cell_length<T>>(op, device, w.data, weight_cells(problem, w), weight_slack(problem))
               : repack<1>(op, device, w.data, weights_by_tap(problem, w));
}

/// Chooses the form of a call's weights, and packs them when they are first needed.
template <class T>
class kernel_weights {
 public:
  bool tiles;
  bool by_windows = false;
  std::int64_t spare_bytes;  ///< of the workspace

  kernel_weights(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
                 const conv_weights<T>& w)
      : tiles(suits_tiles(problem, w)),
        spare_bytes(problem.element_total() * std::int64_t{sizeof(T)}),
        op_(op),
        device_(device),
        summed_(problem),
        w_(w) {
    if (is_packed()) return;
    check_weight_count(op, problem);
    by_windows = tiles && window_shape::repays(problem, x) && merge_taps_into_channels(problem, w_);
    if (by_windows) summed_ = over_windows(problem);
    const std::int64_t padded_bytes = (weight_cells(summed_, w_).size() + weight_slack(summed_)) * cell_bytes;
    tiles = tiles && padded_bytes < spare_bytes;
    spare_bytes -= padded_bytes;
    if (tiles) return;
    summed_ = problem;
    w_ = w;
  }

  [[nodiscard]] bool is_packed() const { return w_.packed != nullptr; }
  [[nodiscard]] bool has_plain_cells() const { return tiles && !by_windows; }

  const void* data() {
    if (is_packed()) return w_.packed;
    memory_ = pack_for(op_, device_, summed_, w_, tiles);
    return w_.packed = memory_->data();
  }

 private:
  const char* op_;
  const gpu& device_;
  conv_problem summed_;
  conv_weights<T> w_;
  storage_ptr<gpu> memory_;
};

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
  using finisher = simt::finisher<compute_t<T>, Epilogue>;
  simt::kernel_weights<T> weights(op, device, problem, x, w);
  for_each_conv_piece(
      {weights.tiles ? without_idle_taps(problem) : problem}, max_conv_piece, [&](const conv_piece& piece) {
        const finisher results(epilogue, piece);
        const auto specialised = [&]<class Kind>(Kind /*kind*/) {
          if constexpr (finisher::length == 4) {
            if (!weights.is_packed() && simt::try_streaming_windows<Kind>(op, device, piece, x, w, results))
              return true;
            if (weights.has_plain_cells() && simt::may_stream(problem)) {
              return simt::try_streaming<Kind>(op, device, piece, x, weights.data(), weights.spare_bytes, results);
            }
          }
          return weights.has_plain_cells() && problem.transposed &&
                 simt::try_spreading<Kind>(op, device, piece.problem,
                                           simt::cell_source::of(x, piece.in_start, problem.in_channels),
                                           weights.data(), results);
        };
        if (simt::try_with_float_sums<T>(problem, specialised)) return;
        if (!weights.tiles) return simt::launch_direct_conv(op, device, piece, x, weights.data(), results);
        simt::tiled_conv_launcher<T, finisher>(op, device, piece, weights.by_windows, results)
            .run(x, weights.data(), weights.spare_bytes);
      });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
