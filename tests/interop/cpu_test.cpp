// Interop without nvcc. Cases whose library is not installed are left out.
#if __has_include(<cuda_fp16.h>)
#include "tenweld/interop/half.hpp"  // first, to show that it stands alone
#endif

#include "interop/cases/iterator.hpp"
#include "interop/cases/print.hpp"
#include "interop/cases/span.hpp"

#if __has_include(<dlpack/dlpack.h>)
#include "interop/cases/dlpack.hpp"
#endif
#if __has_include(<cuda/std/mdspan>)
#include "interop/cases/mdspan.hpp"
#endif
#if __has_include(<cuda_fp16.h>)
#include "interop/cases/half.hpp"
#endif
#if defined(TENWELD_TEST_LIBZIP)
#include "interop/cases/npz.hpp"
#endif
#if __has_include(<nlohmann/json.hpp>)
#include "interop/cases/safetensors.hpp"
#endif
