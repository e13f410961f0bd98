// Compaction, with the math that conditions are written in.
#pragma once

#include "tenweld/math.hpp"
#include "tenweld/ops/compact/mask.hpp"
#include "tenweld/ops/compact/where.hpp"
