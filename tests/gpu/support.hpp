#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

#include "support/tensors.hpp"

namespace test {

inline void require_success(cudaError_t status) { REQUIRE(static_cast<int>(status) == 0); }

class stream {
 public:
  stream() { require_success(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking)); }
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
  ~stream() { cudaStreamDestroy(handle_); }

  [[nodiscard]] tw::gpu device() const { return {.stream = handle_}; }

 private:
  cudaStream_t handle_ = nullptr;
};

template <long long Cycles>
__global__ void spin() {
  for (const long long start = clock64(); clock64() - start < Cycles;) {
  }
}

/// Keeps the stream busy for some tens of milliseconds.
inline void delay(const tw::gpu& device) { spin<50'000'000><<<1, 1, 0, device.stream>>>(); }

/// Checks that the condition comes true within a few seconds.
template <class Condition>
void eventually(const Condition& is_met) {
  for (int attempt = 0; attempt < 500 && !is_met(); ++attempt)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(is_met());
}

/// The work that `queue` puts on a device's stream.
class graph {
 public:
  template <class Queue>
  graph(const tw::gpu& device, const Queue& queue) : stream_(device.stream) {
    cudaGraph_t captured = nullptr;
    require_success(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    CHECK_NOTHROW(queue());
    require_success(cudaStreamEndCapture(stream_, &captured));
    kernels_ = count_kernels(captured);
    require_success(cudaGraphInstantiate(&executable_, captured));
    require_success(cudaGraphDestroy(captured));
  }
  graph(const graph&) = delete;
  graph& operator=(const graph&) = delete;
  ~graph() { cudaGraphExecDestroy(executable_); }

  void replay() const { require_success(cudaGraphLaunch(executable_, stream_)); }

  [[nodiscard]] int kernels() const { return kernels_; }

 private:
  static int count_kernels(cudaGraph_t captured) {
    std::size_t count = 0;
    require_success(cudaGraphGetNodes(captured, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    if (count != 0) require_success(cudaGraphGetNodes(captured, nodes.data(), &count));
    int kernels = 0;
    for (const cudaGraphNode_t node : nodes) {
      cudaGraphNodeType type{};
      kernels += cudaGraphNodeGetType(node, &type) == cudaSuccess && type == cudaGraphNodeTypeKernel ? 1 : 0;
    }
    return kernels;
  }

  int kernels_ = 0;
  cudaStream_t stream_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace test
