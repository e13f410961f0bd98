// Matrix products on the CPU: cuts the output into blocks, and shares them among threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "tenweld/ops/matmul/cpu/tasks.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host::gemm {

/// `Task` is blocked_task or gemv_task.
template <class S, template <class> class Task>
void run_blocks(const cpu& device, const matmul_problem& problem, converter to_sums, const erased_epilogue& epilogue) {
  constexpr std::int64_t column_grain = 192;  // a multiple of every panel's width
  const std::int64_t picoseconds = cpu_tuning::picoseconds_per_product + problem.element.size *
                                                                             cpu_tuning::picoseconds_per_byte /
                                                                             lesser(problem.m, problem.n);
  const int threads = threads_for(device, problem.batches() * problem.n * problem.m,
                                  lesser(problem.k, std::int64_t{1} << 32) * picoseconds);
  const auto columns_within = [&](std::int64_t most) {
    return lesser(divide_up(evened(problem.n, most), column_grain) * column_grain, problem.n);
  };
  const auto rows_within = [&](std::int64_t most) {
    return lesser(divide_up(evened(problem.m, most), 12) * 12, problem.m);
  };
  std::int64_t rows = rows_within(Task<S>::most_rows);
  std::int64_t columns = columns_within(Task<S>::most_columns);
  const auto task_count = [&] {
    return problem.batches() * divide_up(problem.m, rows) * divide_up(problem.n, columns);
  };
  while (task_count() < threads * (task_count() % threads == 0 ? 1 : 4)) {
    if (columns > greater(rows, column_grain)) {
      columns = columns_within(divide_up(columns, 2));
    } else if (rows > 24) {
      rows = rows_within(rows / 2);
    } else {
      break;
    }
  }

  buffer_list buffers;
  const std::int64_t pitch = blocked_task<S>::odd_lines(columns);
  const bool in_place = Task<S>::can_sum_in_place(problem, epilogue);
  const auto sums = buffers.add<S>(in_place ? 0 : rows * pitch);
  const Task<S> task(problem, rows, columns, in_place, buffers);
  const matmul_operand<S> a(problem.a, problem.element.size, to_sums);
  const matmul_operand<S> b(problem.b, problem.element.size, to_sums);
  share_tasks(device, threads, task_count(), buffers.bytes(), highest<std::int64_t>,
              [&](std::byte* scratch, std::int64_t begin, std::int64_t end) {
                for (std::int64_t index = begin; index < end; ++index) {
                  std::int64_t rest = index;
                  const auto next = [&](std::int64_t extent, std::int64_t length) {
                    const std::int64_t count = divide_up(extent, length);
                    return piece_of(extent, length, std::exchange(rest, rest / count) % count);
                  };
                  const box own{{next(problem.m, rows), next(problem.batch[0], 1), next(problem.batch[1], 1),
                                 next(problem.batch[2], 1)}};
                  const interval own_columns = next(problem.n, columns);
                  sums_view<S> view{sums.in(scratch), {{own[0].begin, 0, 0, 0}}, {{pitch, 0, 0, 0}}, 1};
                  if (in_place) {
                    view = sums_view<S>::over(epilogue.operands[0]);
                    view.data = view.start_of(own) + own_columns.begin;
                  }
                  task.run(scratch, a, b, own, own_columns, view, epilogue);
                }
              });
}

}  // namespace host::gemm

/// The epilogue's outputs overlap neither operand.
template <class T, class Fused>
void run_matmul(const char* /*op*/, const cpu& device, const matmul_problem& problem, const Fused& fused) {
  namespace gemm = host::gemm;
  using sum = compute_t<T>;
  const auto run = problem.m <= short_matmul_side ? &gemm::run_blocks<sum, gemm::gemv_task>
                                                  : &gemm::run_blocks<sum, gemm::blocked_task>;
  run(device, problem, &gemm::convert<sum, T>, gemm::erased_epilogue(fused));
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
