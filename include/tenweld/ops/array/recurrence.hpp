// A loop whose step is elementwise in its accumulators, as the back ends see it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::detail {

/// Goes with a merged loop over the elements of one step, whose outputs are the new accumulators and are dense.
template <int Outputs, int Operands>
struct recurrence {
  std::int64_t count;  ///< of steps
  /// In bytes, from one step to the next. That of the outputs is 0 where only the last step's are wanted.
  std::int64_t advance[Operands];
  /// For each operand, the output whose last value it is, or -1.
  int carries[Operands];
  std::byte* initial[Outputs];  ///< dense; they may be the outputs
};

}  // namespace tenweld::inline v1::detail
