// Inputs that a whole-tensor op has yet to compute, such as the result of a convolution.
//
// The leaf of such an input is owned by the op's *recipe*, and addresses a row-major result as if that began at the
// recipe. Views thus work as on any leaf. A recipe is a `recipe_node`, and has:
//   compute(op, device)                                  new storage that holds the result, in compute_t
//   may_fuse<Slots, Program>                             whether `fuse` takes such a program
//   fuse<Slots>(op, device, shape, operands, program)    runs the program inside the op, and says whether it could
// A reduction's has, in place of those two:
//   fuse_all(op, device, shape, operands, owners, program)    runs the program together with all of its reductions
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "tenweld/expr/evaluation.hpp"
#include "tenweld/expr/expression.hpp"
#include "tenweld/expr/terms.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Its value is not yet rounded to T, so it is the same whether or not it goes through memory.
template <element T, class Recipe>
struct pending : input<compute_t<T>> {
  using value_type = T;
  using recipes = type_list<Recipe>;
};

template <element T, int Rank, class Recipe, class Device>
auto make_pending(const std::shared_ptr<const Recipe>& recipe, const shape_t<Rank>& shape, const Device& device) {
  const auto* first = reinterpret_cast<const std::byte*>(recipe.get());
  const shape_t<Rank> strides = broadcast_strides<Rank>(shape, row_major_strides(shape));
  return expression<pending<T, Recipe>, Rank, Device>({}, {{{recipe, first, sizeof(compute_t<T>), strides, {}}}}, shape,
                                                      device);
}

template <class Recipe>
concept reduction_recipe = requires { typename Recipe::reducer; };

template <class X>
auto recipes_in() {
  if constexpr (lazy<X>) {
    return typename X::term_type::recipes{};
  } else if constexpr (stored<X>) {
    return type_list<void>{};
  } else {
    return type_list<>{};
  }
}

template <class X>
inline constexpr bool has_pending_inputs = []<class... Recipes>(type_list<Recipes...>) {
  return (!std::is_void_v<Recipes> || ...);
}(decltype(recipes_in<X>()){});

template <class Device, class Recipes>
class pending_slots {
 public:
  template <class... Xs>
  explicit pending_slots(const Xs&... /*xs*/) {}

  void add_recipes_to(std::vector<const recipe_node*>& /*all*/) const {}

  void compute(const char* /*op*/, const Device& /*device*/, operand* /*inputs*/) {}

  template <class Program>
  bool fuse(const char* /*op*/, const Device& /*device*/, int_list /*shape*/, operand* /*table*/,
            const Program& /*code*/) const {
    return false;
  }
};

template <class Device, class... Recipes>
  requires(!std::is_void_v<Recipes> || ...)
class pending_slots<Device, type_list<Recipes...>> {
 public:
  /// Borrows the recipes.
  template <class... Xs>
  explicit pending_slots(const Xs&... xs) {
    int slot = 0;
    const auto collect = [&]<class X>([[maybe_unused]] const X& x) {
      if constexpr (lazy<X>) {
        for (const auto& leaf : x.unwatched_leaves()) owners_[slot++] = leaf.owner.get();
      } else {
        slot += stored<X> ? 1 : 0;
      }
    };
    (collect(xs), ...);
  }

  /// Adds each distinct one.
  void add_recipes_to(std::vector<const recipe_node*>& all) const {
    int slot = 0;
    (add_recipe<Recipes>(all, slot++), ...);
  }

  /// Computes each result into memory that this object holds, and points `inputs` at it.
  void compute(const char* op, const Device& device, operand* inputs) {
    const evaluation once(recipes());
    int slot = 0;
    (compute_slot<Recipes>(op, device, inputs, slot++), ...);
  }

  /// Runs the program together with its reductions. Without any, runs it inside the op, if there is just one and the
  /// program takes its result whole and in place.
  template <class Program>
  bool fuse(const char* op, const Device& device, int_list shape, operand* table, const Program& code) const {
    const evaluation once(recipes());
    return fuse_first(op, device, shape, table, code, type_list<Recipes...>{});
  }

 private:
  static constexpr std::uint64_t slot_mask = [] {
    std::uint64_t mask = 0;
    int slot = 0;
    ((mask |= std::uint64_t{!std::is_void_v<Recipes>} << slot++), ...);
    return mask;
  }();

  [[nodiscard]] int first_like(int slot) const {
    int first = 0;
    while (owners_[first] != owners_[slot]) ++first;
    return first;
  }

  [[nodiscard]] std::vector<const recipe_node*> recipes() const {
    std::vector<const recipe_node*> all;
    add_recipes_to(all);
    return all;
  }

  template <class Recipe>
  void add_recipe([[maybe_unused]] std::vector<const recipe_node*>& all, [[maybe_unused]] int slot) const {
    if constexpr (!std::is_void_v<Recipe>) {
      if (first_like(slot) == slot) all.push_back(static_cast<const Recipe*>(owners_[slot]));
    }
  }

  template <class Recipe>
  void compute_slot([[maybe_unused]] const char* op, [[maybe_unused]] const Device& device,
                    [[maybe_unused]] operand* inputs, [[maybe_unused]] int slot) {
    if constexpr (!std::is_void_v<Recipe>) {
      const int first = first_like(slot);
      const auto* recipe = static_cast<const Recipe*>(owners_[slot]);
      if (first == slot) {
        results_[slot] =
            evaluation::result_of<storage<Device>>(op, recipe, [&] { return recipe->compute(op, device); });
      }
      const std::ptrdiff_t offset = inputs[slot].data - static_cast<const std::byte*>(owners_[slot]);
      if (results_[first]) inputs[slot].data = static_cast<std::byte*>(results_[first]->data()) + offset;
    }
  }

  template <class Program, class Recipe, class... Rest>
  bool fuse_first(const char* op, const Device& device, int_list shape, operand* table, const Program& code,
                  type_list<Recipe, Rest...> /*recipes*/) const {
    if constexpr (reduction_recipe<Recipe>) {
      return Recipe::fuse_all(op, device, shape, table, owners_, code);
    } else if constexpr (std::is_void_v<Recipe> || (reduction_recipe<Rest> || ...)) {
      return fuse_first(op, device, shape, table, code, type_list<Rest...>{});
    } else if constexpr (Recipe::template may_fuse<slot_mask, Program> && !gathers(typename Program::inputs{}) &&
                         ((std::is_void_v<Rest> || std::same_as<Rest, Recipe>) && ...)) {
      const void* recipe = owners_[__builtin_ctzll(slot_mask)];
      const loop nest(shape, table, Program::operand_count, Program::outputs::size);
      for (int slot = 0; slot < Program::inputs::size; ++slot) {
        const operand& x = table[nest.output_count + slot];
        if ((slot_mask >> slot & 1) != 0 && !(owners_[slot] == recipe && x.data == recipe && is_dense(x, nest))) {
          return false;
        }
      }
      const auto* only = static_cast<const Recipe*>(recipe);
      return !evaluation::is_shared(only) && only->template fuse<slot_mask>(op, device, shape, table, code);
    } else {
      return false;
    }
  }

  const void* owners_[sizeof...(Recipes)] = {};
  storage_ptr<Device> results_[sizeof...(Recipes)];
};

/// The pending inputs among those of `Xs`. Every op that reads an expression's operands must resolve them first.
template <class Device, class... Xs>
using pending_inputs = pending_slots<Device, decltype((type_list<>{} + ... + recipes_in<Xs>()))>;

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
