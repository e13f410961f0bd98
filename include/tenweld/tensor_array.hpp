// Tensor arrays, and loops over the rows of tensors. To reduce inside a loop, include <tenweld/axes.hpp> too.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/array/fold.hpp"
#include "tenweld/ops/array/map_fn.hpp"
#include "tenweld/ops/array/tensor_array.hpp"
