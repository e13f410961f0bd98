// Convolutions in 1, 2 and 3 dimensions. All throw shape_error for a geometry that cannot exist.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/expr/apply.hpp"
#include "tenweld/ops/conv/cpu/grad_weight.hpp"
#include "tenweld/ops/conv/gpu/grad_weight.hpp"
#include "tenweld/ops/conv/packed_weights.hpp"
#include "tenweld/ops/conv/recipe.hpp"

namespace tenweld::inline v1 {
namespace detail {

template <class W>
inline constexpr bool is_packed = false;
template <class T, int Dims, class Device>
inline constexpr bool is_packed<packed_weights<T, Dims, Device>> = true;

/// The options that go with tensors of this rank. A rank that has none is reported by the op.
template <int Rank>
using options_for = conv_options<lesser(greater(Rank - 2, 1), spatial_axes)>;

template <std::size_t Rank>
shape_t<Rank> output_shape_of(const conv_problem& problem, conv_layout layout) {
  shape_t<Rank> shape{};
  write_output_shape(problem, layout, shape.data(), Rank);
  return shape;
}

/// The convolution whose result `dy` is the gradient of.
template <std::size_t Rank>
conv_problem plan_gradient(const char* op, const shape_t<Rank>& x_shape, const shape_t<Rank>& w_shape,
                           const shape_t<Rank>& dy_shape, const conv_settings& settings, bool transposed) {
  const conv_problem forward = plan_conv(op, x_shape, w_shape, settings, transposed);
  if (const auto y_shape = output_shape_of<Rank>(forward, settings.layout); y_shape != dy_shape) {
    fail<shape_error>(op, "dy is ", dy_shape, ", but x ", x_shape, " and w ", w_shape, " give ", y_shape,
                      "; pass the options of the forward call");
  }
  return forward;
}

template <std::size_t Rank>
shape_t<Rank> checked_output_shape(const char* op, const shape_t<Rank>& x_shape, const shape_t<Rank>& w_shape,
                                   const conv_settings& settings, bool transposed) {
  constexpr bool rank_fits = Rank >= 3 && Rank <= conv_rank;
  static_assert(rank_fits, "tenweld: a convolution's shapes have 3, 4 or 5 entries. Add the batch and channel axes.");
  return output_shape_of<Rank>(plan_conv(op, x_shape, w_shape, settings, transposed), settings.layout);
}

template <int Dims>
void check_packed_for(const char* op, const conv_options<Dims>& packed, const conv_options<Dims>& given) {
  const char* other = packed.stride.values != given.stride.values       ? "stride"
                      : packed.dilation.values != given.dilation.values ? "dilation"
                      : packed.groups != given.groups                   ? "number of groups"
                      : packed.layout != given.layout                   ? "layout"
                      : packed.precision != given.precision             ? "precision"
                                                                        : nullptr;
  if (other == nullptr) return;
  fail<shape_error>(op, "w was packed for another ", other, " (stride ", packed.stride.values, ", dilation ",
                    packed.dilation.values, ", groups ", packed.groups.value,
                    packed.layout == channels_first ? ", channels_first" : ", channels_last",
                    packed.precision == exact  ? ", exact"
                    : packed.precision == tf32 ? ", tf32"
                                               : ", fast",
                    "); call pack_weights with these options");
}

}  // namespace detail

/// A tensor, view or expression, or what `pack_weights` made of one.
template <class W>
concept weights_like = tensor_like<W> || detail::is_packed<W>;

inline namespace TENWELD_CONFIG {
namespace impl {

template <weights_like W>
const auto& plain_weights(const W& w) {
  if constexpr (is_packed<W>) {
    return w.plain();
  } else {
    return w;
  }
}

/// Guards an op's body.
template <class X, class W>
constexpr bool can_convolve() {
  using plain = std::remove_cvref_t<decltype(plain_weights(std::declval<W>()))>;
  constexpr bool ranks_fit = X::rank >= 3 && X::rank <= conv_rank && W::rank == X::rank;
  constexpr bool one_float_type = floating<value_t<X>> && std::same_as<value_t<X>, value_t<plain>>;
  static_assert(ranks_fit, "tenweld: a convolution's operands have one rank: 3, 4 or 5. Add axes with expand_dims.");
  static_assert(one_float_type, "tenweld: a convolution's operands have one floating-point type. Use cast<float>(x).");
  return ranks_fit && one_float_type && on_one_device<X, plain>() && can_compute<device_t<X>>();
}

template <tensor_like X, weights_like W, int Dims>
auto convolution(const char* op, const conv_problem& problem, const X& x, const W& w,
                 const conv_options<Dims>& options) {
  using recipe = conv_recipe<value_t<X>, device_t<X>>;
  const auto device = device_for(op, x, plain_weights(w));
  std::shared_ptr<weight_forms<device_t<X>>> forms;
  if constexpr (is_packed<W>) {
    check_packed_for(op, w.options(), options);
    forms = w.forms();
  }
  const auto shape = output_shape_of<X::rank>(problem, options.layout);
  return make_pending<value_t<X>, X::rank>(
      detail::new_shared<const recipe>(problem, options.layout, shape, x, plain_weights(w), forms), shape, device);
}

template <tensor_like Dy, weights_like W>
tensor<value_t<Dy>, Dy::rank, device_t<Dy>> input_gradient(const char* op, bool transposed, const Dy& dy, const W& w,
                                                           const shape_t<Dy::rank>& x_shape,
                                                           const options_for<Dy::rank>& options) {
  if constexpr (can_convolve<Dy, W>()) {
    const auto forward = plan_gradient<Dy::rank>(op, x_shape, w.shape(), dy.shape(), options, transposed);
    return eval(convolution(op, forward.adjoint(), dy, w, options));
  } else {
    return {};
  }
}

template <tensor_like X, tensor_like Dy>
tensor<value_t<X>, X::rank, device_t<X>> weight_gradient(const char* op, bool transposed, const X& x, const Dy& dy,
                                                         const shape_t<X::rank>& w_shape,
                                                         const options_for<X::rank>& options) {
  if constexpr (can_convolve<X, Dy>()) {
    using operand = recipe_operand<value_t<X>, device_t<X>>;
    const auto forward = plan_gradient<X::rank>(op, x.shape(), w_shape, dy.shape(), options, transposed);
    const auto device = device_for(op, x, dy);
    auto result = uninitialized<value_t<X>, X::rank>(op, w_shape, device);
    if (x.size() == 0 || dy.size() == 0 || result.size() == 0) {
      assign(result, 0);
      return result;
    }
    const traced_op trace(op);
    const operand sides[] = {operand(x), operand(dy)};
    footprint<device_t<X>> used(op, device);
    for (const operand& side : sides) used.reads(side.bytes());
    run_conv_grad_weight(op, device, transposed ? forward.adjoint() : forward,
                         as_activations(sides[transposed ? 1 : 0], options.layout),
                         as_activations(sides[transposed ? 0 : 1], options.layout), result.data());
    used.writes(bytes_of(result), covers::whole);
    return result;
  } else {
    return {};
  }
}

}  // namespace impl

/// `x` is [N, Cin, spatial...] and `w` is [Cin, Cout / groups, kernel...]. Lazy: elementwise math on the whole result
/// runs inside its kernel.
template <tensor_like X, weights_like W>
[[nodiscard]] auto conv_transpose(const X& x, const W& w, const detail::options_for<X::rank>& options = {}) {
  constexpr const char* op = "conv_transpose";
  if constexpr (impl::can_convolve<X, W>()) {
    return impl::convolution(op, detail::plan_conv(op, x.shape(), w.shape(), options, true), x, w, options);
  } else {
    return impl::placeholder(x);
  }
}

/// The ordinary convolution, with `w` as [Cout, Cin / groups, kernel...]. Lazy, as `conv_transpose` is.
template <tensor_like X, weights_like W>
[[nodiscard]] auto conv(const X& x, const W& w, const detail::options_for<X::rank>& options = {}) {
  constexpr const char* op = "conv";
  if constexpr (impl::can_convolve<X, W>()) {
    return impl::convolution(op, detail::plan_conv(op, x.shape(), w.shape(), options, false), x, w, options);
  } else {
    return impl::placeholder(x);
  }
}

/// The gradient of `x`, from that of `conv_transpose(x, w, options)`.
template <tensor_like Dy, weights_like W>
[[nodiscard]] tensor<value_t<Dy>, Dy::rank, device_t<Dy>> conv_transpose_grad_input(
    const Dy& dy, const W& w, const detail::exact_list<rank_of<Dy>>& x_shape,
    const detail::options_for<Dy::rank>& options = {}) {
  return impl::input_gradient("conv_transpose_grad_input", true, dy, w, x_shape.values, options);
}

/// The gradient of `w`, from that of `conv_transpose(x, w, options)`.
template <tensor_like X, tensor_like Dy>
[[nodiscard]] tensor<value_t<X>, X::rank, device_t<X>> conv_transpose_grad_weight(
    const X& x, const Dy& dy, const detail::exact_list<rank_of<X>>& w_shape,
    const detail::options_for<X::rank>& options = {}) {
  return impl::weight_gradient("conv_transpose_grad_weight", true, x, dy, w_shape.values, options);
}

/// The gradient of `x`, from that of `conv(x, w, options)`.
template <tensor_like Dy, weights_like W>
[[nodiscard]] tensor<value_t<Dy>, Dy::rank, device_t<Dy>> conv_grad_input(
    const Dy& dy, const W& w, const detail::exact_list<rank_of<Dy>>& x_shape,
    const detail::options_for<Dy::rank>& options = {}) {
  return impl::input_gradient("conv_grad_input", false, dy, w, x_shape.values, options);
}

/// The gradient of `w`, from that of `conv(x, w, options)`.
template <tensor_like X, tensor_like Dy>
[[nodiscard]] tensor<value_t<X>, X::rank, device_t<X>> conv_grad_weight(
    const X& x, const Dy& dy, const detail::exact_list<rank_of<X>>& w_shape,
    const detail::options_for<X::rank>& options = {}) {
  return impl::weight_gradient("conv_grad_weight", false, x, dy, w_shape.values, options);
}

/// Copies `w`, and keeps the forms that the convolutions and their input gradients would otherwise make on every call.
/// It fits calls with the same stride, dilation, groups, layout and precision.
template <tensor_like W>
[[nodiscard]] auto pack_weights(const W& w, const detail::options_for<W::rank>& options = {}) {
  constexpr const char* op = "pack_weights";
  if constexpr (impl::can_convolve<W, W>()) {
    const detail::conv_problem problem = detail::plan_kernel(op, w.shape(), options, true);
    const detail::traced_op trace(op);
    const auto plain = eval(w);
    const impl::recipe_operand<value_t<W>, device_t<W>> own(plain);
    const auto forms = detail::new_shared<detail::weight_forms<device_t<W>>>(w.device());
    if (w.size() != 0) impl::pack_conv_weights(op, w.device(), problem, impl::as_weights(own, problem), *forms);
    return packed_weights<value_t<W>, W::rank - 2, device_t<W>>(plain, forms, options);
  } else {
    return impl::placeholder(w);
  }
}

/// The same weights for another stream or thread count.
template <class T, int Dims, device_tag Device>
[[nodiscard]] packed_weights<T, Dims, Device> on(const packed_weights<T, Dims, Device>& w, const Device& device) {
  auto forms = w.forms() ? w.forms()->shared_with(device) : nullptr;
  return {on(w.plain(), device), std::move(forms), w.options()};
}

}  // namespace TENWELD_CONFIG

/// The shape of `conv_transpose`'s result, with the same checks. Touches no device.
template <std::size_t Rank>
[[nodiscard]] std::array<std::int64_t, Rank> conv_transpose_shape(
    const std::array<std::int64_t, Rank>& x_shape, const detail::exact_list<Rank>& w_shape,
    const detail::options_for<static_cast<int>(Rank)>& options = {}) {
  return detail::checked_output_shape<Rank>("conv_transpose_shape", x_shape, w_shape.values, options, true);
}
template <std::size_t Rank>
[[nodiscard]] std::array<std::int64_t, Rank> conv_transpose_shape(
    detail::braced_list<Rank> x_shape, const detail::exact_list<Rank>& w_shape,
    const detail::options_for<static_cast<int>(Rank)>& options = {}) {
  return conv_transpose_shape(detail::to_array(x_shape), w_shape, options);
}

/// The shape of `conv`'s result, with the same checks. Touches no device.
template <std::size_t Rank>
[[nodiscard]] std::array<std::int64_t, Rank> conv_shape(
    const std::array<std::int64_t, Rank>& x_shape, const detail::exact_list<Rank>& w_shape,
    const detail::options_for<static_cast<int>(Rank)>& options = {}) {
  return detail::checked_output_shape<Rank>("conv_shape", x_shape, w_shape.values, options, false);
}
template <std::size_t Rank>
[[nodiscard]] std::array<std::int64_t, Rank> conv_shape(
    detail::braced_list<Rank> x_shape, const detail::exact_list<Rank>& w_shape,
    const detail::options_for<static_cast<int>(Rank)>& options = {}) {
  return conv_shape(detail::to_array(x_shape), w_shape, options);
}

}  // namespace tenweld::inline v1
