// The floating-point functions of packs. Each is within 4 ULP, and a lane's result depends on that lane alone.
#pragma once

#include "tenweld/backend/cpu/math/atan2.hpp"
#include "tenweld/backend/cpu/math/division.hpp"
#include "tenweld/backend/cpu/math/erf.hpp"
#include "tenweld/backend/cpu/math/exp.hpp"
#include "tenweld/backend/cpu/math/log.hpp"
#include "tenweld/backend/cpu/math/pow.hpp"
#include "tenweld/backend/cpu/math/trig.hpp"
