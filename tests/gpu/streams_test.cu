// Streams, allocators and graphs.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "gpu/plain_file.hpp"
#include "gpu/support.hpp"
#include "support/counting_allocator.hpp"
#include "support/layouts.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/where.hpp"

namespace {

using test::delay;
using vector = tw::tensor<float, 1, tw::gpu>;

}  // namespace

TEST_CASE("mixing streams or ordinals throws, and names both", "[streams]") {
  const test::stream other;
  auto a = tw::ones<float>({2}, tw::gpu{});
  const auto b = tw::ones<float>({2}, other.device());
  CHECK_FAILS(tw::state_error, "streams 0x0 and 0x", a + b);
  CHECK_FAILS(tw::state_error, "streams", a = b);
  CHECK_FAILS(tw::state_error, "gpu 0 and gpu 1", a + tw::wrap(a.data(), {2}, tw::gpu{.ordinal = 1}));
  CHECK_FAILS(tw::state_error, "gpu 0 and gpu 1", tw::on(a, tw::gpu{.ordinal = 1}));
}

TEST_CASE("an ordinal that does not exist is an error that can be survived", "[streams][cuda_errors]") {
  CHECK_FAILS(tw::device_error, "below gpu_count()", tw::ones<float>({2}, tw::gpu{.ordinal = tw::gpu_count()}));
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK_ELEMENTS(tw::ones<float>({1}, tw::gpu{}), {1});
}

TEST_CASE("on and copy follow the work queued so far", "[streams]") {
  const test::stream first;
  const test::stream second;
  auto x = tw::zeros<float>({4}, first.device());
  auto y = tw::zeros<float>({4}, second.device());
  delay(first.device());
  x = 1;
  CHECK_ELEMENTS(tw::on(x, second.device()), {1, 1, 1, 1});
  delay(first.device());
  x = 2;
  delay(second.device());
  tw::copy(y, x);
  x = 3;
  CHECK_ELEMENTS(y, {2, 2, 2, 2});
}

TEST_CASE("memory that another stream still reads is not reused", "[streams]") {
  const test::stream maker;
  const test::stream reader;
  auto seen = tw::zeros<float>({1000}, reader.device());
  {
    const auto ones = tw::ones<float>({1000}, maker.device());
    const auto shared = tw::on(ones, reader.device());
    delay(reader.device());
    seen = shared;
  }
  const auto twos = tw::full<float>({1000}, 2, maker.device());
  CHECK_ELEMENTS(seen, std::vector<float>(1000, 1));
}

TEST_CASE("threads on cudaStreamPerThread do not see each other's data", "[streams]") {
  std::atomic<int> wrong = 0;
  const auto work = [&](float value) {
    for (int round = 0; round < 200; ++round) {
      const auto x = tw::full<float>({5000}, value, tw::gpu{.stream = cudaStreamPerThread});
      if (tw::to_vector(x) != std::vector<float>(5000, value)) ++wrong;
    }
  };
  std::thread other(work, 1.0F);
  work(2.0F);
  other.join();
  CHECK(wrong == 0);
}

TEST_CASE("the caller's allocator serves results and scratch, and an assignment needs neither", "[streams]") {
  test::counting_allocator memory;
  const test::stream own;
  const tw::gpu device{.stream = own.device().stream, .allocator = &memory};
  {
    auto x = tw::zeros<float>({64, 64}, device);
    const auto y = x;
    x += tw::transpose(y);
    CHECK(memory.calls == 2);
    CHECK(tw::flatnonzero(tw::broadcast_to(x, {2000, 64, 64}) > 0).size() == 0);
    CHECK(memory.most_held > 2000 * 64 * 64 / 8);
    CHECK(memory.most_held < 1'100'000);
  }
  CHECK(memory.held == 0);
}

TEST_CASE("a plain C++ file holds, copies and destroys gpu tensors", "[streams]") {
  CHECK(test::gpu_count_in_plain_file() == tw::gpu_count());
  CHECK(tw::gpu_count() > 0);
  CHECK_ELEMENTS(test::pass_through_plain_file(test::make({1.0F, 2.0F})), {1, 2});
}

