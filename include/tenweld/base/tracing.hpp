// Tells a profiler where ops begin and end.
#pragma once

#include <atomic>

#include "tenweld/base/config.hpp"

namespace tenweld::inline v1::detail {

struct tracer {
  void (*begin)(const char* op);
  void (*end)();
};

/// Null unless the program has asked for tracing.
inline std::atomic<const tracer*> active_tracer = nullptr;

class traced_op {
 public:
  explicit traced_op(const char* op) : tracer_(active_tracer.load(std::memory_order_acquire)) {
    if (tracer_ != nullptr) tracer_->begin(op);
  }
  traced_op(const traced_op&) = delete;
  traced_op& operator=(const traced_op&) = delete;
  ~traced_op() {
    if (tracer_ != nullptr) tracer_->end();
  }

 private:
  const tracer* tracer_;
};

}  // namespace tenweld::inline v1::detail
