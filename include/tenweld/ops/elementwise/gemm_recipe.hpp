// A GEMM that has been asked for and not yet run, into which an assignment may fuse. See expr/pending.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "tenweld/expr/pending.hpp"
#include "tenweld/gemm/chain.hpp"
#include "tenweld/gemm/problem.hpp"
#include "tenweld/ops/elementwise/assign.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// A view of any rank, which is an operand's own memory or a temporary.
template <class T, class Device>
struct recipe_operand {
  std::shared_ptr<const void> owner;
  const T* data;
  int rank;
  shape_t<max_rank> extents{};
  shape_t<max_rank> strides{};

  template <stored X>
  explicit recipe_operand(const X& x) : owner(x.owner()), data(x.data()), rank(X::rank) {
    for (std::size_t axis = 0; axis < X::rank; ++axis) {
      extents[axis] = x.shape()[axis];
      strides[axis] = extents[axis] == 1 ? 0 : x.strides()[axis];
    }
  }
  template <lazy X>
  explicit recipe_operand(const X& x) : recipe_operand(eval(x)) {}

  /// An expression that only reads a tensor is that tensor.
  template <int Rank>
  explicit recipe_operand(const expression<input<T>, Rank, Device>& x)
      : owner(x.leaves()[0].owner), data(reinterpret_cast<const T*>(x.leaves()[0].data)), rank(Rank) {
    for (std::size_t axis = 0; axis < Rank; ++axis) {
      extents[axis] = x.shape()[axis];
      strides[axis] = extents[axis] == 1 ? 0 : x.leaves()[0].strides[axis];
    }
  }

  /// Evaluates `x` into a temporary whose axis 1 is innermost in memory.
  template <lazy X>
    requires(X::rank >= 2)
  static recipe_operand with_channels_inner(const X& x) {
    auto memory = uninitialized<T, X::rank>("eval", x.shape(), x.device());
    shape_t<X::rank> turned = memory.strides();
    for (std::size_t axis = 2; axis < X::rank; ++axis) turned[axis] *= x.shape()[1];
    turned[1] = 1;
    const view<T, X::rank, Device> target(memory.data(), x.shape(), turned, x.device());
    initialize("eval", target, x);
    recipe_operand result(target);
    result.owner = memory.owner();
    return result;
  }

  [[nodiscard]] int_list shape() const { return {extents.data(), rank}; }
  [[nodiscard]] operand as_operand() const { return make_operand(data, sizeof(T), shape(), {strides.data(), rank}); }
  [[nodiscard]] byte_span bytes() const { return span_of(data, sizeof(T), shape(), {strides.data(), rank}); }

  [[nodiscard]] bool may_be_written_by(const loop& nest) const {
    operand own = as_operand();
    const loop own_nest(shape(), &own, 1, 0);
    for (int k = 0; k < nest.output_count; ++k) {
      if (may_overlap(nest.operands[k], nest, own, own_nest)) return true;
    }
    return false;
  }
};

/// An input whose math the kernels can apply as they read it. The CPU does so where it need not round.
template <class X>
concept activated = lazy<X> && (std::same_as<device_t<X>, gpu> || std::same_as<value_t<X>, float>) &&
                    activation_term<typename X::term_type, value_t<X>>;

/// Math on tensors in memory, which a GPU stores with its axes in any order at about one speed.
template <class X>
concept turnable = lazy<X> && std::same_as<device_t<X>, gpu> && X::rank > 2 && !has_pending_inputs<X> &&
                   !std::same_as<typename X::term_type, input<value_t<X>>>;

/// `Recipe` derives from it, and has `launch(op, device, a, b, on_a, fused, footprint)`. That gets operands with the
/// result's axes, which it may change, and nothing empty. It returns false, with nothing done, if it would rather have
/// the activation `on_a` applied for it. If it `turns_inputs`, it has `would_turn(op, device, b)`, which says whether
/// it would copy a row-major `a` to get axis 1 innermost. Math on `a` then takes the place of that copy.
template <class T, class Device, class Recipe>
class gemm_recipe : public recipe_node {
 public:
  [[nodiscard]] storage_ptr<Device> compute(const char* op, const Device& device) const {
    using sum = compute_t<T>;
    check_shape(op, shape(), sizeof(sum));
    const std::int64_t size = element_count(shape());
    auto result = allocate(device, static_cast<std::size_t>(size) * sizeof(sum));
    if (size == 0) return result;
    if (!has_terms_) {
      assign(view<sum, 1, Device>(static_cast<sum*>(result->data()), {size}, {1}, device), 0);
      return result;
    }
    operand table[2] = {};
    table[0] = dense_operand(result->data(), sizeof(sum), loop(shape(), table, 2, 1));
    const recipe_operand<T, Device> b = b_();
    run<1>(op, device, first_operand(op, device, b), b, table, storing{});
    return result;
  }

  template <std::uint64_t Slots, class Program>
  static constexpr bool may_fuse = fused_program<Program, Slots>::tensor_count <= max_fused_tensors;

