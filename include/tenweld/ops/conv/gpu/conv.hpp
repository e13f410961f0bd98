// Convolutions on the GPU: asks the planner, and carries its plan out.
#pragma once

#include "tenweld/gemm/gpu/split_k.hpp"
#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/col2im/kernel.hpp"
#include "tenweld/ops/conv/gpu/direct/kernel.hpp"
#include "tenweld/ops/conv/gpu/direct/upsampling.hpp"
#include "tenweld/ops/conv/gpu/multistage/kernel.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/kernel.hpp"
#include "tenweld/ops/conv/gpu/swap_ab.hpp"
#include "tenweld/ops/conv/gpu/weights.hpp"
#include "tenweld/ops/conv/plan/planner.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// Queues the kernels of one call's pieces.
template <class T, class Fused>
class kernel_queue {
 public:
  using epilogue_type = epilogue_for<compute_t<T>, Fused>;

  kernel_queue(const char* op, const gpu& device, const Fused& fused, sm90_tma_conv_pointer<epilogue_type> sm90_tma)
      : op_(op), device_(device), fused_(fused), sm90_tma_(sm90_tma) {}

  void run(const gpu_conv_plan& plan, const conv_tensor<T>& x, const conv_weights<T>& w) {
    for (const kernel_plan& kernel : plan.kernels) run(kernel, x, w);
  }

  void run(const kernel_plan& plan, const conv_tensor<T>& x, const conv_weights<T>& w) {
    const conv_problem& problem = plan.piece.problem;
    const void* const weights = w.packed != nullptr ? w.packed : pack(plan, w);
    const epilogue_type epilogue(fused_, plan.piece.out_start);
    chunk_source input = chunk_source::of(x, plan.piece.in_start, problem.in_channels);
    const auto copy =
        plan.input == input_path::copied ? copy_into_chunks<T>(op_, device_, input, problem.input_shape()) : nullptr;
    switch (plan.kernel) {
      case conv_kernel::direct:
        return launch_direct_conv(op_, device_, plan.piece, x, weights, epilogue);
      case conv_kernel::upsampling:
        if constexpr (epilogue_type::length == 4) launch_upsampling(op_, device_, plan.piece, x, weights, epilogue);
        return;
      case conv_kernel::gemm_col2im:
        if constexpr (sizeof(T) < 8) {
          with_mma_policy<T, true>(problem.tf32, [&]<class Mma>(Mma /*policy*/) {
            launch_col2im<Mma>(op_, device_, {plan.col2im, input, static_cast<const std::byte*>(weights)}, epilogue);
          });
        }
        return;
      case conv_kernel::multistage:
        return launch_multistage<T>(op_, device_, plan, input, weights, epilogue);
      case conv_kernel::sm90_tma:
        return launch_sm90_tma(op_, device_, sm90_tma_, plan, input, weights, epilogue);
    }
  }

 private:
  /// Keeps them for the next piece.
  const void* pack(const kernel_plan& plan, conv_weights<T> w) {
    const bool by_im2col = plan.input == input_path::im2col;
    if (packed_ && by_im2col == is_packed_by_im2col_) return packed_->data();
    if (by_im2col) merge_taps_into_channels(plan.piece.problem, w);
    packed_ = nullptr;
    packed_ = pack_for(op_, device_, plan.summed(), w, plan.is_gemm());
    is_packed_by_im2col_ = by_im2col;
    return packed_->data();
  }

  const char* op_;
  const gpu& device_;
  const Fused& fused_;
  sm90_tma_conv_pointer<epilogue_type> sm90_tma_;
  storage_ptr<gpu> packed_;
  bool is_packed_by_im2col_ = false;
};

/// One convolution, from its plan to its last launch. The device is current.
template <class T, class Fused>
class conv_executor {
 public:
  conv_executor(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
                const conv_weights<T>& w, const Fused& fused)
      : op_(op), device_(device), problem_(problem), x_(x), w_(w), fused_(fused) {}

  void run() const {
    const gpu_conv_plan plan = planned<conv_choice>(op_, call(), caps());
    switch (plan.rewrite) {
      case conv_rewrite::none:
        return queue().run(plan, x_, w_);
      case conv_rewrite::space_to_depth:
      case conv_rewrite::split_filter:
        return run_rewritten_filter(plan);
      case conv_rewrite::swap_ab:
        if constexpr (sizeof(T) < 8) run_swapped(plan);
        return;
      case conv_rewrite::split_n:
        return run_halves(plan);
    }
  }

 private:
  using sum = compute_t<T>;
  using storing = typename Fused::storing;

  [[nodiscard]] conv_call call() const {
    const epilogue_for<sum, Fused> epilogue(fused_);
    const bool channels_inner = has_channels_innermost(epilogue.tensors[0].strides);
    return {problem_,
            element_of<T>(problem_.tf32),
            x_.erased(),
            w_.erased(),
            {channels_inner, epilogue.tensor_count, epilogue.length,
             epilogue.allows_vecs_along(channels_inner ? channel_axis : 0)}};
  }

