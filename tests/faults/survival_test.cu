// Every op family on a real GPU, in the places where GPU code is known to fail.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "faults/op_families.hpp"
#include "faults/other_architecture.hpp"
#include "gpu/support.hpp"
#include "tenweld/base/tracing.hpp"

namespace {

using test::download;

void leave_foreign_error() { static_cast<void>(cudaSetDevice(1 << 20)); }

std::vector<std::vector<float>> results_of_all(const test::op_inputs& inputs) {
  std::vector<std::vector<float>> results;
  for (const test::op_family& family : test::op_families()) results.push_back(download(family.run(inputs)));
  return results;
}

struct memory_use {
  std::int64_t host_bytes = 0;
  std::int64_t gpu_bytes = 0;

  memory_use() {
    std::ifstream("/proc/self/statm") >> host_bytes >> host_bytes;
    host_bytes *= sysconf(_SC_PAGESIZE);
    std::size_t free = 0;
    std::size_t total = 0;
    test::require_success(cudaMemGetInfo(&free, &total));
    gpu_bytes = static_cast<std::int64_t>(total - free);
  }
};

std::atomic<std::int64_t> ops_begun = 0;
thread_local int op_depth = 0;
constexpr tw::detail::tracer op_counter{[](const char*) { ops_begun += op_depth++ == 0 ? 1 : 0; }, [] { --op_depth; }};

__global__ void write_through(int* pointer) { *pointer = 1; }

}  // namespace

// tensorflow/models#8730. Its control, in gpu/cub_test.cu, shows raw CUB failing on the same error.
TEST_CASE("every op works after an error that unrelated code left behind", "[gpu][cuda_errors][reports]") {
  const test::stream other;
  const test::op_inputs inputs({}, other.device());
  for (const test::op_family& family : test::op_families()) {
    INFO(family.name);
    const std::vector<float> expected = download(family.run(inputs));
    leave_foreign_error();
    REQUIRE(cudaPeekAtLastError() == cudaErrorInvalidDevice);
    CHECK((download(family.run(inputs)) == expected));
  }
}

TEST_CASE("every op that does not wait replays in a graph, and the others refuse", "[gpu][graph]") {
  const test::stream first;
  const test::stream second;
  test::op_inputs inputs(first.device(), second.device());
  for (const test::op_family& family : test::op_families()) {
    INFO(family.name);
    static_cast<void>(family.run(inputs));
    test::gpu_vector result;
    const test::graph graph(first.device(), [&] {
      if (family.waits) CHECK_FAILS(tw::state_error, "CUDA graph", family.run(inputs));
      result = family.waits ? inputs.x : family.run(inputs);
    });
    for (const int seed : {1, 2}) {
      inputs.reseed(seed);
      const std::vector<float> expected = download(family.waits ? inputs.x : family.run(inputs));
      graph.replay();
      CHECK((download(result) == expected));
    }
  }
}

TEST_CASE("a forked child gets an error that names fork, and the parent is unharmed", "[gpu][fork]") {
  std::optional<test::op_inputs> inputs(std::in_place, tw::gpu{}, tw::gpu{});
  const auto before = results_of_all(*inputs);
  const pid_t child = fork();
  if (child == 0) {
    bool all_say_so = true;
    for (const test::op_family& family : test::op_families()) {
      const std::string message = test::message_of<tw::device_error>([&] { family.run(*inputs); });
      all_say_so = all_say_so && message.find("fork") != std::string::npos;
    }
    inputs.reset();
    _exit(all_say_so ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK((results_of_all(*inputs) == before));
}

TEST_CASE("a kernel that was built for another GPU says how to build it", "[gpu][cuda_errors]") {
  CHECK_FAILS(tw::device_error, "compile for this GPU", test::launch_for_other_architecture());
  CHECK(download(test::op_inputs({}, {}).x)[0] == -3);
}

TEST_CASE("a thread that has used no GPU sees whether the process has", "[.][alone][context]") {
  CHECK(!tw::detail::has_context(0));
  static_cast<void>(tw::empty<float>({1}, tw::gpu{}));
  CHECK(tw::detail::has_context(0));
}

TEST_CASE("after a fatal error gpu ops say so, destructors stay quiet and cpu ops work", "[.][alone][fatal]") {
  const test::stream other;
  const test::op_inputs inputs({}, other.device());
  const auto shared = tw::on(inputs.x, other.device());
  write_through<<<1, 1>>>(nullptr);
  CHECK_FAILS(tw::device_error, "restart the process", tw::synchronize(tw::gpu{}));
  for (const test::op_family& family : test::op_families()) {
    INFO(family.name);
    CHECK_FAILS(tw::device_error, "restart the process", family.run(inputs));
  }
  CHECK(tw::arange<int>(3)(2) == 2);
}

TEST_CASE("a million ops from sixteen threads, among foreign errors, are right and hold no more memory",
          "[.][alone][soak]") {
  constexpr int threads = 16;
  const auto expected = results_of_all({{}, {}});
  const test::stream streams[2 * threads];
  std::atomic<std::int64_t> wanted = 0;
  std::atomic<int> wrong = 0;
  std::atomic<int> failed = 0;
  std::barrier turn(threads + 1);
  const auto work = [&](int thread) {
    const test::op_inputs inputs(streams[thread].device(), streams[threads + thread].device());
    test::random_engine random(static_cast<std::uint64_t>(thread));
    for (turn.arrive_and_wait(); wanted != 0; turn.arrive_and_wait()) {
      while (ops_begun < wanted) {
        const std::size_t chosen = random() % expected.size();
        if (random() % 4 == 0) leave_foreign_error();
        try {
          wrong += download(test::op_families()[chosen].run(inputs)) != expected[chosen] ? 1 : 0;
        } catch (const tw::error&) {
          ++failed;
        }
      }
      turn.arrive_and_wait();
    }
  };
  const auto use_after = [&](std::int64_t ops) {
    wanted = ops;
    turn.arrive_and_wait();
    turn.arrive_and_wait();
    return memory_use();
  };

  tw::detail::active_tracer = &op_counter;
  std::vector<std::thread> all;
  for (int thread = 0; thread < threads; ++thread) all.emplace_back(work, thread);
  const memory_use early = use_after(200'000);
  const memory_use late = use_after(1'000'000);
  wanted = 0;
  turn.arrive_and_wait();
  for (std::thread& each : all) each.join();
  tw::detail::active_tracer = nullptr;

  CHECK(wrong == 0);
  CHECK(failed == 0);
  CHECK(late.gpu_bytes - early.gpu_bytes <= 32 << 20);  // the pool grows by this much at a time
  CHECK(late.host_bytes - early.host_bytes <= 16 << 20);
}
