// An expression that was built from a stand-in row, for all rows at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "tenweld/expr/pending.hpp"
#include "tenweld/tensor/stand_in.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Whether some recipes can be rebuilt for all rows. A reduction's has `stacked(rows, rank)`.
template <class Recipe>
inline constexpr bool can_stack = std::is_void_v<Recipe>;
template <class... Recipes>
inline constexpr bool can_stack<type_list<Recipes...>> =
    (can_stack<Recipes> && ...);  // NOLINT(misc-redundant-expression)
template <reduction_recipe Recipe>
inline constexpr bool can_stack<Recipe> = can_stack<typename Recipe::code::recipes>;

/// `x` in Rank axes, of which its own are the last. The rows' axis comes before the last `rank`, and has room there.
template <int Rank, lazy X>
auto stacked(const X& x, const row_steps& rows, int rank) {
  using result = expression<typename X::term_type, Rank, device_t<X>>;
  const auto axis = static_cast<std::size_t>(Rank - 1 - rank);
  shape_t<Rank> shape{};
  for (int back = 1; back <= Rank; ++back) shape.end()[-back] = back <= X::rank ? x.shape().end()[-back] : 1;
  shape[axis] = rows.count;
  check_shape("map_fn", shape);

  typename result::leaf_table leaves;
  [[maybe_unused]] std::size_t slot = 0;
  [[maybe_unused]] const auto add = [&]<class Recipe>(const Recipe* /*type*/) {
    const auto& old = x.unwatched_leaves()[slot];
    auto& own = leaves[slot++];
    own = {old.owner, old.data, old.element_size, broadcast_strides<Rank>(x.shape(), old.strides), old.reach};
    own.strides[axis] = rows.step_of(old.owner.get());
    if constexpr (!std::is_void_v<Recipe>) {
      const auto* recipe = static_cast<const Recipe*>(old.owner.get());
      own.owner = recipe->stacked(rows, rank);
      own.data =
          static_cast<const std::byte*>(own.owner.get()) + (old.data - reinterpret_cast<const std::byte*>(recipe));
      own.strides[axis] = recipe->size();
    }
  };
  [&]<class... Recipes>(type_list<Recipes...> /*all*/) {
    (add(static_cast<const Recipes*>(nullptr)), ...);
  }(typename X::term_type::recipes{});
  return result(x.term(), std::move(leaves), shape, x.device());
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
