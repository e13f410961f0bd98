// Running a reduction: at once, or inside a pure map_fn together with those of the other rows.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>

#include "tenweld/base/new_shared.hpp"
#include "tenweld/expr/batch.hpp"
#include "tenweld/expr/stacked.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/reduce/cpu/reduce.hpp"
#include "tenweld/ops/reduce/gpu/batch_reduce.hpp"
#include "tenweld/ops/reduce/gpu/reduce.hpp"
#include "tenweld/ops/reduce/plan.hpp"
#include "tenweld/tensor/deferred_storage.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// A loop over one output and the inputs of `x`.
template <tensor_like X>
struct operand_loop {
  static constexpr int count = 1 + decltype(term_of(std::declval<X>()))::inputs::size;
  static_assert(count <= max_operands, "tenweld: too many tensors in one expression. eval() a part.");

  operand table[count];
  loop nest;
  pending_inputs<device_t<X>, X> unfinished;

  operand_loop(const char* op, const operand& output, const X& x, const device_t<X>& device)
      : nest(x.shape(), table, count, 1), unfinished(x) {
    table[0] = output;
    operand* next = table + 1;
    append_operands(op, x, next);
    unfinished.compute(op, device, table + 1);
  }
  operand_loop(const operand_loop&) = delete;
  operand_loop& operator=(const operand_loop&) = delete;
  ~operand_loop() = default;
};

/// Folds an expression that is not empty over `axes`. `output` is row-major, repeats along those axes, and has at most
/// KeptRank others.
template <class Reducer, int KeptRank, lazy X>
void reduce_into(const char* op, const device_t<X>& device, const X& x, unsigned axes, const operand& output) {
  using result = typename Reducer::result;
  operand_loop<X> all(op, output, x, device);
  const lines arranged = arrange_lines(all.nest, axes, largest_input(all.nest), Reducer::ordered);

  // The lines follow the operand's memory order. Where that is not the result's, a copy puts them in place.
  operand pair[2];
  loop placing = loop_over_lines(all.nest, arranged, pair);
  const auto unplaced =
      allocate(device, is_dense(pair[0], placing) ? 0 : static_cast<std::size_t>(arranged.count) * sizeof(result));
  reduce_lines<Reducer>(op, device, all.nest, arranged, x.term(),
                        static_cast<result*>(unplaced ? unplaced->data() : output.data));
  if constexpr (KeptRank > 1) {
    if (unplaced) {
      pair[1] = dense_operand(unplaced->data(), sizeof(result), placing);
      follow_memory_order(placing, pair[0]);
      merge_axes(placing);
      run_elementwise(op, device, placing, program<copy_term<result>>{});
    }
  }
}

/// In place of a reducer, for an expression of lazy reductions whose `axes` have an extent of 1 already.
template <class T>
struct squeezing {
  using result = T;
};

/// The values of an expression that is not empty, folded over `axes` into a result of `shape`.
template <class Reducer, int Rank, lazy X>
struct reduction {
  using result = typename Reducer::result;

  const char* op;
  X x;
  unsigned axes;
  shape_t<Rank> shape;

  /// `results` is row-major.
  void run(result* results) const {
    if constexpr (std::same_as<Reducer, squeezing<result>>) {
      initialize(op, view<result, X::rank, device_t<X>>(results, x.shape(), row_major_strides(x.shape()), x.device()),
                 x);
    } else {
      const traced_op trace(op);
      const operand output = make_operand(results, sizeof(result), shape, row_major_strides(shape));
      reduce_into<Reducer, Rank>(op, x.device(), x, axes, spread_over(output, axes, X::rank));
    }
  }

  [[nodiscard]] storage_ptr<device_t<X>> compute() const {
    const auto values = uninitialized<result, Rank>(op, shape, x.device()).owner();
    run(static_cast<result*>(values->data()));
    return values;
  }
};

template <class Reducer, int Rank, lazy X>
class deferred_reduction final : public deferred_storage<device_t<X>> {
  using Device = device_t<X>;
  using request = typename deferred_storage<Device>::request;

