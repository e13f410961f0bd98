// Calls into the CUDA runtime. Each is judged by its own result, never by the thread's last error, which unrelated code
// may have left behind.
#pragma once

#include "tenweld/base/device.hpp"
#include "tenweld/base/errors.hpp"
#include "tenweld/base/verbose.hpp"
#include "tenweld/layout/shape.hpp"

namespace tenweld::inline v1::detail {

/// Set by any file that nvcc compiles, so that plain C++ files of the same program can count GPUs too.
inline int (*gpu_counter)() = nullptr;

}  // namespace tenweld::inline v1::detail

#if TENWELD_HAS_CUDA

#include <cuda_runtime.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <type_traits>

namespace tenweld::inline v1::detail {

/// Whether the context is lost until the process restarts.
inline bool is_fatal(cudaError_t status) {
  const int code = status;
  return code == 214 || code == 226 || code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719) ||
         code == 721 || code == 810 || code == 911;
}

inline const char* advice_for(cudaError_t status) {
  if (is_fatal(status)) return "; this or an earlier kernel broke the GPU context, so restart the process";
  switch (status) {
    case cudaErrorInsufficientDriver:
      return "; install an NVIDIA driver as new as the toolkit, or check gpu_count() and use cpu{}";
    case cudaErrorNoDevice:
      return "; check CUDA_VISIBLE_DEVICES, or check gpu_count() and use cpu{}";
    case cudaErrorInvalidDevice:
      return "; the ordinal must be below gpu_count()";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return "; compile for this GPU, as with -arch=native";
    case cudaErrorInitializationError:
      return "; a child made by fork after the GPU was used cannot use it, so fork first or exec";
    default:
      return "";
  }
}

/// A failed call also becomes the thread's last error, where it would fail an unrelated call later.
inline cudaError_t handled(cudaError_t status) {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  return status;
}

inline bool succeeded(cudaError_t status) { return handled(status) == cudaSuccess; }

[[noreturn, gnu::cold, gnu::noinline]] inline void fail_call(const char* op, const char* call, cudaError_t status) {
  handled(status);
  const message said(
      op, {call, " failed with ", cudaGetErrorName(status), " (", cudaGetErrorString(status), ")", advice_for(status)});
  raise_error(device_error(said.text(), status, is_fatal(status)));
}

/// Throws device_error unless `status`, the result of `call`, is success.
inline void check(const char* op, const char* call, cudaError_t status) {
  if (status != cudaSuccess) fail_call(op, call, status);
}

inline int count_gpus() {
  int count = 0;
  return succeeded(cudaGetDeviceCount(&count)) ? count : 0;
}

inline const bool gpu_counter_is_set = (gpu_counter = &count_gpus, true);

/// A function of the driver as CUDA 12.0 has it, or null. It is kept in `known`.
inline void* driver_entry(const char* name, std::atomic<void*>& known) {
  void* entry = known;
  if (entry != nullptr) return entry;
#if CUDART_VERSION >= 12050
  if (!succeeded(cudaGetDriverEntryPointByVersion(name, &entry, 12000, cudaEnableDefault))) return nullptr;
#else
  if (!succeeded(cudaGetDriverEntryPoint(name, &entry, cudaEnableDefault))) return nullptr;
#endif
  return known = entry;
}

/// Whether the process has a context on a GPU; true if that cannot be told. Asking creates none.
[[gnu::cold, gnu::noinline]] inline bool has_context(int ordinal) {
  using query = int (*)(int device, unsigned* flags, int* active);
  static std::atomic<void*> known = nullptr;
  void* const entry = driver_entry("cuDevicePrimaryCtxGetState", known);
  unsigned flags = 0;
  int active = 0;
  return entry == nullptr || reinterpret_cast<query>(entry)(ordinal, &flags, &active) != 0 || active != 0;
}

/// Makes a GPU current for a scope. It does not go back to one that was never used, since that would create a context.
class device_scope {
 public:
  /// For destructors: see `status`.
  [[gnu::noinline]] explicit device_scope(const gpu& device) : status_(handled(cudaGetDevice(&previous_))) {
    if (status_ != cudaSuccess || previous_ == device.ordinal) return;
    status_ = handled(cudaSetDevice(device.ordinal));
    goes_back_ = status_ == cudaSuccess && has_context(previous_);
  }
  /// Throws device_error.
  [[gnu::noinline]] device_scope(const char* op, const gpu& device) : device_scope(device) {
    if (status_ == cudaSuccess) return;
    char call[32] = {};
    static_cast<void>(std::snprintf(call, sizeof(call), "selecting gpu %d", device.ordinal));
    fail_call(op, call, status_);
  }
  device_scope(const device_scope&) = delete;
  device_scope& operator=(const device_scope&) = delete;
  ~device_scope() {
    if (goes_back_) handled(cudaSetDevice(previous_));
  }

  [[nodiscard]] cudaError_t status() const { return status_; }

 private:
  int previous_ = 0;
  cudaError_t status_;
  bool goes_back_ = false;
};

