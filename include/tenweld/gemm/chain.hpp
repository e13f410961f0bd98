// A *chain* is fused math in which each step takes the value so far, and a number or an element of a tensor: a scale, a
// bias, a residual or a common activation. It is data, so that all such programs share one set of kernels.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/expr/functors.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

enum class chain_op : std::uint8_t {
  none,
  add_tensor,
  multiply_tensor,
  add,
  multiply,
  clamp,
  divide,
  sigmoid,
  // These take 0 to 0, whatever their finite numbers.
  relu,
  leaky_relu,
  tanh,
  gelu,
  silu,
};

template <class Op, int Arity>
inline constexpr chain_op chain_op_of = chain_op::none;
#define TENWELD_CHAIN_OP(name, arity) \
  template <>                         \
  inline constexpr chain_op chain_op_of<name##_op, arity> = chain_op::name
TENWELD_CHAIN_OP(add, 2);
TENWELD_CHAIN_OP(multiply, 2);
TENWELD_CHAIN_OP(clamp, 3);
TENWELD_CHAIN_OP(divide, 2);
TENWELD_CHAIN_OP(sigmoid, 1);
TENWELD_CHAIN_OP(relu, 1);
TENWELD_CHAIN_OP(leaky_relu, 2);
TENWELD_CHAIN_OP(tanh, 1);
TENWELD_CHAIN_OP(gelu, 1);
TENWELD_CHAIN_OP(silu, 1);
#undef TENWELD_CHAIN_OP

template <class Sum>
struct chain_step {
  chain_op op = chain_op::none;
  std::uint8_t tensor = 0;  ///< among the chain's
  Sum numbers[2] = {};
};

/// Math on a GEMM's input.
using activation = chain_step<float>;

/// Whether padding may go through it.
inline bool keeps_zeros(const activation& step) {
  const auto [first, second] = step.numbers;
  if (step.op == chain_op::clamp) return first <= 0 && second >= 0;
  if (step.op == chain_op::divide) return magnitude(first) > 0;
  return (step.op >= chain_op::relu || step.op == chain_op::multiply) && magnitude(first) <= highest<float>;
}

/// On tensors of T.
template <class T>
struct chain {
  static constexpr int most_steps = 6;
  static constexpr int most_tensors = 3;

  chain_step<compute_t<T>> steps[most_steps];
  int step_count = 0;
  int tensor_slots[most_tensors] = {};  ///< of its tensors, among the term's inputs
  int tensor_count = 0;
};

template <class Term>
inline constexpr bool is_constant = false;
template <class T>
inline constexpr bool is_constant<constant<T>> = true;

/// Reads a Term as a chain that starts from its input in slot `Start`. Its own inputs are from `Slot` on.
template <class T, class Term, int Start, int Slot = 0>
struct chain_reader {
  static constexpr bool is_chain =
      Slot == Start && (std::same_as<Term, input<T>> || std::derived_from<Term, input<compute_t<T>>>);
  static constexpr int length = 0;
  static void read(const Term& /*term*/, chain<T>& /*result*/) {}
};

template <class T, class Result, class Op, class... Args, int Start, int Slot>
struct chain_reader<T, call<Result, Op, Args...>, Start, Slot> {
 private:
  static constexpr chain_op op = chain_op_of<Op, sizeof...(Args)>;
  static constexpr bool commutes = op == chain_op::add || op == chain_op::multiply;
  /// The argument that has the value so far.
  static constexpr int own = commutes && Start >= Slot + first_slot<1, Args...>() ? 1 : 0;
  using inner = chain_reader<T, std::remove_cvref_t<decltype(item_at<own>(std::declval<tuple<Args...>>()))>, Start,
                             Slot + first_slot<own, Args...>()>;
  static constexpr int numbers = (0 + ... + (is_constant<Args> ? 1 : 0));
  static constexpr bool takes_tensor =
      commutes && numbers == 0 &&
      std::same_as<std::remove_cvref_t<decltype(item_at<commutes ? 1 - own : 0>(std::declval<tuple<Args...>>()))>,
                   input<T>>;

 public:
  static constexpr bool is_chain = op != chain_op::none && inner::is_chain && std::same_as<Result, T> &&
                                   (takes_tensor || numbers + 1 == sizeof...(Args));
  static constexpr int length = inner::length + 1;

  static void read(const call<Result, Op, Args...>& term, chain<T>& result) {
    inner::read(item_at<own>(term.args), result);
    auto& step = result.steps[result.step_count++];
    step.op = op;
    if constexpr (takes_tensor) {
      step.op = op == chain_op::add ? chain_op::add_tensor : chain_op::multiply_tensor;
      step.tensor = static_cast<std::uint8_t>(result.tensor_count);
      result.tensor_slots[result.tensor_count++] = Slot + first_slot<1 - own, Args...>();
    } else {
      if constexpr (numbers > 0) step.numbers[0] = item_at<1 - own>(term.args).value;
      if constexpr (numbers > 1) step.numbers[1] = item_at<2>(term.args).value;
    }
  }
};

template <class Term, class T, int Start>
concept chain_term =
    chain_reader<T, Term, Start>::is_chain && chain_reader<T, Term, Start>::length <= chain<T>::most_steps &&
    Term::inputs::size <= 1 + chain<T>::most_tensors;

template <class T, int Start, chain_term<T, Start> Term>
chain<T> chain_of(const Term& term) {
  chain<T> result;
  chain_reader<T, Term, Start>::read(term, result);
  return result;
}

/// One step on a tensor in memory.
template <class Term, class T>
concept activation_term = sizeof(T) < 8 && std::same_as<typename Term::recipes, type_list<void>> &&
                          chain_term<Term, T, 0> && chain_reader<T, Term, 0>::length == 1;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
