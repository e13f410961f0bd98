// A batch of assignments on the CPU, as one parallel region.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/expr/batch.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

template <class Program, int Rank, class Output, class... Inputs>
void run_row_steps(const batch_row<Program, Rank>& row, std::int64_t begin, std::int64_t end,
                   type_list<Output, Inputs...> /*operands*/) {
  operand table[Program::operand_count];
  loop nest({row.extents, Rank}, table, Program::operand_count, 1);
  table[0] = dense_operand(row.output, sizeof(Output), nest);
  [[maybe_unused]] int slot = 0;
  [[maybe_unused]] const auto add_input = [&](std::int64_t element_size, bool indirect) {
    const auto& x = row.inputs[slot];
    table[++slot].set(x.data, 1, {row.extents, Rank}, {x.strides, Rank}, {indirect, 0, 0});
    table[slot].element_size = element_size;
  };
  (add_input(sizeof(Inputs), std::same_as<Inputs, address_input>), ...);
  merge_axes(nest);
  buffered_loop(nest, compile(row.code)).run_steps(begin, end);
}

}  // namespace host

/// There is at least one row. Threads share out the steps, so a few long rows use them all.
template <class Program, int Rank>
void run_batch(const char* /*op*/, const cpu& device, batch<Program, Rank>& rows) {
  std::int64_t steps = 0;
  for (auto& row : rows) row.first_task = std::exchange(steps, steps + row.size());
  const std::int64_t picoseconds =
      host::compile(rows[0].code).picoseconds + cpu_tuning::picoseconds_per_row * std::ssize(rows) / steps;
  parallel_for(device, steps, picoseconds, 64, [&](std::int64_t begin, std::int64_t end) {
    for (const auto* row = row_with_task(rows.data(), std::ssize(rows), begin); begin < end; ++row) {
      const std::int64_t stop = lesser(end, row->first_task + row->size());
      host::run_row_steps(*row, begin - row->first_task, stop - row->first_task, typename Program::operands{});
      begin = stop;
    }
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
