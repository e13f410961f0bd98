// Binary search in a sorted line, as a lazy expression.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/sort/sort_keys.hpp"

namespace tenweld::inline v1 {

/// Whether `searchsorted` gives the place before the equal elements, or after them.
enum class side : std::uint8_t { left, right };

inline namespace TENWELD_CONFIG {
namespace impl {

/// Where the key that `Wanted` gives belongs among those of `Keys`. Both are int64 with the bits of an unsigned key.
/// It reads `Keys` as a gather does, at positions of its own.
template <class Keys, class Wanted>
struct searched : gathered<Keys, Wanted> {
  static constexpr int cost = 16 * gathered<Keys, Wanted>::cost;

  bool passes_equals;

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_GENERIC auto evaluate(const Source& source) const {
    using at = typename gathered<Keys, Wanted>::template shifted<Slot, Source>;
    const auto wanted = reinterpret<std::uint64_t>(this->index.template evaluate<Slot + Keys::inputs::size>(source));
    typename Source::template value<bool> live = true;
    if constexpr (requires { source.live(); }) live = source.live();
    // The answer is in [first, first + count]. Every lane takes the same number of steps.
    typename Source::template value<std::int64_t> first = std::int64_t{0};
    for (std::int64_t count = this->check.extent; count > 0; count /= 2) {
      const std::int64_t half = count - count / 2;
      const auto key = reinterpret<std::uint64_t>(
          this->values.template evaluate<Slot>(at{source, this->strides, first + (half - 1), live}));
      first = select(passes_equals ? key <= wanted : key < wanted, first + half, first);
    }
    return first;
  }
};

/// The type in which elements of A and B are compared.
template <class A, class B>
using searched_as = std::conditional_t<floating<A> == floating<B>, compute_t<decltype(promoted_value<A, B>())>, double>;

template <element T, tensor_like X>
auto search_keys(const char* op, const X& x) {
  using key_op = sort_key_op<T>;
  const auto keys = make_call<typename key_op::key>(key_op(false), computed_as<T>(term_of(x)));
  return make_expression(op, make_call<std::int64_t>(wrap_to_op<std::int64_t>{}, keys), x);
}

}  // namespace impl

/// For each of `values`, the int64 position at which it would go into the line `sorted`, which is in `sort`'s
/// ascending order. Lazy.
template <tensor_like Sorted, tensor_like Values>
[[nodiscard]] auto searchsorted(const Sorted& sorted, const Values& values, side where = side::left) {
  constexpr const char* op = "searchsorted";
  constexpr bool is_a_line = Sorted::rank == 1;
  static_assert(is_a_line, "tenweld: searchsorted searches a tensor of rank 1. Use map_fn to search each row.");
  if constexpr (is_a_line && impl::on_one_device<Sorted, Values>()) {
    using T = impl::searched_as<value_t<Sorted>, value_t<Values>>;
    static_assert(!detail::floating<T> || detail::floating<value_t<Sorted>> || detail::floating<value_t<Values>>,
                  "tenweld: no integer type holds both uint64 and signed values. Cast one side of searchsorted.");
    const detail::take_plan plan = detail::plan_take(op, sorted.shape(), values.shape(), 0);
    auto found = impl::gather_along(op, impl::search_keys<T>(op, sorted), 0, plan.values,
                                    impl::search_keys<T>(op, values), fill{0});
    using term = impl::searched<decltype(found.term().values), decltype(found.term().index)>;
    const term search{found.term(), where == side::right};
    return expression<term, Values::rank, device_t<Values>>(search, std::move(found).unwatched_leaves(), values.shape(),
                                                            impl::device_for(op, sorted, values));
  } else {
    return impl::placeholder(values);
  }
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
