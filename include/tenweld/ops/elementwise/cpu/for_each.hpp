// Calls a functor with every index of a shape, on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tenweld/backend/cpu/thread_pool.hpp"
#include "tenweld/base/device.hpp"
#include "tenweld/base/tuple.hpp"
#include "tenweld/layout/shape.hpp"
#include "tenweld/layout/shapes.hpp"

namespace tenweld::inline v1::inline TENWELD_CONFIG::impl {

/// Stores `f(i, j, ...)` row-major at `results`, or only calls it if T is void. The shape is not empty.
template <class T, class F, int... Axes>
void run_indexed(const char* /*op*/, const cpu& device, const shape_t<sizeof...(Axes)>& shape, T* results, const F& f,
                 indices<Axes...> /*all*/) {
  constexpr std::int64_t guessed_picoseconds = 2000;
  parallel_for(device, element_count(shape), guessed_picoseconds, 1, [&](std::int64_t begin, std::int64_t end) {
    shape_t<sizeof...(Axes)> index{};
    std::int64_t rest = begin;
    for (std::size_t axis = index.size(); axis-- > 0; rest /= shape[axis]) index[axis] = rest % shape[axis];
    for (std::int64_t step = begin; step < end; ++step) {
      if constexpr (std::is_void_v<T>) {
        f(std::int64_t{index[Axes]}...);
      } else {
        results[step] = static_cast<T>(f(std::int64_t{index[Axes]}...));
      }
      for (std::size_t axis = index.size(); axis-- > 0; index[axis] = 0) {
        if (++index[axis] != shape[axis]) break;
      }
    }
  });
}

}  // namespace tenweld::inline v1::inline TENWELD_CONFIG::impl
