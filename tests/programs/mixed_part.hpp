// mixed_part.cpp is compiled several times, each with other flags and its own name for this function.
#pragma once

#include "tenweld/tensor.hpp"

struct part_result {
  tenweld::tensor<float, 1> values;
  const char* configuration;  ///< the namespace of the code that computed them
};

/// `exp(x) * y`, on a gpu where the part can reach one. Throws shape_error unless the two broadcast.
using part = part_result(const tenweld::tensor<float, 1>& x, const tenweld::tensor<float, 1>& y);

[[gnu::visibility("default")]] part plain_part;
[[gnu::visibility("default")]] part flagged_part;
[[gnu::visibility("default")]] part cuda_part;
