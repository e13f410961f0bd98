// Tensor arrays and mirrors under sixteen threads, each with a stream of its own.
#include <atomic>
#include <barrier>
#include <concepts>
#include <thread>
#include <vector>

#include "support/counting_allocator.hpp"
#include "support/own_device.hpp"
#include "support/tensors.hpp"
#include "tenweld/tensor_array.hpp"

namespace {

constexpr int threads = 16;
constexpr int rounds = 1000;

class crowd {
 public:
  /// In each round, calls `work(thread, device)` on all threads at once, and then `between()` on this one.
  template <class Work, class Between>
  void run(const Work& work, const Between& between) {
    std::barrier turn(threads + 1);
    std::vector<std::thread> all;
    for (int thread = 0; thread < threads; ++thread) {
      all.emplace_back([&, thread] {
        for (int round = 0; round < rounds; ++round) {
          work(thread, devices_[thread].device());
          turn.arrive_and_wait();
          turn.arrive_and_wait();
        }
      });
    }
    for (int round = 0; round < rounds; ++round) {
      turn.arrive_and_wait();
      between();
      turn.arrive_and_wait();
    }
    for (std::thread& each : all) each.join();
  }

 private:
  test::own_device devices_[threads];
};

}  // namespace

TEST_CASE("threads write distinct slots, push back and accumulate at once", "[array][concurrent]") {
  using vectors = tw::tensor_array<int, 1, test::device>;
  crowd writers;
  const test::own_device home;
  const auto fresh = [&] { return vectors(threads, {.dynamic_size = true}, home.device()); };
  vectors array = fresh();
  std::vector<int> expected;
  for (int thread = 0; thread < threads; ++thread) expected.insert(expected.end(), 5, thread);
  expected.insert(expected.end(), 5 * threads, -1);

  writers.run(
      [&](int thread, const test::device& device) {
        auto x = tw::full<int>({5}, thread, device);
        array.write(thread, x);
        array.grad().write(3, x);
        x = -1;
        array.push_back(x);
      },
      [&] {
        CHECK(tw::to_vector(array.stack()) == expected);
        CHECK(tw::to_vector(array.grad().read(3)) == std::vector<int>(5, threads * (threads - 1) / 2));
        array = fresh();
      });
}

// tensorflow#37900. The test after this one is its control.
TEST_CASE("threads that ask for a mirror at once share one copy", "[mirrored][concurrent][reports]") {
  constexpr bool copies = std::same_as<test::device, tw::gpu>;
  crowd askers;
  test::counting_allocator memory;
  int value = 0;
  tw::mirrored table(tw::full<int>({100}, value));
  std::atomic<int> wrong = 0;
  std::atomic<int> refused = 0;
  int expected_refusals = 0;

  askers.run(
      [&](int /*thread*/, test::device device) {
        device.allocator = &memory;
        const auto ask = [&] { wrong += tw::to_vector(table.on(device)) != std::vector<int>(100, value) ? 1 : 0; };
        try {
          ask();
        } catch (const tw::out_of_memory&) {
          ++refused;
          ask();
        }
      },
      [&] {
        CHECK(memory.calls.exchange(0) == (copies ? 1 : 0));
        table.update(tw::full<int>({100}, ++value));
        memory.refusals = value % 10 == 5 ? 1 : 0;
        expected_refusals += copies ? memory.refusals.load() : 0;
      });
  CHECK(wrong == 0);
  CHECK(refused == expected_refusals);
}

TEST_CASE("a cache that checks, copies and inserts in three steps makes many copies",
          "[mirrored][concurrent][reports]") {
  test::counting_allocator memory;
  const auto values = tw::zeros<int>({100});
  std::atomic<bool> cached = false;
  std::barrier all_have_checked(threads);
  std::vector<std::thread> all(threads);
  for (std::thread& each : all) {
    each = std::thread([&] {
      const bool missing = !cached;
      all_have_checked.arrive_and_wait();
      if (missing) cached = tw::to(values, test::device{.allocator = &memory}).size() != 0;
    });
  }
  for (std::thread& each : all) each.join();
  CHECK(memory.calls == threads);
}
