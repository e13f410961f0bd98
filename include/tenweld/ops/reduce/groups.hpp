// An expression in which one axis is split into groups, seen with that axis whole. No strides can say that, so it is a
// pending input. An assignment that takes it whole splits the axis of its other operands instead, and so still fuses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/expr/subterms.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/views.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Makes two axes of `axis`: the groups, and the places within one.
inline reindexing plan_groups(int_list shape, int axis, std::int64_t groups) {
  reindexing plan;
  for (int i = 0; i < shape.size(); ++i) {
    if (i == axis) plan.walk(i, groups, shape[i] / groups);
    plan.walk(i, i == axis ? shape[i] / groups : shape[i]);
  }
  return plan;
}

/// The values of `Split` are compute_t<T>.
template <element T, lazy Split>
class joined_groups : public recipe_node {
  using Device = device_t<Split>;
  using whole = pending<T, joined_groups>;
  static constexpr int rank = Split::rank - 1;

  template <class Term>
  static auto substitute(const Term& term, const typename Split::term_type& values) {
    return replaced<whole>(term, [&](const whole& /*input*/) { return stored_as<T>(values); });
  }

 public:
  joined_groups(Split&& split, const shape_t<rank>& shape, int axis)
      : split_(std::move(split)), shape_(shape), axis_(axis) {
    pending_inputs<Device, Split>(split_).add_recipes_to(inputs);
  }

  [[nodiscard]] storage_ptr<Device> compute(const char* op, const Device& device) const {
    auto result = uninitialized<compute_t<T>, Split::rank>(op, split_.shape(), device);
    initialize(op, result, on_device(split_.term(), split_.leaves(), device));
    return result.owner();
  }

  template <std::uint64_t Slots, class Program>
  static constexpr bool may_fuse =
      Program::outputs::size == 1 && occurrences<whole, Program> == __builtin_popcountll(Slots) &&
      Program::operand_count + occurrences<whole, Program> * Split::term_type::inputs::size <= max_operands;

  template <std::uint64_t Slots, class Term>
  bool fuse(const char* op, const Device& device, int_list wanted, operand* table, const program<Term>& code) const {
    if (!same_values(wanted, shape_)) return false;
    const auto term = substitute(item_at<0>(code.terms), split_.term());
    typename expression<std::remove_const_t<decltype(term)>, Split::rank, Device>::leaf_table leaves;
    auto* next = leaves.data();
    for (int slot = 0; slot < Term::inputs::size; ++slot) {
      const operand& x = table[1 + slot];
      if ((Slots >> slot & 1) != 0) {
        for (const auto& own : split_.leaves()) *next++ = own;
      } else {
        *next++ = {nullptr, x.data, x.element_size, split_strides(x), x.reach};
      }
    }
    using Out = typename Term::value_type;
    const view<Out, Split::rank, Device> output(reinterpret_cast<Out*>(table[0].data), split_.shape(),
                                                split_strides(table[0]), device);
    initialize(op, output, on_device(term, std::move(leaves), device));
    return true;
  }

 private:
  template <class Term>
  [[nodiscard]] auto on_device(const Term& term, typename expression<Term, Split::rank, Device>::leaf_table leaves,
                               const Device& device) const {
    return expression<Term, Split::rank, Device>(term, std::move(leaves), split_.shape(), device);
  }

  [[nodiscard]] shape_t<Split::rank> split_strides(const operand& x) const {
    shape_t<rank> strides{};
    for (int axis = 0; axis < rank; ++axis) strides.end()[-1 - axis] = x.strides[axis] / x.element_size;
    shape_t<Split::rank> split{};
    plan_groups(shape_, axis_, int_list(split_.shape())[axis_]).write_strides(strides, split.data());
    return split;
  }

  Split split_;
  shape_t<rank> shape_;
  int axis_;
};

/// `split`, whose axes `axis` and `axis + 1` are one axis of `shape`, with values of type T.
template <element T, lazy Split>
auto join_groups(Split split, const shape_t<Split::rank - 1>& shape, int axis) {
  const auto device = split.device();
  const std::shared_ptr<const joined_groups<T, Split>> recipe =
      new_shared<joined_groups<T, Split>>(std::move(split), shape, axis);
  return make_pending<T, Split::rank - 1>(recipe, shape, device);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
