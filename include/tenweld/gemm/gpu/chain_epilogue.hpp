// The epilogue that all chains share. Its interface is that of epilogue_for.
#pragma once

#include "tenweld/gemm/gpu/epilogue.hpp"
#include "tenweld/gemm/gpu/store_epilogue.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend {

template <class T>
class chain_epilogue : public epilogue_tensors<1 + chain<T>::most_tensors, 1, 16 / sizeof(compute_t<T>)> {
  using base = typename chain_epilogue::epilogue_tensors;
  using sum = compute_t<T>;

 public:
  static constexpr bool computes = true;

  /// `operands` has the output, which is of T or of its sums' type, and then the inputs of the chain's term.
  chain_epilogue(const chain<T>& steps, const operand* operands) : chain_(steps) {
    this->add(operands[0]);
    for (int k = 0; k < steps.tensor_count; ++k) this->add(operands[1 + steps.tensor_slots[k]]);
  }

  [[nodiscard]] TENWELD_DEVICE bool uses(int k) const { return k == 0 || k < this->used; }

  template <class Meanwhile, class Visit>
  TENWELD_DEVICE void read_channel(int channel, bool wanted, const Meanwhile& meanwhile, const Visit& visit) const {
    const auto reads = [&](int k) { return wanted && uses(k) && this->is_per_channel(k); };
    unsigned_of_size<sizeof(T)> values[base::tensor_count] = {};
#pragma unroll
    for (int k = 1; k < base::tensor_count; ++k) {
      if (reads(k)) values[k] = this->template channel_value<T>(k, channel);
    }
    meanwhile();
#pragma unroll
    for (int k = 1; k < base::tensor_count; ++k) {
      if (reads(k)) visit(k, base::template decoded<T>(values[k]));
    }
  }

  template <int Length, int Batch, class OffsetIn, class KeptAt = std::nullptr_t>
  TENWELD_DEVICE void finish(const vec<sizeof(sum), Length> (&sums)[Batch], const bool (&live)[Batch], int axis,
                             const OffsetIn& offset_in, const KeptAt& kept_at = nullptr) const {
    sum values[Batch * Length];
#pragma unroll
    for (int i = 0; i < Batch * Length; ++i) values[i] = bit_cast<sum>(sums[i / Length].get(i % Length));

    if (first_added_ > 0) combine<1, Length>(values, true, axis, offset_in, kept_at);
    if (first_added_ > 1) combine<2, Length>(values, true, axis, offset_in, kept_at);
    if (is_leaky_) transform_values(values, [&](lane<sum> x) { return leaky_relu_op{}(x, lane<sum>(slope_)); });
    if (is_relu_) transform_values(values, relu_op{});
#pragma unroll 1
    for (int index = first_looped_; index < chain_.step_count; ++index) {
      const chain_step<sum>& step = chain_.steps[index];
      if (step.op > chain_op::multiply_tensor) {
        apply_step(step, values);
        continue;
      }
      const bool adds = step.op == chain_op::add_tensor;
      if (step.tensor == 0) combine<1, Length>(values, adds, axis, offset_in, kept_at);
      if (step.tensor == 1) combine<2, Length>(values, adds, axis, offset_in, kept_at);
      if (step.tensor == 2) combine<3, Length>(values, adds, axis, offset_in, kept_at);
    }
    store_values<T, Length>(this->tensors[0].data, this->tensors[0].element_size, values, live, offset_in);
  }

  template <int Length, int Batch, class OffsetIn, class KeptAt = std::nullptr_t>
  TENWELD_DEVICE void finish_live(const vec<sizeof(sum), Length> (&sums)[Batch], const bool (&live)[Batch], int axis,
                                  const OffsetIn& offset_in, const KeptAt& kept_at = nullptr) const {
    finish(sums, live, axis, base::safe_offsets(live, offset_in), kept_at);
  }

 private:
  static_assert(chain<T>::most_tensors == 3);

  /// Takes the next step out of the loop if it is `op`.
  bool takes(chain_op op) {
    const bool is_next = first_looped_ < chain_.step_count && chain_.steps[first_looped_].op == op;
    first_looped_ += is_next ? 1 : 0;
    return is_next;
  }

  /// With tensor K.
  template <int K, int Length, int Count, class OffsetIn, class KeptAt>
  TENWELD_DEVICE void combine(sum (&values)[Count], bool adds, int axis, const OffsetIn& offset_in,
                              const KeptAt& kept_at) const {
    const auto other = this->template load_input<K, T, Length, Count / Length>(axis, offset_in, kept_at);
    const auto with = [&](auto op) {
#pragma unroll
      for (int i = 0; i < Count; ++i)
        values[i] = op(lane<sum>(values[i]), from_bits<sum>(other.vecs[i / Length].get(i % Length))).value;
    };
    adds ? with(add_op{}) : with(multiply_op{});
  }

  chain<T> chain_;
  // The usual start of a chain needs no loop: a bias, a residual and a rectifier, of which any may be missing.
  int first_looped_ = 0;
  int first_added_ = takes(chain_op::add_tensor) ? (takes(chain_op::add_tensor) ? 2 : 1) : 0;
  sum slope_ = chain_.steps[first_looped_].numbers[0];
  bool is_leaky_ = takes(chain_op::leaky_relu);
  bool is_relu_ = takes(chain_op::relu);
};

/// A program in two forms. Kernels with warps enough to hide an interpreter take the `shared` one, so that they are
/// compiled once. The others take the program's `own`.
template <class Shared, class Own>
struct epilogue_forms {
  Shared shared;
  Own own;
};

/// Those that write the bare sums of a GEMM on T.
template <class T>
using storing_forms = epilogue_forms<chain_epilogue<T>, store_epilogue<T>>;

template <class T, class Fused>
auto epilogue_of(const Fused& fused) {
  using own = epilogue_for<compute_t<T>, Fused>;
  using term = std::remove_cvref_t<decltype(item_at<0>(fused.program.terms))>;
  constexpr int start = __builtin_ctzll(Fused::sum_slots);
  if constexpr (Fused::program_type::outputs::size != 1 || Fused::sum_slots != std::uint64_t{1} << start ||
                !chain_term<term, T, start>) {
    return epilogue_forms<own, own>{own(fused), own(fused)};
  } else if constexpr (chain_reader<T, term, start>::length == 0) {
    return storing_forms<T>{{{}, fused.operands}, store_epilogue<T>(fused.operands[0])};
  } else {
    return epilogue_forms<chain_epilogue<T>, own>{{chain_of<T, start>(item_at<0>(fused.program.terms)), fused.operands},
                                                  own(fused)};
  }
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl::gpu_backend

#endif
