#pragma once

#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>

#include "gpu/support.hpp"
#include "interop/counting_recipe.hpp"
#include "support/counting_allocator.hpp"
#include "tenweld/interop/thrust.hpp"
#include "tenweld/math.hpp"
#include "tenweld/ops/elementwise/gather.hpp"

TEST_CASE("Thrust's vectors and pointers are viewed in place", "[thrust]") {
  thrust::host_vector<int> host{1, 2, 3, 4};
  thrust::device_vector<int> device = host;
  const tw::view<int, 2, tw::gpu> matrix = tw::wrap(device, {2, 2});
  tw::slice(matrix, 0) = 9;
  CHECK(device[1] == 9);
  CHECK_ELEMENTS(tw::wrap(device.data() + 1, {2}), {9, 3});

  const tw::view<const int, 1, tw::gpu> read_only = tw::wrap(std::as_const(device));
  tw::copy(tw::wrap(host), read_only);
  CHECK(host[0] == 9);
}

TEST_CASE("Thrust reads expressions and writes views, on the GPU with no policy", "[thrust]") {
  const auto x = test::make({0.1F, -2.5F, 7.0F});
  const auto grid = tw::cast<tw::float16>(tw::tanh(tw::expand_dims(x, 1) - x));
  auto out = tw::empty<tw::float16>({3, 3}, tw::gpu{});
  thrust::copy(tw::begin(grid), tw::end(grid), tw::begin(tw::transpose(out)));
  CHECK_ELEMENTS(tw::transpose(out), tw::to_vector(grid));
  CHECK_FAILS(tw::state_error, "cannot read gpu memory", *tw::begin(grid));
}

TEST_CASE("Thrust reads gathers and pending inputs", "[thrust]") {
  auto indices = test::make({9, -2, 1});
  const auto picked = tw::elements(tw::gather(test::pending_arange(10), indices));
  const auto total = [&] { return thrust::reduce(tw::thrust_policy(tw::gpu{}), picked.begin(), picked.end()); };
  CHECK(total() == 18);

  REQUIRE(cudaSetDevice(1 << 20) == cudaErrorInvalidDevice);
  CHECK(total() == 18);
  CHECK(tw::take_earlier_error() == cudaErrorInvalidDevice);

  indices = 10;
  total();
  CHECK_FAILS(tw::index_error, "index 10", tw::synchronize(tw::gpu{}));
  CHECK_FAILS(tw::state_error, "cudaSetDevice(5)", tw::thrust_policy(tw::gpu{.ordinal = 5}));
}

TEST_CASE("the policy uses the device's stream and memory, and does not wait", "[thrust]") {
  const test::stream stream;
  auto x = tw::ones<int>({4}, stream.device());
  const auto scan = [&](const tw::gpu& device) {
    thrust::inclusive_scan(tw::thrust_policy(device), x.data(), x.data() + 4, x.data());
  };
  test::counting_allocator memory;
  scan({.stream = stream.device().stream, .allocator = &memory});
  CHECK(memory.most_held > 0);
  CHECK(memory.held == 0);
  CHECK_ELEMENTS(x, {1, 2, 3, 4});

  // Work on another stream, a wait or a cudaMalloc would each spoil the capture, or be missing from the replay.
  const test::graph captured(stream.device(), [&] { scan(stream.device()); });
  CHECK_ELEMENTS(x, {1, 2, 3, 4});
  captured.replay();
  CHECK_ELEMENTS(x, {1, 3, 6, 10});
}

TEST_CASE("the cpu has a policy too", "[thrust]") {
  const auto x = tw::arange<int>(5);
  CHECK(thrust::reduce(tw::thrust_policy(tw::cpu{}), tw::begin(x * 2), tw::end(x * 2)) == 20);
}
