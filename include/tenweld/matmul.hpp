// Matrix products.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/matmul/matmul.hpp"