/// Calls `ask()`, which never gives 0, until it has answered once for this GPU.
template <class Ask>
int remembered(std::atomic<int> (&known)[64], const gpu& device, const Ask& ask) {
  std::atomic<int> unknown = 0;
  std::atomic<int>& kept = device.ordinal >= 0 && device.ordinal < 64 ? known[device.ordinal] : unknown;
  int value = kept;
  if (value == 0) kept = value = ask();
  return value;
}

template <cudaDeviceAttr Attribute>
int device_attribute(const char* op, const gpu& device) {
  static std::atomic<int> known[64];
  const auto one_more = [&] {
    int value = 0;
    check(op, "cudaDeviceGetAttribute", cudaDeviceGetAttribute(&value, Attribute, device.ordinal));
    return value + 1;
  };
  return remembered(known, device, one_more) - 1;
}

inline int multiprocessor_count(const char* op, const gpu& device) {
  return device_attribute<cudaDevAttrMultiProcessorCount>(op, device);
}

/// For one block, in bytes.
inline int shared_memory_limit(const char* op, const gpu& device) {
  return device_attribute<cudaDevAttrMaxSharedMemoryPerBlockOptin>(op, device);
}

/// Always the device's limit, so that no other thread's launch can lower it.
inline void allow_shared_memory(const char* op, const gpu& device, const void* kernel) {
  check(op, "cudaFuncSetAttribute",
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_memory_limit(op, device)));
}

/// How many blocks of a kernel the GPU can run as one cluster, which is fewer on a small slice of it.
inline int largest_cluster(const char* op, const gpu& device, const void* kernel, int threads, int shared_bytes) {
  constexpr int portable = 8;
  static std::atomic<int> known[64];
  return remembered(known, device, [&] {
    allow_shared_memory(op, device, kernel);
    const cudaLaunchConfig_t config{dim3(portable),
                                    dim3(static_cast<unsigned>(threads)),
                                    static_cast<std::size_t>(shared_bytes),
                                    nullptr,
                                    nullptr,
                                    0};
    int blocks = 0;
    check(op, "cudaOccupancyMaxPotentialClusterSize", cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config));
    return lesser(greater(blocks, 1), portable);
  });
}

struct launch_shape {
  std::int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
  /// Whether it may start before the kernel ahead of it ends. It must be built for sm_90, and call `await_last_kernel`.
  bool starts_early = false;
  int cluster_blocks = 1;  ///< neighbours that run together and can read each other's shared memory; needs sm_90
};

// What a null stream means depends on the file, so the linker must not merge code that reads one.
inline namespace TENWELD_CONFIG_STREAM {

/// The device's stream by a handle that means the same in every file.
inline cudaStream_t stream_of(const gpu& device) {
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
  return device.stream != nullptr ? device.stream : cudaStreamPerThread;
#else
  return device.stream != nullptr ? device.stream : cudaStreamLegacy;
#endif
}

/// `launch` without the types, so that it is compiled once.
[[gnu::noinline]] inline void launch_erased(const char* op, const gpu& device, const void* kernel,
                                            const launch_shape& shape, const void** arguments) {
  const device_scope scope(op, device);
  if (shape.blocks > highest<int>) {
    fail<shape_error>(op, "this needs ", shape.blocks, " blocks, which no gpu can launch; split it over several calls");
  }
  explain(op, "a kernel of ", shape.blocks, " blocks of ", shape.threads, " threads, shared_bytes=", shape.shared_bytes,
          " cluster=", shape.cluster_blocks);
  if (shape.shared_bytes > 48 << 10) allow_shared_memory(op, device, kernel);
  const dim3 grid(static_cast<unsigned>(shape.blocks));
  const dim3 block(static_cast<unsigned>(shape.threads));
  cudaLaunchAttribute attributes[2];
  unsigned count = 0;
  if (CUDART_VERSION >= 13000 && shape.starts_early) {  // older drivers may refuse to capture this
    attributes[count] = {};
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster_blocks > 1) {
    attributes[count] = {};
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster_blocks), 1, 1};
  }
  if (count != 0) {
    const cudaLaunchConfig_t config{grid, block, shape.shared_bytes, stream_of(device), attributes, count};
    return check(op, "launching a kernel", cudaLaunchKernelExC(&config, kernel, const_cast<void**>(arguments)));
  }
  check(op, "launching a kernel",
        cudaLaunchKernel(kernel, grid, block, const_cast<void**>(arguments), shape.shared_bytes, stream_of(device)));
}

/// Queues a kernel on the device's stream. One that asks for over 48 KiB of shared memory has no static shared memory.
template <class... Parameters>
void launch(const char* op, const gpu& device, void (*kernel)(Parameters...), const launch_shape& shape,
            const std::type_identity_t<Parameters>&... arguments) {
  const void* pointers[] = {static_cast<const void*>(&arguments)...};
  launch_erased(op, device, reinterpret_cast<const void*>(kernel), shape, pointers);
}

}  // namespace TENWELD_CONFIG_STREAM
}  // namespace tenweld::inline v1::detail

#endif