TEST_CASE("the _into forms and reductions replay on changing data", "[graph]") {
  const test::stream own;
  const tw::gpu device = own.device();
  constexpr std::int64_t size = 300'000;
  auto x = tw::zeros<float>({size}, device);
  auto indices = tw::zeros<std::int64_t>({size}, device);
  auto pairs = tw::zeros<std::int64_t>({size, 2}, device);
  auto columns = tw::zeros<std::int64_t>({2, size / 2}, device);
  auto values = tw::zeros<float>({size}, device);
  auto counts = tw::zeros<std::int64_t>({5}, device);
  std::optional<tw::tensor<float, 0, tw::gpu>> total;
  const auto step = [&] {
    tw::flatnonzero_into(indices, tw::slice(counts, 0), x > 0);
    tw::where_into(pairs, tw::slice(counts, 1), tw::reshape(x, {2, -1}) > 0);
    tw::boolean_mask_into(values, tw::slice(counts, 2), x, x > 0);
    tw::where_rows_into(columns, tw::slice(counts, tw::range{3, 5}), tw::reshape(x, {2, -1}) > 0);
    total.emplace(tw::sum(x));
  };
  step();
  const test::graph graph(device, step);

  test::random_engine random(1);
  for (const std::int64_t bound : {2, 1, 50}) {
    const auto data = test::random_values<float>(random, size, bound);
    tw::copy(x, tw::wrap(data.data(), {size}, tw::cpu{}));
    const auto bystander = tw::full<float>({2000}, 7, device);  // would take the graph's scratch, were that freed
    graph.replay();

    test::longs expected;
    double sum = 0;
    for (std::size_t i = 0; i < data.size(); sum += data[i++]) {
      if (data[i] > 0) expected.push_back(static_cast<std::int64_t>(i));
    }
    const std::int64_t count = std::ssize(expected);
    const std::int64_t in_first_row = std::ranges::lower_bound(expected, size / 2) - expected.begin();
    CHECK_ELEMENTS(counts, {count, count, count, in_first_row, count - in_first_row});
    CHECK_ELEMENTS(tw::slice(indices, tw::range{0, count}), expected);
    CHECK(tw::to_vector(tw::slice(pairs, tw::range{0, count})) ==
          tw::to_vector(tw::where(tw::reshape(x, {2, -1}) > 0)));
    CHECK(tw::item(tw::sum(tw::slice(values, tw::range{0, count}))) == static_cast<float>(sum));
    CHECK_ELEMENTS(tw::slice(columns, 0, tw::range{0, in_first_row}),
                   test::longs(expected.begin(), expected.begin() + in_first_row));
    CHECK(total.has_value());
    CHECK(tw::item(*total) == static_cast<float>(sum));  // NOLINT(bugprone-unchecked-optional-access)
    CHECK_ELEMENTS(bystander, std::vector<float>(2000, 7));
  }
}

TEST_CASE("an op that would wait refuses a capture, and leaves it usable", "[graph]") {
  const test::stream own;
  auto out = tw::zeros<float>({3}, own.device());
  const auto elsewhere = tw::zeros<float>({3}, tw::gpu{});
  std::optional<vector> dropped = tw::full<float>({3}, 4, own.device());
  const test::graph graph(own.device(), [&] {
    CHECK_FAILS(tw::state_error, "CUDA graph", tw::flatnonzero(out > 0));
    CHECK_FAILS(tw::state_error, "CUDA graph", tw::to_vector(out));
    CHECK_FAILS(tw::state_error, "CUDA graph", tw::synchronize(own.device()));
    CHECK_FAILS(tw::state_error, "outside its capture", tw::on(elsewhere, own.device()));
    out += *dropped;
    dropped.reset();
  });
  const auto successor = tw::full<float>({3}, -1, own.device());
  graph.replay();
  graph.replay();
  CHECK_ELEMENTS(out, {8, 8, 8});
}
