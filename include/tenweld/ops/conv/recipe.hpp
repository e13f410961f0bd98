// A convolution that has been asked for and not yet run. See expr/pending.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "tenweld/expr/pending.hpp"
#include "tenweld/ops/conv/cpu/conv.hpp"
#include "tenweld/ops/conv/gpu/conv.hpp"
#include "tenweld/ops/conv/plan/geometry.hpp"
#include "tenweld/ops/elementwise/assign.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// A view of any rank, which is an operand's own memory or a temporary.
template <class T, class Device>
struct conv_operand {
  storage_ptr<Device> owner;
  const T* data;
  int rank;
  shape_t<conv_rank> extents{};
  shape_t<conv_rank> strides{};

  template <stored X>
  explicit conv_operand(const X& x) : owner(x.owner()), data(x.data()), rank(X::rank) {
    for (std::size_t axis = 0; axis < X::rank; ++axis) {
      extents[axis] = x.shape()[axis];
      strides[axis] = extents[axis] == 1 ? 0 : x.strides()[axis];
    }
  }
  template <lazy X>
  explicit conv_operand(const X& x) : conv_operand(eval(x)) {}

  [[nodiscard]] int_list shape() const { return {extents.data(), rank}; }

  [[nodiscard]] conv_tensor<T> as_tensor(conv_layout layout) const {
    conv_tensor<T> result{data, {}};
    for (int axis = 0; axis < conv_rank; ++axis) {
      if (const int own = callers_axis(axis, rank, layout); own >= 0) result.strides[axis] = int_list(strides)[own];
    }
    return result;
  }

  /// The first axis of the weights is the short side's channel.
  [[nodiscard]] conv_weights<T> as_weights(const conv_problem& problem, const void* packed) const {
    conv_weights<T> result{data, {}, strides[0], strides[1], strides[0] * (extents[0] / problem.groups), packed};
    if (!problem.transposed) std::swap(result.in_stride, result.out_stride);
    for (int axis = 0; axis < rank - 2; ++axis) result.tap_strides[axis] = int_list(strides)[rank - 1 - axis];
    return result;
  }

  [[nodiscard]] byte_span bytes() const { return span_of(data, sizeof(T), shape(), {strides.data(), rank}); }

  [[nodiscard]] bool may_be_written_by(const loop& nest) const {
    operand own = make_operand(data, sizeof(T), shape(), {strides.data(), rank});
    const loop own_nest(shape(), &own, 1, 0);
    for (int k = 0; k < nest.output_count; ++k) {
      if (may_overlap(nest.operands[k], nest, own, own_nest)) return true;
    }
    return false;
  }
};

template <class T, class Device>
class conv_recipe : public recipe_node {
 public:
  /// `packed` may be null. An operand that is an expression is evaluated each time that the convolution is.
  template <tensor_like X, tensor_like W>
  conv_recipe(const conv_problem& problem, conv_layout layout, const X& x, const W& w, storage_ptr<Device> packed)
      : problem_(problem), layout_(layout), rank_(X::rank), x_(keep(x)), w_(keep(w)), packed_(std::move(packed)) {
    write_output_shape(problem, layout, shape_.data(), rank_);
    pending_inputs<Device, X>(x).add_recipes_to(inputs);
    pending_inputs<Device, W>(w).add_recipes_to(inputs);
  }

  [[nodiscard]] storage_ptr<Device> compute(const char* op, const Device& device) const {
    using sum = compute_t<T>;
    check_shape(op, shape(), sizeof(sum));
    const std::int64_t size = element_count(shape());
    auto result = allocate(device, static_cast<std::size_t>(size) * sizeof(sum));
    if (size == 0) return result;
    if (problem_.in_channels == 0) {
      assign(view<sum, 1, Device>(static_cast<sum*>(result->data()), {size}, {1}, device), 0);
      return result;
    }
    operand table[2] = {};
    table[0] = dense_operand(result->data(), sizeof(sum), loop(shape(), table, 2, 1));
    run<1>(op, device, x_(), w_(), table, storing{});
    return result;
  }

  template <std::uint64_t Slots, class Program>
  static constexpr bool may_fuse = fused_program<Program, Slots>::tensor_count <= max_fused_tensors;

  template <std::uint64_t Slots, class Program>
  bool fuse(const char* op, const Device& device, int_list wanted, operand* table, const Program& code) const {
    if (!same_values(wanted, shape()) || problem_.in_channels == 0) return false;
    const loop nest(wanted, table, Program::operand_count, Program::outputs::size);
    if (nest.size() == 0) return true;
    check_outputs_distinct(op, nest, wanted);
    operand placed[Program::operand_count];
    for (int k = 0; k < Program::operand_count; ++k) {
      const bool is_sum = k >= nest.output_count && (Slots >> (k - nest.output_count) & 1) != 0;
      placed[k] = is_sum ? operand{nullptr, table[k].element_size, {}, {}} : table[k];
    }
    if (outputs_clobber_inputs(loop(wanted, placed, nest.operand_count, nest.output_count))) return false;
    const conv_operand<T, Device> x = x_();
    const conv_operand<T, Device> w = w_();
    if (x.may_be_written_by(nest) || w.may_be_written_by(nest)) return false;
    run<Slots>(op, device, x, w, placed, code);
    return true;
  }

 private:
  /// Where T is its own compute_t, this is the program of a plain `eval`, and shares its kernels.
  using storing = program<pending<compute_t<T>, conv_recipe>>;
  using kept_operand = std::function<conv_operand<T, Device>()>;

  template <tensor_like X>
  static kept_operand keep(const X& x) {
    if constexpr (stored<X>) {
      return [own = conv_operand<T, Device>(x)] { return own; };
    } else {
      return [x] { return conv_operand<T, Device>(x); };
    }
  }

  [[nodiscard]] int_list shape() const { return {shape_.data(), rank_}; }

  /// Turns the operands of `table` from the caller's axes to the problem's.
  template <std::uint64_t Slots, class Program>
  void run(const char* op, const Device& device, const conv_operand<T, Device>& x, const conv_operand<T, Device>& w,
           operand* table, const Program& code) const {
    const traced_op trace(problem_.transposed ? "conv_transpose" : "conv");
    footprint<Device> used(op, device);
    operand declared[Program::operand_count];
    const loop nest(shape(), declared, Program::operand_count, Program::outputs::size);
    for (int k = 0; k < Program::operand_count; ++k) declared[k] = table[k];
    used.reads_inputs(nest);
    used.reads(x.bytes());
    used.reads(w.bytes());
    if (packed_) used.reads(span_at(packed_->data(), packed_->bytes()));
    for (int k = 0; k < Program::operand_count; ++k) {
      const operand given = table[k];
      for (int axis = 0; axis < conv_rank; ++axis) {
        const int own = callers_axis(axis, rank_, layout_);
        table[k].strides[axis] = own >= 0 ? given.strides[rank_ - 1 - own] : 0;
      }
    }
    run_conv(op, device, problem_, x.as_tensor(layout_), w.as_weights(problem_, packed_ ? packed_->data() : nullptr),
             fused_program<Program, Slots, storing>{code, table});
    used.writes_outputs(nest);
  }

  conv_problem problem_;
  conv_layout layout_;
  int rank_;
  shape_t<conv_rank> shape_{};
  kept_operand x_;
  kept_operand w_;
  storage_ptr<Device> packed_;
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
