// Convolutions on the GPU: asks the planner, and carries its plan out.
#pragma once

#include "tenweld/gemm/gpu/split_k.hpp"
#include "tenweld/ops/conv/gpu/chunk_copy.hpp"
#include "tenweld/ops/conv/gpu/col2im/kernel.hpp"
#include "tenweld/ops/conv/gpu/direct/depthwise.hpp"
#include "tenweld/ops/conv/gpu/direct/kernel.hpp"
#include "tenweld/ops/conv/gpu/direct/upsampling.hpp"
#include "tenweld/ops/conv/gpu/im2col_copy.hpp"
#include "tenweld/ops/conv/gpu/multistage/kernel.hpp"
#include "tenweld/ops/conv/gpu/overlap_add.hpp"
#include "tenweld/ops/conv/gpu/sm90_tma/kernel.hpp"
#include "tenweld/ops/conv/gpu/thin/kernel.hpp"
#include "tenweld/ops/conv/gpu/weight_source.hpp"
#include "tenweld/ops/conv/plan/planner.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

/// The kernels that are compiled for each epilogue, with its type erased so that all else is compiled once.
template <class T>
struct own_kernels {
  const void* sm90_tma;
  std::function<void(const kernel_plan&, const conv_tensor<T>&, const chunk_source&, const void* weights)> launch;

  /// Borrows the job and the epilogue. The piece is put at the epilogue's start if it `is_partial`.
  template <class Epilogue>
  own_kernels(const conv_job<T, gpu>& job, const Epilogue& epilogue, sm90_kernel<tma_conv, Epilogue> kernel,
              bool is_partial = false)
      : sm90_tma(reinterpret_cast<const void*>(kernel)),
        launch([&job, &epilogue, kernel, is_partial](const kernel_plan& plan, const conv_tensor<T>& x,
                                                     const chunk_source& input, const void* weights) {
          if constexpr (Epilogue::length == 4) {
            const Epilogue own = is_partial ? epilogue : starting_at(plan.piece.out_start, epilogue);
            if (plan.kernel == conv_kernel::upsampling)
              return launch_upsampling(job.op, job.device, plan.piece, x, weights, own);
            launch_sm90_tma(job.op, job.device, kernel, plan, input, weights, own);
          }
        }) {}
};

/// Queues the kernels of a plan's pieces into one epilogue.
template <class T, class Epilogue>
class kernel_queue {
 public:
  kernel_queue(const conv_job<T, gpu>& job, const Epilogue& epilogue, own_kernels<T> own,
               sm90_kernel<tma_conv, store_epilogue<T>> storing)
      : job_(job), epilogue_(epilogue), own_(std::move(own)), storing_(storing) {}

  [[nodiscard]] gpu_caps caps() const { return caps_for(job_.op, job_.device, own_.sm90_tma, storing_); }

  [[nodiscard]] kernel_queue<T, chain_epilogue<T>> into(const storing_forms<T>& sums, bool is_partial = false) const {
    return {job_, sums.shared, {job_, sums.own, storing_, is_partial}, storing_};
  }

  void run(const kernel_plan& plan, const conv_tensor<T>& x, const void* weights) const {
    const Epilogue own = starting_at(plan.piece.out_start, epilogue_);
    if (!plan.has_partials) return launch(plan, x, weights, own);
    const partial_layout partials =
        dense_partials(plan.piece.problem.output_shape(), sizeof(compute_t<T>), plan.channels_inner, plan.splits);
    reduce_split_k<T>(job_.op, job_.device, partials, partials.strides, own,
                      [&](const storing_forms<T>& sums) { into(sums, true).launch(plan, x, weights, sums.shared); });
  }

  void launch(const kernel_plan& plan, const conv_tensor<T>& x, const void* weights, const Epilogue& epilogue) const {
    const char* const op = job_.op;
    const gpu& device = job_.device;
    const conv_problem& problem = plan.piece.problem;
    const bool copies = plan.input == input_path::copied;
    chunk_source input = chunk_source::of(x, plan.piece.in_start, problem.in_channels);
    const auto copy = copies ? copy_into_chunks<T>(op, device, input, problem.input_shape(), job_.on_input) : nullptr;
    switch (plan.kernel) {
      case conv_kernel::direct:
        return launch_direct_conv(op, device, plan.piece, x, weights, epilogue);
      case conv_kernel::depthwise:
        if constexpr (sizeof(T) < 8) launch_depthwise(op, device, plan.depthwise, plan.piece, x, weights, epilogue);
        return;
      case conv_kernel::gemm_col2im:
        if constexpr (sizeof(T) < 8) {
          with_mma_policy<T, true>(problem.tf32, [&]<class Mma>(Mma /*policy*/) {
            launch_col2im<Mma>(op, device, {plan.col2im, input, static_cast<const std::byte*>(weights)}, epilogue);
          });
        }
        return;
      case conv_kernel::thin:
        if constexpr (sizeof(T) < 8 && Epilogue::length == quad_length)
          launch_thin<T>(op, device, plan, input, job_.on_input, weights, epilogue);
        return;
      case conv_kernel::multistage:
        return launch_multistage<T>(op, device, plan, input, copies ? activation{} : job_.on_input, weights, epilogue);
      case conv_kernel::upsampling:
      case conv_kernel::sm90_tma:
      case conv_kernel::sm80_cp_async:
        return own_.launch(plan, x, input, weights);
    }
  }

