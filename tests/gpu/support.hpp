#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <vector>

#include "support/tensors.hpp"

namespace test {

class stream {
 public:
  stream() { REQUIRE(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking) == cudaSuccess); }
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
  ~stream() { cudaStreamDestroy(handle_); }

  [[nodiscard]] tw::gpu device() const { return {.stream = handle_}; }

 private:
  cudaStream_t handle_ = nullptr;
};

/// The work that `queue` puts on a device's stream.
class graph {
 public:
  template <class Queue>
  graph(const tw::gpu& device, const Queue& queue) : stream_(device.stream) {
    cudaGraph_t captured = nullptr;
    REQUIRE(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal) == cudaSuccess);
    CHECK_NOTHROW(queue());
    REQUIRE(cudaStreamEndCapture(stream_, &captured) == cudaSuccess);
    kernels_ = count_kernels(captured);
    REQUIRE(cudaGraphInstantiate(&executable_, captured) == cudaSuccess);
    REQUIRE(cudaGraphDestroy(captured) == cudaSuccess);
  }
  graph(const graph&) = delete;
  graph& operator=(const graph&) = delete;
  ~graph() { cudaGraphExecDestroy(executable_); }

  void replay() const { REQUIRE(cudaGraphLaunch(executable_, stream_) == cudaSuccess); }

  [[nodiscard]] int kernels() const { return kernels_; }

 private:
  static int count_kernels(cudaGraph_t captured) {
    std::size_t count = 0;
    REQUIRE(cudaGraphGetNodes(captured, nullptr, &count) == cudaSuccess);
    std::vector<cudaGraphNode_t> nodes(count);
    if (count != 0) REQUIRE(cudaGraphGetNodes(captured, nodes.data(), &count) == cudaSuccess);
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
