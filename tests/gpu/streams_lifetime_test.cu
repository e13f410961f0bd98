// Memory that outlives its stream, and memory that a graph uses.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/support.hpp"
#include "tenweld/axes.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

using tw::range;
using vector = tw::tensor<float, 1, tw::gpu>;

constexpr std::int64_t mebibyte = 1 << 20;

std::int64_t bytes_in_use() {
  std::size_t free = 0;
  std::size_t total = 0;
  test::require_success(cudaMemGetInfo(&free, &total));
  return static_cast<std::int64_t>(total - free);
}

/// Tensors that would take any block of this size that is free.
std::vector<vector> bystanders(std::int64_t size, const tw::gpu& device) {
  std::vector<vector> all;
  for (int i = 0; i < 8; ++i) all.push_back(tw::full<float>({size}, -1, device));
  tw::synchronize(device);
  return all;
}

__global__ void copy_first(const float* from, float* to) { *to = *from; }

}  // namespace

TEST_CASE("memory that a destroyed stream still reads is not reused", "[streams]") {
  constexpr std::int64_t size = 80 * mebibyte;  // enough to be worth reclaiming at once
  auto seen = tw::zeros<float>({1}, tw::gpu{});
  static_cast<void>(bystanders(1, tw::gpu{}));
  copy_first<<<1, 1>>>(seen.data(), seen.data());  // loading a kernel would wait
  test::delay(tw::gpu{});
  tw::trim(tw::gpu{});
  {
    vector x;
    const test::stream doomed;
    x = tw::ones<float>({size}, doomed.device());
    test::delay(doomed.device());
    copy_first<<<1, 1, 0, doomed.device().stream>>>(x.data(), seen.data());
  }
  const test::stream next;
  const auto others = bystanders(size, next.device());
  test::require_success(cudaDeviceSynchronize());
  CHECK_ELEMENTS(seen, {1});
}

TEST_CASE("a stream for each request holds little memory, and spoils no capture", "[streams][graph][.][memory_use]") {
  tw::trim(tw::gpu{});
  const test::stream captured;
  auto count = tw::zeros<float>({1}, captured.device());
  count += 1;
  const std::int64_t before = bytes_in_use();
  cudaGraph_t graph = nullptr;
  test::require_success(cudaStreamBeginCapture(captured.device().stream, cudaStreamCaptureModeGlobal));
  count += 1;
  for (int request = 0; request < 100; ++request) {
    vector x;
    const test::stream own;
    x = tw::ones<float>({16 * mebibyte}, own.device());
  }
  CHECK(cudaStreamEndCapture(captured.device().stream, &graph) == cudaSuccess);
  cudaGraphDestroy(graph);
  CHECK(bytes_in_use() - before < 1024 * mebibyte);
  tw::trim(tw::gpu{});
  CHECK(bytes_in_use() - before < 64 * mebibyte);
}

TEST_CASE("a graph keeps what it reads, although arrays grow, mirrors change and tensors die", "[graph]") {
  constexpr std::int64_t size = 1000;
  const test::stream own;
  const tw::gpu device = own.device();
  tw::mirrored<float, 1> mirror(tw::full<float>({size}, 1));
  tw::tensor_array<float, 1, tw::gpu> array(0, {.dynamic_size = true}, device);
  tw::tensor_array<float, 1, tw::gpu> for_kernel(0, {.dynamic_size = true}, device);
  array.push_back(tw::full<float>({size}, 20, device));
  for_kernel.push_back(tw::full<float>({size}, 7, device));
  vector plain = tw::full<float>({size}, 300, device);
  auto out = tw::zeros<float>({size}, device);
  const auto step = [&] {
    out = mirror.on(device) + array.read(0) + plain;
    copy_first<<<1, 1, 0, device.stream>>>(for_kernel.read(0).data(), out.data());
  };
  step();
  const test::graph graph(device, step);

  mirror.update(tw::zeros<float>({size}));
  array.push_back(out);
  for_kernel.push_back(out);
  plain = {};
  const auto others = bystanders(size, device);
  out = 0;
  graph.replay();
  CHECK_ELEMENTS(tw::slice(out, range{0, 2}), {7, 321});
}

TEST_CASE("a captured loop reuses its temporaries, and the graph's end frees them", "[graph][.][memory_use]") {
  const test::stream own;
  constexpr std::int64_t size = 4 * mebibyte;
  auto x = tw::zeros<float>({size}, own.device());
  auto unrelated = tw::zeros<float>({64 * mebibyte}, own.device());
  const auto steps = [&] {
    for (std::int64_t step = 0; step < 200; ++step) {
      x = tw::flip(x, 0) + 1;  // which overlaps, and so takes a temporary
      auto prefix = tw::empty<float>({size * (step + 1) / 200}, own.device());
      prefix = 0;
    }
  };
  steps();
  tw::trim(own.device());
  const std::int64_t before = bytes_in_use();
  {
    const test::graph graph(own.device(), steps);
    CHECK(bytes_in_use() - before < 256 * mebibyte);
    graph.replay();
    CHECK(tw::item(tw::slice(x, 5)) == 400);
    unrelated = {};
    tw::trim(own.device());
    CHECK(bytes_in_use() < before);
  }
  test::require_success(cudaDeviceSynchronize());
  x = {};
  test::eventually([&] {  // CUDA tells of a graph's end on a thread of its own
    tw::trim(own.device());
    return bytes_in_use() <= before - 256 * mebibyte;
  });
}

TEST_CASE("a replay does not overwrite what was added to an array that grew in the capture", "[graph]") {
  const test::stream own;
  const auto row = tw::ones<float>({256}, own.device());
  tw::tensor_array<float, 1, tw::gpu> array(4, {}, own.device());
  const test::graph graph(own.device(), [&] {
    static_cast<void>(tw::full<float>({4, 256}, -1, own.device()));
    array.write(0, row);
  });
  array.write(1, row * 2);
  graph.replay();
  CHECK_ELEMENTS(tw::slice(array.stack(), range{0, 2}, 0), {1, 2});
}

TEST_CASE("a snapshot that a graph reads is not written again", "[array][graph]") {
  const test::stream own;
  tw::tensor_array<float, 1, tw::gpu> array(1, {.on_rewrite = tw::rewrite::overwrite}, own.device());
  array.write(0, tw::ones<float>({4}, own.device()));
  auto out = tw::zeros<float>({4}, own.device());
  const auto step = [&] { out = array.read(0) * 2; };
  step();
  const test::graph graph(own.device(), step);
  array.write(0, tw::full<float>({4}, 5, own.device()));
  CHECK(tw::item(tw::sum(array.stack())) == 20);
  graph.replay();
  CHECK(tw::item(tw::sum(out)) == 8);
}
