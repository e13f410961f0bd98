#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <map>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "faults/runtime_shim.hpp"
#include "support/skip.hpp"

namespace test::shim {
namespace {

std::atomic<fault*> armed = nullptr;
std::atomic<int> held = 0;
std::atomic<int> trim_count = 0;
std::mutex attributes_lock;
std::set<cudaDeviceAttr> attributes;

// The stand-in's state. It serves one thread.
int current_device = 0;
bool contexts[2] = {};
std::vector<std::span<std::int64_t>> pinned;
machine pretended;
std::map<cudaStream_t, unsigned long long> stream_ids;                // 0 once destroyed
std::map<const std::byte*, std::pair<std::size_t, int>> pool_blocks;  // bytes and GPU
int broken_contracts = 0;

struct queued_copy {
  const std::byte* source;
  std::vector<std::byte> bytes;
};
std::vector<queued_copy> unfinished_uploads;

template <class Handle>
cudaError_t hand_out(Handle* handle, std::size_t bytes) {
  contexts[current_device] = true;
  *handle = static_cast<Handle>(std::calloc(bytes, 1));
  return *handle != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t take_back(void* handle) {
  std::free(handle);
  return cudaSuccess;
}

template <class T>
cudaError_t answer(T* place, T value) {
  *place = value;
  return cudaSuccess;
}

cudaError_t select_device(int ordinal) {
  if (ordinal != 0 && ordinal != 1) return cudaErrorInvalidDevice;
  contexts[current_device = ordinal] = true;
  return cudaSuccess;
}

int context_state(int ordinal, unsigned* /*flags*/, int* active) {
  return answer<int>(active, contexts[ordinal] ? 1 : 0);
}

cudaError_t pin(void** memory, std::size_t bytes) {
  const cudaError_t status = hand_out(memory, bytes);
  pinned.emplace_back(static_cast<std::int64_t*>(*memory), bytes / 8);
  return status;
}

/// Hands a destroyed stream's handle out again, as CUDA does.
cudaError_t make_stream(cudaStream_t* stream) {
  static unsigned long long last_id = 100;
  *stream = nullptr;
  for (const auto& [handle, id] : stream_ids) *stream = id == 0 && pretended.reuses_streams ? handle : *stream;
  if (*stream == nullptr) static_cast<void>(hand_out(stream, 1));
  stream_ids[*stream] = ++last_id;
  return cudaSuccess;
}

cudaError_t on(cudaStream_t stream, cudaError_t status = cudaSuccess) {
  const auto known = stream_ids.find(stream);
  broken_contracts += known != stream_ids.end() && known->second == 0 ? 1 : 0;
  return status;
}

cudaError_t identify(cudaStream_t stream, unsigned long long* id) {
  return on(stream, answer(id, stream_ids.contains(stream) ? stream_ids[stream] : 1));
}

int attribute_of(cudaDeviceAttr attribute) {
  if (attribute == cudaDevAttrMemoryPoolsSupported) return pretended.has_pools ? 1 : 0;
  if (attribute == cudaDevAttrComputeCapabilityMajor) return 9;
  if (attribute == cudaDevAttrComputeCapabilityMinor) return 0;
  return attribute == cudaDevAttrMultiProcessorCount ? 100 : 200 << 10;
}

cudaError_t take_from_pool(void** memory, std::size_t bytes) {
  const cudaError_t status = hand_out(memory, bytes);
  pool_blocks[static_cast<std::byte*>(*memory)] = {bytes, current_device};
  return status;
}

cudaError_t return_to_pool(void* memory) {
  pool_blocks.erase(static_cast<std::byte*>(memory));
  return take_back(memory);
}

/// -1 for memory of no pool.
int gpu_of(const void* address) {
  const auto* place = static_cast<const std::byte*>(address);
  const auto after = pool_blocks.upper_bound(place);
  if (after == pool_blocks.begin()) return -1;
  const auto& [first, block] = *std::prev(after);
  return place < first + block.first ? block.second : -1;
}

cudaError_t copy(void* to, const void* from, std::size_t bytes) {
  if (gpu_of(to) >= 0 && gpu_of(from) >= 0 && gpu_of(to) != gpu_of(from)) return cudaErrorInvalidValue;
  const auto* source = static_cast<const std::byte*>(from);
  if (pretended.is_busy && gpu_of(from) < 0) unfinished_uploads.push_back({source, {source, source + bytes}});
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}

/// No kernel writes the counts that the host awaits, so a wait makes them 0.
cudaError_t finish_work() {
  for (const queued_copy& upload : std::exchange(unfinished_uploads, {})) {
    broken_contracts += std::memcmp(upload.source, upload.bytes.data(), upload.bytes.size()) != 0 ? 1 : 0;
  }
  for (const auto block : pinned) {
    for (std::int64_t& word : block) word = word == -1 ? 0 : word;
  }
  return cudaSuccess;
}

cudaError_t done(const void* /*by memcpy or memset*/) { return cudaSuccess; }

cudaError_t counted(int change, cudaError_t status) {
  if (status == cudaSuccess) held += change;
  return status;
}

void note_attribute(cudaDeviceAttr attribute) {
  const std::lock_guard guard(attributes_lock);
  attributes.insert(attribute);
}

cudaError_t injected(const char* function) {
  fault* const own = armed;
  return own != nullptr ? own->decide(function) : cudaSuccess;
}

}  // namespace

bool is_stand_in() {
  static const char* const runtime = std::getenv("TENWELD_TEST_RUNTIME");  // NOLINT(concurrency-mt-unsafe): read once
  return runtime != nullptr && std::string_view(runtime) == "stand-in";
}

fault::fault(int skipped, cudaError_t code, std::string only, int times)
    : skipped_(skipped), code_(code), only_(std::move(only)), times_(times) {
  armed = this;
}

fault::~fault() { armed = nullptr; }

std::string fault::victim() const { return victim_; }

cudaError_t fault::decide(const char* function) {
  if (times_ == 0 || (!only_.empty() && only_ != function) || skipped_-- > 0) return cudaSuccess;
  --times_;
  victim_ = function;
  return code_;
}

machine& pretend() { return pretended; }
int contracts_broken() { return broken_contracts; }
int resources_held() { return held; }
int trims() { return trim_count; }
std::set<cudaDeviceAttr> attributes_asked() { return attributes; }
bool has_context(int ordinal) { return contexts[ordinal]; }

// CMake reads the names of the wrapped functions from these two macros' uses.
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming)

/// `change` is what a success adds to the resources held, and `stand_in` what the call does without a GPU.
#define WRAP_SURE(function, parameters, arguments, change, stand_in)                  \
  extern "C" cudaError_t __real_##function parameters;                                \
  extern "C" cudaError_t __wrap_##function parameters {                               \
    return counted(change, is_stand_in() ? (stand_in) : __real_##function arguments); \
  }

/// The same for a call that may be made to fail. It then does nothing.
#define WRAP(function, parameters, arguments, change, stand_in)                         \
  extern "C" cudaError_t __real_##function parameters;                                  \
  extern "C" cudaError_t __wrap_##function parameters {                                 \
    if (const cudaError_t code = injected(#function); code != cudaSuccess) return code; \
    return counted(change, is_stand_in() ? (stand_in) : __real_##function arguments);   \
  }

WRAP(cudaGetDevice, (int* ordinal), (ordinal), 0, answer(ordinal, current_device))
WRAP(cudaSetDevice, (int ordinal), (ordinal), 0, select_device(ordinal))
WRAP(cudaDeviceGetAttribute, (int* value, cudaDeviceAttr attribute, int ordinal), (value, attribute, ordinal),
     (note_attribute(attribute), 0), answer(value, attribute_of(attribute)))
WRAP(cudaGetDriverEntryPointByVersion,
     (const char* name, void** entry, unsigned version, unsigned long long flags,
      cudaDriverEntryPointQueryResult* found),
     (name, entry, version, flags, found), 0, answer(entry, reinterpret_cast<void*>(&context_state)))
WRAP(cudaFuncGetAttributes, (cudaFuncAttributes * found, const void* kernel), (found, kernel), 0, cudaSuccess)
WRAP(cudaFuncSetAttribute, (const void* kernel, cudaFuncAttribute attribute, int value), (kernel, attribute, value), 0,
     cudaSuccess)
WRAP(cudaLaunchKernel,
     (const void* kernel, dim3 grid, dim3 block, void** values, std::size_t shared, cudaStream_t stream),
     (kernel, grid, block, values, shared, stream), 0, on(stream))
WRAP(cudaLaunchKernelExC, (const cudaLaunchConfig_t* config, const void* kernel, void** values),
     (config, kernel, values), 0, on(config->stream))
WRAP(cudaMemcpyAsync, (void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream),
     (to, from, bytes, kind, stream), 0, on(stream, copy(to, from, bytes)))
WRAP(cudaMemcpyPeerAsync,
     (void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes, cudaStream_t stream),
     (to, to_gpu, from, from_gpu, bytes, stream), 0,
     gpu_of(to) == to_gpu && gpu_of(from) == from_gpu ? done(std::memcpy(to, from, bytes)) : cudaErrorInvalidValue)
WRAP(cudaOccupancyMaxPotentialClusterSize, (int* blocks, const void* kernel, const cudaLaunchConfig_t* config),
     (blocks, kernel, config), 0, answer(blocks, pretended.largest_cluster))
WRAP(cudaMemsetAsync, (void* to, int value, std::size_t bytes, cudaStream_t stream), (to, value, bytes, stream), 0,
     done(std::memset(to, value, bytes)))

WRAP(cudaHostAlloc, (void** memory, std::size_t bytes, unsigned flags), (memory, bytes, flags), 0, pin(memory, bytes))
WRAP(cudaMemPoolCreate, (cudaMemPool_t * pool, const cudaMemPoolProps* properties), (pool, properties), 1,
     pretended.has_pools ? hand_out(pool, 1) : cudaErrorNotSupported)
WRAP(cudaMemPoolSetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value), (pool, attribute, value), 0,
     cudaSuccess)
WRAP(cudaMemPoolGetAttribute, (cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value), (pool, attribute, value), 0,
     cudaSuccess)
WRAP(cudaMemPoolTrimTo, (cudaMemPool_t pool, std::size_t kept), (pool, kept), (++trim_count, 0), cudaSuccess)
WRAP(cudaMallocFromPoolAsync, (void** memory, std::size_t bytes, cudaMemPool_t pool, cudaStream_t stream),
     (memory, bytes, pool, stream), 1, on(stream, take_from_pool(memory, bytes)))
WRAP(cudaFreeAsync, (void* memory, cudaStream_t stream), (memory, stream), -1, on(stream, return_to_pool(memory)))
WRAP(cudaMalloc, (void** memory, std::size_t bytes), (memory, bytes), 1, hand_out(memory, bytes))

WRAP(cudaStreamCreateWithFlags, (cudaStream_t * stream, unsigned flags), (stream, flags), 0, make_stream(stream))
WRAP(cudaStreamGetId, (cudaStream_t stream, unsigned long long* id), (stream, id), 0, identify(stream, id))
WRAP(cudaStreamSynchronize, (cudaStream_t stream), (stream), 0, on(stream, finish_work()))
WRAP(cudaDeviceSynchronize, (), (), 0, finish_work())
WRAP(cudaStreamGetCaptureInfo,
     (cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id, cudaGraph_t* graph,
      const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges, std::size_t* count),
     (stream, status, id, graph, nodes, edges, count), 0, on(stream, answer(status, cudaStreamCaptureStatusNone)))
WRAP(cudaEventCreateWithFlags, (cudaEvent_t * event, unsigned flags), (event, flags), 1, hand_out(event, 1))
WRAP(cudaEventRecord, (cudaEvent_t event, cudaStream_t stream), (event, stream), 0, on(stream))
WRAP(cudaEventQuery, (cudaEvent_t event), (event), 0, unfinished_uploads.empty() ? cudaSuccess : cudaErrorNotReady)
WRAP(cudaStreamWaitEvent, (cudaStream_t stream, cudaEvent_t event, unsigned flags), (stream, event, flags), 0,
     on(stream))
WRAP(cudaUserObjectCreate, (cudaUserObject_t * object, void* data, cudaHostFn_t drop, unsigned count, unsigned flags),
     (object, data, drop, count, flags), 0, cudaErrorNotSupported)
WRAP(cudaGraphRetainUserObject, (cudaGraph_t graph, cudaUserObject_t object, unsigned count, unsigned flags),
     (graph, object, count, flags), 0, cudaErrorNotSupported)

// Nothing can be done about a failure of these, short of keeping the handle for ever.
WRAP_SURE(cudaEventDestroy, (cudaEvent_t event), (event), -1, take_back(event))
WRAP_SURE(cudaMemPoolDestroy, (cudaMemPool_t pool), (pool), -1, take_back(pool))
WRAP_SURE(cudaStreamDestroy, (cudaStream_t stream), (stream), 0, answer(&stream_ids[stream], 0ULL))
WRAP_SURE(cudaFree, (void* memory), (memory), -1, take_back(memory))
WRAP_SURE(cudaThreadExchangeStreamCaptureMode, (cudaStreamCaptureMode * mode), (mode), 0, cudaSuccess)
WRAP_SURE(cudaGetLastError, (), (), 0, cudaSuccess)

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace test::shim

std::string test::reason_to_skip() {
  int count = 0;
  if (shim::is_stand_in() || (cudaGetDeviceCount(&count) == cudaSuccess && count > 0)) return "";
  return "no GPU";
}
