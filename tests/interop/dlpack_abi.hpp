// dlpack.h, included after our header on purpose, and the versioned struct where it is too old to have one.
#pragma once

#include "tenweld/interop/dlpack.hpp"
//
#include <dlpack/dlpack.h>

#include <cstdint>

#if !defined(DLPACK_MAJOR_VERSION)
struct DLManagedTensorVersioned {  // NOLINT(readability-identifier-naming)
  struct {
    std::uint32_t major;
    std::uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
  DLTensor dl_tensor;
};
#endif
