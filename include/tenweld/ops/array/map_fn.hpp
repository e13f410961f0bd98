// Mapping a functor over rows: as a plain loop, or for a pure one, with all rows in one launch.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "tenweld/ops/array/rows.hpp"
#include "tenweld/ops/elementwise/assignment_batch.hpp"
#include "tenweld/ops/elementwise/transfer.hpp"
#include "tenweld/tensor/deferral.hpp"
#include "tenweld/tensor/deferred_storage.hpp"

namespace tenweld::inline v1 {

struct pure_t {
  explicit pure_t() = default;
};
/// The caller's word that a functor has no effect but its result, and that all it reads outlives the call.
inline constexpr pure_t pure{};

inline namespace TENWELD_CONFIG {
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

template <bool Pure, class F, stored... Views>
auto map_rows(F& f, const Views&... xs) {
  const std::int64_t counts[] = {xs.shape()[0]...};
  for (const std::int64_t count : counts) {
    if (count == counts[0]) continue;
    fail<shape_error>("map_fn", "the tensors have ", int_list(counts, sizeof...(xs)), " rows; they need equally many");
  }
  const auto& home = first_device(xs...);
  return [&](const rows_of<Views>&... rows) {
    using Result = decltype(f(rows[0]...));
    constexpr bool returns_a_value = operand_like<Result>;
    static_assert(returns_a_value,
                  "tenweld: map_fn's functor must return a tensor, a view, an expression or a number. For effects, "
                  "use a plain loop.");
    if constexpr (returns_a_value) {
      using Row = std::remove_cvref_t<decltype(as_tensor_like(std::declval<Result>(), home))>;
      using Device = device_t<Row>;
      if constexpr (can_compute<Device>()) {
        if (counts[0] == 0) {
          return uninitialized<value_t<Row>, Row::rank + 1>("map_fn", {}, first_of_type<Device>(xs.device()...));
        }
        const deferral reductions(Pure);
        std::conditional_t<Pure && !has_pending_inputs<Row>, batched_row_stack<Row>, row_stack<Row>> stack(counts[0]);
        for (std::int64_t i = 0; i < counts[0]; ++i) stack.add(as_tensor_like(f(rows[i]...), home));
        return stack.finish();
      }
    }
  }(rows_of<Views>(xs)...);
}

}  // namespace impl

/// A plain loop: calls `f` on the host with a view of each `xs[i]`, in order, and stacks each result before the next
/// call. The tensors may be on different devices; the result is where `f`'s are. With no rows, every extent of it is 0.
/// Throws shape_error unless the tensors have equally many rows and the results have one shape. Does not wait.
template <class F, tensor_like... Xs>
  requires(sizeof...(Xs) > 0 && !std::same_as<std::remove_cvref_t<F>, pure_t>)
auto map_fn(F&& f, Xs&&... xs) {
  if constexpr (impl::have_rows<Xs...>()) return impl::map_rows<false>(f, impl::in_storage(xs)...);
}

/// The same for a pure `f`. The expressions, views and reductions that it returns run together, in one launch.
template <class F, tensor_like... Xs>
  requires(sizeof...(Xs) > 0)
auto map_fn(pure_t /*promise*/, F&& f, Xs&&... xs) {
  if constexpr (impl::have_rows<Xs...>()) return impl::map_rows<true>(f, impl::in_storage(xs)...);
}

}  // namespace TENWELD_CONFIG
}  // namespace tenweld::inline v1
