// Every op takes every kind of expression. This file is only compiled, for each device, and is never run.
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "support/device.hpp"
#include "tenweld/interop/iterator.hpp"
#include "tenweld/interop/print.hpp"
#include "tenweld/tenweld.hpp"

namespace tw = tenweld;

namespace {

template <class T, int Rank = 3>
using tensor = tw::tensor<T, Rank, test::device>;

/// Takes a result that must have this element type and rank.
template <class T, int Rank, tw::tensor_like Result>
void is(const Result& /*result*/) {
  static_assert(std::same_as<tw::value_t<Result>, T> && Result::rank == Rank);
}

struct halve {
  TENWELD_HOST_DEVICE float operator()(float x) const { return x / 2; }
};

// NOLINTBEGIN(misc-redundant-expression)
template <class X, class T = tw::value_t<X>>
void elementwise(const X& x) {
  using real = std::conditional_t<tw::detail::floating<T>, T, float>;
  is<T, 3>(tw::clamp(tw::minimum(+x + x * x, tw::maximum(tw::abs(x), tw::sign(x))), tw::relu(x), tw::square(x)));
  is<T, 3>(tw::where(x, tw::floor(tw::ceil(x)), tw::round(tw::trunc(x))));
  is<real, 3>(tw::sqrt(x) + tw::rsqrt(x) + tw::exp(x) + tw::expm1(x) + tw::log(x) + tw::log1p(x) + tw::log2(x));
  is<real, 3>(tw::sin(x) + tw::cos(x) + tw::tan(x) + tw::atan2(x, x) + tw::tanh(x) + tw::erf(x));
  is<real, 3>(tw::sigmoid(x) + tw::softplus(x) + tw::gelu(x) + tw::silu(x) + tw::leaky_relu(x, 0.1));
  is<bool, 3>((x == x && x != 1) || (x < 0.5 && 2 <= x) || (x > x && x >= x) || !x);
  is<bool, 3>(tw::isnan(x) || tw::isinf(x) || tw::isfinite(x));
  is<float, 3>(tw::map(halve{}, x));
  if constexpr (!std::same_as<T, bool>) is<T, 3>(tw::pow(-x - x / x % x, tw::floor_div(x, tw::floor_mod(x, x))));
  if constexpr (std::integral<T>) is<T, 3>((~x & x) | (x ^ x));
  if constexpr (tw::detail::integer<T>) is<T, 3>(x << x >> x);
}
// NOLINTEND(misc-redundant-expression)

template <class X, class T = tw::value_t<X>>
void views(const X& x) {
  is<T, 2>(tw::slice(x, 0, tw::range{}));
  is<T, 3>(tw::flip(tw::transpose(tw::permute(x, {0, 2, 1})), 0));
  is<T, 3>(tw::squeeze(tw::broadcast_to(tw::expand_dims(x, 0), {1, 2, 3, 4}), 0));
}

template <class X, class T = tw::value_t<X>>
void evaluations(const X& x, tensor<T>& same, tensor<double>& wide) {
  is<T, 3>(tw::eval(x));
  is<T, 3>(tw::to(x, tw::cpu{}));
  is<T, 3>(tw::concat(0, x, x));
  is<double, 3>(wide += x);
  tw::copy(same, x);
  tw::save_npy("", x);
  static_assert(std::same_as<decltype(tw::item(x)), T>);
  same = tw::item(x);
  same = static_cast<T>(tw::to_vector(x)[0]);
  static_cast<void>(tw::to_string(x));
  static_cast<void>(tw::elements(x));
}

template <class X, class T = tw::value_t<X>>
void along_axes(const X& x) {
  using total = std::conditional_t<tw::detail::floating<T>, T, std::int64_t>;
  using extreme = std::conditional_t<tw::lazy<X>, tw::detail::compute_t<T>, T>;
  is<total, 2>(tw::sum(x, 0));
  is<total, 2>(tw::prod(x, 0));
  is<total, 3>(tw::cumsum(x, 0));
  is<std::conditional_t<std::same_as<T, bool>, float, std::conditional_t<std::integral<T>, double, T>>, 2>(
      tw::mean(x, 0));
  is<extreme, 2>(tw::min(x, 0));
  is<extreme, 2>(tw::max(x, 0));
  is<extreme, 3>(tw::top_k(x, 1, 0).values);
  is<bool, 2>(tw::any(x, 0) && tw::all(x, 0));
  is<std::int64_t, 2>(tw::count_nonzero(x, 0) + tw::argmin(x, 0) + tw::argmax(x, 0));
  is<std::int64_t, 3>(tw::argsort(x, 0));
  is<extreme, 3>(tw::sort(x, 0));
  is<std::int64_t, 3>(tw::searchsorted(tw::slice(x, 0, 0), x));
  is<total, 3>(tw::sum(x, 0, tw::keepdims));
  is<extreme, 3>(tw::min(x, {0, 1}, tw::keepdims));
  is<std::conditional_t<tw::detail::floating<T>, T, float>, 3>(tw::rms_norm(x, 0, 0));
}

template <class X, class T = tw::value_t<X>>
void at_indices(const X& x, tensor<T>& same, const tensor<std::int64_t>& places) {
  const auto row = tw::slice(places, 0, 0);
  is<T, 3>(same = tw::take_along_axis(x, places, 0));
  is<T, 3>(same = tw::gather(x, row, 0, tw::fill{0}));
  tw::scatter_add(same, row, x);
  tw::scatter_add(same, row, x, 0, tw::unordered);
  tw::put_along_axis(same, places, x, 0);
  if constexpr (tw::detail::integer<T>) {
    is<T, 3>(same = tw::take_along_axis(same, x, 0));
    tw::put_along_axis(same, x, 1, 0);
    tw::scatter_add(same, tw::slice(x, 0, 0), 1);
  }
}

template <class X, class T = tw::value_t<X>>
void compactions(const X& x, tensor<T>& same, tensor<std::int64_t>& places) {
  const auto table = tw::slice(places, 0);
  const auto row = tw::slice(table, 0);
  const auto count = tw::slice(row, 0);
  is<std::int64_t, 2>(tw::where(x));
  is<std::int64_t, 1>(tw::flatnonzero(x));
  is<T, 1>(tw::boolean_mask(x, x));
  is<T, 3>(tw::boolean_mask(x, tw::slice(x, 0, 0)));
  is<T, 3>(tw::unmask(x, tw::slice(x, 0, 0)));
  tw::where_into(table, count, x);
  tw::flatnonzero_into(row, count, x);
  tw::where_rows_into(table, row, tw::slice(x, 0));
  tw::boolean_mask_into(tw::slice(same, 0, 0), count, x, x);
  tw::boolean_mask_into(same, count, x, tw::slice(x, 0, 0));
}

template <class X, class T = tw::value_t<X>>
void loops(const X& x) {
  auto row = tw::slice(x, 0);
  const auto itself = [&](auto /*own*/) { return row; };
  const auto step = [&](auto /*total*/, auto /*own*/) { return row; };
  is<T, 3>(tw::map_fn(itself, x));
  is<T, 3>(tw::map_fn(tw::pure, itself, x));
  is<std::int64_t, 3>(tw::map_fn(tw::pure, [&](auto /*own*/) { return tw::argmax(x, 0); }, x));
  is<T, 3>(tw::scan(tw::pure, step, x, row));
  is<T, 2>(tw::foldl(step, x, row) + tw::foldr(step, x, row));

  tw::tensor_array<T, 2, test::device> array(2);
  array.write(0, row);
  array.push_back(row);
  array.split(row, {1, 1});
  array.unstack(x);
  array.scatter({0, 1}, x);
}

template <class X, class T = tw::value_t<X>>
void layers(const X& x, tensor<T>& same) {
  is<T, 3>(same = tw::repeat(tw::pad(tw::pad(x, 0, 1, 1), 1, 1, 1, tw::edge), 2, 2));
  is<T, 3>(tw::max_pool(tw::resize(x, {2}, tw::nearest), {.size = 2}));
  is<T, 4>(tw::stack(0, x, x));
  is<std::int64_t, 1>(tw::nms(tw::slice(x, 0), tw::slice(x, 0, 0), 0.5));
  if constexpr (tw::detail::floating<T>) is<T, 3>(tw::avg_pool(tw::resize(x, {2}, tw::linear), {.size = 2}));
}

template <class X, class T = tw::value_t<X>>
void products(const X& x) {
  is<T, 3>(tw::matmul(x, x) + x);
  is<T, 3>(tw::conv(x, x) + tw::conv_transpose(x, tw::pack_weights(x)));
  is<T, 3>(tw::conv_transpose_grad_input(x, x, x.shape()));
  is<T, 3>(tw::conv_transpose_grad_weight(x, x, x.shape()));
}

template <class X, class T = tw::value_t<X>>
void every_op(const X& x) {
  tensor<T> same;
  tensor<double> wide;
  tensor<std::int64_t> places;
  elementwise(x);
  views(x);
  evaluations(x, same, wide);
  along_axes(x);
  at_indices(x, same, places);
  compactions(x, same, places);
  loops(x);
  layers(x, same);
  if constexpr (std::same_as<T, float>) products(x);
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): nothing calls it
void every_kind(tensor<float>& x, [[maybe_unused]] const tensor<tw::float16>& half,
                [[maybe_unused]] const tensor<int>& ints) {
  every_op(x * x + x);
#if !defined(__clang_analyzer__)  // one kind shows the linter every line
  every_op(x);
  every_op(tw::view(x));
  every_op(tw::view(std::as_const(x)));
  every_op(-x);
  every_op(ints * 0.1);
  every_op(tw::map(halve{}, x));
  every_op(tw::take_along_axis(x, ints, 0));
  every_op(tw::conv(x, x));
  every_op(half * half);
  every_op(ints + ints);
  every_op(x < ints);
  is<float, 3>(tw::eval(tw::rms_norm(tw::take_along_axis(tw::conv(x, x), ints, 0), 0, 0)));  // slow, so all in one
#endif
}
