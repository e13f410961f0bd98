// Reductions and running sums. They fuse their operand, leave the result on its device and do not wait.
// Each throws shape_error for an axis that does not exist or is named twice.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "tenweld/expr/apply.hpp"
#include "tenweld/ops/elementwise/create.hpp"
#include "tenweld/ops/elementwise/views.hpp"
#include "tenweld/ops/reduce/cpu/scan.hpp"
#include "tenweld/ops/reduce/gpu/scan.hpp"
#include "tenweld/ops/reduce/plan.hpp"
#include "tenweld/ops/reduce/reducers.hpp"
#include "tenweld/ops/reduce/reduction.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

/// What a reduction asks of its operand.
enum class reads : std::uint8_t {
  values,
  some_values,  ///< nothing has no result
  truths,
};

template <class Reducer, reads What, int Rank, tensor_like X>
auto reduce(const char* op, const X& x, unsigned axes) {
  using T = typename Reducer::result;
  shape_t<Rank> shape{};
  [[maybe_unused]] std::size_t kept = 0;
  if constexpr (Rank > 0) {
    for (int axis = 0; axis < X::rank; ++axis) {
      if ((axes >> axis & 1U) == 0) shape[kept++] = int_list(x.shape())[axis];
    }
  }
  if (What == reads::some_values) check_has_extremes(op, x.shape(), axes);
  using result = tensor<T, Rank, device_t<X>>;
  if constexpr (can_compute<device_t<X>>()) {
    if (x.size() == 0) return full<T>(shape, Reducer::finish(Reducer::identity(), 0), x.device());
    check_shape(op, shape, sizeof(T));
    const auto term = stored_as<std::conditional_t<What == reads::truths, bool, value_t<X>>>(term_of(x));
    using work = reduction<Reducer, Rank, decltype(make_expression(op, term, x))>;
    return result(start_reduction(work{op, make_expression(op, term, x), axes, shape}), shape, x.device());
  } else {
    return result();
  }
}

template <int Rank, std::size_t Count>
constexpr bool has_axes() {
  constexpr bool enough_axes = static_cast<int>(Count) <= Rank;
  static_assert(enough_axes, "tenweld: more axes are named than the tensor has. Name none to reduce over all.");
  return enough_axes;
}

template <class Reducer, reads What, tensor_like X, std::size_t Count>
auto reduce(const char* op, const X& x, const std::array<std::int64_t, Count>& axes) {
  constexpr int rank = has_axes<X::rank, Count>() ? X::rank - static_cast<int>(Count) : 0;
  return reduce<Reducer, What, rank>(op, x, axis_set(op, axes, X::rank));
}

template <class T>
using least = finding<T, extreme::least>;
template <class T>
using greatest = finding<T, extreme::greatest>;
template <class T>
using first_least = locating<T, extreme::least>;
template <class T>
using first_greatest = locating<T, extreme::greatest>;

/// What `{}` or a float becomes where an axis belongs. The error that follows shows this name.
struct name_an_integer_axis_or_none {
  name_an_integer_axis_or_none() = default;
  template <floating Number>
  name_an_integer_axis_or_none(Number /*axis*/) {}
};

}  // namespace impl

// `f(x)` reduces over all axes, and `f(x, axis)` over one.
#define TENWELD_REDUCTION(function, reducer, what)                                                                   \
  template <tensor_like X>                                                                                           \
  void function(const X&, impl::name_an_integer_axis_or_none) = delete;                                              \
  template <tensor_like X>                                                                                           \
  [[nodiscard]] auto function(const X& x) {                                                                          \
    return impl::reduce<impl::reducer, impl::reads::what, 0>(#function, x, ~0U);                                     \
  }                                                                                                                  \
  template <tensor_like X, detail::integer Axis>                                                                     \
  [[nodiscard]] auto function(const X& x, Axis axis) {                                                               \
    return impl::reduce<impl::reducer, impl::reads::what>(#function, x, shape_t<1>{detail::list_entry(axis).value}); \
  }
// And `f(x, {axes})` over several.
#define TENWELD_REDUCTION_OVER_AXES(function, reducer, what)                             \
  TENWELD_REDUCTION(function, reducer, what)                                             \
  template <tensor_like X, std::size_t Count>                                            \
  [[nodiscard]] auto function(const X& x, const std::array<std::int64_t, Count>& axes) { \
    return impl::reduce<impl::reducer, impl::reads::what>(#function, x, axes);           \
  }                                                                                      \
  template <tensor_like X, std::size_t Count>                                            \
  [[nodiscard]] auto function(const X& x, detail::braced_list<Count> axes) {             \
    return function(x, detail::to_array(axes));                                          \
  }

// windows.h defines these as macros.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

TENWELD_REDUCTION_OVER_AXES(sum, summing<value_t<X>>, values)
TENWELD_REDUCTION_OVER_AXES(prod, multiplying<value_t<X>>, values)
TENWELD_REDUCTION_OVER_AXES(mean, averaging<value_t<X>>, values)
TENWELD_REDUCTION_OVER_AXES(min, least<impl::extreme_t<X>>, some_values)
TENWELD_REDUCTION_OVER_AXES(max, greatest<impl::extreme_t<X>>, some_values)
TENWELD_REDUCTION_OVER_AXES(any, greatest<bool>, truths)
TENWELD_REDUCTION_OVER_AXES(all, least<bool>, truths)
TENWELD_REDUCTION_OVER_AXES(count_nonzero, summing<bool>, truths)
TENWELD_REDUCTION(argmin, first_least<value_t<X>>, some_values)
TENWELD_REDUCTION(argmax, first_greatest<value_t<X>>, some_values)

#undef TENWELD_REDUCTION_OVER_AXES
#undef TENWELD_REDUCTION

template <tensor_like X, operand_like Other>
  requires(!detail::integer<Other>)
void min(const X&, const Other&) = delete;  // the second argument is an axis: say minimum(a, b) to compare
template <tensor_like X, operand_like Other>
  requires(!detail::integer<Other>)
void max(const X&, const Other&) = delete;  // the second argument is an axis: say maximum(a, b) to compare

#pragma pop_macro("max")
#pragma pop_macro("min")

template <tensor_like X, std::size_t Count>
void argmin(const X&, detail::braced_list<Count>) = delete;  // name one axis, without braces: reshape to join
template <tensor_like X, std::size_t Count>
void argmax(const X&, detail::braced_list<Count>) = delete;  // name one axis, without braces: reshape to join

/// Each element plus all before it along `axis`, in the type that `sum` gives.
template <tensor_like X>
[[nodiscard]] auto cumsum(const X& x, detail::list_entry axis) {
  constexpr const char* op = "cumsum";
  using T = impl::total_t<value_t<X>>;
  const int along = detail::resolve_axis(op, axis.value, X::rank);
  auto result = impl::uninitialized<T, X::rank>(op, x.shape(), x.device());
  if constexpr (impl::has_an_axis<X::rank>() && impl::can_compute<device_t<X>>()) {
    if (x.size() == 0) return result;
    const detail::traced_op trace(op);
    impl::operand_loop<X> all(op, detail::make_operand(result.data(), sizeof(T), result.shape(), result.strides()), x,
                              x.device());
    const detail::lines arranged = detail::arrange_lines(all.nest, 1U << along, all.table[0], true);
    impl::scan_lines<impl::summing<T>>(op, x.device(), all.nest, arranged, impl::stored_as<T>(impl::term_of(x)));
  }
  return result;
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
