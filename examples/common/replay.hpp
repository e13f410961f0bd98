// Runs the same work again and again: on the cpu by calling it, and on a gpu by launching a CUDA graph of it.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "tenweld/tensor.hpp"

namespace examples {

namespace tw = tenweld;

/// Calls `action` with a device on which `record` works.
template <class Action>
auto with_own_stream(const tw::cpu& device, const Action& action) {
  return action(device);
}

/// Gives a function that repeats `work`.
template <class Work>
auto record(const tw::cpu& /*device*/, const Work& work) {
  return work;
}

#if TENWELD_HAS_CUDA

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

/// The default stream cannot be captured.
template <class Action>
auto with_own_stream(const tw::gpu& device, const Action& action) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  const std::shared_ptr<CUstream_st> owned(stream, cudaStreamDestroy);
  return action(tw::gpu{.ordinal = device.ordinal, .stream = stream});
}

/// The graph reads and writes the memory that `work` did while it was captured, and keeps its temporaries alive.
template <class Work>
auto record(const tw::gpu& device, const Work& work) {
  work();  // the first call of an op may set things up, which a capture forbids
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(device.stream, cudaStreamCaptureModeGlobal));
  work();
  check(cudaStreamEndCapture(device.stream, &graph));
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  return [owned = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy), stream = device.stream] {
    check(cudaGraphLaunch(owned.get(), stream));
  };
}

#endif

}  // namespace examples
