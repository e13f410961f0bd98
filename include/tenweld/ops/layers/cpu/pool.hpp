// Pooling on the CPU. With many channels inner, a register holds channels, and with wide windows that lie apart it
// holds part of one. Otherwise it holds neighbouring columns: the rows of a window are folded into one, that is folded
// at every column, and the stride then picks among those.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/copy_plane.hpp"
#include "tenweld/ops/layers/cpu/segments.hpp"
#include "tenweld/ops/layers/cpu/window_folder.hpp"
#include "tenweld/ops/layers/plan/spatial.hpp"
#include "tenweld/ops/layers/tuning.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {
namespace host {

template <class Pooling, class T>
struct pool_problem {
  spatial_plan<pool_axis> plan;
  const T* source;
  T* out;

  /// The windows of one row of results, but for their width.
  struct rows_of_window {
    const T* first;
    taps all;
    double padded_count;  ///< which can pass 2^63
  };

  /// The `padded_count` where `ceil_mode` cuts nothing off.
  [[nodiscard]] TENWELD_INLINE double whole_rows() const {
    return static_cast<double>(plan.axes[0].size) * static_cast<double>(plan.axes[1].size);
  }

  [[nodiscard]] TENWELD_INLINE rows_of_window rows_at(const row_counter& at) const {
    const auto& [depth, height, width] = plan.axes;
    const window<std::int64_t> d = depth.window_at(at.depth);
    const window<std::int64_t> h = height.window_at(at.height);
    const std::int64_t row = width.source_extent * plan.inner;
    return {source + ((at.outer * depth.source_extent + d.first) * height.source_extent + h.first) * row,
            {{d.count, h.count, 1}, {height.source_extent * row, row, plan.inner}},
            static_cast<double>(d.padded_count) * static_cast<double>(h.padded_count)};
  }

  [[nodiscard]] TENWELD_INLINE T* result_at(std::int64_t row, std::int64_t column) const {
    return out + (row * plan.axes[2].extent + column) * plan.inner;
  }
};

/// A window at a time.
template <class Pooling, class T>
struct pool_by_windows {
  using signature = void(const pool_problem<Pooling, T>&, const row_segment&);

  template <class Isa>
  TENWELD_INLINE static void run(const pool_problem<Pooling, T>& shared, const row_segment& part) {
    using folder = window_folder<Pooling, T, Isa>;
    const pool_problem<Pooling, T> problem = shared;  // which no store can alias
    const std::int64_t inner = problem.plan.inner;
    row_counter at(problem.plan, part.first_row);
    for (std::int64_t row = part.first_row; row < part.end_row; ++row, at.advance()) {
      auto [first, all, padded_count] = problem.rows_at(at);
      for (std::int64_t column = part.first_column; column < part.first_column + part.columns; ++column) {
        const window<std::int64_t> w = problem.plan.axes[2].window_at(column);
        all.counts[2] = w.count;
        const double divisor = padded_count * static_cast<double>(w.padded_count);
        T* const out = problem.result_at(row, column);
        if (inner == 1 && w.count >= folder::lanes) {
          *out = folder::fold_one(first + w.first, all, divisor);
        } else {
          folder::fold_line(out, first + w.first * inner, all, inner, divisor);
        }
      }
    }
  }
};

/// Global pooling with channels first, whose windows are so short that finding each would take as long as folding it.
template <class Pooling, class T>
struct pool_whole_lines {
  using signature = void(const T*, T*, std::int64_t, std::int64_t);

  template <class Isa>
  TENWELD_INLINE static void run(const T* source, T* out, std::int64_t count, std::int64_t length) {
    for (std::int64_t i = 0; i < count; ++i) {
      out[i] = window_folder<Pooling, T, Isa>::fold_one(source + i * length, {{1, 1, length}, {}},
                                                        static_cast<double>(length));
    }
  }
};

/// Takes several rows through each step, so that no load waits for a store that it straddles. It divides as if no
/// window were cut short.
template <class Pooling, class T>
struct pool_by_columns {
  using signature = void(const pool_problem<Pooling, T>&, const row_segment&);
  static constexpr std::int64_t capacity = layer_tuning::pooled_bytes / sizeof(T);
  static constexpr std::int64_t spare = 64;  ///< for a last pack that runs over

  /// How many columns of results one row of the buffer can serve; less than 1 if none.
  static std::int64_t most_columns(const spatial_plan<pool_axis>& plan) {
    const pool_axis& width = plan.axes[2];
    return capacity / plan.inner / width.stride - divide_up(width.size, width.stride);
  }

