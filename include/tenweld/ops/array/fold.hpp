// Loops that carry an accumulator over the rows of a tensor, as TensorFlow's do. Each calls `f(accumulator, row)` on
// the host, with two views, and converts what it returns to the element type of `init`. `xs` and `init` may each be a
// std::tuple; `f` then gets and returns tuples in their place. None waits.
// Each throws shape_error unless the tensors of `xs` have equally many rows.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tenweld/ops/array/cpu/recurrence.hpp"
#include "tenweld/ops/array/gpu/recurrence.hpp"
#include "tenweld/ops/array/rows.hpp"
#include "tenweld/ops/array/stand_ins.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/assignment_batch.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

template <class X>
inline constexpr bool is_tuple_of_tensors = false;
template <tensor_like First, tensor_like... Rest>
inline constexpr bool is_tuple_of_tensors<std::tuple<First, Rest...>> = true;

template <class X>
concept tensors = tensor_like<X> || is_tuple_of_tensors<std::remove_cvref_t<X>>;

template <class Results, class... Inits>
constexpr bool can_accumulate() {
  constexpr bool like_init = []<class... Ts>(std::type_identity<std::tuple<Ts...>>) {
    if constexpr (sizeof...(Ts) == sizeof...(Inits) && (tensor_like<Ts> && ...)) {
      return ((rank_of<Ts> == Inits::rank && std::same_as<device_t<Ts>, device_t<Inits>>) && ...);
    } else {
      return false;
    }
  }(std::type_identity<Results>{});
  static_assert(like_init,
                "tenweld: the functor must return a tensor or expression with the rank and device of `init`, or a "
                "tuple of those for a tuple.");
  return like_init;
}

enum class folds : std::uint8_t { forward, backward, keeping_all };

/// `step(accumulators, rows)` takes and gives tuples. `Ks` numbers the accumulators, and `Js` the tensors.
template <class Step, class Accumulators, class Views, class Ks = tuple_indices<Accumulators>,
          class Js = tuple_indices<Views>>
class row_fold;

template <class Step, class... As, class... Views, std::size_t... Ks, std::size_t... Js>
class row_fold<Step, std::tuple<As...>, std::tuple<Views...>, std::index_sequence<Ks...>, std::index_sequence<Js...>> {
  using accumulators = std::tuple<As...>;
  using row_tuple = std::tuple<typename rows_of<Views>::row...>;
  using results = std::invoke_result_t<const Step&, const accumulators&, const row_tuple&>;
  using first_type = std::tuple_element_t<0, accumulators>;

 public:
  static constexpr bool is_valid = can_accumulate<results, As...>();

  row_fold(const char* op, const Step& step, accumulators init, const std::tuple<Views...>& xs)
      : op_(op),
        step_(step),
        init_(std::move(init)),
        rows_(rows_of<Views>(std::get<Js>(xs))...),
        count_(row_count(op, std::get<Js>(xs)...)) {}

  template <bool Pure>
  [[nodiscard]] auto fold(bool backward) const {
    const auto index = [&](std::int64_t i) { return backward ? count_ - 1 - i : i; };
    if constexpr (Pure && may_run_as_one) {
      std::tuple last{eval(std::get<Ks>(init_))...};
      if (run_as_one(last, backward ? folds::backward : folds::forward)) return last;
    }
    if (count_ == 0) return std::tuple{eval(std::get<Ks>(init_))...};
    accumulators current = init_;
    for (std::int64_t i = 0;; ++i) {
      const results next = step_(current, row(index(i)));
      std::tuple values{eval_as(std::type_identity<value_t<As>>{}, std::get<Ks>(next))...};
      if (i + 1 == count_) return values;
      (std::get<Ks>(current).rebind(std::get<Ks>(values)), ...);
    }
  }

