// One small job for each family of gpu ops, behind one signature.
#pragma once

#include <span>
#include <vector>

#include "tenweld/tensor.hpp"

namespace test {

using gpu_vector = tenweld::tensor<float, 1, tenweld::gpu>;

/// Small integers, so that every sum is exact. The ops run on the stream and allocator of `x`.
struct op_inputs {
  gpu_vector x;
  tenweld::tensor<int, 1, tenweld::gpu> indices;
  tenweld::gpu other;  ///< a second stream

  op_inputs(const tenweld::gpu& device, const tenweld::gpu& second);

  /// Overwrites `x` with other values.
  void reseed(int seed);
};

struct op_family {
  const char* name;
  gpu_vector (*run)(const op_inputs&);
  bool waits = false;
  bool calls_cub = false;  ///< which the stand-in runtime cannot serve
};

std::span<const op_family> op_families();

std::vector<float> download(const gpu_vector& x);

}  // namespace test
