// Mapping a functor over rows: as a plain loop, or for a pure one, with all rows in one launch.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenweld/expr/stacked.hpp"
#include "tenweld/ops/array/rows.hpp"
#include "tenweld/ops/array/stand_ins.hpp"
#include "tenweld/ops/elementwise/assignment_batch.hpp"
#include "tenweld/ops/elementwise/transfer.hpp"
#include "tenweld/tensor/deferral.hpp"
#include "tenweld/tensor/deferred_storage.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG {
namespace impl {

/// Stacks rows of type Row, and computes each as it is added.
template <tensor_like Row>
class row_stack {
 public:
  using T = value_t<Row>;
  using Device = device_t<Row>;
  static constexpr const char* op = "map_fn";

  explicit row_stack(std::int64_t count) : count_(count) {}

  void add(const Row& row) {
    T* const target = place_for(row);
    initialize(op, view<T, Row::rank, Device>(target, shape_, row_major_strides(shape_), device()), row);
  }

  /// Where the next row belongs. Throws shape_error or state_error unless its shape and stream are those of the first.
  T* place_for(const Row& row) {
    if (added_ == 0) {
      shape_ = row.shape();
      stacked_ = uninitialized<T, Row::rank + 1>(op, with_first(count_, shape_), row.device());
    }
    if (!same_values(row.shape(), shape_)) {
      fail<shape_error>(op, "row ", added_, " gave shape ", row.shape(), " and row 0 gave ", shape_,
                        "; return one shape, or write the rows to a ragged tensor_array");
    }
    common_device(op, device(), row.device());
    return stacked_.data() + added_++ * element_count(shape_);
  }

  [[nodiscard]] const Device& device() const { return stacked_.device(); }

  tensor<T, Row::rank + 1, Device> finish() { return std::move(stacked_); }

 private:
  std::int64_t count_;
  std::int64_t added_ = 0;
  shape_t<Row::rank> shape_{};
  tensor<T, Row::rank + 1, Device> stacked_;
};

/// Stacks rows of type Row, which have no pending inputs, and computes them together, as late as it may.
template <tensor_like Row>
class batched_row_stack {
  using T = value_t<Row>;
  using Device = device_t<Row>;

 public:
  explicit batched_row_stack(std::int64_t count) : rows_(count), assignments_(op) {
    if constexpr (!is_tensor<Row>) assignments_.reserve(static_cast<std::size_t>(lesser<std::int64_t>(count, 1 << 16)));
  }

  void add(const Row& row) {
    T* const target = rows_.place_for(row);
    const auto& x = as_expression(op, row);
    const std::size_t temporaries = temporary_bytes(x, stored<Row> ? 1 : 0);
    assignments_.add(target, x);
    hold(temporaries);
  }

  /// A tensor that nothing else can reach may be a reduction that has yet to run.
  void add(Row&& row)
    requires is_tensor<Row>
  {
    if (!row.owner() || row.owner()->data() != nullptr) return add(row);
    reductions_.push_back({std::static_pointer_cast<deferred_storage<Device>>(row.owner()), rows_.place_for(row)});
    row = Row();
  }

  tensor<T, Row::rank + 1, Device> finish() {
    run();
    return rows_.finish();
  }

 private:
  static constexpr const char* op = row_stack<Row>::op;
  static constexpr std::size_t most_held_bytes = std::size_t{256} << 20;

  /// Rows that wait keep the functor's temporaries alive, so they do not wait for ever.
  void hold(std::size_t bytes) {
    held_bytes_ += bytes;
    if (held_bytes_ > most_held_bytes) run();
  }

  void run() {
    assignments_.run(rows_.device());
    for (std::size_t begin = 0, end = 0; begin < reductions_.size(); begin = end) {
      const auto kind = reductions_[begin].result->batch_kind();
      while (end < reductions_.size() && reductions_[end].result->batch_kind() == kind) ++end;
      kind(rows_.device(), &reductions_[begin], end - begin);
    }
    reductions_.clear();
    held_bytes_ = 0;
  }

