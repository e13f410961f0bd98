// Interop on the GPU.
#include "tenweld/interop/thrust.hpp"  // first, to show that it stands alone
//
#include "interop/cases/device_memory.hpp"
#include "interop/cases/thrust.hpp"

#if __has_include(<dlpack/dlpack.h>)
#include "interop/cases/device_dlpack.hpp"
#endif
