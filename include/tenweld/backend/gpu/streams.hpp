// Ordering streams, and living with those that are being captured into a graph.
#pragma once

#include "tenweld/backend/gpu/runtime.hpp"
#include "tenweld/base/new_shared.hpp"

#if TENWELD_HAS_CUDA

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace tenweld::inline v1::detail {

/// For a scope, lets this thread manage memory although a capture is under way.
class outside_capture {
 public:
  outside_capture() { handled(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  outside_capture(const outside_capture&) = delete;
  outside_capture& operator=(const outside_capture&) = delete;
  ~outside_capture() { handled(cudaThreadExchangeStreamCaptureMode(&mode_)); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// What a stream is being captured into.
struct capture {
  bool under_way = false;       ///< work on the stream would be captured, or would spoil a capture
  cudaGraph_t graph = nullptr;  ///< null unless it would be captured
  std::uint64_t id = 0;         ///< 0 unless it would be captured; no other capture has it
};

[[gnu::noinline]] inline cudaError_t find_capture(cudaStream_t stream, capture& found) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
  const cudaError_t result = handled(cudaStreamGetCaptureInfo(stream, &status, &id, &graph));
  const bool would_spoil = result == cudaErrorStreamCaptureImplicit;
  found = status == cudaStreamCaptureStatusActive ? capture{true, graph, id + 1}
                                                  : capture{would_spoil || status != cudaStreamCaptureStatusNone};
  return would_spoil ? cudaSuccess : result;
}

inline capture capture_of(const char* op, cudaStream_t stream) {
  capture found;
  check(op, "cudaStreamGetCaptureInfo", find_capture(stream, found));
  return found;
}

/// Holds a share of `held` until the graph and its executables are destroyed. Dropping it must call no CUDA function.
inline cudaError_t keep_with_graph(cudaGraph_t graph, std::shared_ptr<const void> held) {
  auto* const share = new std::shared_ptr<const void>(std::move(held));
  const auto drop = [](void* erased) { delete static_cast<std::shared_ptr<const void>*>(erased); };
  cudaUserObject_t object = nullptr;
  cudaError_t status = handled(cudaUserObjectCreate(&object, share, drop, 1, cudaUserObjectNoDestructorSync));
  if (status != cudaSuccess) {
    drop(share);
    return status;
  }
  status = handled(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
  if (status != cudaSuccess) handled(cudaUserObjectRelease(object));
  return status;
}

/// Tells, with no callback and no CUDA call, whether the work or graph that holds a share of it is gone.
class lifeline {
 public:
  [[nodiscard]] std::shared_ptr<const void> share() const { return token_; }
  /// What the holders did is then visible.
  [[nodiscard]] bool has_ended() const {
    const bool is_alone = token_.use_count() == 1;
    std::atomic_thread_fence(std::memory_order_acquire);
    return is_alone;
  }

 private:
  std::shared_ptr<const char> token_ = new_shared<const char>();
};

/// cudaStreamPerThread names another stream on each thread, but the legacy stream follows them all.
inline cudaStream_t from_any_thread(cudaStream_t stream) {
  return stream == cudaStreamPerThread ? cudaStreamLegacy : stream;
}

/// Unlike a thread's id, this is never given to another thread.
inline std::uint64_t thread_serial() {
  static std::atomic<std::uint64_t> last = 0;
  thread_local const std::uint64_t own = ++last;
  return own;
}

/// A destroyed stream's handle is given out again, and its id is not. Asking would spoil a capture of the stream.
inline std::uint64_t id_of(const char* op, cudaStream_t stream) {
  unsigned long long id = 0;
  if (stream == cudaStreamLegacy) return 1;
  const outside_capture allowed;
  check(op, "cudaStreamGetId", cudaStreamGetId(stream, &id));
  return id + 2;
}

/// Waits for every stream of the current GPU, destroyed ones too, as cudaFree does before it unmaps memory.
/// cudaDeviceSynchronize would spoil any capture that is under way.
[[gnu::cold]] inline cudaError_t await_all_streams() {
  const outside_capture allowed;
  void* memory = nullptr;
  const cudaError_t status = handled(cudaMalloc(&memory, 1));
  return status == cudaSuccess ? handled(cudaFree(memory)) : handled(cudaDeviceSynchronize());
}

/// Whether work on one stream may follow that on another: a graph cannot be tied to work outside it.
inline bool may_follow(const capture& later, const capture& earlier) {
  return earlier.graph == nullptr ? !earlier.under_way && !later.under_way
                                  : !later.under_way || later.graph == earlier.graph;
}

/// A new event after the work queued on a stream of the current GPU. The caller destroys it.
inline cudaError_t record_event(cudaStream_t stream, cudaEvent_t& event) {
  cudaError_t status = handled(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  if (status != cudaSuccess) return status;
  status = handled(cudaEventRecord(event, stream));
  if (status != cudaSuccess) handled(cudaEventDestroy(event));
  return status;
}

/// `order_after`, unchecked, for streams that are not null.
[[gnu::noinline]] inline cudaError_t link_streams(const gpu& later, const gpu& earlier) {
  const device_scope recording(earlier);
  cudaEvent_t event = nullptr;
  cudaError_t status = recording.status();
  if (status == cudaSuccess) status = record_event(earlier.stream, event);
  if (status != cudaSuccess) return status;
  const device_scope waiting(later);
  status = waiting.status();
  if (status == cudaSuccess) status = handled(cudaStreamWaitEvent(later.stream, event));
  handled(cudaEventDestroy(event));
  return status;
}

inline namespace TENWELD_CONFIG_STREAM {

/// Throws state_error, and leaves the capture usable, if an op that must wait is being captured.
inline void refuse_capture(const char* op, const gpu& device) {
  if (capture_of(op, stream_of(device)).under_way) {
    fail<state_error>(op,
                      "this waits for the GPU, which a CUDA graph cannot do; call it outside the capture, or use an ",
                      "_into form");
  }
}

/// Makes work queued on `later` from now on follow the work queued on `earlier` so far. The host does not wait.
/// Throws state_error, and leaves the capture usable, where that would tie a graph to work outside it.
inline void order_after(const char* op, gpu later, gpu earlier) {
  later.stream = stream_of(later);
  earlier.stream = stream_of(earlier);
  if (later.ordinal == earlier.ordinal && later.stream == from_any_thread(earlier.stream)) return;
  const auto capture_on = [op](const gpu& device) {
    const device_scope scope(op, device);
    return capture_of(op, device.stream);
  };
  const capture before = capture_on(earlier);
  if (!may_follow(capture_on(later), before)) {
    fail<state_error>(op,
                      "a CUDA graph cannot follow a stream outside its capture; call on(x, device) before capturing");
  }
  if (!before.under_way) earlier.stream = from_any_thread(earlier.stream);
  check(op, "ordering two streams", link_streams(later, earlier));
}

}  // namespace TENWELD_CONFIG_STREAM
}  // namespace tenweld::inline v1::detail

#endif
