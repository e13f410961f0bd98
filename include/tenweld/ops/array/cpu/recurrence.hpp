// A recurrence on the CPU. A thread takes some elements through all steps, while they stay in L1.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/ops/array/recurrence.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <class Program, int Outputs, int Operands>
void run_recurrence(const char* /*op*/, const cpu& device, const loop& nest, const recurrence<Outputs, Operands>& steps,
                    const Program& code) {
  const host::compiled_program kernel = host::compile(code);
  parallel_for(
      device, nest.size(), steps.count * kernel.picoseconds, host::pack_bytes,
      [&](std::int64_t begin, std::int64_t end) {
        operand table[Operands];
        loop own = nest;
        own.operands = table;
        for (; begin < end; begin += cpu_tuning::recurrence_block) {
          for (int k = 0; k < Operands; ++k) table[k] = nest.operands[k];
          for (std::int64_t step = 0; step < steps.count; ++step) {
            for (int k = Operands; k-- > 0;) {
              if (const int last = steps.carries[k]; last >= 0) {
                table[k].data = step == 0 ? steps.initial[last] : table[last].data;
              } else {
                table[k].data = nest.operands[k].data + step * steps.advance[k];
              }
            }
            host::buffered_loop(own, kernel).run_steps(begin, lesser(begin + cpu_tuning::recurrence_block, end));
          }
        }
      });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