  template <class Isa>
  TENWELD_INLINE static void run(const pool_problem<Pooling, T>& shared, const row_segment& part) {
    using folder = window_folder<Pooling, T, Isa>;
    const pool_problem<Pooling, T> problem = shared;
    const pool_axis& width = problem.plan.axes[2];
    const std::int64_t inner = problem.plan.inner;
    const std::int64_t start = part.first_column * width.stride - width.padding;
    const std::int64_t span = (part.columns - 1) * width.stride + width.size;
    const auto first = greater<std::int64_t>(start, 0);
    const std::int64_t length = (lesser(start + span, width.source_extent) - first) * inner;
    const std::int64_t pitch = divide_up(span, width.stride) * width.stride * inner;
    const std::int64_t batch = lesser(capacity / pitch, part.end_row - part.first_row);

    alignas(64) T down[capacity + spare];
    alignas(64) T along[capacity + spare];
    std::fill_n(down, batch * pitch + spare, Pooling::template identity<T>());
    row_counter at(problem.plan, part.first_row);
    for (std::int64_t row = part.first_row; row < part.end_row; row += batch) {
      const std::int64_t rows = lesser(batch, part.end_row - row);
      for (std::int64_t i = 0; i < rows; ++i, at.advance()) {
        const auto above = problem.rows_at(at);
        const taps down_rows{{1, above.all.counts[0], above.all.counts[1]},
                             {0, above.all.strides[0], above.all.strides[1]}};
        folder::fold_line(down + i * pitch + (first - start) * inner, above.first + first * inner, down_rows, length,
                          1);
      }
      const std::int64_t starts = (rows - 1) * pitch + (span - width.size + 1) * inner;
      folder::fold_line(along, down, {{1, 1, width.size}, {0, 0, inner}}, greater(starts, folder::lanes),
                        problem.whole_rows() * static_cast<double>(width.size));
      pick_columns(problem, along, pitch, row, rows, part);
    }
  }

 private:
  [[gnu::noinline]] static void pick_columns(const pool_problem<Pooling, T>& problem, T* along, std::int64_t pitch,
                                             std::int64_t row, std::int64_t rows, const row_segment& part) {
    constexpr std::int64_t size = sizeof(T);
    const pool_axis& width = problem.plan.axes[2];
    const std::int64_t inner = problem.plan.inner;
    const plane from{reinterpret_cast<std::byte*>(along), pitch * size, width.stride * inner * size};
    const plane to{reinterpret_cast<std::byte*>(problem.result_at(row, part.first_column)), width.extent * inner * size,
                   inner * size};
    if (width.stride == 1) {
      return copier_of<T>({to.data, to.row_stride, size}, {from.data, from.row_stride, size}, rows,
                          part.columns * inner);
    }
    // Windows that tile their rows make one long row of them.
    const bool joins = part.columns == width.extent && from.row_stride == part.columns * from.column_stride;
    for (std::int64_t channel = 0; channel < inner; ++channel) {
      copier_of<T>({to.data + channel * size, to.row_stride, to.column_stride},
                   {from.data + channel * size, from.row_stride, from.column_stride}, joins ? 1 : rows,
                   (joins ? rows : 1) * part.columns);
    }
  }
};

/// Runs again the averages that `ceil_mode` cuts short.
template <class Problem, class ByWindows>
void redo_cut_windows(const Problem& problem, const row_segment& part, ByWindows* by_windows) {
  const auto is_cut = [](const pool_axis& axis) { return axis.window_at(axis.extent - 1).padded_count != axis.size; };
  const auto& [depth, height, width] = problem.plan.axes;
  if (is_cut(width) && part.first_column + part.columns == width.extent) {
    by_windows(problem, {width.extent - 1, 1, part.first_row, part.end_row});
  }
  if (!is_cut(depth) && !is_cut(height)) return;
  row_counter at(problem.plan, part.first_row);
  for (std::int64_t row = part.first_row; row < part.end_row; ++row, at.advance()) {
    if (problem.rows_at(at).padded_count < problem.whole_rows()) {
      by_windows(problem, {part.first_column, part.columns, row, row + 1});
    }
  }
}

}  // namespace host

/// The result is not empty.
template <class Pooling, class T>
  requires(!short_floating<T>)
void run_pool(const char* /*op*/, const cpu& device, const spatial_plan<pool_axis>& plan, const T* source, T* out) {
  using by_columns = host::pool_by_columns<Pooling, T>;
  constexpr std::int64_t size = sizeof(T);
  const host::pool_problem<Pooling, T> problem{plan, source, out};
  const pool_axis& width = plan.axes[2];
  const std::int64_t rows = plan.outer * plan.axes[0].extent * plan.axes[1].extent;
  std::int64_t picoseconds = plan.inner * layer_tuning::picoseconds_per_tap;
  for (const pool_axis& axis : plan.axes) picoseconds *= lesser(axis.size, axis.source_extent);

  const std::int64_t line = plan.inner == 1 ? lesser(width.size, width.source_extent) : plan.inner;
  if (width.is_one_whole_window() && plan.source_volume() == width.size && problem.whole_rows() == 1 &&
      line * size >= simd::baseline::bytes) {
    auto* const run = simd::dispatch<host::pool_whole_lines<Pooling, T>>(host::vector_bytes_within(line * size));
    return parallel_for(device, rows, picoseconds, 1, [&](std::int64_t begin, std::int64_t end) {
      run(source + begin * line, out + begin, end - begin, line);
    });
  }
  auto* const by_windows = simd::dispatch<host::pool_by_windows<Pooling, T>>(host::vector_bytes_within(line * size));
  const std::int64_t most_columns = by_columns::most_columns(plan);
  if (most_columns < 1 || width.stride * plan.inner * size >= layer_tuning::least_window_step) {
    return host::for_each_segment(device, rows, width.extent, layer_tuning::segment, picoseconds,
                                  [&](const host::row_segment& part) { by_windows(problem, part); });
  }
  auto* const run = simd::dispatch<by_columns>(host::vector_bytes_within(width.source_extent * plan.inner * size));
  host::for_each_segment(device, rows, width.extent, most_columns, picoseconds, [&](const host::row_segment& part) {
    run(problem, part);
    if constexpr (Pooling::divides) host::redo_cut_windows(problem, part, by_windows);
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
