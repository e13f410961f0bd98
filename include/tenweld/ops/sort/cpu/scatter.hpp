// Scatters on the CPU. Each element of the destination belongs to one task, which takes its values in index order.
#pragma once

#include <cstdint>

#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/backend/cpu/tuning.hpp"
#include "tenweld/ops/sort/plan/scatter.hpp"
#include "tenweld/ops/sort/scatter_steps.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// The usual case, one contiguous row of indices, needs no strides.
template <index_element Index>
void find_contiguous_places(const cpu& device, const find_place<Index>& find, std::int64_t count, place_t* places) {
  parallel_for(device, count, cpu_tuning::picoseconds_per_scattered_value, 1,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t j = begin; j < end; ++j) places[j] = find.place_of(find.indices.data[j]);
               });
}

/// The part of the destination that a task owns. Its columns share their indices.
struct scatter_task {
  std::int64_t outer;
  std::int64_t first_column;
  std::int64_t columns;
  std::int64_t first_place;
  std::int64_t places;
};

template <class T, class Combine>
void combine_contiguous(T* targets, const T* values, std::int64_t count, const Combine& combine) {
  constexpr int chunk = 32 / sizeof(T);  // of a fixed size and read before it is written, so that it vectorises
  std::int64_t i = 0;
  for (; i + chunk <= count; i += chunk) {
    T results[chunk];
    for (int k = 0; k < chunk; ++k) results[k] = combine(targets[i + k], values[i + k]);
    for (int k = 0; k < chunk; ++k) targets[i + k] = results[k];
  }
  for (; i < count; ++i) targets[i] = combine(targets[i], values[i]);
}

/// Calls `visit(j, places[j])`, by rising `j`, for the places that the task owns.
template <class Visit>
void for_each_owned(const scatter_task& task, const place_t* places, const scatter_shape& shape, const Visit& visit) {
  const std::int64_t length = shape.length;
  if (task.places == shape.extent) {
    for (std::int64_t j = 0; j < length; ++j) visit(j, places[j]);
    return;
  }
  constexpr std::int64_t batch = 256;  // listed first, since a branch on each would be mispredicted
  for (std::int64_t first = 0; first < length; first += batch) {
    std::int64_t owned[batch];
    int count = 0;
    for (std::int64_t j = first; j < lesser(first + batch, length); ++j) {
      owned[count] = j;
      count += static_cast<place_t>(places[j] - task.first_place) < task.places ? 1 : 0;
    }
    for (int k = 0; k < count; ++k) visit(owned[k], places[owned[k]]);
  }
}

template <class T, class Combine>
void run_scatter_task(const scattering<T>& job, const scatter_task& task, const Combine& combine) {
  const folded<T>& to = job.destination;
  const folded<const T>& from = job.values;
  T* const targets = to.data + to.outer.offset(task.outer);
  const T* const values = from.data + from.outer.offset(task.outer);
  const auto for_each_row = [&](std::int64_t target_shift, std::int64_t value_shift, const auto& combine_rows) {
    for_each_owned(task, job.places + job.shape.row_start(task.outer, task.first_column), job.shape,
                   [&](std::int64_t j, place_t place) {
                     combine_rows(targets + target_shift + to.along.offset(place),
                                  values + value_shift + from.along.offset(j));
                   });
  };
  const std::int64_t first = task.first_column;
  if (task.columns == 1) {
    for_each_row(to.inner.offset(first), from.inner.offset(first),
                 [&](T* target, const T* value) { *target = combine(*target, *value); });
  } else if (to.inner.is_contiguous() && from.inner.is_contiguous()) {
    for_each_row(first, first,
                 [&](T* row, const T* source) { combine_contiguous(row, source, task.columns, combine); });
  } else {
    for_each_row(0, 0, [&](T* row, const T* source) {
      for (std::int64_t i = first; i < first + task.columns; ++i) {
        T& target = row[to.inner.offset(i)];
        target = combine(target, source[from.inner.offset(i)]);
      }
    });
  }
}

/// Replaces each target with `combine(target, value)`. No place is bad: finding one has thrown.
template <class T, class Combine>
void scatter_in_order(const cpu& device, const scattering<T>& job, const Combine& combine) {
  const scatter_shape& shape = job.shape;
  const std::int64_t width = shape.shares_indices ? lesser(shape.inner, cpu_tuning::scattered_columns) : 1;
  const std::int64_t strips = divide_up(shape.inner, width);
  const std::int64_t strip_cost = shape.length * width * cpu_tuning::picoseconds_per_scattered_value;
  // With too few strips for the threads, each is cut into bands of places. Every band reads all the indices.
  const int threads =
      threads_for(device, shape.outer * shape.length * shape.inner, cpu_tuning::picoseconds_per_scattered_value);
  const std::int64_t band = divide_up(shape.extent, divide_up<std::int64_t>(threads, shape.outer * strips));
  const std::int64_t bands = divide_up(shape.extent, band);

  parallel_for(device, shape.outer * strips * bands, strip_cost / bands, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t column = index / bands % strips * width;
      const std::int64_t place = index % bands * band;
      run_scatter_task(job,
                       {index / bands / strips, column, lesser(width, shape.inner - column), place,
                        lesser(band, shape.extent - place)},
                       combine);
    }
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
