// A layer that has been asked for and not yet run. See expr/pending.hpp.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/expr/apply.hpp"
#include "tenweld/expr/pending.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/dense_source.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Calls `write()`, which fills `size` elements at `out` from the source, and tells a gpu's footprint so.
template <class T, class Device, class Write>
void run_layer(const char* op, const Device& device, const dense_source<T, Device>& source, T* out, std::int64_t size,
               const Write& write) {
  footprint<Device> used(op, device);
  used.reads(source.bytes());
  used.writes(span_at(out, static_cast<std::size_t>(size) * sizeof(T)), covers::whole);
  write();
}

/// A pending input of type T, which is in memory as `Held`: as float if it is a 16-bit one that is not yet rounded.
template <element T, element Held, class Recipe>
struct layer_result : input<Held> {
  using value_type = T;
  using recipes = type_list<Recipe>;
};

template <class T, class Recipe>
inline constexpr bool is_rounded<layer_result<T, T, Recipe>> = true;

/// `Layer` has `write(op, device, source, out)`, which fills a row-major result that is not empty.
template <element T, class Device, class Layer>
class layer_recipe : public recipe_node {
 public:
  Layer layer;

  /// An expression is evaluated each time that the result is.
  template <tensor_like X>
  layer_recipe(const X& x, const Layer& what, int_list shape)
      : layer(what), size_(element_count(shape)), source_(keep(x)) {
    pending_inputs<Device, X>(x).add_recipes_to(inputs);
  }

  /// Another layer on the source of `other`.
  layer_recipe(const layer_recipe& other, const Layer& what, int_list shape)
      : recipe_node(other), layer(what), size_(element_count(shape)), source_(other.source_) {}

  [[nodiscard]] std::int64_t size() const { return size_; }

  [[nodiscard]] storage_ptr<Device> compute(const char* op, const Device& device) const {
    auto result = allocate(device, static_cast<std::size_t>(size_) * sizeof(T));
    if (size_ != 0) write(op, device, source_(), static_cast<T*>(result->data()));
    return result;
  }

  template <std::uint64_t Slots, class Program>
  static constexpr bool may_fuse = std::same_as<typename Program::outputs, type_list<T>>;

  /// Writes straight to a row-major output, and then runs any math after the layer there, in place.
  template <std::uint64_t Slots, class Program>
  bool fuse(const char* op, const Device& device, int_list shape, operand* table, const Program& code) const {
    const loop nest(shape, table, Program::operand_count, 1);
    if (size_ == 0 || nest.size() != size_ || !is_dense(table[0], nest)) return false;
    const auto is_result = [](int k) { return (Slots >> (k - 1) & 1) != 0; };
    for (int k = 1; k < Program::operand_count; ++k) {
      if (!is_result(k) && may_overlap(table[0], nest, table[k], nest)) return false;
    }

    const dense_source<T, Device> source = source_();
    const byte_span read = source.bytes();
    const byte_span written = span_of(table[0], nest);
    const bool clobbers = read.begin < written.end && written.begin < read.end;
    const auto temporary = clobbers ? allocate(device, static_cast<std::size_t>(size_) * sizeof(T)) : nullptr;
    void* const result = clobbers ? temporary->data() : table[0].data;
    write(op, device, source, static_cast<T*>(result));

    if (!clobbers && std::same_as<Program, program<layer_result<T, T, layer_recipe>>>) return true;
    for (int k = 1; k < Program::operand_count; ++k) {
      if (is_result(k)) table[k].data = static_cast<std::byte*>(result);
    }
    run_program(op, device, shape, table, code);
    return true;
  }

 private:
  using kept_source = std::function<dense_source<T, Device>()>;

  template <tensor_like X>
  static kept_source keep(const X& x) {
    if constexpr (stored<X>) {
      return [own = view(x)] { return dense_source<T, Device>(own); };
    } else {
      return [x] { return dense_source<T, Device>(x); };
    }
  }

  void write(const char* op, const Device& device, const dense_source<T, Device>& source, T* out) const {
    run_layer(op, device, source, out, size_, [&] { layer.write(op, device, source.data, out); });
  }

  std::int64_t size_;
  kept_source source_;
};

/// The expression of a layer on `x`. Its recipe takes `source`, which is `x` or another recipe.
/// Throws shape_error if the shape is too large.
template <class Layer, tensor_like X, class Source>
auto layer_on(const char* op, const X& x, const Source& source, const Layer& layer, const shape_t<X::rank>& shape) {
  using Held = extreme_t<X>;
  using Recipe = layer_recipe<Held, device_t<X>, Layer>;
  check_shape(op, shape, sizeof(Held));
  const auto recipe = new_shared<Recipe>(source, layer, shape);
  const auto* first = reinterpret_cast<const std::byte*>(recipe.get());
  const auto strides = broadcast_strides<X::rank>(shape, row_major_strides(shape));
  return expression<layer_result<value_t<X>, Held, Recipe>, X::rank, device_t<X>>(
      {}, {{{recipe, first, sizeof(Held), strides, {}}}}, shape, x.device());
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
