// Runs the steps of a chain that take no tensor. See gemm/chain.hpp.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/gemm/chain.hpp"
#include "tenweld/gemm/config.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

/// Rounds 16-bit floats two at a time.
template <class T, int Length>
TENWELD_DEVICE vec<sizeof(T), Length> encoded(const compute_t<T>* values) {
  vec<sizeof(T), Length> result;
#pragma unroll
  for (int i = 0; i < Length; ++i) {
    if constexpr (short_floating<T> && Length > 1) {
      if (i % 2 == 0) result.words[i / 2] = cvt_rn<T>(values[i], values[i + 1]);
    } else {
      result.put(i, to_bits<T>(values[i]));
    }
  }
  return result;
}

template <class Sum, int Count, class Function>
TENWELD_DEVICE void transform_values(Sum (&values)[Count], const Function& function) {
#pragma unroll
  for (Sum& value : values) value = function(lane<Sum>(value)).value;
}

/// The long functions, which take a few values at a time so that their code stays short.
template <class Sum, int Count>
TENWELD_DEVICE void apply_long_step(const chain_step<Sum>& step, Sum (&values)[Count]) {
  constexpr int few = lesser(Count, 4);
#pragma unroll 1
  for (int left = Count; left > 0; left -= few) {
    Sum first[few];
#pragma unroll
    for (int i = 0; i < few; ++i) first[i] = values[i];
    if (step.op == chain_op::gelu) transform_values(first, gelu_op{});
    if (step.op == chain_op::silu) transform_values(first, silu_op{});
    if (step.op == chain_op::tanh) transform_values(first, tanh_op{});
    if (step.op == chain_op::sigmoid) transform_values(first, sigmoid_op{});
    if (step.op == chain_op::divide)
      transform_values(first, [&](lane<Sum> x) { return x / lane<Sum>(step.numbers[0]); });
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = i + few < Count ? values[(i + few) % Count] : first[i % few];
  }
}

template <class Sum, int Count>
TENWELD_DEVICE void apply_step(const chain_step<Sum>& step, Sum (&values)[Count]) {
  const lane<Sum> number(step.numbers[0]);
  const auto with_number = [&](auto op) { transform_values(values, [&](lane<Sum> x) { return op(x, number); }); };
  if (step.op == chain_op::relu) return transform_values(values, relu_op{});
  if (step.op == chain_op::leaky_relu) return with_number(leaky_relu_op{});
  if (step.op == chain_op::multiply) return with_number(multiply_op{});
  if (step.op == chain_op::add) return with_number(add_op{});
  if (step.op != chain_op::clamp) return apply_long_step(step, values);
  transform_values(values, [&](lane<Sum> x) { return clamp_op{}(x, number, lane<Sum>(step.numbers[1])); });
}

/// Each result is rounded to T, as it would be in a temporary.
template <class T, int Count, int Length>
  requires(sizeof(T) < 8)
TENWELD_DEVICE void activate(const activation& step, vec<sizeof(T), Length> (&all)[Count]) {
  float values[Count * Length];
#pragma unroll
  for (int i = 0; i < Count * Length; ++i) values[i] = from_bits<T>(all[i / Length].get(i % Length)).value;
  apply_step(step, values);
#pragma unroll
  for (int i = 0; i < Count; ++i) all[i] = encoded<T, Length>(values + i * Length);
}

/// In shared memory. All threads of the block call it, and it ends with a barrier if there is anything to do.
template <class T>
TENWELD_DEVICE void activate_chunks([[maybe_unused]] const activation& step, [[maybe_unused]] std::byte* first,
                                    [[maybe_unused]] int count) {
  if constexpr (sizeof(T) < 8) {
    if (step.op == chain_op::none) return;
    auto* const chunks = reinterpret_cast<vec<sizeof(T), chunk_bytes / sizeof(T)>*>(first);
#pragma unroll 1
    for (auto i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x)) {
      vec<sizeof(T), chunk_bytes / sizeof(T)> own[] = {chunks[i]};
      activate<T>(step, own);
      chunks[i] = own[0];
    }
    __syncthreads();
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
