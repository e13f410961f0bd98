// Transposed convolution, its gradients, and the ordinary convolution.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/conv/conv.hpp"
