// The numbers that trade speed in the layers.
#pragma once

#include <cstdint>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail::layer_tuning {

// On a cpu.
inline constexpr std::int64_t segment = 512;             ///< elements of a row that share a table of positions
inline constexpr std::int64_t copied_segment = 1 << 16;  ///< of one that needs no table
inline constexpr std::int64_t pooled_bytes = 8 << 10;    ///< of rows that are pooled down, before any is pooled along
inline constexpr std::int64_t least_window_step = 32;    ///< bytes between windows that are folded one by one
inline constexpr std::int64_t picoseconds_per_tap = 100;

// On a gpu.
inline constexpr std::int64_t sector_bytes = 32;  ///< parts that are stacked in shorter runs are interleaved at once
inline constexpr int planes_per_thread = 4;
inline constexpr std::int64_t least_warp_window = 32;  ///< a window this wide gets a warp

}  // namespace tenweld::inline v1::detail::layer_tuning
