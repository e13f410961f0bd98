// A recurrence on the GPU, as one kernel. A thread takes one element through all steps, with its state in registers.
#pragma once

#include "tenweld/backend/gpu/evaluator.hpp"
#include "tenweld/backend/gpu/footprint.hpp"
#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/ops/array/recurrence.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace gpu_backend {

template <class Program>
using recurrence_of = recurrence<Program::outputs::size, Program::operand_count>;

template <class Program, class... Outputs, class... Inputs, int... Os, int... Slots>
TENWELD_DEVICE void recur(const Program& code, const geometry& shape, const device_operand* operands,
                          const recurrence_of<Program>& steps, std::uint32_t element, type_list<Outputs...> /*outputs*/,
                          type_list<Inputs...> /*inputs*/, indices<Os...> /*of outputs*/,
                          indices<Slots...> /*of inputs*/) {
  using on_vecs = program_on_vecs<Program, 1>;
  constexpr int first_input = sizeof...(Outputs);
  // No load waits for a step, so those of several are in flight together.
  constexpr int batch = largest(1, gpu_tuning::recurrence_loads / largest(1, int{sizeof...(Inputs)}) /
                                       (Program::cost > 4 * functor_cost ? 4 : 1));
  const location at = shape.locate(element, 1);
  std::byte* next[] = {operands[Os].address(shape, at)..., operands[first_input + Slots].address(shape, at)...};
  typename on_vecs::output_vecs state{
      {vec<sizeof(Outputs), 1>::read(steps.initial[Os] + std::size_t{element} * sizeof(Outputs))}...};

  const auto load = [&]<int Size>(vec<Size, 1>& value, int k) {
    if (steps.carries[k] < 0) value = vec<Size, 1>::read(next[k]);
    next[k] += steps.advance[k];
  };
  const auto carry = [&]<int Size>(vec<Size, 1>& value, int k) {
    const auto take = [&]<int Other>(const vec<Other, 1>& last, int output) {
      if constexpr (Other == Size) value = steps.carries[k] == output ? last : value;
    };
    (take(item_at<Os>(state), Os), ...);
  };
  const auto run = [&]<int Count>(indices<Count> /*steps*/) {
    typename on_vecs::input_vecs inputs[Count] = {};
#pragma unroll
    for (auto& own : inputs) (load(item_at<Slots>(own), first_input + Slots), ...);
#pragma unroll
    for (auto& own : inputs) {
      (carry(item_at<Slots>(own), first_input + Slots), ...);
      state = on_vecs::compute(code, own);
      if (steps.advance[0] != 0) (item_at<Os>(state).write(next[Os]), ...);
      ((next[Os] += steps.advance[Os]), ...);
    }
  };
  std::int64_t left = steps.count;
#pragma unroll 1
  for (; left >= batch; left -= batch) run(indices<batch>{});
#pragma unroll 1
  for (; left > 0; --left) run(indices<1>{});
  if (steps.advance[0] == 0) (item_at<Os>(state).write(next[Os]), ...);
}

template <class Program>
__global__ void __launch_bounds__(gpu_tuning::recurrence_threads)
    recurrence_kernel(const __grid_constant__ evaluator<Program> values,
                      const __grid_constant__ recurrence_of<Program> steps) {
  const std::uint32_t element = blockIdx.x * gpu_tuning::recurrence_threads + threadIdx.x;
  if (element >= values.shape.size) return;
  recur(values.program, values.shape, values.operands, steps, element, typename Program::outputs{},
        typename Program::inputs{}, indices_below<Program::outputs::size>{}, indices_below<Program::inputs::size>{});
}

}  // namespace gpu_backend

/// The loop has at most max_kernel_steps. Does not wait.
template <class Program, int Outputs, int Operands>
void run_recurrence(const char* op, const gpu& device, const loop& nest, const recurrence<Outputs, Operands>& steps,
                    const Program& code) {
  footprint<gpu> used(op, device);
  const auto span_of_all = [&](int k) {
    byte_span bytes = span_of(nest.operands[k], nest);
    (steps.advance[k] < 0 ? bytes.begin : bytes.end) += steps.advance[k] * (steps.count - 1);
    return bytes;
  };
  for (int k = 0; k < Outputs; ++k) {
    used.reads(span_at(steps.initial[k], static_cast<std::size_t>(nest.size() * nest.operands[k].element_size)));
  }
  for (int k = Outputs; k < Operands; ++k) used.reads(span_of_all(k));
  for (int k = 0; k < Outputs; ++k) used.writes(span_of_all(k), covers::whole);
  launch(op, device, &gpu_backend::recurrence_kernel<Program>,
         {divide_up(nest.size(), gpu_tuning::recurrence_threads), gpu_tuning::recurrence_threads},
         gpu_backend::evaluator<Program>(code, nest), steps);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl

#endif