 public:
  explicit deferred_reduction(reduction<Reducer, Rank, X>&& work) : work_(std::move(work)) {}

  [[nodiscard]] storage_ptr<Device> allocate_another(const Device& device, std::size_t bytes) const override {
    return allocate(device, bytes);
  }

  [[nodiscard]] typename deferred_storage<Device>::batch_function batch_kind() const override { return &run_together; }

  void compute_stacked(const row_steps& rows, void* target) const override {
    const auto& one = work_.value();  // NOLINT(bugprone-unchecked-optional-access): it is not settled
    using all = expression<typename X::term_type, X::rank + 1, Device>;
    reduction<Reducer, Rank + 1, all>{one.op, stacked<X::rank + 1>(one.x, rows, X::rank), one.axes << 1,
                                      with_first(rows.count, one.shape)}
        .run(static_cast<typename Reducer::result*>(target));
  }

 private:
  storage_ptr<Device> compute() override {
    auto values = work_.value().compute();  // NOLINT(bugprone-unchecked-optional-access): it lasts until this succeeds
    work_.reset();
    return values;
  }

  static const reduction<Reducer, Rank, X>& work_of(const request& wanted) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only what is not settled is requested
    return *static_cast<const deferred_reduction&>(*wanted.result).work_;
  }

  static void run_together(const Device& device, const request* requests, std::size_t count) {
    const auto run_each = [&](std::int64_t begin, std::int64_t end) {
      for (const request* each = requests + begin; each != requests + end; ++each) {
        work_of(*each).run(static_cast<typename Reducer::result*>(each->target));
      }
    };
    const auto rows = static_cast<std::int64_t>(count);
    if constexpr (has_pending_inputs<X>) {
      run_each(0, rows);
    } else if constexpr (std::same_as<Device, cpu>) {
      std::int64_t steps = 0;
      for (std::size_t i = 0; i < count; ++i) steps += work_of(requests[i]).x.size();
      // Rows that are too few for the threads are better shared out one by one.
      if (rows < threads_for(device, steps, cpu_tuning::picoseconds_per_reduced_step)) return run_each(0, rows);
      parallel_for(device, rows,
                   cpu_tuning::picoseconds_per_row + steps / rows * cpu_tuning::picoseconds_per_reduced_step, 1,
                   run_each);
    } else {
      batch<program<typename X::term_type>, X::rank> table;
      table.reserve(count);
      for (std::size_t i = 0; i < count; ++i) {
        const auto& work = work_of(requests[i]);
        table.emplace_back(program<typename X::term_type>{{{work.x.term()}}}, requests[i].target, work.x)
            .move_to_back(work.axes);
      }
      if (!reduce_batch<Reducer, Rank>(work_of(requests[0]).op, device, table)) run_each(0, rows);
    }
  }

  std::optional<reduction<Reducer, Rank, X>> work_;  // dropped once settled, to free its operands
};

template <lazy X>
bool can_read_late(const X& x) {
  bool lasts = deferral::covers(0);
  [[maybe_unused]] const auto* own = x.unwatched_leaves().data();
  [[maybe_unused]] const auto check = [&]<class Recipe>(const Recipe* /*type*/) {
    if constexpr (std::is_void_v<Recipe>) {
      lasts = lasts && (!own->owner || storage_of(*own)->can_be_read_late());
    } else {
      lasts = lasts && can_read_late(static_cast<const Recipe*>(own->owner.get())->operand());
    }
    ++own;
  };
  [&]<class... Recipes>(type_list<Recipes...> /*all*/) {
    (check(static_cast<const Recipes*>(nullptr)), ...);
  }(typename X::term_type::recipes{});
  return lasts;
}

/// The storage of the result. Inside a pure map_fn it is deferred.
template <class Reducer, int Rank, lazy X>
storage_ptr<device_t<X>> start_reduction(reduction<Reducer, Rank, X>&& work) {
  if constexpr (X::rank > Rank && X::rank < max_rank && can_stack<typename X::term_type::recipes>) {
    if (can_read_late(work.x)) return detail::new_shared<deferred_reduction<Reducer, Rank, X>>(std::move(work));
  }
  return work.compute();
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
