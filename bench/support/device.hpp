// The device being measured. Generic files are built for the gpu by nvcc, and for the cpu otherwise.
#pragma once

#include "tenweld/tensor.hpp"

#if TENWELD_HAS_CUDA
#include "gpu/device.hpp"
#else
#include "cpu/device.hpp"
#endif
