// Gives each kernel of a plan its form of the weights.
#pragma once

#include "tenweld/ops/conv/gpu/weights.hpp"
#include "tenweld/ops/conv/job.hpp"
#include "tenweld/ops/conv/plan/planner.hpp"

#if TENWELD_HAS_CUDA

#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

enum class weight_form : std::uint8_t { by_tap, chunks, taps_as_channels, taps_as_columns };

inline form_key key_of(const conv_problem& problem, weight_form form, const filter_rewrite& filter = {}) {
  return {problem.transposed ? 1 : 0, static_cast<int>(form), filter.joined,
          filter.segments == 1 ? 1 : filter.segments * spatial_axes + filter.segment_axis};
}

/// Waits for weights that were just packed under `cudaStreamPerThread`, since other threads that share them would not
/// follow this thread's stream. Not during a capture.
inline void publish_weights(const char* op, const gpu& device) {
  const cudaStream_t stream = stream_of(device);
  if (stream == cudaStreamPerThread) check(op, "cudaStreamSynchronize", cudaStreamSynchronize(stream));
}

template <class T>
class weight_source {
 public:
  explicit weight_source(const conv_job<T, gpu>& job) : job_(job) {}

  /// It lasts until another is asked for.
  const void* form_for(const gpu_conv_plan& plan, const kernel_plan& kernel) {
    const form own = !kernel.is_gemm()                      ? form::by_tap
                     : plan.rewrite == conv_rewrite::col2im ? form::taps_as_columns
                     : plan.rewrite == conv_rewrite::im2col || kernel.input == input_path::im2col
                         ? form::taps_as_channels
                         : form::chunks;
    const filter_rewrite& filter = plan.filter;
    const form_key key = key_of(job_.problem, own, filter);
    if (packed_ && key == key_) return packed_->data();
    packed_ = nullptr;
    key_ = key;
    packed_ = job_.forms == nullptr
                  ? pack(job_.device, filter, own)
                  : job_.forms->get(key, [&](bool& is_kept) { return pack_to_keep(filter, own, is_kept); });
    job_.will_read(*packed_);
    return packed_->data();
  }

 private:
  using form = weight_form;

  /// What a capture packs does not exist until its graph runs, so it is not kept.
  storage_ptr<gpu> pack_to_keep(const filter_rewrite& filter, form own, bool& is_kept) const {
    is_kept = !capture_of(job_.op, stream_of(job_.device)).under_way;
    storage_ptr<gpu> packed = pack(is_kept ? job_.forms->device() : job_.device, filter, own);
    if (is_kept) publish_weights(job_.op, job_.device);
    return packed;
  }

  [[nodiscard]] storage_ptr<gpu> pack(const gpu& device, const filter_rewrite& filter, form own) const {
    conv_problem problem = job_.problem;
    conv_weights<T> w = job_.w;
    storage_ptr<gpu> rewritten;
    if (filter.joined * filter.segments > 1) {
      rewritten = repack<1>(job_.op, device, w.data, rewritten_weights(filter, w));
      problem = filter.problem;
      w = row_major_weights(problem, static_cast<const T*>(rewritten->data()));
    }
    if (own == form::taps_as_channels) {
      merge_taps_into_channels(problem, w);
      problem = over_im2col(problem);
    }
    if (own != form::taps_as_columns) return pack_for(job_.op, device, problem, w, own != form::by_tap);
    conv_problem unrolled = problem;
    unrolled.out_channels *= problem.taps();
    return repack<chunk_length<T>>(job_.op, device, w.data, weight_chunks(problem, w, true), weight_slack(unrolled));
  }

  const conv_job<T, gpu>& job_;
  form_key key_{};
  storage_ptr<gpu> packed_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
