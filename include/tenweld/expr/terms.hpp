// The terms of a program: a tree from one element of each input to one value. It knows nothing of shapes or memory.
//
// A back end evaluates a term against its own `Source`, which has `read<Slot, T>()` for the current value of an input,
// and `value<T>`, the type of such values. Slots number the inputs from left to right.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/base/elements.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class... As, class... Bs>
auto operator+(type_list<As...>, type_list<Bs...>) -> type_list<As..., Bs...>;

template <class... Terms>
using inputs_of = decltype((type_list<>{} + ... + typename Terms::inputs{}));

/// The slot of the first input of the term at `Index`.
template <int Index, class... Terms>
TENWELD_HOST_DEVICE constexpr int first_slot() {
  int position = 0;
  int slot = 0;
  ((slot += position++ < Index ? Terms::inputs::size : 0), ...);
  return slot;
}

// Each term states its `value_type`, which is computed in compute_t of it; its `inputs`; their `recipes`, which
// are void but for those of expr/pending.hpp; the bytes of the `widest` value within it; and its `cost` in simple
// instructions.

/// The cost of a caller's functor, which must see only elements that exist. A cheaper program has none.
inline constexpr int functor_cost = 50;

template <element T>
struct input {
  using value_type = T;
  using inputs = type_list<T>;
  using recipes = type_list<void>;
  static constexpr int widest = sizeof(compute_t<T>);
  static constexpr int cost = 1;

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_GENERIC auto evaluate(const Source& source) const {
    return source.template read<Slot, T>();
  }
};

template <element T>
struct constant {
  using value_type = T;
  using inputs = type_list<>;
  using recipes = type_list<>;
  static constexpr int widest = sizeof(compute_t<T>);
  static constexpr int cost = 0;

  compute_t<T> value;

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_GENERIC auto evaluate(const Source& /*source*/) const {
    return typename Source::template value<compute_t<T>>(value);
  }
};

template <element Result, class Op, class... Args>
struct call {
  using value_type = Result;
  using inputs = inputs_of<Args...>;
  using recipes = decltype((type_list<>{} + ... + typename Args::recipes{}));
  static constexpr int widest = largest(sizeof(compute_t<Result>), Args::widest...);
  static constexpr int cost = (Op::cost + ... + Args::cost);

  Op op;
  tuple<Args...> args;

  template <int Slot, class Source>
  [[nodiscard]] TENWELD_GENERIC auto evaluate(const Source& source) const {
    // The usual cases are written out, since each level of calls costs compile time for every instruction set.
    if constexpr (sizeof...(Args) == 1) {
      return op(item_at<0>(args).template evaluate<Slot>(source));
    } else if constexpr (sizeof...(Args) == 2) {
      constexpr int second = Slot + first_slot<1, Args...>();
      return op(item_at<0>(args).template evaluate<Slot>(source), item_at<1>(args).template evaluate<second>(source));
    } else {
      return evaluate<Slot>(source, indices_below<sizeof...(Args)>{});
    }
  }

  template <int Slot, class Source, int... Is>
  [[nodiscard]] TENWELD_GENERIC auto evaluate(const Source& source, indices<Is...> /*all*/) const {
    return op(item_at<Is>(args).template evaluate<Slot + first_slot<Is, Args...>()>(source)...);
  }
};

template <element Result, class Op, class... Args>
call<Result, Op, Args...> make_call(const Op& op, const Args&... args) {
  return {op, {{args}...}};
}

template <class List>
struct element_sizes;
template <class... Ts>
struct element_sizes<type_list<Ts...>> {
  static constexpr std::int64_t values[sizeof...(Ts)] = {sizeof(Ts)...};
};

/// One term for each output.
template <class... Terms>
struct program {
  using outputs = type_list<typename Terms::value_type...>;
  using inputs = inputs_of<Terms...>;
  using operands = decltype(outputs{} + inputs{});
  using recipes = decltype((type_list<>{} + ... + typename Terms::recipes{}));
  static constexpr int operand_count = operands::size;
  static constexpr int widest = largest(1, Terms::widest...);
  static constexpr int cost = (Terms::cost + ...);

  tuple<Terms...> terms;

  /// Computes every output, then calls `sink.write<Index, T>(value)` for each: an output may be another's input.
  template <class Source, class Sink>
  TENWELD_GENERIC void run(const Source& source, Sink& sink) const {
    if constexpr (sizeof...(Terms) == 1) {
      sink.template write<0, typename Terms::value_type...>(item_at<0>(terms).template evaluate<0>(source));
    } else {
      run(source, sink, indices_below<sizeof...(Terms)>{});
    }
  }

  template <class Source, class Sink, int... Is>
  TENWELD_GENERIC void run(const Source& source, Sink& sink, indices<Is...> /*all*/) const {
    const tuple<typename Source::template value<compute_t<typename Terms::value_type>>...> values{
        {item_at<Is>(terms).template evaluate<first_slot<Is, Terms...>()>(source)}...};
    (sink.template write<Is, typename Terms::value_type>(item_at<Is>(values)), ...);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
