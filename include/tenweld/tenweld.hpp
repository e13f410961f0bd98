// All of tenweld but tenweld/interop/.
#pragma once

#include "tenweld/axes.hpp"
#include "tenweld/conv.hpp"
#include "tenweld/math.hpp"
#include "tenweld/matmul.hpp"
#include "tenweld/nn.hpp"
#include "tenweld/npy.hpp"
#include "tenweld/tensor.hpp"
#include "tenweld/tensor_array.hpp"
#include "tenweld/where.hpp"
