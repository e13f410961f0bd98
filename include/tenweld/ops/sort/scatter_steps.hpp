// What a scatter does at one index of its values, for either device. The steps may run in any order, and all at once.
#pragma once

#include <cstdint>

#include "tenweld/base/atomic.hpp"
#include "tenweld/expr/index_check.hpp"
#include "tenweld/ops/sort/plan/scatter.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

template <index_element Index>
struct find_place {
  folded<const Index> indices;
  index_check check;

  TENWELD_HOST_DEVICE place_t operator()(std::int64_t o, std::int64_t i, std::int64_t j) const {
    return place_of(indices(o, j, i));
  }

  [[nodiscard]] TENWELD_GENERIC place_t place_of(Index index) const {
    const std::int64_t place = check.resolve(index);
    return static_cast<place_t>(place < 0 ? check.extent : place);
  }
};

template <element T>
struct add_atomically {
  scattering<T> job;

  TENWELD_HOST_DEVICE void operator()(std::int64_t o, std::int64_t j, std::int64_t i) const {
    const place_t place = job.places[job.shape.row_start(o, i) + j];
    if (place != job.shape.extent) atomic_add(&job.destination(o, place, i), job.values(o, j, i));
  }
};

/// A row of places in stable, rising order. The values that go to one place form a run.
struct sorted_places {
  const place_t* places;
  const std::int64_t* order;
  std::int64_t length;

  template <element T>
  TENWELD_GENERIC sorted_places(const scattering<T>& job, const std::int64_t* orders, std::int64_t o, std::int64_t i)
      : places(job.places + job.shape.row_start(o, i)),
        order(orders + job.shape.row_start(o, i)),
        length(job.shape.length) {}

  TENWELD_GENERIC place_t operator[](std::int64_t rank) const { return places[order[rank]]; }

  [[nodiscard]] TENWELD_GENERIC bool holds(std::int64_t rank, place_t place) const {
    return rank >= 0 && rank < length && (*this)[rank] == place;
  }

  /// The last rank of the run that has `rank`, in a logarithm of the run's length.
  [[nodiscard]] TENWELD_GENERIC std::int64_t last_of_run(std::int64_t rank) const {
    const place_t place = (*this)[rank];
    std::int64_t leap = 1;
    for (; holds(rank + leap, place); leap *= 2) rank += leap;
    for (leap /= 2; leap > 0; leap /= 2) rank += holds(rank + leap, place) ? leap : 0;
    return rank;
  }
};

/// The first step of each run adds all of it, in the order of the indices, and rounds a 16-bit float once.
template <element T>
struct add_run {
  scattering<T> job;
  const std::int64_t* orders;

  TENWELD_HOST_DEVICE void operator()(std::int64_t o, std::int64_t rank, std::int64_t i) const {
    const sorted_places sorted(job, orders, o, i);
    const place_t place = sorted[rank];
    if (place == job.shape.extent || sorted.holds(rank - 1, place)) return;
    const T* line = &job.values(o, 0, i);
    T& target = job.destination(o, place, i);
    auto total = static_cast<compute_t<T>>(target);
    // With the end known, the loads need not wait for each other.
    for (const std::int64_t last = sorted.last_of_run(rank); rank <= last; ++rank) {
      total = wrapping_sum(total, static_cast<compute_t<T>>(line[job.values.along.offset(sorted.order[rank])]));
    }
    target = static_cast<T>(total);
  }
};

template <element T>
struct store_last_of_run {
  scattering<T> job;
  const std::int64_t* orders;

  TENWELD_HOST_DEVICE void operator()(std::int64_t o, std::int64_t rank, std::int64_t i) const {
    const sorted_places sorted(job, orders, o, i);
    const place_t place = sorted[rank];
    if (place == job.shape.extent || sorted.holds(rank + 1, place)) return;
    job.destination(o, place, i) = job.values(o, sorted.order[rank], i);
  }
};

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
