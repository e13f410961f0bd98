// Ops along axes: reductions, running sums, sorting, and reading and writing at indices.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/elementwise/gather.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/ops/sort/nms.hpp"
#include "tenweld/ops/sort/scatter.hpp"
#include "tenweld/ops/sort/sort.hpp"
