// The product of matrices, vectors and batches of matrices.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/expr/apply.hpp"
#include "tenweld/gemm/precision.hpp"
#include "tenweld/ops/elementwise/gemm_recipe.hpp"
#include "tenweld/ops/matmul/cpu/matmul.hpp"
#include "tenweld/ops/matmul/gpu/matmul.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <class T, class Device>
class matmul_recipe : public gemm_recipe<T, Device, matmul_recipe<T, Device>> {
 public:
  static constexpr bool turns_inputs = false;

  template <tensor_like A, tensor_like B>
  matmul_recipe(const A& a, const B& b, int_list shape, gemm_precision precision)
      : matmul_recipe::gemm_recipe(a, b, shape, a.shape().back() != 0),
        element_{sizeof(T), precision != exact && std::same_as<T, float>} {}

  template <class Fused>
  bool launch(const char* op, const Device& device, const recipe_operand<T, Device>& a,
              const recipe_operand<T, Device>& b, const activation& on_a, const Fused& fused,
              footprint<Device>& /*used*/) const {
    const traced_op trace("matmul");
    const matmul_operands given{a.as_operand(), b.as_operand(),        a.rank > 1,
                                b.rank > 1,     a.shape()[a.rank - 1], this->shape()};
    // Only the first part may decline the activation.
    input_math math = on_a.op == chain_op::none ? input_math::none : input_math::optional;
    bool runs = true;
    for_each_matmul<Fused::program_type::operand_count>(
        given, element_, fused.operands, [&](const matmul_problem& problem) {
          if constexpr (std::same_as<Device, gpu>) {
            runs = runs && run_matmul<T>(op, device, problem, math, on_a, fused);
            if (math == input_math::optional) math = input_math::required;
          } else {
            runs = math == input_math::none;
            if (runs) run_matmul<T>(op, device, problem, fused);
          }
        });
    return runs;
  }

 private:
  gemm_element element_;
};

/// Guards the op's body.
template <class A, class B>
constexpr bool can_multiply() {
  constexpr bool have_axes = A::rank > 0 && B::rank > 0;
  constexpr bool one_float_type = floating<value_t<A>> && std::same_as<value_t<A>, value_t<B>>;
  static_assert(have_axes, "tenweld: matmul's operands have at least one axis. To scale by a number, use *.");
  static_assert(one_float_type, "tenweld: matmul's operands have one floating-point type. Use cast<float>(x).");
  return have_axes && one_float_type && on_one_device<A, B>() && can_compute<device_t<A>>();
}

}  // namespace impl

/// As NumPy's: `a` is [..., M, K] or [K], `b` is [..., K, N] or [K], and the leading axes broadcast. Lazy: elementwise
/// math on the whole result runs inside its kernel. Throws shape_error if the shapes do not fit.
template <tensor_like A, tensor_like B>
[[nodiscard]] auto matmul(const A& a, const B& b, gemm_precision precision = exact) {
  constexpr const char* op = "matmul";
  if constexpr (impl::can_multiply<A, B>()) {
    constexpr int rank = detail::largest(A::rank, B::rank, 2) - (A::rank == 1 ? 1 : 0) - (B::rank == 1 ? 1 : 0);
    const auto device = impl::device_for(op, a, b);
    shape_t<rank> shape{};
    detail::matmul_shape(op, a.shape(), b.shape(), shape.data(), rank);
    detail::check_shape(op, shape, sizeof(detail::compute_t<value_t<A>>));
    return impl::make_pending<value_t<A>, rank>(
        detail::new_shared<const impl::matmul_recipe<value_t<A>, device_t<A>>>(a, b, shape, precision), shape, device);
  } else {
    return impl::placeholder(a);
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