 private:
  const conv_job<T, gpu>& job_;
  const Epilogue& epilogue_;
  own_kernels<T> own_;
  sm90_kernel<tma_conv, store_epilogue<T>> storing_;
};

/// One convolution, from its plan to its last launch. The device is current.
template <class T, class Epilogue>
class conv_executor {
 public:
  conv_executor(const conv_job<T, gpu>& job, const Epilogue& epilogue, own_kernels<T> own)
      : job_(job),
        op_(job.op),
        device_(job.device),
        problem_(job.problem),
        epilogue_(epilogue),
        weights_(job),
        queue_(job, epilogue, std::move(own), sm90_tma_conv_for<T, store_epilogue<T>>(problem_.tf32)) {}

  bool run() {
    const gpu_conv_plan plan = planned<conv_choice>(op_, call(), queue_.caps());
    switch (plan.rewrite) {
      case conv_rewrite::none:
      case conv_rewrite::space_to_depth:
        run_kernels(plan, queue_);
        break;
      case conv_rewrite::split_filter:
        run_segments(plan);
        break;
      case conv_rewrite::swap_ab:
        run_swapped(plan);
        break;
      case conv_rewrite::split_n:
        run_halves(plan);
        break;
      case conv_rewrite::im2col:
      case conv_rewrite::col2im:
        run_unrolled(plan);
    }
    return !plan.kernels.empty();
  }

 private:
  using sum = compute_t<T>;
  using storing = storing_forms<T>;

  [[nodiscard]] conv_call call() const {
    const bool channels_inner = has_channels_innermost(epilogue_.tensors[0].strides);
    return {problem_,
            element_of<T>(problem_.tf32),
            job_.x.erased(),
            job_.w.erased(),
            {channels_inner, epilogue_.used, Epilogue::length,
             epilogue_.allows_vecs_along(channels_inner ? channel_axis : 0)},
            job_.forms != nullptr,
            job_.on_input.op != chain_op::none};
  }

  template <class Queue>
  void run_kernels(const gpu_conv_plan& plan, const Queue& queue) {
    for (const kernel_plan& kernel : plan.kernels)
      queue.run(kernel, plan.filter.input(job_.x), weights_.form_for(plan, kernel));
  }

  /// The segments of the filter are K splits that lie side by side.
  void run_segments(const gpu_conv_plan& plan) {
    const filter_rewrite& form = plan.filter;
    partial_layout partials = dense_partials(form.problem.output_shape(), sizeof(sum), plan.call.output.channels_inner);
    for (int axis = 0; axis < conv_rank; ++axis)
      partials.extents[axis] = divider(problem_.output_shape().rbegin()[axis]);
    partials.size = static_cast<std::uint32_t>(element_count(problem_.output_shape()));
    partials.splits = static_cast<int>(form.segments);
    partials.split_stride = form.segment_stride(partials.strides);
    reduce_split_k<T>(op_, device_, partials, partials.strides, epilogue_,
                      [&](const storing& sums) { run_kernels(plan, queue_.into(sums)); });
  }

  void run_swapped(const gpu_conv_plan& plan) const {
    const conv_problem& swapped = plan.call.problem;
    partial_layout partials = dense_partials(problem_.output_shape(), sizeof(sum), true);
    partials.bytes = swapped.out_channels * partials.strides[0];
    reduce_split_k<T>(
        op_, device_, partials, {sizeof(sum), 0, 0, partials.strides[0], 0}, epilogue_, [&](const storing& sums) {
          const auto rows = allocate(device_, static_cast<std::size_t>(weight_chunk_bytes(swapped, plan.call.element)));
          copy_im2col(op_, device_, {problem_}, job_.x, swapped.out_channels, true, rows->data());
          for (const kernel_plan& kernel : plan.kernels) queue_.into(sums).run(kernel, as_pixels(job_.w), rows->data());
        });
  }

