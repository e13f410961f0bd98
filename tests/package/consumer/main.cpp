// Fills a user's own buffer, and exits with 0 if that worked.
#if defined(WITH_SINGLE_HEADER)
#include "tenweld_interop/iterator.hpp"
#include "tenweld_interop/print.hpp"
#include "tenweld_interop/span.hpp"
#else
#include <tenweld/interop/span.hpp>
#endif

#include <vector>

namespace tw = tenweld;

int main() {
  std::vector<int> values(2);
  tw::wrap(values) = 7;
#if TENWELD_HAS_CUDA
  if (tw::gpu_count() > 0 && tw::to_vector(tw::full<int>({2}, 7, tw::gpu{})) != values) return 1;
#endif
  return values == std::vector{7, 7} ? 0 : 1;
}
