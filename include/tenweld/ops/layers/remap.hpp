// Padding and repeating. They are lazy, and those that follow each other on different axes run as one pass.
// Each throws shape_error for an axis that does not exist, or a result that is too large.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/layers/cpu/remap.hpp"
#include "tenweld/ops/layers/gpu/remap.hpp"
#include "tenweld/ops/layers/plan/remap.hpp"
#include "tenweld/ops/layers/recipe.hpp"

namespace tenweld::inline v1 {

/// What `pad` adds to 1 2 3, by two at each end.
enum class pad_mode : std::uint8_t {
  edge,      ///< 1 1 | 1 2 3 | 3 3
  reflect,   ///< 3 2 | 1 2 3 | 2 1
  circular,  ///< 2 3 | 1 2 3 | 1 2
};
inline constexpr pad_mode edge = pad_mode::edge;
inline constexpr pad_mode reflect = pad_mode::reflect;
inline constexpr pad_mode circular = pad_mode::circular;

inline namespace TENWELD_CONFIG {
namespace impl {

struct remap_layer {
  int rank;
  axis_map maps[max_rank];

  explicit remap_layer(int_list shape) : rank(shape.size()) {
    for (int axis = 0; axis < rank; ++axis) maps[axis] = identity_map(shape[axis]);
  }

  /// Takes on the maps of `earlier`, whose result is this one's source, if one pass can do both.
  bool absorb(const remap_layer& earlier) {
    if (earlier.rank != rank) return false;
    remap_layer both = *this;
    for (int axis = 0; axis < rank; ++axis) {
      const axis_map& map = earlier.maps[axis];
      if (map.extent != maps[axis].source_extent) return false;
      if (map.rule == map_rule::identity) continue;
      if (maps[axis].rule != map_rule::identity || (map.rule == map_rule::fill && !fills_only(map.fill_bits)))
        return false;
      both.maps[axis] = map;
    }
    *this = both;
    return true;
  }

  template <class T, class Device>
  void write(const char* op, const Device& device, const T* source, T* out) const {
    using word = unsigned_of_size<sizeof(T)>;
    run_remap<word>(op, device, remap_plan(maps, rank), reinterpret_cast<const std::byte*>(source),
                    reinterpret_cast<std::byte*>(out));
  }

 private:
  [[nodiscard]] bool fills_only(std::uint64_t bits) const {
    bool all = true;
    for (const axis_map& map : maps) all = all && (map.rule != map_rule::fill || map.fill_bits == bits);
    return all;
  }
};

template <tensor_like X>
auto remapped(const char* op, const X& x, remap_layer layer) {
  using Recipe = layer_recipe<extreme_t<X>, device_t<X>, remap_layer>;
  shape_t<X::rank> shape{};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = layer.maps[axis].extent;
  if constexpr (std::same_as<term_t<X>, layer_result<value_t<X>, extreme_t<X>, Recipe>>) {
    const auto& leaf = x.leaves()[0];
    const auto* earlier = static_cast<const Recipe*>(leaf.owner.get());
    if (leaf.data == leaf.owner.get() && is_row_major(x.shape(), leaf.strides) && layer.absorb(earlier->layer)) {
      return layer_on(op, x, *earlier, layer, shape);
    }
  }
  return layer_on(op, x, x, layer, shape);
}

inline remap_layer plan_pad(int_list shape, std::int64_t named_axis, std::int64_t before, std::int64_t after,
                            map_rule rule, std::uint64_t fill_bits) {
  constexpr std::int64_t most = std::int64_t{1} << 60;
  const int axis = resolve_axis("pad", named_axis, shape.size());
  const std::int64_t length = shape[axis];
  if (before < 0 || after < 0) {
    fail<shape_error>("pad", "the widths are ", before, " and ", after, "; neither may be negative. Crop with slice");
  }
  if (before > most || after > most || length > most) {
    fail<shape_error>("pad", "shape ", shape, " is too large with the widths ", before, " and ", after);
  }
  remap_layer layer(shape);
  if (before + after == 0) return layer;
  if (length == 0 && rule != map_rule::fill) {
    fail<shape_error>("pad", "axis ", named_axis, " of shape ", shape, " has no element to copy; use fill{value}");
  }
  layer.maps[axis] = {length == 1 && rule == map_rule::reflect ? map_rule::edge : rule, length, before + length + after,
                      before, fill_bits};
  return layer;
}

inline remap_layer plan_repeat(int_list shape, std::int64_t count, std::int64_t named_axis) {
  const int axis = resolve_axis("repeat", named_axis, shape.size());
  std::int64_t extent = 0;
  if (count < 0 || __builtin_mul_overflow(count, shape[axis], &extent)) {
    fail<shape_error>("repeat", "the count is ", count, " for shape ", shape,
                      "; it must not be negative, and the result must fit");
  }
  remap_layer layer(shape);
  layer.maps[axis] = repeat_map(shape[axis], count);
  return layer;
}

template <tensor_like X, class Plan>
auto remapped_by(const char* op, const X& x, const Plan& plan) {
  if constexpr (has_an_axis<X::rank>() && can_compute<device_t<X>>()) {
    return remapped(op, x, plan());
  } else {
    return placeholder(x);
  }
}

}  // namespace impl

/// Adds `before` and `after` elements at the ends of `axis`, whose value is converted as by `cast`.
/// Throws shape_error for a negative width.
template <tensor_like X, number T = int>
[[nodiscard]] auto pad(const X& x, detail::list_entry axis, detail::list_entry before, detail::list_entry after,
                       fill<T> mode = {}) {
  using Held = impl::extreme_t<X>;
  const auto value = static_cast<Held>(static_cast<value_t<X>>(impl::saturated<value_t<X>>(mode.value)));
  const auto bits = detail::bit_cast<detail::unsigned_of_size<sizeof(Held)>>(value);
  return impl::remapped_by("pad", x, [&] {
    return impl::plan_pad(x.shape(), axis.value, before.value, after.value, detail::map_rule::fill, bits);
  });
}

/// The same with copies of the elements, at any width. Throws shape_error if the axis has none.
template <tensor_like X>
[[nodiscard]] auto pad(const X& x, detail::list_entry axis, detail::list_entry before, detail::list_entry after,
                       pad_mode mode) {
  using detail::map_rule;
  const map_rule rule = mode == edge ? map_rule::edge : mode == reflect ? map_rule::reflect : map_rule::circular;
  return impl::remapped_by("pad", x,
                           [&] { return impl::plan_pad(x.shape(), axis.value, before.value, after.value, rule, 0); });
}

/// Each element `count` times in a row along `axis`. Throws shape_error for a negative count.
template <tensor_like X>
[[nodiscard]] auto repeat(const X& x, detail::list_entry count, detail::list_entry axis) {
  return impl::remapped_by("repeat", x, [&] { return impl::plan_repeat(x.shape(), count.value, axis.value); });
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
