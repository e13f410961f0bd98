// A thread's floating-point mode: its rounding, whether it flushes denormals, and what traps.
#pragma once

#include <cstdint>

#if !defined(__x86_64__) && !defined(__aarch64__)
#include <cfenv>
#endif

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

/// The registers are read directly where that is possible, since fegetenv and fesetenv would double a job's latency.
class float_mode {
 public:
  static float_mode of_this_thread() {
    float_mode mode;
#if defined(__x86_64__)
    constexpr std::uint32_t raised_flags = 0x3f;
    asm volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(mode.sse_), "=m"(mode.x87_));
    mode.sse_ &= ~raised_flags;
#elif defined(__aarch64__)
    asm volatile("mrs %0, fpcr" : "=r"(mode.control_));
#else
    std::fegetenv(&mode.environment_);
#endif
    return mode;
  }

  /// Gives it to this thread.
  void adopt() const {
    [[maybe_unused]] const float_mode own = of_this_thread();
#if defined(__x86_64__)
    if (own.sse_ != sse_) asm volatile("ldmxcsr %0" : : "m"(sse_) : "memory");
    if (own.x87_ != x87_) asm volatile("fnclex\n\tfldcw %0" : : "m"(x87_) : "memory");
#elif defined(__aarch64__)
    if (own.control_ != control_) asm volatile("msr fpcr, %0" : : "r"(control_) : "memory");
#else
    std::fesetenv(&environment_);
#endif
  }

 private:
#if defined(__x86_64__)
  std::uint32_t sse_ = 0;
  std::uint16_t x87_ = 0;  // long double and fegetround go by this
#elif defined(__aarch64__)
  std::uint64_t control_ = 0;
#else
  std::fenv_t environment_{};
#endif
};

}  // namespace tenweld::inline v1::detail
