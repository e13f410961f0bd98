// Tensor arrays, and loops over the rows of tensors. To reduce inside a loop, include <tenweld/axes.hpp> too.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/fold.hpp"
#include "tenweld/ops/map_fn.hpp"
#include "tenweld/ops/tensor_array.hpp"
