// Copies, and everything that makes the host wait for the GPU.
#pragma once

#include "tenweld/backend/gpu/footprint.hpp"
#include "tenweld/backend/gpu/mailbox.hpp"
#include "tenweld/backend/gpu/streams.hpp"
#include "tenweld/backend/gpu/tuning.hpp"
#include "tenweld/layout/shape.hpp"

#if TENWELD_HAS_CUDA

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace tenweld::inline v1::detail::inline TENWELD_CONFIG_STREAM {

/// Waits for the work queued on the device's stream. Throws state_error during a capture.
[[gnu::noinline]] inline void await_stream(const char* op, const gpu& device) {
  const device_scope scope(op, device);
  refuse_capture(op, device);
  const gpu named{device.ordinal, stream_of(device)};
  in_flight::instance().await(op, named);
  index_ledger::instance().tidy();
  device_pool::collect(op, named);
}

/// The same, and throws index_error if that work met a bad index that no read has thrown.
inline void wait_for(const char* op, const gpu& device) {
  await_stream(op, device);
  const device_scope scope(op, device);
  index_ledger::instance().throw_for(op, {device.ordinal, stream_of(device)});
}

/// A count that one kernel writes, once, for the host.
class awaited_count {
 public:
  explicit awaited_count(const char* op) : memory_(op) { word() = -1; }
  awaited_count(const awaited_count&) = delete;
  awaited_count& operator=(const awaited_count&) = delete;
  /// After a failed wait the kernel may yet write, and must not answer another op.
  ~awaited_count() {
    if (is_queued_ && word() < 0) memory_.abandon();
  }

  [[nodiscard]] std::int64_t* place() const { return memory_.words(); }

  /// Watches for it a little while, which is quicker than waiting for the kernel to end.
  [[nodiscard]] std::int64_t get(const char* op, const gpu& device) {
    is_queued_ = true;
    for (int poll = 0; poll < gpu_tuning::polls_before_waiting; ++poll) {
      if (const std::int64_t count = word(); count >= 0) return count;
    }
    await_stream(op, device);
    return word();
  }

 private:
  [[nodiscard]] volatile std::int64_t& word() const { return *place(); }

  mailbox memory_;
  bool is_queued_ = false;
};

inline void queue_bytes(const char* op, const gpu& device, void* target, const void* source, std::size_t bytes) {
  check(op, "cudaMemcpyAsync", cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream_of(device)));
}

/// Copies to `device` from the GPU `from`, which may be the same. Does not wait.
[[gnu::noinline]] inline void queue_copy(const char* op, const gpu& device, void* target, int from, const void* source,
                                         std::size_t bytes) {
  const device_scope scope(op, device);
  footprint<gpu> used(op, device);
  used.reads(span_at(source, bytes));
  if (from == device.ordinal) {
    queue_bytes(op, device, target, source, bytes);
  } else {  // a plain copy cannot reach another GPU's pool
    check(op, "cudaMemcpyPeerAsync",
          cudaMemcpyPeerAsync(target, device.ordinal, source, from, bytes, stream_of(device)));
  }
  used.writes(span_at(target, bytes), covers::whole);
}

/// Copies to the host, and waits. Throws index_error if the bytes were computed from a bad index.
[[gnu::noinline]] inline void download(const char* op, const gpu& device, void* target, const void* source,
                                       std::size_t bytes) {
  const device_scope scope(op, device);
  refuse_capture(op, device);
  footprint<gpu> used(op, device);
  used.reads(span_at(source, bytes));
  queue_bytes(op, device, target, source, bytes);
  await_stream(op, device);
  used.deliver();
}

/// Copies from the host, and waits.
[[gnu::noinline]] inline void upload(const char* op, const gpu& device, void* target, const void* source,
                                     std::size_t bytes) {
  const device_scope scope(op, device);
  refuse_capture(op, device);
  queue_bytes(op, device, target, source, bytes);
  footprint<gpu>(op, device).writes(span_at(target, bytes), covers::whole);
  await_stream(op, device);
}

/// Copies a table from the host, and holds `owner` for as long as CUDA may read that. Does not wait, and can be
/// captured.
[[gnu::noinline]] inline void queue_upload(const char* op, const gpu& device, void* target, const void* source,
                                           std::size_t bytes, std::shared_ptr<const void> owner) {
  const device_scope scope(op, device);
  if (const capture current = capture_of(op, stream_of(device)); current.graph != nullptr) {
    check(op, "lending a table to the graph", keep_with_graph(current.graph, std::move(owner)));
    return queue_bytes(op, device, target, source, bytes);
  }
  constexpr std::size_t longest_unwaited = 64 << 10;  // CUDA may wait for the stream to copy more pageable memory
  const std::uint64_t stream_id = id_of(op, stream_of(device));
  cudaError_t status = cudaSuccess;
  for (std::size_t done = 0; done < bytes && status == cudaSuccess; done += longest_unwaited) {
    status = cudaMemcpyAsync(static_cast<std::byte*>(target) + done, static_cast<const std::byte*>(source) + done,
                             lesser(bytes - done, longest_unwaited), cudaMemcpyDefault, stream_of(device));
  }
  in_flight::instance().keep({device.ordinal, stream_of(device)}, stream_id, std::move(owner), bytes);
  check(op, "cudaMemcpyAsync", status);
}

inline void queue_zeroing(const char* op, const gpu& device, void* target, std::size_t bytes) {
  const device_scope scope(op, device);
  check(op, "cudaMemsetAsync", cudaMemsetAsync(target, 0, bytes, stream_of(device)));
}

}  // namespace tenweld::inline v1::detail::inline TENWELD_CONFIG_STREAM

#endif