  template <std::uint64_t Slots, class Program>
  bool fuse(const char* op, const Device& device, int_list wanted, operand* table, const Program& code) const {
    if (!same_values(wanted, shape()) || !has_terms_) return false;
    const loop nest(wanted, table, Program::operand_count, Program::outputs::size);
    if (nest.size() == 0) return true;
    check_outputs_distinct(op, nest, wanted);
    operand placed[Program::operand_count];
    for (int k = 0; k < Program::operand_count; ++k) {
      const bool is_sum = k >= nest.output_count && (Slots >> (k - nest.output_count) & 1) != 0;
      placed[k] = is_sum ? operand{nullptr, table[k].element_size, {}, {}} : table[k];
    }
    if (outputs_clobber_inputs(loop(wanted, placed, nest.operand_count, nest.output_count))) return false;
    const recipe_operand<T, Device> b = b_();
    const recipe_operand<T, Device> a = first_operand(op, device, b);
    if (a.may_be_written_by(nest) || b.may_be_written_by(nest)) return false;
    run<Slots>(op, device, a, b, placed, code);
    return true;
  }

 private:
  friend Recipe;

  /// An operand that is an expression is evaluated each time that the result is. Without terms, each sum is zero.
  template <tensor_like A, tensor_like B>
  gemm_recipe(const A& a, const B& b, int_list shape, bool has_terms)
      : rank_(shape.size()), has_terms_(has_terms), a_(keep(a)), b_(keep(b)) {
    for (int axis = 0; axis < rank_; ++axis) shape_[static_cast<std::size_t>(axis)] = shape[axis];
    if constexpr (activated<A>) {
      on_a_ = chain_of<T, 0>(a.term()).steps[0];
      bare_a_ =
          keep(expression<input<T>, A::rank, Device>({}, typename A::leaf_table(a.leaves()), a.shape(), a.device()));
    }
    if constexpr (Recipe::turns_inputs && turnable<A>)
      turned_a_ = [a] { return recipe_operand<T, Device>::with_channels_inner(a); };
    pending_inputs<Device, A>(a).add_recipes_to(inputs);
    pending_inputs<Device, B>(b).add_recipes_to(inputs);
  }

  /// Where T is its own compute_t, this is the program of a plain `eval`, and shares its kernels.
  using storing = program<pending<compute_t<T>, Recipe>>;
  using kept_operand = std::function<recipe_operand<T, Device>()>;

  template <tensor_like X>
  static kept_operand keep(const X& x) {
    if constexpr (stored<X>) {
      return [own = recipe_operand<T, Device>(x)] { return own; };
    } else {
      return [x] { return recipe_operand<T, Device>(x); };
    }
  }

  /// Without the math that the kernels may apply.
  recipe_operand<T, Device> first_operand(const char* op, const Device& device,
                                          const recipe_operand<T, Device>& b) const {
    return bare_a_ ? bare_a_() : whole_a(op, device, b);
  }

  recipe_operand<T, Device> whole_a([[maybe_unused]] const char* op, [[maybe_unused]] const Device& device,
                                    [[maybe_unused]] const recipe_operand<T, Device>& b) const {
    if constexpr (Recipe::turns_inputs) {
      if (turned_a_ && static_cast<const Recipe*>(this)->would_turn(op, device, b)) return turned_a_();
    }
    return a_();
  }

  [[nodiscard]] int_list shape() const { return {shape_.data(), rank_}; }

  template <std::uint64_t Slots, class Program>
  void run(const char* op, const Device& device, const recipe_operand<T, Device>& a, const recipe_operand<T, Device>& b,
           operand* table, const Program& code) const {
    footprint<Device> used(op, device);
    operand declared[Program::operand_count];
    const loop nest(shape(), declared, Program::operand_count, Program::outputs::size);
    for (int k = 0; k < Program::operand_count; ++k) declared[k] = table[k];
    used.reads_inputs(nest);
    used.reads(a.bytes());
    used.reads(b.bytes());
    const auto launch = [&](const recipe_operand<T, Device>& left, const activation& on_left) {
      return static_cast<const Recipe*>(this)->launch(op, device, left, b, on_left,
                                                      fused_program<Program, Slots>{code, table}, used);
    };
    if ((bare_a_ && !keeps_zeros(on_a_)) || !launch(a, on_a_)) {
      const recipe_operand<T, Device> temporary = whole_a(op, device, b);
      used.reads(temporary.bytes());
      for (int k = 0; k < Program::operand_count; ++k) table[k] = declared[k];
      launch(temporary, {});
    }
    used.writes_outputs(nest);
  }

  int rank_;
  bool has_terms_;
  shape_t<max_rank> shape_{};
  kept_operand a_;
  kept_operand b_;
  activation on_a_;
  kept_operand bare_a_;    // before the activation; empty if there is none
  kept_operand turned_a_;  // empty unless `a` is turnable
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
