// Elementwise assignment on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "tenweld/backend/cpu/buffered_loop.hpp"
#include "tenweld/backend/cpu/line_kernel.hpp"
#include "tenweld/backend/cpu/rows.hpp"
#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/base/device.hpp"
#include "tenweld/layout/loop.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

/// Never inlined, so that this buffered loop has left the stack when the next comes.
[[gnu::noinline]] inline std::int64_t tile_capacity(const loop& nest, const compiled_program& kernel) {
  return buffered_loop(nest, kernel, true).capacity();
}

inline void run_tiles(const cpu& device, const loop& nest, const compiled_program& kernel) {
  const std::int64_t capacity = tile_capacity(nest, kernel);
  constexpr std::int64_t padding = cpu_tuning::tile_row_padding;
  const std::int64_t rows = lesser(lesser(nest.extents[1], cpu_tuning::tile_rows), capacity / (64 + padding));
  const std::int64_t columns =
      lesser(lesser((capacity / rows - padding) / 64 * 64, cpu_tuning::tile_columns), nest.extents[0]);
  loop tiles = nest;
  tiles.extents[0] = divide_up(nest.extents[0], columns);
  tiles.extents[1] = divide_up(nest.extents[1], rows);
  parallel_for(device, tiles.size(), 2 * rows * columns * kernel.picoseconds, 1,
               [&](std::int64_t begin, std::int64_t end) {
                 buffered_loop feed(nest, kernel, true);
                 for (std::int64_t tile = begin; tile < end; ++tile) {
                   position at(tiles, tile);
                   at.index[0] *= columns;
                   at.index[1] *= rows;
                   feed.run_block(at, lesser(rows, nest.extents[1] - at.index[1]),
                                  lesser(columns, nest.extents[0] - at.index[0]));
                 }
               });
}

inline void run_loop(const cpu& device, loop& nest, const compiled_program& kernel) {
  if (nest.extents[0] >= cpu_tuning::long_row && pair_transposed_axis(nest, 2)) return run_tiles(device, nest, kernel);
  // A copy into an output with gaps needs no buffer between the two.
  const bool spreads =
      kernel.is_copy && nest.operands[0].strides[0] != kernel.sizes[0] && is_dense(nest.operands[1], nest);
  parallel_for(device, nest.size(), kernel.picoseconds, 1024, [&](std::int64_t begin, std::int64_t end) {
    if (!spreads) return buffered_loop(nest, kernel).run_steps(begin, end);
    copy_steps(kernel.copiers[0], nest.operands[0], nest, begin, end - begin,
               nest.operands[1].data + begin * kernel.sizes[1], direction::outward);
  });
}

[[gnu::noinline]] inline void share_line(const cpu& device, const plane* planes, std::int64_t size, bool reads_output,
                                         const erased_program& program) {
  const compiled_program kernel = compile(program);
  parallel_for(device, size, kernel.picoseconds, 1024, [&](std::int64_t begin, std::int64_t end) {
    plane own[max_operands];
    far_memory hints(!reads_output && streaming_pays(size, kernel.sizes[0]));
    if (kernel.is_copy && !reads_output && !hints.may_stream && planes[1].column_stride != 0) {
      std::memcpy(planes[0].at(0, begin), planes[1].at(0, begin),
                  static_cast<std::size_t>((end - begin) * kernel.sizes[0]));
      return;
    }
    for (int k = 0; k < kernel.operand_count; ++k) {
      own[k] = planes[k].from(0, begin);
      hints.ahead[k] = own[k].column_stride != 0 ? cpu_tuning::prefetch_bytes : 0;
    }
    run_rows(kernel, own, 1, end - begin, !reads_output, fits_cache(size, kernel) ? nullptr : &hints);
  });
}

}  // namespace host

/// Borrows a program for the functions below, which are then compiled once for all programs.
template <class Program>
host::erased_program erase(const cpu& /*device*/, const Program& code) {
  return {&host::facts_of<Program>, &code};
}

/// Runs the program at every step of a merged loop that is not empty, in any order. Allocates nothing.
template <class Program>
void run_elementwise(const char* /*op*/, const cpu& device, loop& nest, const Program& program) {
  host::run_loop(device, nest, host::compile(program));
}

/// Runs the program on a `dense_line`, which needs no buffered loop.
[[gnu::always_inline]] inline void run_line(const char* /*op*/, const cpu& device, const plane* planes,
                                            std::int64_t size, bool reads_output, const host::erased_program& program) {
  const int bytes = simd::vector_bytes();
  if (size <= cpu_tuning::short_line && device.threads >= 0 &&
      host::takes_whole(size, bytes >> program.facts->widest_shift, !reads_output)) {
    program.facts->entries.at(bytes)(program.code, planes, 1, size, nullptr);
  } else {
    host::share_line(device, planes, size, reads_output, program);
  }
}

/// Copies the loop's input, which is dense, to its output. It compiles far less code than a program would.
template <class T>
void copy_from_dense(const char* /*op*/, const cpu& device, loop& nest) {
  constexpr std::int64_t size = sizeof(T);
  parallel_for(device, nest.size(), 2 * size * cpu_tuning::picoseconds_per_byte, 1024,
               [&](std::int64_t begin, std::int64_t end) {
                 host::copy_steps(host::copier_of<T>, nest.operands[0], nest, begin, end - begin,
                                  nest.operands[1].data + begin * size, host::direction::outward);
               });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
