// A reduction that has not run, as a pending input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/base/verbose.hpp"
#include "tenweld/expr/apply.hpp"
#include "tenweld/expr/stacked.hpp"
#include "tenweld/ops/elementwise/views.hpp"
#include "tenweld/ops/reduce/cpu/fused.hpp"
#include "tenweld/ops/reduce/gpu/fused.hpp"
#include "tenweld/ops/reduce/reduction.hpp"
#include "tenweld/ops/reduce/stages.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// `shape` with an extent of 1 on each of `axes`.
template <std::size_t Rank>
auto kept_shape(std::array<std::int64_t, Rank> shape, unsigned axes) {
  for (std::size_t axis = 0; axis != Rank; ++axis) shape[axis] = (axes >> axis & 1U) != 0 ? 1 : shape[axis];
  return shape;
}

/// The values of `Term` have the type of the reducer's results. Every rank has one type, and so one set of kernels:
/// its operand's own axes are the last `rank`.
template <class Reducer, class Term, class Device>
class lazy_reduction : public recipe_node {
  using X = expression<Term, max_rank, Device>;
  using T = value_t<X>;

 public:
  using reducer = Reducer;
  using code = program<Term>;

  lazy_reduction(X&& x, int rank, unsigned axes) : x_(std::move(x)), values_{{{x_.term()}}}, rank_(rank), axes_(axes) {
    pending_inputs<Device, X>(x_).add_recipes_to(inputs);
  }

  [[nodiscard]] const X& operand() const { return x_; }
  [[nodiscard]] const code& values() const { return values_; }
  [[nodiscard]] unsigned axes() const { return axes_; }
  [[nodiscard]] std::int64_t size() const { return element_count(kept_shape(x_.shape(), axes_)); }

  /// For all rows, whose axis comes before its own and the last `rank`. Throws shape_error if that makes too many.
  [[nodiscard]] std::shared_ptr<const lazy_reduction> stacked(const row_steps& rows, int rank) const {
    rank = greater(rank, rank_);
    if (rank == max_rank) fail<shape_error>("map_fn", "a lazy reduction within a row has 8 axes; eval it, or reshape");
    return new_shared<lazy_reduction>(impl::stacked<max_rank>(x_, rows, rank), rank + 1, axes_);
  }

  [[nodiscard]] storage_ptr<Device> compute(const char* op, const Device& device) const {
    auto totals = uninitialized<T, X::rank>(op, kept_shape(x_.shape(), axes_), device);
    if (x_.size() == 0) {
      initialize(op, view<T, 1, Device>(totals.data(), {totals.size()}, {1}, device),
                 Reducer::finish(Reducer::identity(), 0));
    } else {
      reduce_into<Reducer, X::rank - 1>(op, device, x_, axes_,
                                        make_operand(totals.data(), sizeof(T), totals.shape(), totals.strides()));
    }
    return totals.owner();
  }

  template <class Program>
  static bool fuse_all(const char* op, const Device& device, int_list shape, detail::operand* table,
                       const void* const* owners, const Program& program) {
    constexpr stage_count size = program_size<Program>;
    if constexpr (size.stages <= max_stages && size.operands <= max_staged_operands) {
      unfolding<Device> work;
      return work.unfold(op, shape, table, owners, program) &&
             run_stages(op, device, work, last_stage<Program>::all(), [&] {
               work.finish(op, device);
               explain(op, "fused reductions for shape ", shape, ", over ", work.shape.count,
                       work.shape.across ? " interleaved" : "", " lines of ", work.shape.length);
             });
    } else {
      return false;
    }
  }

 private:
  X x_;
  code values_;
  int rank_;
  unsigned axes_;
};

/// The lazy totals of `x` over `axes`, which are computed in `Reducer::result`. That is compute_t of `Result`.
template <class Reducer, element Result = typename Reducer::result, tensor_like X>
auto lazy_totals(const char* op, const X& x, unsigned axes) {
  const auto values = make_expression(op, stored_as<typename Reducer::result>(term_of(x)), x);
  reindexing padding;
  for (int axis = X::rank - max_rank; axis < X::rank; ++axis) {
    axis < 0 ? padding.repeat(1) : padding.walk(axis, int_list(x.shape())[axis]);
  }
  using recipe = lazy_reduction<Reducer, term_t<decltype(values)>, device_t<X>>;
  const std::shared_ptr<const recipe> totals =
      new_shared<recipe>(reindexed<max_rank>(values, padding), X::rank, axes << (max_rank - X::rank));
  return make_pending<Result, X::rank>(totals, kept_shape(x.shape(), axes), x.device());
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
