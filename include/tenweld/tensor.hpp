// Devices, tensors and views: making, slicing, assigning and copying them.
#pragma once

#include "tenweld/ops/elementwise/assign.hpp"
#include "tenweld/ops/elementwise/concat.hpp"
#include "tenweld/ops/elementwise/create.hpp"
#include "tenweld/ops/elementwise/devices.hpp"
#include "tenweld/ops/elementwise/mirrored.hpp"
#include "tenweld/ops/elementwise/transfer.hpp"
#include "tenweld/ops/elementwise/views.hpp"
#include "tenweld/tensor/accessor.hpp"
#include "tenweld/tensor/tensor.hpp"
#include "tenweld/tensor/view.hpp"