  template <bool Pure>
  [[nodiscard]] auto scan() const {
    std::tuple all{uninitialized<value_t<As>, As::rank + 1>(op_, with_first(count_, std::get<Ks>(init_).shape()),
                                                            std::get<Ks>(init_).device())...};
    if constexpr (Pure && may_run_as_one) {
      if (run_as_one(all, folds::keeping_all)) return all;
    }
    const std::tuple targets{rows_of(in_storage(std::get<Ks>(all)))...};
    accumulators current = init_;
    for (std::int64_t i = 0; i < count_; ++i) {
      const results next = step_(current, row(i));
      (store(i, std::get<Ks>(targets)[i], std::get<Ks>(next)), ...);
      (std::get<Ks>(current).rebind(std::get<Ks>(targets)[i]), ...);
    }
    return all;
  }

 private:
  template <std::size_t K>
  using result_at = std::tuple_element_t<K, results>;

  static constexpr bool may_run_as_one = [] {
    if constexpr (is_valid) {
      return ((As::rank == first_type::rank && std::same_as<device_t<As>, device_t<first_type>> &&
               !has_pending_inputs<result_at<Ks>> && !gathers(typename term_t<result_at<Ks>>::inputs{})) &&
              ...);
    }
    return false;
  }();

  [[nodiscard]] row_tuple row(std::int64_t i) const { return {std::get<Js>(rows_)[i]...}; }

  template <class Target, class Next>
  void store(std::int64_t i, const Target& target, const Next& next) const {
    if (next.shape() != target.shape()) {
      fail<shape_error>(op_, "row ", i, " gave shape ", next.shape(), " and `init` has ", target.shape(),
                        "; keep its shape, or use foldl");
    }
    initialize(op_, target, next);
  }

  /// Runs all steps as one kernel and returns true, if a step is elementwise in accumulators of one shape. Those of a
  /// fold start in `outputs`.
  template <class Outputs>
  bool run_as_one(Outputs& outputs, folds kind) const {
    const auto& shape = std::get<0>(init_).shape();
    const std::int64_t size = element_count(shape);
    if (count_ == 0 || size == 0 || size > max_kernel_steps || ((std::get<Ks>(init_).shape() != shape) || ...))
      return false;
    const auto dense_init = [&](const auto& init, auto& output) {
      using A = std::remove_cvref_t<decltype(init)>;
      if (kind != folds::keeping_all) return A(output.data(), shape, row_major_strides(shape), init.device());
      return is_row_major(shape, init.strides()) ? init : A(eval(init));
    };
    const std::int64_t direction = kind == folds::backward ? -1 : 1;
    const std::int64_t first = kind == folds::backward ? count_ - 1 : 0;
    tuple<stand_in<As>...> carried{{{dense_init(std::get<Ks>(init_), std::get<Ks>(outputs)), 0}}...};
    tuple<stand_in<typename rows_of<Views>::row>...> moved{
        {{std::get<Js>(rows_)[first], direction * std::get<Js>(rows_).step()}}...};
    const results next = step_(accumulators(item_at<Ks>(carried).row()...), row_tuple(item_at<Js>(moved).row()...));
    if ((item_at<Ks>(carried).was_read() || ...) || (item_at<Js>(moved).was_read() || ...) ||
        ((std::get<Ks>(next).shape() != shape) || ...)) {
      return false;
    }

    using code = program<decltype(store_term<value_t<As>>(std::get<Ks>(next)))...>;
    constexpr int output_count = sizeof...(As);
    const row_steps::moving owners[] = {item_at<Js>(moved).moving()...};
    const void* const carriers[] = {item_at<Ks>(carried).moving().owner...};
    recurrence<output_count, code::operand_count> steps{count_, {}, {}, {}};
    operand table[code::operand_count] = {
        make_operand(std::get<Ks>(outputs).data(), sizeof(value_t<As>), shape, row_major_strides(shape))...};
    const operand initial[] = {
        make_operand(item_at<Ks>(carried).row().data(), sizeof(value_t<As>), shape, row_major_strides(shape))...};
    int k = 0;
    for (; k < output_count; ++k) {
      steps.advance[k] = kind == folds::keeping_all ? size * table[k].element_size : 0;
      steps.carries[k] = -1;
      steps.initial[k] = initial[k].data;
    }
    bool is_elementwise = true;
    const auto add_inputs = [&](const auto& x) {
      for (const auto& leaf : x.leaves()) {
        table[k] = make_operand(leaf.data, static_cast<std::size_t>(leaf.element_size), shape, leaf.strides);
        steps.advance[k] = row_steps{count_, owners, sizeof...(Js)}.step_of(leaf.owner.get()) * leaf.element_size;
        steps.carries[k] = -1;
        for (int last = 0; last < output_count; ++last) {
          if (leaf.owner.get() != carriers[last]) continue;
          steps.carries[k] = last;
          is_elementwise = is_elementwise && same_elements(table[k], initial[last]);
        }
        ++k;
      }
    };
    (add_inputs(as_expression(op_, std::get<Ks>(next))), ...);
    if (!is_elementwise) return false;
    const traced_op trace(op_);
    loop nest(shape, table, code::operand_count, output_count);
    merge_axes(nest);
    run_recurrence(op_, device_for(op_, std::get<Ks>(init_)..., std::get<Ks>(next)...), nest, steps,
                   code{{{store_term<value_t<As>>(std::get<Ks>(next))}...}});
    return true;
  }

