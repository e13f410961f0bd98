// What the compaction ops share: the loop over a condition, and writing into the caller's memory.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/expr/index_check.hpp"
#include "tenweld/layout/overlap.hpp"
#include "tenweld/ops/compact/cpu/compaction.hpp"
#include "tenweld/ops/compact/gpu/compaction.hpp"
#include "tenweld/ops/compact/plan.hpp"
#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/into.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// The loop of ops/compact/plan.hpp, over a condition and, if values are picked, the tensor that they come from.
template <tensor_like Condition, stored... Values>
class condition_loop {
 public:
  using program_type = program<decltype(stored_as<bool>(term_of(std::declval<Condition>())))>;

  condition_loop(const char* op, const Condition& condition, const Values&... values)
      : trace_(op),
        op_(op),
        code_{{{stored_as<bool>(term_of(condition))}}},
        nest_(condition.shape(), table_, operand_count, 1),
        unfinished_(condition) {
    static_assert(operand_count <= max_operands, "tenweld: too many tensors in one expression. eval() a part.");
    table_[0] = dense_operand(nullptr, 1, nest_);
    operand* next = table_ + 1;
    append_operands(op, condition, next);
    (append_operands(op, values, next), ...);
    unfinished_.compute(op, condition.device(), table_ + 1);
  }
  condition_loop(const condition_loop&) = delete;
  condition_loop& operator=(const condition_loop&) = delete;
  ~condition_loop() = default;

  /// Compacts everything into `make_sink(capacity)`, and returns the count. Waits, and so throws index_error.
  template <class Device, class MakeSink>
  std::int64_t compact_all(const Device& device, const MakeSink& make_sink) {
    if (nest_.size() == 0) return 0;
    merge_axes(nest_);
    footprint<Device> used(op_, device);
    used.reads_inputs(nest_);
    const std::int64_t count = compact(op_, device, nest_, used.bind(code_), make_sink);
    used.deliver();
    return count;
  }

  /// Compacts everything (`counts` has rank 0) or each row (rank 1) into `sink_for(out)`. Does not wait.
  template <class Device, class Out, class Counts, class SinkFor>
  void compact_to(const Device& device, const Out& out, const Counts& counts, const SinkFor& sink_for) {
    const region out_region(op_, out);
    const region counts_region(op_, counts);
    check_separate(op_, out_region, counts_region);
    if (nest_.size() == 0) return assign(counts, 0);
    bool clobbers = false;
    for (int k = 1; k < operand_count; ++k) {
      clobbers = clobbers || out_region.may_overlap(table_[k], nest_) || counts_region.may_overlap(table_[k], nest_);
    }
    const std::int64_t row_length = Counts::rank == 0 ? nest_.size() : nest_.extents[0];
    if (row_length == nest_.size()) merge_axes(nest_);
    const auto write = [&](const Out& results, const Counts& totals) {
      const int_list strides = totals.strides();
      footprint<Device> used(op_, device);
      const program_type& bound = used.bind(code_);
      used.reads_inputs(nest_);
      used.writes(bytes_of(results), covers::part);
      used.writes(bytes_of(totals), is_row_major(totals.shape(), strides) ? covers::whole : covers::part);
      compact_into(op_, device, nest_, bound, row_length, sink_for(results),
                   {totals.data(), Counts::rank == 0 ? 0 : strides[0]});
    };
    if (!clobbers) return write(out, counts);
    auto out_copy = eval(out);
    auto counts_copy = eval(counts);
    write(out_copy, counts_copy);
    assign(out, out_copy);
    assign(counts, counts_copy);
  }

 private:
  static constexpr int operand_count = program_type::operand_count + int{sizeof...(Values)};

  traced_op trace_;
  const char* op_;
  program_type code_;
  operand table_[operand_count];
  loop nest_;
  pending_inputs<device_t<Condition>, Condition> unfinished_;
};

/// Results along `axis` of `out`, and rows along the axis before it, if any.
template <class T, int Rank, class Device>
compaction_output output_along(const view<T, Rank, Device>& out, std::size_t axis) {
  constexpr std::int64_t size = sizeof(T);
  return {reinterpret_cast<std::byte*>(out.data()), out.shape()[axis], out.strides()[axis] * size,
          axis == 0 ? 0 : out.strides()[0] * size};
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
