// What every sample in the manual may take for granted.
#pragma once

#undef NDEBUG
#include <algorithm>
#include <cassert>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <vector>

#include "tenweld/tenweld.hpp"

namespace tw = tenweld;

#if TENWELD_HAS_CUDA
inline constexpr tw::gpu device;
#else
inline constexpr tw::cpu device;
#endif

inline constexpr int skipped = 77;

inline bool has_device() { return TENWELD_HAS_CUDA == 0 || tw::gpu_count() > 0; }