  const char* op_;
  const Step& step_;
  accumulators init_;
  std::tuple<rows_of<Views>...> rows_;
  std::int64_t count_;
};

template <tensor_like X>
view<const value_t<X>, X::rank, device_t<X>> read_only(const X& x) {
  return in_storage(x);
}

template <folds Kind, bool Pure, class F, class Xs, class Init>
auto fold_rows(const char* op, F& f, Xs& xs, const Init& init) {
  const auto step = [&f](const auto& accumulators, const auto& rows) {
    // What `f` returns by reference may be a row that is about to die.
    return std::apply([](auto&&... each) { return std::make_tuple(TENWELD_FORWARD(each)...); },
                      as_tuple(f(shaped_like<Init>(accumulators), shaped_like<Xs>(rows))));
  };
  const auto views = each_of(xs, [](auto& x) { return in_storage(x); });
  if constexpr ([]<class... Views>(std::type_identity<const std::tuple<Views...>>) {
                  return have_rows<Views...>();
                }(std::type_identity<decltype(views)>{})) {
    const auto first = each_of(init, [](const auto& x) { return read_only(x); });
    using loop_type =
        row_fold<decltype(step), std::remove_const_t<decltype(first)>, std::remove_const_t<decltype(views)>>;
    if constexpr (loop_type::is_valid && Kind == folds::keeping_all) {
      return shaped_like<Init>(loop_type(op, step, first, views).template scan<Pure>());
    } else if constexpr (loop_type::is_valid) {
      return shaped_like<Init>(loop_type(op, step, first, views).template fold<Pure>(Kind == folds::backward));
    }
  }
}

}  // namespace impl

// With `pure`, a step that is elementwise in the accumulator runs all steps as one kernel.
#define TENWELD_FOLD(function, kind)                                          \
  template <class F, impl::tensors Xs, impl::tensors Init>                    \
  auto function(F&& f, Xs&& xs, const Init& init) {                           \
    return impl::fold_rows<impl::folds::kind, false>(#function, f, xs, init); \
  }                                                                           \
  template <class F, impl::tensors Xs, impl::tensors Init>                    \
  auto function(pure_t /*promise*/, F&& f, Xs&& xs, const Init& init) {       \
    return impl::fold_rows<impl::folds::kind, true>(#function, f, xs, init);  \
  }

/// The last accumulator, from the first row to the last; a copy of `init` if there are no rows.
TENWELD_FOLD(foldl, forward)

/// As `foldl`, from the last row to the first.
TENWELD_FOLD(foldr, backward)

/// Every accumulator but `init`, stacked. Each is evaluated straight into its row.
/// Throws shape_error unless `f` keeps the shape of `init`.
TENWELD_FOLD(scan, keeping_all)

#undef TENWELD_FOLD

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
