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

  TENWELD_GENERIC sorted_places(const place_t* row, const std::int64_t* its_order, std::int64_t count)
      : places(row), order(its_order), length(count) {}

  template <element T>
  TENWELD_GENERIC sorted_places(const scattering<T>& job, const std::int64_t* orders, std::int64_t o, std::int64_t i)
      : places(job.places + job.shape.row_start(o, i)),
        order(orders + job.shape.row_start(o, i)),
        length(job.shape.length) {}

  TENWELD_GENERIC place_t operator[](std::int64_t rank) const { return places[order[rank]]; }

  [[nodiscard]] TENWELD_GENERIC bool holds(std::int64_t rank, place_t place) const {
    return rank >= 0 && rank < length && (*this)[rank] == place;
  }

  /// The first rank in [low, high] from which no place is below `place`.
  [[nodiscard]] TENWELD_GENERIC std::int64_t first_from(std::int64_t place, std::int64_t low, std::int64_t high) const {
    while (low < high) {
      const std::int64_t middle = (low + high) / 2;
      if ((*this)[middle] < place) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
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

/// A run is long if it has two neighbouring multiples of this among its ranks.
inline constexpr std::int64_t long_run = 512;

TENWELD_GENERIC bool is_long_run(std::int64_t begin, std::int64_t end) {
  return (begin + long_run - 1) / long_run * long_run + long_run < end;
}

/// The first rank of each place from 0 to the extent, for each row of places.
struct find_run {
  const place_t* places;
  const std::int64_t* orders;
  std::int64_t length;

  TENWELD_HOST_DEVICE place_t operator()(std::int64_t row, std::int64_t place) const {
    const sorted_places sorted(places + row * length, orders + row * length, length);
    return static_cast<place_t>(sorted.first_from(place, 0, length));
  }
};

/// One step adds all of a run, in the order of the indices, and rounds a 16-bit float once. With `starts`, which
/// `find_run` gave, there is a step for each place. Otherwise there is one for each rank, and the run's first adds it.
template <element T>
struct add_run {
  scattering<T> job;
  const std::int64_t* orders;
  const place_t* starts;
  bool leaves_long_runs;

  TENWELD_HOST_DEVICE void operator()(std::int64_t o, std::int64_t step, std::int64_t i) const {
    const sorted_places sorted(job, orders, o, i);
    if (starts != nullptr) {
      const place_t* const own = starts + job.shape.row_of(o, i) * (job.shape.extent + 1) + step;
      if (own[0] != own[1]) add(sorted, o, step, i, own[0], own[1]);
    } else if (const place_t place = sorted[step]; place != job.shape.extent && !sorted.holds(step - 1, place)) {
      add(sorted, o, place, i, step, sorted.last_of_run(step) + 1);
    }
  }

  TENWELD_GENERIC void add(const sorted_places& sorted, std::int64_t o, std::int64_t place, std::int64_t i,
                           std::int64_t rank, std::int64_t end) const {
    if (leaves_long_runs && is_long_run(rank, end)) return;
    const T* line = &job.values(o, 0, i);
    T& target = job.destination(o, place, i);
    auto total = static_cast<compute_t<T>>(target);
    // The loads of a batch need not wait for each other.
    constexpr int batch = 4;
    for (; rank < end; rank += batch) {
      T values[batch];
      for (int j = 0; j < batch; ++j)
        values[j] = line[job.values.along.offset(sorted.order[lesser(rank + j, end - 1)])];
      for (int j = 0; j < batch; ++j) {
        if (rank + j < end) total = wrapping_sum(total, static_cast<compute_t<T>>(values[j]));
      }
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