  /// Asking loads a kernel, so it is spared where none could serve.
  [[nodiscard]] gpu_caps caps() const {
    const bool may_rewrite = is_ordinary_with_one_group(problem_);
    if (!may_rewrite && problem_.out_channels < gpu_tuning::tma_least_channels) return caps_for(op_, device_, {});
    return caps_for(op_, device_,
                    {reinterpret_cast<const void*>(fused_kernel_),
                     may_rewrite ? reinterpret_cast<const void*>(storing_kernel_) : nullptr});
  }

  [[nodiscard]] kernel_queue<T, Fused> queue() const { return {op_, device_, fused_, fused_kernel_}; }

  [[nodiscard]] kernel_queue<T, storing> queue_into(const storing& bare) const {
    return {op_, device_, bare, storing_kernel_};
  }

  void run_rewritten_filter(const gpu_conv_plan& plan) const {
    const filter_rewrite& form = plan.filter;
    const auto copy = repack<1>(op_, device_, w_.data, rewritten_weights(form, w_));
    const conv_weights<T> weights = row_major_weights(form.problem, static_cast<const T*>(copy->data()));
    if (form.segments == 1) return queue().run(plan, form.input(x_), weights);
    // The segments of the filter are K splits that lie side by side.
    partial_layout partials = dense_partials(form.problem.output_shape(), sizeof(sum), plan.call.output.channels_inner);
    for (int axis = 0; axis < conv_rank; ++axis)
      partials.extents[axis] = divider(problem_.output_shape().rbegin()[axis]);
    partials.size = static_cast<std::uint32_t>(element_count(problem_.output_shape()));
    partials.splits = static_cast<int>(form.segments);
    partials.split_stride = form.segment_stride(partials.strides);
    reduce_split_k<sum>(op_, device_, partials, partials.strides, fused_,
                        [&](const storing& bare) { queue_into(bare).run(plan, form.input(x_), weights); });
  }

  void run_swapped(const gpu_conv_plan& plan) const {
    const conv_problem& swapped = plan.call.problem;
    partial_layout partials = dense_partials(problem_.output_shape(), sizeof(sum), true);
    partials.bytes = swapped.out_channels * partials.strides[0];
    reduce_split_k<sum>(op_, device_, partials, {sizeof(sum), 0, 0, partials.strides[0], 0}, fused_,
                        [&](const storing& bare) {
                          const auto rows = pack_im2col(op_, device_, problem_, x_, swapped);
                          queue_into(bare).run(plan, as_pixels(w_), {nullptr, {}, 0, 0, 0, rows->data()});
                        });
  }

  /// All memory is allocated first, so a refusal leaves the outputs as they were.
  void run_halves(const gpu_conv_plan& plan) const {
    const std::int64_t bytes = half_bytes(problem_, first_half_of(problem_.out_channels), plan.call.element);
    const auto packed = allocate(device_, static_cast<std::size_t>(bytes));
    chunk_source x = chunk_source::of(x_, {}, problem_.in_channels);
    const auto copy = plan.copies_input ? copy_into_chunks<T>(op_, device_, x, problem_.input_shape()) : nullptr;
    std::int64_t packed_from = -1;
    for (const kernel_plan& kernel : plan.kernels) {
      if (const std::int64_t first = kernel.piece.out_start[channel_axis]; first != packed_from) {
        conv_problem half = problem_;
        half.out_channels = kernel.piece.problem.out_channels;
        repack_into<chunk_length<T>>(op_, device_, w_.data + first * w_.out_stride, weight_chunks(half, w_),
                                     packed->data());
        packed_from = first;
      }
      queue().run(kernel, as_tensor<T>(x), {nullptr, {}, 0, 0, 0, packed->data()});
    }
  }

  const char* op_;
  const gpu& device_;
  const conv_problem& problem_;
  const conv_tensor<T>& x_;
  const conv_weights<T>& w_;
  const Fused& fused_;
  sm90_tma_conv_pointer<epilogue_for<sum, Fused>> fused_kernel_ =
      sm90_tma_conv_for<T, epilogue_for<sum, Fused>>(problem_.tf32);
  sm90_tma_conv_pointer<epilogue_for<sum, storing>> storing_kernel_ =
      sm90_tma_conv_for<T, epilogue_for<sum, storing>>(problem_.tf32);
};

}  // namespace gpu_backend

/// The form of `w`, which is not empty, that `run_conv` reads.
template <class T>
storage_ptr<gpu> pack_conv_weights(const char* op, const gpu& device, const conv_problem& problem,
                                   const conv_weights<T>& w) {
  gpu_backend::check_weight_count(op, problem);
  return gpu_backend::pack_for(op, device, problem, w, prefers_gemm(problem, {sizeof(T)}));
}

/// Queues a convolution of which nothing is empty. The epilogue's outputs overlap neither `x` nor `w`.
template <class T, class Fused>
void run_conv(const char* op, const gpu& device, const conv_problem& problem, const conv_tensor<T>& x,
              const conv_weights<T>& w, const Fused& fused) {
  gpu_backend::check_weight_count(op, problem);
  const device_scope scope(op, device);
  gpu_backend::conv_executor<T, Fused>(op, device, problem, x, w, fused).run();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
