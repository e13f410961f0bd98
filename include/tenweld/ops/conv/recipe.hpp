// A convolution that has been asked for and not yet run.
#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "tenweld/ops/conv/cpu/conv.hpp"
#include "tenweld/ops/conv/gpu/conv.hpp"
#include "tenweld/ops/conv/plan/geometry.hpp"
#include "tenweld/ops/elementwise/gemm_recipe.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class T, class Device>
conv_tensor<T> as_activations(const recipe_operand<T, Device>& x, conv_layout layout) {
  conv_tensor<T> result{x.data, {}};
  for (int axis = 0; axis < conv_rank; ++axis) {
    if (const int own = callers_axis(axis, x.rank, layout); own >= 0) result.strides[axis] = int_list(x.strides)[own];
  }
  return result;
}

/// The first axis of the weights is the short side's channel.
template <class T, class Device>
conv_weights<T> as_weights(const recipe_operand<T, Device>& w, const conv_problem& problem) {
  const int_list strides = w.strides;
  conv_weights<T> result{w.data, {}, strides[0], strides[1], strides[0] * (w.extents[0] / problem.groups)};
  if (!problem.transposed) std::swap(result.in_stride, result.out_stride);
  for (int axis = 0; axis < w.rank - 2; ++axis) result.tap_strides[axis] = strides[w.rank - 1 - axis];
  return result;
}

template <class T, class Device>
class conv_recipe : public gemm_recipe<T, Device, conv_recipe<T, Device>> {
 public:
  static constexpr bool turns_inputs = std::same_as<Device, gpu>;

  /// `forms` is null for plain weights.
  template <tensor_like X, tensor_like W>
  conv_recipe(const conv_problem& problem, conv_layout layout, int_list shape, const X& x, const W& w,
              std::shared_ptr<weight_forms<Device>> forms)
      : conv_recipe::gemm_recipe(x, w, shape, x.size() != 0),
        problem_(problem),
        layout_(layout),
        forms_(std::move(forms)) {}

  [[nodiscard]] bool would_turn(const char* op, const Device& device, const recipe_operand<T, Device>& w) const
    requires turns_inputs
  {
    return layout_ == channels_first &&
           copies_planar_input(op, device, problem_, as_weights(w, problem_), forms_ != nullptr);
  }

  /// Turns the epilogue's operands from the caller's axes to the problem's.
  template <class Fused>
  bool launch(const char* op, const Device& device, const recipe_operand<T, Device>& x,
              const recipe_operand<T, Device>& w, const activation& on_input, const Fused& fused,
              footprint<Device>& used) const {
    const traced_op trace(problem_.transposed ? "conv_transpose" : "conv");
    for (int k = 0; k < Fused::program_type::operand_count; ++k) {
      const operand given = fused.operands[k];
      for (int axis = 0; axis < conv_rank; ++axis) {
        const int own = callers_axis(axis, x.rank, layout_);
        fused.operands[k].strides[axis] = own >= 0 ? given.strides[x.rank - 1 - own] : 0;
      }
    }
    const auto reads = [&used](const storage<Device>& form) { used.reads(span_at(form.data(), form.bytes())); };
    return run_conv(conv_job<T, Device>{op, device, problem_, as_activations(x, layout_), as_weights(w, problem_),
                                        forms_.get(), reads, on_input},
                    fused);
  }

 private:
  conv_problem problem_;
  conv_layout layout_;
  std::shared_ptr<weight_forms<Device>> forms_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
