#include <atomic>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/posix.hpp"
#include "support/tensors.hpp"
#include "tenweld/ops/reduce/reduce.hpp"
#include "tenweld/where.hpp"

namespace {

constexpr tw::cpu four{.threads = 4};
constexpr std::int64_t many = 200'000;

bool counts_right() {
  std::atomic<std::int64_t> total = 0;
  tw::for_each_index({many}, [&](std::int64_t i) { total += i; }, four);
  return total == many * (many - 1) / 2;
}

}  // namespace

TEST_CASE("results do not depend on the thread count", "[threads]") {
  const auto x = tw::generate<double>(
      {1500, 2001}, [](std::int64_t i, std::int64_t j) { return std::sin(static_cast<double>(i * j)); });
  const auto results = [&](int threads) {
    const auto own = tw::on(x, tw::cpu{.threads = threads});
    return std::tuple(tw::to_vector(tw::exp(own)), tw::to_vector(tw::where(own > 0.5)), tw::item(tw::sum(own)),
                      tw::to_vector(tw::sum(own, 0)), tw::to_vector(tw::cumsum(own, 1)));
  };
  const auto alone = results(1);
  CHECK((results(2) == alone));
  CHECK((results(7) == alone));
  CHECK_FAILS(tw::shape_error, "threads is -1", results(-1));
}

TEST_CASE("a thread limit is kept, and more threads are used where allowed", "[threads]") {
  const auto helpers_seen = [](int threads, bool waits_for_one) {
    std::atomic<bool> seen = false;
    const auto caller = std::this_thread::get_id();
    const auto note = [&](std::int64_t i) {
      if (std::this_thread::get_id() != caller) seen = true;
      while (waits_for_one && i == 0 && !seen) std::this_thread::yield();
    };
    tw::for_each_index({many}, note, tw::cpu{.threads = threads});
    return seen.load();
  };
  CHECK(!helpers_seen(1, false));
  CHECK(helpers_seen(2, true));
}

TEST_CASE("the pool survives a throwing functor, nesting and callers from many threads", "[threads]") {
  const auto refuse = [](std::int64_t i) {
    if (i == many - 1) throw std::domain_error("refused");
  };
  CHECK_FAILS(std::domain_error, "refused", tw::for_each_index({many}, refuse, four));

  std::atomic<int> right = 0;
  tw::for_each_index({many}, [&](std::int64_t i) { right += i % 50'000 == 0 && counts_right() ? 1 : 0; }, four);
  CHECK(right == 4);

  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) caller = std::thread([&] { right += counts_right() ? 1 : 0; });
  for (std::thread& caller : callers) caller.join();
  CHECK(right == 8);
}

#if TENWELD_TEST_POSIX
// Not tagged [threads]: ThreadSanitizer takes the child's new threads for the parent's, which have the same ids.
TEST_CASE("a forked child can use threads", "[fork]") {
  REQUIRE(counts_right());
  const pid_t child = fork();
  if (child == 0) _exit(counts_right() ? 0 : 1);
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}
#endif
