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

/// Gives `w` the strides of the convolution over windows, if its channels and taps make one axis.
template <class T>
bool merge_taps_into_channels(const conv_problem& problem, conv_weights<T>& w) {
  std::int64_t step = 0;
  std::int64_t merged = 1;
  for (int i = 0; i <= spatial_axes; ++i) {
    const std::int64_t extent = i < spatial_axes ? problem.axes[i].kernel : problem.in_channels;
    const std::int64_t stride = i < spatial_axes ? w.tap_strides[i] : w.in_stride;
    if (merged == 1) step = stride;
    if (extent > 1 && stride != merged * step) return false;
    merged *= extent;
  }
  w.in_stride = step;
  return true;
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
  check_weight_count(op, problem);
  return tiles ? repack<cell_length<T>>(op, device, w.data, weight_cells(problem, w), weight_slack(problem))
               : repack<1>(op, device, w.data, weights_by_tap(problem, w));
}

}  // namespace simt

/// The form of `w`, which is not empty, that `run_conv` reads.
template <class T>
storage_ptr<gpu> pack_conv_weights(const char* op, const gpu& device, const conv_problem& problem,
                                   const conv_weights<T>& w) {
  return simt::pack_for(op, device, problem, w, simt::suits_tiles(problem, w));
}

/// Queues a convolution of which nothing is empty. The epilogue's outputs overlap neither `x` nor `w`.
template <class T, class Epilogue>
void run_conv(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
              const conv_weights<T>& w, const Epilogue& epilogue) {
  using finisher = simt::finisher<compute_t<T>, Epilogue>;
  bool tiles = simt::suits_tiles(problem, w);
  bool by_windows = false;
  std::int64_t spare_bytes = problem.element_total() * std::int64_t{sizeof(T)};
  storage_ptr<gpu> packed;
  if (w.packed == nullptr) {
    conv_weights<T> merged = w;
    by_windows = tiles && simt::window_shape::repays(problem, x) && simt::merge_taps_into_channels(problem, merged);
    const conv_problem summed = by_windows ? simt::over_windows(problem) : problem;
    const std::int64_t padded_bytes =
        (simt::weight_cells(summed, merged).size() + simt::weight_slack(summed)) * cell_bytes;
    tiles = tiles && padded_bytes < spare_bytes;
    spare_bytes -= padded_bytes;
    packed = simt::pack_for(op, device, tiles ? summed : problem, tiles ? merged : w, tiles);
  }
  const void* weights = packed ? packed->data() : w.packed;
  for_each_conv_piece({problem}, max_conv_piece, [&](const conv_piece& piece) {
    const finisher results(epilogue, piece);
    if (!tiles) return simt::launch_direct_conv(op, device, piece, x, weights, results);
    const auto specialised = [&]<class Kind>(Kind /*kind*/) {
      const auto source = simt::cell_source::of(x, piece.in_start, problem.in_channels);
      if (simt::try_spreading<Kind>(op, device, piece.problem, source, weights, results)) return true;
      if constexpr (finisher::length == 4) {
        return simt::try_streaming<Kind>(op, device, piece.problem, source, weights, spare_bytes, results);
      }
      return false;
    };
    if (simt::try_with_float_sums<T>(problem, specialised)) return;
    simt::tiled_conv_launcher<T, finisher>(op, device, piece, by_windows, results).run(x, weights, spare_bytes);
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