  void run_halves(const gpu_conv_plan& plan) const {
    const std::int64_t bytes = half_bytes(problem_, first_half_of(problem_.out_channels), plan.call.element);
    const auto packed = allocate(device_, static_cast<std::size_t>(bytes));
    chunk_source x = chunk_source::of(job_.x, {}, problem_.in_channels);
    const auto copy = plan.copies_input ? copy_into_chunks<T>(op_, device_, x, problem_.input_shape()) : nullptr;
    std::int64_t packed_from = -1;
    for (const kernel_plan& kernel : plan.kernels) {
      if (const std::int64_t first = kernel.piece.out_start[channel_axis]; first != packed_from) {
        conv_problem half = problem_;
        half.out_channels = kernel.piece.problem.out_channels;
        repack_into<chunk_length<T>>(op_, device_, job_.w.data + first * job_.w.out_stride, weight_chunks(half, job_.w),
                                     packed->data(), weight_slack(half));
        packed_from = first;
      }
      queue_.run(kernel, as_tensor<T>(x), packed->data());
    }
  }

  void run_unrolled(const gpu_conv_plan& plan) {
    const auto memory = allocate(device_, static_cast<std::size_t>(plan.workspace_bytes));
    for (std::size_t i = 0; i < plan.pieces.size(); ++i) {
      const conv_piece& outer = plan.pieces[i];
      const kernel_plan& kernel = plan.kernels[i];
      const void* const weights = weights_.form_for(plan, kernel);
      if (plan.rewrite == conv_rewrite::im2col) {
        copy_im2col(op_, device_, outer, job_.x, outer.problem.positions(), false, memory->data());
        conv_tensor<T> rows{static_cast<const T*>(memory->data()), {}};
        const conv_tensor<void> layout = unrolled_piece(plan.call, outer).call.x;
        for (int axis = 0; axis < conv_rank; ++axis) rows.strides[axis] = layout.strides[axis];
        queue_.run(kernel, rows, weights);
      } else {
        partial_layout partials =
            dense_partials(kernel.piece.problem.output_shape(), sizeof(sum), kernel.channels_inner);
        partials.data = static_cast<std::byte*>(memory->data());
        const storing sums = storing_sums<T>(partials.data, partials.strides);
        queue_.into(sums).run(kernel, job_.x, weights);
        launch_overlap_add<sum>(op_, device_, outer.problem, partials, starting_at(outer.out_start, epilogue_));
      }
    }
  }

  const conv_job<T, gpu>& job_;
  const char* op_;
  const gpu& device_;
  const conv_problem& problem_;
  const Epilogue& epilogue_;
  weight_source<T> weights_;
  kernel_queue<T, Epilogue> queue_;
};

}  // namespace gpu_backend

/// Has `forms` keep the form of `w`, which is not empty, that most layers of such channels need.
template <class T>
storage_ptr<gpu> pack_conv_weights(const char* op, const gpu& device, const conv_problem& problem,
                                   const conv_weights<T>& w, weight_forms<gpu>& forms) {
  gpu_backend::check_weight_count(op, problem);
  const bool is_gemm = fits_gemm(problem, {sizeof(T)}) && problem.in_channels > 1;
  using enum gpu_backend::weight_form;
  auto packed = forms.get(gpu_backend::key_of(problem, is_gemm ? chunks : by_tap),
                          [&](bool& /*is_kept*/) { return gpu_backend::pack_for(op, device, problem, w, is_gemm); });
  const device_scope scope(op, device);
  if (!capture_of(op, stream_of(device)).under_way) gpu_backend::publish_weights(op, device);
  return packed;
}

/// Whether the plan for a row-major input and output with their channels first would copy the input into chunks, and
/// needs no copy of one with its channels inner. Nothing is empty.
template <class T>
bool copies_planar_input(const char* op, const gpu& device, const conv_problem& problem, const conv_weights<T>& w,
                         bool keeps_weights) {
  using namespace gpu_backend;
  if (problem.in_channels % chunk_length<T> != 0) return false;
  check_weight_count(op, problem);
  const device_scope scope(op, device);
  conv_call call{problem, element_of<T>(problem.tf32), {}, w.erased(), {.has_vecs = true}, keeps_weights};
  const shape_t<conv_rank> strides = row_major_strides(problem.input_shape());
  for (int axis = 0; axis < conv_rank; ++axis) call.x.strides[axis] = strides.rbegin()[axis];
  const gpu_caps caps = caps_for(op, device, sm90_tma_conv_for<T, store_epilogue<T>>(problem.tf32));
  return forced_choice<conv_choice>::plan(call, caps).has_input_copy();
}

/// Queues a convolution of which nothing is empty. The epilogue's outputs overlap neither `x` nor `w`.
template <class T, class Fused>
bool run_conv(const conv_job<T, gpu>& job, const Fused& fused) {
  gpu_backend::check_weight_count(job.op, job.problem);
  const device_scope scope(job.op, job.device);
  const auto epilogue = gpu_backend::epilogue_of<T>(fused);
  const auto kernel = gpu_backend::sm90_tma_conv_for<T, decltype(epilogue.own)>(job.problem.tf32);
  return gpu_backend::conv_executor(job, epilogue.shared, {job, epilogue.own, kernel}).run();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