  row_stack<Row> rows_;
  std::size_t held_bytes_ = 0;
  assignment_batch<T, std::remove_cvref_t<decltype(as_expression(op, std::declval<Row>()))>> assignments_;
  std::vector<typename deferred_storage<Device>::request> reductions_;
};

/// The first of `devices` that has this type, or else the default.
template <class Device, class... Devices>
Device first_of_type(const Devices&... devices) {
  Device found{};
  [[maybe_unused]] const bool any = ([&] {
    if constexpr (std::same_as<Devices, Device>) found = devices;
    return std::same_as<Devices, Device>;
  }() || ...);
  return found;
}

/// Whether a row that was built from stand-ins can be turned into all rows.
template <class Row>
inline constexpr bool is_stackable = can_stack<decltype(recipes_in<Row>())>;

template <tensor_like Row>
auto stack_all(const Row& row, const row_steps& rows) {
  constexpr const char* op = row_stack<Row>::op;
  auto all = uninitialized<value_t<Row>, Row::rank + 1>(op, with_first(rows.count, row.shape()), row.device());
  if constexpr (is_tensor<Row>) {
    const auto* const reduction = row.owner() && row.owner()->data() == nullptr
                                      ? static_cast<const deferred_storage<device_t<Row>>*>(row.owner().get())
                                      : nullptr;
    reduction != nullptr ? reduction->compute_stacked(rows, all.data()) : initialize(op, all, row);
  } else {
    initialize(op, all, stacked<Row::rank + 1>(as_expression(op, row), rows, Row::rank));
  }
  return all;
}

/// `call(rows...)` gives a tuple of tensors, views and expressions, which `Ks` numbers.
template <bool Pure, class Call, class Rows, class Ks = tuple_indices<Rows>>
class row_map;

template <bool Pure, class Call, class... Rows, std::size_t... Ks>
class row_map<Pure, Call, std::tuple<Rows...>, std::index_sequence<Ks...>> {
  using results = std::tuple<Rows...>;
  template <class Row>
  using stack_of = std::conditional_t<Pure && !has_pending_inputs<Row>, batched_row_stack<std::remove_cvref_t<Row>>,
                                      row_stack<std::remove_cvref_t<Row>>>;
  using stacks = std::tuple<tensor<value_t<Rows>, rank_of<Rows> + 1, device_t<Rows>>...>;
  static constexpr const char* op = "map_fn";

 public:
  template <stored... Views>
  static stacks run(const Call& call, const Views&... xs) {
    if (row_count(op, xs...) != 0) return run_rows(call, rows_of<Views>(xs)...);
    std::tuple<shape_t<rank_of<Rows>>...> shapes{};
    if constexpr (Pure) shapes = shapes_without_rows(call, xs...);
    return {uninitialized<value_t<Rows>, rank_of<Rows> + 1>(op, with_first(0, std::get<Ks>(shapes)),
                                                            first_of_type<device_t<Rows>>(xs.device()...))...};
  }

 private:
  template <class First, class... Rest>
  static stacks run_rows(const Call& call, const First& first, const Rest&... rest) {
    const std::int64_t count = first.count();
    std::tuple<stack_of<Rows>...> all(((void)Ks, count)...);
    // NOLINTNEXTLINE(bugprone-use-after-move): each element is moved once
    const auto add = [&](results&& row) { (std::get<Ks>(all).add(std::get<Ks>(std::move(row))), ...); };
    const auto add_from = [&](std::int64_t i) -> stacks {
      for (; i < count; ++i) add(call(first[i], rest[i]...));
      return {std::get<Ks>(all).finish()...};
    };
    if constexpr (Pure && (is_stackable<std::remove_cvref_t<Rows>> && ...)) {
      return [&](const auto&... stand_ins) -> stacks {
        const deferral reductions(true);
        results row = call(stand_ins.row()...);
        if ((stand_ins.was_read() || ...)) {
          add(std::move(row));
          return add_from(1);
        }
        const row_steps::moving owners[] = {stand_ins.moving()...};
        return {stack_all(std::get<Ks>(row), {count, owners, sizeof...(stand_ins)})...};
      }(stand_in(first[0], first.step()), stand_in(rest[0], rest.step())...);
    } else {
      const deferral reductions(Pure);
      return add_from(0);
    }
  }

