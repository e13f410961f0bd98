#pragma once

#include <cstdio>
#include <exception>

#include "tenweld/tensor.hpp"

namespace examples {

/// Calls `action(gpu)`, or says why there is none. A generic `action` is compiled only by nvcc.
template <class Action>
void with_a_gpu([[maybe_unused]] const Action& action) {
#if TENWELD_HAS_CUDA
  if (tenweld::gpu_count() > 0) return action(tenweld::gpu{});
  std::puts("gpu: none found");
#else
  std::puts("gpu: built without CUDA");
#endif
}

/// Calls `is_right(device, name)` for the cpu and for a gpu if there is one, and returns an exit code.
template <class IsRight>
int run_on_each_device(const char* program, const IsRight& is_right) try {
  bool all_right = is_right(tenweld::cpu{}, "cpu");
  with_a_gpu([&](const auto& gpu) { all_right = is_right(gpu, "gpu") && all_right; });
  return all_right ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s: %s\n", program, failure.what());
  return 1;
}

}  // namespace examples
