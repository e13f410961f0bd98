// Shows ops as NVTX ranges in Nsight and other profilers. Needs CUDA's include folder, but not nvcc.
#pragma once

#include <nvtx3/nvToolsExt.h>

#include "tenweld/base/tracing.hpp"

namespace tenweld::inline v1 {
namespace detail {

inline nvtxDomainHandle_t nvtx_domain() {
  static const nvtxDomainHandle_t domain = nvtxDomainCreateA("tenweld");
  return domain;
}

inline void push_nvtx_range(const char* op) {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = op;
  nvtxDomainRangePushEx(nvtx_domain(), &range);
}

inline void pop_nvtx_range() { nvtxDomainRangePop(nvtx_domain()); }

inline constexpr tracer nvtx_tracer{&push_nvtx_range, &pop_nvtx_range};

}  // namespace detail

/// From now on, each op of the program that computes, copies or waits is a range in the domain "tenweld".
inline void show_nvtx_ranges(bool shown = true) { detail::active_tracer = shown ? &detail::nvtx_tracer : nullptr; }

}  // namespace tenweld::inline v1
