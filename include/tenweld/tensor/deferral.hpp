// When a reduction may be put off: only inside `map_fn(pure, ...)`, which then runs those of all its rows at once.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

/// Allows or forbids it on this thread, for a scope.
class deferral {
 public:
  explicit deferral(bool allowed) : outer_(std::exchange(began, allowed ? ++clock : 0)) {}
  deferral(const deferral&) = delete;
  deferral& operator=(const deferral&) = delete;
  ~deferral() { began = outer_; }

  static std::uint64_t now() { return clock.load(std::memory_order_relaxed); }

  /// Whether elements that were made at this time may be read late. A pure functor may still write those that it made.
  static bool covers(std::uint64_t made) { return made < began; }

 private:
  static inline std::atomic<std::uint64_t> clock = 0;
  static inline thread_local std::uint64_t began = 0;
  std::uint64_t outer_;
};

}  // namespace tenweld::inline v1::detail
