// Devices, tensors and views: making, slicing, assigning and copying them.
#pragma once

#include "tenweld/memory/accessor.hpp"
#include "tenweld/memory/tensor.hpp"
#include "tenweld/memory/view.hpp"
#include "tenweld/ops/assign.hpp"
#include "tenweld/ops/concat.hpp"
#include "tenweld/ops/create.hpp"
#include "tenweld/ops/devices.hpp"
#include "tenweld/ops/mirrored.hpp"
#include "tenweld/ops/transfer.hpp"
#include "tenweld/ops/views.hpp"
