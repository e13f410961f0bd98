// Fused elementwise math, with tensors and views.
#pragma once

#include "tenweld/ops/elementwise/math.hpp"
#include "tenweld/tensor.hpp"
