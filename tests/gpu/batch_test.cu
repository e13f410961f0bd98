// What map_fn and tensor arrays queue on a GPU.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "gpu/support.hpp"
#include "tenweld/ops/reduce/keepdims.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

using tw::range;
using index_view = tw::view<const int, 0>;
using vectors = tw::tensor_array<int, 1, tw::gpu>;

template <class Queue>
int kernels_of(const tw::gpu& device, const Queue& queue) {
  return test::graph(device, queue).kernels();
}

}  // namespace

TEST_CASE("a pure map_fn is one launch, although each row slices differently", "[map_fn][graph]") {
  const test::stream own;
  const auto x = tw::arange<int>(5000, own.device());
  const auto scaled = [&](const index_view& i) { return tw::slice(x, range{i(), i() + 9}) * tw::item(i); };
  const auto summed = [&](const index_view& i) { return tw::sum(tw::slice(x, range{i() / 2, i() + 1})); };
  for (const int rows : {3, 4000}) {
    const auto starts = tw::arange<int>(rows);
    const int scaling = kernels_of(own.device(), [&] { static_cast<void>(tw::map_fn(tw::pure, scaled, starts)); });
    const int summing = kernels_of(own.device(), [&] { static_cast<void>(tw::map_fn(tw::pure, summed, starts)); });
    CHECK(scaling == 1);
    CHECK(summing == 1);
  }
}

TEST_CASE("a pure scan is one launch, and so is a pure map_fn of lazy reductions", "[map_fn][graph]") {
  const test::stream own;
  const auto x = tw::ones<int>({50, 40}, own.device());
  const auto step = [](auto number, auto digit) { return number * 10 + digit; };
  const auto shifted = [](auto row) { return row + tw::max(row, 0, tw::keepdims); };
  CHECK(kernels_of(own.device(), [&] { static_cast<void>(tw::scan(tw::pure, step, x, tw::slice(x, 0))); }) == 1);
  CHECK(kernels_of(own.device(), [&] { static_cast<void>(tw::map_fn(tw::pure, shifted, x)); }) == 1);
}

TEST_CASE("a ragged array splits, scatters, gathers and concats in one launch each", "[array][graph]") {
  const test::stream own;
  const auto x = tw::arange<int>(600, own.device());
  test::longs lengths;
  test::longs odd_slots;
  for (int i = 0; i < 200; ++i) {
    lengths.insert(lengths.end(), {1, 2});
    odd_slots.push_back(399 - 2 * i);
  }
  vectors array(400, {.ragged = true, .on_rewrite = tw::rewrite::overwrite}, own.device());
  const std::vector<int> launches{kernels_of(own.device(), [&] { array.split(x, lengths); }),
                                  kernels_of(own.device(), [&] { array.scatter(odd_slots, tw::reshape(x, {200, 3})); }),
                                  kernels_of(own.device(), [&] { static_cast<void>(array.gather(odd_slots)); }),
                                  kernels_of(own.device(), [&] { static_cast<void>(array.concat()); })};
  CHECK(launches == std::vector{1, 1, 1, 1});
}

TEST_CASE("a map of many rows does not wait for the stream", "[map_fn][streams]") {
  const test::stream own;
  const auto x = tw::ones<int>({4096, 2}, own.device());
  const auto doubled = [&] {
    return tw::map_fn(tw::pure, [&](const index_view& i) { return tw::slice(x, i()) * 2; }, tw::arange<int>(4096));
  };
  static_cast<void>(doubled());
  std::atomic<bool> released = false;
  const auto hold = [](void* flag) {
    for (int i = 0; i < 5000 && !*static_cast<std::atomic<bool>*>(flag); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  };
  REQUIRE(cudaLaunchHostFunc(own.device().stream, hold, &released) == cudaSuccess);
  const auto result = doubled();
  CHECK(cudaStreamQuery(own.device().stream) == cudaErrorNotReady);
  released = true;
  CHECK_ELEMENTS(result, std::vector<int>(8192, 2));
}

// tensorflow#31449. A graph holds only work on the device, so the capture shows that nothing went by way of the host.
TEST_CASE("nested maps and their gradient array stay on the device", "[map_fn][array][graph][reports]") {
  const test::stream own;
  auto x = tw::zeros<int>({2, 3, 4}, own.device());
  auto gradient = x;
  const auto train = [&](auto pool) {
    tw::tensor_array<int, 2, tw::gpu> images(2, {}, own.device());
    images.unstack(x);
    const auto best = tw::map_fn([&](auto image) { return tw::map_fn(tw::pure, pool, image); }, images.stack());
    images.grad().unstack(x == tw::expand_dims(best, -1));
    gradient = images.grad().stack();
  };
  const auto by_way_of_the_host = [](auto row) { return tw::item(tw::max(row)); };
  const test::graph graph(own.device(), [&] {
    CHECK_FAILS(tw::state_error, "CUDA graph", train(by_way_of_the_host));
    train([](auto row) { return tw::max(row); });
  });
  x = tw::reshape(tw::arange<int>(24, own.device()), {2, 3, 4});
  graph.replay();
  CHECK_ELEMENTS(tw::reshape(gradient, {-1}), tw::to_vector(tw::cast<int>(tw::arange<int>(24) % 4 == 3)));
}