  /// The shapes that rows of zeros give. If the functor reads those, an extent that rows of ones change is 0, and if
  /// it refuses either, all are.
  template <stored... Views>
  static auto shapes_without_rows(const Call& call, const Views&... xs) {
    using shapes = std::tuple<shape_t<rank_of<Rows>>...>;
    bool was_read = false;
    const auto shapes_for = [&](int value) {
      return [&](const auto&... stand_ins) -> shapes {
        const deferral reductions(true);
        TENWELD_TRY {
          const results row = call(stand_ins.row()...);
          was_read = (stand_ins.was_read() || ...);
          return {std::get<Ks>(row).shape()...};
        }
        TENWELD_CATCH(...) {
#if defined(__cpp_exceptions)
          if (!(stand_ins.was_read() || ...)) throw;
#endif
        }
        was_read = false;
        return {};
      }(stand_in(made_up_row(xs, value), 0)...);
    };
    shapes found = shapes_for(0);
    if (was_read) {
      const shapes other = shapes_for(1);
      const auto keep_equal = [](auto& shape, const auto& second) {
        for (std::size_t axis = 0; axis != shape.size(); ++axis)
          shape[axis] = shape[axis] == second[axis] ? shape[axis] : 0;
      };
      (keep_equal(std::get<Ks>(found), std::get<Ks>(other)), ...);
    }
    return found;
  }

  template <stored View>
  static typename rows_of<View>::row made_up_row(const View& x, int value) {
    auto row = uninitialized<value_t<View>, View::rank - 1>(op, without_first(x.shape()), x.device());
    initialize(op, row, value);
    return row;
  }
};

template <bool Pure, class F, stored... Views>
auto map_rows(F& f, const Views&... xs) {
  using Result = std::invoke_result_t<F&, const typename rows_of<Views>::row...>;
  constexpr bool returns_a_value = [] {
    if constexpr (is_tuple<std::remove_cvref_t<Result>>) {
      return []<class... Ts>(std::type_identity<std::tuple<Ts...>>) {
        return sizeof...(Ts) > 0 && (operand_like<Ts> && ...);
      }(std::type_identity<std::remove_cvref_t<Result>>{});
    }
    return operand_like<Result>;
  }();
  static_assert(returns_a_value,
                "tenweld: map_fn's functor must return a tensor, a view, an expression or a number, or a tuple of "
                "those. For effects, use a plain loop.");
  if constexpr (returns_a_value) {
    const auto& home = first_tensor(xs...).device();
    const auto call = [&](const auto&... rows) {
      return std::apply(
          [&](auto&&... each) { return std::tuple_cat(as_tuple(as_tensor_like(TENWELD_FORWARD(each), home))...); },
          as_tuple(f(rows...)));
    };
    using Rows = decltype(call(rows_of<Views>(xs)[0]...));
    if constexpr ([]<class... Ts>(std::type_identity<std::tuple<Ts...>>) {
                    return (can_compute<device_t<Ts>>() && ...);
                  }(std::type_identity<Rows>{})) {
      return shaped_like<Result>(row_map<Pure, decltype(call), Rows>::run(call, xs...));
    }
  }
}

}  // namespace impl

/// A plain loop: calls `f` on the host with a view of each `xs[i]`, in order, and stacks each result before the next
/// call. The tensors may be on different devices; the result is where `f`'s are. With no rows, every extent of it is 0.
/// If `f` returns a std::tuple, so does this.
/// Throws shape_error unless the tensors have equally many rows and the results have one shape. Does not wait.
template <class F, tensor_like... Xs>
  requires(sizeof...(Xs) > 0 && !std::same_as<std::remove_cvref_t<F>, pure_t>)
auto map_fn(F&& f, Xs&&... xs) {
  if constexpr (impl::have_rows<Xs...>()) return impl::map_rows<false>(f, impl::in_storage(xs)...);
}

/// The same for a pure `f`. The expressions, views and reductions that it returns run together, in one launch.
/// If it reads no element of a row, it is called only once. With no rows, the result has the shape of a row.
template <class F, tensor_like... Xs>
  requires(sizeof...(Xs) > 0)
auto map_fn(pure_t /*promise*/, F&& f, Xs&&... xs) {
  if constexpr (impl::have_rows<Xs...>()) return impl::map_rows<true>(f, impl::in_storage(xs)...);
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG
